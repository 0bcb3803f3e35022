// The DSP's end of dspqueue.
#include "sim/firmware/firmware.h"
#include "sim/units/cache.h"
#include "sim/units/threads.h"

namespace hexatile::platform {
namespace {

using namespace sim::units;
using namespace sim;
using namespace sim::firmware;

constexpr uint32_t kCallbackStackBytes = 16 * kKiB;

struct Import {
  Queue* queue;  // null once it is closed
  uint64_t id;
  QueueCallback on_packet;
  void* context;
  Thread* caller;  // of on_packet
  bool drained;    // a callback that leaves packets unread is not called again for them

  bool cancelled() const { return queue == nullptr || __atomic_load_n(&queue->id, __ATOMIC_ACQUIRE) != id; }
  bool has_packet() const { return setup.faults.silent_queue == 0 && !queue->requests.empty(); }
};
std::array<Import, Channel::kQueues> imports;

Import& import_at(void* handle, const char* function) {
  require_import(function);
  for (Import& import : imports) {
    if (import.queue == handle && handle != nullptr) return import;
  }
  fail("{} on a queue that is not open", {function});
}

void call_back(void* record) {
  Import& import = *static_cast<Import*>(record);
  while (import.queue != nullptr) {
    if (import.cancelled() || !import.has_packet() || !import.drained) {
      await_host();
      continue;
    }
    import.drained = false;
    import.on_packet(import.queue, 0, import.context);
  }
}

// Returns the buffer's address, or 0 if the DSP has not mapped it.
uintptr_t maintain(const QueueBuffer& buffer, BufferFlag flush, BufferFlag invalidate) {
  const Mapping* mapping = find_mapping_of(static_cast<int32_t>(buffer.fd));
  if (mapping == nullptr) return 0;
  const uintptr_t address = address_of(mapping->data) + buffer.offset;
  const uint32_t maintenance = ((buffer.flags & flush) != 0 ? uint32_t{cache::kFlush} : 0) |
                               ((buffer.flags & invalidate) != 0 ? uint32_t{cache::kInvalidate} : 0);
  if (maintenance != 0)
    cache::maintain(address, buffer.size != 0 ? buffer.size : mapping->bytes, maintenance);
  return address;
}

int take_packet(Import& import, const ReadArguments& out) {
  if (import.cancelled()) return kInterrupted;
  if (!import.has_packet()) return kWouldBlock;
  const Packet packet = import.queue->requests.front();
  const uint32_t count = packet.buffer_count;
  if (!import.queue->requests.pop(out)) return kOnDsp + kBufferTooSmall;
  receive_from_host(packet.time_ns);
  auto* buffers = static_cast<QueueBuffer*>(out.buffers);
  for (uint32_t i = 0; i < count; ++i)
    buffers[i].address = maintain(buffers[i], kFlushRecipient, kInvalidateRecipient);
  if (!import.has_packet()) import.drained = true;
  ring_doorbell(channel->host_doorbell);
  return 0;
}

}  // namespace

int dspqueue_import(uint64_t id, QueueCallback on_packet, QueueCallback /*on_error*/, void* context,
                    void** handle) {
  require_import(__func__);
  if (on_packet == nullptr && setup.faults.callbacks_only != 0) return kOnDsp + kBadParameter;
  for (uint32_t i = 0; i < Channel::kQueues; ++i) {
    Queue& queue = channel->queues[i];
    if (queue.id != id || id == 0 || queue.imported != 0) continue;
    imports[i] = {.queue = &queue, .id = id, .on_packet = on_packet, .context = context, .drained = true};
    if (on_packet != nullptr)
      imports[i].caller = create_thread("dspqueue", kCallbackStackBytes, call_back, &imports[i]);
    store(queue.imported, 1);
    *handle = &queue;
    return 0;
  }
  return kOnDsp + kBadParameter;
}

int dspqueue_close(void* handle) {
  Import& import = import_at(handle, __func__);
  if (import.caller == &running()) fail("a queue was closed from its own callback");
  Queue& queue = *import.queue;
  import.queue = nullptr;
  wake(&channel->dsp_doorbell);
  if (import.caller != nullptr) {
    while (import.caller->state != Thread::State::kExited) block_on(import.caller);
    import.caller->state = Thread::State::kFree;
  }
  store(queue.imported, 0);
  return 0;
}

int dspqueue_read(void* handle, uint32_t* flags, uint32_t max_buffers, uint32_t* buffer_count,
                  QueueBuffer* buffers, uint32_t max_bytes, uint32_t* bytes, uint8_t* message,
                  uint32_t timeout_us) {
  Import& import = import_at(handle, __func__);
  if (import.on_packet != nullptr) fail("a blocking read of a queue that has a packet callback");
  const uint64_t deadline = deadline_after(timeout_us);
  for (;;) {
    const int result =
        take_packet(import, {flags, max_buffers, buffer_count, buffers, max_bytes, bytes, message});
    if (result != kWouldBlock) return result;
    if (!await_host(deadline)) return kOnDsp + kExpired;
  }
}

int dspqueue_read_noblock(void* handle, uint32_t* flags, uint32_t max_buffers, uint32_t* buffer_count,
                          QueueBuffer* buffers, uint32_t max_bytes, uint32_t* bytes, uint8_t* message) {
  return take_packet(import_at(handle, __func__),
                     {flags, max_buffers, buffer_count, buffers, max_bytes, bytes, message});
}

int dspqueue_write(void* handle, uint32_t flags, uint32_t buffer_count, QueueBuffer* buffers, uint32_t bytes,
                   const uint8_t* message, uint32_t timeout_us) {
  const Import& import = import_at(handle, __func__);
  Packet packet{flags, buffer_count, bytes};
  PacketRing& ring = import.queue->responses;
  if (!ring.can_ever_hold(packet)) return kOnDsp + kBadParameter;
  for (const uint64_t deadline = deadline_after(timeout_us); !import.cancelled() && !ring.has_room(packet);) {
    if (!await_host(deadline)) return kOnDsp + kExpired;
  }
  if (import.cancelled()) return kInterrupted;
  for (uint32_t i = 0; i < buffer_count; ++i) maintain(buffers[i], kFlushSender, kInvalidateSender);
  packet.time_ns = answer_host();
  before_answer();
  ring.push(packet, buffers, message);
  ring_doorbell(channel->host_doorbell);
  return 0;
}

}  // namespace hexatile::platform
