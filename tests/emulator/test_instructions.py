"""Each scalar and integer HVX instruction, and the rules of packets, against qemu-hexagon."""

import itertools
import random
import re

import pytest
from intrinsics import Intrinsic, listed_in
from oracle import CHIPS, Runner, qemu_version

# The audio extension, which the compute DSP is assumed to lack.
AUDIO = re.compile(r"cmpy[ir]w\(|vdmpyw|clip|^Rdd32=cround")
HAS_OWN_TEST = re.compile(r"mem|vscatter|vgather|^dc|^l2fetch|dm(link|start|resume|pause|poll|wait)")
FLOAT_LANES = re.compile(r"\.(sf|hf|qf16|qf32|bf|f8|x)\b|vfmv")
# No public text says what these compute: FP8, the hidden bits of qfloat as data, and vilog2.
VECTOR_UNSUPPORTED = re.compile(r"\.f8|\.x\b|vcvt2|vilog2")
NOT_INSTRUCTIONS = {"V_hi_W", "V_lo_W"}


def scalar_intrinsics() -> list[Intrinsic]:
    return [
        i for i in listed_in("hexagon_protos.h") if "V" not in i.syntax and not HAS_OWN_TEST.search(i.syntax)
    ]


def vector_intrinsics() -> list[Intrinsic]:
    listed = listed_in("hvx_hexagon_protos.h")
    return [i for i in listed if i.name not in NOT_INSTRUCTIONS and not HAS_OWN_TEST.search(i.syntax)]


def instances(intrinsics: list[Intrinsic]) -> list[str]:
    return [text for intrinsic in intrinsics for text in intrinsic.instances()]


def test_scalar_arithmetic(runner: Runner) -> None:
    covered = [i for i in scalar_intrinsics() if not AUDIO.search(i.syntax)]
    assert len(covered) > 820
    if qemu_version() < 73:  # QEMU 7 scales a subnormal addend wrongly
        covered = [i for i in covered if ":scale" not in i.syntax]
    more = [
        "r1:0=add(r3:2,r5:4,p0):carry",
        "r1:0=sub(r3:2,r5:4,p0):carry",
        "r0=usr|usr=r0|r0=#0",
        "r0,p0=sfrecipa(r2,r4)",
        "r0,p0=sfinvsqrta(r2)",
        "r1:0,p0=vacsh(r3:2,r5:4)",
        "r3:2,p0=vacsh(r3:2,r3:2)",
        "r3:2,p0=vminub(r3:2,r5:4)",
        "p0=any8(vcmpb.eq(r3:2,r5:4))",
        "p0=!any8(vcmpb.eq(r3:2,r5:4))",
    ]
    more += [
        f"p0={c}(r2,##{n})" for c in ("cmpb.gtu", "cmph.eq", "cmph.gt", "cmph.gtu") for n in (0x8000, 0x10001)
    ]
    more += [f"if ({p}) r0={op}(r2)" for p in ("p0", "!p1") for op in ("aslh", "asrh", "sxtb", "zxth")]
    more += ["r0=add(pc,#8)", "r0=pc", "m0=r2|r0=m0", "c7:6=r3:2|r1:0=c7:6", "r1:0=combine(##-99999,#-3)"]
    more += [f"r4=##{0x3F800000 + (i << 16)}|r0,p0=sfrecipa(r4,r4)" for i in range(128)]
    more += [f"r4=##{0x3F000000 + (i << 17)}|r0,p0=sfinvsqrta(r4)" for i in range(128)]
    # A whole product of doubles, as the compiler writes it.
    more += [
        "r7:6=dfmpyfix(r3:2,r5:4)|r9:8=dfmpyfix(r5:4,r3:2)|r1:0=dfmpyll(r7:6,r9:8)|r1:0+=dfmpylh(r7:6,r9:8)"
        "|r1:0+=dfmpylh(r9:8,r7:6)|r1:0+=dfmpyhh(r7:6,r9:8)"
    ]
    assert not (found := runner.differences(instances(covered) + more, states=96)), found


