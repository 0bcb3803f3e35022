// Scalar integer instructions. Nested and accumulating forms are put together from these by lowering.cpp.
#include <bit>

#include "sim/emulator/arithmetic.h"
#include "sim/emulator/micro_op.h"

namespace hexatile::sim::emulator {
namespace {

u64 low_bits(u32 width) { return width >= 64 ? ~u64{0} : (u64{1} << width) - 1; }

u64 extract(u64 value, u32 width, int offset) { return shift_left(value, -offset) & low_bits(width); }

i64 extract_signed(u64 value, u32 width, int offset) {
  return width == 0 ? 0 : static_cast<i64>(extract(value, width, offset) << (64 - width)) >> (64 - width);
}

u64 insert(u64 into, u64 value, u32 width, int offset) {
  if (offset < 0) return 0;
  return (into & ~(low_bits(width) << offset)) | (value & low_bits(width)) << offset;
}

// A pair that describes a field has its width in the high word.
u32 width_in(u64 field) { return field >> 32 & 63; }

template <class T>
u32 leading_sign_bits(T value) {
  return std::countl_zero(static_cast<std::make_unsigned_t<T>>(value < 0 ? ~value : value));
}

i32 saturating_shift(i32 value, int count) {
  return saturate<i32>(count < 0 ? shift_left<i64>(value, count) : i128{value} << count);
}

i64 rounding_shift(i64 value, u32 count) {
  return static_cast<i64>((i128{value} + (i128{1} << count >> 1)) >> count);
}

i64 convergent_shift(i64 value, u32 count) {
  const bool is_tie = count != 0 && (value & low_bits(count)) == u64{1} << (count - 1);
  return rounding_shift(value, count) & (is_tie ? ~i64{1} : ~i64{0});
}

u64 spread_bits(u32 value) {
  u64 result = 0;
  for (int i = 0; i < 32; ++i) result |= u64{value >> i & 1} << 2 * i;
  return result;
}

u64 gather_bits(u64 value) {
  u64 result = 0;
  for (int i = 0; i < 32; ++i) result |= (value >> 2 * i & 1) << i;
  return result;
}

u64 carryless_product(u64 a, u32 b) {
  u64 result = 0;
  for (int i = 0; i < 32; ++i) result ^= (b >> i & 1) != 0 ? a << i : 0;
  return result;
}

// The carry-less products of the low halves and of the high halves, with their halves interleaved.
u64 carryless_halves(u32 a, u32 b) {
  return pack<u16>(
      [&](int i) { return carryless_product(lane<u16>(a, i % 2), lane<u16>(b, i % 2)) >> i / 2 * 16; });
}

// Copies a field of `a` into the address of a table whose entries have 2^kScale bytes.
template <int kScale>
u32 table_index(u32 address, u32 a, u32 width, i32 offset) {
  return insert(address, extract(a, width, offset + kScale), width, kScale);
}

// Whether the ring of 16 bits has 9 ones in a row.
bool has_fast_corner(u8 high, u8 low) {
  u32 bits = (high << 8 | low) * 0x10001U;
  for (int i = 0; i < 8; ++i) bits &= bits >> 1;
  return bits != 0;
}

bool matches_tlb_entry(u64 entry, u32 page) {
  const u32 mask = 0x07FFFFFF & ~0U << 2 * std::min(std::countr_zero(static_cast<u32>(entry)), 6);
  return entry >> 63 != 0 && ((entry >> 32 ^ page) & mask) == 0;
}

template <int kWord>
bool is_in_bounds(u64 values, u64 bounds) {
  return lane<u32>(values, kWord) >= lane<u32>(bounds, 0) && lane<u32>(values, kWord) < lane<u32>(bounds, 1);
}

// clang-format off
void define_moves_and_logic() {
  define("R=R", [](u32 a) { return a; });
  define("P=P", [](u64 a) { return a; });
  define("P=R", [](i32 a) { return i64{a}; });
  define("R=p", [](u8 a) { return a; });
  define("p=R", [](u8 a) { return a; });
  define("p=p", [](u8 a) { return a; });
  define("R.l=R", [](u32 x, u16 a) { return (x & 0xFFFF0000) | a; });
  define("R.h=R", [](u16 x, u32 a) { return a << 16 | x; });
  define("P=combine(R,R)", [](u32 a, u32 b) { return u64{a} << 32 | b; });
  define("R=combine(R.l,R.l)", [](u32 a, u16 b) { return a << 16 | b; });
  define("R=mux(p,R,R)", [](u32 p, u32 a, u32 b) { return (p & 1) != 0 ? a : b; });
  define("R=sxtb(R)", [](i8 a) { return a; });
  define("R=sxth(R)", [](i16 a) { return a; });
  define("R=zxtb(R)", [](u8 a) { return a; });
  define("R=zxth(R)", [](u16 a) { return a; });
  define("P=sxtw(R)", [](i32 a) { return i64{a}; });
  define("R=and(R,R)", [](u32 a, u32 b) { return a & b; });
  define("R=or(R,R)", [](u32 a, u32 b) { return a | b; });
  define("R=xor(R,R)", [](u32 a, u32 b) { return a ^ b; });
  define("R=not(R)", [](u32 a) { return ~a; });
  define("P=and(P,P)", [](u64 a, u64 b) { return a & b; });
  define("P=or(P,P)", [](u64 a, u64 b) { return a | b; });
  define("P=xor(P,P)", [](u64 a, u64 b) { return a ^ b; });
  define("P=not(P)", [](u64 a) { return ~a; });
  define("p=and(p,p)", [](u32 a, u32 b) { return a & b; });
  define("p=or(p,p)", [](u32 a, u32 b) { return a | b; });
  define("p=xor(p,p)", [](u32 a, u32 b) { return a ^ b; });
  define("p=not(p)", [](u32 a) { return a ^ 0xFF; });
  define("p=any8(p)", [](u8 a) { return a != 0; });
  define("p=all8(p)", [](u8 a) { return a == 0xFF; });
  define("R=vitpack(p,p)", [](u32 a, u32 b) { return (a & 0x55) | (b & 0xAA); });
}

void define_comparisons() {
  define("p=cmp.eq(R,R)", [](u32 a, u32 b) { return a == b; });
  define("p=cmp.gt(R,R)", [](i32 a, i32 b) { return a > b; });
  define("p=cmp.gtu(R,R)", [](u32 a, u32 b) { return a > b; });
  define("p=cmp.eq(P,P)", [](u64 a, u64 b) { return a == b; });
  define("p=cmp.gt(P,P)", [](i64 a, i64 b) { return a > b; });
  define("p=cmp.gtu(P,P)", [](u64 a, u64 b) { return a > b; });
  define("p=cmpb.eq(R,R)", [](u8 a, u8 b) { return a == b; });
  define("p=cmpb.gt(R,R)", [](i8 a, i8 b) { return a > b; });
  define("p=cmpb.gtu(R,R)", [](u8 a, u8 b) { return a > b; });
  define("p=cmph.eq(R,R)", [](u16 a, u16 b) { return a == b; });
  define("p=cmph.gt(R,R)", [](i16 a, i16 b) { return a > b; });
  define("p=cmph.gtu(R,R)", [](u16 a, u16 b) { return a > b; });
  // An extended immediate is compared whole.
  define("p=cmpb.gtu(R,I)", [](u8 a, u32 b) { return a > b; });
  define("p=cmph.eq(R,I)", [](i16 a, i32 b) { return a == b; });
  define("p=cmph.gt(R,I)", [](i16 a, i32 b) { return a > b; });
  define("p=cmph.gtu(R,I)", [](u16 a, u32 b) { return a > b; });
  define("R=cmp.eq(R,R)", [](u32 a, u32 b) { return a == b ? 1 : 0; });
  define("R=!cmp.eq(R,R)", [](u32 a, u32 b) { return a != b ? 1 : 0; });
  define("p=tstbit(R,R)", [](u32 a, u32 b) { return (a & shift_left(1U, shift_count(b))) != 0; });
  define("p=boundscheck(P,P):raw:lo", is_in_bounds<0>);
  define("p=boundscheck(P,P):raw:hi", is_in_bounds<1>);
  define("p=fastcorner9(p,p)", has_fast_corner);
  define("p=tlbmatch(P,R)", matches_tlb_entry);
  define("p=bitsset(R,R)", [](u32 a, u32 b) { return (a & b) == b; });
  define("p=bitsclr(R,R)", [](u32 a, u32 b) { return (a & b) == 0; });
}

void define_sums() {
  define("R=add(R,R)", [](u32 a, u32 b) { return a + b; });
  define("R=sub(R,R)", [](u32 a, u32 b) { return a - b; });
  define("R=add(R,R):sat", [](i32 a, i32 b) { return saturate<i32>(i64{a} + b); });
  define("R=sub(R,R):sat", [](i32 a, i32 b) { return saturate<i32>(i64{a} - b); });
  define("P=add(P,P)", [](u64 a, u64 b) { return a + b; });
  define("P=sub(P,P)", [](u64 a, u64 b) { return a - b; });
  define("P=add(P,P):sat", [](i64 a, i64 b) { return saturate<i64>(i128{a} + b); });
  define("P=add(P,P):raw:lo", [](u64 a, u64 b) { return b + static_cast<i32>(a); });
  define("P=add(P,P):raw:hi", [](i64 a, u64 b) { return b + (a >> 32); });
  define("P=add(P,P,p):carry", [](u64 a, u64 b, u32 p) { return a + b + (p & 1); });
  define("p=add(P,P,p):carry", [](u64 a, u64 b, u32 p) { return (i128{a} + b + (p & 1)) >> 64 != 0; });
  define("P=sub(P,P,p):carry", [](u64 a, u64 b, u32 p) { return a + ~b + (p & 1); });
  define("p=sub(P,P,p):carry", [](u64 a, u64 b, u32 p) { return (i128{a} + ~b + (p & 1)) >> 64 != 0; });
  define("R=add(R.l,R.l)", [](i16 a, i16 b) { return static_cast<i16>(a + b); });
  define("R=sub(R.l,R.l)", [](i16 a, i16 b) { return static_cast<i16>(a - b); });
  define("R=add(R.l,R.l):sat", [](i16 a, i16 b) { return saturate<i16>(a + b); });
  define("R=sub(R.l,R.l):sat", [](i16 a, i16 b) { return saturate<i16>(a - b); });
  define("R=add(R.l,R.l):<<16", [](u32 a, u32 b) { return (a + b) << 16; });
  define("R=sub(R.l,R.l):<<16", [](u32 a, u32 b) { return (a - b) << 16; });
  define("R=add(R.l,R.l):sat:<<16", [](i16 a, i16 b) { return saturate<i16>(a + b) * 65536; });
  define("R=sub(R.l,R.l):sat:<<16", [](i16 a, i16 b) { return saturate<i16>(a - b) * 65536; });
  define("R=addasl(R,R,R)", [](u32 a, u32 b, u32 count) { return a + (b << count); });
  define("R=neg(R)", [](u32 a) { return 0 - a; });
  define("R=neg(R):sat", [](i32 a) { return saturate<i32>(-i64{a}); });
  define("P=neg(P)", [](u64 a) { return 0 - a; });
  define("R=abs(R)", [](i32 a) { return static_cast<u32>(std::abs(i64{a})); });
  define("R=abs(R):sat", [](i32 a) { return saturate<i32>(std::abs(i64{a})); });
  define("P=abs(P)", [](u64 a) { return a >> 63 != 0 ? 0 - a : a; });
  define("R=max(R,R)", [](i32 a, i32 b) { return std::max(a, b); });
  define("R=maxu(R,R)", [](u32 a, u32 b) { return std::max(a, b); });
  define("R=min(R,R)", [](i32 a, i32 b) { return std::min(a, b); });
  define("R=minu(R,R)", [](u32 a, u32 b) { return std::min(a, b); });
  define("P=max(P,P)", [](i64 a, i64 b) { return std::max(a, b); });
  define("P=maxu(P,P)", [](u64 a, u64 b) { return std::max(a, b); });
  define("P=min(P,P)", [](i64 a, i64 b) { return std::min(a, b); });
  define("P=minu(P,P)", [](u64 a, u64 b) { return std::min(a, b); });
  define("R=sat(P)", [](i64 a) { return saturate<i32>(a); });
  define("R=satb(R)", [](i32 a) { return saturate<i8>(a); });
  define("R=satub(R)", [](i32 a) { return saturate<u8>(a); });
  define("R=sath(R)", [](i32 a) { return saturate<i16>(a); });
  define("R=satuh(R)", [](i32 a) { return saturate<u16>(a); });
  define("R=modwrap(R,R)", [](i32 a, u32 b) { return a < 0 ? a + b : (static_cast<u32>(a) >= b ? a - b : a); });
  define("R=round(R,R)", [](i32 a, u32 b) { return static_cast<i32>(rounding_shift(a, b & 31)); });
  define("R=round(R,R):sat", [](i32 a, u32 b) { return saturate<i32>(a + (i64{1} << (b & 31) >> 1)) >> (b & 31); });
  define("R=round(P):sat", [](i64 a) { return static_cast<i32>(saturate<i64>(i128{a} + 0x80000000) >> 32); });
  define("R=cround(R,R)", [](i32 a, u32 b) { return static_cast<i32>(convergent_shift(a, b & 31)); });
}

void define_shifts_and_bits() {
  define("R=asl(R,I)", [](u32 a, u32 count) { return a << count; });
  define("R=asr(R,I)", [](i32 a, u32 count) { return a >> count; });
  define("R=lsr(R,I)", [](u32 a, u32 count) { return a >> count; });
  define("R=asl(R,R)", [](i32 a, u32 b) { return shift_left(a, shift_count(b)); });
  define("R=asr(R,R)", [](i32 a, u32 b) { return shift_left(a, -shift_count(b)); });
  define("R=lsl(R,R)", [](u32 a, u32 b) { return shift_left(a, shift_count(b)); });
  define("R=lsr(R,R)", [](u32 a, u32 b) { return shift_left(a, -shift_count(b)); });
  define("P=asl(P,R)", [](i64 a, u32 b) { return shift_left(a, shift_count(b)); });
  define("P=asr(P,R)", [](i64 a, u32 b) { return shift_left(a, -shift_count(b)); });
  define("P=lsl(P,R)", [](u64 a, u32 b) { return shift_left(a, shift_count(b)); });
  define("P=lsr(P,R)", [](u64 a, u32 b) { return shift_left(a, -shift_count(b)); });
  define("R=asl(R,R):sat", [](i32 a, u32 b) { return saturating_shift(a, shift_count(b)); });
  define("R=asr(R,R):sat", [](i32 a, u32 b) { return saturating_shift(a, -shift_count(b)); });
  define("R=asr(R,R):rnd", [](i32 a, u32 count) { return static_cast<i32>(rounding_shift(a, count + 1)); });
  define("P=asr(P,R):rnd", [](i64 a, u32 count) { return rounding_shift(a, count + 1); });
  define("R=aslh(R)", [](u32 a) { return a << 16; });
  define("R=asrh(R)", [](i32 a) { return a >> 16; });
  define("R=rol(R,R)", [](u32 a, i32 count) { return std::rotl(a, count); });
  define("P=rol(P,R)", [](u64 a, i32 count) { return std::rotl(a, count); });
  define("R=setbit(R,R)", [](u32 a, u32 b) { return a | shift_left(1U, shift_count(b)); });
  define("R=clrbit(R,R)", [](u32 a, u32 b) { return a & ~shift_left(1U, shift_count(b)); });
  define("R=togglebit(R,R)", [](u32 a, u32 b) { return a ^ shift_left(1U, shift_count(b)); });
  define("R=mask(R,R)", [](u32 width, u32 offset) { return static_cast<u32>(low_bits(width) << offset); });
  define("P=bitsplit(R,R)", [](u32 a, u32 b) { return u64{a >> (b & 31)} << 32 | (a & low_bits(b & 31)); });
  define("R=extractu(R,R,R)", [](u32 a, u32 width, i32 offset) { return static_cast<u32>(extract(a, width, offset)); });
  define("R=extract(R,R,R)", [](u32 a, u32 width, i32 offset) { return static_cast<u32>(extract_signed(a, width, offset)); });
  define("P=extractu(P,R,R)", [](u64 a, u32 width, i32 offset) { return extract(a, width, offset); });
  define("P=extract(P,R,R)", [](u64 a, u32 width, i32 offset) { return extract_signed(a, width, offset); });
  define("R=extractu(R,P)", [](u32 a, u64 f) { return static_cast<u32>(extract(a, width_in(f), shift_count(f))); });
  define("R=extract(R,P)", [](u32 a, u64 f) { return static_cast<u32>(extract_signed(a, width_in(f), shift_count(f))); });
  define("P=extractu(P,P)", [](u64 a, u64 f) { return extract(a, width_in(f), shift_count(f)); });
  define("P=extract(P,P)", [](u64 a, u64 f) { return extract_signed(a, width_in(f), shift_count(f)); });
  // These also read their target, which comes first.
  define("R=insert(R,R,R,R)", [](u32 x, u32 a, u32 width, i32 offset) { return static_cast<u32>(insert(x, a, width, offset)); });
  define("P=insert(P,P,R,R)", [](u64 x, u64 a, u32 width, i32 offset) { return insert(x, a, width, offset); });
  define("R=insert(R,R,P)", [](u32 x, u32 a, u64 f) { return static_cast<u32>(insert(x, a, width_in(f), shift_count(f))); });
  define("P=insert(P,P,P)", [](u64 x, u64 a, u64 f) { return insert(x, a, width_in(f), shift_count(f)); });
  define("R=tableidxb(R,R,R,R):raw", table_index<0>);
  define("R=tableidxh(R,R,R,R):raw", table_index<1>);
  define("R=tableidxw(R,R,R,R):raw", table_index<2>);
  define("R=tableidxd(R,R,R,R):raw", table_index<3>);
  define("P=lfs(P,P)", [](u64 a, u64 b) { return a >> 1 | static_cast<u64>(std::popcount(a & b)) << 63; });
  define("R=cl0(R)", [](u32 a) { return std::countl_zero(a); });
  define("R=cl0(P)", [](u64 a) { return std::countl_zero(a); });
  define("R=cl1(R)", [](u32 a) { return std::countl_one(a); });
  define("R=cl1(P)", [](u64 a) { return std::countl_one(a); });
  define("R=ct0(R)", [](u32 a) { return std::countr_zero(a); });
  define("R=ct0(P)", [](u64 a) { return std::countr_zero(a); });
  define("R=ct1(R)", [](u32 a) { return std::countr_one(a); });
  define("R=ct1(P)", [](u64 a) { return std::countr_one(a); });
  define("R=clb(R)", [](i32 a) { return leading_sign_bits(a); });
  define("R=clb(P)", [](i64 a) { return leading_sign_bits(a); });
  define("R=normamt(R)", [](i32 a) { return a == 0 ? 0 : leading_sign_bits(a) - 1; });
  define("R=normamt(P)", [](i64 a) { return a == 0 ? 0 : leading_sign_bits(a) - 1; });
  define("R=popcount(P)", [](u64 a) { return std::popcount(a); });
  define("R=parity(R,R)", [](u32 a, u32 b) { return std::popcount(a & b) & 1; });
  define("R=parity(P,P)", [](u64 a, u64 b) { return std::popcount(a & b) & 1; });
  define("R=swiz(R)", [](u32 a) { return __builtin_bswap32(a); });
  define("R=brev(R)", [](u32 a) { return __builtin_bitreverse32(a); });
  define("P=brev(P)", [](u64 a) { return __builtin_bitreverse64(a); });
  define("P=interleave(P)", [](u64 a) { return spread_bits(a >> 32) << 1 | spread_bits(a); });
  define("P=deinterleave(P)", [](u64 a) { return gather_bits(a >> 1) << 32 | gather_bits(a); });
}

void define_products() {
  const auto late = [](const char* form, auto lambda) { define(form, lambda, kLateResult); };
  late("R=mpyi(R,R)", [](u32 a, u32 b) { return a * b; });
  late("P=mpy(R,R)", [](i32 a, i32 b) { return i64{a} * b; });
  late("P=mpyu(R,R)", [](u32 a, u32 b) { return u64{a} * b; });
  late("R=mpy(R,R)", [](i32 a, i32 b) { return static_cast<u32>(i64{a} * b >> 32); });
  late("R=mpyu(R,R)", [](u32 a, u32 b) { return static_cast<u32>(u64{a} * b >> 32); });
  late("R=mpysu(R,R)", [](i32 a, u32 b) { return static_cast<u32>(i64{a} * b >> 32); });
  late("R=mpy(R,R):rnd", [](i32 a, i32 b) { return static_cast<u32>(rounding_shift(i64{a} * b, 32)); });
  late("R=mpy(R,R):<<1", [](i32 a, i32 b) { return static_cast<u32>(i64{a} * b >> 31); });
  late("R=mpy(R,R):<<1:sat", [](i32 a, i32 b) { return saturate<i32>(i64{a} * b >> 31); });
  late("R+=mpy(R,R):<<1:sat", [](i32 x, i32 a, i32 b) { return saturate<i32>(x + (i64{a} * b >> 31)); });
  late("R-=mpy(R,R):<<1:sat", [](i32 x, i32 a, i32 b) { return saturate<i32>(x - (i64{a} * b >> 31)); });
  late("R=mpy(R,R.l):<<1:sat", [](i32 a, i16 b) { return saturate<i32>(i64{a} * b >> 15); });
  late("R=mpy(R,R.l):<<1:rnd:sat", [](i32 a, i16 b) { return saturate<i32>(rounding_shift(i64{a} * b, 15)); });
  late("R=mpy(R.l,R.l)", [](i16 a, i16 b) { return a * b; });
  late("R=mpy(R.l,R.l):<<1", [](i16 a, i16 b) { return static_cast<u32>(a * b) << 1; });
  late("R=mpy(R.l,R.l):rnd", [](i16 a, i16 b) { return a * b + 0x8000; });
  late("R=mpy(R.l,R.l):<<1:rnd", [](i16 a, i16 b) { return (static_cast<u32>(a * b) << 1) + 0x8000; });
  late("R=mpy(R.l,R.l):sat", [](i16 a, i16 b) { return a * b; });
  late("R=mpy(R.l,R.l):<<1:sat", [](i16 a, i16 b) { return saturate<i32>(i64{2} * a * b); });
  late("R=mpy(R.l,R.l):rnd:sat", [](i16 a, i16 b) { return a * b + 0x8000; });
  late("R=mpy(R.l,R.l):<<1:rnd:sat", [](i16 a, i16 b) { return saturate<i32>(i64{2} * a * b + 0x8000); });
  late("R+=mpy(R.l,R.l):sat", [](i32 x, i16 a, i16 b) { return saturate<i32>(x + i64{a} * b); });
  late("R-=mpy(R.l,R.l):sat", [](i32 x, i16 a, i16 b) { return saturate<i32>(x - i64{a} * b); });
  late("R+=mpy(R.l,R.l):<<1:sat", [](i32 x, i16 a, i16 b) { return saturate<i32>(x + i64{2} * a * b); });
  late("R-=mpy(R.l,R.l):<<1:sat", [](i32 x, i16 a, i16 b) { return saturate<i32>(x - i64{2} * a * b); });
  late("P=mpy(R.l,R.l)", [](i16 a, i16 b) { return i64{a} * b; });
  late("P=mpy(R.l,R.l):<<1", [](i16 a, i16 b) { return i64{2} * a * b; });
  late("P=mpy(R.l,R.l):rnd", [](i16 a, i16 b) { return i64{a} * b + 0x8000; });
  late("P=mpy(R.l,R.l):<<1:rnd", [](i16 a, i16 b) { return i64{2} * a * b + 0x8000; });
  late("R=mpyu(R.l,R.l)", [](u16 a, u16 b) { return u32{a} * b; });
  late("R=mpyu(R.l,R.l):<<1", [](u16 a, u16 b) { return u32{2} * a * b; });
  late("P=mpyu(R.l,R.l)", [](u16 a, u16 b) { return u64{a} * b; });
  late("P=mpyu(R.l,R.l):<<1", [](u16 a, u16 b) { return u64{2} * a * b; });
  late("P=pmpyw(R,R)", [](u32 a, u32 b) { return carryless_product(a, b); });
  late("P=vpmpyh(R,R)", carryless_halves);
  late("P^=vpmpyh(R,R)", [](u64 x, u32 a, u32 b) { return x ^ carryless_halves(a, b); });
}
// clang-format on

}  // namespace

void define_scalar_forms() {
  define_moves_and_logic();
  define_comparisons();
  define_sums();
  define_shifts_and_bits();
  define_products();
}

}  // namespace hexatile::sim::emulator
