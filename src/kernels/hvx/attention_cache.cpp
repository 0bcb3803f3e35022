#include "kernels/hvx/attention_cache.h"

namespace hexatile::kernels::hvx {
namespace {

// Takes 32 vectors in sets of 8. In each set it swaps the low `Stages` bits of the vector's index with those
// of the index of each run of `Words` words. The shuffles bind, so each packet has one, and loads and stores
// go beside them.
template <uint32_t Stages, uint32_t Words, class Load, class Store, class Barrier>
[[gnu::always_inline]] inline void transpose_sets(Load load, Store store, Barrier end_packet) {
  constexpr uint32_t kPeriod = 4 * Stages;
  constexpr uint32_t kFirstShuffle = 6;
  constexpr uint32_t kFirstStore = kFirstShuffle + kPeriod - 3;
  // Shuffle `n` of a stage takes this vector, and the one 2^stage after it.
  const auto lower = [](uint32_t stage, uint32_t n) { return n + (n >> stage << stage); };
  Vector vectors[kDecodedCells];
  unrolled<kFirstStore + 3 * kPeriod + 8>([&](uint32_t packet) {
    const auto when_due = [&](uint32_t first, uint32_t count, auto body) __attribute__((always_inline)) {
      if (packet - first < 4 * kPeriod && (packet - first) % kPeriod < count)
        body((packet - first) / kPeriod * 8, (packet - first) % kPeriod);
    };
    when_due(0, 8, [&](uint32_t set, uint32_t n) { vectors[set + n] = load(set + n); });
    when_due(kFirstShuffle, kPeriod, [&](uint32_t set, uint32_t n) {
      Vector* low = vectors + set + lower(n / 4, n % 4);
      const uint32_t distance = 1 << n / 4;
      const Pair swapped = Q6_W_vshuff_VVR(low[distance], *low, 4 * Words * distance);
      *low = Q6_V_lo_W(swapped);
      low[distance] = Q6_V_hi_W(swapped);
    });
    when_due(kFirstStore, 8, [&](uint32_t set, uint32_t n) {
      const uint32_t index = set + lower(Stages - 1, n / 2) + (n % 2 << (Stages - 1));
      store(index, vectors[index]);
    });
    end_packet();
  });
}

// An instruction reaches only eight vectors from its pointer.
std::array<std::byte*, 4> squares_at(std::byte* columns) {
  constexpr uint32_t kBytes = 8 * kVectorBytes;
  return {columns, opaque(columns + kBytes), opaque(columns + 2 * kBytes), opaque(columns + 3 * kBytes)};
}

// Transposes each square of 8 by 8 words.
template <bool Aligned>
[[gnu::noinline]] void transpose_squares(const std::byte* cells, uint32_t stride, uint32_t vectors,
                                         std::byte* columns) {
  repeat(vectors, [&] {
    CellReader<Aligned> read{cells, stride};
    const auto squares = squares_at(columns);
    transpose_sets<3, 1>(
        [&](uint32_t) { return read(); },
        [&](uint32_t n, Vector words) { raw::store(squares[n / 8] + n % 8 * kVectorBytes, words); },
        [&] { read.end_packet(); });
    cells += kVectorBytes;
    columns += kDecodedCells * kVectorBytes;
  });
}

// Swaps those squares across the diagonal, which completes the transpose.
[[gnu::noinline]] void swap_squares(std::byte* columns, uint32_t vectors) {
  repeat(vectors, [&] {
    const auto squares = squares_at(columns);
    const auto at = [&](uint32_t n) { return squares[n % 4] + n / 4 * kVectorBytes; };
    transpose_sets<2, 8>([&](uint32_t n) { return raw::load(at(n)); },
                         [&](uint32_t n, Vector words) { raw::store(at(n), words); },
                         [&] { columns = opaque(columns); });
    columns += kDecodedCells * kVectorBytes;
  });
}

}  // namespace

void pad_cells(const std::byte* cells, uint32_t stride, uint32_t count) {
  for (uint32_t offset = count * stride; offset < kDecodedCells * stride; offset += kVectorBytes)
    store_unaligned(const_cast<std::byte*>(cells) + offset, Q6_V_vzero());
}

void transpose_vectors(const std::byte* cells, uint32_t stride, uint32_t vectors, std::byte* columns) {
  (are_aligned(cells, stride) ? transpose_squares<true> : transpose_squares<false>)(cells, stride, vectors,
                                                                                    columns);
  swap_squares(columns, vectors);
}

void transpose_cells(const CacheBlock& block, uint32_t first, std::byte* columns) {
  const std::byte* cells = block.data + first * block.stride;
  pad_cells(cells, block.stride, block.count - first);
  transpose_vectors(cells, block.stride, block.stride / kVectorBytes, columns);
}

MaskSummary summarise_mask(const uint16_t* mask, uint32_t cells) {
  MaskBits bits(Q6_V_vsplat_R(1), 1);
  const auto note = [&](Vector values, Vector unhidden) {
    bits.add(unhidden, values, Q6_Vuh_vmin_VuhVuh(values, unhidden));
  };
  for (uint32_t block = 0; block < cells / kMaskBlock; ++block, mask += kMaskBlock) {
    const Vector values = raw::load_bytes(mask, kVectorBytes);
    note(values, Q6_V_vxor_VV(values, splat_half(kHiddenHalf)));
  }
  if (const uint32_t bytes = cells % kMaskBlock * 2; bytes != 0) {
    const Vector values = raw::load_bytes(mask, bytes);
    note(Q6_V_vand_QV(first_bytes(bytes), values),
         Q6_V_vand_QV(first_bytes(bytes), Q6_V_vxor_VV(values, splat_half(kHiddenHalf))));
  }
  return bits.summary();
}

}  // namespace hexatile::kernels::hvx
