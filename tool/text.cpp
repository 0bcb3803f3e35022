#include "tool/text.h"

#include <cmath>
#include <regex>

namespace hexatile::tool {

std::optional<double> parse_size(std::string_view text, double bare_unit) {
  static const std::regex pattern(R"((\d{1,3}(?:[,_ ]\d{3})+|\d*\.?\d+) *(?:([kmgt])i?b?)?)");
  const std::string lower = lower_case(trimmed(text));
  std::smatch found;
  if (lower.size() > 32 || !std::regex_match(lower, found, pattern)) return std::nullopt;
  std::string digits = found.str(1);
  std::erase_if(digits, [](char letter) { return letter == ',' || letter == '_' || letter == ' '; });
  const int power = static_cast<int>(std::string_view("kmgt").find(found.str(2))) + 1;
  return std::stod(digits) * (found[2].matched ? std::ldexp(1, 10 * power) : bare_unit);
}

}  // namespace hexatile::tool
