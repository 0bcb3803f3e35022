#include "runtime/npu/address_space.h"

#include <algorithm>
#include <vector>

#include "fastrpc/error_codes.h"
#include "runtime/stats.h"

namespace hexatile::runtime::npu {

namespace rpc = wire::rpc;

constexpr uint64_t kMaxAheadShare = 8;

AddressSpace::AddressSpace(Session& session)
    : session_(session), budget_(uint64_t{session.target().hexagon_version >= 75 ? 3200U : 3000U} * kMiB) {}

void AddressSpace::mark_used(Buffers buffers) {
  ++uses_;
  for (const SharedMemory* memory : buffers) slots_[memory->slot()].last_use = uses_;
}

Status AddressSpace::map(const SharedMemory& memory, const Distance& distance) {
  while (!is_mapped(memory)) {
    const uint64_t wanted = shared_bytes_ + bytes_to_share(memory);
    const SharedMemory* victim = choose_victim(distance);
    if (wanted <= budget_ || victim == nullptr) {
      const Result<bool> mapped = try_to_map(memory);
      if (!mapped.ok() || *mapped) return mapped.status();
      budget_ = std::min(budget_, wanted - 1);
    }
    if (victim == nullptr) {
      return session_.fail(
          Status::error("the DSP cannot map the {} KiB of buffers that one op needs at once", wanted / kKiB));
    }
    if (Status unmapped = unmap(*victim); !unmapped.ok()) return unmapped;
  }
  return {};
}

Status AddressSpace::unmap(const SharedMemory& memory) {
  if (slots_[memory.slot()].shared == nullptr) return {};
  Status status = request_unmap(memory);
  if (status.ok()) status = session_.wait();
  const Status unshared = status.ok() ? unshare(memory) : status;
  slots_[memory.slot()] = {};
  return unshared;
}

Status AddressSpace::send_and_prepare(const rpc::Request& batch, Buffers buffers, const Distance& distance) {
  uint64_t wanted = shared_bytes_;
  for (const SharedMemory* memory : buffers) wanted += bytes_to_share(*memory);
  // Evicting early leaves fewer buffers mapped, so it is done only for a small part of the address space.
  if (wanted > budget_ && wanted - shared_bytes_ > budget_ / kMaxAheadShare) return session_.send(batch);
  std::vector<const SharedMemory*> victims;
  const auto unless_chosen = [&](uint32_t slot) {
    return std::ranges::count(victims, slots_[slot].shared) != 0 ? 0 : distance(slot);
  };
  while (wanted > budget_) {
    const SharedMemory* victim = choose_victim(unless_chosen);
    if (victim == nullptr) return session_.send(batch);
    victims.push_back(victim);
    wanted -= victim->size();
  }

  for (const SharedMemory* victim : victims) {
    if (Status requested = request_unmap(*victim); !requested.ok()) return requested;
  }
  if (Status sent = session_.send(batch); !sent.ok()) return sent;
  if (Status requested = session_.wait(1); !requested.ok()) return requested;
  for (const SharedMemory* victim : victims) {
    if (Status unshared = unshare(*victim); !unshared.ok()) return unshared;
  }
  // If sharing is refused here, map() tries again and evicts more.
  for (const SharedMemory* memory : buffers) {
    const uint64_t bytes = bytes_to_share(*memory);
    const Result<bool> shared = share(*memory);
    if (!shared.ok()) return shared.status();
    if (*shared) stats::add("npu.mapped_ahead_bytes", bytes);
  }
  return {};
}

uint64_t AddressSpace::bytes_to_share(const SharedMemory& memory) const {
  return slots_[memory.slot()].shared == nullptr ? memory.size() : 0;
}

const SharedMemory* AddressSpace::choose_victim(const Distance& distance) const {
  const Slot* last = nullptr;
  uint32_t furthest = 0;
  for (const Slot& slot : slots_) {
    const uint32_t away = slot.shared != nullptr ? distance(slot.shared->slot()) : 0;
    if (away == 0 || away < furthest || (away == furthest && slot.last_use >= last->last_use)) continue;
    furthest = away;
    last = &slot;
  }
  return last != nullptr ? last->shared : nullptr;
}

Result<bool> AddressSpace::share(const SharedMemory& memory) {
  if (bytes_to_share(memory) == 0) return true;
  if (Status idle = session_.wait_for_driver(); !idle.ok()) return idle;
  const int error = session_.process().share(memory);
  if (error == kExpired) return session_.fail(Status::error("the DSP hung while mapping a buffer"));
  if (error != 0) {
    // The driver gives the same code for a dead DSP as for a full address space.
    const Result<bool> answered = session_.try_request({.kind = rpc::Kind::kPing});
    return answered.ok() ? Result<bool>(false) : answered;
  }
  slots_[memory.slot()].shared = &memory;
  shared_bytes_ += memory.size();
  return true;
}

// False if the driver or the DSP has no room for the mapping.
Result<bool> AddressSpace::try_to_map(const SharedMemory& memory) {
  if (Result<bool> shared = share(memory); !shared.ok() || !*shared) return shared;
  Result<bool> mapped = session_.try_request(
      {.kind = rpc::Kind::kMap, .buffer = memory.slot(), .fd = memory.fd(), .bytes = memory.size()});
  if (!mapped.ok()) return mapped;
  if (!*mapped) {
    if (Status unshared = unshare(memory); !unshared.ok()) return unshared;
    return false;
  }
  slots_[memory.slot()].is_mapped = true;
  stats::add("npu.mapped_bytes", memory.size());
  return true;
}

// Asks the DSP to unmap the buffer, without waiting for the reply.
Status AddressSpace::request_unmap(const SharedMemory& memory) {
  if (!std::exchange(slots_[memory.slot()].is_mapped, false)) return {};
  return session_.send({.kind = rpc::Kind::kUnmap, .buffer = memory.slot()});
}

Status AddressSpace::unshare(const SharedMemory& memory) {
  slots_[memory.slot()].shared = nullptr;
  shared_bytes_ -= memory.size();
  if (Status idle = session_.wait_for_driver(); !idle.ok()) return idle;
  const int error = session_.process().unshare(memory);
  return error == 0 ? Status()
                    : session_.fail(Status::error("cannot unmap a buffer: {}", describe_error(error)));
}

}  // namespace hexatile::runtime::npu
