#pragma once

#include <cstdint>

// HMX's state. Its instructions queue up, and take effect at syncht, or earlier at random.
namespace hexatile::sim::units::hmx {

void set_powered(bool powered);
// False if another thread has the lock.
bool lock();
void unlock();
bool is_locked();
bool locked_by_running_thread();

// Completes what the running thread has issued.
void synchronise();
// A scalar load by the issuing thread waits for HMX's store. Nothing says that a vector load does.
void before_scalar_load(uintptr_t address, uint32_t bytes);

// The operands of a multiply, with the values of their registers.
struct Activations {
  uint32_t address;
  uint32_t range;
  bool is_integer;
  bool is_deep;           // several tiles along K
  bool is_channel_major;  // `:cm`
};
struct Weights {
  uint32_t address;
  uint32_t range;
  bool is_integer;
  bool is_wide;  // `:deep`: 64 columns, for both accumulators
};

enum class Output : uint8_t { kHalf, kByte };

// Bits of a convert's control word.
inline constexpr uint32_t kKeepAccumulator = 1;  // otherwise it is cleared, and the other becomes active
inline constexpr uint32_t kKeepSign = 2;         // without it, negative halves become zero
inline constexpr uint32_t kWrap = 2;             // without it, bytes saturate

void clear(bool integer);
void load_bias(uint32_t address);
void multiply(const Activations& activations, const Weights& weights);
void convert(Output output, uint32_t control);
void store_converted(uint32_t address, uint32_t mask, bool is_channel_major);

}  // namespace hexatile::sim::units::hmx
