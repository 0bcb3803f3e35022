#pragma once

#include <cstdint>

namespace hexatile::kernels {

// One token of one head of wire::DeltaNet. The state has a row of `size` keys for each value.
struct DeltaStep {
  const float* query;
  const float* key;
  const float* value;
  const float* gate;
  bool gate_per_key;
  float beta;
  uint32_t size;
  const float* state;
  float* new_state;
  float* out;
};

struct RecurrentKernels {
  void (*delta_step)(const DeltaStep& step);
};

}  // namespace hexatile::kernels
