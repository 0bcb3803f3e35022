#include "sim/units/cache.h"

#include <array>
#include <bit>

#include "platform/platform.h"
#include "sim/clock/caches.h"
#include "sim/units/machine.h"
#include "sim/units/vtcm.h"

namespace hexatile::sim::units::cache {
namespace {

constexpr uint32_t kPages = 65536;
constexpr uint32_t kLinesPerPage = os::kPageBytes / kVectorBytes;
// Past this many pages, emptying the cache also gives its memory back to the host.
constexpr uint32_t kMinPagesToFree = 512;

constexpr uint32_t kHostPrefetchBytes = 2048;

enum class State : uint8_t { kAbsent, kClean, kDirty };
struct Tag {
  State state;
  uint8_t version;
};

std::array<Tag, size_t{kPages} * kLinesPerPage> tags;  // by address
std::array<uint64_t, kPages / 64> occupied_pages;

// One line of a mapping. Hold the mapping's lock to change it.
class Line {
 public:
  Line(const Mapping& mapping, uintptr_t address)
      : mapping_(mapping),
        address_(address),
        index_(mapping.offset_of(address) / kVectorBytes),
        tag_(tags[address / kVectorBytes]),
        shared_(mapping.dram.lines()[index_]) {}

  State state() const { return tag_.state; }
  bool stale() const { return tag_.version != shared_.version; }
  const std::byte* dram() const { return mapping_.dram.content(index_); }

  [[noreturn]] void fail_with(const char* problem) const {
    fail("{} (buffer {}, offset {})", {problem, mapping_.fd, index_ * kVectorBytes});
  }

  void require_host_flushed() const {
    if (mapping_.sharing == Sharing::kCachedHost && mapping_.dram.checksum(index_) != shared_.checksum) {
      fail_with("unflushed cache line: the DSP uses a line that the host wrote and has not flushed");
    }
  }

  void fill() {
    __builtin_memcpy(pointer_to(address_), dram(), kVectorBytes);
    tag_ = {State::kClean, shared_.version};
    const uintptr_t page = address_ / os::kPageBytes;
    occupied_pages[page / 64] |= uint64_t{1} << page % 64;
  }

  void set_state(State state) {
    const bool dirty = state == State::kDirty;
    if (dirty != (tag_.state == State::kDirty)) {
      shared_.dirty_on_dsp = dirty;
      mapping_.dram.header().dirty_lines += dirty ? 1 : -1;
    }
    tag_.state = state;
  }

  void store_to_dram(uint32_t offset, const std::byte* source, uint32_t bytes) {
    const Dram& dram = mapping_.dram;
    if (mapping_.sharing == Sharing::kCachedHost && !shared_.in_dsp_plane) {
      if (bytes != kVectorBytes)
        __builtin_memcpy(dram.dsp_plane(index_), dram.host_view(index_), kVectorBytes);
      shared_.in_dsp_plane = 1;
      dram.written_groups()[index_ / Dram::kLinesPerGroup] = 1;
      dram.header().any_group_written = 1;
    }
    __builtin_memcpy(dram.content(index_) + offset, source, bytes);
    ++shared_.version;
  }

  void write_back() {
    if (stale()) fail_with("a dirty cache line was written back over data that the host wrote meanwhile");
    store_to_dram(0, pointer_to(address_), kVectorBytes);
    set_state(State::kClean);
    tag_.version = shared_.version;
  }

  void maintain(uint32_t maintenance) {
    if (state() == State::kDirty && (maintenance & kFlush) != 0) {
      if (setup.faults.drop_flush != 0) return;
      write_back();
    }
    if ((maintenance & kInvalidate) != 0 && setup.faults.drop_invalidate == 0) set_state(State::kAbsent);
  }

