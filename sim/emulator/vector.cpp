// HVX's integer instructions: the rows of the HVX model, and the forms that have no intrinsic of that kind.
#include "sim/clock/clock.h"
#include "sim/emulator/micro_op.h"
#include "sim/units/hvx/lanes.h"

namespace hexatile::sim::emulator {
namespace {

using namespace hvx;

uint8_t timing_of(Resource resource) {
  const bool is_simple =
      resource == Resource::kAlu || resource == Resource::kDoubleAlu || resource == Resource::kNone;
  return is_simple ? 0 : kEarlySources;
}

Vector sum_with_carry(V a, V b, Q carry) { return make<u32>(carried_sums<u32>(a, b, carry)); }
Predicate carry_of_sum(V a, V b, Q carry) {
  return {make<u32>([&](int i) { return -(carried_sums<u32>(a, b, carry)(i) >> 32); })};
}

}  // namespace

// clang-format off
void define_vector_forms() {
  // Each row is compiled into its step. A call of the Q6_ function would cost as much as most rows do.
#define HEXATILE_HVX(Result, name, shape, resource, ...) \
  define(#name, [] HEXATILE_HVX_##shape __attribute__((flatten)) -> Result { return __VA_ARGS__; }, timing_of(Resource::resource))
#include "sim/units/hvx/integer.inc"
#undef HEXATILE_HVX

  define("R_vextract_VR", [](V a, int32_t r) { clock::now += clock::kVectorExtractCycles; return Q6_R_vextract_VR(a, r); }, kEarlySources);
  define("V_equals_V", [](V a) { return a; });
  define("W_equals_W", [](W w) { return w; });
  define("Q_equals_Q", [](Q q) { return q; });
  define("W_vcombine_VV", [](V a, V b) { return Pair{b, a}; });
  define("W_reverse_W", [](W w) { return Pair{w.high, w.low}; });
  define("V_lo_W", [](W w) { return w.low; });
  define("V_hi_W", [](W w) { return w.high; });
  define("W_vor_WW", [](W w, W x) { return both<u32>(kOr, w, x); });

  // Each of these has two results, and so two rows. The carry comes in through a predicate, or is implied.
  define("Vw_vadd_VwVwQ_carry", sum_with_carry);
  define("Q_vadd_VwVwQ_carry", carry_of_sum);
  define("Vw_vsub_VwVwQ_carry", +[](V a, V b, Q q) { return sum_with_carry(a, invert(b), q); });
  define("Q_vsub_VwVwQ_carry", +[](V a, V b, Q q) { return carry_of_sum(a, invert(b), q); });
  define("Vw_vadd_VwVw_carry", Q6_Vw_vadd_VwVw);
  define("Q_vadd_VwVw_carry", +[](V a, V b) { return carry_of_sum(a, b, Predicate{}); });
  define("Vw_vsub_VwVw_carry", Q6_Vw_vsub_VwVw);
  define("Q_vsub_VwVw_carry", +[](V a, V b) { return carry_of_sum(a, invert(b), {invert(Vector{})}); });
}
// clang-format on

}  // namespace hexatile::sim::emulator
