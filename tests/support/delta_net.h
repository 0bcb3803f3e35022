#pragma once

#include <ggml.h>

#include <array>
#include <type_traits>

namespace hexatile::testing {

// Later versions of ggml take the number of snapshots as an argument. Earlier ones take room for them in the
// state.
inline constexpr bool kStateHoldsSnapshots =
    std::is_invocable_v<decltype(ggml_gated_delta_net), ggml_context*, ggml_tensor*, ggml_tensor*,
                        ggml_tensor*, ggml_tensor*, ggml_tensor*, ggml_tensor*>;

// The shape of an initial state, for values of `size` by `heads`.
inline std::array<int64_t, 4> delta_state_shape(int64_t size, int64_t heads, int64_t sequences,
                                                int64_t snapshots = 1) {
  if (kStateHoldsSnapshots) return {size * size * heads, snapshots, sequences, 1};
  return {size, size, heads, sequences};
}

// The tensors are the queries, keys, values, gates, betas and initial state.
template <class... Tensors>
ggml_tensor* gated_delta_net(ggml_context* context, [[maybe_unused]] int64_t snapshots, Tensors*... tensors) {
  if constexpr (kStateHoldsSnapshots) {
    return ggml_gated_delta_net(context, tensors...);
  } else {
    return ggml_gated_delta_net(context, tensors..., snapshots);
  }
}

}  // namespace hexatile::testing
