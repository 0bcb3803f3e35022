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

uint32_t multiply(Stage& s, const Product& product) {
  std::byte* output = s.vtcm + kOutputOffset;
  if (product.powered) vote(kHmxPower);
  if (product.locked) compute_resource_hmx_lock(s.context);
  if (product.biased) hmx::load_bias(s.vtcm + kBiasOffset);
  if (product.cleared) hmx::clear();
  const uint32_t range = product.tiles * kTileBytes - 1;
  hmx::instructions::multiply(product.activations != nullptr ? product.activations : s.vtcm, range,
                              s.vtcm + kWeightsOffset, range);
  hmx::store(output);
  if (product.waited) instructions::syncht();
  copy({s.buffer, output, kTileBytes});
  return 0;
}

uint32_t hmx_unpowered(Stage& s) { return multiply(s, {.powered = !s.broken}); }
uint32_t hmx_unlocked(Stage& s) { return multiply(s, {.locked = !s.broken}); }
uint32_t hmx_uncleared(Stage& s) { return multiply(s, {.cleared = !s.broken}); }
uint32_t hmx_unbiased(Stage& s) { return multiply(s, {.biased = !s.broken}); }
uint32_t hmx_unwaited(Stage& s) { return multiply(s, {.waited = !s.broken}); }
uint32_t hmx_too_deep(Stage& s) { return multiply(s, {.tiles = 32 + s.broken}); }
uint32_t hmx_from_dram(Stage& s) { return multiply(s, {.activations = s.broken ? s.buffer : s.vtcm}); }
uint32_t hmx_misaligned(Stage& s) { return multiply(s, {.activations = s.vtcm + 128 * s.broken}); }

uint32_t hmx_across_pages(Stage& s) {
  return multiply(s, {.activations = s.vtcm + 256 * 1024 - (s.broken ? 1 : 2) * kTileBytes});
}

uint32_t hmx_operand_overwritten(Stage& s) {
  multiply(s, {});
  hmx::multiply(s.vtcm, s.vtcm + kWeightsOffset, 1);
  if (!s.broken) instructions::syncht();
  poke(s.vtcm, 0);
  return 0;
}

// The argument is the convert's control word, or 0 for the plain store.
uint32_t hmx_product(Stage& s) {
  copy({s.vtcm, s.buffer, kOutputOffset});
  vote(kHmxPower);
  compute_resource_hmx_lock(s.context);
  hmx::load_bias(s.vtcm + kBiasOffset);
  hmx::clear();
  hmx::multiply(s.vtcm, s.vtcm + kWeightsOffset, kProductTiles);
  if (s.argument != 0) {
    hmx::instructions::convert(1);  // keeps the accumulator
    hmx::instructions::convert(static_cast<uint32_t>(s.argument));
    hmx::instructions::store_converted(s.vtcm + kOutputOffset, 0);
  } else {
    hmx::store(s.vtcm + kOutputOffset);
  }
  instructions::syncht();
  compute_resource_hmx_unlock(s.context);
  copy({s.buffer + kOutputOffset, s.vtcm + kOutputOffset, kTileBytes});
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
