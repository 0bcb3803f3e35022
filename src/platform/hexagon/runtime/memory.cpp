// Scalar on purpose: any thread may call these, and only some threads hold a vector unit.
#include <string.h>

#include <cstdint>

namespace {

using Word [[gnu::may_alias]] = uint64_t;
using HalfWord [[gnu::may_alias]] = uint32_t;
constexpr size_t kWord = sizeof(uint64_t);

uintptr_t bits(const void* address) { return reinterpret_cast<uintptr_t>(address); }
size_t misalignment(const void* address) { return bits(address) % kWord; }

// Hexagon faults on an unaligned access, so each word is cut from the two aligned ones that hold it.
void copy_shifted_words(Word* to, const uint8_t* from, size_t words) {
  const size_t shift = misalignment(from);
  const auto* aligned = reinterpret_cast<const Word*>(from - shift);
  uint64_t low = *aligned;
#pragma clang loop unroll_count(2)
  for (size_t i = 0; i < words; ++i) {
    const uint64_t high = aligned[i + 1];
    to[i] = __builtin_HEXAGON_S2_valignrb(high, low, shift);
    low = high;
  }
}

void copy_words(Word* to, const Word* from, size_t words) {
  // Loads come first so that they can share packets without knowing that the arrays are apart.
  for (; words >= 4; words -= 4, to += 4, from += 4) {
    const uint64_t a = from[0], b = from[1], c = from[2], d = from[3];
    to[0] = a, to[1] = b, to[2] = c, to[3] = d;
  }
  for (size_t i = 0; i < words; ++i) to[i] = from[i];
}

// Also right for overlapping ranges when `to` is the lower.
void copy_upwards(uint8_t* to, const uint8_t* from, size_t bytes) {
  if (bytes >= 2 * kWord || (misalignment(to) | misalignment(from)) == 0) {
    for (; misalignment(to) != 0; --bytes) *to++ = *from++;
    const size_t words = bytes / kWord;
    if (misalignment(from) == 0) {
      copy_words(reinterpret_cast<Word*>(to), reinterpret_cast<const Word*>(from), words);
    } else {
      copy_shifted_words(reinterpret_cast<Word*>(to), from, words);
    }
    to += words * kWord, from += words * kWord, bytes %= kWord;
  }
  if ((bits(to) | bits(from)) % sizeof(HalfWord) == 0) {
    for (; bytes >= sizeof(HalfWord); bytes -= sizeof(HalfWord)) {
      *reinterpret_cast<HalfWord*>(to) = *reinterpret_cast<const HalfWord*>(from);
      to += sizeof(HalfWord), from += sizeof(HalfWord);
    }
  }
  for (size_t i = 0; i < bytes; ++i) to[i] = from[i];
}

void copy_downwards(uint8_t* to, const uint8_t* from, size_t bytes) {
  if (misalignment(to) == misalignment(from)) {
    for (; bytes != 0 && misalignment(to + bytes) != 0; --bytes) to[bytes - 1] = from[bytes - 1];
    for (; bytes >= kWord; bytes -= kWord) {
      *reinterpret_cast<Word*>(to + bytes - kWord) = *reinterpret_cast<const Word*>(from + bytes - kWord);
    }
  }
  for (; bytes != 0; --bytes) to[bytes - 1] = from[bytes - 1];
}

}  // namespace

extern "C" {

void* memcpy(void* __restrict destination, const void* __restrict source, size_t bytes) {
  copy_upwards(static_cast<uint8_t*>(destination), static_cast<const uint8_t*>(source), bytes);
  return destination;
}

// What the compiler calls to copy a large record.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
[[gnu::alias("memcpy")]] void* __hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(void*, const void*,
                                                                                     size_t);

void* memmove(void* destination, const void* source, size_t bytes) {
  const bool starts_inside_source = bits(destination) - bits(source) < bytes;
  (starts_inside_source ? copy_downwards : copy_upwards)(static_cast<uint8_t*>(destination),
                                                         static_cast<const uint8_t*>(source), bytes);
  return destination;
}

void* memset(void* destination, int value, size_t bytes) {
  auto* to = static_cast<uint8_t*>(destination);
  const auto byte = static_cast<uint8_t>(value);
  for (; bytes != 0 && misalignment(to) != 0; --bytes) *to++ = byte;
  const uint64_t word = __builtin_HEXAGON_S6_vsplatrbp(byte);
#pragma clang loop unroll_count(4)
  for (size_t i = 0; i < bytes / kWord; ++i) reinterpret_cast<Word*>(to)[i] = word;
  for (size_t i = bytes - bytes % kWord; i < bytes; ++i) to[i] = byte;
  return destination;
}

int memcmp(const void* left, const void* right, size_t bytes) {
  const auto* a = static_cast<const uint8_t*>(left);
  const auto* b = static_cast<const uint8_t*>(right);
  size_t i = 0;
  if ((misalignment(a) | misalignment(b)) == 0) {
    while (bytes - i >= kWord &&
           *reinterpret_cast<const Word*>(a + i) == *reinterpret_cast<const Word*>(b + i)) {
      i += kWord;
    }
  }
  for (; i < bytes; ++i) {
    if (a[i] != b[i]) return a[i] - b[i];
  }
  return 0;
}

size_t strlen(const char* text) {
  size_t length = 0;
  while (text[length] != 0) ++length;
  return length;
}

}  // extern "C"
