// Scalar fixed-point and complex instructions for signal processing. A complex number has its real part in
// the low half.
#include <bit>

#include "sim/emulator/arithmetic.h"
#include "sim/emulator/micro_op.h"

namespace hexatile::sim::emulator {
namespace {

i64 half(u64 a, int index) { return lane<i16>(a, index); }

// The real (0) or imaginary (1) part of a * b, whose lanes are of the types A and B.
template <bool kConjugate, class A = i16, class B = i16>
i64 complex_part(u64 a, u64 b, int part) {
  const i64 imaginary = kConjugate ? -lane<B>(b, 1) : lane<B>(b, 1);
  return lane<A>(a, part) * lane<B>(b, 0) + (part == 0 ? -1 : 1) * lane<A>(a, 1 - part) * imaginary;
}

// Each of these is the exact value for word `i` of a result.
template <bool kConjugate, int kPart>
i64 complex_by_word(u64 a, u64 b, int i) {
  return complex_part<kConjugate>(a >> 32 * i, b >> 32 * i, kPart);
}
template <class B, int kStep>
i64 half_by_half(u64 a, u64 b, int i) {
  return half(a, kStep * i) * lane<B>(b, kStep * i);
}
i64 dot_of_halves(u64 a, u64 b, int i) {
  return half_by_half<i16, 1>(a, b, 2 * i) + half_by_half<i16, 1>(a, b, 2 * i + 1);
}
template <class B, int kOdd>
i64 word_by_half(u64 a, u64 b, int i) {
  return lane<i32>(a, i) * lane<B>(b, 2 * i + kOdd);
}
template <int kWord>
i64 complex_by_reals(u64 a, u64 b, int i) {
  return half(a, i) * half(b, 2 * kWord) + half(a, i + 2) * half(b, 2 * kWord + 1);
}

// sum + kSign * ((kValue * kScale + kRounding) >> kShift) in each word, saturated.
template <class Source, auto kValue, int kScale, int kSign = 1, int kRounding = 0, int kShift = 0>
u64 add_words(u64 sum, Source a, Source b) {
  return pack<i32>([&](int i) {
    return saturate<i32>(lane<i32>(sum, i) + kSign * ((kValue(a, b, i) * kScale + kRounding) >> kShift));
  });
}
template <class Source, auto kAccumulate>
u64 from_zero(Source a, Source b) {
  return kAccumulate(0, a, b);
}
u32 high_halves(u64 words) {
  return pack<u16, u32>([&](int i) { return half(words, 2 * i + 1); });
}
template <class Source, auto kValue, int kScale>
u32 rounded_halves(Source a, Source b) {
  return high_halves(add_words<Source, kValue, kScale, 1, 0x8000>(0, a, b));
}

// Defines "P=form", and "P+=form" as the same added to the target.
template <class Source, auto kAccumulate>
void define_with_sum(const std::string& form) {
  define(("P=" + form).c_str(), from_zero<Source, kAccumulate>, kLateResult);
  define(("P+=" + form).c_str(), kAccumulate, kLateResult);
}

// These define every variant that a family may have, each also with a doubled product.
template <class Source, auto kValue, int kScale = 1>
void define_saturating(const std::string& call, const std::string& raw = "") {
  define_with_sum<Source, add_words<Source, kValue, kScale>>(call + ":sat" + raw);
  define(("P-=" + call + ":sat").c_str(), add_words<Source, kValue, kScale, -1>, kLateResult);
  define(("R=" + call + ":rnd:sat" + raw).c_str(), rounded_halves<Source, kValue, kScale>, kLateResult);
  if constexpr (kScale == 1) define_saturating<Source, kValue, 2>(call + ":<<1", raw);
}
template <auto kValue, int kScale = 1>
void define_word_by_half(const std::string& call) {
  define_with_sum<u64, add_words<u64, kValue, kScale, 1, 0, 16>>(call + ":sat");
  define_with_sum<u64, add_words<u64, kValue, kScale, 1, 0x8000, 16>>(call + ":rnd:sat");
  if constexpr (kScale == 1) define_word_by_half<kValue, 2>(call + ":<<1");
}

template <auto kValue, int kScale = 1>
u64 add_both(u64 sum, u64 a, u64 b) {
  return sum + (kValue(a, b, 0) + kValue(a, b, 1)) * kScale;
}

template <bool kConjugate, int kPart>
i32 complex_word_by_half(u64 a, u32 b) {
  return saturate<i32>((complex_part<kConjugate, i32>(a, b, kPart) + 0x4000) >> 15);
}

u64 add_byte_dots(u64 sum, u64 a, u64 b) {
  const auto product = [&](int i) { return lane<i8>(a, i) * lane<u8>(b, i); };
  return pack<i16>([&](int i) { return saturate<i16>(half(sum, i) + product(2 * i) + product(2 * i + 1)); });
}

// One part of complex number `index`, multiplied by 1, -j, j or -1 as its two bits of `control` say.
template <class T>
i64 rotated(u64 a, u32 control, int index, int part) {
  const u32 turn = control >> 2 * index & 3;
  const i64 value = lane<T>(a, 2 * index + (turn % 3 == 0 ? part : 1 - part));
  return (turn >> (1 - part) & 1) != 0 ? -value : value;
}
u64 add_rotated(u64 sum, u64 a, u32 controls, u32 byte) {
  return pack<i32>([&](int part) {
    i64 total = lane<i32>(sum, part);
    for (int i = 0; i < 4; ++i) total += rotated<i8>(a, controls >> 8 * byte, i, part);
    return total;
  });
}
i64 negated_if(u64 a, u32 bits, int i) { return (bits >> i & 1) != 0 ? -half(a, i) : half(a, i); }

// a + j * b, or with a kSign of -1, a - j * b. kHalve is 1 to halve the result with rounding.
template <class T, int kSign, int kHalve = 0>
u64 add_turned(u64 a, u64 b) {
  return pack<T>([&](int i) {
    return saturate<T>((lane<T>(a, i) + (i % 2 == 0 ? -kSign : kSign) * lane<T>(b, i ^ 1) + kHalve) >>
                       kHalve);
  });
}

// `best` holds the extreme so far, and in its high word that lane's address.
template <class T, int kSign>
u64 find_extreme(u64 best, u64 a, u32 address) {
  i64 value = lane<T>(best, 0);
  u64 place = best >> 32;
  for (u32 i = 0; i < 8 / sizeof(T); ++i) {
    if (kSign * lane<T>(a, i) > kSign * value) value = lane<T>(a, i), place = address | i * sizeof(T);
  }
  return place << 32 | static_cast<u32>(value);
}

// Viterbi's add-compare-select.
i64 first_path(u64 x, u64 b, int i) { return half(x, i) + half(b, i); }
i64 second_path(u64 a, u64 b, int i) { return half(a, i) - half(b, i); }
u32 chosen_paths(u64 x, u64 a, u64 b) {
  u32 bits = 0;
  for (int i = 0; i < 4; ++i) bits |= first_path(x, b, i) > second_path(a, b, i) ? 3 << 2 * i : 0;
  return bits;
}

}  // namespace

// clang-format off
void define_fixed_point_forms() {
  define_saturating<u32, half_by_half<i16, 1>>("vmpyh(R,R)");
  define_saturating<u32, half_by_half<u16, 1>>("vmpyhsu(R,R)");
  define_saturating<u64, half_by_half<i16, 2>>("vmpyeh(P,P)");
  define_saturating<u64, dot_of_halves>("vdmpy(P,P)");
  define_saturating<u32, complex_part<false>>("cmpy(R,R)");
  define_saturating<u32, complex_part<true>>("cmpy(R,R*)");
  define_saturating<u64, complex_by_word<false, 0>>("vcmpyr(P,P)");
  define_saturating<u64, complex_by_word<false, 1>>("vcmpyi(P,P)");
  define_saturating<u64, complex_by_reals<0>, 2>("vrcmpys(P,P):<<1", ":raw:lo");
  define_saturating<u64, complex_by_reals<1>, 2>("vrcmpys(P,P):<<1", ":raw:hi");
  define_word_by_half<word_by_half<i16, 0>>("vmpyweh(P,P)");
  define_word_by_half<word_by_half<i16, 1>>("vmpywoh(P,P)");
  define_word_by_half<word_by_half<u16, 0>>("vmpyweuh(P,P)");
  define_word_by_half<word_by_half<u16, 1>>("vmpywouh(P,P)");
  define_with_sum<u64, add_both<word_by_half<i16, 0>>>("vrmpyweh(P,P)");
  define_with_sum<u64, add_both<word_by_half<i16, 1>>>("vrmpywoh(P,P)");
  define_with_sum<u64, add_both<word_by_half<i16, 0>, 2>>("vrmpyweh(P,P):<<1");
  define_with_sum<u64, add_both<word_by_half<i16, 1>, 2>>("vrmpywoh(P,P):<<1");
  define_with_sum<u64, add_both<complex_by_word<false, 0>>>("vrcmpyr(P,P)");
  define_with_sum<u64, add_both<complex_by_word<false, 1>>>("vrcmpyi(P,P)");
  define_with_sum<u64, add_both<complex_by_word<true, 0>>>("vrcmpyr(P,P*)");
  define_with_sum<u64, add_both<complex_by_word<true, 1>>>("vrcmpyi(P,P*)");
  define_with_sum<u64, add_byte_dots>("vdmpybsu(P,P):sat");
  define("P+=vmpyeh(P,P)", [](u64 x, u64 a, u64 b) { return pack<i32>([&](int i) { return lane<i32>(x, i) + half_by_half<i16, 2>(a, b, i); }); }, kLateResult);
  define("P=cmpyr(R,R)", [](u32 a, u32 b) { return complex_part<false>(a, b, 0); }, kLateResult);
  define("P=cmpyi(R,R)", [](u32 a, u32 b) { return complex_part<false>(a, b, 1); }, kLateResult);
  define("R=cmpyrwh(P,R):<<1:rnd:sat", complex_word_by_half<false, 0>, kLateResult);
  define("R=cmpyiwh(P,R):<<1:rnd:sat", complex_word_by_half<false, 1>, kLateResult);
  define("R=cmpyrwh(P,R*):<<1:rnd:sat", complex_word_by_half<true, 0>, kLateResult);
  define("R=cmpyiwh(P,R*):<<1:rnd:sat", complex_word_by_half<true, 1>, kLateResult);

  define("P=vconj(P):sat", [](u64 a) { return pack<i16>([&](int i) { return saturate<i16>(negated_if(a, 0b1010, i)); }); });
  define("P=vcnegh(P,R)", [](u64 a, u32 bits) { return pack<i16>([&](int i) { return saturate<i16>(negated_if(a, bits, i)); }); });
  define("P+=vrcnegh(P,R)", [](u64 x, u64 a, u32 bits) { for (int i = 0; i < 4; ++i) x += negated_if(a, bits, i); return x; }, kLateResult);
  define("P=vcrotate(P,R)", [](u64 a, u32 control) { return pack<i16>([&](int i) { return saturate<i16>(rotated<i16>(a, control, i / 2, i % 2)); }); });
  define("P=vrcrotate(P,R,R)", [](u64 a, u32 controls, u32 byte) { return add_rotated(0, a, controls, byte); }, kLateResult);
  define("P+=vrcrotate(P,R,R)", add_rotated, kLateResult);
  define("P=vxsubaddh(P,P):sat", add_turned<i16, 1>);
  define("P=vxaddsubh(P,P):sat", add_turned<i16, -1>);
  define("P=vxsubaddw(P,P):sat", add_turned<i32, 1>);
  define("P=vxaddsubw(P,P):sat", add_turned<i32, -1>);
  define("P=vxsubaddh(P,P):rnd:>>1:sat", add_turned<i16, 1, 1>);
  define("P=vxaddsubh(P,P):rnd:>>1:sat", add_turned<i16, -1, 1>);
  define("R=vrndwh(P)", [](u64 a) { return high_halves(pack<i32>([&](int i) { return lane<i32>(a, i) + 0x8000; })); });
  define("R=vrndwh(P):sat", [](u64 a) { return high_halves(pack<i32>([&](int i) { return saturate<i32>(lane<i32>(a, i) + 0x8000); })); });

  // These also read their target, which comes first.
  define("P=vrmaxh(P,P,R)", find_extreme<i16, 1>, kLateResult);
  define("P=vrmaxuh(P,P,R)", find_extreme<u16, 1>, kLateResult);
  define("P=vrmaxw(P,P,R)", find_extreme<i32, 1>, kLateResult);
  define("P=vrmaxuw(P,P,R)", find_extreme<u32, 1>, kLateResult);
  define("P=vrminh(P,P,R)", find_extreme<i16, -1>, kLateResult);
  define("P=vrminuh(P,P,R)", find_extreme<u16, -1>, kLateResult);
  define("P=vrminw(P,P,R)", find_extreme<i32, -1>, kLateResult);
  define("P=vrminuw(P,P,R)", find_extreme<u32, -1>, kLateResult);
  define("P=vacsh(P,P,P)", [](u64 x, u64 a, u64 b) { return pack<i16>([&](int i) { return saturate<i16>(std::max(first_path(x, b, i), second_path(a, b, i))); }); }, kLateResult);
  define("p=vacsh(P,P,P)", chosen_paths);
}
// clang-format on

}  // namespace hexatile::sim::emulator
