// The matmul kernels' rows of the table: their tilings and their costs.
#include <algorithm>

#include "compiler/kernels.h"
#include "device/matmul/operands.h"

namespace hexatile::compiler {
namespace {

using device::HmxTiling;
using device::MatmulOperands;
using device::MatmulTiling;
using device::Operands;
using device::ProjectionShape;
using device::Target;
using device::VectorTiling;
using tiles::kPanelRows;
using tiles::kTileInputs;

constexpr double kCyclesPerReadout = 110;  // of one HMX output tile
constexpr double kCyclesPerParallelSection = 500;

// Costs in HVX packets.
constexpr double kPerSlice = 700;  // its DMA, its HMX job and its row scales; fitted to the emulator's clock
constexpr double kReadoutPerToken = 10;    // of one slice
constexpr double kGluPerToken = 50;        // of one panel
constexpr double kConvertPerTileRow = 3;   // 32 inputs of one token to FP16
constexpr double kQuantisePerTileRow = 8;  // the same to 8 bits
constexpr double kPackPerTile = 1000;      // of weights that are not tiled

struct TilePackets {
  double expand;       // to FP16, for HMX
  double first_token;  // dot products on HVX
  double further_token;
};

TilePackets packets_per_tile(Type type) {
  if (!is_quantised(type)) return {48, 40, 32};
  return info(type).block_values == kTileInputs ? TilePackets{36, 10, 6} : TilePackets{54, 15, 8};
}

// The time of one projection, in seconds.
class ProjectionCost {
 public:
  ProjectionCost(const ProjectionShape& shape, const Rates& rates)
      : shape_(shape), rates_(rates), input_tiles_(ceil_div(shape.inputs, kTileInputs)) {
    for (uint32_t i = 0; i < shape.count; ++i) {
      const ProjectionShape::Matrix& matrix = shape.matrices[i];
      const uint32_t panels = ceil_div(matrix.rows, kPanelRows);
      const uint32_t untiled_panels = panels - matrix.tiled_rows / kPanelRows;
      const TilePackets each = packets_per_tile(matrix.type);
      panels_ += panels;
      weight_bytes_ += 1.0 * panels * tiles::panel_bytes(matrix.type, shape.inputs);
      if (!shape.glu || i == 0) output_rows_ += matrix.rows;
      pack_ += 2 * input_tiles_ * untiled_panels * kPackPerTile;
      packets_.expand += 2 * input_tiles_ * panels * each.expand;
      packets_.first_token += 2 * input_tiles_ * panels * each.first_token;
      packets_.further_token += 2 * input_tiles_ * panels * each.further_token;
    }
  }

  double on_vectors(uint32_t tokens, uint32_t threads) const {
    const double packets = pack_ + packets_.first_token + (tokens - 1) * packets_.further_token +
                           panels_ * kPerSlice + glu_packets(tokens);
    return input_seconds(tokens, kQuantisePerTileRow, threads) +
           rates_.seconds(
               {dram_bytes(tokens), multiplies(tokens), packets * kCyclesPerPacket * busiest_share(threads)});
  }

  double on_hmx(uint32_t tokens, const HmxTiling& tiling) const {
    const uint32_t whole_chunks = tokens / tiling.tokens;
    return whole_chunks * chunk_seconds(tiling.tokens, tiling) +
           chunk_seconds(tokens % tiling.tokens, tiling);
  }

 private:
  double dram_bytes(uint32_t tokens) const { return weight_bytes_ + output_rows_ * tokens * sizeof(float); }
  double multiplies(uint32_t tokens) const {
    return input_tiles_ * kTileInputs * panels_ * kPanelRows * tokens;
  }
  double glu_packets(uint32_t tokens) const { return shape_.glu ? kGluPerToken * panels_ * tokens : 0; }
  // Threads take whole panels.
  double busiest_share(uint32_t threads) const { return 1.0 * ceil_div(panels_, threads) / panels_; }

