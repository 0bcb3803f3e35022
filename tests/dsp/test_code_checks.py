"""Each check of the instructions passes right code and refuses the same code with one thing broken."""

from check_dsp import check_code, check_qemu
from toolchain import OBJDUMP, HexagonTest

PRODUCT = "v2.qf32 = vmpy(v0.sf,v1.sf)"
CONVERT = "v2.sf = v2.qf32"
ACCUMULATE = "v2.qf32 = vadd(v2.qf32,v1.sf)"
STORE = "vmem(r0+#0) = v2"
LOAD = "v2 = vmem(r0+#0)"
RETURN = "jumpr r31"

STORED, MOVED, NOT_QF32 = "stored or spilled", "moved or used as plain bits", "other than qf32"

QFLOAT_CASES = {
    f"{PRODUCT} | {ACCUMULATE} | {CONVERT} | {STORE}": None,
    f"{PRODUCT} | {STORE}": STORED,
    f"{PRODUCT} | if (q0) vmem(r0+#0) = v2": STORED,
    f"{PRODUCT} | v3 = v2": MOVED,
    f"{PRODUCT} | v3 = vmux(q0,v1,v2)": MOVED,
    f"{PRODUCT} | v3 = vror(v2,r0)": MOVED,
    f"{PRODUCT} | v5:4 = vshuff(v2,v1,r0)": MOVED,
    f"{PRODUCT} | vdeal(v2,v1,r0)": MOVED,
    f"{PRODUCT} | v2.w += vasl(v1.w,r0)": MOVED,
    f"{PRODUCT} | v2.w = vinsert(r0)": MOVED,
    f"{PRODUCT} | v3.qf32 = vmpy(v2.sf,v1.sf)": MOVED,
    f"{PRODUCT} | v2 = vxor(v2,v2) | v5:4.w = vsub(v3:2.w,v3:2.w) | {STORE}": None,
    # Operands.
    f"{LOAD} | {CONVERT}": NOT_QF32,
    f"v2 = #0 | {ACCUMULATE}": NOT_QF32,
    CONVERT: NOT_QF32,
    f"v2.qf16 = vadd(v0.hf,v1.hf) | {CONVERT}": NOT_QF32,
    f"{PRODUCT} | v2.hf = v2.qf16": "other than qf16",
    "v3:2.qf32 = vmpy(v0.hf,v1.hf) | v4.hf = v3:2.qf32": None,
    "v3:2.qf32 = vmpy(v0.hf,v1.hf) | v4 = v3": MOVED,
    f"{PRODUCT} | v3 = v0 | v4.hf = v3:2.qf32": NOT_QF32,
    # Within a packet.
    f"{LOAD} | {{ {PRODUCT}; {STORE} }}": None,
    f"{LOAD} | {{ {PRODUCT}; {STORE}.new }}": STORED,
    f"{PRODUCT} | {{ {CONVERT}; {STORE}.new }}": None,
    f"{PRODUCT} | {{ {CONVERT}; {STORE} }}": STORED,
    f"{PRODUCT} | {{ {LOAD}; v3.sf = v2.qf32 }}": None,
    f"{PRODUCT} | {{ v2.cur = vmem(r0+#0); v3.sf = v2.qf32 }}": NOT_QF32,
    f"{PRODUCT} | {{ v2.tmp = vmem(r0+#0); v3.w = vadd(v2.w,v1.w) }} | {CONVERT}": None,
    # Branches and loops.
    f"{PRODUCT} | if (p0) v2 = v1 | {STORE}": STORED,
    f"{PRODUCT} | if (p0) jump 1f | {CONVERT} | 1: {STORE}": STORED,
    f"{PRODUCT} | if (p0) jumpr r31 | {STORE}": STORED,
    f"{PRODUCT} | {{ p0 = cmp.eq(r0,#0); if (p0.new) jump:nt 1f }} | {CONVERT} | 1: {STORE}": STORED,
    f"{LOAD} | if (p0) jump 1f | {PRODUCT} | jump 2f | 1: {STORE} | 2:": None,
    f"{LOAD} | 1: {STORE} | {PRODUCT} | if (p0) jump 1b": STORED,
    f"{PRODUCT} | loop0(1f,r1) | 1: {{ {ACCUMULATE} }}:endloop0 | {CONVERT} | {STORE}": None,
    f"{LOAD} | loop0(1f,r1) | 1: {STORE} | {{ {PRODUCT} }}:endloop0": STORED,
    f"{LOAD} | p3 = sp1loop0(1f,r1) | 1: {STORE} | {{ {PRODUCT} }}:endloop0": STORED,
    f"{LOAD} | loop1(1f,r1) | 1: {STORE} | loop0(2f,r1) | 2: {{ {PRODUCT} }}:endloop0:endloop1": STORED,
    f"loop0(1f,r1) | 1: {{ {STORE} }}:endloop0 | loop0(2f,r1) | 2: {{ {PRODUCT} }}:endloop0": None,
    # Calls: `stores` reads v2, `multiplies` leaves a qfloat value in v0, and `forwards` jumps to `stores`.
    f"{PRODUCT} | call multiplies": None,
    f"{PRODUCT} | {CONVERT} | call stores": None,
    f"{PRODUCT} | call stores": "passed to a function",
    f"{PRODUCT} | jump forwards": "passed to a function",
    f"{PRODUCT} | callr r1 | {CONVERT}": "crossed a call",
    "call multiplies | vmem(r0+#0) = v0": "crossed a call",
}

