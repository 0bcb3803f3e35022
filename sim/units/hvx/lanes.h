#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "sim/units/hvx/integer.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

// The arithmetic that integer.inc is written in: loops over lanes, which the compiler vectorises.
namespace hexatile::sim::hvx {

using i8 = int8_t;
using u8 = uint8_t;
using i16 = int16_t;
using u16 = uint16_t;
using i32 = int32_t;
using u32 = uint32_t;
using i64 = int64_t;
using u64 = uint64_t;

template <class T>
inline constexpr int kCount = kVectorBytes / sizeof(T);
template <class T>
inline constexpr int kBits = 8 * sizeof(T);
template <class T>
using SignedWide = std::conditional_t<sizeof(T) == 1, i16, std::conditional_t<sizeof(T) == 2, i32, i64>>;
template <class T>
using Wide = std::conditional_t<std::is_signed_v<T>, SignedWide<T>, std::make_unsigned_t<SignedWide<T>>>;

template <class T>
struct Lanes {
  const Vector& vector;

  T operator[](int index) const {
    T lane;
    std::memcpy(&lane, &vector.bytes[index * sizeof(T)], sizeof(T));
    return lane;
  }
};
template <class T>
Lanes<T> lanes(V vector) {
  return {vector};
}

template <class T, class Lane>
[[gnu::always_inline]] inline Vector make(Lane lane) {
  std::array<T, kCount<T>> result;
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): signed bytes are numbers here
  for (int i = 0; i < kCount<T>; ++i) result[i] = static_cast<T>(lane(i));
  return std::bit_cast<Vector>(result);
}

template <class T, class Op, class... Vectors>
[[gnu::always_inline]] inline Vector each(Op op, const Vectors&... operands) {
  return make<T>([&](int i) { return op(lanes<T>(operands)[i]...); });
}
template <class T, class Op>
Pair both(Op op, W a, W b) {
  return {each<T>(op, a.low, b.low), each<T>(op, a.high, b.high)};
}

inline constexpr auto kAnd = [](auto a, auto b) { return a & b; };
inline constexpr auto kOr = [](auto a, auto b) { return a | b; };
inline constexpr auto kXor = [](auto a, auto b) { return a ^ b; };
inline constexpr auto kAdd = [](auto a, auto b) { return a + b; };
inline constexpr auto kSubtract = [](auto a, auto b) { return a - b; };
inline constexpr auto kMax = [](auto a, auto b) { return a > b ? a : b; };
inline constexpr auto kMin = [](auto a, auto b) { return a < b ? a : b; };
inline constexpr auto kEqual = [](auto a, auto b) { return a == b; };
inline constexpr auto kGreater = [](auto a, auto b) { return a > b; };
inline constexpr auto kMagnitude = [](i32 a) { return a < 0 ? 0U - a : 0U + a; };
inline constexpr auto kLeadingZeros = [](auto a) { return std::countl_zero(a); };
inline constexpr auto kLowHalf = [](auto a) { return a; };
inline constexpr auto kHighHalf = [](auto a) { return a >> (4 * sizeof(a)); };
template <class T>
inline constexpr auto kSaturate = []<class From>(From a) {
  return static_cast<T>(
      kMin(kMax(a, From{std::numeric_limits<T>::min()}), From{std::numeric_limits<T>::max()}));
};

template <class T>
Vector splat(i32 value) {
  return make<T>([&](int) { return value; });
}
// The parts of a scalar register in turn, each widened to a lane.
template <class T, class Part>
Vector scalar_lanes(i32 value) {
  return make<T>([&](int i) { return static_cast<Part>(value >> (i * kBits<Part> % 32)); });
}

inline Vector invert(V a) {
  return each<u32>([](u32 x) { return ~x; }, a);
}
inline Vector mux(Q q, V yes, V no) {
  return each<u32>([](u32 mask, u32 x, u32 y) { return (x & mask) | (y & ~mask); }, q.mask, yes, no);
}
inline Predicate first(int count) {
  return {make<u8>([&](int i) { return static_cast<u8>(i) < static_cast<u8>(count) ? 255 : 0; })};
}
template <class T, class Op>
Predicate compare(Op op, V a, V b) {
  return {each<T>([&](T x, T y) { return op(x, y) ? -1 : 0; }, a, b)};
}

