#include "sim/driver/library.h"

#include <elf.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

#include "base/text.h"
#include "sim/channel.h"

namespace hexatile::sim {
namespace {

constexpr uint32_t kLoaderPageBytes = 4096;

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream{std::string(text)};
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

// The first file of that name on the search path, or nothing.
std::string find_library(const std::string& name) {
  const char* path = std::getenv("DSP_LIBRARY_PATH");
  if (path == nullptr) path = std::getenv("ADSP_LIBRARY_PATH");
  for (std::string& file : split(path != nullptr ? path : "", ';')) {
    if (std::ifstream(file.append("/").append(name))) return file;
  }
  return {};
}

std::string read_file(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(content).str();
}

template <class Record>
Record record_at(const std::string& image, size_t offset) {
  Record record{};
  if (offset + sizeof(record) <= image.size()) std::memcpy(&record, &image[offset], sizeof(record));
  return record;
}

// Code, then data, each on a page of its own.
bool has_loadable_segments(const std::string& image, const Elf32_Ehdr& header) {
  std::vector<uint32_t> permissions;
  for (uint32_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = record_at<Elf32_Phdr>(image, header.e_phoff + i * sizeof(Elf32_Phdr));
    if (segment.p_type != PT_LOAD) continue;
    if ((segment.p_offset | segment.p_vaddr) % kLoaderPageBytes != 0) return false;
    if (uint64_t{segment.p_offset} + segment.p_filesz > image.size()) return false;
    permissions.push_back(segment.p_flags);
  }
  return permissions == std::vector<uint32_t>{PF_R | PF_X, PF_R | PF_W};
}

}  // namespace

std::optional<Uri> Uri::parse(std::string_view text) {
  constexpr std::string_view kScheme = "file:///";
  constexpr std::string_view kSession = "_session=";
  const size_t question = text.find('?');
  if (!text.starts_with(kScheme) || question == std::string_view::npos) return std::nullopt;
  const std::vector<std::string> fields = split(text.substr(question + 1), '&');
  Uri uri{.file = std::string(text.substr(kScheme.size(), question - kScheme.size()))};
  bool on_compute_dsp = false;
  for (const std::string_view field : fields) {
    on_compute_dsp |= field == "_dom=cdsp";
    if (field.starts_with(kSession))
      uri.session = parse_count(field.substr(kSession.size())).value_or(UINT32_MAX);
  }
  if (!on_compute_dsp) return std::nullopt;
  uri.symbol = fields[0];
  return uri;
}

int check_library(const Uri& uri, uint32_t chip_version, Library& library) {
  library.path = find_library(uri.file);
  const std::string image = read_file(library.path);
  const auto header = record_at<Elf32_Ehdr>(image, 0);
  library.version = (header.e_flags >> 4 & 15) * 10 + (header.e_flags & 15);
  if (!image.starts_with(ELFMAG) || header.e_machine != EM_QDSP6 || header.e_type != ET_DYN ||
      library.version > chip_version || !has_loadable_segments(image, header)) {
    return kOnDsp + kCannotLoad;
  }
  return image.find('\0' + uri.symbol + '\0') != std::string::npos ? 0 : kOnDsp + kNoSuchSymbol;
}

}  // namespace hexatile::sim
