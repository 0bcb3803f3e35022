#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <random>

#include "device/target.h"
#include "runtime/plan.h"

namespace hexatile::fuzz {

// An input is a Setup and then a wire program. Every value of every field means something.
struct Setup {
  uint8_t target = 0;
  uint8_t kernel_set = 0;
  uint8_t data = 0;          // chooses what the buffers hold
  uint8_t index_limit = 0;   // indices in the data are below this; with 0 they are anything
  uint8_t shortfall = 0;     // each buffer is this many bytes too small for its tensors
  uint8_t retune = 0;        // if odd, the host's choice replaces each command's tuning, and then
  uint16_t tweak = 0;        // this word of it, counting from 1,
  uint32_t tweak_value = 0;  // becomes this
};

// The CPU's kernels run the NPU's loops too, with DMA as a copy. Targets with HMX are only planned for.
inline constexpr std::array<device::Target, 9> kTargets = {{
    {0, 1, 8 * kMiB, 16 * kMiB, 0},
    {0, 1, 8 * kMiB, 16 * kMiB, 0},
    {0, 3, 8 * kMiB, 16 * kMiB, 0},
    {73, 1, 2 * kMiB, device::kNpuWorkspaceBytes, 0},
    {75, 1, 128 * kKiB, 128 * kKiB, 0},
    {79, 3, 512 * kKiB, device::kNpuWorkspaceBytes, 0},
    {73, 4, 2 * kMiB, device::kNpuWorkspaceBytes, 1},
    {75, 4, 4 * kMiB, device::kNpuWorkspaceBytes, 1},
    {81, 8, 8 * kMiB, device::kNpuWorkspaceBytes, 1, 1},
}};

inline const device::Target& target_of(const Setup& setup) {
  return kTargets[setup.target % kTargets.size()];
}

inline constexpr uint32_t kBuffers = 48;

class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  uint32_t bits() { return engine_(); }
  uint32_t below(size_t limit) { return bits() % limit; }
  uint32_t up_to(uint32_t max) { return 1 + below(max); }
  bool one_in(uint32_t times) { return below(times) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <class Enum>
  Enum any() {
    return static_cast<Enum>(below(static_cast<uint32_t>(Enum::kCount)));
  }

 private:
  std::mt19937 engine_;
};

// Gives the tensor the strides of a dense array.
void make_dense(wire::Tensor& tensor);

// Every table that a plan indexes has at least this many rows.
inline constexpr uint8_t kIndexLimit = 4;

// A few commands of small, ragged shapes, as the host's planner tunes and accepts them. It may have none.
runtime::Plan random_plan(Random& random, const device::Target& target);

// Changes one thing, in a way that is likely to get past the parser and to test an op's rules.
void mutate(Random& random, Setup& setup, runtime::Plan& plan);

}  // namespace hexatile::fuzz
