#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "os/env.h"

namespace hexatile::tool {

// Splits at any of `separators`, trims the parts and drops the empty ones.
inline std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find_first_of(separators));
    if (!trimmed(part).empty()) parts.push_back(trimmed(part));
    text.remove_prefix(std::min(text.size(), part.size() + 1));
  }
  return parts;
}

// The pattern may hold one *, which matches any text.
inline bool glob_matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  return name.starts_with(pattern.substr(0, star)) && name.substr(star).ends_with(pattern.substr(star + 1));
}

// Ignores the letter case of `text`. `word` must be in lower case.
inline bool icontains(std::string_view text, std::string_view word) {
  return lower_case(text).find(word) != std::string::npos;
}

inline std::string upper_case(std::string_view text) {
  std::string upper(text);
  std::ranges::transform(upper, upper.begin(),
                         [](char c) { return c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c; });
  return upper;
}

// Replaces control characters, so that text from a file or a server cannot break a line or control a
// terminal.
inline std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, '?');
  return text;
}

// The trimmed text before and after the first `separator`.
inline std::pair<std::string_view, std::string_view> split_once(std::string_view line, char separator) {
  const size_t at = line.find(separator);
  return {trimmed(line.substr(0, at)), at == std::string_view::npos ? "" : trimmed(line.substr(at + 1))};
}

// The first of these variables that is not empty.
inline std::string first_env(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = os::get_env(name); !value.empty()) return value;
  }
  return {};
}

// As huggingface_hub reads a switch.
inline bool is_env_true(const char* name) {
  const std::string value = lower_case(trimmed(os::get_env(name)));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

// Parses a number with an optional binary unit: "512", "4k", "1.5 GiB", "32,768". A bare number counts in
// `bare_unit`.
std::optional<double> parse_size(std::string_view text, double bare_unit = 1);

// The folders of the PATH variable.
inline std::vector<std::filesystem::path> search_path() {
  const std::string list = os::get_env("PATH");
  const auto folders = split(list, std::filesystem::path::preferred_separator == '/' ? ":" : ";");
  return {folders.begin(), folders.end()};
}

}  // namespace hexatile::tool
