#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// Each chip's units and rates, for planning and for modelled times. A real device's units are queried.
namespace hexatile {

enum class Basis : uint8_t {
  kPublished,  // by the vendor, or measured by a third party on this chip
  kAssumed,    // unknown: taken from the nearest relative
};

struct Figure {
  uint32_t value;
  Basis basis;

  constexpr bool known() const { return basis == Basis::kPublished; }
};

// HMX's cycles for one 32x32x32 product, and for converting and storing one tile of results.
struct HmxCycles {
  double fp16;
  double int8;
  double int8_deep;  // with 64 columns of weights in one instruction
  double read_out;
  Basis basis;
};

inline constexpr uint32_t kMacsPerHmxProduct = 32 * 32 * 32;

// From the host to the DSP and back, on any chip: the middle of the published 83 to 348. Its source is
// RATES in sim/clock/costs.h.
inline constexpr double kRoundTripMicroseconds = 215;

struct Chip {
  std::string_view name;
  std::string_view title;
  uint32_t version;  // 73 is v73
  Figure hvx_units;
  Figure vtcm_mib;
  Figure clock_mhz;
  Figure dram_mb_per_s;       // the SoC's ceiling
  Figure dma_mb_per_s;        // with four or more DMA queues
  Figure dma_queue_mb_per_s;  // with one
  HmxCycles hmx;
  uint32_t address_space_mib;  // for the mappings of one session
  uint32_t buffer_limit_mib;
  uint32_t sessions;
  // The CPU's, from llama.cpp's published decode and prefill speeds on Qwen3-4B in Q4_0.
  Figure cpu_mb_per_s;
  Figure cpu_gmac_per_s;

  Figure hmx_gmac_per_s{static_cast<uint32_t>(kMacsPerHmxProduct / hmx.fp16 * clock_mhz.value / 1000),
                        clock_mhz.known() ? hmx.basis : Basis::kAssumed};  // FP16
};

namespace chip_table {

constexpr Figure known(uint32_t value) { return {value, Basis::kPublished}; }
constexpr Figure guess(uint32_t value) { return {value, Basis::kAssumed}; }
constexpr HmxCycles guess(HmxCycles cycles, double slowdown = 1) {
  return {cycles.fp16 * slowdown, cycles.int8 * slowdown, cycles.int8_deep * slowdown, cycles.read_out,
          Basis::kAssumed};
}

// The clock's costs.h names the source of each published rate.
inline constexpr HmxCycles kHmxV73{15.60, 2.90, 1.96, 17, Basis::kPublished};
inline constexpr HmxCycles kHmxV79{7.79, 3.34, 2.07, 13.4, Basis::kPublished};

// clang-format off
inline constexpr std::array kChips{
  //    name        title                           v   HVX       VTCM       MHz          DRAM            DMA            one queue     HMX                  space buffer sessions CPU MB/s  CPU GMAC/s
  Chip{"sm8550",   "Snapdragon 8 Gen 2",           73, known(4), known(8),  known(1400), known(67200),   known(46000),  known(46000), kHmxV73,             3000, 1024, 1, guess(38000), guess(250)},
  Chip{"sm8635",   "Snapdragon 8s Gen 3",          73, guess(4), known(4),  guess(1400), guess(67200),   known(50000),  known(50000), guess(kHmxV73),      3000, 1024, 1, guess(36000), guess(230)},
  Chip{"sm8650",   "Snapdragon 8 Gen 3",           75, known(4), known(8),  guess(1400), known(76800),   known(60000),  guess(60000), guess(kHmxV79),      3200, 1024, 4, guess(43000), guess(320)},
  Chip{"sm8750",   "Snapdragon 8 Elite",           79, known(6), known(8),  known(2112), known(84800),   known(62000),  guess(36500), kHmxV79,             3200, 1024, 4, known(50600), known(400)},
  Chip{"sm8845",   "Snapdragon 8 Gen 5",           81, known(6), known(8),  guess(2112), guess(76800),   guess(56000),  guess(33000), guess(kHmxV79),      3200, 1024, 4, guess(46000), guess(400)},
  Chip{"sm8850",   "Snapdragon 8 Elite Gen 5",     81, known(8), known(8),  guess(2112), known(84800),   known(56000),  known(33000), guess(kHmxV79),      3200, 1024, 4, guess(50600), guess(480)},
  Chip{"x1e80100", "Snapdragon X Elite",           73, known(4), known(8),  guess(1400), known(135000),  guess(46000),  guess(46000), guess(kHmxV73),      3000, 1024, 2, known(52000), known(620)},
  Chip{"qcs9075",  "Dragonwing IQ-9075",           73, known(4), known(8),  guess(1400), known(76800),   guess(46000),  guess(46000), guess(kHmxV73),      3000, 1024, 2, guess(38000), guess(250)},
  Chip{"qcs6490",  "Dragonwing QCS6490",           68, guess(2), known(2),  guess(1400), guess(25600),   guess(20000),  guess(20000), guess(kHmxV73, 2),   3000, 1024, 1, guess(14000), guess(80)},
  Chip{"sm8475",   "Snapdragon 8+ Gen 1",          69, guess(4), known(8),  known(1500), guess(51200),   guess(35000),  guess(35000), guess(kHmxV73),      3000, 1024, 1, guess(28000), guess(180)},
  Chip{"sm8250",   "Snapdragon 865",               66, guess(4), guess(1),  guess(1400), guess(44000),   guess(20000),  guess(20000), guess(kHmxV73, 2),   3000, 1024, 1, guess(20000), guess(100)},
  Chip{"small",    "an imagined mid-range chip",   73, guess(2), guess(2),  guess(1000), guess(25600),   guess(18000),  guess(18000), guess(kHmxV73, 1.4), 3000, 256,  1, guess(20000), guess(100)},
  Chip{"future",   "an imagined later chip",       85, guess(8), guess(16), guess(2400), guess(152000),  guess(110000), guess(65000), guess(kHmxV79, 0.8), 3200, 1024, 4, guess(70000), guess(900)},
};
// clang-format on

}  // namespace chip_table

using chip_table::kChips;

// Ignores letter case. Null if there is no such profile.
constexpr const Chip* find_chip(std::string_view name) {
  for (const Chip& chip : kChips) {
    bool same = chip.name.size() == name.size();
    for (size_t i = 0; same && i < name.size(); ++i) {
      same = chip.name[i] == (name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
    }
    if (same) return &chip;
  }
  return nullptr;
}

// The first profile of the newest Hexagon version that is no newer than this, or else the table's first.
constexpr const Chip& nearest_chip(uint32_t version) {
  const Chip* nearest = nullptr;
  for (const Chip& chip : kChips) {
    if (chip.version <= version && (nearest == nullptr || chip.version > nearest->version)) nearest = &chip;
  }
  return nearest != nullptr ? *nearest : kChips.front();
}

// "sm8550, sm8635, ..."
inline std::string chip_names() {
  std::string names;
  for (const Chip& chip : kChips) names.append(names.empty() ? "" : ", ").append(chip.name);
  return names;
}

}  // namespace hexatile
