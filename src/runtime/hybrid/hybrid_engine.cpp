#include "runtime/hybrid/hybrid_engine.h"

#include <list>
#include <mutex>
#include <set>

#include "base/log.h"
#include "runtime/cpu_engine.h"
#include "runtime/hybrid/cache_sync.h"
#include "runtime/hybrid/policy.h"
#include "runtime/hybrid/stages.h"
#include "runtime/stats.h"

namespace hexatile::runtime::hybrid {
namespace {

using Kind = Placement::Kind;

constexpr size_t kMaxSchedules = 16;

const char* name_of(Kind kind) {
  return kind == Kind::kNpu   ? "the NPU"
         : kind == Kind::kCpu ? "the CPU engine"
                              : "the NPU and the CPU engine together";
}

class HybridEngine final : public Engine {
 public:
  HybridEngine(std::unique_ptr<Engine> npu, std::unique_ptr<Engine> cpu, Settings settings,
               uint32_t benchmark_bytes)
      : npu_(std::move(npu)),
        cpu_(std::move(cpu)),
        settings_(std::move(settings)),
        benchmark_bytes_(benchmark_bytes) {}

  std::string description() const override {
    return npu_->description() + (has_npu() ? ", hybrid with the " + cpu_->description() : "");
  }
  device::Target target(const RunOptions& options) const override { return npu_->target(options); }
  size_t max_buffer_bytes() const override { return npu_->max_buffer_bytes(); }
  uint64_t address_space_bytes() const override { return npu_->address_space_bytes(); }
  Result<std::unique_ptr<Buffer>> allocate(size_t bytes) override { return npu_->allocate(bytes); }

  Status run(const Plan& plan, const RunOptions& options) override {
    const std::scoped_lock lock(mutex_);
    const Result<const Schedule*> schedule = schedule_for(plan, options);
    if (!schedule.ok()) return schedule.status();
    if ((*schedule)->stages.empty()) return run_stage(&plan, nullptr, options);
    RunOptions part{.cpu_threads = options.cpu_threads, .whole = &(*schedule)->npu_stages};
    for (const Stage& stage : (*schedule)->stages) {
      Status status = run_stage(stage.npu ? &*stage.npu : nullptr, stage.cpu ? &*stage.cpu : nullptr, part);
      if (!status.ok()) return status;
      if (stage.npu) part.first_command += stage.npu->commands.size();
    }
    return {};
  }

 private:
  struct Schedule {
    uint64_t plan_id;
    uint32_t cpu_threads;
    uint64_t address_space_bytes;
    std::vector<Stage> stages;  // none when the NPU runs the plan as it is
    Plan npu_stages;            // see join_npu_plans()
  };

  bool has_npu() const { return npu_->target({}).is_npu(); }

  // Null if they cannot be measured, as when memory is short.
  const Speeds* speeds(const RunOptions& options) {
    if (const auto known = speeds_.find(options.cpu_threads); known != speeds_.end())
      return known->second ? &*known->second : nullptr;
    const Chip* chip = find_chip(npu_->chip_profile());
    const Result<Speeds> found =
        chip != nullptr ? speeds_of(*chip) : measure_speeds(*npu_, *cpu_, options, benchmark_bytes_);
    if (chip == nullptr) stats::add("hybrid.measurements");
    if (!found.ok())
      warn("cannot measure the engines' speeds, so the NPU does all: {}", found.status().message());
    std::optional<Speeds>& entry = speeds_[options.cpu_threads];
    return found.ok() ? &entry.emplace(*found) : nullptr;
  }

  Choice choose_for(const Plan& plan, const RunOptions& options) {
    if (!has_npu() || !plan.target.is_npu()) return {};
    const bool prefill = is_prefill(plan);
    const Placement& wanted = prefill ? settings_.prefill : settings_.decode;
    Choice choice{wanted.kind};
    if (wanted.kind == Kind::kAuto || wanted.kind == Kind::kBoth) {
      const Speeds* known = speeds(options);
      choice = known != nullptr ? choose(plan, *known, wanted, address_space_bytes()) : Choice{};
    }
    if (logged_.emplace(prefill, choice.kind).second)
      warn("{} runs on {}", prefill ? "prefill" : "decode", name_of(choice.kind));
    return choice;
  }

  Result<const Schedule*> schedule_for(const Plan& plan, const RunOptions& options) {
    const uint64_t room = address_space_bytes();
    const auto found = std::ranges::find_if(schedules_, [&](const Schedule& schedule) {
      return schedule.plan_id == plan.id && schedule.cpu_threads == options.cpu_threads &&
             schedule.address_space_bytes == room;
    });
    if (found != schedules_.end()) {
      schedules_.splice(schedules_.begin(), schedules_, found);
      return &schedules_.front();
    }

    Schedule schedule{plan.id, options.cpu_threads, room};
    const Result<Plan> plain = retarget(plan, plan.target, compiler::Passes::kPlain);
    if (!plain.ok()) return plain.status();
    const Choice choice = choose_for(*plain, options);
    if (choice.kind == Kind::kCpu) {
      Result<Plan> tuned = retarget(plan, cpu_->target(options));
      if (!tuned.ok()) return tuned.status();
      schedule.stages.push_back({.cpu = std::move(*tuned)});
    } else if (choice.kind == Kind::kBoth) {
      Result<std::vector<Stage>> stages = split(*plain, choice.npu_shares, cpu_->target(options));
      if (!stages.ok()) return stages.status();
      Result<Plan> joined = join_npu_plans(*stages, plan.target);
      if (!joined.ok()) return joined.status();
      schedule.stages = std::move(*stages);
      schedule.npu_stages = std::move(*joined);
    }
    if (schedules_.size() == kMaxSchedules) schedules_.pop_back();
    return &schedules_.emplace_front(std::move(schedule));
  }

  Status run_stage(const Plan* on_npu, const Plan* on_cpu, const RunOptions& options) {
    if (on_npu != nullptr) cache_sync_.before_npu(*on_npu);
    if (on_cpu != nullptr) cache_sync_.before_cpu(*on_cpu);
    if (on_npu == nullptr) return cpu_->run(*on_cpu, options);
    if (on_cpu != nullptr) stats::add("hybrid.splits");
    Status status = on_cpu != nullptr ? run_together(*npu_, *on_npu, *cpu_, *on_cpu, options)
                                      : npu_->run(*on_npu, options);
    cache_sync_.after_npu();
    return status;
  }

  const std::unique_ptr<Engine> npu_;
  const std::unique_ptr<Engine> cpu_;
  const Settings settings_;
  const uint32_t benchmark_bytes_;

  std::mutex mutex_;
  CacheSync cache_sync_;
  std::map<uint32_t, std::optional<Speeds>> speeds_;  // by the CPU's threads
  std::list<Schedule> schedules_;                     // most recent first
  std::set<std::pair<bool, Kind>> logged_;
};

}  // namespace

Result<std::unique_ptr<Engine>> add_cpu_engine(std::unique_ptr<Engine> npu, const Settings& settings,
                                               uint32_t benchmark_bytes) {
  Result<std::unique_ptr<Engine>> cpu = open_cpu_engine(settings);
  if (!cpu.ok()) return cpu.status();
  return std::make_unique<HybridEngine>(std::move(npu), std::move(*cpu), settings, benchmark_bytes);
}

}  // namespace hexatile::runtime::hybrid
