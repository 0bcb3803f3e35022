#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace hexatile::os {

inline std::string to_utf8(const std::filesystem::path& text) {
  const std::u8string bytes = text.u8string();
  return {bytes.begin(), bytes.end()};
}

// Empty if `bytes` are not valid UTF-16.
std::optional<std::string> utf16_to_utf8(std::string_view bytes, bool big_endian = false);

// A whole text file as UTF-8. The file is UTF-8 unless its byte-order mark declares UTF-16, as `reg export`
// and PowerShell write it. An empty path is standard input.
Result<std::string> read_text(const std::filesystem::path& path, uint32_t limit_mib);

// Extends a file with zeros that take no space, where the file system allows that.
Status extend_sparse(const std::filesystem::path& path, uint64_t bytes);

// 0 if there is no such file.
inline uint64_t size_of(const std::filesystem::path& path) {
  std::error_code error;
  const uint64_t bytes = std::filesystem::file_size(path, error);
  return error ? 0 : bytes;
}

// Writes the file's data to the disk, and then renames it, so that a power cut leaves `to` whole or absent.
Status move_file(const std::filesystem::path& from, const std::filesystem::path& to);

// In lower-case hexadecimal. `progress` gets the number of bytes read so far.
Result<std::string> sha256(const std::filesystem::path& path, const std::function<void(uint64_t)>& progress);

// An exclusive lock between processes, of the kind that Python's filelock takes. It is released when this
// object is destroyed or the process ends.
class FileLock {
 public:
  // Creates the file and its folder if necessary. Without `wait`, the code is kBusy if the lock is held.
  static Result<FileLock> acquire(const std::filesystem::path& path, bool wait);

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

}  // namespace hexatile::os