def test_integer_hvx(runner: Runner) -> None:
    newest = max(qemu_version(), 67)
    integer = [i for i in vector_intrinsics() if not FLOAT_LANES.search(i.syntax) and i.version <= newest]
    assert len(integer) > 370
    more = [
        "vshuff(v0,v1,r4)",
        "vdeal(v0,v1,r4)",
        "v0.w,q0=vadd(v2.w,v4.w):carry",
        "v0.w,q0=vsub(v2.w,v4.w):carry",
    ]
    more += ["if (p0) v0=v2", "if (!p0) v1:0=vcombine(v0,v1)"]
    assert not (found := runner.differences(instances(integer) + more, states=24, vectors=True)), found


@pytest.mark.parametrize("version", CHIPS)
def test_every_hvx_intrinsic_of_a_version_runs(runner: Runner, version: int) -> None:
    """QEMU has no HVX floats: tests/hvx and test_programs.py check what they compute."""
    ieee = re.compile(r"^V\w+\.(sf|hf|bf)\+?=v(add|sub|mpy|dmpy|abs|f\w+)\(|vcvt|vfmv|\.bf=vm(ax|in)")
    wanted = [
        i.fill(min, 0)
        for i in vector_intrinsics()
        if i.version <= version
        and not VECTOR_UNSUPPORTED.search(i.syntax)
        and (version < 79 or not ieee.search(i.syntax))
    ]
    # LLVM prints this one, but cannot read it.
    wanted = [".word 0x1e06e2c0" if text == "v0.h=v2.hf:rnd" else text for text in wanted]
    finished = runner.emulate(runner.program(wanted, 1, True, version), version)
    assert finished.returncode == 0, finished.stderr.decode()


def test_what_a_version_lacks_is_named(runner: Runner) -> None:
    """Each HVX intrinsic on the version before its first, and the audio extension on any."""
    lacking = {
        old: [i for i in vector_intrinsics() if old < i.version <= new and ":rnd" not in i.syntax]
        for old, new in itertools.pairwise(CHIPS)
    }
    lacking[81] = [i for i in scalar_intrinsics() if AUDIO.search(i.syntax)]
    assert sum(map(len, lacking.values())) > 80
    for version, intrinsics in lacking.items():
        body = "\n".join(i.fill(min, 0) for i in intrinsics)
        program = runner.link(f".globl _start\n_start:\n{body}\nnop\n.size _start,.-_start\n", 81)
        messages = runner.unsupported(program, version)
        assert len(messages) == len(intrinsics), messages
        for message in messages:
            assert re.fullmatch(rf"Hexagon v{version} has no instruction {{ [qrv]\d.*= .* }}", message)


SIZES = {"b": 1, "ub": 1, "h": 2, "uh": 2, "w": 4, "d": 8}


def addresses(size: int) -> list[tuple[str, str]]:
    """Each addressing mode, after the lines that prepare its registers."""
    base = "r8=r20"
    circle = f"r8=add(r20,#{2 * size})|cs0=r20|r9=##{{}}|m0=r9"
    absolute = "##results+128"
    return [
        (base, f"r8+#{-3 * size}"),
        ("r8=add(r20,##-99968)", "r8+##99968"),
        (base, f"r8++#{-2 * size}"),
        (f"{base}|r9=#-24|m1=r9", "r8++m1"),
        (f"{base}|r9=#2", "r8+r9<<#3"),
        ("r8=sub(r20,r21)|r8=add(r8,r21)|r8=lsr(r8,#2)", "r8<<#2+##8"),
        (base, f"r8={absolute}"),
        (base, absolute),
        (circle.format(3 * size), f"r8++#{2 * size}:circ(m0)"),
        (circle.format(3 * size), f"r8++#{-3 * size}:circ(m0)"),
        (circle.format(3 * size | 2 << 17), "r8++I:circ(m0)"),
        ("r9=brev(r20)|r9=lsr(r9,#16)|r8=combine(r20.h,r9.l)|r9=#64|m0=r9", "r8++m0:brev"),
    ]


