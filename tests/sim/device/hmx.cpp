#include "platform/hexagon/hmx.h"

#include "scenario.h"

namespace hexatile::test {
namespace {

using namespace platform;
using hmx::kTileBytes;

constexpr uint8_t kHmxPower = 13;

// Each field is one thing that a single multiply can get wrong.
struct Product {
  bool powered = true;
  bool locked = true;
  bool cleared = true;
  bool biased = true;
  bool waited = true;
  uint32_t tiles = 2;
  const std::byte* activations = nullptr;
};

uint32_t multiply(Context& c, const Product& product) {
  std::byte* output = c.vtcm + kOutputOffset;
  if (product.powered) vote(kHmxPower);
  if (product.locked) compute_resource_hmx_lock(c.resources);
  if (product.biased) hmx::load_bias(c.vtcm + kBiasOffset);
  if (product.cleared) hmx::clear();
  const uint32_t range = product.tiles * kTileBytes - 1;
  hmx::instructions::multiply(product.activations != nullptr ? product.activations : c.vtcm, range,
                              c.vtcm + kWeightsOffset, range);
  hmx::store(output);
  if (product.waited) instructions::syncht();
  copy({c.buffer, output, kTileBytes});
  return 0;
}

uint32_t hmx_unpowered(Context& c) { return multiply(c, {.powered = !c.broken}); }
uint32_t hmx_unlocked(Context& c) { return multiply(c, {.locked = !c.broken}); }
uint32_t hmx_uncleared(Context& c) { return multiply(c, {.cleared = !c.broken}); }
uint32_t hmx_unbiased(Context& c) { return multiply(c, {.biased = !c.broken}); }
uint32_t hmx_unwaited(Context& c) { return multiply(c, {.waited = !c.broken}); }
uint32_t hmx_too_deep(Context& c) { return multiply(c, {.tiles = 32 + c.broken}); }
uint32_t hmx_from_dram(Context& c) { return multiply(c, {.activations = c.broken ? c.buffer : c.vtcm}); }
uint32_t hmx_misaligned(Context& c) { return multiply(c, {.activations = c.vtcm + 128 * c.broken}); }

uint32_t hmx_across_pages(Context& c) {
  return multiply(c, {.activations = c.vtcm + 256 * 1024 - (c.broken ? 1 : 2) * kTileBytes});
}

uint32_t hmx_operand_overwritten(Context& c) {
  multiply(c, {});
  hmx::multiply(c.vtcm, c.vtcm + kWeightsOffset, 1);
  if (!c.broken) instructions::syncht();
  poke(c.vtcm, 0);
  return 0;
}

// The argument is the convert's control word, or 0 for the plain store.
uint32_t hmx_product(Context& c) {
  copy({c.vtcm, c.buffer, kOutputOffset});
  vote(kHmxPower);
  compute_resource_hmx_lock(c.resources);
  hmx::load_bias(c.vtcm + kBiasOffset);
  hmx::clear();
  hmx::multiply(c.vtcm, c.vtcm + kWeightsOffset, kProductTiles);
  if (c.argument != 0) {
    hmx::instructions::convert(1);  // keeps the accumulator
    hmx::instructions::convert(static_cast<uint32_t>(c.argument));
    hmx::instructions::store_converted(c.vtcm + kOutputOffset, 0);
  } else {
    hmx::store(c.vtcm + kOutputOffset);
  }
  instructions::syncht();
  compute_resource_hmx_unlock(c.resources);
  copy({c.buffer + kOutputOffset, c.vtcm + kOutputOffset, kTileBytes});
  return 0;
}

constexpr std::array kScenarios{SCENARIO(hmx_unpowered),    SCENARIO(hmx_unlocked),
                                SCENARIO(hmx_uncleared),    SCENARIO(hmx_unbiased),
                                SCENARIO(hmx_unwaited),     SCENARIO(hmx_too_deep),
                                SCENARIO(hmx_from_dram),    SCENARIO(hmx_misaligned),
                                SCENARIO(hmx_across_pages), SCENARIO(hmx_operand_overwritten),
                                SCENARIO(hmx_product)};

}  // namespace

std::span<const Scenario> hmx_scenarios() { return kScenarios; }

}  // namespace hexatile::test
