#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "runtime/npu/session.h"

namespace hexatile::runtime::npu {

// Tracks which buffers are mapped in a session's 32-bit address space, and evicts some when more are needed
// than fit. Mapping has two steps: the host shares the buffer (fastrpc_mmap, the slow step), and then the DSP
// maps it. Requests may be in flight throughout. Any error fails the session.
class AddressSpace {
 public:
  // Commands until this slot's buffer is next used. At 0 it is in use and cannot be evicted.
  using Distance = std::function<uint32_t(uint32_t slot)>;
  using Buffers = std::span<const SharedMemory* const>;

  explicit AddressSpace(Session& session);

  uint64_t budget() const { return budget_; }
  bool is_mapped(const SharedMemory& memory) const { return slots_[memory.slot()].is_mapped; }
  // Among buffers at the same distance, the least recently used is evicted first.
  void mark_used(Buffers buffers);

  // Evicts the buffers with the greatest distance until this one fits.
  Status map(const SharedMemory& memory, const Distance& distance);
  Status unmap(const SharedMemory& memory);

  // Sends `batch`, and while the DSP runs it, makes room for `buffers` and shares them.
  Status send_and_prepare(const wire::rpc::Request& batch, Buffers buffers, const Distance& distance);

 private:
  struct Slot {
    const SharedMemory* shared = nullptr;
    bool is_mapped = false;
    uint64_t last_use = 0;
  };

  Result<bool> share(const SharedMemory& memory);
  Result<bool> try_to_map(const SharedMemory& memory);
  Status request_unmap(const SharedMemory& memory);
  Status unshare(const SharedMemory& memory);
  uint64_t bytes_to_share(const SharedMemory& memory) const;
  const SharedMemory* choose_victim(const Distance& distance) const;

  Session& session_;
  std::array<Slot, wire::rpc::kBufferSlots> slots_{};
  uint64_t shared_bytes_ = 0;
  uint64_t budget_;  // shrinks when the system refuses a mapping within it
  uint64_t uses_ = 0;
};

}  // namespace hexatile::runtime::npu
