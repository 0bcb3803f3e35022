#pragma once

#include <cctype>
#include <string>
#include <string_view>

#include "base/text.h"
#include "chips/chips.h"

namespace hexatile {

// Reduces a chip's name as people write it to a key: "Qualcomm® Snapdragon™ 8+ Gen 1", "SD 8 Plus Gen 1" and
// "8+gen1" all give "8plusgen1".
inline std::string chip_key(std::string_view name) {
  std::string key;
  for (const unsigned char letter : lower_case(name)) {
    if (letter == '+') key += "plus";
    if (std::isalnum(letter) != 0 || letter == '(' || letter == ')') key += static_cast<char>(letter);
  }
  for (const std::string_view noise : {"(r)", "(tm)", "(", ")", "qualcomm", "snapdragon", "dragonwing",
                                       "mobileplatform", "forgalaxy", "leadingversion"}) {
    if (const size_t at = key.find(noise); at != std::string::npos) key.erase(at, noise.size());
  }
  return key.starts_with("sd") && key.size() > 2 && key[2] != 'm' ? key.substr(2) : key;
}

// Whether `name` is a chip's title, its part number, or both as in "Snapdragon 8 Gen 2 (sm8550)".
inline bool names_chip(std::string_view name, std::string_view title, std::string_view part) {
  const std::string key = chip_key(name);
  return key == chip_key(title) || key == part || key == chip_key(title).append(part);
}

// Like find_chip(), for any such name.
inline const Chip* find_chip_by_any_name(std::string_view name) {
  for (const Chip& chip : kChips) {
    if (names_chip(name, chip.title, chip.name)) return &chip;
  }
  return nullptr;
}

}  // namespace hexatile
