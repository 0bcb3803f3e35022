#include "tool/plan/plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/sizes.h"
#include "compiler/cost.h"

namespace hexatile::tool::plan {
namespace {

constexpr uint64_t kChatContext = 8192;
constexpr uint64_t kServerContext = 16384;
constexpr uint64_t kGoodContext = 4096;  // the batch and the slots shrink before the context falls below this
constexpr uint64_t kMinContext = 512;

// Checkpoints let a sliding-window or recurrent model resume a chat without processing it again. They may
// take this share of the memory.
constexpr uint64_t kMaxCheckpoints = 8;
constexpr uint64_t kCheckpointPercent = 3;

struct Batching {
  uint64_t batch;
  uint64_t slots;
};

// From the fastest to the one that needs the least memory.
constexpr auto kBatchings = std::to_array<Batching>(
    {{kDefaultBatch, kDefaultSlots}, {256, kDefaultSlots}, {128, kDefaultSlots}, {128, 2}, {128, 1}});

// Assigns consecutive stages to each session, as many as fit in `limit` but at least one.
std::vector<Session> fill(const Footprint& footprint, uint64_t limit, size_t min_sessions) {
  std::vector<Session> sessions;
  size_t left = footprint.stage_bytes.size();
  for (const uint64_t bytes : footprint.stage_bytes) {
    if (sessions.empty() || sessions.back().bytes + bytes > limit || sessions.size() + left <= min_sessions)
      sessions.push_back({.bytes = footprint.session_bytes});
    ++sessions.back().stages;
    sessions.back().bytes += bytes;
    --left;
  }
  return sessions;
}

// Uses the fewest sessions that hold everything, up to the number that exist, and balances their sizes.
std::vector<Session> split_among_sessions(const Footprint& footprint, const Machine& machine) {
  if (machine.engine != Engine::kNpu) return {};
  const uint64_t space = machine.address_space_bytes;
  const size_t wanted =
      machine.chosen_sessions != 0 ? machine.chosen_sessions : fill(footprint, space, 1).size();
  const size_t count = std::min<size_t>(wanted, machine.max_sessions);
  const uint64_t limit =
      *std::ranges::partition_point(std::views::iota(uint64_t{0}, uint64_t{1} << 62), [&](uint64_t bytes) {
        const std::vector<Session> candidate = fill(footprint, bytes, count);
        return candidate.size() > count || std::ranges::max(candidate, {}, &Session::bytes).bytes > bytes;
      });
  std::vector<Session> sessions = fill(footprint, limit, count);
  for (Session& session : sessions) {
    // Up to one buffer of address space is unused, and mapping ahead takes less than two more.
    if (session.bytes > space)
      session.remapped_bytes = std::min(session.bytes, session.bytes - space + 3 * machine.window_bytes);
  }
  return sessions;
}

class SetupSearch {
 public:
  explicit SetupSearch(Plan& plan) : plan_(plan), request_(plan.request) {}

  void choose() {
    const uint64_t preferred = request_.program == Program::kServer ? kServerContext : kChatContext;
    const uint64_t wanted = request_.context.value_or(std::min(preferred, plan_.model.trained_context));
    const uint64_t minimum = request_.context.value_or(std::min(wanted, kMinContext));
    const uint64_t good = request_.context.value_or(std::min(wanted, kGoodContext));
    const Batching* batching = std::ranges::find_if(
        kBatchings, [&](Batching candidate) { return fits(setup_for(good, candidate)); });
    if (batching == kBatchings.end()) batching = &kBatchings.back();

    plan_.largest_context = largest_context(kBatchings.back(), std::max(plan_.model.trained_context, wanted));
    const uint64_t context = request_.context.value_or(std::max(largest_context(*batching, wanted), minimum));
    plan_.setup = setup_for(context, *batching);
    plan_.fits = fits(plan_.setup);
    if (plan_.fits && !request_.checkpoints && !runs_once(request_.program)) add_checkpoints();

    const Footprint footprint = footprint_with(plan_.setup);
    plan_.memory = footprint.memory;
    plan_.cache_bytes_per_token = footprint.cache_bytes_per_token;
    plan_.sessions = split_among_sessions(footprint, plan_.machine);
    if (!plan_.fits) plan_.refusal = refusal();
  }

