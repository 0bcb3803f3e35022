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

Floats square_root(Floats x) {
  const Floats not_a_number = from_bits(splat_int(0x7FC00000));
  return select(greater(x, splat(0)), x * inverse_sqrt(x), select(greater(splat(0), x), not_a_number, x));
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
  }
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