template <class T, class Op>
Vector saturating(Op op, V a, V b) {
  return each<T>([&](SignedWide<T> x, SignedWide<T> y) { return kSaturate<T>(op(x, y)); }, a, b);
}
template <class T>
Vector average(V a, V b, int round) {
  return each<T>([&](SignedWide<T> x, SignedWide<T> y) { return (x + y + round) >> 1; }, a, b);
}

template <class T>
Vector shift_left(V a, int bits) {
  return each<T>([&](T x) { return x << (bits & (kBits<T> - 1)); }, a);
}
template <class T>
Vector shift_right(V a, int bits) {
  if constexpr (std::is_same_v<T, u8>) {  // x86 has no shift of bytes
    return each<u32>([&](u32 x) { return x >> (bits & 7) & 0x01010101U * (255 >> (bits & 7)); }, a);
  }
  return each<T>([&](T x) { return x >> (bits & (kBits<T> - 1)); }, a);
}
// Each amount is a signed field one bit wider than a shift needs. `direction` is 1 where positive is right.
template <class T>
Vector shift_by_lane(V a, V amounts, int direction) {
  using Word = std::conditional_t<std::is_signed_v<T>, i32, u32>;
  return each<T>(
      [&](Word x, i32 amount) {
        const i32 right = direction * (((amount & (2 * kBits<T> - 1)) ^ kBits<T>)-kBits<T>);
        const i32 bits = right < 0 ? -right : right;
        return right < 0 ? static_cast<u32>(x) << (bits / 2) << (bits - bits / 2)
                         : static_cast<u32>(x >> (bits / 2) >> (bits - bits / 2));
      },
      a, amounts);
}

// Lanes of type T, widened: the even ones in the low vector.
template <class T>
Pair extend(V a) {
  return {each<Wide<T>>([](Wide<T> x) { return static_cast<T>(x); }, a), shift_right<Wide<T>>(a, kBits<T>)};
}
template <class T>
Pair unpack(V a) {
  return {make<Wide<T>>([&](int i) { return lanes<T>(a)[i]; }),
          make<Wide<T>>([&](int i) { return lanes<T>(a)[i + kCount<T> / 2]; })};
}
// The even (0) or odd (1) lanes of both.
template <class T>
Vector interleave(V odd, V even, int which) {
  return each<Wide<T>>(
      [&](u32 x, u32 y) {
        return ((x >> (which * kBits<T>)) << kBits<T>) | static_cast<T>(y >> (which * kBits<T>));
      },
      odd, even);
}
template <class To, class From>
Vector narrow(V odd, V even, int bits, bool round) {
  const auto reduce = [&](i32 x) {
    return kSaturate<To>((x >> bits) + (round && bits != 0 ? (x >> (bits - 1)) & 1 : 0));
  };
  return interleave<std::make_unsigned_t<To>>(each<From>(reduce, odd), each<From>(reduce, even), 0);
}
template <class To, class From, class Op>
Vector pack(Op op, V second, V first) {
  std::array<To, kCount<To>> result;
  for (int i = 0; i < kCount<From>; ++i) result[i] = static_cast<To>(op(lanes<From>(first)[i]));
  for (int i = 0; i < kCount<From>; ++i)
    result[kCount<From> + i] = static_cast<To>(op(lanes<From>(second)[i]));
  return std::bit_cast<Vector>(result);
}

