#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace hexatile::detect {

// The trimmed pieces between any of `separators`, without the empty ones.
inline std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find_first_of(separators));
    if (!trimmed(piece).empty()) pieces.push_back(trimmed(piece));
    text.remove_prefix(std::min(text.size(), piece.size() + 1));
  }
  return pieces;
}

// One * in the pattern matches anything.
inline bool matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  return name.starts_with(pattern.substr(0, star)) && name.substr(star).ends_with(pattern.substr(star + 1));
}

// `word` is in lower case; `text` may be in any.
inline bool mentions(std::string_view text, std::string_view word) {
  return lower_case(text).find(word) != std::string::npos;
}

inline std::string upper_case(std::string_view text) {
  std::string upper(text);
  std::ranges::transform(upper, upper.begin(),
                         [](char c) { return c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c; });
  return upper;
}

// Text from a file must not break a line or steer a terminal.
inline std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, '?');
  return text;
}

// What stands before and after the first `separator`, trimmed.
inline std::pair<std::string_view, std::string_view> halves(std::string_view line, char separator) {
  const size_t at = line.find(separator);
  return {trimmed(line.substr(0, at)), at == std::string_view::npos ? "" : trimmed(line.substr(at + 1))};
}

inline std::string utf8(const std::filesystem::path& text) {
  const std::u8string bytes = text.u8string();
  return {bytes.begin(), bytes.end()};
}

inline std::optional<std::string> from_utf16(std::string_view bytes, bool is_big_endian = false) try {
  std::u16string units;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    units.push_back(static_cast<char16_t>(static_cast<uint8_t>(bytes[i + is_big_endian]) |
                                          static_cast<uint8_t>(bytes[i + !is_big_endian]) << 8));
  }
  return utf8(units);
} catch (const std::exception&) {
  return std::nullopt;
}

}  // namespace hexatile::detect
