#pragma once

#include <array>
#include <cstdint>

// What the tests send to the device program in device/.
namespace hexatile::test {

inline constexpr uint32_t kBufferBytes = 256 * 1024;
inline constexpr uint32_t kRequestScalars = 0x02010100;  // method 2: a Request in, a uint32_t out
inline constexpr uint32_t kCopyScalars = 0x03010100;     // method 3: copies its input to its output

struct Request {
  std::array<char, 40> scenario;
  int32_t fd;       // a buffer of kBufferBytes
  uint32_t broken;  // 1 to make the scenario's mistake, 0 to do it properly
  uint64_t argument;
};

// Where the "hmx_product" scenario finds its operands in the buffer.
inline constexpr uint32_t kProductTiles = 40;
inline constexpr uint32_t kWeightsOffset = kProductTiles * 2048;
inline constexpr uint32_t kBiasOffset = 2 * kWeightsOffset;
inline constexpr uint32_t kOutputOffset = kBiasOffset + 2048;

// The arguments of the timed scenarios.
inline constexpr uint32_t kTimedBlocks = 100;
enum HmxForm : uint32_t { kFp16, kInt8, kInt8Deep };
enum HmxFlag : uint32_t { kWithOutput = 4, kWithWait = 8 };
enum LoadSource : uint32_t { kFromDram, kFromL2, kFromVtcm };
struct DmaShape {
  uint16_t row_bytes;
  uint16_t stride;
  uint16_t queues;
  uint16_t through_l2;

  uint32_t rows() const { return kBufferBytes / 4 / stride; }
};

}  // namespace hexatile::test
