#include "sim/emulator/program.h"

#include <cxxabi.h>
#include <elf.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>
#include <sstream>

#include "sim/units/machine.h"
#include "sim/units/os.h"

namespace hexatile::sim::emulator {
namespace {

using namespace units;

enum Relocation : uint32_t { kAbsolute = 6, kGlobalData = 33, kJumpSlot = 34, kRelative = 35 };
constexpr uint32_t kCrcSection = 0xD3574956;
constexpr uint32_t kMaxLibraryBytes = 256 * kMiB;
constexpr off_t kMaxFileBytes = 1024 * kMiB;

uint32_t crc32(uint32_t crc, const std::byte* data, size_t bytes) {
  static const auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t i = 0; i < 256; ++i) {
      table[i] = i;
      for (int bit = 0; bit < 8; ++bit) table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xEDB88320;
    }
    return table;
  }();
  crc = ~crc;
  for (size_t i = 0; i < bytes; ++i) crc = crc >> 8 ^ kTable[(crc ^ static_cast<uint32_t>(data[i])) & 255];
  return ~crc;
}

}  // namespace

// Reads past the end of the file give zeros.
class Program::File {
 public:
  explicit File(std::string bytes) : bytes_(std::move(bytes)), header(at<Elf32_Ehdr>(0)) {}

  template <class Record>
  Record at(uint64_t offset) const {
    Record record{};
    if (holds(offset, sizeof(record))) std::memcpy(&record, &bytes_[offset], sizeof(record));
    return record;
  }
  template <class Record>
  std::vector<Record> table(uint64_t offset, uint64_t bytes) const {
    std::vector<Record> records(holds(offset, bytes) ? bytes / sizeof(Record) : 0);
    for (size_t i = 0; i < records.size(); ++i) records[i] = at<Record>(offset + i * sizeof(Record));
    return records;
  }
  bool holds(uint64_t offset, uint64_t bytes) const { return offset + bytes <= bytes_.size(); }
  const char* data(uint64_t offset) const { return &bytes_[std::min<uint64_t>(offset, bytes_.size())]; }

  std::vector<Elf32_Phdr> segments(uint32_t type) const {
    auto all = table<Elf32_Phdr>(header.e_phoff, header.e_phnum * sizeof(Elf32_Phdr));
    std::erase_if(all, [&](const Elf32_Phdr& segment) { return segment.p_type != type; });
    return all;
  }
  std::vector<Elf32_Shdr> sections() const {
    return table<Elf32_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf32_Shdr));
  }

 private:
  std::string bytes_;

 public:
  const Elf32_Ehdr header;
};

std::string Program::load_executable(const std::string& path) { return load(path, false, {}); }

std::string Program::load_library(const std::string& path, const Resolver& resolve) {
  return load(path, true, resolve);
}

std::string Program::load(const std::string& path, bool is_library, const Resolver& resolve) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::strerror(errno);
  if (!S_ISREG(status.st_mode) || status.st_size > kMaxFileBytes)
    return "it is not a regular file of at most 1 GiB";
  const std::ifstream stream(path, std::ios::binary);
  if (!stream) return std::strerror(errno);
  std::ostringstream content;
  content << stream.rdbuf();
  const File file(std::move(content).str());
  const Elf32_Ehdr& header = file.header;
  if (!std::string_view(file.data(0)).starts_with(ELFMAG)) return "it is not an ELF file";
  if (!file.holds(0, sizeof(header))) return "it is cut short";
  if (header.e_machine != EM_QDSP6 || header.e_ident[EI_CLASS] != ELFCLASS32) return "it is not for Hexagon";
  if (!file.holds(header.e_phoff, header.e_phnum * sizeof(Elf32_Phdr))) return "it is cut short";
  if (is_library && header.e_type != ET_DYN) return "it is not a shared library";
  if (!is_library && !file.segments(PT_DYNAMIC).empty())
    return "it is dynamically linked or position-independent: link it with -static and without -pie";
  if (!is_library && header.e_type != ET_EXEC) return "it is not a static executable";
  is_library_ = is_library;

  std::string problem = map_segments(file);
  if (problem.empty() && is_library) problem = relocate(file, resolve);
  if (!problem.empty()) return problem;
  // The writable segments go last, because they may share a page with the others.
  for (const bool writable : {false, true}) {
    for (const Elf32_Phdr& segment : file.segments(PT_LOAD)) {
      if (segment.p_memsz != 0 && ((segment.p_flags & PF_W) != 0) == writable)
        os::set_writable(pointer_to(base_ + segment.p_vaddr), segment.p_memsz, writable);
    }
  }
  entry_ = base_ + header.e_entry;
  if (!is_library && !is_code(entry_)) return "its entry point is not in its code: does it define _start?";
  read_functions(file);
  return {};
}

