#pragma once

#include <span>

// The innermost loops of one instruction set. Kernels start no threads and allocate nothing.
namespace hexatile::kernels {

struct RowKernels;        // kernels/rows.h
struct MatmulKernels;     // kernels/matmul.h
struct AttentionKernels;  // kernels/attention.h
struct RecurrentKernels;  // kernels/recurrent.h
struct HmxKernels;        // kernels/hmx/kernels.h

struct Kernels {
  const char* name;
  const RowKernels* rows;
  const MatmulKernels* matmul;
  const AttentionKernels* attention;
  const RecurrentKernels* recurrent;
  const HmxKernels* hmx;  // null on the CPU
};

// On the host: every set that this CPU can run, best first. The last is the portable one.
std::span<const Kernels* const> cpu_kernel_sets();

// In the device program.
const Kernels& hexagon_kernels();

}  // namespace hexatile::kernels
