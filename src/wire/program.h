#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "tiles/type.h"
#include "wire/ops.h"

// What the host sends the device: a Header, its Commands, then its Tensors. Little-endian, fixed-width.
namespace hexatile::wire {

inline constexpr uint32_t kMagic = 0x4C545848;  // "HXTL"
inline constexpr uint32_t kVersion = 2;

inline constexpr uint32_t kMaxBuffers = 256;
inline constexpr uint32_t kMaxCommands = 1U << 16;
inline constexpr uint32_t kSlots = 12;
inline constexpr uint32_t kAbsent = UINT32_MAX;

struct Header {
  uint32_t magic = kMagic;
  uint32_t version = kVersion;
  uint32_t command_count = 0;
  uint32_t tensor_count = 0;
};

enum TensorFlag : uint8_t {
  kTiled = 1,     // the whole panels of each matrix are tiled
  kConstant = 2,  // no command writes it, so it may be fetched early
};

struct Tensor {
  uint32_t offset;  // bytes from the start of its buffer
  uint16_t buffer;  // index into the buffers that come with the program
  Type type;
  uint8_t flags;
  std::array<uint32_t, 4> shape;   // values, innermost first
  std::array<uint32_t, 4> stride;  // bytes; stride[0] steps one block

  uint32_t rows() const { return shape[1] * shape[2] * shape[3]; }
  uint32_t bytes_per_row() const { return row_bytes(type, shape[0]); }
  // Whether the values of each row are adjacent in memory.
  bool has_dense_rows() const {
    return stride[0] == info(type).block_bytes || shape[0] == info(type).block_values;
  }
  bool is_contiguous() const;
  void set_contiguous_strides();
};

// A struct that only its op knows, stored as words.
template <size_t Words>
struct Payload {
  std::array<uint32_t, Words> words{};

  template <class T>
  T as() const {
    static_assert(sizeof(T) <= sizeof(words) && std::is_trivially_copyable_v<T>);
    T value;
    __builtin_memcpy(static_cast<void*>(&value), words.data(), sizeof(T));
    return value;
  }
  template <class T>
  static Payload of(const T& value) {
    static_assert(sizeof(T) <= sizeof(words) && std::is_trivially_copyable_v<T>);
    Payload payload;
    __builtin_memcpy(payload.words.data(), &value, sizeof(T));
    return payload;
  }
};

using Params = Payload<15>;  // what to compute: the same for every engine
using Tuning = Payload<8>;   // how: the chunk sizes that the host chose for one kernel and target

struct Command {
  Op op;
  Kernel kernel;
  std::array<uint32_t, kSlots> tensors;  // indices into the tensor table, or kAbsent
  Params params;
  Epilogue epilogue;
  Tuning tuning;
};

static_assert(sizeof(Header) == 16 && sizeof(Tensor) == 40 && sizeof(Command) == 164);

// A program that has passed parse().
struct Program {
  std::span<const Command> commands;
  std::span<const Tensor> tensors;
};

// One of a program's buffers, in the address space of the engine that runs it.
struct Memory {
  std::byte* data = nullptr;  // 128-byte aligned
  uint32_t size = 0;
};

enum class Error : uint32_t {
  kNone,
  kMalformed,    // the program breaks the wire format
  kUnsupported,  // a command's operands break its op's rules
  kNoRoom,       // a command does not fit this target's scratchpad
  kBadIndex,     // a row or expert index in the data is out of range
  kDmaFailed,
  kCancelled,
};

// Plain data, so that it crosses from the device to the host as it is.
struct Outcome {
  Error error = Error::kNone;
  uint32_t command = kAbsent;
  std::array<char, 88> reason{};  // zero-terminated

  bool ok() const { return error == Error::kNone; }
  static Outcome failure(Error error, uint32_t command, const char* reason);
};

// Bytes from a tensor's first to just past its last.
uint64_t extent(const Tensor& tensor);

// Why a tensor is malformed, misaligned or not inside a buffer of this size, or null.
const char* check_tensor(const Tensor& tensor, uint32_t buffer_bytes);

// Checks the framing and every tensor; only the buffers' sizes are read. `bytes` must be 4-byte aligned and
// outlive `program`.
Outcome parse(std::span<const std::byte> bytes, std::span<const Memory> buffers, Program& program);

}  // namespace hexatile::wire
