// The host's end of dspqueue.
#include <algorithm>
#include <chrono>
#include <span>
#include <thread>
#include <utility>

#include "sim/driver/driver.h"

namespace hexatile::sim {
namespace {

constexpr uint32_t kMaxQueueBytes = 16 * kMiB;
// On real drivers a blocking read sometimes returns "would block".
constexpr uint32_t kReadsPerSpuriousReturn = 16;

struct QueueBuffer {
  uint32_t fd, size, offset, flags;
  uint64_t address;
};
static_assert(sizeof(QueueBuffer) == kPacketBufferBytes);

std::shared_ptr<HostQueue> find_queue(const void* handle) {
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  const auto found = state.queues.find(handle);
  if (found != state.queues.end()) return found->second;
  state.report_violation("a queue that is not open was used");
  return nullptr;
}

int maintain(Driver& state, const HostQueue& queue, std::span<QueueBuffer> buffers, BufferFlag flush,
             BufferFlag invalidate) {
  for (QueueBuffer& buffer : buffers) {
    SharedBuffer* shared = state.buffer_of(static_cast<int>(buffer.fd));
    if (shared == nullptr || queue.session->channel().find_buffer(shared->fd()) == nullptr) return kNoSuchMap;
    if (buffer.size == 0) buffer.size = shared->size();
    if (uint64_t{buffer.offset} + buffer.size > shared->size())
      return state.report_violation("a packet's buffer is out of bounds");
    buffer.address = units::address_of(shared->data() + buffer.offset);
    const uint32_t operations = ((buffer.flags & flush) != 0 ? uint32_t{kHostFlush} : 0) |
                                ((buffer.flags & invalidate) != 0 ? uint32_t{kHostInvalidate} : 0);
    if (const int error = state.maintain(*shared, {buffer.offset, buffer.offset + buffer.size}, operations))
      return error;
  }
  return 0;
}

// Repeats attempt(), under the lock, while it returns kWouldBlock. A time-out of 0 tries once.
template <class Attempt>
int retry(const void* handle, uint32_t timeout_us, Attempt&& attempt) {
  const std::shared_ptr<HostQueue> queue = find_queue(handle);
  if (queue == nullptr) return kBadParameter;
  int result = 0;
  const int waited = queue->session->await(deadline_after(timeout_us), [&] {
    const std::scoped_lock lock(driver().mutex);
    result = queue->closed ? kInterrupted : attempt(*queue);
    return result != kWouldBlock;
  });
  return waited != 0 ? waited : result;
}

bool returns_spuriously(const void* handle) {
  const std::shared_ptr<HostQueue> queue = find_queue(handle);
  const std::scoped_lock lock(driver().mutex);
  return queue != nullptr && ++queue->blocking_reads % kReadsPerSpuriousReturn == 0;
}

std::chrono::milliseconds host_delay() {
  const std::scoped_lock lock(driver().mutex);
  return std::chrono::milliseconds(driver().faults.slow_host_ms);
}

int without_waiting(int result) { return result == kExpired ? kWouldBlock : result; }

}  // namespace

HEXATILE_EXPORT int dspqueue_create(int domain_id, uint32_t flags, uint32_t request_bytes,
                                    uint32_t response_bytes, QueueCallback on_packet, QueueCallback on_error,
                                    void* context, void** handle) noexcept {
  contact_dsp();
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  Domain* domain = state.domain_at(domain_id);
  if (domain == nullptr || flags != 0 || std::max(request_bytes, response_bytes) > kMaxQueueBytes)
    return kBadParameter;
  if (state.faults.queue_error != 0) return static_cast<int>(state.faults.queue_error);
  if (on_packet != nullptr) return state.report_violation("packet callbacks on the host are not simulated");
  if (domain->session == nullptr) return kBadState;
  if (domain->ended) return kUnsupported;
  for (Queue& shared : domain->session->channel().queues) {
    if (shared.id != 0 || load(shared.imported) != 0) continue;
    shared.requests.reset(request_bytes != 0 ? request_bytes : 64 * kKiB);
    shared.responses.reset(response_bytes != 0 ? response_bytes : 16 * kKiB);
    shared.id = ++state.last_id << 32;
    auto queue = std::make_shared<HostQueue>(HostQueue{domain, domain->session, &shared, on_error, context});
    *handle = queue.get();
    state.queues[*handle] = std::move(queue);
    return 0;
  }
  return kNoMemory;
}

HEXATILE_EXPORT int dspqueue_export(void* handle, uint64_t* id) noexcept {
  const std::shared_ptr<HostQueue> queue = find_queue(handle);
  if (queue == nullptr) return kBadParameter;
  *id = queue->shared->id;
  return 0;
}

HEXATILE_EXPORT int dspqueue_close(void* handle) noexcept {
  contact_dsp();
  const std::shared_ptr<HostQueue> queue = find_queue(handle);
  if (queue == nullptr) return kBadParameter;
  Driver& state = driver();
  std::unique_lock lock(state.mutex);
  Domain& domain = *queue->domain;
  // The real driver first asks the DSP whether it still has the queue, unless it knows that the DSP is dead.
  // It learns that on another thread, some time after the death.
  if (domain.ended && !std::exchange(queue->has_noticed_death, true)) return kProcessDied;
  if (!domain.ended && load(queue->shared->imported) != 0) return kBadParameter;
  state.queues.erase(handle);
  queue->closed = true;
  __atomic_store_n(&queue->shared->id, 0, __ATOMIC_RELEASE);
  domain.unanswered = 0;
  ring_doorbell(queue->session->channel().dsp_doorbell);
  ring_doorbell(queue->session->channel().host_doorbell);
  const bool was_last = !state.is_in_use(domain);
  lock.unlock();
  if (was_last) close_domain(domain);
  return 0;
}

HEXATILE_EXPORT int dspqueue_write(void* handle, uint32_t flags, uint32_t buffer_count, QueueBuffer* buffers,
                                   uint32_t bytes, const uint8_t* message, uint32_t timeout_us) noexcept {
  Packet packet{flags, buffer_count, bytes};
  std::this_thread::sleep_for(host_delay());
  return retry(handle, timeout_us, [&](HostQueue& queue) -> int {
    Driver& state = driver();
    PacketRing& ring = queue.shared->requests;
    // A write only stores into shared memory, so it does not notice a dead DSP.
    if (queue.domain->ended) return 0;
    if (!ring.can_ever_hold(packet)) return kBadParameter;
    if (!ring.has_room(packet)) return kWouldBlock;
    std::vector<QueueBuffer> sent(buffers, buffers + buffer_count);
    if (const int error = maintain(state, queue, sent, kFlushSender, kInvalidateSender)) return error;
    packet.time_ns = state.host_ns;
    ring.push(packet, sent.data(), message);
    ++state.totals.packets;
    ++queue.domain->unanswered;
    ring_doorbell(queue.session->channel().dsp_doorbell);
    return 0;
  });
}

HEXATILE_EXPORT int dspqueue_read(void* handle, uint32_t* flags, uint32_t max_buffers, uint32_t* buffer_count,
                                  QueueBuffer* buffers, uint32_t max_bytes, uint32_t* bytes, uint8_t* message,
                                  uint32_t timeout_us) noexcept {
  if (timeout_us != 0 && returns_spuriously(handle)) return kWouldBlock;
  return retry(handle, timeout_us, [&](HostQueue& queue) -> int {
    PacketRing& ring = queue.shared->responses;
    if (ring.empty()) return kWouldBlock;
    const uint32_t count = ring.front().buffer_count;
    driver().host_ns = std::max(driver().host_ns, ring.front().time_ns);
    if (!ring.pop({flags, max_buffers, buffer_count, buffers, max_bytes, bytes, message}))
      return kBufferTooSmall;
    ring_doorbell(queue.session->channel().dsp_doorbell);
    driver().on_answer(*queue.domain);
    return maintain(driver(), queue, {buffers, count}, kFlushRecipient, kInvalidateRecipient);
  });
}

HEXATILE_EXPORT int dspqueue_peek(void* handle, uint32_t* flags, uint32_t* buffer_count, uint32_t* bytes,
                                  uint32_t timeout_us) noexcept {
  return retry(handle, timeout_us, [&](const HostQueue& queue) -> int {
    if (queue.shared->responses.empty()) return kWouldBlock;
    const Packet packet = queue.shared->responses.front();
    if (flags != nullptr) *flags = packet.flags;
    if (buffer_count != nullptr) *buffer_count = packet.buffer_count;
    if (bytes != nullptr) *bytes = packet.message_bytes;
    return 0;
  });
}

HEXATILE_EXPORT int dspqueue_write_noblock(void* handle, uint32_t flags, uint32_t buffer_count,
                                           QueueBuffer* buffers, uint32_t bytes,
                                           const uint8_t* message) noexcept {
  return without_waiting(dspqueue_write(handle, flags, buffer_count, buffers, bytes, message, 0));
}

HEXATILE_EXPORT int dspqueue_read_noblock(void* handle, uint32_t* flags, uint32_t max_buffers,
                                          uint32_t* buffer_count, QueueBuffer* buffers, uint32_t max_bytes,
                                          uint32_t* bytes, uint8_t* message) noexcept {
  return without_waiting(
      dspqueue_read(handle, flags, max_buffers, buffer_count, buffers, max_bytes, bytes, message, 0));
}

}  // namespace hexatile::sim
