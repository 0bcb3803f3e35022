#include "tests/driver/queue_service.h"

#include <array>
#include <atomic>
#include <thread>

#include "base/sizes.h"

namespace hexatile::test {
namespace {

using namespace std::chrono_literals;

// Offsets count from the start of the header.
struct RingLayout {
  uint32_t offset;
  uint32_t bytes;
  uint32_t reader_offset;
  uint32_t writer_offset;
};

struct Header {
  uint32_t version;
  int32_t error;
  uint32_t flags;
  RingLayout requests;
  RingLayout responses;
};

// One for the reader of a ring, and one for its writer.
struct Cursor {
  std::atomic<uint32_t> position;
  std::atomic<uint32_t> packets;
  std::atomic<uint32_t> waiters;  // the other side signals only if this is not 0
};

struct PacketHeader {
  uint32_t bytes;  // with this header
  uint16_t flags;
  uint8_t buffers;
  uint8_t sequence;
};

// Packets start at multiples of 8 bytes. One that would run past the end starts again at 0, and leaves a copy
// of its header behind.
class Ring {
 public:
  Ring(std::byte* memory, const RingLayout& layout)
      : data_(memory + layout.offset),
        bytes_(layout.bytes),
        reader_(*reinterpret_cast<Cursor*>(memory + layout.reader_offset)),
        writer_(*reinterpret_cast<Cursor*>(memory + layout.writer_offset)) {}

  bool empty() const { return reader_.position == writer_.position; }
  void ask_for_signals() { reader_.waiters = 1; }

  std::span<const std::byte> front() const {
    const uint32_t bytes = header_at(reader_.position).bytes;
    return {data_ + start_of(reader_.position, bytes) + sizeof(PacketHeader), bytes - sizeof(PacketHeader)};
  }
  void pop() { advance(reader_, header_at(reader_.position).bytes); }

  // Hexatile never has enough replies in flight to fill the ring.
  void push(std::span<const std::byte> message) {
    constexpr uint16_t kHasMessage = 1, kReady = 0x10;
    const PacketHeader header{static_cast<uint32_t>(sizeof(PacketHeader) + message.size()),
                              kHasMessage | kReady, 0, static_cast<uint8_t>(writer_.packets)};
    const uint32_t start = start_of(writer_.position, header.bytes);
    header_at(writer_.position) = header_at(start) = header;
    std::memcpy(data_ + start + sizeof(header), message.data(), message.size());
    advance(writer_, header.bytes);
  }

 private:
  PacketHeader& header_at(uint32_t position) const {
    return *reinterpret_cast<PacketHeader*>(data_ + position);
  }
  uint32_t start_of(uint32_t position, uint32_t bytes) const {
    return position + bytes > bytes_ ? 0 : position;
  }
  void advance(Cursor& cursor, uint32_t bytes) const {
    ++cursor.packets;
    cursor.position = (start_of(cursor.position, bytes) + round_up(bytes, 8)) % bytes_;
  }

  std::byte* data_;
  uint32_t bytes_;
  Cursor& reader_;
  Cursor& writer_;
};

const Header& header_of(const std::byte* memory) { return *reinterpret_cast<const Header*>(memory); }

}  // namespace

int QueueService::invoke(int domain, const Call& call) {
  enum Method : uint32_t { kInit = 2, kCreate, kDestroy, kIsImported, kWaitSignal, kCancelWait, kSignal };
  if (call.method() == kWaitSignal) return wait_for_response(call);
  if (call.method() == kIsImported) {
    // The simulator tells that only by refusing to close. libcdsprpc asks only in order to close.
    call.set_output<int32_t>(0, close() ? 0 : 1);
    return 0;
  }
  const std::scoped_lock lock(mutex_);
  switch (call.method()) {
    case kInit:
      counts_ = reinterpret_cast<uint32_t*>(heap_buffer(call.input<int>(0)));
      is_cancelled_ = false;
      return 0;
    case kCreate:
      return create(domain, call);
    case kDestroy:
      return 0;
    case kCancelWait:
      is_cancelled_ = true;
      return 0;
    case kSignal:
      return forward_requests();
    default:
      return kUnsupported;
  }
}

int QueueService::create(int domain, const Call& call) {
  index_ = call.input<uint32_t>(0);
  memory_ = heap_buffer(call.input<int>(4));
  const Header& header = header_of(memory_);
  // libcdsprpc first offers an impossible version, to learn whether this firmware checks it.
  if (header.version > 2) return kUnsupported;
  Ring(memory_, header.requests).ask_for_signals();
  uint64_t id = 0;
  int error = simulator().dspqueue_create(domain, 0, header.requests.bytes, header.responses.bytes, nullptr,
                                          nullptr, nullptr, &queue_);
  if (error == 0) error = simulator().dspqueue_export(queue_, &id);
  call.set_output(0, id);
  return error;
}

bool QueueService::close() {
  const std::scoped_lock lock(mutex_);
  // The first attempt after a death fails.
  for (int attempt = 0; attempt < 2 && queue_ != nullptr; ++attempt) {
    if (simulator().dspqueue_close(queue_) == 0) queue_ = nullptr;
  }
  return queue_ == nullptr;
}

int QueueService::forward_requests() {
  if (queue_ == nullptr) return 0;
  for (Ring ring(memory_, header_of(memory_).requests); !ring.empty(); ring.pop()) {
    const std::span<const std::byte> message = ring.front();
    if (const int error = simulator().dspqueue_write(queue_, 0, 0, nullptr, message.size(),
                                                     reinterpret_cast<const uint8_t*>(message.data()), 0)) {
      return error;
    }
  }
  return 0;
}

int QueueService::wait_for_response(const Call& call) {
  constexpr int kExpired = 0x0C;
  constexpr uint32_t kResponseCounts = 2 * 64;  // after 64 counts each of requests and of their space
  for (;; std::this_thread::sleep_for(1ms)) {
    std::unique_lock lock(mutex_);
    call.set_output<int32_t>(0, is_cancelled_ ? -1 : 0);
    if (is_cancelled_) return 0;
    if (queue_ == nullptr) continue;
    std::array<uint8_t, 1024> message{};
    uint32_t bytes = 0;
    const int error = simulator().dspqueue_read(queue_, nullptr, 0, nullptr, nullptr, message.size(), &bytes,
                                                message.data(), 0);
    if (error == kExpired) continue;
    if (error != 0) {
      // This is how libcdsprpc learns of a death. The delay makes a dspqueue_close that comes first fail.
      lock.unlock();
      std::this_thread::sleep_for(100ms);
      return kProcessDied;
    }
    Ring(memory_, header_of(memory_).responses).push(std::as_bytes(std::span(message).first(bytes)));
    ++counts_[kResponseCounts + index_];
    return 0;
  }
}

}  // namespace hexatile::test
