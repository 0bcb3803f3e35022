#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "fastrpc/driver.h"

namespace hexatile::test {

// Results from the DSP's side.
inline constexpr int kProcessDied = static_cast<int>(0x8000040D);
inline constexpr int kBadParameter = static_cast<int>(0x8000040E);
inline constexpr int kUnsupported = static_cast<int>(0x80000414);

// The simulator, which provides the DSP and the memory. STAND_IN_CHIP and STAND_IN_FAULT configure it.
const runtime::npu::Driver& simulator();

// The simulator's mapping of a buffer from the DMA heap, or null.
std::byte* heap_buffer(int fd);

// The buffers of one call: its inputs, then its outputs. Generated stubs pack all scalar inputs into the
// first input buffer, and all scalar outputs into the first output buffer.
struct Call {
  uint32_t scalars;
  std::span<runtime::npu::RemoteArgument> buffers;

  uint32_t method() const { return scalars >> 24 & 31; }

  template <class T>
  T input(size_t offset) const {
    T value;
    std::memcpy(&value, static_cast<const std::byte*>(buffers[0].data) + offset, sizeof(value));
    return value;
  }

  template <class T>
  void set_output(size_t offset, T value) const {
    std::memcpy(static_cast<std::byte*>(buffers[scalars >> 16 & 0xFF].data) + offset, &value, sizeof(value));
  }
};

}  // namespace hexatile::test
