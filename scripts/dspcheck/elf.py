"""The parts of a 32-bit little-endian ELF file that the DSP's loader looks at."""

import struct
from typing import NamedTuple

PT_LOAD, PT_DYNAMIC, PT_TLS = 1, 2, 7
SHT_RELA, SHT_DYNSYM = 4, 11
STB_WEAK = 2

SECTION_HEADER = struct.Struct("<10I")
DYNAMIC_ENTRY = struct.Struct("<2I")
SECTION_TABLE_AT, SECTION_COUNT_AT = 32, 48

_HEADER = struct.Struct("<6s10x2H5I6H")
_PROGRAM_HEADER = struct.Struct("<8I")
_SYMBOL = struct.Struct("<3I2BH")
_RELOCATION = struct.Struct("<3I")
_HEXAGON_LIBRARY = (b"\x7fELF\x01\x01", 3, 164)


class Segment(NamedTuple):
    type: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    flags: int
    alignment: int


class Section(NamedTuple):
    name: int = 0
    type: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0


class Symbol(NamedTuple):
    name: str
    defined: bool
    weak: bool


class Library:
    def __init__(self, data: bytes) -> None:
        if len(data) < _HEADER.size or _HEADER.unpack_from(data)[:3] != _HEXAGON_LIBRARY:
            raise ValueError("not a shared library for Hexagon")
        self.data = data
        *_, segments_at, sections_at, _, _, _, segment_count, _, section_count, names = _HEADER.unpack_from(
            data
        )
        self.segments = [Segment(*row) for row in self._table(_PROGRAM_HEADER, segments_at, segment_count)]
        self.sections = [Section(*row) for row in self._table(SECTION_HEADER, sections_at, section_count)]
        self.named_sections = {self._string(names, section.name): section for section in self.sections}

    def _string(self, section: int, offset: int) -> str:
        start = self.sections[section].offset + offset
        return self.data[start : self.data.index(0, start)].decode()

    def _table(self, layout: struct.Struct, offset: int, count: int) -> list[tuple[int, ...]]:
        return [layout.unpack_from(self.data, offset + index * layout.size) for index in range(count)]

    def _rows(self, section_type: int, layout: struct.Struct) -> list[tuple[Section, tuple[int, ...]]]:
        return [
            (section, row)
            for section in self.sections
            if section.type == section_type
            for row in self._table(layout, section.offset, section.size // layout.size)
        ]

    def load_segments(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.type == PT_LOAD]

    def dynamic_tags(self) -> dict[int, int]:
        """The file offset of each tag's entry."""
        return {
            DYNAMIC_ENTRY.unpack_from(self.data, offset)[0]: offset
            for segment in self.segments
            if segment.type == PT_DYNAMIC
            for offset in range(segment.offset, segment.offset + segment.file_size, DYNAMIC_ENTRY.size)
        }

    def dynamic_symbols(self) -> list[Symbol]:
        return [
            Symbol(self._string(section.link, name), defined=home != 0, weak=info >> 4 == STB_WEAK)
            for section, (name, _, _, info, _, home) in self._rows(SHT_DYNSYM, _SYMBOL)[1:]
        ]

    def relocation_types(self) -> set[int]:
        return {info & 0xFF for _, (_, info, _) in self._rows(SHT_RELA, _RELOCATION)}
