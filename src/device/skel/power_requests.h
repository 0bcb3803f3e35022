#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The payloads of HAP_power_set. The firmware's booleans and small enums take one byte, and a wider field
// here stands for one of those and its padding.
namespace hexatile::device::skel {

enum class PowerType : uint8_t {
  kNone = 0,
  kHvx = 2,
  kClientClass = 3,
  kDcvsV2 = 7,
  kDcvsV3 = 12,
  kHmx = 13,
  kHmxV2 = 14
};

// A voltage corner, which selects a clock rate.
enum class Corner : uint8_t { kNone = 0, kTurbo = 6, kMax = 255 };

inline constexpr uint8_t kComputeClass = 4;
inline constexpr uint8_t kDcvsPerformanceMode = 0x10;

struct ClockVote {
  uint32_t is_set;
  Corner target;
  Corner min;
  Corner max;
  std::array<uint8_t, 13> reserved;
};

struct DcvsV2 {
  uint8_t enable_dcvs;
  uint8_t dcvs_option;
  uint16_t set_latency;
  uint32_t latency_us;  // the longest wake-up from sleep
  ClockVote clocks;
};

struct DcvsV3 {
  uint8_t set_dcvs;
  uint8_t enable_dcvs;
  uint8_t dcvs_option;
  uint8_t set_latency;
  uint32_t latency_us;
  ClockVote core;
  ClockVote bus;
  std::array<uint32_t, 7> reserved;
  uint8_t set_sleep;
  uint8_t disable_sleep;
  uint16_t padding;
};

struct HmxV2 {
  uint8_t set_power;
  uint8_t power_up;
  uint8_t set_clock;
  uint8_t pick_default;
  std::array<uint16_t, 3> corners;  // target, minimum and maximum
};

static_assert(offsetof(DcvsV2, clocks) == 8 && offsetof(DcvsV3, bus) == 28 &&
              offsetof(DcvsV3, set_sleep) == 76);

}  // namespace hexatile::device::skel