def test_scalar_loads_and_stores(runner: Runner) -> None:
    snippets = []
    for suffix, size in SIZES.items():
        value = "r1:0" if size == 8 else "r0"
        for (setup, at), condition in itertools.product(addresses(size), ["", "if (p0) ", "if (!p1) "]):
            accesses = [f"{value}=mem{suffix}({at})", f"mem{suffix}({at})={value}", f"mem{suffix}({at})=r2.h"]
            accesses += [f"mem{suffix}({at})=#-7", f"r0=add(r2,r4); {condition}mem{suffix}({at})=r0.new"]
            snippets += [(setup, f"{{ {'' if ';' in a else condition}{a} }}") for a in accesses]
        for change in ["+=r2", "-=r2", "&=r2", "|=r2", "+=#9", "-=#9", "=setbit(#5)", "=clrbit(#5)"]:
            snippets.append(("r8=r20", f"mem{suffix}(r8+#8){change}"))
    for load, size in {
        "r0=membh": 2,
        "r0=memubh": 2,
        "r1:0=membh": 4,
        "r1:0=memubh": 4,
        "r1:0=memb_fifo": 1,
        "r1:0=memh_fifo": 2,
    }.items():
        snippets += [(setup, f"{load}({at})") for setup, at in addresses(size)]
    legal = set(runner.legal([packet for _, packet in snippets]))
    kept = [f"{setup}|{packet}" for setup, packet in snippets if packet in legal]
    assert len(kept) > 400
    kept += [
        "r0=memw_locked(r20)|memw_locked(r20,p0)=r2",
        "r1:0=memd_locked(r20)|memd_locked(r20,p0)=r3:2|r4=memw(r20+#0)",
        "r0=memw_locked(r20)|r8=add(r20,#8)|memw_locked(r8,p0)=r2",
        "r8=add(r20,#5)|dczeroa(r8)",
        "dcfetch(r20+#8)|barrier|syncht|isync",
    ]
    assert not (found := runner.differences(kept, states=16)), found


def test_vector_loads_and_stores(runner: Runner) -> None:
    snippets = []
    for at, hint in itertools.product(["r8+#-2", "r8++#1", "r8++m0"], ["", ":nt"]):
        memory = f"vmem({at}){hint}"
        for condition in ["", "if (p0) ", "if (!p0) "]:
            snippets += [f"{condition}v0={memory}", f"{condition}{memory}=v2"]
            snippets += [f"{condition}v0=vmemu({at})", f"{condition}vmemu({at})=v2"]
            snippets += [f"{{ v0.w=vadd(v2.w,v4.w); {condition}{memory}=v0.new }}"]
            # When it is not made, QEMU 7 gives a .cur load's consumer junk.
            consumer = "v1=v4" if condition and qemu_version() < 73 else "v1.w=vadd(v0.w,v4.w)"
            snippets += [f"{{ {condition}v0.cur={memory}; {consumer} }}"]
        snippets += [
            f"{{ v0.tmp={memory}; v1.w=vadd(v0.w,v1.w) }}",
            f"if (q1) {memory}=v2",
            f"if (!q1) {memory}=v2",
        ]
        snippets += [f"{{ v2.tmp={memory}; v1:0.w=vadd(v3:2.w,v5:4.w) }}", f"{{ v0={memory}; v1=v0 }}"]
    kept = [f"r8=add(r20,#37)|r9=#256|m0=r9|{packet}" for packet in runner.legal(snippets)]
    assert len(kept) > 100

    # Offsets lie within the region: QEMU does not drop those beyond it.
    region = "r9=#511|m0=r9|r9=##{0}|v3=vsplat(r9)|v4=vand(v4,v3)|v5=vand(v5,v3)|r8=add(r20,#-256)"
    for lanes, offsets, mask in [("h", "v4.h", 0x01FE01FE), ("h", "v5:4.w", 0x1FE), ("w", "v4.w", 0x1FC)]:
        place = f"(r20,m0,{offsets}).{lanes}"
        for condition in ["", "if (q1) "]:
            kept.append(
                f"{region.format(mask)}|{{ {condition}vtmp.{lanes}=vgather{place}; vmem(r8+#0)=vtmp.new }}"
            )
            kept.append(f"{region.format(mask)}|{condition}vscatter{place}=v6")
        kept.append(f"{region.format(mask)}|vscatter{place}+=v6|vmem(r20+#0):scatter_release")
    assert not (found := runner.differences(kept, states=8, vectors=True)), found


