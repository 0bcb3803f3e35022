#include "kernels/generic/rows_internal.h"

namespace hexatile::kernels::HEXATILE_ISA::rows {
namespace {

Floats relu(Floats x) { return max(x, splat(0)); }
Floats gelu_erf(Floats x) { return x * normal_distribution(x); }
Floats silu(Floats x, Floats slope) { return x * sigmoid(x * slope); }

// The tanh approximation, as a sigmoid. The clamp keeps the cube finite.
Floats gelu(Floats x) {
  const Floats bounded = clamp(x, -20, 20);
  return x * sigmoid(bounded * mul_add(bounded * bounded, splat(0.0713548163F), splat(1.59576912F)));
}

Floats softplus(Floats x) { return relu(x) + log_one_plus(exp(negate(abs(x)))); }

// exp() is capped at 88, but floats overflow only above 88.72. This covers the gap, and then gives infinity.
Floats exp_to_infinity(Floats x) {
  const Floats root = exp(x * splat(0.5F));
  const Floats large = select(greater(x, splat(88.72283F)), splat(__builtin_inff()), root * root);
  return select(greater(x, splat(88)), large, exp(x));
}

Floats not_a_number() { return from_bits(splat_int(0x7FC00000)); }

Floats square_root(Floats x) {
  return select(greater(x, splat(0)), x * inverse_sqrt(x), select(greater(splat(0), x), not_a_number(), x));
}

// Near zero the difference loses precision, so a series takes over.
Floats expm1(Floats x) {
  const Floats small = x * polynomial(x, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720);
  const Floats large = exp_to_infinity(x);
  return select(greater(splat(0.25F), abs(x)), small, select(greater(x, splat(20)), large, large - splat(1)));
}

Floats logarithm(Floats x) {
  // x is 2^exponent times a mantissa from sqrt(1/2) to sqrt(2).
  const Ints bits = bits_of(max(x, splat(__FLT_MIN__)));
  const Ints exponent = shift_right(bits - bits_of(splat(0.707106781F)), 23);
  const Floats mantissa = from_bits(bits - shift_left(exponent, 23));
  const Floats result =
      mul_add(HEXATILE_ISA::to_floats(exponent), splat(0.693147181F), log_one_plus(mantissa - splat(1)));
  const Floats outside = select(greater(abs(x), splat(0)), not_a_number(), splat(-__builtin_inff()));
  return select(greater(x, splat(0)), select(greater(x, splat(__FLT_MAX__)), x, result), outside);
}

// Radians in 2^-32 of a turn. The turn is subtracted in two parts, of which the first multiplies exactly.
Ints phase_of(Floats radians) {
  const Floats x = clamp(radians, -0x1p24F, 0x1p24F);
  const Floats turns = HEXATILE_ISA::to_floats(round_to_ints(x * splat(0.159154943F)));
  const Floats rest = mul_add(turns, splat(-1.93530717e-3F), mul_add(turns, splat(-6.28125F), x));
  return shift_left(truncate(rest * splat(0.159154943F * 0x1p30F)), 2);
}

// Rounds with to_integer(magnitude, sign bits), in integers because qfloat is not exact.
template <class ToInteger>
Floats rounded(Floats x, ToInteger to_integer) {
  constexpr float kAlwaysWhole = 0x1p23F;
  const Floats magnitude = HEXATILE_ISA::to_floats(to_integer(min(abs(x), splat(kAlwaysWhole)), sign_of(x)));
  return select(greater(splat(kAlwaysWhole), abs(x)), from_bits(bits_of(magnitude) | sign_of(x)), x);
}

// Rounds away from zero where the sign bit is `away`, and towards it elsewhere.
Floats rounded_one_way(Floats x, int32_t away) {
  return rounded(x, [=](Floats magnitude, Ints sign) {
    const Ints whole = truncate(magnitude);
    const Floats up =
        select(greater(magnitude, HEXATILE_ISA::to_floats(whole)), from_bits(splat_int(1)), splat(0));
    return whole + (bits_of(up) & shift_right(sign ^ splat_int(away ^ INT32_MIN), 31));
  });
}

Floats rounded_to_nearest(Floats x) {
  return rounded(x, [](Floats magnitude, Ints) {
    const Floats doubled = from_bits(bits_of(magnitude) + splat_int(1 << 23));
    return shift_right(truncate(doubled) + splat_int(1), 1);
  });
}

Floats xielu(Floats x, const wire::Unary& unary) {
  const Floats negative = (expm1(min(x, splat(unary.d))) - x) * splat(unary.a);
  return mul_add(x, splat(unary.c), select(greater(x, splat(0)), x * x * splat(unary.b), negative));
}

// A factor of zero gives the addend exactly, whatever x holds: that is how llama.cpp clears a state.
void affine(float factor, float addend, const float* x, uint32_t count, float* out) {
  const Floats a = splat(factor);
  const Floats b = splat(addend);
  if (factor == 0) return map(count, out, [=] { return b; });
  if (addend == 0) return map(count, out, [=](Floats value) { return value * a; }, x);
  map(count, out, [=](Floats value) { return mul_add(value, a, b); }, x);
}

template <class Function>
void combine(Function function, const float* a, const float* b, bool scalar, uint32_t count, float* out) {
  if (!scalar) return map(count, out, function, a, b);
  const Floats right = splat(*b);
  map(count, out, [&](Floats left) { return function(left, right); }, a);
}

template <class Activation>
void glu_rows(Activation activation, const wire::Glu& glu, const float* gate, const float* up, uint32_t count,
              float* out) {
  if (glu.limit == 0 && glu.up_offset == 0) {
    return map<2>(count, out, [&](Floats g, Floats u) { return activation(g) * u; }, gate, up);
  }
  const float limit = glu.limit == 0 ? __FLT_MAX__ : glu.limit;
  const Floats offset = splat(glu.up_offset);
  const auto limited = [&](Floats g, Floats u) {
    return activation(min(g, splat(limit))) * (clamp(u, -limit, limit) + offset);
  };
  map<1>(count, out, limited, gate, up);
}

}  // namespace

void add(const float* a, const float* b, uint32_t count, float* out) {
  map(count, out, [](Floats left, Floats right) { return left + right; }, a, b);
}

void binary(wire::Binary::Kind kind, const float* a, const float* b, bool scalar, uint32_t count,
            float* out) {
  using Kind = wire::Binary::Kind;
  const auto run = [&](auto function) { combine(function, a, b, scalar, count, out); };
  switch (kind) {
    case Kind::kAdd:
      return run([](Floats left, Floats right) { return left + right; });
    case Kind::kSubtract:
      return run([](Floats left, Floats right) { return left - right; });
    case Kind::kMultiply:
      return run([](Floats left, Floats right) { return left * right; });
    case Kind::kDivide:
      return run([](Floats left, Floats right) { return left * reciprocal(right); });
    case Kind::kRepeat:
    case Kind::kCount:
      return scalar ? affine(0, *b, nullptr, count, out)
                    : to_floats(Type::kF32, reinterpret_cast<const std::byte*>(b), count, out);
  }
}

void unary(const wire::Unary& unary, const float* x, uint32_t count, float* out) {
  using Kind = wire::Unary::Kind;
  const auto run = [&](auto function) { map<2>(count, out, function, x); };
  const auto run_rare = [&](auto function) { map<1>(count, out, function, x); };
  const float a = unary.a;
  const float b = unary.b;
  switch (unary.kind) {
    case Kind::kAffine:
      return affine(a, b, x, count, out);
    case Kind::kClamp:
      return run([=](Floats value) { return clamp(value, a, b); });
    case Kind::kFill:
    case Kind::kCount:
      return affine(0, a, x, count, out);
    case Kind::kAbs:
      return run([](Floats value) { return abs(value); });
    case Kind::kSquare:
      return run([](Floats value) { return value * value; });
    case Kind::kSqrt:
      return run([](Floats value) { return square_root(value); });
    case Kind::kExp:
      return run([](Floats value) { return exp_to_infinity(value); });
    case Kind::kTanh:
      return run([](Floats value) { return tanh(value); });
    case Kind::kSigmoid:
      return run([](Floats value) { return sigmoid(value); });
    case Kind::kSoftplus:
      return run([](Floats value) { return softplus(value); });
    case Kind::kRelu:
      return run([](Floats value) { return relu(value); });
    case Kind::kGelu:
      return run([](Floats value) { return gelu(value); });
    case Kind::kGeluErf:
      return run([](Floats value) { return gelu_erf(value); });
    case Kind::kSilu:
      return run([slope = splat(a)](Floats value) { return silu(value, slope); });
    case Kind::kLeakyRelu:
      return run([=](Floats value) { return select(greater(splat(0), value), value * splat(a), value); });
    case Kind::kElu:
      return run_rare([](Floats value) { return select(greater(splat(0), value), expm1(value), value); });
    case Kind::kXielu:
      return run_rare([unary](Floats value) { return xielu(value, unary); });
    case Kind::kExpm1:
      return run_rare([](Floats value) { return expm1(value); });
    case Kind::kLog:
      return run_rare([](Floats value) { return logarithm(value); });
    case Kind::kSine:
    case Kind::kCosine:
      return run_rare([lead = splat_int(unary.kind == Kind::kCosine ? 1 << 30 : 0)](Floats value) {
        return sine(phase_of(value) + lead);
      });
    case Kind::kStep:
      return run_rare([=](Floats value) {
        return select(greater(abs(value), splat(0)), select(greater(value, splat(0)), splat(1), splat(a)),
                      splat(0));
      });
    case Kind::kFloor:
    case Kind::kCeiling:
      return run_rare([away = unary.kind == Kind::kFloor ? INT32_MIN : 0](Floats value) {
        return rounded_one_way(value, away);
      });
    case Kind::kRound:
      return run_rare([](Floats value) { return rounded_to_nearest(value); });
    case Kind::kTruncate:
      return run_rare([](Floats value) {
        return rounded(value, [](Floats magnitude, Ints) { return truncate(magnitude); });
      });
  }
}

void add_weighted(const float* x, float weight, uint32_t count, float* out) {
  map(
      count, out, [factor = splat(weight)](Floats value, Floats sum) { return mul_add(value, factor, sum); },
      x, out);
}

void keep_larger(const float* x, uint32_t count, float* out) {
  map(count, out, [](Floats value, Floats most) { return max(value, most); }, x, out);
}

void glu(const wire::Glu& glu, const float* gate, const float* up, uint32_t count, float* out) {
  const auto run = [&](auto activation) { glu_rows(activation, glu, gate, up, count, out); };
  switch (glu.activation) {
    case wire::Activation::kRelu:
      return run([](Floats value) { return relu(value); });
    case wire::Activation::kGelu:
      return run([](Floats value) { return gelu(value); });
    case wire::Activation::kGeluErf:
      return run([](Floats value) { return gelu_erf(value); });
    default:
      return run([slope = splat(glu.slope)](Floats value) { return silu(value, slope); });
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA::rows
