#pragma once

#include "device/context.h"
#include "device/op.h"

namespace hexatile::device {

// A plain matmul of float rows as they lie: for decoding without flash attention, where the matrices are the
// KV cache and change with every token.
void multiply_untiled(Context& context, const View& weights, const View& input, const View& out);

}  // namespace hexatile::device
