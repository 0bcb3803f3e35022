#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace hexatile::probe {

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

// A final * in the pattern matches any ending.
inline bool matches(std::string_view pattern, std::string_view name) {
  return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
}

// `word` is in lower case; `text` may be in any.
inline bool mentions(std::string_view text, std::string_view word) {
  return lower_case(text).find(word) != std::string::npos;
}

}  // namespace hexatile::probe