  // Converting the tokens comes first, and overlaps nothing.
  double input_seconds(uint32_t tokens, double packets_per_tile_row, uint32_t threads) const {
    const double tile_rows = input_tiles_ * tokens;
    return rates_.seconds({.cycles = 2 * kCyclesPerParallelSection}) +
           rates_.seconds({.bytes = tile_rows * kVectorBytes,
                           .cycles = tile_rows * packets_per_tile_row * kCyclesPerPacket / threads});
  }

  double chunk_seconds(uint32_t tokens, const HmxTiling& tiling) const {
    if (tokens == 0) return 0;
    const uint32_t token_tiles = ceil_div(tokens, device::kTileTokens);
    const double slices = 1.0 * panels_ * ceil_div(shape_.inputs, tiling.inputs);
    const double hmx = rates_.seconds({.multiplies = multiplies(token_tiles * device::kTileTokens)}) +
                       rates_.seconds({.cycles = 2 * slices * token_tiles * kCyclesPerReadout});
    const double packets =
        pack_ + packets_.expand + slices * (kPerSlice + tokens * kReadoutPerToken) + glu_packets(tokens);
    const double hvx = rates_.seconds({.cycles = packets * kCyclesPerPacket});
    const double thread = (hvx + (tiling.weight_buffers == 1 ? hmx : 0)) * busiest_share(tiling.threads);
    const double dram = rates_.seconds({.bytes = dram_bytes(tokens)});
    // The pipeline fills with the first slice, and drains with the last.
    const double fill = (hvx + std::min(hvx, hmx) + tiling.threads * dram) / slices;
    return input_seconds(tokens, kConvertPerTileRow, tiling.threads) + std::max({hmx, thread, dram}) + fill;
  }

