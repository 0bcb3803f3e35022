// Ordinary C++, with as many kinds of expression as a compiler has patterns for. It prints a checksum for
// each part, and builds for the host too.
#include <array>
#include <bit>
#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#ifdef __hexagon__
#include "guest/linux.h"
#else
#include <cstdio>
#endif

namespace {

uint64_t state = 1;
uint32_t checksum = 0;

[[gnu::noinline]] uint64_t next() {
  state = state * 6364136223846793005ULL + 1442695040888963407ULL;
  return (state >> 29 ^ state << 7) >> (state >> 58);
}

template <class T>
void note(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    note(std::bit_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(value));
  } else {
    const auto bits =
        static_cast<uint64_t>(value);  // NOLINT(bugprone-signed-char-misuse): sign extension is tested
    checksum = (checksum ^ static_cast<uint32_t>(bits ^ bits >> 32)) * 16777619 + 1;
  }
}

template <class T>
[[gnu::noinline]] void integers() {
  using U = std::make_unsigned_t<T>;
  for (int i = 0; i < 200; ++i) {
    const auto a = static_cast<T>(next());
    const auto b = static_cast<T>(next());
    const auto x = static_cast<U>(a);
    const uint32_t count = next() % (8 * sizeof(T));
    note(static_cast<T>(uint64_t{x} * static_cast<U>(b) + 77));
    if (b > 0) note(a / b), note(a % b);
    note(a / 7), note(a % 10), note(a >> count), note(static_cast<U>(x << count)), note(std::rotl(x, count));
    note(a < b ? a : b), note(a > 100 ? 100 : (a < 3 ? 3 : a)), note((a & ~b) | (a ^ 0x55)),
        note(a >> 3 & 15);
    note(std::popcount(x)), note(std::countl_zero(x)), note(std::countr_one(x)),
        note((a & 64) != 0 && b != 3);
    T result{};
    note(__builtin_add_overflow(a, b, &result)), note(result), note(__builtin_sub_overflow(a, b, &result)),
        note(result);
  }
}

template <class T>
[[gnu::noinline]] void floats() {
  for (int i = 0; i < 200; ++i) {
    const T a = static_cast<T>(static_cast<int64_t>(next())) / 4096;
    const T b = static_cast<T>(static_cast<uint32_t>(next())) + static_cast<T>(0.75);
    note(a + b), note(a - b), note(a * b), note(a / b), note(a < b ? -a : b), note(a >= b || a == 1);
    note(static_cast<int64_t>(a)), note(static_cast<uint32_t>(b / 2)), note(static_cast<float>(a)),
        note(static_cast<double>(b));
  }
}

// Loops for the vectoriser.
template <class T, class Wide>
[[gnu::noinline]] void arrays() {
  static std::array<T, 515> a, b, c;
  static std::array<Wide, 515> wide;
  for (size_t i = 0; i < a.size(); ++i) a[i] = static_cast<T>(next()), b[i] = static_cast<T>(next());
  const size_t count = 500 + next() % 8;
  uint32_t dot = 0;
  for (size_t i = 0; i < count; ++i) dot += static_cast<uint32_t>(a[i]) * static_cast<uint32_t>(b[i + 3]);
  for (size_t i = 0; i < count; ++i) wide[i] = static_cast<Wide>(Wide{a[i]} * (b[i] >> 1));
  for (size_t i = 0; i < count; ++i)
    c[i] = static_cast<T>(a[i + 1] > b[i] ? a[i] >> 2 : (b[i] ^ 9) / 2 + (wide[i] >> 9));
  for (size_t i = 0; i < count / 2; ++i) b[2 * i] = c[count - i], b[2 * i + 1] = a[i] < c[i] ? a[i] : c[i];
  note(dot);
  for (size_t i = 0; i < count; ++i) note(b[i]), note(c[i]), note(wide[i]);
}

