#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "sim/units/os.h"

// One driver buffer, as a sparse file that the host and the simulated DSPs all map.
//
// The host's view doubles as DRAM for every line that the DSP has not written, so weights exist once. A
// checksum taken at each of the host's flushes tells whether it has written since. What the DSP writes
// goes to a second plane, and reaches the host's view when the host invalidates it.
namespace hexatile::platform::model {

enum class Sharing : uint32_t {
  kCoherent,      // no cache is modelled
  kUncachedHost,  // only the DSP's is
  kCachedHost,
};

class Dram {
 public:
  static constexpr uint32_t kLinesPerGroup = 256;

  struct Line {
    uint16_t checksum;     // of the host's view, when that was last in step
    uint8_t version;       // counts writes to DRAM, so that a cache can tell that its copy is stale
    uint8_t newer : 1;     // DRAM is in the second plane
    uint8_t poisoned : 1;  // and the host's view has been overwritten, so that a stale read shows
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
      // Nobody who is alive holds it for seconds.
      for (uint32_t naps = 0; naps < 50'000; ++naps) {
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
  std::byte* second_plane(uint32_t line) const { return host_view(line) + plane_bytes_; }
  // What DRAM holds.
  std::byte* content(uint32_t line) const {
    return lines()[line].newer ? second_plane(line) : host_view(line);
  }

  Header& header() const { return *reinterpret_cast<Header*>(file_ + 2 * plane_bytes_); }
  Line* lines() const { return reinterpret_cast<Line*>(file_ + 2 * plane_bytes_ + kVectorBytes); }
  // Set for each group of lines that may hold a newer one that is not yet poisoned.
  uint8_t* written_groups() const {
    return reinterpret_cast<uint8_t*>(lines() + plane_bytes_ / kVectorBytes);
  }

  // Of the host's view. Zeros give 0, like a fresh line's record.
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

}  // namespace hexatile::platform::model
