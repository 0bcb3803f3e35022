#pragma once

#include "kernels/hmx/kernels.h"

namespace hexatile::kernels::hvx {

Outliers find_outliers(const TokenTiles& tokens, std::byte* scratch);
void gather_outliers(const TokenTiles& tokens, const Outliers& outliers);

}  // namespace hexatile::kernels::hvx
