"""llvm-objdump's listing of an object, library or program, as functions, packets and instructions."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

OBJDUMP = "llvm-objdump-22"
UNKNOWN = "<unknown>"

_MACHINE_HEXAGON = 164
_SECTION = re.compile(r"Disassembly of section (.*):")
_SYMBOL = re.compile(r"([0-9a-f]{8}) <(.*)>:")
_WORD = re.compile(r" *([0-9a-f]+):\t.*?\t([0-9a-f]{8}) (.*)")
_BRANCH_RELOCATION = re.compile(
    r"\s+[0-9a-f]+:\s+R_HEX_(?:PLT_)?B(?!32)\d+_PCREL\w*\s+(?:\.text\.)?([^\s+]+)"
)
_DECORATION = re.compile(r"[{}]|:endloop\d+|:mem_noshuf| <.*\S>")


@dataclass
class Instruction:
    """A word may hold two: a duplex, or a compare and its jump."""

    address: int
    word: int
    text: str  # as in "v1.qf32 = vadd(v2.qf32,v3.sf)", or UNKNOWN
    symbol: str | None = None  # in an object file, where the linker will send this branch


@dataclass
class Packet:
    address: int
    instructions: list[Instruction] = field(default_factory=list)
    ends_loops: tuple[int, ...] = ()  # the hardware loops, 0 and 1, of which it is the last packet


@dataclass(eq=False)
class Function:
    name: str  # mangled
    section: str
    address: int
    packets: list[Packet] = field(default_factory=list)

    def instructions(self) -> Iterator[Instruction]:
        for packet in self.packets:
            yield from packet.instructions

    def complaint(self, instruction: Instruction, problem: str) -> str:
        return f"{self.name} at {instruction.address:#x}: `{instruction.text}`: {problem}"


def _ends_packet(word: int) -> bool:
    return (word >> 14) & 3 in (0, 3)


def parse(listing: str) -> list[Function]:
    """Reads the output of `llvm-objdump -dr`, leaving out the linker's stubs."""
    functions: list[Function] = []
    section = ""
    packet = Packet(0)
    closed = True
    for line in listing.splitlines():
        if match := _WORD.match(line):
            address, word, text = int(match[1], 16), int(match[2], 16), match[3]
            if word == 0 and text == UNKNOWN:  # padding between functions
                continue
            # By the parse bits, not the braces: HMX words have none in the listing.
            if closed:
                packet = Packet(address)
                functions[-1].packets.append(packet)
            closed = _ends_packet(word)
            if ":endloop" in text:
                packet.ends_loops = tuple(int(digit) for digit in text.split(":endloop")[1].strip())
            for part in _DECORATION.sub("", text).split(";"):
                packet.instructions.append(Instruction(address, word, part.strip()))
        elif match := _BRANCH_RELOCATION.match(line):
            packet.instructions[-1].symbol = match[1]
        elif match := _SYMBOL.match(line):
            functions.append(Function(match[2], section, int(match[1], 16)))
            closed = True
        elif match := _SECTION.match(line):
            section = match[1]
    return [function for function in functions if function.packets and function.section != ".plt"]


def version_of(path: Path) -> int:
    """73, 75, ...: the newest Hexagon version that any part of the file was compiled for."""
    with path.open("rb") as file:
        header = file.read(40)
    if len(header) < 40 or header[:4] != b"\x7fELF" or header[18] != _MACHINE_HEXAGON:
        raise ValueError("not an ELF file for Hexagon")
    return int(f"{header[36]:x}")


def disassemble(path: Path, objdump: str = OBJDUMP) -> list[Function]:
    # Left to itself, objdump applies v68's packet rules and calls some valid packets unknown.
    version = version_of(path)
    command: list[str | Path] = [
        objdump,
        "-drz",
        f"--mcpu=hexagonv{version}",
        f"--mattr=+hvxv{version},+hvx-length128b",
        path,
    ]
    return parse(subprocess.run(command, check=True, capture_output=True, text=True).stdout)
