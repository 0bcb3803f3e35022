#include "sim/units/hmx_unit.h"

#include "platform/hmx.h"
#include "sim/units/claims.h"
#include "sim/units/crashes.h"
#include "sim/units/hmx_errand.h"
#include "sim/units/machine.h"
#include "sim/units/threads.h"
#include "sim/units/vtcm.h"

namespace hexatile::platform::model::hmx {
namespace {

using hexatile::hmx::kMaxDeepTiles;
using hexatile::hmx::kTileBytes;

constexpr uint32_t kDepth = 16;

enum class Opcode : uint8_t { kClear, kLoadBias, kMultiply, kConvert, kStoreConverted };

struct Instruction {
  Opcode opcode;
  uint32_t control;
  std::array<Claim, 2> operands;

  uint16_t* operand(uint32_t index) const { return reinterpret_cast<uint16_t*>(operands[index].box.address); }
};

bool has_power = false;
const Thread* owner = nullptr;
// Since the lock was taken: another client may have used the unit before.
bool cleared = false;
bool biased = false;

std::array<Instruction, kDepth> queue;
uint32_t issued = 0;
uint32_t completed = 0;

Accumulator sums;
BiasBlock bias;
std::array<uint16_t, kTileValues> converted;

void run_multiply(const uint16_t* activations, const uint16_t* weights, uint32_t tiles) {
  if (errand != nullptr) return errand->request(sums, activations, weights, tiles);
  accumulate(sums, activations, weights, tiles);
}

void run_convert(uint32_t control) {
  if (setup.faults.bad_hmx != 0) {
    for (float& cell : sums.cells) cell = static_cast<float>(random_below(2001)) - 1000;
  }
  round_to_tile(sums, bias, {(control & kKeepSign) != 0, setup.faults.hmx_infinity != 0}, converted.data());
  if ((control & kKeepAccumulator) == 0) sums = {};
}

void complete_oldest() {
  Instruction& instruction = queue[completed++ % kDepth];
  const uint32_t bytes = instruction.operands[0].box.row_bytes;
  switch (instruction.opcode) {
    case Opcode::kClear:
      sums = {};
      break;
    case Opcode::kLoadBias:
      __builtin_memcpy(bias.data(), instruction.operand(0), bytes);
      break;
    case Opcode::kMultiply:
      run_multiply(instruction.operand(0), instruction.operand(1), bytes / kTileBytes);
      break;
    case Opcode::kConvert:
      run_convert(instruction.control);
      break;
    case Opcode::kStoreConverted:
      __builtin_memcpy(instruction.operand(0), converted.data(), bytes);
      break;
  }
  for (Claim& operand : instruction.operands) drop(operand);
  note_progress();
}

Claim operand(const char* name, const void* data, uint32_t bytes, uint32_t alignment, Access access) {
  const uintptr_t address = address_of(data);
  vtcm::reject_overrun("HMX", address, bytes);
  if (!vtcm::holds(address, bytes)) fail("HMX's {} at {} is outside VTCM", {name, data});
  if (address % alignment != 0) fail("misaligned HMX {} at {}: it needs {} bytes", {name, data, alignment});
  if (address / vtcm::page_bytes() != (address + bytes - 1) / vtcm::page_bytes()) {
    fail("HMX's {}, {} bytes at {}, crosses a VTCM page of {} bytes",
         {name, bytes, data, vtcm::page_bytes()});
  }
  return {.box = {address, bytes}, .access = access, .engine = &queue, .unit = "HMX"};
}

void issue(const Instruction& instruction) {
  if (!has_power) fail("HMX was used without a power vote");
  if (!locked_by_running_thread()) fail("HMX was used by a thread that does not hold the HMX lock");
  const Opcode opcode = instruction.opcode;
  cleared |= opcode == Opcode::kClear;
  biased |= opcode == Opcode::kLoadBias;
  if (!cleared && (opcode == Opcode::kMultiply || opcode == Opcode::kConvert)) {
    fail("HMX's accumulator was used before it was cleared");
  }
  if (!biased && opcode == Opcode::kConvert)
    fail("HMX's accumulator was read before a bias block was loaded");
  if (opcode == Opcode::kMultiply) crashes::on_hmx_use();

  if (issued - completed == kDepth) complete_oldest();
  Instruction& queued = queue[issued++ % kDepth] = instruction;
  for (Claim& claim : queued.operands) {
    if (claim.engine != nullptr) stake(claim);
  }
  while (completed != issued && completes_early()) complete_oldest();
}

void issue_multiply(const void* activations, uint32_t activation_range, const void* weights,
                    uint32_t weight_range) {
  const uint32_t tiles = activation_range / kTileBytes + 1;
  if (activation_range % kTileBytes != kTileBytes - 1 || weight_range != activation_range) {
    fail("HMX's ranges, {} and {}, do not describe the same whole tiles", {activation_range, weight_range});
  }
  if (tiles > kMaxDeepTiles) fail("an HMX multiply covers {} tiles, and the limit is 32", {tiles});
  issue({Opcode::kMultiply,
         0,
         {operand("activation", activations, tiles * kTileBytes, kTileBytes, Access::kRead),
          operand("weight", weights, tiles * kTileBytes, kVectorBytes, Access::kRead)}});
  report->tally.hmx_tile_operations += tiles;
}

}  // namespace

Errand* errand = nullptr;

void set_powered(bool powered) { has_power = powered; }

bool lock() {
  if (!has_power) fail("HMX was locked without a power vote, which resets the DSP");
  if (is_locked()) return false;
  owner = &running();
  cleared = biased = false;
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
  if (random_below(2) == 0) yield();
  while (completed != issued) complete_oldest();
}

void before_scalar_load(uintptr_t address, uint32_t bytes) {
  if (!locked_by_running_thread()) return;
  const Claim* claim = find_conflict({address, bytes}, Access::kRead);
  if (claim != nullptr && claim->engine == &queue) synchronise();
}

void convert(uint32_t control) { issue({Opcode::kConvert, control}); }

void store_converted(void* tile, uint32_t mask) {
  if (mask != 0) fail("an HMX store has a spatial mask, which is not modelled");
  issue({Opcode::kStoreConverted, 0, {operand("output", tile, kTileBytes, kTileBytes, Access::kWrite)}});
  ++report->tally.hmx_tile_stores;
}

}  // namespace hexatile::platform::model::hmx

namespace hexatile::hmx::instructions {

namespace unit = platform::model::hmx;

void clear() { unit::issue({unit::Opcode::kClear}); }

void load_bias(const void* block) {
  unit::issue({unit::Opcode::kLoadBias,
               0,
               {unit::operand("bias block", block, kBiasBytes, kBiasBytes, platform::model::Access::kRead)}});
}

void multiply(const void* activations, uint32_t activation_range, const void* weights,
              uint32_t weight_range) {
  unit::issue_multiply(activations, activation_range, weights, weight_range);
}

void store(void* tile, uint32_t mask) {
  unit::convert(unit::kKeepSign);
  unit::store_converted(tile, mask);
}

}  // namespace hexatile::hmx::instructions