 private:
  Setup setup_for(uint64_t context, Batching batching) const {
    Setup setup = request_.fixed;
    setup.context = context;
    setup.batch = request_.batch.value_or(batching.batch);
    setup.slots = request_.slots.value_or(request_.program == Program::kServer ? batching.slots : 1);
    setup.checkpoints = request_.checkpoints.value_or(0);
    setup.prompt_cache_bytes = request_.prompt_cache_bytes.value_or(0);
    return setup;
  }

  Footprint footprint_with(const Setup& setup) const {
    const Engine engine = plan_.machine.engine;
    Footprint footprint = footprint_of(plan_.model, setup, engine);
    if (request_.draft) {
      Setup draft_setup = setup;
      draft_setup.key_type = request_.draft_fixed.key_type;
      draft_setup.value_type = request_.draft_fixed.value_type;
      draft_setup.shares_embeddings = request_.draft_fixed.shares_embeddings;
      const Footprint draft = footprint_of(*request_.draft, draft_setup, engine);
      footprint.memory += draft.memory;
      footprint.checkpoint_bytes += draft.checkpoint_bytes;
      footprint.session_bytes += draft.session_bytes;
      // llama.cpp splits the draft model's layers in the same proportions.
      for (size_t index = 0; index < draft.stage_bytes.size(); ++index) {
        const size_t stage = index * (footprint.stage_bytes.size() - 1) / (draft.stage_bytes.size() - 1);
        footprint.stage_bytes[stage] += draft.stage_bytes[index];
      }
    }
    // The projector is in the first session, and each adapter's tensors lie beside the ones that they adapt.
    const Projector projector = request_.projector.value_or(Projector{});
    footprint.memory +=
        {.projector = projector.weight_bytes + projector.compute_bytes, .adapters = request_.adapter_bytes};
    footprint.stage_bytes.front() += footprint.memory.projector;
    for (uint64_t& bytes : footprint.stage_bytes)
      bytes += request_.adapter_bytes / footprint.stage_bytes.size();
    const size_t sessions = std::max<size_t>(split_among_sessions(footprint, plan_.machine).size(), 1);
    footprint.memory +=
        {.compute = (sessions - 1) * footprint.session_bytes, .program = program_bytes(engine, sessions)};
    return footprint;
  }

  bool fits(const Setup& setup) const {
    return footprint_with(setup).memory.total() <= plan_.machine.budget_bytes;
  }

  uint64_t largest_context(Batching batching, uint64_t max) const {
    if (fits(setup_for(max, batching))) return max;
    const auto steps = std::views::iota(uint64_t{1}, ceil_div(max, kContextStep));
    const auto fitting =
        std::ranges::partition_point(
            steps, [&](uint64_t count) { return fits(setup_for(count * kContextStep, batching)); }) -
        steps.begin();
    const uint64_t context = static_cast<uint64_t>(fitting) * kContextStep;
    return context >= kMinContext ? context : 0;
  }

  void add_checkpoints() {
    const Footprint without = footprint_with(plan_.setup);
    if (without.checkpoint_bytes == 0) return;
    const uint64_t allowance = without.memory.total() / 100 * kCheckpointPercent;
    Setup& setup = plan_.setup;
    setup.checkpoints = std::min(kMaxCheckpoints, allowance / setup.slots / without.checkpoint_bytes);
    while (!fits(setup)) --setup.checkpoints;
  }

