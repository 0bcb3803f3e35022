// Scalar instructions on bytes, halves or words packed in a register or a pair.
#include <bit>

#include "sim/emulator/arithmetic.h"
#include "sim/emulator/micro_op.h"

namespace hexatile::sim::emulator {
namespace {

template <class T>
constexpr auto kSaturatingAdd = [](i64 a, i64 b) { return saturate<T>(a + b); };
template <class T>
constexpr auto kSaturatingSubtract = [](i64 a, i64 b) { return saturate<T>(a - b); };
constexpr auto kAdd = [](i64 a, i64 b) { return a + b; };
constexpr auto kSubtract = [](i64 a, i64 b) { return a - b; };
constexpr auto kAverage = [](i64 a, i64 b) { return (a + b) >> 1; };
constexpr auto kRoundedAverage = [](i64 a, i64 b) { return (a + b + 1) >> 1; };
constexpr auto kHalfDifference = [](i64 a, i64 b) { return (a - b) >> 1; };
// Halves `sum`, rounding a tie to even.
constexpr i64 convergent_half(i64 sum) { return (sum + (sum >> 1 & sum & 1)) >> 1; }
constexpr auto kConvergentAverage = [](i64 a, i64 b) { return convergent_half(a + b); };
template <class T>
constexpr auto kConvergentHalfDifference = [](i64 a, i64 b) { return saturate<T>(convergent_half(a - b)); };
template <class T>
constexpr auto kRoundedHalfDifference = [](i64 a, i64 b) { return saturate<T>((a - b + 1) >> 1); };
constexpr auto kDistance = [](i64 a, i64 b) { return std::abs(a - b); };
constexpr auto kMax = [](i64 a, i64 b) { return std::max(a, b); };
constexpr auto kMin = [](i64 a, i64 b) { return std::min(a, b); };
constexpr auto kEqual = [](i64 a, i64 b) { return a == b; };
constexpr auto kGreater = [](i64 a, i64 b) { return a > b; };

template <class T, auto kOperation, class Word = u64>
Word lanewise(Word a, Word b) {
  return pack<T, Word>([&](int i) { return kOperation(lane<T>(a, i), lane<T>(b, i)); });
}

// A predicate has a bit for each byte. An immediate is compared with every lane.
template <class T, auto kComparison, class Right = u64>
u32 compare(u64 a, Right b) {
  u32 bits = 0;
  for (size_t byte = 0; byte < 8; ++byte) {
    const int i = byte / sizeof(T);
    bits |= kComparison(lane<T>(a, i), sizeof(Right) == 8 ? lane<T>(b, i) : static_cast<T>(b)) << byte;
  }
  return bits;
}

template <class T, int kDirection>
u64 shift(u64 a, u32 amount) {
  return pack<T>(
      [&](int i) { return shift_left(static_cast<T>(lane<T>(a, i)), kDirection * shift_count(amount)); });
}

u64 rounding_shift_halves(u64 a, u32 count) {
  return pack<i16>([&](int i) { return ((lane<i16>(a, i) >> count) + 1) >> 1; });
}

template <class T, class Result>
u64 magnitude(u64 a) {
  return pack<T>([&](int i) { return saturate<Result>(std::abs(lane<T>(a, i))); });
}

template <class From, class To>
u64 widen(u32 a) {
  return pack<To>([&](int i) { return lane<From>(a, i); });
}

// Saturates each lane to To, and packs the results in lanes of type Lane.
template <class From, class To, class Lane, class Word, class Input = u64>
Word narrow(Input a) {
  return pack<Lane, Word>(
      [&](size_t i) { return i < sizeof(a) / sizeof(From) ? saturate<To>(lane<From>(a, i)) : 0; });
}

template <class T, int kOdd>
u64 shuffle(u64 a, u64 b) {
  return pack<T>([&](int i) { return lane<T>(i % 2 != 0 ? a : b, (i & ~1) + kOdd); });
}

template <class T, int kOdd>
u64 truncate(u64 a, u64 b) {
  constexpr int kHalf = 4 / sizeof(T);
  return pack<T>([&](int i) { return lane<T>(i < kHalf ? b : a, 2 * (i % kHalf) + kOdd); });
}

// Each lane of Sum adds up the terms of the lanes under it.
template <class Sum, class A, class B, auto kTerm>
u64 reduce(u64 a, u64 b) {
  constexpr int kTerms = sizeof(Sum) / sizeof(A);
  return pack<Sum>([&](int i) {
    i64 sum = 0;
    for (int j = i * kTerms; j < (i + 1) * kTerms; ++j) sum += kTerm(lane<A>(a, j), lane<B>(b, j));
    return sum;
  });
}
constexpr auto kProduct = [](i64 a, i64 b) { return a * b; };

template <class Product, class A, class B>
u64 products(u32 a, u32 b) {
  return pack<Product>([&](int i) { return lane<A>(a, i) * lane<B>(b, i); });
}

template <auto kFunction, class Lane, class Source>
u64 accumulate(u64 sum, Source a, Source b) {
  return lanewise<Lane, kAdd>(sum, kFunction(a, b));
}

u64 byte_mask(u32 predicate) {
  return pack<u8>([&](int i) { return (predicate >> i & 1) != 0 ? 0xFF : 0; });
}
u64 align(u64 a, u64 b, u32 bytes) {
  return shift_left(b, -8 * static_cast<int>(bytes & 7)) |
         shift_left(a, 64 - 8 * static_cast<int>(bytes & 7));
}
u64 splice(u64 a, u64 b, u32 bytes) { return b << 8 * (bytes & 7) | (a & ((u64{1} << 8 * (bytes & 7)) - 1)); }

}  // namespace

// clang-format off
void define_packed_forms() {
  define("P=vaddub(P,P)", lanewise<u8, kAdd>);
  define("P=vaddh(P,P)", lanewise<i16, kAdd>);
  define("P=vaddw(P,P)", lanewise<i32, kAdd>);
  define("R=vaddh(R,R)", lanewise<i16, kAdd, u32>);
  define("P=vaddub(P,P):sat", lanewise<u8, kSaturatingAdd<u8>>);
  define("P=vaddh(P,P):sat", lanewise<i16, kSaturatingAdd<i16>>);
  define("P=vadduh(P,P):sat", lanewise<u16, kSaturatingAdd<u16>>);
  define("P=vaddw(P,P):sat", lanewise<i32, kSaturatingAdd<i32>>);
  define("R=vaddh(R,R):sat", lanewise<i16, kSaturatingAdd<i16>, u32>);
  define("R=vadduh(R,R):sat", lanewise<u16, kSaturatingAdd<u16>, u32>);
  define("P=vsubub(P,P)", lanewise<u8, kSubtract>);
  define("P=vsubh(P,P)", lanewise<i16, kSubtract>);
  define("P=vsubw(P,P)", lanewise<i32, kSubtract>);
  define("R=vsubh(R,R)", lanewise<i16, kSubtract, u32>);
  define("P=vsubub(P,P):sat", lanewise<u8, kSaturatingSubtract<u8>>);
  define("P=vsubh(P,P):sat", lanewise<i16, kSaturatingSubtract<i16>>);
  define("P=vsubuh(P,P):sat", lanewise<u16, kSaturatingSubtract<u16>>);
  define("P=vsubw(P,P):sat", lanewise<i32, kSaturatingSubtract<i32>>);
  define("R=vsubh(R,R):sat", lanewise<i16, kSaturatingSubtract<i16>, u32>);
  define("R=vsubuh(R,R):sat", lanewise<u16, kSaturatingSubtract<u16>, u32>);
  define("P=vavgub(P,P)", lanewise<u8, kAverage>);
  define("P=vavgh(P,P)", lanewise<i16, kAverage>);
  define("P=vavguh(P,P)", lanewise<u16, kAverage>);
  define("P=vavgw(P,P)", lanewise<i32, kAverage>);
  define("P=vavguw(P,P)", lanewise<u32, kAverage>);
  define("R=vavgh(R,R)", lanewise<i16, kAverage, u32>);
  define("P=vavgub(P,P):rnd", lanewise<u8, kRoundedAverage>);
  define("P=vavgh(P,P):rnd", lanewise<i16, kRoundedAverage>);
  define("P=vavguh(P,P):rnd", lanewise<u16, kRoundedAverage>);
  define("P=vavgw(P,P):rnd", lanewise<i32, kRoundedAverage>);
  define("P=vavguw(P,P):rnd", lanewise<u32, kRoundedAverage>);
  define("R=vavgh(R,R):rnd", lanewise<i16, kRoundedAverage, u32>);
  define("P=vnavgh(P,P)", lanewise<i16, kHalfDifference>);
  define("P=vnavgw(P,P)", lanewise<i32, kHalfDifference>);
  define("R=vnavgh(R,R)", lanewise<i16, kHalfDifference, u32>);
  define("P=vavgh(P,P):crnd", lanewise<i16, kConvergentAverage>);
  define("P=vavgw(P,P):crnd", lanewise<i32, kConvergentAverage>);
  define("P=vnavgh(P,P):crnd:sat", lanewise<i16, kConvergentHalfDifference<i16>>);
  define("P=vnavgw(P,P):crnd:sat", lanewise<i32, kConvergentHalfDifference<i32>>);
  define("P=vnavgh(P,P):rnd:sat", lanewise<i16, kRoundedHalfDifference<i16>>);
  define("P=vnavgw(P,P):rnd:sat", lanewise<i32, kRoundedHalfDifference<i32>>);
  define("R=vaddhub(P,P):sat", [](u64 a, u64 b) { return narrow<i16, u8, u8, u32>(lanewise<i16, kSaturatingAdd<i16>>(a, b)); });
  define("P=vabsdiffb(P,P)", lanewise<i8, kDistance>);
  define("P=vabsdiffub(P,P)", lanewise<u8, kDistance>);
  define("P=vabsdiffh(P,P)", lanewise<i16, kDistance>);
  define("P=vabsdiffw(P,P)", lanewise<i32, kDistance>);
  define("P=vabsh(P)", magnitude<i16, i64>);
  define("P=vabsw(P)", magnitude<i32, i64>);
  define("P=vabsh(P):sat", magnitude<i16, i16>);
  define("P=vabsw(P):sat", magnitude<i32, i32>);
  define("P=vmaxb(P,P)", lanewise<i8, kMax>);
  define("P=vmaxub(P,P)", lanewise<u8, kMax>);
  define("P=vmaxh(P,P)", lanewise<i16, kMax>);
  define("P=vmaxuh(P,P)", lanewise<u16, kMax>);
  define("P=vmaxw(P,P)", lanewise<i32, kMax>);
  define("P=vmaxuw(P,P)", lanewise<u32, kMax>);
  define("P=vminb(P,P)", lanewise<i8, kMin>);
  define("P=vminub(P,P)", lanewise<u8, kMin>);
  define("P=vminh(P,P)", lanewise<i16, kMin>);
  define("P=vminuh(P,P)", lanewise<u16, kMin>);
  define("P=vminw(P,P)", lanewise<i32, kMin>);
  define("P=vminuw(P,P)", lanewise<u32, kMin>);

  define("p=vcmpb.eq(P,P)", compare<u8, kEqual>);
  define("p=vcmpb.gt(P,P)", compare<i8, kGreater>);
  define("p=vcmpb.gtu(P,P)", compare<u8, kGreater>);
  define("p=vcmph.eq(P,P)", compare<u16, kEqual>);
  define("p=vcmph.gt(P,P)", compare<i16, kGreater>);
  define("p=vcmph.gtu(P,P)", compare<u16, kGreater>);
  define("p=vcmpw.eq(P,P)", compare<u32, kEqual>);
  define("p=vcmpw.gt(P,P)", compare<i32, kGreater>);
  define("p=vcmpw.gtu(P,P)", compare<u32, kGreater>);
  define("p=vcmpb.eq(P,R)", compare<u8, kEqual, u32>);
  define("p=vcmpb.gt(P,R)", compare<i8, kGreater, u32>);
  define("p=vcmpb.gtu(P,R)", compare<u8, kGreater, u32>);
  define("p=vcmph.eq(P,R)", compare<u16, kEqual, u32>);
  define("p=vcmph.gt(P,R)", compare<i16, kGreater, u32>);
  define("p=vcmph.gtu(P,R)", compare<u16, kGreater, u32>);
  define("p=vcmpw.eq(P,R)", compare<u32, kEqual, u32>);
  define("p=vcmpw.gt(P,R)", compare<i32, kGreater, u32>);
  define("p=vcmpw.gtu(P,R)", compare<u32, kGreater, u32>);
  define("p=vminub(P,P)", compare<u8, kGreater>);
  define("P=mask(p)", byte_mask);
  define("P=vmux(p,P,P)", [](u32 p, u64 a, u64 b) { return (a & byte_mask(p)) | (b & ~byte_mask(p)); });

  define("P=vaslh(P,R)", shift<i16, 1>);
  define("P=vasrh(P,R)", shift<i16, -1>);
  define("P=vlslh(P,R)", shift<u16, 1>);
  define("P=vlsrh(P,R)", shift<u16, -1>);
  define("P=vaslw(P,R)", shift<i32, 1>);
  define("P=vasrw(P,R)", shift<i32, -1>);
  define("P=vlslw(P,R)", shift<u32, 1>);
  define("P=vlsrw(P,R)", shift<u32, -1>);
  define("P=vasrh(P,R):raw", rounding_shift_halves);
  define("R=vasrhub(P,R):raw", [](u64 a, u32 b) { return narrow<i16, u8, u8, u32>(rounding_shift_halves(a, b)); });
  define("R=vasrhub(P,R):sat", [](u64 a, u32 b) { return narrow<i16, u8, u8, u32>(shift<i16, -1>(a, b)); });
  define("R=vasrw(P,R)", [](u64 a, u32 b) { return static_cast<u32>(truncate<u16, 0>(0, shift<i32, -1>(a, b))); });

  define("R=vsplatb(R)", [](u8 a) { return a * 0x01010101U; });
  define("P=vsplatb(R)", [](u8 a) { return a * u64{0x0101010101010101}; });
  define("P=vsplath(R)", [](u16 a) { return a * u64{0x0001000100010001}; });
  define("P=vsxtbh(R)", widen<i8, i16>);
  define("P=vzxtbh(R)", widen<u8, i16>);
  define("P=vsxthw(R)", widen<i16, i32>);
  define("P=vzxthw(R)", widen<u16, i32>);
  define("R=vsathb(P)", narrow<i16, i8, u8, u32>);
  define("R=vsathub(P)", narrow<i16, u8, u8, u32>);
  define("R=vsatwh(P)", narrow<i32, i16, u16, u32>);
  define("R=vsatwuh(P)", narrow<i32, u16, u16, u32>);
  define("R=vsathb(R)", narrow<i16, i8, u8, u32, u32>);
  define("R=vsathub(R)", narrow<i16, u8, u8, u32, u32>);
  define("P=vsathb(P)", narrow<i16, i8, u16, u64>);
  define("P=vsathub(P)", narrow<i16, u8, u16, u64>);
  define("P=vsatwh(P)", narrow<i32, i16, u32, u64>);
  define("P=vsatwuh(P)", narrow<i32, u16, u32, u64>);
  define("R=vtrunehb(P)", [](u64 a) { return static_cast<u32>(truncate<u8, 0>(0, a)); });
  define("R=vtrunohb(P)", [](u64 a) { return static_cast<u32>(truncate<u8, 1>(0, a)); });
  define("P=vtrunehb(P,P)", truncate<u8, 0>);
  define("P=vtrunohb(P,P)", truncate<u8, 1>);
  define("P=vtrunewh(P,P)", truncate<u16, 0>);
  define("P=vtrunowh(P,P)", truncate<u16, 1>);
  define("P=shuffeb(P,P)", shuffle<u8, 0>);
  define("P=shuffob(P,P)", shuffle<u8, 1>);
  define("P=shuffeh(P,P)", shuffle<u16, 0>);
  define("P=shuffoh(P,P)", shuffle<u16, 1>);
  define("P=packhl(R,R)", [](u32 a, u32 b) { return widen<u16, u32>(a) << 16 | widen<u16, u32>(b); });
  define("P=valignb(P,P,R)", align);
  define("P=valignb(P,P,p)", align);
  define("P=vspliceb(P,P,R)", splice);
  define("P=vspliceb(P,P,p)", splice);

  define("P=vmpybu(R,R)", products<u16, u8, u8>, kLateResult);
  define("P=vmpybsu(R,R)", products<u16, i8, u8>, kLateResult);
  define("P=vrmpybu(P,P)", reduce<u32, u8, u8, kProduct>, kLateResult);
  define("P=vrmpybsu(P,P)", reduce<u32, i8, u8, kProduct>, kLateResult);
  define("P=vrmpyh(P,P)", reduce<u64, i16, i16, kProduct>, kLateResult);
  define("P=vraddub(P,P)", reduce<u32, u8, u8, kAdd>, kLateResult);
  define("P=vrsadub(P,P)", reduce<u32, u8, u8, kDistance>, kLateResult);
  define("R=vraddh(P,P)", [](u64 a, u64 b) { return static_cast<u32>(reduce<u64, i16, i16, kAdd>(a, b)); }, kLateResult);
  define("R=vradduh(P,P)", [](u64 a, u64 b) { return static_cast<u32>(reduce<u64, u16, u16, kAdd>(a, b)); }, kLateResult);
  define("P+=vmpybu(R,R)", accumulate<products<u16, u8, u8>, u16, u32>, kLateResult);
  define("P+=vmpybsu(R,R)", accumulate<products<u16, i8, u8>, u16, u32>, kLateResult);
  define("P+=vmpyh(R,R)", accumulate<products<u32, i16, i16>, u32, u32>, kLateResult);
  define("P+=vrmpybu(P,P)", accumulate<reduce<u32, u8, u8, kProduct>, u32, u64>, kLateResult);
  define("P+=vrmpybsu(P,P)", accumulate<reduce<u32, i8, u8, kProduct>, u32, u64>, kLateResult);
  define("P+=vrmpyh(P,P)", accumulate<reduce<u64, i16, i16, kProduct>, u64, u64>, kLateResult);
  define("P+=vraddub(P,P)", accumulate<reduce<u32, u8, u8, kAdd>, u32, u64>, kLateResult);
  define("P+=vrsadub(P,P)", accumulate<reduce<u32, u8, u8, kDistance>, u32, u64>, kLateResult);
}
// clang-format on

}  // namespace hexatile::sim::emulator