template <class T>
Vector shuffle(V a) {
  return make<Wide<T>>(
      [&](int i) { return lanes<T>(a)[i] | u32{lanes<T>(a)[i + kCount<T> / 2]} << kBits<T>; });
}
template <class T>
Vector deal(V a) {
  return pack<T, Wide<T>>(kLowHalf, shift_right<Wide<T>>(a, kBits<T>), a);
}
inline Vector window(V high, V low, int offset) {
  const Pair joined{low, high};
  Vector result;
  std::memcpy(&result, reinterpret_cast<const u8*>(&joined) + offset, sizeof(result));
  return result;
}
inline Vector deal_even_bytes(V a, V b) {
  const Vector even = pack<u8, u16>(kLowHalf, a, b);
  auto quarters = std::bit_cast<std::array<std::array<u8, 32>, 4>>(deal<u8>(even));
  std::swap(quarters[1], quarters[2]);
  return std::bit_cast<Vector>(quarters);
}

// Byte i trades places with byte i ^ (1 << Stage).
template <int Stage, int... Index>
Vector swap_bytes(V a, std::integer_sequence<int, Index...> /*indices*/) {
  using Bytes = u8 __attribute__((vector_size(kVectorBytes)));
  Bytes bytes;
  std::memcpy(&bytes, &a, sizeof(bytes));
  bytes = __builtin_shufflevector(bytes, bytes, (Index ^ (1 << Stage))...);
  Vector result;
  std::memcpy(static_cast<void*>(&result), &bytes, sizeof(result));
  return result;
}
template <int Stage>
Vector swap_bytes(V a) {
  return swap_bytes<Stage>(a, std::make_integer_sequence<int, kVectorBytes>{});
}
template <int Stage>
Predicate has_bit(V a) {
  return {each<u8>([](u8 x) { return (x & (1 << Stage)) != 0 ? 255 : 0; }, a)};
}
template <int... Stage>
Pair transpose(V high, V low, int control) {
  Pair pair{low, high};
  const auto step = [&]<int S>() {
    const Predicate upper = has_bit<S>(make<u8>([](int i) { return i; }));
    pair = {mux(upper, swap_bytes<S>(pair.high), pair.low), mux(upper, pair.high, swap_bytes<S>(pair.low))};
  };
  (((control >> Stage & 1) != 0 ? step.template operator()<Stage>() : void()), ...);
  return pair;
}
template <int... Stage>
Vector butterfly(Vector a, V control) {
  ((a = mux(has_bit<Stage>(control), swap_bytes<Stage>(a), a)), ...);
  return a;
}

// Each byte's low nibble chooses among 16 entries: byte `byte` of the lanes of `table` from `first` on.
template <class Lane>
Vector look_up_nibbles(V indices, V table, int first, int byte) {
  std::array<u8, 16> entries;
  for (int i = 0; i < 16; ++i) entries[i] = static_cast<u8>(lanes<Lane>(table)[first + i] >> 8 * byte);
#ifdef __AVX2__
  const __m256i repeated = _mm256_broadcastsi128_si256(std::bit_cast<__m128i>(entries));
  Vector result;
  for (int i = 0; i < 4; ++i) {
    const __m256i nibbles = reinterpret_cast<const __m256i*>(&indices)[i] & _mm256_set1_epi8(15);
    reinterpret_cast<__m256i*>(&result)[i] = _mm256_shuffle_epi8(repeated, nibbles);
  }
  return result;
#else
  return each<u8>([&](u8 index) { return entries[index % 16]; }, indices);
#endif
}
inline Vector keep_matches(V found, V indices, int bits, int wanted) {
  return each<u8>(
      [&](u8 x, u8 index) { return static_cast<u8>(index >> bits) == static_cast<u8>(wanted) ? x : 0; },
      found, indices);
}
inline Vector look_up_bytes(V indices, V table, int control, bool match) {
  const auto from = [&](int first) {
    return look_up_nibbles<u16>(indices, table, (control & 1) * 32 + first, control >> 1 & 1);
  };
  const Vector found = mux(has_bit<4>(indices), from(16), from(0));
  return match ? keep_matches(found, indices, 5, control & 7) : found;
}
inline Pair look_up_halves(V indices, V table, int control, bool match) {
  Vector low = look_up_nibbles<u32>(indices, table, (control & 1) * 16, control & 2);
  Vector high = look_up_nibbles<u32>(indices, table, (control & 1) * 16, (control & 2) + 1);
  if (match) {
    low = keep_matches(low, indices, 4, control & 15);
    high = keep_matches(high, indices, 4, control & 15);
  }
  return {interleave<u8>(high, low, 0), interleave<u8>(high, low, 1)};
}