  ProjectionShape shape_;
  Rates rates_;
  double input_tiles_;
  uint32_t panels_ = 0;
  double weight_bytes_ = 0;
  double output_rows_ = 0;
  double pack_ = 0;  // packets
  TilePackets packets_{};
};

// Experts are taken to share the tokens evenly.
template <wire::Kernel kKernel>
double matmul_seconds(const Operands& operands, const Target& target, const Rates& rates) {
  const MatmulOperands matmul(operands);
  const MatmulTiling tiling = matmul.tiling();
  const uint32_t rows = matmul.out().rows();
  const uint32_t projections =
      matmul.expert_ids() ? std::min(rows, matmul.weights().shape[2]) : rows / matmul.out().shape[1];
  const uint32_t tokens = rows / projections;
  const ProjectionCost cost(matmul.shape(), rates);
  const bool on_hmx = kKernel == wire::Kernel::kHmx && tiling.on_hmx(tokens);
  return projections * (on_hmx ? cost.on_hmx(tokens, tiling.hmx) : cost.on_vectors(tokens, target.threads));
}

// The target, less the workspace that the table of experts takes.
Target without_expert_table(const MatmulOperands& matmul, Target target) {
  target.workspace_bytes -= std::min<uint64_t>(matmul.expert_table_bytes(), target.workspace_bytes);
  return target;
}

VectorTiling solve_vector_tiling(const ProjectionShape& shape, const Target& target) {
  // An NPU slot is long enough to hide a kernel's start and end, and short enough for several to be in
  // flight.
  constexpr uint32_t kNpuSlotBytes = 40 * kKiB;
  constexpr uint32_t kNpuSlots = 4;
  // The CPU engine reads panels in place, so it cuts only the very longest.
  constexpr uint32_t kCpuSlotBytes = 2 * kMiB;

  VectorTiling tiling{.slots = 1};
  if (target.is_npu()) {
    tiling.slot_bytes = std::max(kNpuSlotBytes, min_slot_bytes(shape));
    const uint32_t room = target.op_scratch_bytes() / target.threads;
    tiling.slots =
        std::clamp((room - std::min(room, 2 * device::kSumsBytes)) / tiling.slot_bytes, 1U, kNpuSlots);
  } else {
    const uint32_t room = round_down(target.workspace_bytes / 4 / target.threads, kVectorBytes);
    tiling.slot_bytes = std::max(std::min(kCpuSlotBytes, room), min_slot_bytes(shape));
  }
  // As many tokens are quantised at a time as the workspace holds.
  const uint64_t fixed = device::VectorLayout(shape, tiling, target).footprint.workspace_bytes;
  tiling.prepared_tokens = 1;
  const uint64_t each = device::VectorLayout(shape, tiling, target).footprint.workspace_bytes - fixed;
  const uint32_t fitting =
      (target.workspace_bytes - std::min<uint64_t>(fixed, target.workspace_bytes)) / each;
  const uint32_t whole_groups =
      fitting < kernels::kMaxPanelTokens ? fitting : round_down(fitting, kernels::kMaxPanelTokens);
  tiling.prepared_tokens = fitting >= shape.tokens ? shape.tokens : whole_groups;
  return tiling;
}

wire::Tuning tune_vector(const Operands& operands, const Target& target, const Rates& /*rates*/) {
  const MatmulOperands matmul(operands);
  return wire::Tuning::of(
      MatmulTiling{solve_vector_tiling(matmul.shape(), without_expert_table(matmul, target))});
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

// Searches for the cheapest tiling that fits. If there is none, or if HMX would never be used,
// min_hmx_tokens stays 0, and the device's validation rejects the kernel.
wire::Tuning tune_hmx(const Operands& operands, const Target& whole_target, const Rates& rates) {
  const MatmulOperands matmul(operands);
  const Target target = without_expert_table(matmul, whole_target);
  const ProjectionShape shape = matmul.shape();
  const ProjectionCost cost(shape, rates);
  MatmulTiling best{solve_vector_tiling(shape, target)};
  double best_seconds = Rates::kUnlimited;
  const auto consider = [&](const HmxTiling& tiling) {
    if (!device::HmxLayout(shape, tiling, target).footprint.fits(target)) return;
    const double seconds = cost.on_hmx(shape.tokens, tiling);
    if (seconds >= best_seconds) return;
    best = {best.vector, 1, tiling};
    best_seconds = seconds;
  };
  for (uint32_t threads = target.threads; threads != 0; threads = threads * 2 / 3) {
    for_each_split(shape.tokens, device::kTileTokens, [&](uint32_t tokens) {
      for_each_split(shape.inputs, tiles::kSliceInputs, [&](uint32_t inputs) {
        consider({tokens, inputs, threads, 1});
        consider({tokens, inputs, threads, 2});
      });
    });
  }
  if (matmul.expert_ids() && best.min_hmx_tokens != 0) {
    // Each expert's share of the tokens is known only on the device, which needs the break-even point.
    const auto hmx_wins = [&](uint32_t tokens) {
      return cost.on_hmx(tokens, best.hmx) < cost.on_vectors(tokens, target.threads);
    };
    uint32_t tokens = 2;
    while (tokens < shape.tokens && !hmx_wins(tokens)) tokens += 1 + tokens / 16;
    best.min_hmx_tokens = hmx_wins(shape.tokens) ? std::min(tokens, shape.tokens) : 0;
  }
  return wire::Tuning::of(best);
}

bool hmx_accepts(const Operands& operands, const Target& target) {
  return target.hmx != 0 && MatmulOperands(operands).shape().tokens > 1;
}

}  // namespace

constinit const KernelInfo kMatmulVector = {wire::Op::kMatmul, wire::Kernel::kVector,
                                            "vector",          nullptr,
                                            tune_vector,       matmul_seconds<wire::Kernel::kVector>};
constinit const KernelInfo kMatmulHmx = {
    wire::Op::kMatmul, wire::Kernel::kHmx, "hmx", hmx_accepts, tune_hmx, matmul_seconds<wire::Kernel::kHmx>};

}  // namespace hexatile::compiler
