#include "os/file.h"

#ifdef _WIN32
#include <windows.h>
#endif

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/sizes.h"

namespace hexatile::os {

namespace fs = std::filesystem;

std::optional<std::string> utf16_to_utf8(std::string_view bytes, bool big_endian) try {
  std::u16string units(bytes.size() / 2, 0);
  for (size_t i = 0; i < units.size(); ++i) {
    units[i] = static_cast<uint8_t>(bytes[2 * i + big_endian]) |
               static_cast<uint8_t>(bytes[2 * i + !big_endian]) << 8;
  }
  return to_utf8(units);
} catch (const std::exception&) {
  return std::nullopt;
}

Result<std::string> read_text(const fs::path& path, uint32_t limit_mib) {
  if (std::error_code ignored; fs::is_directory(path, ignored))
    return Status::error("cannot read {}: it is a folder", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) return Status::error("cannot read {}: {}", path.string(), std::strerror(errno));
  // Pipes and files in /proc have no size, so this reads to the end.
  std::string text;
  for (std::array<char, 16384> chunk{}; file.read(chunk.data(), chunk.size()).gcount() > 0;) {
    text.append(chunk.data(), file.gcount());
    if (text.size() > limit_mib * kMiB)
      return Status::error("{} is larger than the limit of {} MiB", path.string(), limit_mib);
  }
  if (text.starts_with("\xEF\xBB\xBF")) return text.substr(3);
  if (!text.starts_with("\xFE\xFF") && !text.starts_with("\xFF\xFE")) return text;
  if (auto decoded = utf16_to_utf8(std::string_view(text).substr(2), text[0] == '\xFE')) return *decoded;
  return Status::error("{} has the byte-order mark of UTF-16, but is not valid UTF-16", path.string());
}

Status extend_sparse(const fs::path& path, uint64_t bytes) {
#ifdef _WIN32
  HANDLE file = CreateFileW(path.c_str(), GENERIC_WRITE, 0, nullptr, OPEN_EXISTING, 0, nullptr);
  DWORD unused = 0;
  DeviceIoControl(file, FSCTL_SET_SPARSE, nullptr, 0, nullptr, 0, &unused, nullptr);
  CloseHandle(file);
#endif
  std::error_code error;
  fs::resize_file(path, bytes, error);
  return error ? Status::error("cannot write {}: {}", path.string(), error.message()) : Status{};
}

}  // namespace hexatile::os
