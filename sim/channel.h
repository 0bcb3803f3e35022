#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "sim/units/dram.h"
#include "sim/units/machine.h"
#include "sim/units/os.h"

// The memory that the stand-in driver shares with one simulated session.
namespace hexatile::sim {

inline constexpr int kChannelDescriptor = 3;  // in the session's process

// FastRPC's error codes. An error from the DSP's side is kOnDsp plus one of those above kOnDsp.
enum Error : int {
  kFailed = 1,
  kNoMemory = 2,
  kCannotLoad = 6,
  kExpired = 0x0C,
  kBadState = 0x0D,
  kBadParameter = 0x0E,
  kUnsupported = 0x14,
  kBufferTooSmall = 0x26,
  kNoSuchSymbol = 0x42,
  kNoSuchMap = 0x48,
  kUnsupportedRequest = 0x6C,
  kNoSession = 0x8A,
  kOnDsp = static_cast<int>(0x80000400),
  kProcessDied = kOnDsp + kBadState,
  kInterrupted = 46,
  kWouldBlock = 516,
};

// remote_arg, at the width of the side that uses it.
struct Argument {
  void* data;
  size_t bytes;
};

inline constexpr uint32_t kOpenScalars = 0x00020001;
inline constexpr uint32_t kCloseScalars = 0x01000010;

inline uint32_t input_count(uint32_t scalars) { return scalars >> 16 & 0xFF; }
inline uint32_t buffer_count(uint32_t scalars) { return input_count(scalars) + (scalars >> 8 & 0xFF); }

inline uint32_t load(const uint32_t& word) { return __atomic_load_n(&word, __ATOMIC_ACQUIRE); }
inline void store(uint32_t& word, uint32_t value) { __atomic_store_n(&word, value, __ATOMIC_RELEASE); }

inline void ring_doorbell(uint32_t& doorbell) {
  __atomic_add_fetch(&doorbell, 1, __ATOMIC_RELEASE);
  units::os::wake(&doorbell);
}

inline uint64_t deadline_after(uint32_t timeout_us) {
  return timeout_us == UINT32_MAX ? units::os::kForever : units::os::now_us() + timeout_us;
}

// An rpcmem buffer that the DSP may map.
struct BufferEntry {
  int32_t fd;      // 0 for a free record
  uint32_t bytes;  // that may be mapped
  uint32_t buffer_bytes;
  units::Sharing sharing;
  uint32_t delayed;        // fastrpc_mmap left the mapping to HAP_mmap
  uint32_t mapped_on_dsp;  // written by the DSP
};

struct Call {
  enum State : uint32_t { kFree, kTaken, kPosted, kAnswered };
  static constexpr uint32_t kMaxBuffers = 32;

  // An argument: a range of the rpcmem buffer `shared` or, if that has no fd, of `copies`.
  struct Buffer {
    BufferEntry shared;
    uint32_t offset;
    uint32_t bytes;
  };

  uint64_t handle;   // the result, for an open
  uint64_t time_ns;  // modelled: when the host called, and then when the DSP answered
  uint32_t state;
  uint32_t scalars;
  int32_t result;
  std::array<Buffer, kMaxBuffers> buffers;
  alignas(128) std::array<std::byte, 4 * kMiB> copies;
};

enum BufferFlag : uint32_t {
  kFlushSender = 0x10,
  kInvalidateSender = 0x20,
  kFlushRecipient = 0x40,
  kInvalidateRecipient = 0x80,
};

inline constexpr uint32_t kPacketBufferBytes = 24;

// A dspqueue packet's header.
struct Packet {
  uint32_t flags;
  uint32_t buffer_count;
  uint32_t message_bytes;
  uint64_t time_ns;  // modelled: when it was sent
};

// Where dspqueue_read puts a packet.
struct ReadArguments {
  uint32_t* flags;
  uint32_t max_buffers;
  uint32_t* buffer_count;
  void* buffers;
  uint32_t max_bytes;
  uint32_t* bytes;
  uint8_t* message;
};

// One direction of a dspqueue.
class PacketRing {
 public:
  static constexpr uint32_t kMaxBytes = kMiB;

  void reset(uint32_t capacity) {
    capacity_ = capacity < kMaxBytes ? capacity : kMaxBytes;
    written_ = read_ = 0;
  }

  bool empty() const { return load(written_) == load(read_); }
  bool can_ever_hold(const Packet& packet) const {
    return packet.buffer_count <= 64 && packet.message_bytes <= 64 * kKiB && size_of(packet) <= capacity_;
  }
  bool has_room(const Packet& packet) const { return written_ - load(read_) + size_of(packet) <= capacity_; }

  void push(const Packet& packet, const void* buffers, const uint8_t* message) {
    uint32_t at = put(written_, &packet, sizeof(packet));
    at = put(at, buffers, packet.buffer_count * kPacketBufferBytes);
    store(written_, put(at, message, packet.message_bytes));
  }

  Packet front() const {
    Packet packet{};
    get(read_, &packet, sizeof(packet));
    return packet;
  }

  // Returns false, and leaves the packet, if the caller's buffers are too small.
  bool pop(const ReadArguments& out) {
    const Packet packet = front();
    if (packet.buffer_count > out.max_buffers || packet.message_bytes > out.max_bytes) return false;
    if (out.flags != nullptr) *out.flags = packet.flags;
    if (out.buffer_count != nullptr) *out.buffer_count = packet.buffer_count;
    if (out.bytes != nullptr) *out.bytes = packet.message_bytes;
    const uint32_t at = get(read_ + sizeof(packet), out.buffers, packet.buffer_count * kPacketBufferBytes);
    store(read_, get(at, out.message, packet.message_bytes));
    return true;
  }

 private:
  static uint32_t size_of(const Packet& packet) {
    return sizeof(Packet) + packet.buffer_count * kPacketBufferBytes + packet.message_bytes;
  }

  uint32_t put(uint32_t at, const void* data, uint32_t bytes) {
    for (uint32_t i = 0; i < bytes; ++i)
      bytes_[(at + i) % kMaxBytes] = static_cast<const std::byte*>(data)[i];
    return at + bytes;
  }
  uint32_t get(uint32_t at, void* data, uint32_t bytes) const {
    for (uint32_t i = 0; i < bytes; ++i) static_cast<std::byte*>(data)[i] = bytes_[(at + i) % kMaxBytes];
    return at + bytes;
  }

  uint32_t capacity_;
  uint32_t written_;
  uint32_t read_;
  std::array<std::byte, kMaxBytes> bytes_;
};

struct Queue {
  uint64_t id;  // 0 for a free record
  uint32_t imported;
  uint32_t reserved;
  PacketRing requests;
  PacketRing responses;
};

struct Channel {
  static constexpr uint32_t kCalls = 4;
  static constexpr uint32_t kQueues = 4;

  uint32_t dsp_doorbell;  // futexes: each side rings the other's after any change below
  uint32_t host_doorbell;
  uint32_t host_process;
  uint32_t size;  // sizeof(Channel) in the host's build
  units::Setup setup;
  units::Report report;
  std::array<BufferEntry, 2048> buffer_table;
  std::array<Call, kCalls> calls;
  std::array<Queue, kQueues> queues;

  BufferEntry* find_buffer(int32_t fd) {
    for (BufferEntry& entry : buffer_table) {
      if (entry.fd == fd) return &entry;
    }
    return nullptr;
  }
};

inline constexpr uint32_t kChannelBytes = round_up<uint32_t>(sizeof(Channel), units::os::kPageBytes);

}  // namespace hexatile::sim
