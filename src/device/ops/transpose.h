#pragma once

#include "device/context.h"
#include "device/op.h"

namespace hexatile::device {

// kernels::Transposition for a stack of matrices of 4-byte values, with dense rows: `from` is
// [columns + taps - 1, rows, b2, b3], `to` is [rows, columns, b2, b3], and the optional taps are [taps,
// rows].
struct Transpose {
  View from;
  View to;
  View taps;

  // The scratchpad with which it runs fastest, within the target's. It needs none.
  Footprint footprint(const Target& target) const;
  // Tells the cache tracker what it writes.
  void run(Context& context) const;
};

}  // namespace hexatile::device
