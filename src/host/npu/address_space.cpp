#include "host/npu/address_space.h"

#include <algorithm>

#include "host/npu/error_codes.h"
#include "host/stats.h"

namespace hexatile::host::npu {

namespace rpc = wire::rpc;

AddressSpace::AddressSpace(Session& session)
    : session_(session), budget_(uint64_t{session.target().hexagon_version >= 75 ? 3200U : 3000U} * kMiB) {}

Status AddressSpace::map(const SharedMemory& memory, const Distance& distance) {
  while (!holds(memory)) {
    const uint64_t wanted = mapped_bytes_ + memory.size();
    const SharedMemory* victim = needed_last(distance);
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

const SharedMemory* AddressSpace::needed_last(const Distance& distance) const {
  const SharedMemory* last = nullptr;
  uint32_t furthest = 0;
  for (const SharedMemory* memory : mapped_) {
    const uint32_t away = memory != nullptr ? distance(memory->slot()) : 0;
    if (away <= furthest) continue;
    furthest = away;
    last = memory;
  }
  return last;
}

// Either side may be the one that is full.
Result<bool> AddressSpace::try_to_map(const SharedMemory& memory) {
  const int error = session_.process().share(memory);
  if (error == kExpired || means_process_is_gone(error)) {
    return session_.fail(Status::error("the DSP stopped while mapping a buffer: {}", describe_error(error)));
  }
  if (error != 0) return false;
  const Status sent = session_.send(
      {.kind = rpc::Kind::kMap, .buffer = memory.slot(), .fd = memory.fd(), .bytes = memory.size()});
  if (!sent.ok()) return sent;
  const Result<rpc::Reply> reply = session_.drain();
  if (!reply.ok()) return reply.status();
  if (!reply->outcome.ok()) {
    session_.process().unshare(memory);
    return false;
  }
  mapped_[memory.slot()] = &memory;
  mapped_bytes_ += memory.size();
  stats::add("npu.mapped_bytes", memory.size());
  return true;
}

Status AddressSpace::unmap(const SharedMemory& memory) {
  if (!holds(memory)) return {};
  mapped_[memory.slot()] = nullptr;
  mapped_bytes_ -= memory.size();
  if (Status sent = session_.send({.kind = rpc::Kind::kUnmap, .buffer = memory.slot()}); !sent.ok())
    return sent;
  const Result<rpc::Reply> reply = session_.drain();
  if (!reply.ok()) return reply.status();
  stats::add(reply->counters, true);
  const int error = session_.process().unshare(memory);
  return error == 0 ? Status()
                    : session_.fail(Status::error("cannot unmap a buffer: {}", describe_error(error)));
}

}  // namespace hexatile::host::npu