def test_branches_loops_and_frames(runner: Runner) -> None:
    def skips(branch: str, setup: str = "nop") -> str:
        return f"r9=##far@|{setup}|{{ {branch} }}|r10=#1|near@:|r11=#1|far@:"

    branches = ["jump far@", "jumpr r9", "call far@", "callr r9", "r0=#5; jump far@", "r0=r2; jump far@"]
    branches += ["r9=#0; jumpr r9", "if (p0) jump near@; jump far@", "if (p0) jump near@; if (!p1) jump far@"]
    branches += [
        f"if ({p}) {to}" for p in ("p0", "!p0") for to in ("jump far@", "jumpr r9", "call far@", "callr r9")
    ]
    branches += [f"if (r2{test}#0) jump:nt far@" for test in ("==", "!=", ">=", "<=")]
    for sense, compare in itertools.product(["", "!"], ["cmp.eq", "cmp.gt", "cmp.gtu"]):
        for other in ["r4", "#1", "#-1"][: 2 if compare == "cmp.gtu" else 3]:
            branches += [f"p0={compare}(r2,{other}); if ({sense}p0.new) jump:t far@"]
            branches += [f"r2=add(r2,r6); if ({sense}{compare}(r2.new,{other})) jump:t far@"]
        branches += [f"p0={compare}(r2,r4); p0=cmp.gt(r6,#0); if ({sense}p0.new) jumpr:nt r9"]
    branches += [
        "r2=memw(r20+#0); if (cmp.gt(r4,r2.new)) jump:nt far@",
        "p1=tstbit(r2,#0); if (p1.new) jump:nt far@",
    ]
    branches += ["r2=add(r2,r6); if (!tstbit(r2.new,#0)) jump:nt far@"]

    count = "r8=and(r2,#3)|r9=and(r4,#3)"
    step = "r0=add(r0,r1); r1=r0"
    snippets = [skips(branch) for branch in branches] + [
        f"{count}|loop0(top@,r8)|top@:|{{ {step} }}:endloop0|r5=lc0",
        f"loop1(top@,#5)|top@:|{{ {step} }}:endloop1|r5=lc1",
        f"{count}|loop1(outer@,r9)|outer@:|loop0(top@,r8)|top@:|{{ {step} }}:endloop0:endloop1",
        f"{count}|loop1(outer@,r9)|outer@:|loop0(top@,r8)|top@:|{{ {step} }}:endloop0|"
        "{ r3=add(r3,r0) }:endloop1",
        "loop0(top@,#9)|top@:|{ p0=cmp.gt(r0,r1); if (p0.new) jump:nt out@ }|"
        "{ r0=add(r0,r2) }:endloop0|out@:|r5=lc0",
        *(f"p3=sp{n}loop0(top@,#6)|top@:|{{ if (p3) r0=add(r0,#1) }}:endloop0" for n in (1, 2, 3)),
        "r31=r2|allocframe(#24)",
        "r31=r2|{ allocframe(#8); r1=r3 }|r31=#0|{ r0=r30; deallocframe }",
        "r31=r2|{ memd(r29+#-16)=r1:0; allocframe(#16) }",
        *(
            skips(leave, "r31=r9|allocframe(#16)|r31=#0")
            for leave in [
                "dealloc_return",
                "if (p0) dealloc_return",
                "r0=r31; dealloc_return",
                "p0=cmp.eq(r2,#0); if (!p0.new) dealloc_return:nt",
            ]
        ),
    ]
    assert not (found := runner.differences(snippets, states=24)), found


