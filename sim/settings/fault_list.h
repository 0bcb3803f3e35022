#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/status.h"
#include "sim/faults.h"

namespace hexatile {

struct FaultKind {
  std::string_view name;
  std::string_view argument;  // empty for none, in brackets if optional
  std::string_view help;
  bool (*apply)(Faults& faults, std::string_view value);

  std::string usage() const;  // as in "die-after=N"
};

std::span<const FaultKind> fault_kinds();
// "no-queue, silent-queue, ..."
std::string fault_names();

// Parses a comma list. A wrong entry is an error that lists the right ones.
Result<Faults> parse_faults(std::string_view list);

}  // namespace hexatile
