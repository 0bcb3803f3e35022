#pragma once

#include <array>
#include <cstdint>

#include "device/op.h"
#include "kernels/attention_tiles.h"

namespace hexatile::device::attention {

// Which groups of cells some tokens of a mask see, in any of its heads. For each of the mask's sequences it
// has one word, the end of the visible cells, and then rows with a MaskSummary for each span: the first for
// all tokens, and one more for every kTokens of them.
class MaskMap {
 public:
  static constexpr uint32_t kTokens = 8;
  static constexpr uint32_t kNoGroup = UINT32_MAX;

  // The mask's shape is [cells, tokens, heads, sequences]. With no heads it hides nothing.
  MaskMap(const std::array<uint32_t, 4>& shape, std::byte* data);

  uint64_t bytes() const { return saturating_mul(sequences_, sequence_bytes()); }
  void fill(Context& context, const View& mask) const;

  // Whatever the map holds, these answers stay inside the cache.
  uint32_t end_of_cells(uint32_t sequence) const;
  uint32_t next_visible(uint32_t sequence, uint32_t group) const;
  // Bit 0 is the first of up to 32 groups.
  kernels::MaskSummary of_all_tokens(uint32_t sequence, Interval groups) const {
    return of_rows(sequence, {0, 1}, groups);
  }
  kernels::MaskSummary of_tokens(uint32_t sequence, Interval tokens, Interval groups) const {
    return of_rows(sequence, {1 + tokens.begin / kTokens, 1 + ceil_div(tokens.end, kTokens)}, groups);
  }

 private:
  uint64_t sequence_bytes() const {
    return sizeof(uint32_t) + uint64_t{rows_} * spans_ * sizeof(kernels::MaskSummary);
  }
  uint32_t* end_word(uint32_t sequence) const;
  kernels::MaskSummary* row(uint32_t sequence, uint32_t index) const {
    return reinterpret_cast<kernels::MaskSummary*>(end_word(sequence) + 1) + index * spans_;
  }
  kernels::MaskSummary of_rows(uint32_t sequence, Interval rows, Interval groups) const;
  void summarise(Context& context, const View& mask, Interval items) const;
  uint32_t find_end(const View& mask, uint32_t sequence) const;

  std::byte* data_;
  uint32_t cells_, tokens_, heads_, sequences_;
  uint32_t spans_, rows_;
};

}  // namespace hexatile::device::attention
