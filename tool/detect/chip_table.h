#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "chips/chips.h"

// Published data on each SoC. What the driver reports takes precedence.
namespace hexatile::tool::detect {

// A Figure of 0 is unknown.
struct Soc {
  // Part numbers, device-tree names and SKUs, in lower case with spaces between. The first is the usual part
  // number, and a final * matches any ending.
  std::string_view names;
  std::string_view title;
  Figure version;  // 73 is v73
  Figure vtcm_mib;
  Figure dram_mb_per_s;           // peak bandwidth
  const Chip* profile = nullptr;  // for the simulator and for estimates, if there is one

  std::string_view part() const { return names.substr(0, names.find(' ')); }
};

std::span<const Soc> soc_table();

// Takes "SM8750", "SM8750-AC", "qcom,kaanapali" or "X1E-78-100", in any letter case. Null if it is unknown.
const Soc* find_soc(std::string_view name);

// "SM8750" for "qcom,sm8750-mtp", and "SM8850" for its code name.
std::string part_number(std::string_view name);

}  // namespace hexatile::tool::detect
