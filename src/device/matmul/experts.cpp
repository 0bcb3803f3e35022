#include "device/matmul/experts.h"

#include <utility>

#include "device/ops/indices.h"
#include "device/ops/rows.h"

namespace hexatile::device {

uint64_t ExpertGroups::table_bytes(const View& ids, uint32_t experts) {
  return uint64_t{experts} * sizeof(uint32_t) + uint64_t{ids.shape[0]} * ids.shape[1] * sizeof(TokenIndex);
}

ExpertGroups::ExpertGroups(Context& context, const View& ids, const View& input, uint32_t experts,
                           std::byte* table)
    : experts_(experts),
      ends_(reinterpret_cast<uint32_t*>(table)),
      indices_(reinterpret_cast<TokenIndex*>(ends_ + experts)) {
  const auto for_each_choice = [&](auto&& visit) {
    for (uint32_t token = 0; token < ids.shape[1]; ++token) {
      for (uint32_t choice = 0; choice < ids.shape[0]; ++choice) {
        if (chooses_no_expert(ids, choice, token)) continue;
        const uint32_t expert = checked_index(context, ids, choice, token, 0, experts);
        if (expert != wire::kAbsent) visit(expert, choice, token);
      }
    }
  };

  // A counting sort: each entry goes from its group's size, to its start, to its end.
  std::fill_n(ends_, experts, 0);
  for_each_choice([&](uint32_t expert, uint32_t, uint32_t) { ++ends_[expert]; });
  for (uint32_t expert = 0, start = 0; expert < experts; ++expert)
    start += std::exchange(ends_[expert], start);
  for_each_choice([&](uint32_t expert, uint32_t choice, uint32_t token) {
    indices_[ends_[expert]++] = {
        .input = wrap(choice, input.shape[1]) * input.stride[1] + token * input.stride[2],
        .output_row = token * ids.shape[0] + choice};
  });
}

}  // namespace hexatile::device
