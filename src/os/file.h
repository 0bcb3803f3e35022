#pragma once

#include <cstdint>
#include <filesystem>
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
// and PowerShell write it.
Result<std::string> read_text(const std::filesystem::path& path, uint32_t limit_mib);

// Extends a file with zeros that take no space, where the file system allows that.
Status extend_sparse(const std::filesystem::path& path, uint64_t bytes);

}  // namespace hexatile::os
