// What the native engine's device code calls before it touches a watched line: see sim/units/shadow.h.
#include <cstring>

#include "sim/units/access_checks.h"
#include "sim/units/machine.h"
#include "sim/units/shadow.h"

namespace hexatile::sim::units {
namespace {

bool is_watched(const void* data, size_t bytes) {
  uint8_t marks = *shadow_of(address_of(data) + bytes - 1);
  for (size_t offset = 0; offset < bytes; offset += kVectorBytes)
    marks |= *shadow_of(address_of(data) + offset);
  return marks != 0;
}

template <uint32_t Vectors>
bool copy_if_unwatched(void* destination, const void* source) {
  constexpr uint32_t kBytes = Vectors * kVectorBytes;
  if (is_watched(destination, kBytes) || is_watched(source, kBytes)) return false;
  __builtin_memcpy_inline(destination, source, kBytes);
  return true;
}

void check_range(const void* data, size_t bytes, Access access) {
  if (bytes > kVectorBytes || (bytes != 0 && is_watched(data, bytes)))
    check_access(address_of(data), bytes, access);
}

// The compiler calls this only where the type promises alignment, so Hexagon would use one instruction.
void check_scalar(const void* data, uint32_t bytes, Access access) {
  check_scalar_access(address_of(data), bytes, access);
}

// A wide or unaligned access reports its first byte and then its last, each only if its line is watched.
void check_end(const void* data, size_t bytes, Access access) {
  static const std::byte* previous = nullptr;
  const auto* end = static_cast<const std::byte*>(data);
  const bool spans_lines = bytes > kVectorBytes && previous != nullptr && end == previous + bytes - 1;
  check_range(spans_lines ? previous : end, spans_lines ? bytes : 1, access);
  previous = end;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

#define HEXATILE_REPORTS(bytes)                                                                            \
  void __asan_report_load##bytes##_noabort(const void* data) { check_scalar(data, bytes, Access::kRead); } \
  void __asan_report_store##bytes##_noabort(const void* data) { check_scalar(data, bytes, Access::kWrite); }
HEXATILE_REPORTS(1)
HEXATILE_REPORTS(2)
HEXATILE_REPORTS(4)
HEXATILE_REPORTS(8)
HEXATILE_REPORTS(16)
#undef HEXATILE_REPORTS

void __asan_report_load_n_noabort(const void* data, size_t bytes) { check_end(data, bytes, Access::kRead); }
void __asan_report_store_n_noabort(const void* data, size_t bytes) { check_end(data, bytes, Access::kWrite); }

void* __asan_memmove(void* destination, const void* source, size_t bytes) {
  check_range(source, bytes, Access::kRead);
  check_range(destination, bytes, Access::kWrite);
  return std::memmove(destination, source, bytes);
}

// Nearly every call moves a modelled vector or pair from one place on the stack to another.
void* __asan_memcpy(void* destination, const void* source, size_t bytes) {
  if (bytes == kVectorBytes && copy_if_unwatched<1>(destination, source)) return destination;
  if (bytes == 2 * kVectorBytes && copy_if_unwatched<2>(destination, source)) return destination;
  return __asan_memmove(destination, source, bytes);
}

void* __asan_memset(void* destination, int value, size_t bytes) {
  check_range(destination, bytes, Access::kWrite);
  return std::memset(destination, value, bytes);
}

void __asan_handle_no_return() {}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace hexatile::sim::units
