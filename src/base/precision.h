#pragma once

#include <cstdint>

namespace hexatile {

enum class Precision : uint8_t { kAuto, kHigh, kFast };

}  // namespace hexatile
