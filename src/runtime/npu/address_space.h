#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "runtime/npu/session.h"

namespace hexatile::runtime::npu {

// The windows, whole allocations of the driver's, that have an address in a session's 32 bits. When more are
// needed than fit, they take turns. A window is first shared, which is the host's work and the costly part,
// and then mapped by the DSP. Requests may be in flight throughout. An error fails the session.
class AddressSpace {
 public:
  // How far off the next use of the window in a slot is. One at 0 must stay.
  using Distance = std::function<uint32_t(uint32_t slot)>;
  using Windows = std::span<const SharedMemory* const>;

  explicit AddressSpace(Session& session);

  uint64_t budget() const { return budget_; }
  bool holds(const SharedMemory& memory) const { return slots_[memory.slot()].is_mapped; }
  // Of windows that are equally far off, the one that has lain idle longest goes first.
  void note_use(Windows windows);

  // Makes room by unmapping what is needed last.
  Status map(const SharedMemory& memory, const Distance& distance);
  Status unmap(const SharedMemory& memory);

  // Sends `batch`, and while the DSP runs it, makes room for the windows and shares them.
  Status send_and_prepare(const wire::rpc::Request& batch, Windows windows, const Distance& distance);

 private:
  struct Slot {
    const SharedMemory* shared = nullptr;
    bool is_mapped = false;
    uint64_t last_use = 0;
  };

  Result<bool> share(const SharedMemory& memory);
  Result<bool> try_to_map(const SharedMemory& memory);
  Status withdraw(const SharedMemory& memory);
  Status unshare(const SharedMemory& memory);
  uint64_t bytes_to_share(const SharedMemory& memory) const;
  const SharedMemory* needed_last(const Distance& distance) const;

  Session& session_;
  std::array<Slot, wire::rpc::kBufferSlots> slots_{};
  uint64_t shared_bytes_ = 0;
  uint64_t budget_;  // shrinks when the system refuses a mapping within it
  uint64_t uses_ = 0;
};

}  // namespace hexatile::runtime::npu
