#include <algorithm>
#include <bit>

#include "device/matmul/hmx_layout.h"

// Costs are in cycles of a v73 core. They only rank choices, so they need not be exact.
namespace hexatile::device {
namespace {

constexpr uint64_t kNever = UINT64_MAX;

constexpr uint64_t kCyclesPerPacket = 2;
constexpr uint64_t kDramBytesPerCycle = 32;
constexpr uint64_t kCyclesPerTileProduct = 10;
constexpr uint64_t kCyclesPerReadout = 110;
constexpr uint64_t kCyclesPerParallelSection = 500;

// Packets.
constexpr uint64_t kPerSlice = 400;          // its DMA, its HMX job and its row scales
constexpr uint64_t kCollectPerToken = 10;    // of one slice
constexpr uint64_t kGluPerToken = 50;        // of one panel
constexpr uint64_t kPreparePerTileRow = 3;   // 32 inputs of a token
constexpr uint64_t kQuantisePerTileRow = 8;  // the same for the vector unit
constexpr uint64_t kPackPerTile = 1000;      // of weights that are not tiled

struct TileCost {
  uint64_t expand;
  uint64_t first_token;  // on the vector unit
  uint64_t further_token;
};

TileCost packets_per_tile(Type type) {
  if (!is_quantised(type)) return {48, 40, 32};
  return info(type).block_values == tiles::kTileInputs ? TileCost{36, 10, 6} : TileCost{54, 15, 8};
}

// What the weights of a projection add up to.
struct Totals {
  uint64_t panels = 0;
  uint64_t bytes = 0;
  uint64_t output_rows = 0;
  uint64_t input_tiles = 0;
  uint64_t pack = 0;  // packets, like the rest
  TileCost packets{};

  explicit Totals(const ProjectionShape& shape) : input_tiles(ceil_div(shape.inputs, tiles::kTileInputs)) {
    for (uint32_t i = 0; i < shape.count; ++i) {
      const ProjectionShape::Matrix& matrix = shape.matrices[i];
      const uint64_t count = ceil_div(matrix.rows, tiles::kPanelRows);
      const uint64_t tile_count = 2 * count * input_tiles;
      const TileCost each = packets_per_tile(matrix.type);
      panels += count;
      bytes += count * tiles::panel_bytes(matrix.type, shape.inputs);
      if (!shape.glu || i == 0) output_rows += matrix.rows;
      pack += 2 * (count - matrix.tiled_rows / tiles::kPanelRows) * input_tiles * kPackPerTile;
      packets.expand += tile_count * each.expand;
      packets.first_token += tile_count * each.first_token;
      packets.further_token += tile_count * each.further_token;
    }
  }

  // The cycles of the busiest of `threads` that share `total` cycles of work by panels.
  uint64_t busiest(uint64_t total, uint32_t threads) const {
    return total / panels * ceil_div<uint64_t>(panels, threads);
  }
  uint64_t dram_cycles(uint64_t tokens) const {
    return (bytes + 4 * tokens * output_rows) / kDramBytesPerCycle;
  }
  uint64_t input_cycles(uint64_t tokens, uint64_t per_tile_row, uint32_t threads) const {
    return 2 * kCyclesPerParallelSection +
           tokens * input_tiles *
               std::max(kVectorBytes / kDramBytesPerCycle, per_tile_row * kCyclesPerPacket / threads);
  }
};

uint64_t vector_cycles(const ProjectionShape& shape, const Totals& totals, uint64_t tokens,
                       uint32_t threads) {
  const uint64_t packets = totals.pack + totals.packets.first_token +
                           (tokens - 1) * totals.packets.further_token +
                           totals.panels * (kPerSlice + (shape.glu ? tokens * kGluPerToken : 0));
  return totals.input_cycles(tokens, kQuantisePerTileRow, threads) +
         std::max(totals.busiest(packets * kCyclesPerPacket, threads), totals.dram_cycles(tokens));
}

uint64_t chunk_cycles(const ProjectionShape& shape, const Totals& totals, const HmxChunks& chunks,
                      uint64_t tokens) {
  if (tokens == 0) return 0;
  const uint64_t slices = totals.panels * ceil_div(shape.inputs, chunks.inputs);
  const uint64_t matrix =
      2 * ceil_div<uint64_t>(tokens, kTileTokens) *
      (totals.panels * totals.input_tiles * kCyclesPerTileProduct + slices * kCyclesPerReadout);
  const uint64_t vector = kCyclesPerPacket * (totals.pack + totals.packets.expand +
                                              slices * (kPerSlice + tokens * kCollectPerToken) +
                                              (shape.glu ? totals.panels * tokens * kGluPerToken : 0));
  const uint64_t lane = totals.busiest(vector + (chunks.strips == 1 ? matrix : 0), chunks.lanes);
  const uint64_t dram = totals.dram_cycles(tokens);
  // Nothing overlaps the way of the first slice to HMX, or that of the last from it.
  const uint64_t fill = (vector + std::min(vector, matrix) + chunks.lanes * dram) / slices;
  return totals.input_cycles(tokens, kPreparePerTileRow, chunks.lanes) + std::max({matrix, lane, dram}) +
         fill;
}

uint64_t matrix_cycles(const ProjectionShape& shape, const Totals& totals, const HmxChunks& chunks,
                       uint32_t tokens) {
  return tokens / chunks.tokens * chunk_cycles(shape, totals, chunks, chunks.tokens) +
         chunk_cycles(shape, totals, chunks, tokens % chunks.tokens);
}

// Calls visit(size) with ever smaller multiples of `unit` that cut `total` into nearly equal parts.
template <class Visit>
void for_each_split(uint32_t total, uint32_t unit, Visit visit) {
  const uint32_t units = ceil_div(std::min(total, kGiB), unit);
  for (uint32_t parts = 1, previous = 0; previous != 1; parts += 1 + parts / 4) {
    const uint32_t size = ceil_div(units, parts);
    if (size != previous) visit(size * unit);
    previous = size;
  }
}

}  // namespace

HmxTiling solve_hmx_tiling(const ProjectionShape& shape, const Target& target) {
  if (target.hmx == 0 || shape.tokens < 2 || shape.inputs == 0) return {};
  const Totals totals(shape);
  if (totals.panels == 0) return {};

  HmxChunks best{};
  uint64_t best_cycles = kNever;
  const auto consider = [&](const HmxChunks& chunks) {
    if (hmx_layout(shape, chunks, target).footprint.scratch_bytes > target.op_scratch_bytes()) return;
    const uint64_t cycles = matrix_cycles(shape, totals, chunks, shape.tokens);
    if (cycles >= best_cycles) return;
    best = chunks;
    best_cycles = cycles;
  };
  for (uint32_t lanes = target.threads; lanes != 0; lanes = lanes * 2 / 3) {
    for_each_split(shape.tokens, kTileTokens, [&](uint32_t tokens) {
      for_each_split(shape.inputs, tiles::kSliceInputs, [&](uint32_t inputs) {
        consider({tokens, inputs, lanes, 1});
        consider({tokens, inputs, lanes, 2});
      });
    });
  }
  if (best_cycles >= vector_cycles(shape, totals, shape.tokens, target.threads)) return {};

  uint32_t min_tokens = 2;
  while (min_tokens < shape.tokens && matrix_cycles(shape, totals, best, min_tokens) >=
                                          vector_cycles(shape, totals, min_tokens, target.threads)) {
    min_tokens += 1 + min_tokens / 16;
  }
  return {std::min(min_tokens, shape.tokens), std::bit_cast<decltype(HmxTiling::chunks)>(best)};
}

}  // namespace hexatile::device
