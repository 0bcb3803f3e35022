#pragma once

// All that the CPU's matmul kernels need of an instruction set, beyond kernels/simd.h:
//
//   kSignedCodes   8-bit codes are passed signed. Otherwise they have 128 added.
//   kSignedDot     Signed codes cost no more than unsigned ones.
//   kPrefetching   How far ahead decoding fetches its weights, and in how many streams.
//   kPrefillShape  How many sums fit the registers with integer weights, and kFloatShape with float ones.
//   look_up        Maps every byte, which is below 16, through a table.
//   load_inputs    Loads one token's inputs for the next kLoadSteps steps.
//   dot_step       Adds to each lane of a run the dot product of its four codes and that step's four inputs.
//   kRunSteps      How many steps a run holds without overflow, for inputs from -127 to 127.
//   finish_run     A run's 32-bit sums.
//   pin            Keeps a sum in its register at this point.
#if defined(__AVX512VNNI__)
#include "kernels/x86/avx512.h"
#elif defined(__AVX2__)
#include "kernels/x86/avx2.h"
#else
#include "kernels/arm/neon.h"
#endif
