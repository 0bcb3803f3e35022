#include "tool/detect/chip_table.h"

#include <array>
#include <string>

#include "base/text.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

using chip_table::guess;
using chip_table::known;

constexpr Figure kUnknown = guess(0);

constexpr Soc from_profile(std::string_view profile, std::string_view names, std::string_view title = {}) {
  const Chip* chip = find_chip(profile);
  return {
      names, title.empty() ? chip->title : title, known(chip->version), chip->vtcm_mib, chip->dram_mb_per_s,
      chip};
}

// clang-format off
constexpr std::array kSocs{
  //  names                                   title                          Hexagon    VTCM       DRAM
  Soc{"sm8350",                               "Snapdragon 888",              known(68), known(4),  known(51200)},
  Soc{"sm8450",                               "Snapdragon 8 Gen 1",          known(69), known(8),  known(51200)},
  from_profile("sm8475", "sm8475"),
  from_profile("sm8550", "sm8550"),
  from_profile("sm8635", "sm8635"),
  from_profile("sm8650", "sm8650"),
  Soc{"sm8735",                               "Snapdragon 8s Gen 4",         known(73), kUnknown,  guess(76800)},
  from_profile("sm8750", "sm8750"),
  from_profile("sm8845", "sm8845"),
  from_profile("sm8850", "sm8850 kaanapali"),
  Soc{"sm7325",                               "Snapdragon 778G",             known(68), guess(2),  guess(25600)},
  Soc{"sm7350",                               "Snapdragon 780G",             known(68), kUnknown,  kUnknown},
  Soc{"sm7435",                               "Snapdragon 7s Gen 2",         known(73), kUnknown,  kUnknown},
  Soc{"sm7450",                               "Snapdragon 7 Gen 1",          known(69), kUnknown,  kUnknown},
  Soc{"sm7475",                               "Snapdragon 7+ Gen 2",         known(69), kUnknown,  kUnknown},
  Soc{"sm7550",                               "Snapdragon 7 Gen 3",          known(73), kUnknown,  kUnknown},
  Soc{"sm7635 milos",                         "Snapdragon 7s Gen 3",         guess(73), kUnknown,  kUnknown},
  Soc{"sm7675",                               "Snapdragon 7+ Gen 3",         known(73), kUnknown,  guess(67200)},
  Soc{"sm7750 eliza",                         "Snapdragon 7 Gen 4",          guess(73), kUnknown,  kUnknown},

  from_profile("x1e80100", "x1e80100 sc8380xp x1e*"),
  from_profile("x1e80100", "x1p64100 x1p6*", "Snapdragon X Plus"),
  Soc{"x1p42100 sc8340xp x1p4*",              "Snapdragon X Plus (8 cores)", guess(73), kUnknown,  guess(135000)},
  Soc{"x126100",                              "Snapdragon X",                guess(73), kUnknown,  guess(135000)},
  // The X2 Elite Extreme has 1.5 times this bandwidth, but its names are the same.
  Soc{"sc8480xp glymur x2e*",                 "Snapdragon X2 Elite",         known(81), kUnknown,  known(152000)},
  Soc{"x2p*",                                 "Snapdragon X2 Plus",          guess(81), kUnknown,  kUnknown},

  from_profile("qcs6490", "qcs6490 qcm6490"),
  Soc{"qcs8550 qcm8550",                      "Dragonwing QCS8550",          known(73), guess(8),  guess(67200)},
  Soc{"qcs8275 qcs8300",                      "Dragonwing IQ-8275",          known(75), known(8),  guess(51200)},
  from_profile("qcs9075", "qcs9075 qcs9100"),
  Soc{"sa8255",                               "Snapdragon SA8255P",          known(73), known(8),  kUnknown},
  Soc{"sa8775",                               "Snapdragon SA8775P",          known(73), known(8),  kUnknown},
  Soc{"sa8295 sa8540",                        "Snapdragon SA8295P",          known(68), known(8),  kUnknown},
  Soc{"sa8797",                               "Snapdragon SA8797P",          known(81), known(16), kUnknown},

  // Common older chips. They have a compute DSP and its driver, so if unlisted they would be taken for new chips.
  Soc{"sdm710",                               "Snapdragon 710",              guess(65), kUnknown,  kUnknown},
  Soc{"sdm845",                               "Snapdragon 845",              guess(65), kUnknown,  kUnknown},
  Soc{"sm6115",                               "Snapdragon 662",              guess(66), kUnknown,  kUnknown},
  Soc{"sm6125",                               "Snapdragon 665",              guess(66), kUnknown,  kUnknown},
  Soc{"sm6225",                               "Snapdragon 680",              guess(66), kUnknown,  kUnknown},
  Soc{"sm6375",                               "Snapdragon 695",              guess(66), kUnknown,  kUnknown},
  Soc{"sm7250",                               "Snapdragon 765",              guess(66), kUnknown,  kUnknown},
  Soc{"sm8150",                               "Snapdragon 855",              guess(66), kUnknown,  kUnknown},
  from_profile("sm8250", "sm8250 qrb5165"),
  Soc{"sc7280",                               "Snapdragon 7c+ Gen 3",        guess(68), kUnknown,  kUnknown},
  Soc{"sc8280xp",                             "Snapdragon 8cx Gen 3",        guess(68), kUnknown,  kUnknown},
};
// clang-format on

std::string bare_name(std::string_view name) {
  std::string bare = lower_case(trimmed(name));
  if (bare.starts_with("qcom,")) bare.erase(0, bare.find(',') + 1);
  // A hyphen is part of a laptop's SKU. Elsewhere it starts a speed bin or a board's name.
  if (bare.starts_with('x')) std::erase(bare, '-');
  return bare.substr(0, bare.find('-'));
}

const Soc* find_exactly(std::string_view name) {
  for (const Soc& soc : kSocs) {
    for (const std::string_view pattern : split(soc.names, " ")) {
      if (glob_matches(pattern, name)) return &soc;
    }
  }
  return nullptr;
}

}  // namespace

std::span<const Soc> soc_table() { return kSocs; }

const Soc* find_soc(std::string_view name) {
  const std::string bare = bare_name(name);
  if (const Soc* soc = find_exactly(bare)) return soc;
  // A final P marks a variant with the same NPU.
  return bare.ends_with('p') ? find_exactly(bare.substr(0, bare.size() - 1)) : nullptr;
}

std::string part_number(std::string_view name) {
  const std::string bare = bare_name(name);
  const Soc* soc = find_soc(name);
  const bool is_code_name = soc != nullptr && bare.find_first_of("0123456789") == std::string::npos;
  return upper_case(is_code_name ? soc->part() : bare);
}

}  // namespace hexatile::tool::detect