  // The best of the common formats in which the weights take no more than `bytes`.
  std::string format_within(uint64_t bytes) const {
    constexpr std::array<std::pair<const char*, double>, 4> kBitsPerWeight{
        {{"Q8_0", 8.5}, {"Q4_0", 4.7}, {"Q3_K_S", 3.7}, {"Q2_K", 3.2}}};
    const Model& model = plan_.model;
    const double bits =
        8.0 * model.file_bytes / std::max<uint64_t>(model.parameters, 1) * bytes / plan_.memory.weights;
    for (const auto& [name, needed] : kBitsPerWeight) {
      if (needed <= bits) return fmt::format(" (this one in {})", name);
    }
    return fmt::format(" (about {:.1f}B parameters in Q4_0)", bytes * 8 / kBitsPerWeight[1].second / 1e9);
  }

  std::string refusal() const {
    const Machine& machine = plan_.machine;
    const uint64_t needed = plan_.memory.total();
    std::vector<std::string> remedies;
    if (plan_.largest_context > 0)
      remedies.push_back(fmt::format("a context of {} tokens", plan_.largest_context));
    if (needed - plan_.memory.prompt_cache - plan_.memory.checkpoints <= machine.budget_bytes)
      remedies.emplace_back("a smaller --cache-ram or fewer --ctx-checkpoints");
    if (plan_.memory.projector != 0 && needed - plan_.memory.projector <= machine.budget_bytes)
      remedies.emplace_back("text alone, with --no-mmproj");
    if (const uint64_t rest = needed - plan_.memory.weights; rest < machine.budget_bytes) {
      const uint64_t weights = machine.budget_bytes - rest;
      remedies.push_back(fmt::format("a model of {}{}", size_text(weights), format_within(weights)));
    }
    const uint64_t ram = ram_for(std::min(needed, UINT64_MAX / 2));
    remedies.push_back(
        machine.is_present && ram <= machine.ram_bytes
            ? fmt::format("this one once other programs free {}", size_text(needed - machine.budget_bytes))
            : fmt::format("this one on a device with {} GiB of RAM", ram / kGiB));
    return fmt::format(
        "with a context of {} tokens the model needs {}, and {} can be spared of {}. What would fit: {}",
        plan_.setup.context, size_text(needed), size_text(machine.budget_bytes), size_text(machine.ram_bytes),
        fmt::join(remedies, "; or "));
  }

  Plan& plan_;
  const Request& request_;
};

}  // namespace

double Plan::decode_ceiling() const { return decode_ceiling(machine.dram_mb_per_s, 0); }

double Plan::decode_ceiling(Figure mb_per_s, uint64_t cache_bytes) const {
  const compiler::Rates rates{.bytes_per_second = mb_per_s.value * 1e6};
  return 1 / rates.seconds({.bytes = std::max(1.0 * model.bytes_per_token + cache_bytes, 1.0)});
}

uint64_t Plan::remapped_bytes() const {
  uint64_t bytes = 0;
  for (const Session& session : sessions) bytes += session.remapped_bytes;
  return bytes;
}

std::vector<std::string> Plan::expected_devices() const {
  if (machine.engine == Engine::kGpu) return {"Vulkan0"};
  std::vector<std::string> names = {"HTP0"};
  while (names.size() < sessions.size()) names.push_back(fmt::format("HTP{}", names.size()));
  return names;
}

Plan make_plan(const Model& model, const Machine& machine, const Request& request) {
  Plan plan;
  plan.model = model;
  plan.machine = machine;
  plan.request = request;
  SetupSearch(plan).choose();
  return plan;
}

Result<Plan> Planner::plan(const Model& model) const {
  LlamaArguments copy = arguments;
  const Result<Request> request = read_request(model, *this, copy);
  if (!request.ok()) return request.status();
  return make_plan(model, machine, *request);
}

std::string size_text(uint64_t bytes) {
  if (bytes >= kGiB) return fmt::format("{:.2f} GiB", 1.0 * bytes / kGiB);
  return fmt::format("{} MiB", ceil_div<uint64_t>(bytes, kMiB));
}

}  // namespace hexatile::tool::plan
