#include "wire/counters.h"

#include <array>
#include <bit>
#include <cstddef>

namespace hexatile::wire {

Counters& operator+=(Counters& total, const Counters& more) {
  using Words = std::array<uint64_t, sizeof(Counters) / sizeof(uint64_t)>;
  auto sums = std::bit_cast<Words>(total);
  const auto addends = std::bit_cast<Words>(more);
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += addends[i];
  return total = std::bit_cast<Counters>(sums);
}

}  // namespace hexatile::wire
