#pragma once

#include <array>
#include <cstdint>

// Rounding a row of weights to int8 matters most in the input channels whose activations dwarf the rest.
// These outliers get a second plane of weights, with what the rounding left out.
//
// They are chosen in groups of four inputs, which share a 32-bit lane. A channel's magnitude is its mean over
// a sample of the tokens, each relative to its own largest value. A group's is that of its largest channel.
namespace hexatile::kernels {

inline constexpr uint32_t kOutlierRatio = 8;  // of an outlier's magnitude to the mean of all channels
inline constexpr uint32_t kMaxOutliers = 32;  // groups; the largest are taken

struct Outliers {
  uint32_t count = 0;
  std::array<uint16_t, kMaxOutliers> groups{};  // the first input of each, divided by 4
};

}  // namespace hexatile::kernels