# Enough live products that the compiler must spill some.
SPILLING_KERNEL = """
using Vector = int __attribute__((vector_size(128)));
void kernel(Vector* data, int steps) {
  Vector sums[COUNT];
  _Pragma("unroll") for (int i = 0; i < COUNT; ++i)
    sums[i] = __builtin_HEXAGON_V6_vmpy_qf32_sf_128B(data[i], data[i]);
  _Pragma("clang loop pipeline(disable) unroll(disable)") for (int step = 0; step < steps; ++step) {
    _Pragma("unroll") for (int i = 0; i < COUNT; ++i)
      sums[i] = __builtin_HEXAGON_V6_vadd_qf32_mix_128B(sums[i], data[step]);
  }
  _Pragma("unroll") for (int i = 0; i < COUNT; ++i)
    data[i] = __builtin_HEXAGON_V6_vconv_sf_qf32_128B(sums[i]);
}
"""


def frame(size: int, body: str = "") -> str:
    return f"allocframe(#0) | r29 = add(r29,##-{size}) | {body} | dealloc_return"


class QfloatTest(HexagonTest):
    def test_cases_in_objects_and_libraries(self) -> None:
        cases = {f"case{index}_": case for index, case in enumerate(QFLOAT_CASES)}
        code = self.assemble(
            stores=f"{STORE} | {RETURN}",
            multiplies=f"v0.qf32 = vmpy(v0.sf,v1.sf) | {RETURN}",
            forwards="jump stores",
            **{name: f"{case} | {RETURN}" for name, case in cases.items()},
        )
        for path in (code, self.link(code)):
            problems = check_code(path, OBJDUMP)
            for name, case in cases.items():
                with self.subTest(case, file=path.name):
                    self.assert_reports(
                        [line for line in problems if line.startswith(name)], QFLOAT_CASES[case]
                    )

    def test_the_compilers_own_spills(self) -> None:
        self.assert_reports(check_code(self.compile(SPILLING_KERNEL, "-DCOUNT=4"), OBJDUMP), None)
        self.assert_reports(check_code(self.compile(SPILLING_KERNEL, "-DCOUNT=40"), OBJDUMP), STORED)


class InstructionTest(HexagonTest):
    def test_ieee_arithmetic(self) -> None:
        ieee = [
            "v0.sf = vadd(v1.sf,v2.sf)",
            "v1:0.sf += vmpy(v2.hf,v3.hf)",
            "v0.h = vcvt(v1.hf)",
            "v0.hf = vabs(v1.hf)",
        ]
        allowed = ["v0.sf = vmax(v1.sf,v2.sf)", "q0 = vcmp.gt(v1.hf,v2.hf)", "v0.w = v1.sf"]
        problems = check_code(self.assemble("-mhvx-ieee-fp", f=" | ".join(ieee + allowed)), OBJDUMP)
        self.assertEqual([problem.split("`")[1] for problem in problems], ieee)

    def test_raw_words_must_be_hmx(self) -> None:
        hmx = ".word 0xA6E0C013 | .word 0x920041E2 | .word 0x9202E3EF | .word 0xA6E0DA10 | .word 0x9200C3FE"
        self.assert_reports(check_code(self.assemble(f=hmx), OBJDUMP), None)
        self.assert_reports(check_code(self.assemble(f=".word 0x93FFFFFF"), OBJDUMP), "0x93ffffff is neither")

    def test_packets_that_only_later_versions_allow(self) -> None:
        packet = "{ v0.h = vmpy(v1.h,v2.h):<<1:rnd:sat; v3.h = vmpy(v4.h,v5.h):<<1:rnd:sat }"
        self.assert_reports(check_code(self.assemble(f=packet), OBJDUMP), None)

    def test_what_qemu_lacks(self) -> None:
        lacking = [PRODUCT, "v0.hf = vmax(v1.hf,v2.hf)", "r0 = dmpoll", "release(r0):at", ".word 0xA6E0C013"]
        present = ["v0.w = vrmpy(v1.ub,v2.b)", "r0 = sfadd(r1,r2)"]
        self.assertEqual(
            len(check_qemu(self.assemble(f=" | ".join(lacking + present)), OBJDUMP)), len(lacking)
        )


class StackTest(HexagonTest):
    def expect(self, expected: str | None, **functions: str) -> None:
        self.assert_reports(check_code(self.assemble(**functions), OBJDUMP), expected)

    def test_one_frame(self) -> None:
        self.expect(None, f=frame(131064))
        self.expect("may need 131080 bytes", f=frame(131072))

    def test_frames_add_up_along_calls(self) -> None:
        self.expect(None, f=frame(80000), g=frame(80000))
        self.expect("f (80008) -> g (80008)", f=frame(80000, "call g"), g=frame(80000))

    def test_a_pointer_may_call_anything(self) -> None:
        self.expect(None, f=frame(1000, "callr r0"), g=frame(120000))
        self.expect("g (120008)", f=frame(12000, "callr r0"), g=frame(120000))

    def test_unbounded(self) -> None:
        self.expect("is recursive", f=frame(8, "call g"), g=frame(8, "if (p0) call f"))
        variable = self.compile("void use(char*); void f(int n) { use((char*)__builtin_alloca(n)); }")
        self.assert_reports(check_code(variable, OBJDUMP), "no fixed size")
