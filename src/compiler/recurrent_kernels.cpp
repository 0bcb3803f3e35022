// The delta net's rows of the table.
#include "compiler/kernels.h"
#include "device/recurrent/delta_net.h"

namespace hexatile::compiler {
namespace {

using device::Operands;
using device::Target;
using kernels::DeltaChunkKernels;
using wire::DeltaNet;

// Costs in HVX packets for a head of 128, from the compiled loops.
constexpr double kStepPackets = 3300;
constexpr double kChunkPackets = 5500;
constexpr double kLayoutPackets = 6000;  // to change the state's layout and back

// Each token multiplies the state three times.
double delta_net_seconds(const Operands& operands, const Target& target, const Rates& rates) {
  const auto [size, heads, tokens, sequences] = operands[DeltaNet::kValue].shape;
  const device::recurrent::ScanShape shape = device::recurrent::delta_net_shape(operands, target);
  const double all_heads = 1.0 * heads * sequences;
  const double state_values = 1.0 * size * size;
  double packets = tokens * kStepPackets * state_values / (kernels::kDeltaHeadSize * kernels::kDeltaHeadSize);
  if (operands.kernel == wire::Kernel::kHmx) {
    packets = kLayoutPackets + shape.single_tokens * kStepPackets +
              ceil_div(tokens - shape.single_tokens, DeltaChunkKernels::kTokens) * kChunkPackets;
  }
  return rates.seconds(
      {.bytes = all_heads * sizeof(float) * ((1 + shape.snapshots) * state_values + 4.0 * size * tokens),
       .multiplies = all_heads * 3 * state_values * tokens,
       .cycles = all_heads * packets * kCyclesPerPacket / std::max(shape.threads(target), 1U)});
}

// With fewer tokens, F32 takes little longer than moving the state.
bool hmx_accepts(const Operands& operands, const Target& target) {
  constexpr uint32_t kMinChunkedTokens = 7;
  return target.hmx != 0 && device::recurrent::can_run_in_chunks(operands) &&
         operands[DeltaNet::kValue].shape[2] >=
             operands[wire::Recurrence::kNewState].shape[2] + kMinChunkedTokens;
}

}  // namespace

constinit const KernelInfo kDeltaNetVector = {
    wire::Op::kDeltaNet, wire::Kernel::kVector, "vector", nullptr, nullptr, delta_net_seconds};
constinit const KernelInfo kDeltaNetHmx = {
    wire::Op::kDeltaNet, wire::Kernel::kHmx, "hmx", hmx_accepts, nullptr, delta_net_seconds};

}  // namespace hexatile::compiler
