#pragma once

// Float vectors for the kernels in kernels/generic, which are compiled once for each instruction set
// with HEXATILE_ISA naming its namespace. kernels/portable/simd.h documents the interface.
//
// HVX arithmetic is qfloat, which up to v75 has no infinity, NaN or exact zero and may be one ulp off.
// So generic code keeps infinities out of arithmetic, and uses select() where a zero must be exact.
#ifdef HEXATILE_ISA_HVX
#include "kernels/hvx/simd.h"
#else
#include "kernels/portable/simd.h"
#endif
