#include "kernels/recurrent.h"

#include "kernels/generic/math.h"

namespace hexatile::kernels::HEXATILE_ISA {
namespace {

void delta_step(const DeltaStep& step) {
  const uint32_t size = step.size;
  const auto lanes_at = [size](uint32_t i) { return size - i < kLanes ? size - i : kLanes; };
  const Floats scale = inverse_sqrt(splat(static_cast<float>(size)));
  const Floats decay = exp(splat(*step.gate));
  for (uint32_t j = 0; j < size; ++j) {
    float* row = step.new_state + j * size;
    Floats recalled = splat(0);
    for (uint32_t i = 0; i < size; i += kLanes) {
      const uint32_t lanes = lanes_at(i);
      const Floats decayed = load_first(step.state + j * size + i, lanes) *
                             (step.gate_per_key ? exp(load_first(step.gate + i, lanes)) : decay);
      store_first(row + i, decayed, lanes);
      recalled = mul_add(decayed, load_first(step.key + i, lanes), recalled);
    }
    const Floats change = (splat(step.value[j]) - sum_lanes(recalled)) * splat(step.beta);
    Floats out = splat(0);
    for (uint32_t i = 0; i < size; i += kLanes) {
      const uint32_t lanes = lanes_at(i);
      const Floats updated = mul_add(load_first(step.key + i, lanes), change, load_first(row + i, lanes));
      store_first(row + i, updated, lanes);
      out = mul_add(updated, load_first(step.query + i, lanes), out);
    }
    store_first(step.out + j, sum_lanes(out) * scale, 1);
  }
}

}  // namespace

extern const RecurrentKernels kRecurrentKernels = {.delta_step = delta_step};

}  // namespace hexatile::kernels::HEXATILE_ISA