 private:
  const Mapping& mapping_;
  uintptr_t address_;
  uint32_t index_;
  Tag& tag_;
  Dram::Line& shared_;
};

// Calls visit(Line, offset in the line, offset in the range, bytes), under the lock.
template <class Visit>
void for_each_line(const Mapping& mapping, uintptr_t address, uint32_t bytes, Visit&& visit) {
  const Dram::Lock lock(mapping.dram, setup.lock_owner);
  for (uint32_t done = 0; done < bytes;) {
    const uint32_t offset = (address + done) % kVectorBytes;
    const uint32_t chunk = bytes - done < kVectorBytes - offset ? bytes - done : kVectorBytes - offset;
    visit(Line(mapping, address + done - offset), offset, done, chunk);
    done += chunk;
  }
}

bool is_occupied(uintptr_t page) { return (occupied_pages[page / 64] >> page % 64 & 1) != 0; }

template <class Visit>
void for_each_cached_line(const Mapping& mapping, uintptr_t begin, uintptr_t end, Visit&& visit) {
  const Dram::Lock lock(mapping.dram, setup.lock_owner);
  for (uintptr_t address = round_down<uintptr_t>(begin, kVectorBytes); address < end;
       address += kVectorBytes) {
    if (!is_occupied(address / os::kPageBytes)) {
      address |= os::kPageBytes - kVectorBytes;
    } else if (tags[address / kVectorBytes].state != State::kAbsent) {
      visit(Line(mapping, address));
    }
  }
}

template <class Visit>
void for_each_occupied_page(Visit&& visit) {
  for (uint32_t word = 0; word < occupied_pages.size(); ++word) {
    for (uint64_t bits = occupied_pages[word]; bits != 0; bits &= bits - 1) {
      const uintptr_t address = (uintptr_t{word} * 64 + std::countr_zero(bits)) * os::kPageBytes;
      const Mapping* mapping = find_mapping(address);
      if (mapping == nullptr || !mapping->has_cache()) continue;
      const uint32_t left = mapping->bytes - mapping->offset_of(address);
      visit(*mapping, address, left < os::kPageBytes ? left : os::kPageBytes);
    }
  }
}

}  // namespace

void touch(const Mapping& mapping, uintptr_t address, uint32_t bytes, Access access) {
  if (!mapping.has_cache()) return;
  const State enough = access == Access::kRead ? State::kClean : State::kDirty;
  if (address % kVectorBytes + bytes <= kVectorBytes) {
    const Line line(mapping, address);
    if (line.state() >= enough && !line.stale()) return;
  }
  for_each_line(mapping, address, bytes, [&](Line line, uint32_t, uint32_t, uint32_t) {
    if (line.state() == State::kAbsent) {
      line.require_host_flushed();
      line.fill();
      if (access == Access::kRead) report->counters.cache_read_bytes += kVectorBytes;
    } else if (line.stale()) {
      line.fail_with(
          "stale cache line: DMA or the host wrote it after the DSP cached it, and it was not invalidated");
    }
    if (access == Access::kWrite) line.set_state(State::kDirty);
  });
}

void prefetch(const Mapping& mapping, uintptr_t address, uint32_t bytes) {
  if (!mapping.has_cache()) return;
  for_each_line(mapping, address, bytes, [&](Line line, uint32_t, uint32_t, uint32_t) {
    if (line.state() != State::kAbsent) return;
    line.fill();
    report->counters.cache_read_bytes += kVectorBytes;
  });
}

void read_bypassing(const Mapping& mapping, uintptr_t address, uint32_t bytes, std::byte* destination) {
  for_each_line(mapping, address, bytes, [&](Line line, uint32_t offset, uint32_t done, uint32_t chunk) {
    if (is_occupied((address + done) / os::kPageBytes) && line.state() == State::kDirty) {
      line.fail_with("unflushed cache line: bypassing DMA reads a line that is dirty in the DSP's cache");
    }
    // The host's own prefetcher stops at the end of each of its pages.
    __builtin_prefetch(line.dram() + kHostPrefetchBytes);
    __builtin_prefetch(line.dram() + kHostPrefetchBytes + kVectorBytes / 2);
    line.require_host_flushed();
    if (chunk == kVectorBytes) {
      __builtin_memcpy(destination + done, line.dram(), kVectorBytes);
    } else {
      __builtin_memcpy(destination + done, line.dram() + offset, chunk);
    }
  });
}

void write_bypassing(const Mapping& mapping, uintptr_t address, uint32_t bytes, const std::byte* source) {
  for_each_line(mapping, address, bytes, [&](Line line, uint32_t offset, uint32_t done, uint32_t chunk) {
    if (line.state() == State::kDirty) {
      line.fail_with("unflushed cache line: bypassing DMA writes a line that is dirty in the DSP's cache");
    }
    line.require_host_flushed();
    line.store_to_dram(offset, source + done, chunk);
  });
}

void maintain(uintptr_t address, uint32_t bytes, uint32_t maintenance) {
  clock::maintain(address, bytes, (maintenance & kFlush) != 0, (maintenance & kInvalidate) != 0);
  if (!in_mapping_space(address)) return vtcm::reject_overrun("a cache operation", address, bytes);
  const Mapping* mapping = find_mapping(address, bytes);
  if (mapping == nullptr)
    fail("a cache operation covers {} bytes at {}, which are unmapped", {bytes, pointer_to(address)});
  report->counters.flushed_bytes += bytes;
  if (!mapping->has_cache()) return;
  for_each_cached_line(*mapping, address, address + bytes, [&](Line line) { line.maintain(maintenance); });
}

// The instruction reaches the whole L2 line, but is counted as the smallest line that L1 might have.
void maintain_line(uintptr_t address, uint32_t maintenance) {
  constexpr uint32_t kL1LineBytes = 32;
  maintain(round_down<uintptr_t>(address, kL1LineBytes), kL1LineBytes, maintenance);
}

void maintain_all(uint32_t maintenance) {
  clock::maintain_all((maintenance & kInvalidate) != 0);
  report->counters.flushed_bytes += platform::kCacheBytes;
  uint32_t pages = 0;
  for_each_occupied_page([&](const Mapping& mapping, uintptr_t address, uint32_t bytes) {
    for_each_cached_line(mapping, address, address + bytes, [&](Line line) { line.maintain(maintenance); });
    ++pages;
  });
  if ((maintenance & kInvalidate) == 0 || setup.faults.drop_flush != 0 || setup.faults.drop_invalidate != 0)
    return;
  if (pages > kMinPagesToFree) {
    for_each_occupied_page(
        [](const Mapping&, uintptr_t address, uint32_t bytes) { os::commit(pointer_to(address), bytes); });
  }
  occupied_pages = {};
}

void evict_at_random() {
  for_each_occupied_page([](const Mapping& mapping, uintptr_t address, uint32_t bytes) {
    for_each_cached_line(mapping, address, address + bytes, [](Line line) {
      if (random_below(2) == 0) line.maintain(kFlush);
    });
  });
}

void drop_mapping(const Mapping& mapping) {
  const uintptr_t begin = address_of(mapping.data);
  for_each_cached_line(mapping, begin, begin + mapping.bytes, [](Line line) {
    if (line.state() == State::kDirty)
      line.fail_with("unflushed cache line: a buffer was unmapped with a dirty line");
    line.set_state(State::kAbsent);
  });
}

}  // namespace hexatile::sim::units::cache
