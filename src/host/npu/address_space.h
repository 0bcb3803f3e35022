#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "host/npu/session.h"

namespace hexatile::host::npu {

// The buffers that have an address in a session's 32 bits. When more are needed than fit, whole buffers
// take turns.
class AddressSpace {
 public:
  // How far off the next use of the buffer in a slot is. One at 0 must stay.
  using Distance = std::function<uint32_t(uint32_t slot)>;

  explicit AddressSpace(Session& session);

  bool holds(const SharedMemory& memory) const { return mapped_[memory.slot()] == &memory; }

  // Makes room by unmapping what is needed last. No request may be in flight. An error fails the session.
  Status map(const SharedMemory& memory, const Distance& distance);
  Status unmap(const SharedMemory& memory);

 private:
  Result<bool> try_to_map(const SharedMemory& memory);
  const SharedMemory* needed_last(const Distance& distance) const;

  Session& session_;
  std::array<const SharedMemory*, wire::rpc::kBufferSlots> mapped_{};
  uint64_t mapped_bytes_ = 0;
  uint64_t budget_;  // shrinks when the system refuses a mapping within it
};

}  // namespace hexatile::host::npu
