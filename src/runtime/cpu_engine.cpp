#include "runtime/cpu_engine.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "base/device_description.h"
#include "device/executor.h"
#include "platform/native/cores.h"
#include "runtime/profile.h"
#include "runtime/stats.h"
#include "runtime/system_memory.h"

namespace hexatile::runtime {
namespace {

// Pages are committed only when touched, and ops touch only what their shapes need.
constexpr uint32_t kScratchBytes = 64 * kMiB;
constexpr uint32_t kWorkspaceBytes = 128 * kMiB;

class CpuEngine final : public Engine {
 public:
  CpuEngine(const kernels::Kernels& kernels, std::unique_ptr<Buffer> memory, const Settings& settings)
      : kernels_(kernels),
        memory_(std::move(memory)),
        profiled_(!settings.profile.empty()),
        precision_(settings.precision) {
    if (const size_t cores = platform::worker_cores().size(); cores != 0) {
      max_threads_ = std::min(device::kMaxThreads, static_cast<uint32_t>(cores));
    }
  }
  ~CpuEngine() override { queue_.stop(); }

  std::string description() const override {
    return fmt::format("{} ({})", device_description::kCpuEngine, kernels_.name);
  }

  device::Target target(const RunOptions& options) const override {
    return {.threads = std::clamp(options.cpu_threads, 1U, max_threads_.load()),
            .scratch_bytes = kScratchBytes,
            .workspace_bytes = kWorkspaceBytes};
  }

  size_t max_buffer_bytes() const override { return 2 * size_t{kGiB}; }
  Result<std::unique_ptr<Buffer>> allocate(size_t bytes) override { return allocate_pages(bytes); }

  Status run(const Plan& plan, const RunOptions& options) override {
    const std::scoped_lock lock(mutex_);
    configure(target(options).threads, options.is_reference ? Precision::kHigh : precision_);
    if (plan.target == context_.target()) return execute(plan);
    if (retargeted_from_ != plan.id || retargeted_.target != context_.target()) {
      Result<Plan> tuned = retarget(plan, context_.target());
      if (!tuned.ok()) return tuned.status();
      retargeted_ = std::move(*tuned);
      retargeted_from_ = plan.id;
    }
    return execute(retargeted_);
  }

 private:
  void configure(uint32_t wanted, Precision precision) {
    if (workers_.size() == wanted && context_.precision() == precision) return;
    if (queue_.threads() > wanted) queue_.stop();
    const uint32_t running = queue_.threads();
    const uint32_t threads = queue_.start(wanted);
    stats::add("threads.started", threads - running);
    if (threads < wanted) max_threads_ = threads;
    workers_.assign(threads, {});
    context_.attach({.target = target({threads}),
                     .kernels = &kernels_,
                     .queue = &queue_,
                     .workers = workers_,
                     .scratch = memory_->data(),
                     .workspace = memory_->data() + kScratchBytes,
                     .precision = precision});
  }

  Status execute(const Plan& plan) {
    const wire::Outcome outcome = device::execute(context_, plan.program(), plan.host_memory(),
                                                  {0, static_cast<uint32_t>(plan.commands.size())},
                                                  profiled_ ? sampler() : device::Observer{});
    stats::add(context_.take_counters(), false);
    if (profiled_) profile::record(plan, std::exchange(samples_, {}));
    return plan.status_of(outcome);
  }

  device::Observer sampler() {
    return {
        .before = [](void* self,
                     uint32_t) { static_cast<CpuEngine*>(self)->samples_.push_back({platform::now_us()}); },
        .after = [](void* self,
                    uint32_t) { static_cast<CpuEngine*>(self)->samples_.back().end_us = platform::now_us(); },
        .argument = this};
  }

  device::WorkQueue queue_{device::WorkQueue::Absent::kCoverFor};
  device::Context context_;
  std::vector<device::Worker> workers_;
  const kernels::Kernels& kernels_;
  std::unique_ptr<Buffer> memory_;
  const bool profiled_;
  const Precision precision_;
  std::vector<wire::rpc::Sample> samples_;
  std::mutex mutex_;
  Plan retargeted_;
  uint64_t retargeted_from_ = 0;
  std::atomic<uint32_t> max_threads_ = device::kMaxThreads;
};

Result<const kernels::Kernels*> choose_kernels(const std::string& name) {
  std::vector<std::string_view> names;
  for (const kernels::Kernels* set : kernels::cpu_kernel_sets()) {
    if (name.empty() || name == set->name) return set;
    names.emplace_back(set->name);
  }
  return Status::error("HEXATILE_CPU_KERNELS is \"{}\", but this CPU runs only: {}", name,
                       fmt::join(names, ", "));
}

}  // namespace

Result<std::unique_ptr<Engine>> open_cpu_engine(const Settings& settings) {
  const Result<const kernels::Kernels*> kernels = choose_kernels(settings.cpu_kernels);
  if (!kernels.ok()) return kernels.status();
  Result<std::unique_ptr<Buffer>> memory = allocate_pages(kScratchBytes + kWorkspaceBytes);
  if (!memory.ok()) return memory.status();
  return std::make_unique<CpuEngine>(**kernels, std::move(*memory), settings);
}

}  // namespace hexatile::runtime