template <class T>
Vector low_products(V a, V b) {
  return each<T>([](u32 x, u32 y) { return x * y; }, a, b);
}
template <class A, class B>
Pair products(V a, V b) {
  return both<std::make_unsigned_t<Wide<A>>>([](u32 x, u32 y) { return x * y; }, extend<A>(a), extend<B>(b));
}
template <class A, class B>
Vector dot2(V a, V b) {
#ifdef __AVX2__
  if constexpr (std::is_same_v<A, i16> && std::is_same_v<B, i16>) {
    Vector result;
    for (int i = 0; i < 4; ++i) {
      reinterpret_cast<__m256i*>(&result)[i] =
          _mm256_madd_epi16(reinterpret_cast<const __m256i*>(&a)[i], reinterpret_cast<const __m256i*>(&b)[i]);
    }
    return result;
  }
#endif
  const Pair terms = products<A, B>(a, b);
  return each<std::make_unsigned_t<Wide<A>>>(kAdd, terms.low, terms.high);
}
template <class A, class B>
Vector dot4(V a, V b) {
  const Pair x = extend<A>(a);
  const Pair y = extend<B>(b);
  return each<u32>(kAdd, dot2<i16, i16>(x.low, y.low), dot2<i16, i16>(x.high, y.high));
}
inline Vector saturating_dot2(V sum, V a, V b) {
  const Pair terms = products<i16, i16>(a, b);
  return each<i32>([](i64 x, i64 y, i64 z) { return kSaturate<i32>(x + y + z); }, sum, terms.low, terms.high);
}
inline Vector fractional_halves(V a, V b, int round) {
  return each<i16>([&](i32 x, i32 y) { return kSaturate<i16>((x * y + (round << 14)) >> 15); }, a, b);
}
inline Vector fractional_words(V a, V b, int round) {
  return each<i32>([&](i64 x, i32 y) { return kSaturate<i32>((x * (y >> 16) + (round << 14)) >> 15); }, a, b);
}

template <class T, class Op>
Pair saturating(Op op, W a, W b) {
  return {saturating<T>(op, a.low, b.low), saturating<T>(op, a.high, b.high)};
}

template <class T, class Op>
Vector saturating_mixed(Op op, V a, V b) {
  return each<T>([&](i32 x, T y) { return kSaturate<T>(op(x, i32{static_cast<i8>(y)})); }, a, b);
}
template <class T>
Vector saturating_magnitude(V a) {
  return each<T>([](i64 x) { return kSaturate<T>(x < 0 ? -x : x); }, a);
}
template <class T>
Vector distance(V a, V b) {
  return each<T>([](i64 x, i64 y) { return x > y ? x - y : y - x; }, a, b);
}
template <class T>
Vector half_difference(V a, V b) {
  return each<T>([](i64 x, i64 y) { return (x - y) >> 1; }, a, b);
}
// Leading bits that equal the sign, the sign included.
template <class T>
Vector leading_sign_bits(V a, int bias = 0) {
  using U = std::make_unsigned_t<T>;
  return each<T>([&](T x) { return std::countl_zero(static_cast<U>(x < 0 ? ~x : x)) + bias; }, a);
}
// `bits` gives the shift for each lane of the result.
template <class To, class From, class Bits>
Vector narrow_by(V odd, V even, bool round, Bits bits) {
  return make<To>([&](int i) {
    const i64 x = lanes<From>(i % 2 != 0 ? odd : even)[i / 2];
    return kSaturate<To>((x + (round ? i64{1} << bits(i) >> 1 : 0)) >> bits(i));
  });
}
template <class To, class From>
Vector narrow_unsigned(V odd, V even, int bits, bool round) {
  return narrow_by<To, From>(odd, even, round, [&](int) { return bits; });
}
template <class To, class From>
Vector narrow_by_lane(W values, V amounts, bool round) {
  return narrow_by<To, From>(values.high, values.low, round,
                             [&](int i) { return lanes<To>(amounts)[i] % kBits<To>; });
}

