"""Runs snippets of Hexagon assembly on seeded registers and memory, in the emulator and in QEMU."""

import os
import random
import re
import shutil
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

QEMU = os.environ.get("HEXATILE_QEMU") or shutil.which("qemu-hexagon") or "qemu-hexagon-static"
CHIPS = {68: "qcs6490", 69: "sm8475", 73: "sm8550", 75: "sm8650", 79: "sm8750", 81: "sm8850"}

# A snippet may use r0 to r15, p0 to p3, v0 to v7, q0 to q3, and the memory around r20.
# The state is laid out as:
REGISTERS, PREDICATES, VECTORS, VECTOR_PREDICATES = 0, 64, 128, 128 + 8 * 128
MEMORY = VECTOR_PREDICATES + 4 * 128
MEMORY_BYTES = {False: 128, True: 1024}
STATE_BYTES = MEMORY + MEMORY_BYTES[True]

EDGE_HALVES = [
    0,
    1,
    2,
    0x7F,
    0x80,
    0xFF,
    0x100,
    0x7F80,
    0x7FFF,
    0x8000,
    0x8001,
    0x807F,
    0xFF80,
    0xFFFE,
    0xFFFF,
]
EDGE_WORDS = [0, 1, 31, 32, 33, 63, 64, 65, 127, 128, 0x7FFFFFFF, 0x80000000, 0x80000001]
EDGE_WORDS += [-n & 0xFFFFFFFF for n in (1, 2, 15, 16, 31, 32, 33, 63, 64, 65)]
# As floats, and as the high words of doubles: infinities, NaNs, subnormals, and the bounds of integers.
EDGE_FLOATS = [
    0,
    0x7F800000,
    0x7FC00000,
    0x00400000,
    0x3F800000,
    0x3FC00000,
    0x40200000,
    0x4F000000,
    0x4F800000,
]
EDGE_FLOATS += [
    0x5F000000,
    0x7FF00000,
    0x7FF80000,
    0x00080000,
    0x3FF00000,
    0x41E00000,
    0x43E00000,
    0x7FE00000,
]


def qemu_version() -> int:
    """The newest Hexagon version that the installed QEMU runs."""
    models = subprocess.run([QEMU, "-cpu", "help"], capture_output=True, text=True, check=False)
    return max(map(int, re.findall(r"\bv(\d\d)\b", models.stdout + models.stderr)), default=67)


