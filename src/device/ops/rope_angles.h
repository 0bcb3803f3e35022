#pragma once

#include <array>
#include <cstdint>

#include "device/op.h"
#include "kernels/rows.h"

namespace hexatile::device {

// Why a Rope's or RopeAngles' parameters, positions and divisors cannot give the angles of this many tokens,
// or null.
const char* check_angles(const Operands& operands, uint32_t tokens);

class RopeAngles {
 public:
  RopeAngles(const Operands& operands, uint32_t tokens);

  // Writes a token's cosines and then its sines, in the form that the kernel for the layout takes.
  void write(const kernels::RowKernels& kernels, uint32_t token, float* out) const;

 private:
  wire::Rope rope_;
  const int32_t* positions_;
  uint32_t tokens_;
  std::array<uint64_t, wire::Rope::kMaxRowValues / 2> turns_;
  std::array<uint8_t, wire::Rope::kMaxRowValues / 2> axes_;
};

}  // namespace hexatile::device
