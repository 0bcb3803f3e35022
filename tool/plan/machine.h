#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/settings.h"
#include "tool/detect/hardware.h"

namespace hexatile::tool::plan {

enum class Engine : uint8_t { kNpu, kCpu, kGpu };

// The device that a plan is for.
struct Machine {
  std::string chip;  // empty if unknown
  std::string title;
  Engine engine = Engine::kCpu;
  std::string why_no_npu;
  uint64_t ram_bytes = 0;
  uint64_t budget_bytes = 0;         // what a model may take without starving the system
  bool is_present = false;           // this is the running device, so the budget is from its free memory
  uint64_t address_space_bytes = 0;  // of one session
  uint64_t window_bytes = 0;         // the size of each NPU buffer
  uint32_t max_sessions = 1;
  uint32_t chosen_sessions = 0;  // 0 leaves the choice to the plan
  Figure dram_mb_per_s{};        // 0 if unknown
  Figure dma_mb_per_s{};

  // Sets the budget of a device with this much RAM and an ordinary system running.
  void assume_ram(uint64_t bytes);
};

Machine machine_of(const detect::Hardware& hardware, const Settings& settings = {});

// Takes a simulator's profile or any name in the chip table. The RAM is assumed to be 12 GiB.
Result<Machine> named_machine(std::string_view chip, const Settings& settings = {});

// The RAM that a device needs for this budget, in whole GiB.
uint64_t ram_for(uint64_t budget_bytes);

// "12G", "12 GB", "7.5GiB" or "512M". Units are binary, as RAM is sold, and a bare number is GiB.
Result<uint64_t> parse_ram(std::string_view text);

}  // namespace hexatile::tool::plan
