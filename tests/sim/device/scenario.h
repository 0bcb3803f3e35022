#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "../protocol.h"
#include "platform/hexagon/imports.h"
#include "platform/hexagon/instructions.h"
#include "platform/platform.h"

// Small device programs. Most make one mistake if asked to, and are otherwise correct.
namespace hexatile::test {

inline constexpr uint32_t kVtcmBytes = 1024 * 1024;

struct Context : Request {
  std::byte* buffer;
  std::byte* vtcm;
  uint32_t resources;  // from compute_resource_acquire
};

struct Scenario {
  const char* name;
  uint32_t (*run)(Context& context);
};

#define SCENARIO(name) \
  Scenario { #name, name }

std::span<const Scenario> memory_scenarios();
std::span<const Scenario> hmx_scenarios();
std::span<const Scenario> system_scenarios();
std::span<const Scenario> timed_scenarios();

inline uint32_t peek(const std::byte* data) { return *reinterpret_cast<const volatile uint32_t*>(data); }
inline void poke(std::byte* data, uint32_t value) { *reinterpret_cast<volatile uint32_t*>(data) = value; }

// Starts a new chain on this thread's engine.
inline void start(platform::Descriptor& descriptor, platform::Transfer transfer) {
  platform::dma_encode(transfer, descriptor);
  platform::dma_link(nullptr, descriptor);
}

inline void copy(const platform::Transfer& transfer) {
  platform::Descriptor descriptor{};
  start(descriptor, transfer);
  platform::dma_wait(descriptor);
}

// A request whose first field is 1.
inline int vote(uint8_t type, uint32_t client = 0) {
  static std::array<char, 2> clients;
  platform::PowerRequest request;
  request.type = type;
  request.payload[0] = 1;
  return platform::HAP_power_set(&clients[client], &request);
}

}  // namespace hexatile::test
