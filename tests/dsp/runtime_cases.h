#pragma once

#include <string.h>

#include <array>
#include <bit>
#include <cstdint>
#include <limits>

// Calls of the runtime, compiled both for Hexagon and for the host, whose answers must be the same.
namespace hexatile::testing {

struct Answer {
  enum Routine : uint64_t {
    kDivide32,
    kDivide64,
    kDivideFloat,
    kSquareRoot,
    kHalf,
    kCopy,
    kMove,
    kSet,
    kCompare
  };
  Routine routine;
  uint64_t first;
  uint64_t second;
  uint64_t result;
};

#ifdef __hexagon__
// The compiler expands this one inline.
extern "C" float __hexagon_divsf3(float, float);  // NOLINT(bugprone-reserved-identifier)
inline float quotient(float a, float b) { return __hexagon_divsf3(a, b); }
#else
inline float quotient(float a, float b) { return a / b; }
#endif
inline double quotient(double a, double b) { return a / b; }
inline float root(float value) { return __builtin_sqrtf(value); }
inline double root(double value) { return __builtin_sqrt(value); }

template <class Report>
class RuntimeCases {
 public:
  explicit RuntimeCases(Report report) : report_(report) {}

  void run() {
    for (int i = 0; i < 20000; ++i) {
      integers<uint32_t, int32_t>(Answer::kDivide32);
      integers<uint64_t, int64_t>(Answer::kDivide64);
      floats<float, uint32_t>();
      floats<double, uint64_t>();
    }
    for (uint32_t half = 0; half <= 0xFFFF; ++half) halves(half);
    for (uint32_t bytes = 0; bytes < 90; ++bytes) {
      for (uint32_t to = 0; to < 18; ++to) {
        for (uint32_t from = 0; from < 18; ++from) memory(to, from, bytes);
      }
    }
  }

 private:
  uint64_t random() {
    state_ ^= state_ << 13, state_ ^= state_ >> 7, state_ ^= state_ << 17;
    return state_;
  }

  // Often a power of two, next to one, or small.
  template <class Bits>
  Bits pattern() {
    const auto shift = static_cast<int>(random() % (8 * sizeof(Bits)));
    const auto value = static_cast<Bits>(random());
    const std::array<Bits, 4> choices = {value, value >> shift, 0 - (value >> shift),
                                         (Bits{1} << shift) + value % 3 - 1};
    return choices[random() % choices.size()];
  }

  template <class Float, class Bits>
  Float number() {
    using Limits = std::numeric_limits<Float>;
    constexpr std::array<Float, 8> kEdges = {
        0, 1, 2, Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
    const Float value =
        random() % 4 == 0 ? kEdges[random() % kEdges.size()] : std::bit_cast<Float>(pattern<Bits>());
    return random() % 4 == 0 ? -value : value;
  }

  // NaNs differ between machines.
  template <class Bits, class Float>
  static uint64_t bits(Float value) {
    return __builtin_isnan(value) ? UINT64_MAX : std::bit_cast<Bits>(value);
  }

  template <class Unsigned, class Signed>
  void integers(Answer::Routine routine) {
    // Volatile, so that a remainder is not worked out from the quotient.
    const volatile Unsigned a = pattern<Unsigned>();
    const volatile Unsigned b = pattern<Unsigned>();
    if (b == 0) return;
    report_({routine, a, b, a / b});
    report_({routine, a, b, a % b});
    if (static_cast<Signed>(a) == std::numeric_limits<Signed>::min() && static_cast<Signed>(b) == -1) return;
    report_({routine, a, b, static_cast<Unsigned>(static_cast<Signed>(a) / static_cast<Signed>(b))});
    report_({routine, a, b, static_cast<Unsigned>(static_cast<Signed>(a) % static_cast<Signed>(b))});
  }

  template <class Float, class Bits>
  void floats() {
    const auto a = number<Float, Bits>();
    const auto b = number<Float, Bits>();
    report_({Answer::kDivideFloat, bits<Bits>(a), bits<Bits>(b), bits<Bits>(quotient(a, b))});
    report_({Answer::kSquareRoot, bits<Bits>(a), 0, bits<Bits>(root(a))});
  }

  // Each half, and the floats at and around the tie that follows it.
  void halves(uint32_t half) {
    const auto wide = static_cast<float>(std::bit_cast<_Float16>(static_cast<uint16_t>(half)));
    report_({Answer::kHalf, half, 0, bits<uint32_t>(wide)});
    if (!__builtin_isfinite(wide)) return;
    const uint32_t near = std::bit_cast<uint32_t>(wide) + 0xFFF + random() % 3;
    report_(
        {Answer::kHalf, 0, near, std::bit_cast<uint16_t>(static_cast<_Float16>(std::bit_cast<float>(near)))});
  }

  void memory(uint32_t to, uint32_t from, uint32_t bytes) {
    alignas(8) std::array<uint64_t, 16> source, target;
    const auto report = [&](Answer::Routine routine, const void* returned) {
      uint64_t hash = returned == at(target, to);
      for (const uint64_t word : target) hash = std::rotl(hash ^ word, 23) * 0x9E3779B97F4A7C15;
      report_({routine, to << 8 | from, bytes, hash});
    };
    for (uint64_t& word : source) word = random();
    for (uint64_t& word : target) word = random();
    report(Answer::kMove, memmove(at(target, to), at(target, from), bytes));
    report(Answer::kSet, memset(at(target, to), static_cast<int>(source[0]), bytes));
    report(Answer::kCopy, memcpy(at(target, to), at(source, from), bytes));
    // Two changes, at least one of them often past the end.
    for (int change = 0; change < 2; ++change) *at(target, random() % sizeof(target)) += 0x7F;
    const int order = memcmp(at(target, to), at(source, from), bytes);
    report_({Answer::kCompare, to << 8 | from, bytes, order < 0 ? 0U : order == 0 ? 1U : 2U});
  }

  static uint8_t* at(std::array<uint64_t, 16>& words, uint32_t offset) {
    return reinterpret_cast<uint8_t*>(words.data()) + offset;
  }

  Report report_;
  uint64_t state_ = 0x2545F4914F6CDD1D;
};

}  // namespace hexatile::testing
