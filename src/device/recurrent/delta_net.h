#pragma once

#include "device/recurrent/scan.h"

namespace hexatile::device::recurrent {

// Whether the HMX kernel takes these operands of wire::DeltaNet.
bool can_run_in_chunks(const Operands& operands);

// How the operands' kernel divides them.
ScanShape delta_net_shape(const Operands& operands, const Target& target);

}  // namespace hexatile::device::recurrent
