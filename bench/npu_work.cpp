// Counts what each command of one Llama-3.2-1B layer does on a simulated chip, as JSON for npu.py.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "chips/chips.h"
#include "device/executor.h"
#include "npu/network.h"
#include "sim/settings/settings.h"
#include "sim/units/hvx/state.h"

namespace hexatile {
namespace {

// llama.cpp shows attention a whole number of these cells.
constexpr uint32_t kCellStep = 256;

template <class T>
T value_of(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return std::move(*result);
}

uint64_t bytes_of(const device::View& view) { return uint64_t{view.rows()} * view.bytes_per_row(); }

// What a command cannot do without.
struct Minimum {
  uint64_t read_bytes = 0;  // of weights and cache
  uint64_t input_bytes = 0;
  uint64_t written_bytes = 0;
  uint64_t tile_operations = 0;
};

Minimum minimum_of(wire::Op op, const device::Operands& operands, uint32_t cells_in_use) {
  if (op == wire::Op::kAttention) {
    const device::View& keys = operands[wire::Attention::kKeys];
    return {.read_bytes = 2 * bytes_of(keys) / keys.shape[1] * cells_in_use,
            .written_bytes = bytes_of(operands[0])};
  }
  // An op that writes the cache writes no more than it reads.
  if (op != wire::Op::kMatmul)
    return {.written_bytes = std::min(bytes_of(operands[0]), bytes_of(operands[1]))};
  const device::View& input = operands[wire::Matmul::kInput];
  Minimum minimum{.input_bytes = bytes_of(input)};
  for (uint32_t i = 0; i < wire::Matmul::kMaxMatrices; ++i) {
    const device::View& weights = operands[wire::Matmul::kWeights + i];
    minimum.read_bytes += bytes_of(weights);
    minimum.written_bytes += bytes_of(operands[wire::Matmul::kOut + i]);
    minimum.tile_operations +=
        uint64_t{ceil_div(input.rows(), 32)} * ceil_div(weights.shape[0], 32) * ceil_div(weights.rows(), 32);
  }
  return minimum;
}

class Counter {
 public:
  explicit Counter(const Chip& chip)
      : settings_{.compute = Compute::kNpu,
                  .driver_options = sim::driver_options({std::string(chip.name)}),
                  .timeout_ms = 600'000},
        engine_(value_of(runtime::open_engine(settings_))) {}

  void print(uint32_t tokens, uint32_t depth) {
    test::Network network(*engine_, {.width = 2048,
                                     .kv_heads = 8,
                                     .hidden = 8192,
                                     .layers = 1,
                                     .vocabulary = 2048,
                                     .cells = round_up(depth + tokens, kCellStep),
                                     .most_tokens = tokens,
                                     .cache = Type::kQ8_0,
                                     .rotated = true});
    network.fill_cache(depth);
    const runtime::Plan& plan = network.plan(tokens);
    network.feed(tokens);
    // The last two commands are the final norm and a slice of the output layer, which prefill runs for one
    // token only.
    const size_t count = plan.commands.size() - (tokens == 1 ? 0 : 2);
    std::vector<std::string> commands(count);
    for (size_t i = 0; i < count; ++i) commands[i] = count_alone(plan, i, depth + tokens);
    std::string together = "null";
    if (tokens == 1) together = fmt::format("{{{}}}", run(plan));
    fmt::print(R"({{"tokens":{},"depth":{},"together":{},"commands":[{}]}})"
               "\n",
               tokens, depth, together, fmt::join(commands, ","));
  }

 private:
  std::string count_alone(runtime::Plan plan, size_t index, uint32_t cells_in_use) {
    const wire::Command command = plan.commands[index];
    plan.id = --last_id_;
    plan.commands = {command};
    plan.labels = {plan.labels[index]};
    plan.first_irreversible = wire::kAbsent;
    const Minimum minimum = minimum_of(command.op, device::operands_of(command, plan.tensors), cells_in_use);
    return fmt::format(
        R"({{"op":"{}","needed_bytes":{},"input_bytes":{},"written_bytes":{},"least_tile_operations":{},{}}})",
        plan.labels[0], minimum.read_bytes, minimum.input_bytes, minimum.written_bytes,
        minimum.tile_operations, run(plan));
  }

  std::string run(const runtime::Plan& plan) {
    sim::Census before{};
    sim::Census after{};
    hexatile_sim_census(&before);
    if (const Status ran = engine_->run(plan, {}); !ran.ok()) throw std::runtime_error(ran.message());
    hexatile_sim_census(&after);
    const auto grown = [&](uint64_t sim::Work::* field) { return after.*field - before.*field; };
    hvx::model::Work instructions{};
    for (size_t i = 0; i < instructions.size(); ++i)
      instructions[i] = after.hvx_instructions[i] - before.hvx_instructions[i];
    return fmt::format(R"("read_bytes":{},"tile_operations":{},"tile_stores":{},"instructions":[{}])",
                       grown(&sim::Work::dma_read_bytes) + grown(&sim::Work::cache_read_bytes),
                       grown(&sim::Work::hmx_tile_operations), grown(&sim::Work::hmx_tile_stores),
                       fmt::join(instructions, ","));
  }

  Settings settings_;
  std::unique_ptr<runtime::Engine> engine_;
  uint64_t last_id_ = UINT64_MAX;  // far from those of real plans
};

void print_chips() {
  for (const Chip& chip : kChips) {
    const bool published = chip.hvx_units.known() && chip.clock_mhz.known() && chip.dma_mb_per_s.known() &&
                           chip.hmx_gmac_per_s.known();
    fmt::print(
        R"({{"name":"{}","title":"{}","version":{},"threads":{},"vtcm_mib":{},"mhz":{},"dma_mb_per_s":{},"hmx_gmac_per_s":{},"published":{}}})"
        "\n",
        chip.name, chip.title, chip.version, chip.hvx_units.value, chip.vtcm_mib.value, chip.clock_mhz.value,
        chip.dma_mb_per_s.value, chip.hmx_gmac_per_s.value, published);
  }
}

void run(std::span<char*> arguments) {
  if (arguments.empty()) return print_chips();
  const Chip* chip = find_chip(arguments[0]);
  if (chip == nullptr || arguments.size() % 2 != 1) {
    throw std::runtime_error(
        fmt::format("usage: count-npu-work [CHIP [TOKENS DEPTH]...], with a chip among {}", chip_names()));
  }
  Counter counter(*chip);
  for (size_t i = 1; i < arguments.size(); i += 2)
    counter.print(std::stoul(arguments[i]), std::stoul(arguments[i + 1]));
}

}  // namespace
}  // namespace hexatile

int main(int count, char** arguments) {
  try {
    hexatile::run({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "count-npu-work: %s\n", error.what());
    return 1;
  }
}