template <class T>
T part(i64 scalar, int index) {
  return static_cast<T>(scalar >> (index * kBits<T>));
}
template <class T, class Low, class High>
Pair make_pair(Low low, High high) {
  return {make<T>(low), make<T>(high)};
}

// vmpa: lanes of both vectors of a pair, each times a factor of its own.
template <class A, class B>
Pair multiply_add(W w, i32 r) {
  const auto half = [&](int which) {
    return make<Wide<A>>([&](int i) {
      return lanes<A>(w.low)[2 * i + which] * part<B>(r, 2 * which) +
             lanes<A>(w.high)[2 * i + which] * part<B>(r, 2 * which + 1);
    });
  };
  return {half(0), half(1)};
}
template <class B>
Pair multiply_add(W w, W x) {
  return both<u16>(kAdd, products<u8, B>(w.low, x.low), products<u8, B>(w.high, x.high));
}
// vdmpy on a pair, and with `third` vtmpy: a filter that slides from the low vector into the high one.
template <class A>
Pair sliding_dot(W w, i32 r, int third) {
  const auto low = lanes<A>(w.low);
  const auto high = lanes<A>(w.high);
  const auto dot = [&](int i, i32 x, i32 y, i32 z) {
    return x * part<i8>(r, 2 * i % 4) + y * part<i8>(r, (2 * i + 1) % 4) + z * third;
  };
  return make_pair<Wide<A>>([&](int i) { return dot(i, low[2 * i], low[2 * i + 1], high[2 * i]); },
                            [&](int i) { return dot(i, low[2 * i + 1], high[2 * i], high[2 * i + 1]); });
}
template <class B>
Vector saturating_dot2(V sum, V first, int first_lane, V second, int second_lane, i32 r) {
  return make<i32>([&](int i) {
    return kSaturate<i32>(lanes<i32>(sum)[i] + i64{lanes<i16>(first)[2 * i + first_lane]} * part<B>(r, 0) +
                          i64{lanes<i16>(second)[2 * i + second_lane]} * part<B>(r, 1));
  });
}
inline Pair sliding_distance2(W w, i32 r) {
  const auto sum = [&](i32 x, i32 y) {
    return kMagnitude(x - part<u16>(r, 0)) + kMagnitude(y - part<u16>(r, 1));
  };
  const auto low = lanes<u16>(w.low);
  return make_pair<u32>([&](int i) { return sum(low[2 * i], low[2 * i + 1]); },
                        [&](int i) { return sum(low[2 * i + 1], lanes<u16>(w.high)[2 * i]); });
}
// vrmpy and vrsad on a pair: four-byte windows at `offset` and at `offset` + 2.
template <class B, class Op>
Pair sliding_reduce4(Op op, W w, i32 r, int offset) {
  const auto window_at = [&](int start) {
    return make<u32>([&](int i) {
      u32 sum = 0;
      for (int j = 0; j < 4; ++j) {
        const int at = start + j;
        sum += op(i32{lanes<u8>(at < 4 ? w.low : w.high)[4 * i + at % 4]}, i32{part<B>(r, j)});
      }
      return sum;
    });
  };
  return {window_at(offset), window_at(offset + 2)};
}
inline constexpr auto kMultiply = [](auto a, auto b) { return a * b; };
inline constexpr auto kDistance = [](i32 a, i32 b) { return kMagnitude(a - b); };

// vmpa and vmps by a piecewise-linear table: `shift` is 1 for signed inputs.
template <class A>
Vector piecewise(V sum, V a, i64 table, int sign, int shift) {
  return make<i16>([&](int i) {
    const i64 term = i64{part<A>(table, lanes<u16>(a)[i] >> 14)} * 32768 * sign;
    return kSaturate<i16>((i64{lanes<i16>(sum)[i]} * lanes<A>(a)[i] * (1 << shift) + term) >> 16);
  });
}

