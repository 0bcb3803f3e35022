#include <algorithm>
#include <cstring>

#include "sim/units/hmx_arithmetic.h"
#include "sim/units/machine.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace hexatile::sim::units::hmx {
namespace {

constexpr uint32_t kRows = 64;
constexpr uint32_t kSide = 32;

uint32_t index_of(uint32_t row, uint32_t column, bool is_channel_major) {
  return is_channel_major ? kSide * row + column : 128 * (row / 4) + 4 * column + row % 4;
}

// `rows` is channel-major.
void multiply(IntegerAccumulator& sums, const uint8_t* rows, const int8_t* weights) {
#ifdef __AVX2__
  // Bytes 0 and 2 of each word, then bytes 1 and 3, as halves.
  __m256i even[kSide];
  __m256i odd[kSide];
  for (uint32_t i = 0; i < kSide; ++i) {
    const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(weights) + i);
    even[i] = _mm256_srai_epi16(_mm256_slli_epi16(bytes, 8), 8);
    odd[i] = _mm256_srai_epi16(bytes, 8);
  }
  for (uint32_t row = 0; row < kRows; ++row) {
    auto* cells = reinterpret_cast<__m256i*>(&sums.cells[row * kSide]);
    __m256i row_sums[4] = {cells[0], cells[1], cells[2], cells[3]};
    for (uint32_t word = 0; word < kSide / 4; ++word) {
      int32_t inputs = 0;
      std::memcpy(&inputs, rows + row * kSide + 4 * word, sizeof(inputs));
      const __m256i low = _mm256_set1_epi32(inputs & 0x00FF00FF);
      const __m256i high = _mm256_set1_epi32(inputs >> 8 & 0x00FF00FF);
      for (uint32_t i = 0; i < 4; ++i) {
        row_sums[i] =
            _mm256_add_epi32(row_sums[i], _mm256_add_epi32(_mm256_madd_epi16(low, even[4 * word + i]),
                                                           _mm256_madd_epi16(high, odd[4 * word + i])));
      }
    }
    std::copy_n(row_sums, 4, cells);
  }
#else
  for (uint32_t cell = 0; cell < kRows * kSide; ++cell) {
    uint32_t sum = sums.cells[cell];
    for (uint32_t k = 0; k < kSide; ++k)
      sum += rows[cell / kSide * kSide + k] * weights[128 * (k / 4) + 4 * (cell % kSide) + k % 4];
    sums.cells[cell] = static_cast<int32_t>(sum);
  }
#endif
}

}  // namespace

void accumulate(IntegerAccumulator& sums, const uint8_t* activations, bool is_channel_major,
                const int8_t* weights, uint32_t weight_stride, uint32_t tiles) {
  for (uint32_t tile = 0; tile < tiles; ++tile, activations += kRows * kSide, weights += weight_stride) {
    IntegerTile rows;
    for (uint32_t i = 0; i < rows.size() && !is_channel_major; ++i)
      rows[i] = activations[index_of(i / kSide, i % kSide, false)];
    multiply(sums, is_channel_major ? activations : rows.data(), weights);
  }
}

IntegerTile to_bytes(const IntegerAccumulator& sums, const BiasBlock& bias, bool wraps) {
  constexpr uint32_t kExponentBits = 31 << 10;
  constexpr int32_t kUnitExponent = 24;
  IntegerTile bytes;
  std::array<int32_t, kSide> shifts;
  for (uint32_t column = 0; column < kSide; ++column) {
    // Silicon multiplies by a mantissa at reduced precision, in a way that is not published.
    shifts[column] = kUnitExponent - static_cast<int32_t>(bias[column] >> 10);
    if ((bias[column] & ~kExponentBits) != 0 || shifts[column] < 0)
      fail("an integer HMX convert has the bias word {}, and only powers of two up to 1 are modelled",
           {pointer_to(bias[column])});
  }
  for (uint32_t i = 0; i < bytes.size(); ++i) {
    const int32_t value = static_cast<int32_t>(sums.cells[i] + bias[kSide + i % kSide]) >> shifts[i % kSide];
    bytes[i] = static_cast<uint8_t>(wraps ? value : std::clamp(value, 0, 255));
  }
  return bytes;
}

void store_bytes(const IntegerTile& bytes, bool is_channel_major, uint8_t* tile) {
  if (is_channel_major) return static_cast<void>(std::ranges::copy(bytes, tile));
  for (uint32_t i = 0; i < bytes.size(); ++i) tile[index_of(i / kSide, i % kSide, false)] = bytes[i];
}

}  // namespace hexatile::sim::units::hmx
