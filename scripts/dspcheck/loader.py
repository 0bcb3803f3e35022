"""What the DSP's loader demands of a library. It answers a breach with a bare error number.

It gives 0x80000406 for lld's default layout or a missing strong import, and 0x80000442 for a missing entry
point. The ABI asks for the version tag, and some v81 firmware for the CRC.
"""

import re
import struct
import zlib

from dspcheck import elf

PAGE_BYTES = 4096
CRC_SECTION_TYPE = 0xD3574956
DT_FLAGS, DT_HEXAGON_VER, DT_HASH = 30, 0x70000001, 4
HEXAGON_ABI_VERSION = 3

_READ_EXECUTE, _READ_WRITE = 5, 6
_RESERVED_GOT_BYTES = 16  # for the loader
_CRC_RECORD = struct.Struct("<4sI8x")
_RELOCATIONS = {6, 33, 34, 35}  # R_HEX_32, GLOB_DAT, JMP_SLOT and RELATIVE
_FORBIDDEN_TAGS = {
    1: "needs another library",
    12: "has an _init",
    13: "has a _fini",
    22: "relocates its code",
}
# Nothing would run these: there are no start-up files.
_CONSTRUCTOR_SECTIONS = {".ctors", ".dtors", ".preinit_array", ".init_array", ".fini_array"}
_DECLARATION = re.compile(r"^(HEXATILE_OPTIONAL )?\w+\*? (\w+)\(", re.MULTILINE)


def allowed_imports(header: str) -> dict[str, bool]:
    """The functions that imports.h declares, and whether each is optional."""
    return {name: bool(optional) for optional, name in _DECLARATION.findall(header.split('extern "C" {')[1])}


def _crc_record(library: elf.Library) -> bytes:
    crc = 0
    for segment in library.load_segments():
        contents = library.data[segment.offset : segment.offset + segment.file_size]
        crc = zlib.crc32(contents.ljust(segment.memory_size, b"\0"), crc)
    return _CRC_RECORD.pack(b"SWIV", crc)


def _unbound_slots(library: elf.Library) -> tuple[slice, bytes]:
    """Where the imported functions' slots are in .got.plt, and what the SDK's linker puts there.

    Each holds the address of the first PLT entry, so that a loader that binds lazily is called at first use.
    """
    got, plt = (library.named_sections.get(name) for name in (".got.plt", ".plt"))
    if got is None or plt is None:
        return slice(0, 0), b""
    slots = slice(got.offset + _RESERVED_GOT_BYTES, got.offset + got.size)
    return slots, struct.pack("<I", plt.address) * ((slots.stop - slots.start) // 4)


def finish(linked: elf.Library) -> elf.Library:
    """Adds what lld omits: the slots of .got.plt, the ABI's version tag, and a last section for the CRC."""
    data = bytearray(linked.data)
    slots, contents = _unbound_slots(linked)
    data[slots] = contents
    # lld leaves no spare entry, but -Bsymbolic has done its work at link time and can give up its own.
    if (entry := linked.dynamic_tags().get(DT_FLAGS)) is not None:
        elf.DYNAMIC_ENTRY.pack_into(data, entry, DT_HEXAGON_VER, HEXAGON_ABI_VERSION)

    data += bytes(-len(data) % 4)
    record_at = len(data) + (len(linked.sections) + 1) * elf.SECTION_HEADER.size
    sections = [*linked.sections, elf.Section(type=CRC_SECTION_TYPE, offset=record_at, size=_CRC_RECORD.size)]
    # The CRC covers the ELF header, so that must be final first.
    struct.pack_into("<I", data, elf.SECTION_TABLE_AT, len(data))
    struct.pack_into("<H", data, elf.SECTION_COUNT_AT, len(sections))
    data += b"".join(elf.SECTION_HEADER.pack(*section) for section in sections)
    return elf.Library(bytes(data) + _crc_record(elf.Library(bytes(data))))


def _check_layout(library: elf.Library) -> list[str]:
    problems = []
    segments = library.load_segments()
    if [segment.flags for segment in segments] != [_READ_EXECUTE, _READ_WRITE]:
        problems.append("it must have two load segments, code and then data")
    if any(s.offset % PAGE_BYTES or s.address % PAGE_BYTES or s.alignment != PAGE_BYTES for s in segments):
        problems.append("each load segment must start on a 4 KiB page, in the file and in memory")
    if any(segment.type == elf.PT_TLS for segment in library.segments):
        problems.append("it has thread-local storage")
    if unknown := library.relocation_types() - _RELOCATIONS:
        problems.append(f"it has relocations of types {sorted(unknown)}")
    tags = library.dynamic_tags()
    problems += [f"it {fault}" for tag, fault in _FORBIDDEN_TAGS.items() if tag in tags]
    if found := library.named_sections.keys() & _CONSTRUCTOR_SECTIONS:
        problems.append(f"it has a static constructor or destructor, in {', '.join(sorted(found))}")
    if DT_HASH not in tags:
        problems.append("it has no System V hash table")
    if DT_HEXAGON_VER not in tags:
        problems.append("it has no DT_HEXAGON_VER tag")
    slots, contents = _unbound_slots(library)
    if library.data[slots] != contents:
        problems.append("its .got.plt slots do not point to the first PLT entry")
    last = library.sections[-1]
    if last.type != CRC_SECTION_TYPE or library.data[last.offset : last.offset + last.size] != _crc_record(
        library
    ):
        problems.append("its CRC section is missing or wrong")
    return problems


def _check_symbols(library: elf.Library, entry: str, imports: dict[str, bool]) -> list[str]:
    symbols = library.dynamic_symbols()
    problems = (
        [] if elf.Symbol(entry, defined=True, weak=False) in symbols else [f"it does not export {entry}"]
    )
    for name, defined, weak in symbols:
        if defined:
            if name != entry:
                problems.append(f"it exports {name}, which is not its entry point")
        elif name not in imports:
            problems.append(f"it imports {name}, which is not in imports.h")
        elif imports[name] and not weak:
            problems.append(f"it cannot load without {name}, which some firmware lacks")
    return problems


def check(library: elf.Library, entry: str, imports: dict[str, bool]) -> list[str]:
    return _check_layout(library) + _check_symbols(library, entry, imports)
