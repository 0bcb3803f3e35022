#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/matmul.h"

// One token as the HVX matmul kernels want it. They read it through scalar registers.
//
//   quantised weights:  [8-bit values] [16 bytes of facts for every 32 values] [unit]
//   F16 weights:        [halves] [unit]
//   other floats:       [floats]
//
// Values are padded with zeros to whole slices. Every half is a multiple of the token's unit, a power of
// two that is held as a float. So halves never overflow, whatever the token's magnitude.
namespace hexatile::kernels::hvx {

constexpr uint32_t padded_inputs(uint32_t inputs) {
  return round_down(inputs + tiles::kSliceInputs - 1, tiles::kSliceInputs);
}
constexpr uint32_t facts_offset(uint32_t inputs) { return padded_inputs(inputs); }
constexpr uint32_t quantised_unit_offset(uint32_t inputs) { return padded_inputs(inputs) / 2 * 3; }
constexpr uint32_t halves_unit_offset(uint32_t inputs) { return 2 * padded_inputs(inputs); }

// The facts of 32 values with a scale of their own are four words.
inline constexpr uint32_t kLowStartWord = 0;   // of the first integer dot product, to cancel the codes' zero
inline constexpr uint32_t kHighStartWord = 1;  // of the second
inline constexpr uint32_t kScaleWord = 2;      // a half, twice; or a float, not counted in units
inline constexpr uint32_t kTotalWord = 3;      // a float: the sum of the values, counted in units

struct TileRecipe {
  int16_t low_start = 0;  // as multiples of the sum of the 8-bit values
  int16_t high_start = 0;
  bool float_scale = false;
  bool total = false;
};

// The facts of 256 values with one scale are 32 words. The negated sums of every 16 and every 32 of the
// 8-bit values are split in two bytes, as low + 128 * high, and each run of four makes two words.
inline constexpr int32_t kSumLowBits = 7;
constexpr uint32_t low_sums_word(uint32_t sum_inputs, uint32_t run) {
  return sum_inputs == 16 ? run : 4 + run;
}
constexpr uint32_t high_sums_word(uint32_t sum_inputs, uint32_t run) {
  return 16 + low_sums_word(sum_inputs, run);
}
inline constexpr uint32_t kSliceSumWord = 30;    // of all the 8-bit values
inline constexpr uint32_t kSliceScaleWord = 31;  // a half, twice

void quantise_tiles(const TileRecipe& recipe, const float* values, uint32_t inputs, std::byte* prepared);
void quantise_slices(const float* values, uint32_t inputs, std::byte* prepared);
void prepare_halves(const float* values, uint32_t inputs, std::byte* prepared);
void prepare_floats(const float* values, uint32_t inputs, std::byte* prepared);

}  // namespace hexatile::kernels::hvx
