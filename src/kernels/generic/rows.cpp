#include "kernels/generic/rows_internal.h"

namespace hexatile::kernels::HEXATILE_ISA {

extern const RowKernels kRowKernels = {
    .to_floats = rows::to_floats,
    .from_floats = rows::from_floats,
    .add = rows::add,
    .binary = rows::binary,
    .unary = rows::unary,
    .glu = rows::glu,
    .add_weighted = rows::add_weighted,
    .keep_larger = rows::keep_larger,
    .decimate = rows::decimate,
    .total = rows::total,
    .largest = rows::largest,
    .norm = rows::norm,
    .softmax = rows::softmax,
    .rank = rows::rank,
    .cosine_sine = rows::cosine_sine,
    .rotate_neighbours = rows::rotate_neighbours,
    .rotate_halves = rows::rotate_halves,
    .hadamard = rows::hadamard,
};

}  // namespace hexatile::kernels::HEXATILE_ISA
