// Marshals one FastRPC call.
#include <algorithm>
#include <cstring>

#include "sim/driver/driver.h"

namespace hexatile::sim {
namespace {

Interval range_of(const Call::Buffer& buffer) { return {buffer.offset, buffer.offset + buffer.bytes}; }

Call* take_free_slot(Channel& channel) {
  for (Call& slot : channel.calls) {
    uint32_t expected = Call::kFree;
    if (__atomic_compare_exchange_n(&slot.state, &expected, Call::kTaken, false, __ATOMIC_ACQUIRE,
                                    __ATOMIC_RELAXED)) {
      return &slot;
    }
  }
  return nullptr;
}

// An argument in driver memory is passed in place, with its cache lines maintained. Others are copied.
int pack(Driver& state, Call& slot, const Argument* arguments) {
  size_t used = 0;
  for (uint32_t i = 0; i < buffer_count(slot.scalars); ++i) {
    const auto [data, bytes] = arguments[i];
    if (data == nullptr && bytes != 0)
      return state.report_violation("an argument of a call has a length but no address");
    if (SharedBuffer* shared = bytes != 0 ? state.buffer_at(data, bytes) : nullptr) {
      slot.buffers[i] = {shared->table_entry(),
                         static_cast<uint32_t>(static_cast<std::byte*>(data) - shared->data()),
                         static_cast<uint32_t>(bytes)};
      if (const int error = state.maintain(*shared, range_of(slot.buffers[i]), kHostFlush)) return error;
      continue;
    }
    if (bytes >= slot.copies.size() - used) return kNoMemory;
    slot.buffers[i] = {{}, static_cast<uint32_t>(used), static_cast<uint32_t>(bytes)};
    if (i < input_count(slot.scalars)) {
      std::copy_n(static_cast<const std::byte*>(data), bytes, &slot.copies[used]);
    } else {
      std::fill_n(&slot.copies[used], bytes,
                  std::byte{0xA5});  // the DSP does not see an output's old content
    }
    used += round_up<size_t>(bytes, 8);
  }
  return 0;
}

int unpack(Driver& state, const Call& slot, const Argument* arguments) {
  for (uint32_t i = input_count(slot.scalars); i < buffer_count(slot.scalars); ++i) {
    const Call::Buffer& buffer = slot.buffers[i];
    if (buffer.shared.fd == 0) {
      std::copy_n(&slot.copies[buffer.offset], buffer.bytes, static_cast<std::byte*>(arguments[i].data));
      continue;
    }
    SharedBuffer* shared = state.buffer_of(buffer.shared.fd);
    if (shared == nullptr) return state.report_violation("a buffer was freed during a call that writes it");
    if (const int error = state.maintain(*shared, range_of(buffer), kHostInvalidate)) return error;
  }
  return 0;
}

int run_in(Call& slot, Domain& domain, Session& session, const Argument* arguments) {
  Driver& state = driver();
  {
    const std::scoped_lock lock(state.mutex);
    if (const int error = pack(state, slot, arguments)) return error;
    if (domain.session.get() != &session || domain.ended) return kProcessDied;
    slot.time_ns = state.host_ns;
    ++state.totals.invokes;
    ++domain.unanswered;
  }
  store(slot.state, Call::kPosted);
  ring_doorbell(session.channel().dsp_doorbell);
  if (session.await(units::os::kForever, [&] { return load(slot.state) == Call::kAnswered; }) != 0) {
    return kProcessDied;
  }
  const std::scoped_lock lock(state.mutex);
  state.host_ns = std::max(state.host_ns, slot.time_ns);
  state.on_answer(domain);
  // A call that fails returns no output.
  return slot.result != 0 ? slot.result : unpack(state, slot, arguments);
}

}  // namespace

int call(Domain& domain, const std::shared_ptr<Session>& session, uint64_t& handle, uint32_t scalars,
         const Argument* arguments) {
  if (buffer_count(scalars) > Call::kMaxBuffers) return kUnsupported;
  Call* slot = nullptr;
  if (session->await(units::os::kForever,
                     [&] { return (slot = take_free_slot(session->channel())) != nullptr; }) != 0) {
    return kProcessDied;
  }
  slot->handle = handle;
  slot->scalars = scalars;
  const int result = run_in(*slot, domain, *session, arguments);
  handle = slot->handle;
  store(slot->state, Call::kFree);
  ring_doorbell(session->channel().host_doorbell);
  return result;
}

}  // namespace hexatile::sim