template <class T, int kBytes>
[[gnu::noinline]] void short_vectors() {
  using Vector [[gnu::vector_size(kBytes)]] = T;
  for (int i = 0; i < 50; ++i) {
    Vector a{};
    Vector b{};
    for (size_t lane = 0; lane < kBytes / sizeof(T); ++lane)
      a[lane] = static_cast<T>(next() % 11), b[lane] = static_cast<T>(next() % 9);
    const Vector c = (a > b ? a * b : a - b) + (a >> 1) + (b << 2 & 13);
    for (size_t lane = 0; lane < kBytes / sizeof(T); ++lane) note(c[lane]);
  }
}

struct Shape {
  virtual uint32_t area(uint32_t side) const = 0;
};
struct Square : Shape {
  uint32_t area(uint32_t side) const override { return side * side; }
};
struct Line : Shape {
  uint32_t area(uint32_t /*side*/) const override { return 0; }
};
struct [[gnu::packed]] Record {
  uint8_t tag;
  int32_t low : 5;
  uint32_t high : 19;
  uint64_t whole;
};

[[gnu::noinline]] int64_t sum(int count, ...) {
  va_list list;
  va_start(list, count);
  int64_t total = 0;
  for (int i = 0; i < count; ++i) total += i % 2 == 0 ? va_arg(list, int) : va_arg(list, int64_t);
  va_end(list);
  return total;
}

[[gnu::noinline]] uint32_t ackermann(uint32_t m, uint32_t n) {
  return m == 0 ? n + 1 : ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}

[[gnu::noinline]] void control() {
  static constexpr Square kSquare;
  static constexpr Line kLine;
  static Record record;
  static uint32_t shared;
  for (int i = 0; i < 200; ++i) {
    const uint64_t x = next();
    switch (x % 7) {
      case 0:
        note((x % 2 == 0 ? static_cast<const Shape&>(kSquare) : kLine).area(x));
        break;
      case 1:
        note(sum(4, 1, int64_t{1} << 40, static_cast<int>(x % 99), int64_t{-5}));
        break;
      case 2:
        record = {static_cast<uint8_t>(x), static_cast<int32_t>(x % 15) - 7, record.high ^ 5U, x};
        break;
      case 3:
        note(__atomic_fetch_add(&shared, x, __ATOMIC_SEQ_CST)),
            note(__atomic_exchange_n(&shared, shared / 3, __ATOMIC_ACQ_REL));
        break;
      case 4:
        note(ackermann(2, x % 4)), note(__builtin_bswap64(x));
        break;
      default:
        note(record.low), note(record.high), note(record.whole);
    }
  }
}

constexpr std::array kParts{integers<int8_t>,
                            integers<uint8_t>,
                            integers<int16_t>,
                            integers<uint16_t>,
                            integers<int32_t>,
                            integers<uint32_t>,
                            integers<int64_t>,
                            integers<uint64_t>,
                            floats<float>,
                            floats<double>,
                            arrays<uint8_t, int16_t>,
                            arrays<int16_t, int32_t>,
                            arrays<int32_t, int64_t>,
                            short_vectors<int8_t, 8>,
                            short_vectors<int16_t, 4>,
                            short_vectors<int16_t, 8>,
                            short_vectors<int32_t, 8>,
                            short_vectors<int16_t, 128>,
                            control};

std::array<uint32_t, kParts.size()> run_parts() {
  std::array<uint32_t, kParts.size()> checksums{};
  for (size_t i = 0; i < kParts.size(); ++i) {
    checksum = 0;
    kParts[i]();
    checksums[i] = checksum;
  }
  return checksums;
}

constexpr int kExitCode = 42;

}  // namespace

#ifdef __hexagon__
int hexatile::guest::run() {
  const auto checksums = run_parts();
  return write_output(checksums.data(), sizeof(checksums)) ? kExitCode : 1;
}
#else
int main() {
  const auto checksums = run_parts();
  return std::fwrite(checksums.data(), sizeof(checksums), 1, stdout) == 1 ? kExitCode : 1;
}
#endif