SCALAR_POOL = [
    *(
        "R=R",
        "R=#7",
        "R=#-1",
        "R=add(R,R)",
        "R=add(R,#1)",
        "R=sub(R,R)",
        "R=and(R,#1)",
        "R=sxtb(R)",
        "R=zxth(R)",
    ),
    *(
        "R+=mpyi(R,R)",
        "R^=asl(R,#3)",
        "R=add(R,##123456)",
        "R.h=#77",
        "R=mux(P,R,R)",
        "R=P",
        "R=insert(R,#4,#2)",
    ),
    *("D=combine(R,R)", "D=combine(#0,R)", "D=add(D,D)", "D+=mpy(R,R)", "P=and(P,!P)"),
    *("P=cmp.eq(R,#1)", "P=cmp.gt(R,R)", "p0=cmp.eq(R,#1)", "p0=cmp.gtu(R,R)"),
    *(
        "if (P) R=R",
        "if (!P) R=#3",
        "if (p0.new) R=#0",
        "if (!p0.new) R=add(R,R)",
        "if (p0.new) memw(r7+#4)=R",
    ),
    *("R=memw(r7+#0)", "R=memub(r7+#1)", "D=memd(r29+#0)", "R=memw(r7++#4)", "if (!p0.new) R=memh(r7+#2)"),
    *(
        "memw(r7+#0)=R",
        "memb(r7+#1)=R",
        "memd(r29+#0)=D",
        "memw(r7+#0)=#1",
        "memw(r7+#0)=R.new",
        "memw(r7+#0)+=R",
    ),
]
VECTOR_POOL = [
    *("V=V", "V.w=vadd(V.w,V.w)", "V.w+=vrmpy(V.ub,R.b)", "V=vmux(Q,V,V)", "V=vror(V,R)", "V.h=vasl(V.h,R)"),
    *("W=vcombine(V,V)", "W.h+=vmpy(V.b,V.b)", "W=vshuff(V,V,R)", "V.w=vadd(V.w,V.w,Q):carry", "V=vsplat(R)"),
    *("Q=vcmp.gt(V.w,V.w)", "Q^=vcmp.gt(V.b,V.b)", "Q=not(Q)", "if (Q) V.h+=V.h", "if (P) V=V", "R=add(R,R)"),
    *("V=vmem(r7+#0)", "V.cur=vmem(r7++#1)", "vmem(r7+#0)=V", "vmem(r7+#1)=V.new", "if (Q) vmem(r7+#0)=V"),
]


@pytest.mark.parametrize("vectors", [False, True])
def test_random_packets(runner: Runner, vectors: bool) -> None:
    """With so few registers, most instructions read what their packet writes. Many become duplexes."""
    rng = random.Random(5)
    names = {
        "R": ["r0", "r1", "r2", "r3"],
        "D": ["r1:0", "r3:2"],
        "P": ["p0", "p1"],
        "V": ["v0", "v1", "v2", "v3"],
        "W": ["v1:0", "v3:2"],
        "Q": ["q0", "q1"],
    }

    def packet() -> str:
        parts = rng.choices(VECTOR_POOL if vectors else SCALAR_POOL, k=rng.randint(2, 4))
        return "{ " + re.sub("[RDPVWQ]", lambda letter: rng.choice(names[letter[0]]), "; ".join(parts)) + " }"

    packets = runner.legal([packet() for _ in range(3000 if vectors else 8000)])
    # Two conditional writes of one register are a fault if both conditions hold.
    packets = [text for text in packets if not re.search(r"if [^;]* (\w+)=.*if [^;]* \1=", text)]
    assert len(packets) > 500
    if not vectors:
        packets += [f"{{ memw(r7+#0)=r0; r1={load}(r7+#0) }}:mem_noshuf" for load in ("memw", "memb")]
    assert not (
        found := runner.differences([f"r7=r20|{text}" for text in packets], states=4, vectors=vectors)
    ), found
