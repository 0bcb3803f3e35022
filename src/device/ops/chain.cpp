#include "device/chain.h"

namespace hexatile::device {
namespace {

// Zero if there are no steps.
uint32_t tokens_of(const Operands& operands) {
  if (operands.chain(0).empty()) return 0;
  const Step& first = operands.chain(0).front();
  return first.op == wire::Op::kSetRows ? first.operands[wire::Indexed::kTable].shape[1]
                                        : first.operands[0].shape[2];
}

Chain chain_of(const Operands& operands) {
  Chain chain(tokens_of(operands));
  chain.add_steps(operands.chain(0));
  return chain;
}

const char* check(const Operands& operands) {
  return tokens_of(operands) != 0 ? nullptr : "a chain needs steps";
}

Footprint footprint(const Operands& operands, const Target& target) {
  const Chain chain = chain_of(operands);
  if (!chain.is_valid() || operands.kernel != wire::Kernel::kVector) return kNeverFits;
  return {target.threads * ChainPipeline::bytes(chain, tile_tokens_for(chain, 1, target))};
}

void run(Context& context, const Operands& operands) {
  const Chain chain = chain_of(operands);
  chain.prepare_cache(context.cache());
  const uint32_t tile_tokens = tile_tokens_for(chain, 1, context.target());
  context.parallel([&](Worker& worker) {
    ChainPipeline pipeline(context, worker, chain,
                           context.scratch(worker.index * ChainPipeline::bytes(chain, tile_tokens)),
                           tile_tokens);
    pipeline.start(share_of(tokens_of(operands), worker.index, context.threads()));
    while (pipeline.step([](const ChainFrame&) {})) {
    }
  });
}

}  // namespace

const OpRules kChainOp = {.name = "chain", .outputs = 0, .check = check, .run = run, .footprint = footprint};

}  // namespace hexatile::device
