#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "sim/channel.h"

namespace hexatile::sim {

// What rpcmem allocates, with the host's side of the cache model: see sim/units/dram.h.
class SharedBuffer {
 public:
  // Null if the system has no room.
  static std::unique_ptr<SharedBuffer> allocate(uint32_t bytes, units::Sharing sharing);
  SharedBuffer(int fd, std::byte* file, uint32_t bytes, units::Sharing sharing);
  SharedBuffer(const SharedBuffer&) = delete;
  SharedBuffer& operator=(const SharedBuffer&) = delete;
  ~SharedBuffer();

  int fd() const { return fd_; }
  std::byte* data() const { return dram_.file(); }
  uint32_t size() const { return bytes_; }
  BufferEntry table_entry() const {
    return {.fd = fd_, .bytes = bytes_, .buffer_bytes = bytes_, .sharing = sharing_};
  }

  // Each covers every line that the range touches, and returns the rule that was broken, if any.
  std::string flush(Interval bytes);
  // While the DSP is idle, a line that is still dirty in its cache is a violation.
  std::string invalidate(Interval bytes, bool dsp_is_idle);

  // Call when the host learns that the DSP did work. Fills the host's stale lines with a poison value.
  void poison_stale_lines();
  // Drops the dirty lines of a session that has ended.
  void drop_dirty_lines(uint32_t lock_owner);

 private:
  template <class Visit>
  std::string for_each_line(Interval bytes, Visit&& visit);
  const char* flush_line(uint32_t index);

  int fd_;
  uint32_t bytes_;
  units::Sharing sharing_;
  units::Dram dram_;
};

}  // namespace hexatile::sim
