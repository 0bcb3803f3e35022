#include "sim/units/hmx_unit.h"

#include "sim/clock/hmx.h"
#include "sim/units/crashes.h"
#include "sim/units/hazards.h"
#include "sim/units/hmx_arithmetic.h"
#include "sim/units/machine.h"
#include "sim/units/threads.h"
#include "sim/units/vtcm.h"

namespace hexatile::sim::units::hmx {
namespace {

constexpr uint32_t kTileBytes = 2048;
constexpr uint32_t kMaxDeepTiles = 32;
constexpr uint32_t kDepth = 16;
constexpr uint32_t kBiasSetBits = 3U << 12;    // of a convert's control word
constexpr uint32_t kAllSixtyFourRows = 0xF00;  // the spatial mask of a store of bytes that is not `:cm`

enum class Opcode : uint8_t { kClear, kLoadBias, kMultiply, kConvert, kStoreConverted };

struct Instruction {
  Opcode opcode;
  bool is_integer;
  bool is_channel_major;
  uint32_t control;  // a convert's; for a multiply, 1 if the weights are wide
  std::array<PendingAccess, 2> operands;

  template <class T = uint16_t>
  T* operand(uint32_t index) const {
    return reinterpret_cast<T*>(operands[index].region.address);
  }
};

bool has_power = false;
const Thread* owner = nullptr;
// Since the lock was taken: another client may have used the unit before.
std::array<bool, 2> cleared;  // the FP16 accumulator, then the integer ones
bool biased = false;
bool converted_integers = false;

std::array<Instruction, kDepth> queue;
uint32_t issued = 0;
uint32_t completed = 0;

clock::HmxTimeline timeline;

Accumulator sums;
std::array<IntegerAccumulator, 2> integer_sums;
uint32_t active = 0;  // of those two
BiasBlock bias;
std::array<uint16_t, kTileValues> converted;
IntegerTile converted_bytes;

void run_multiply(const Instruction& instruction) {
  const uint32_t tiles = instruction.operands[0].region.row_bytes / kTileBytes;
  if (!instruction.is_integer) return accumulate(sums, instruction.operand(0), instruction.operand(1), tiles);
  const uint32_t blocks = 1 + instruction.control;
  for (uint32_t block = 0; block < blocks; ++block) {
    accumulate(integer_sums[active ^ block], instruction.operand<uint8_t>(0), instruction.is_channel_major,
               instruction.operand<int8_t>(1) + block * kTileValues, blocks * kTileValues, tiles);
  }
}

void run_convert(uint32_t control) {
  if (setup.faults.bad_hmx != 0) {
    for (float& cell : sums.cells) cell = static_cast<float>(random_below(2001)) - 1000;
  }
  round_to_tile(sums, bias, {(control & kKeepSign) != 0, setup.faults.hmx_infinity != 0}, converted.data());
  if ((control & kKeepAccumulator) == 0) sums = {};
}

void run_integer_convert(uint32_t control) {
  if (setup.faults.bad_integer_hmx != 0) {
    for (auto& cell : integer_sums[active].cells) cell += static_cast<int32_t>(random_below(1 << 20));
  }
  converted_bytes = to_bytes(integer_sums[active], bias, (control & kWrap) != 0);
  if ((control & kKeepAccumulator) != 0) return;
  integer_sums[active] = {};
  active ^= 1;
}

void complete_oldest() {
  Instruction& instruction = queue[completed++ % kDepth];
  const uint32_t bytes = instruction.operands[0].region.row_bytes;
  switch (instruction.opcode) {
    case Opcode::kClear:
      instruction.is_integer ? static_cast<void>(integer_sums = {}) : static_cast<void>(sums = {});
      break;
    case Opcode::kLoadBias:
      __builtin_memcpy(bias.data(), instruction.operand(0), bytes);
      break;
    case Opcode::kMultiply:
      run_multiply(instruction);
      break;
    case Opcode::kConvert:
      instruction.is_integer ? run_integer_convert(instruction.control) : run_convert(instruction.control);
      break;
    case Opcode::kStoreConverted:
      if (instruction.is_integer) {
        store_bytes(converted_bytes, instruction.is_channel_major, instruction.operand<uint8_t>(0));
      } else {
        __builtin_memcpy(instruction.operand(0), converted.data(), bytes);
      }
      break;
  }
  for (PendingAccess& operand : instruction.operands) end_access(operand);
  reset_idle_spins();
}

PendingAccess operand(const char* name, uintptr_t address, uint32_t bytes, uint32_t alignment,
                      Access access) {
  const void* data = pointer_to(address);
  vtcm::reject_overrun("HMX", address, bytes);
  if (!vtcm::holds(address, bytes)) fail("HMX's {} at {} is outside VTCM", {name, data});
  if (address % alignment != 0) fail("misaligned HMX {} at {}: it needs {} bytes", {name, data, alignment});
  if (address / vtcm::page_bytes() != (address + bytes - 1) / vtcm::page_bytes()) {
    fail("HMX's {}, {} bytes at {}, crosses a VTCM page of {} bytes",
         {name, bytes, data, vtcm::page_bytes()});
  }
  return {.region = {address, bytes}, .access = access, .engine = &queue, .unit = "HMX"};
}

void issue(const Instruction& instruction, double cycles = 0) {
  if (!has_power) fail("HMX was used without a power vote");
  if (!locked_by_running_thread()) fail("HMX was used by a thread that does not hold the HMX lock");
  const Opcode opcode = instruction.opcode;
  cleared[instruction.is_integer] |= opcode == Opcode::kClear;
  biased |= opcode == Opcode::kLoadBias;
  if (!cleared[instruction.is_integer] && (opcode == Opcode::kMultiply || opcode == Opcode::kConvert)) {
    fail("HMX's accumulator was used before it was cleared");
  }
  if (!biased && opcode == Opcode::kConvert)
    fail("HMX's accumulator was read before a bias block was loaded");
  if (opcode == Opcode::kMultiply) crashes::on_hmx_use();

  if (clock::is_running() && cycles != 0) timeline.issue(cycles);
  if (issued - completed == kDepth) complete_oldest();
  Instruction& queued = queue[issued++ % kDepth] = instruction;
  for (PendingAccess& pending : queued.operands) {
    if (pending.engine != nullptr) begin_access(pending);
  }
  while (completed != issued && completes_early()) complete_oldest();
}

const HmxCycles& rates() { return kChips[setup.chip].hmx; }

}  // namespace

void set_powered(bool powered) { has_power = powered; }

bool lock() {
  if (!has_power) fail("HMX was locked without a power vote, which resets the DSP");
  if (is_locked()) return false;
  owner = &running();
  cleared = {};
  biased = false;
  return true;
}

void unlock() {
  if (!locked_by_running_thread()) fail("HMX was unlocked by a thread that does not hold the HMX lock");
  synchronise();
  owner = nullptr;
}

bool is_locked() { return owner != nullptr; }
bool locked_by_running_thread() { return owner == &running(); }

void synchronise() {
  if (!locked_by_running_thread() || completed == issued) return;
  // The other threads run meanwhile, as they would on silicon.
  if (clock::is_running()) timeline.wait();
  if (clock::is_running() || random_below(2) == 0) yield();
  while (completed != issued) complete_oldest();
}

void before_scalar_load(uintptr_t address, uint32_t bytes) {
  if (!locked_by_running_thread()) return;
  const PendingAccess* pending = find_conflict({address, bytes}, Access::kRead);
  if (pending != nullptr && pending->engine == &queue) synchronise();
}

void clear(bool integer) { issue({Opcode::kClear, integer}); }

void load_bias(uint32_t address) {
  issue({.opcode = Opcode::kLoadBias,
         .operands = {operand("bias block", address, sizeof(BiasBlock), sizeof(BiasBlock), Access::kRead)}});
}

void multiply(const Activations& activations, const Weights& weights) {
  const bool integer = activations.is_integer;
  const uint32_t tiles = activations.is_deep ? activations.range / kTileBytes + 1 : 1;
  const uint32_t weight_bytes = tiles * (integer && !weights.is_wide ? kTileValues : kTileBytes);
  if (weights.is_integer != integer) fail("an HMX multiply mixes integers and halves");
  if (activations.range % kTileBytes != kTileBytes - 1 || weights.range != weight_bytes - 1) {
    fail("HMX's ranges, {} and {}, do not describe the same whole tiles", {activations.range, weights.range});
  }
  if (tiles > kMaxDeepTiles) fail("an HMX multiply covers {} tiles, and the limit is 32", {tiles});
  // An integer tile has 64 rows.
  const uint32_t products = tiles * (integer ? 2 : 1) * (weights.is_wide ? 2 : 1);
  issue({Opcode::kMultiply,
         integer,
         activations.is_channel_major,
         weights.is_wide ? 1U : 0U,
         {operand("activation", activations.address, tiles * kTileBytes, kTileBytes, Access::kRead),
          operand("weight", weights.address, weight_bytes, kVectorBytes, Access::kRead)}},
        products * (!integer          ? rates().fp16
                    : weights.is_wide ? rates().int8_deep
                                      : rates().int8));
  report->counters.hmx_tile_operations += products;
}

void convert(Output output, uint32_t control) {
  if ((control & kBiasSetBits) != 0) fail("an HMX convert uses a second bias set, which is not modelled");
  converted_integers = output == Output::kByte;
  issue({.opcode = Opcode::kConvert, .is_integer = converted_integers, .control = control}, rates().read_out);
}

void store_converted(uint32_t address, uint32_t mask, bool is_channel_major) {
  if (mask != (converted_integers && !is_channel_major ? kAllSixtyFourRows : 0))
    fail("an HMX store has a spatial mask, which is not modelled");
  issue({Opcode::kStoreConverted,
         converted_integers,
         is_channel_major,
         0,
         {operand("output", address, kTileBytes, kTileBytes, Access::kWrite)}});
  ++report->counters.hmx_tile_stores;
}

}  // namespace hexatile::sim::units::hmx
