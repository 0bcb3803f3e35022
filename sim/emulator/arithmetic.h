#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

// Helpers that the tables of scalar instructions share.
namespace hexatile::sim::emulator {

using i8 = int8_t;
using u8 = uint8_t;
using i16 = int16_t;
using u16 = uint16_t;
using i32 = int32_t;
using u32 = uint32_t;
using i64 = int64_t;
using u64 = uint64_t;
using i128 = __int128;

template <class T>
T saturate(i128 value) {
  return static_cast<T>(
      std::clamp<i128>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

template <class T>
i64 lane(u64 word, int index) {
  return static_cast<T>(word >> (index * 8 * sizeof(T)));  // NOLINT(bugprone-signed-char-misuse)
}

// A register (u32) or a pair (u64) whose lanes of type T are value(0), value(1), ...
template <class T, class Word = u64, class Value>
Word pack(Value value) {
  Word word = 0;
  for (size_t i = 0; i * sizeof(T) < sizeof(Word); ++i)
    word |= Word{static_cast<std::make_unsigned_t<T>>(value(i))} << (i * 8 * sizeof(T));
  return word;
}

// A shift by a register takes its low 7 bits as a signed count, and a negative one shifts the other way.
inline int shift_count(u32 amount) { return static_cast<i32>(amount << 25) >> 25; }

// Arithmetic for a signed type, logical for an unsigned one.
template <class T>
T shift_left(T value, int count) {
  constexpr int kBits = 8 * sizeof(T);
  if (count >= 0) return count >= kBits ? 0 : static_cast<T>(static_cast<u64>(value) << count);
  if (-count < kBits) return static_cast<T>(value >> -count);
  return std::is_signed_v<T> ? static_cast<T>(value >> (kBits - 1)) : 0;
}

}  // namespace hexatile::sim::emulator
