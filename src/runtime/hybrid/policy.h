#pragma once

#include <vector>

#include "runtime/hybrid/speeds.h"

namespace hexatile::runtime::hybrid {

// Whether a plan has a matmul of more than 8 tokens.
bool is_prefill(const Plan& plan);

struct Choice {
  Placement::Kind kind = Placement::Kind::kNpu;
  // With kBoth, for each command: the NPU's share of a matmul's rows, or 1 or 0 if it is not split.
  std::vector<double> npu_shares;
};

// The fastest placement by the speeds, unless the user has fixed one.
Choice choose(const Plan& plan, const Speeds& speeds, const Placement& wanted,
              uint64_t address_space_bytes = UINT64_MAX);

}  // namespace hexatile::runtime::hybrid
