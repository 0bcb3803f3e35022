#pragma once

#include <array>
#include <cstdint>

namespace hexatile {

// What --sim-fault asks of the simulator; fault_list.cpp explains each field. It has no pointers, so it can
// be copied to a simulated DSP's process.
struct Faults {
  static constexpr uint32_t kNever = UINT32_MAX;

  uint32_t seed = 0;

  // The driver.
  uint32_t no_queue = 0;
  uint32_t queue_error = 0;
  uint32_t silent_queue = 0;
  uint32_t slow_host_ms = 0;
  uint32_t callbacks_only = 0;
  uint32_t no_capabilities = 0;
  uint32_t no_hmx_capability = 0;
  uint32_t no_session_uri = 0;
  uint32_t open_error = 0;
  uint32_t open_limit = kNever;
  uint32_t sessions = 0;
  uint32_t address_space_kib = 0;
  uint32_t buffer_limit_kib = 0;
  std::array<char, 512> missing{};  // symbol names, each followed by a comma

  // The DSP.
  uint32_t refused_power = 0;  // bit N refuses requests of type N
  uint32_t no_hmx = 0;
  uint32_t bad_hmx = 0;
  uint32_t bad_integer_hmx = 0;
  uint32_t bad_dma = 0;
  uint32_t hmx_infinity = 0;
  uint32_t hvx_units = 0;
  uint32_t vtcm_kib = 0;
  uint32_t vtcm_page_kib = 0;
  uint32_t vtcm_reclaim = 0;
  uint32_t vtcm_busy = 0;
  uint32_t vtcm_kept = 0;

  // Crashes and hangs, which happen once for each configuration unless `repeat` is set.
  uint32_t die_after = kNever;
  uint32_t hang_after = kNever;
  uint32_t die_in_command = kNever;
  uint32_t hang_in_command = kNever;
  uint32_t die_in_hmx = 0;
  uint32_t hang_in_hmx = 0;
  uint32_t repeat = 0;
  uint32_t wedge = 0;

  // Sabotage: the DSP ignores a step that correct code takes, so a check must fire.
  uint32_t drop_flush = 0;
  uint32_t drop_invalidate = 0;
  uint32_t drop_host_flush = 0;
  uint32_t drop_host_invalidate = 0;
  uint32_t drop_dma_wait = 0;
  uint32_t drop_power = 0;

  uint32_t coherent = 0;

  constexpr bool lacks(const char* symbol) const {
    for (const char* entry = missing.data(); *entry != 0; ++entry) {
      const char* letter = symbol;
      for (; *letter == *entry; ++entry) ++letter;
      if (*letter == 0 && *entry == ',') return true;
      while (*entry != ',') ++entry;
    }
    return false;
  }
};

}  // namespace hexatile
