"""Each rule of the loader refuses a library that breaks it."""

import struct
import subprocess
import sys
import zlib
from pathlib import Path

import check_dsp
from dspcheck import elf, loader
from toolchain import LIBRARY_FLAGS, OBJDUMP, HexagonTest

SOURCE = """
extern "C" {
int qurt_thread_join(int, int*);
[[gnu::weak]] int qurt_hvx_lock(int);
int zeros[3000];
int* pointer = zeros;
[[gnu::visibility("default")]] int hexatile_skel_handle_invoke(int id) {
  return qurt_thread_join(id, pointer) + (qurt_hvx_lock ? qurt_hvx_lock(1) : 0);
}
}
"""


def without(flag: str) -> list[str]:
    flags = " ".join(LIBRARY_FLAGS)
    assert flag in flags
    return flags.replace(flag, "").split()


class LibraryTest(HexagonTest):
    def linked(self, source: str = SOURCE, flags: list[str] = LIBRARY_FLAGS) -> Path:
        return self.link(self.compile(source, "-fvisibility=hidden"), flags)

    def finished(self, source: str = SOURCE, flags: list[str] = LIBRARY_FLAGS) -> Path:
        path = self.linked(source, flags)
        path.write_bytes(loader.finish(elf.Library(path.read_bytes())).data)
        return path

    def expect(self, expected: str | None, path: Path) -> None:
        self.assert_reports(check_dsp.check_library(path, OBJDUMP), expected)

    def test_a_good_library(self) -> None:
        self.expect(None, self.finished())

    def test_the_crc_section_byte_by_byte(self) -> None:
        data = self.finished().read_bytes()
        table, count = struct.unpack_from("<I12xH", data, 32)
        _, kind, flags, _, offset, size = struct.unpack_from("<6I", data, table + 40 * (count - 1))
        self.assertEqual((kind, flags, size), (0xD3574956, 0, 16))
        code, variables = elf.Library(data).load_segments()
        self.assertGreaterEqual(variables.memory_size - variables.file_size, 12000)
        image = data[: code.file_size] + data[variables.offset :][: variables.file_size]
        image += bytes(variables.memory_size - variables.file_size)
        self.assertEqual(data[offset:], b"SWIV" + zlib.crc32(image).to_bytes(4, "little") + bytes(8))
        self.assertIn(struct.pack("<2I", 0x70000001, 3), image)

    def test_each_import_slot_points_to_the_first_plt_entry(self) -> None:
        self.expect(".got.plt slots", self.linked())
        library = elf.Library(self.finished().read_bytes())
        got, plt = library.named_sections[".got.plt"], library.named_sections[".plt"]
        words = struct.unpack_from(f"<{got.size // 4}I", library.data, got.offset)
        self.assertEqual(words, (0, 0, 0, 0, plt.address, plt.address))

    def test_an_unfinished_or_altered_library(self) -> None:
        self.expect("CRC section is missing", self.linked())
        self.expect("no DT_HEXAGON_VER", self.linked())
        path = self.finished()
        path.write_bytes(path.read_bytes().replace(b"qurt_hvx_lock", b"qurt_hvx_lick", 1))
        self.expect("CRC section is missing or wrong", path)

    def test_other_layouts(self) -> None:
        for flags, expected in [
            (without("--no-rosegment"), "two load segments"),
            (without("-z norelro"), "two load segments"),
            (without("-z separate-loadable-segments"), "4 KiB page"),
            (without("-z max-page-size=4096"), "4 KiB page"),
            ([*LIBRARY_FLAGS, "--hash-style=gnu"], "no System V hash"),
        ]:
            with self.subTest(flags):
                self.expect(expected, self.finished(flags=flags))

    def test_other_sources(self) -> None:
        for source, expected in [
            (SOURCE.replace("handle_invoke", "invoke"), "does not export hexatile_skel_handle_invoke"),
            (SOURCE + '[[gnu::visibility("default")]] int extra;', "exports extra"),
            (SOURCE.replace("qurt_thread_join", "pthread_join"), "imports pthread_join"),
            (SOURCE.replace("[[gnu::weak]]", ""), "cannot load without qurt_hvx_lock"),
            (SOURCE + "int early = qurt_thread_join(0, 0);", "static constructor or destructor, in .ctors"),
            (
                SOURCE + "[[gnu::destructor]] void late() { ++pointer; }",
                "static constructor or destructor, in .dtors",
            ),
            (SOURCE + "thread_local int own; int get() { return own; }", "thread-local"),
            (SOURCE + 'void f() { asm("v0.sf = v1.qf32"); }', "other than qf32"),
        ]:
            with self.subTest(expected):
                self.expect(expected, self.finished(source))

    def test_the_commands_exit_status(self) -> None:
        def run(*arguments: str | Path) -> tuple[int, str]:
            command = [sys.executable, "-B", check_dsp.__file__, "--objdump", OBJDUMP, *arguments]
            result = subprocess.run(command, check=False, capture_output=True, text=True)
            return result.returncode, result.stderr

        self.assertEqual(run("--finish", "library", self.linked()), (0, ""))
        self.assertEqual(run("library", self.linked())[0], 1)
        self.assertEqual(
            run("library", self.compile("")), (1, "code.o: error: not a shared library for Hexagon\n")
        )