// Splits 64-bit lanes over a pair.
template <class Lane>
Pair make_doubles(Lane lane) {
  return make_pair<u32>([&](int i) { return lane(i); }, [&](int i) { return lane(i) >> 32; });
}
inline Pair shift_into(W w, V a, V amounts) {
  return make_doubles([&](int i) -> u64 {
    const i32 count = ((lanes<i32>(amounts)[i] & 127) ^ 64) - 64;
    if (count == -64) return 0;
    const auto shifted = [&](i64 x) {
      return count < 0 ? static_cast<u64>(x) << -count : static_cast<u64>(x >> count);
    };
    const u64 old = u64{lanes<u32>(w.low)[i]} * 0x100000001;
    return shifted(static_cast<i64>(u64{lanes<u32>(a)[i]} << 32)) | (old & shifted(0xFFFFFFFF));
  });
}
inline Pair multiply_even(V a, V b) {
  const auto product = [&](int i) { return i64{lanes<i32>(a)[i]} * lanes<u16>(b)[2 * i]; };
  return make_pair<u32>([&](int i) { return product(i) << 16; }, [&](int i) { return product(i) >> 16; });
}
inline Pair multiply_odd(W w, V a, V b) {
  const auto sum = [&](int i) {
    return i64{lanes<i32>(a)[i]} * lanes<i16>(b)[2 * i + 1] + lanes<i32>(w.high)[i];
  };
  return make_pair<u32>([&](int i) { return sum(i) << 16 | lanes<u32>(w.low)[i] >> 16; },
                        [&](int i) { return sum(i) >> 16; });
}
inline Vector accumulate_fractional_words(V sum, V a, V b, int round) {
  return each<i32>(
      [&](i64 z, i64 x, i32 y) { return kSaturate<i32>((z + x * (y >> 16) + (round << 14)) >> 15); }, sum, a,
      b);
}

template <class T>
Vector prefix_sum(Q q) {
  int count = 0;
  return make<T>([&](int i) {
    for (size_t j = 0; j < sizeof(T); ++j) count += q.mask.bytes[i * sizeof(T) + j] & 1;
    return count;
  });
}
// The lanes of a + b + the predicate's bit, in 64 bits.
template <class T>
auto carried_sums(V a, V b, Q carry) {
  return [&](int i) { return i64{lanes<T>(a)[i]} + lanes<T>(b)[i] + (carry.mask.bytes[4 * i] & 1); };
}

// v6mpy: a filter of 2 by 3 ten-bit factors over the 2 by 4 bytes of each lane, in either direction.
inline Pair multiply6(W values, W factors, int phase, bool vertical) {
  const auto factor = [&](int i, int row, int tap) {
    const u32 word = lanes<u32>(row == 0 ? factors.low : factors.high)[i];
    return static_cast<i32>((word >> (24 + 2 * tap) << 8 | (word >> 8 * tap & 255)) << 22) >> 22;
  };
  // A byte of the 4 by 2 window: `along` runs over both vectors, and `across` picks one of two lines.
  const auto value = [&](int i, int along, int across) {
    const int byte = vertical ? along % 2 + 2 * across : 2 * (along % 2) + across;
    return lanes<u8>(along < 2 ? values.low : values.high)[4 * i + byte];
  };
  const auto filter = [&](int start, int line) {
    return make<i32>([&](int i) {
      i32 sum = 0;
      for (int row = 0; row < 2; ++row) {
        const int across = line + row;
        for (int tap = 0; tap < 3 && across >= 0 && across < 2; ++tap)
          sum += value(i, start + (vertical ? tap : 2 - tap), across) * factor(i, row, tap);
      }
      return sum;
    });
  };
  const int start = phase < 2 ? 1 : 0;
  return {filter(start, phase % 2 - 1), filter(start, phase % 2)};
}

}  // namespace hexatile::sim::hvx