std::string Program::map_segments(const File& file) {
  std::vector<Elf32_Phdr> segments = file.segments(PT_LOAD);
  std::erase_if(segments, [](const Elf32_Phdr& segment) { return segment.p_memsz == 0; });
  uint64_t begin = UINT32_MAX;
  uint64_t end = 0;
  for (const Elf32_Phdr& segment : segments) {
    if (!file.holds(segment.p_offset, segment.p_filesz) || segment.p_filesz > segment.p_memsz)
      return "it is cut short";
    begin = std::min<uint64_t>(begin, segment.p_vaddr);
    end = std::max(end, uint64_t{segment.p_vaddr} + segment.p_memsz);
  }
  if (segments.empty() || end > (is_library_ ? kMaxLibraryBytes : kHostFunctions))
    return "its segments are malformed";
  if (!is_library_ && begin < os::kPageBytes) return "it is linked below address 0x10000";
  base_ = is_library_ ? units::address_of(os::reserve(end)) : 0;
  program_memory = {static_cast<uint32_t>(base_ + begin), static_cast<uint32_t>(base_ + end)};

  // Segments may share a page, so all are mapped before any is filled.
  for (const Elf32_Phdr& segment : segments) {
    const uint32_t first = round_down(base_ + segment.p_vaddr, os::kPageBytes);
    if (!os::commit(pointer_to(first), base_ + segment.p_vaddr + segment.p_memsz - first))
      return "there is no room for it";
  }
  uint32_t crc = 0;
  for (const Elf32_Phdr& segment : segments) {
    std::byte* memory = pointer_to(base_ + segment.p_vaddr);
    std::memcpy(memory, file.data(segment.p_offset), segment.p_filesz);
    if (is_library_) crc = crc32(crc, memory, segment.p_memsz);
    if ((segment.p_flags & PF_X) != 0) code_.push_back({base_ + segment.p_vaddr, segment.p_memsz});
  }
  const std::vector<Elf32_Shdr> sections = file.sections();
  const bool has_crc = !sections.empty() && sections.back().sh_type == kCrcSection;
  if (is_library_ && !(has_crc && file.at<uint32_t>(sections.back().sh_offset + 4) == crc))
    return "its CRC is missing or wrong";
  return {};
}

// The tables lie in the first segment, where an address is also an offset in the file.
std::string Program::relocate(const File& file, const Resolver& resolve) const {
  std::array<uint32_t, DT_NUM> tags{};
  for (const Elf32_Phdr& segment : file.segments(PT_DYNAMIC)) {
    for (const Elf32_Dyn& entry : file.table<Elf32_Dyn>(segment.p_offset, segment.p_filesz)) {
      if (static_cast<uint32_t>(entry.d_tag) < tags.size()) tags[entry.d_tag] = entry.d_un.d_val;
    }
  }
  for (const auto& [table, bytes] : {std::pair{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}}) {
    for (const Elf32_Rela& entry : file.table<Elf32_Rela>(tags[table], tags[bytes])) {
      const uint32_t type = ELF32_R_TYPE(entry.r_info);
      if (type != kRelative && type != kAbsolute && type != kGlobalData && type != kJumpSlot)
        return "it has a relocation of type " + std::to_string(type);
      const auto symbol = file.at<Elf32_Sym>(tags[DT_SYMTAB] + ELF32_R_SYM(entry.r_info) * sizeof(Elf32_Sym));
      const std::string name = file.data(tags[DT_STRTAB] + symbol.st_name);
      const uint32_t value =
          type == kRelative || symbol.st_shndx != SHN_UNDEF ? base_ + symbol.st_value : resolve(name);
      if (value == 0 && ELF32_ST_BIND(symbol.st_info) != STB_WEAK)
        return "the firmware lacks its import " + name;
      const uint32_t place = base_ + entry.r_offset;
      if (place < program_memory.begin || place > program_memory.end - 4 || is_code(place))
        return "it has a relocation outside its data";
      const uint32_t word = value + entry.r_addend;
      std::memcpy(pointer_to(place), &word, sizeof(word));
    }
  }
  return {};
}

void Program::read_functions(const File& file) {
  const std::vector<Elf32_Shdr> sections = file.sections();
  for (const Elf32_Shdr& section : sections) {
    if ((section.sh_type != SHT_SYMTAB && section.sh_type != SHT_DYNSYM) ||
        section.sh_link >= sections.size())
      continue;
    for (const Elf32_Sym& symbol : file.table<Elf32_Sym>(section.sh_offset, section.sh_size)) {
      // Assembly may leave a function untyped, but a local untyped symbol is only a label inside one.
      const bool is_function =
          ELF32_ST_TYPE(symbol.st_info) == STT_FUNC ||
          (ELF32_ST_TYPE(symbol.st_info) == STT_NOTYPE && ELF32_ST_BIND(symbol.st_info) != STB_LOCAL);
      if (is_function && symbol.st_shndx != SHN_UNDEF && is_code(base_ + symbol.st_value))
        functions_.push_back({{base_ + symbol.st_value, symbol.st_size},
                              file.data(sections[section.sh_link].sh_offset + symbol.st_name)});
    }
  }
  std::ranges::sort(functions_, {}, [](const Function& function) { return function.range.begin; });
}

bool Program::is_code(uint32_t address) const {
  return std::ranges::any_of(code_, [&](const Range& code) { return address - code.begin < code.bytes; });
}

uint32_t Program::address_of(const std::string& function) const {
  const auto found = std::ranges::find(functions_, function, &Function::name);
  return found != functions_.end() ? found->range.begin : 0;
}

std::string Program::function_at(uint32_t address) const {
  auto after = std::ranges::upper_bound(functions_, address, {},
                                        [](const Function& function) { return function.range.begin; });
  if (!is_code(address)) return "the firmware";
  if (after == functions_.begin()) return "code without a symbol";
  const Function& function = *--after;
  if (function.range.bytes != 0 && address - function.range.begin >= function.range.bytes)
    return "code without a symbol";
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(function.name.c_str(), nullptr, nullptr, nullptr), std::free);
  std::string name = demangled != nullptr ? demangled.get() : function.name;
  for (const std::string_view noise : {"(anonymous namespace)::", "hexatile::"}) {
    for (size_t at = 0; (at = name.find(noise, at)) != std::string::npos;) name.erase(at, noise.size());
  }
  // Drops every parenthesised list, and the result type that a template has.
  std::string brief;
  int depth = 0;
  for (const char c : name.starts_with("void ") ? name.substr(5) : name) {
    depth += c == '(';
    if (depth == 0) brief += c;
    depth -= c == ')';
  }
  return brief;
}

Program& program() {
  static Program instance;
  return instance;
}

}  // namespace hexatile::sim::emulator
