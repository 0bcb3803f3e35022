#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "sim/units/os.h"

// One driver buffer, as a sparse file that the host and the simulated DSPs all map.
//
// The host's view doubles as DRAM for every line that the DSP has not written, so weights exist once. A
// checksum taken at each of the host's flushes tells whether it has written since. What the DSP writes
// goes to a second copy, the DSP plane, and reaches the host's view when the host invalidates it.
namespace hexatile::sim::units {

enum class Sharing : uint32_t {
  kCoherent,      // no cache is modelled
  kUncachedHost,  // only the DSP's is
  kCachedHost,
};

class Dram {
 public:
  static constexpr uint32_t kLinesPerGroup = 256;

  struct Line {
    uint16_t checksum;         // of the host's view at its last flush or invalidate
    uint8_t version;           // counts writes to DRAM, so that a cache can tell that its copy is stale
    uint8_t in_dsp_plane : 1;  // DRAM's content is in the DSP plane
    uint8_t poisoned : 1;      // the host's stale view holds poison, so that reading it shows
    uint8_t dirty_on_dsp : 1;
  };

  struct Header {
    uint32_t lock;
    uint32_t dirty_lines;
    uint32_t any_group_written;
  };

  // Held around every use of the lines. The word names its owner, so that a dead DSP's lock can be freed.
  class Lock {
   public:
    static constexpr uint32_t kHost = 1;

    Lock(const Dram& dram, uint32_t owner) : word_(&dram.header().lock) {
      // After seconds, assume that the holder has died.
      for (uint32_t attempts = 0; attempts < 50'000; ++attempts) {
        uint32_t holder = 0;
        if (__atomic_compare_exchange_n(word_, &holder, owner, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
          return;
        os::wait(word_, holder, 50);
      }
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() { __atomic_store_n(word_, 0, __ATOMIC_RELEASE); }

    static void free_from(const Dram& dram, uint32_t owner) {
      __atomic_compare_exchange_n(&dram.header().lock, &owner, 0, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    }

   private:
    uint32_t* word_;
  };

  Dram() = default;
  Dram(std::byte* file, uint32_t bytes) : file_(file), plane_bytes_(plane_bytes(bytes)) {}

  // Each plane ends in a page that is not used, and serves as a guard.
  static constexpr uint64_t plane_bytes(uint32_t bytes) {
    return round_up<uint64_t>(bytes, os::kPageBytes) + os::kPageBytes;
  }
  static constexpr uint64_t file_bytes(uint32_t bytes) { return 3 * plane_bytes(bytes); }

  std::byte* file() const { return file_; }
  std::byte* host_view(uint32_t line) const { return file_ + size_t{line} * kVectorBytes; }
  std::byte* dsp_plane(uint32_t line) const { return host_view(line) + plane_bytes_; }
  // What DRAM holds.
  std::byte* content(uint32_t line) const {
    return lines()[line].in_dsp_plane ? dsp_plane(line) : host_view(line);
  }

  Header& header() const { return *reinterpret_cast<Header*>(file_ + 2 * plane_bytes_); }
  Line* lines() const { return reinterpret_cast<Line*>(file_ + 2 * plane_bytes_ + kVectorBytes); }
  // Set for each group of lines that may hold one that the DSP wrote and that is not yet poisoned.
  uint8_t* written_groups() const {
    return reinterpret_cast<uint8_t*>(lines() + plane_bytes_ / kVectorBytes);
  }

  // A line's checksum in the host's view. All zeros give 0, which is what a new Line holds.
  uint16_t checksum(uint32_t line) const {
    const auto* words = reinterpret_cast<const uint64_t*>(host_view(line));
    uint64_t sum = 0;
#pragma GCC unroll 16
    for (uint32_t i = 0; i < kVectorBytes / 8; ++i) sum += words[i] * (0x9E3779B97F4A7C15 * (2 * i * i + 1));
    return static_cast<uint16_t>(((sum ^ sum >> 32) * 0xBF58476D1CE4E5B9) >> 48);
  }

 private:
  std::byte* file_ = nullptr;
  size_t plane_bytes_ = 0;
};

}  // namespace hexatile::sim::units
