#include "device/matmul/experts.h"

#include <utility>

#include "device/ops/indices.h"
#include "device/ops/rows.h"

namespace hexatile::device {

using wire::Matmul;

uint64_t ExpertGroups::table_bytes(const Operands& matmul) {
  const View& ids = matmul[Matmul::kExpertIds];
  if (!ids) return 0;
  return round_up(uint64_t{matmul[Matmul::kWeights].shape[2]} * kMaxParts * sizeof(uint32_t) +
                      uint64_t{ids.shape[0]} * ids.shape[1] * sizeof(TokenIndex),
                  kVectorBytes);
}

ExpertGroups::ExpertGroups(const Context& context, const Operands& matmul)
    : ends_(context.workspace<uint32_t>(context.target().workspace_bytes -
                                        static_cast<uint32_t>(table_bytes(matmul)))),
      indices_(reinterpret_cast<TokenIndex*>(
          ends_ + (matmul[Matmul::kExpertIds] ? matmul[Matmul::kWeights].shape[2] * kMaxParts : 0))) {}

// A counting sort. Each part of the tokens has an entry for each expert, which goes from a count, to a start,
// to an end. The last part's entries come first, and so end up as the groups' ends.
void ExpertGroups::sort(Context& context, const Operands& matmul) const {
  const View ids = matmul[Matmul::kExpertIds];
  const View& input = matmul[Matmul::kInput];
  const View& weights = matmul[Matmul::kExpertWeights];
  const uint32_t experts = matmul[Matmul::kWeights].shape[2];
  const uint32_t parts = ids.shape[1] < 32 ? 1 : std::min(context.threads(), kMaxParts);
  const auto entries_of = [&](uint32_t part) { return ends_ + (parts - 1 - part) * experts; };
  const auto for_each_choice = [&](auto visit) {
    const auto visit_part = [&](uint32_t part) {
      uint32_t* entries = entries_of(part);
      const Interval tokens = share_of(ids.shape[1], part, parts);
      for (uint32_t token = tokens.begin; token < tokens.end; ++token) {
        for (uint32_t choice = 0; choice < ids.shape[0]; ++choice) {
          if (chooses_no_expert(ids, choice, token)) continue;
          const uint32_t expert = checked_index(context, ids, choice, token, 0, experts);
          if (expert != wire::kAbsent) visit(entries[expert]++, choice, token);
        }
      }
    };
    if (parts == 1) return visit_part(0);
    context.parallel([&](const Worker& worker) {
      if (worker.index < parts) visit_part(worker.index);
    });
  };

  std::fill_n(ends_, parts * experts, 0);
  for_each_choice([](uint32_t, uint32_t, uint32_t) {});
  for (uint32_t expert = 0, start = 0; expert < experts; ++expert) {
    for (uint32_t part = 0; part < parts; ++part) start += std::exchange(entries_of(part)[expert], start);
  }
  for_each_choice([&](uint32_t place, uint32_t choice, uint32_t token) {
    indices_[place] = {.input = wrap(choice, input.shape[1]) * input.stride[1] + token * input.stride[2],
                       .output_row = weights ? token : token * ids.shape[0] + choice,
                       .weight = weights ? *weights.row<float>(choice, token) : 1};
  });
}

}  // namespace hexatile::device