def seeded_state(seed: int) -> bytes:
    """Random bits seldom saturate, tie or match, so most states are made of edge values."""
    rng = random.Random(seed)
    kinds = [
        lambda: rng.getrandbits(32),
        lambda: rng.choice(EDGE_HALVES) << 16 | rng.choice(EDGE_HALVES),
        lambda: rng.choice(EDGE_WORDS),
        lambda: rng.getrandbits(32) & 0x1F3F1F3F,
        lambda: rng.choice(EDGE_FLOATS) | rng.getrandbits(1) << 31,
        lambda: rng.randrange(-3, 4) & 0xFFFFFFFF,
    ]
    chosen = kinds if seed % 8 >= len(kinds) else [kinds[seed % 8]]
    return struct.pack(f"<{STATE_BYTES // 4}I", *(rng.choice(chosen)() for _ in range(STATE_BYTES // 4)))


def harness(count: int, states: int, vectors: bool) -> str:
    """For each snippet and state: loads the state, jumps to the snippet, and writes the state out."""
    memory = MEMORY_BYTES[vectors]
    size = STATE_BYTES if vectors else VECTORS + memory
    load = [f"r{i + 1}:{i} = memd(r18+#{4 * i})" for i in range(0, 16, 2)]
    save = [f"memd(r21+#{4 * i}) = r{i + 1}:{i}" for i in range(0, 16, 2)]
    if vectors:
        for i in range(4):
            load += [
                f"r22 = add(r18,#{VECTOR_PREDICATES + 128 * i})",
                "v8 = vmem(r22+#0)",
                f"q{i} = vand(v8,r23)",
            ]
            save += [
                f"r22 = add(r21,#{VECTOR_PREDICATES + 128 * i})",
                f"v8 = vand(q{i},r23)",
                "vmem(r22+#0) = v8",
            ]
        for i in range(8):
            load += [f"r22 = add(r18,#{VECTORS + 128 * i})", f"v{i} = vmem(r22+#0)"]
            save += [f"r22 = add(r21,#{VECTORS + 128 * i})", f"vmem(r22+#0) = v{i}"]
    newline = "\n"
    return f"""
.globl _start
_start:
r16 = ##snippets
r23 = ##0x01010101
next_snippet:
r18 = ##states
r21 = ##results
next_state:
r20 = add(r21,#{size - memory})
r22 = add(r18,#{MEMORY})
loop0(copy,#{memory // 8})
copy:
r1:0 = memd(r22++#8)
{{ memd(r20++#8) = r1:0 }}:endloop0
r20 = add(r20,#{-memory // 2})
r29 = r20
r30 = r20
r31 = #0
{newline.join(load)}
r22 = memw(r18+#{PREDICATES})
p3:0 = r22
r22 = memw(r16+#0)
jumpr r22
done:
{newline.join(save)}
r22 = p3:0
memw(r21+#{PREDICATES}) = r22
memw(r21+#{PREDICATES + 4}) = r29
memd(r21+#{PREDICATES + 8}) = r31:30
r18 = add(r18,#{STATE_BYTES})
r21 = add(r21,#{size})
p0 = cmp.eq(r18,##states+{states * STATE_BYTES})
if (!p0) jump next_state
r0 = #1
r1 = ##results
r2 = ##{states * size}
r6 = #64
trap0(#1)
r16 = add(r16,#4)
p0 = cmp.eq(r16,##snippets+{4 * count})
if (!p0) jump next_snippet
r0 = #0
r6 = #94
trap0(#1)
.data
snippets:
{newline.join(f".word snippet{i}" for i in range(count))}
.p2align 12
states: .incbin "states.bin"
.p2align 12
.space 4096
results: .space {states * size + 4096}
.text
"""


@dataclass
class Runner:
    build: Path
    folder: Path

    @property
    def emulator(self) -> Path:
        return self.build / "bin/hexatile-emulate"

    def assemble(self, source: str, version: int) -> subprocess.CompletedProcess[str]:
        (self.folder / "program.s").write_text(source)
        features = f"+hvxv{version},+hvx-length128b,+hvx-qfloat,+hvx-ieee-fp,+audio"
        command = ["llvm-mc-22", "-triple=hexagon", f"-mcpu=hexagonv{version}", f"-mattr={features}"]
        command += ["-filetype=obj", "program.s", "-o", "program.o"]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def link(self, source: str, version: int = 73) -> Path:
        assembled = self.assemble(source, version)
        assert assembled.returncode == 0, assembled.stderr[:3000]
        subprocess.run(["ld.lld-22", "program.o", "-o", "program"], cwd=self.folder, check=True)
        return self.folder / "program"

    def legal(self, packets: list[str]) -> list[str]:
        """Those that the assembler accepts. Each must be one line."""
        errors = self.assemble("\n".join(packets) + "\ndone:\n", 68).stderr
        refused = {int(line) - 1 for line in re.findall(r"program\.s:(\d+):\d+: (?:error|warning)", errors)}
        return [packet for line, packet in enumerate(packets) if line not in refused]

    def program(self, snippets: list[str], states: int, vectors: bool, version: int) -> Path:
        """A line of a snippet ends at a `|`, unless `=` follows. `@` makes a label the snippet's own."""
        (self.folder / "states.bin").write_bytes(b"".join(map(seeded_state, range(states))))
        source = harness(len(snippets), states, vectors)
        for i, snippet in enumerate(snippets):
            body = re.sub(r"\|(?!=)", "\n", snippet).replace("@", f"_{i}")
            source += f"snippet{i}:\n{body}\njump done\n"
        return self.link(source, version)

    def emulate(self, program: Path, version: int = 73) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            [self.emulator, "--chip", CHIPS[version], program], capture_output=True, check=False
        )

    def unsupported(self, file: Path, version: int) -> list[str]:
        """The emulator's message for each packet of a program or library that it cannot run."""
        command = [str(self.build / "bin/list-unsupported"), str(version), str(file)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    def differences(self, snippets: list[str], states: int, vectors: bool = False) -> str:
        """A line for each snippet after which the two disagree."""
        program = self.program(snippets, states, vectors, 73)
        ours = self.emulate(program)
        assert ours.returncode == 0, ours.stderr.decode()
        theirs = subprocess.run(
            [QEMU, "-cpu", f"v{qemu_version()}", program], capture_output=True, check=False
        )
        size = len(ours.stdout) // (len(snippets) * states)
        assert theirs.returncode == 0, f"QEMU stopped at {snippets[len(theirs.stdout) // (size * states)]}"
        assert len(theirs.stdout) == len(ours.stdout) > 0
        found = []
        for i, snippet in enumerate(snippets):
            for state in range(states):
                at = (i * states + state) * size
                a, b = ours.stdout[at : at + size], theirs.stdout[at : at + size]
                if a != b:
                    word = next(w for w in range(0, size, 4) if a[w : w + 4] != b[w : w + 4])
                    inputs = struct.unpack_from("<8I", seeded_state(state))
                    found.append(
                        f"{snippet}: state {state}, byte {word}: {a[word : word + 4][::-1].hex()}, "
                        "but QEMU has "
                        f"{b[word : word + 4][::-1].hex()} (r0 to r7: {' '.join(f'{r:x}' for r in inputs)})"
                    )
                    break
        return "\n".join(found)
