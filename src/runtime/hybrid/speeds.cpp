#include "runtime/hybrid/speeds.h"

#include <chrono>
#include <cstring>

#include "runtime/hybrid/stages.h"
#include "runtime/stats.h"

namespace hexatile::runtime::hybrid {
namespace {

// The fraction of its peak bandwidth that DRAM is assumed to sustain.
constexpr double kSustainedShare = 0.8;
// No figure is published. This assumes 200 ns for each page.
constexpr double kAssumedRemapBytesPerSecond = 20e9;

constexpr Type kType = Type::kQ4_0;
constexpr uint32_t kInputs = 2048;
constexpr uint32_t kPromptTokens = 256;
constexpr int kRounds = 4;  // the first also uploads the plan and wakes the clocks

// A matmul of zeros, ready to run on one engine.
class Benchmark {
 public:
  Benchmark(Engine& engine, const RunOptions& options) : engine_(engine), options_(options) {}

  Status prepare(uint32_t rows, uint32_t tokens) {
    const device::View weights = plain_matrix(0, 0, kType, kInputs, rows);
    const device::View input = plain_matrix(1, 0, Type::kF32, kInputs, tokens);
    const device::View out = plain_matrix(1, input.extent(), Type::kF32, rows, tokens);
    work = {static_cast<double>(weights.extent()), 1.0 * kInputs * rows * tokens};
    buffers_.clear();
    PlanBuilder builder(engine_.target(options_));
    for (const uint32_t bytes : {weights.extent(), out.offset + out.extent()}) {
      Result<std::unique_ptr<Buffer>> buffer = engine_.allocate(bytes);
      if (!buffer.ok()) return buffer.status();
      std::memset((*buffer)->data(), 0, bytes);
      (*buffer)->after_host_write(0, bytes);
      builder.add_buffer(buffers_.emplace_back(std::move(*buffer)).get());
    }
    device::Operands matmul{.views = {out}};
    matmul.views[wire::Matmul::kWeights] = weights;
    matmul.views[wire::Matmul::kInput] = input;
    const wire::Outcome added = builder.add(wire::Op::kMatmul, matmul, "the benchmark matmul");
    plan_ = std::move(builder).finish();
    return plan_.status_of(added);
  }

  Status run() const {
    const stats::Pause pause;
    return engine_.run(plan_, options_);
  }

  // This one must be the NPU's.
  Status run_with(const Benchmark& on_cpu) const {
    const stats::Pause pause;
    return run_together(engine_, plan_, on_cpu.engine_, on_cpu.plan_, options_);
  }

  // Unmaps and frees the buffers.
  void release() { buffers_.clear(); }

  compiler::Work work;

 private:
  Engine& engine_;
  RunOptions options_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  Plan plan_;
};

// Times runs. After the first failure it does nothing more, so callers check `status` once, at the end.
class Stopwatch {
 public:
  template <class Run>
  double best_of_rounds(Run run, int rounds = kRounds) {
    std::chrono::duration<double> best = std::chrono::hours(1);
    for (int round = 0; round < rounds && status.ok(); ++round) {
      const auto start = std::chrono::steady_clock::now();
      status = run();
      best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
    }
    return best.count();
  }

  // A matmul's time less `overhead`, but at least a quarter of it, since noise may inflate the overhead.
  double time(Benchmark& benchmark, uint32_t rows, uint32_t tokens, double overhead) {
    if (status.ok()) status = benchmark.prepare(rows, tokens);
    const double seconds = best_of_rounds([&] { return benchmark.run(); });
    return std::max(seconds - overhead, seconds / 4);
  }

  // Leaves the benchmark ready for the one-token matmul.
  compiler::Rates rates(Benchmark& benchmark, uint32_t rows, double overhead) {
    const double prompt = time(benchmark, round_up(rows / 16, tiles::kPanelRows), kPromptTokens, overhead);
    const double multiplies_per_second = benchmark.work.multiplies / prompt;
    const double token = time(benchmark, rows, 1, overhead);
    return {benchmark.work.bytes / token, multiplies_per_second};
  }

  // The time to map a buffer, which a first run takes more than a later one, plus the time to free it.
  double time_mapping(Benchmark& benchmark, uint32_t rows) {
    if (status.ok()) status = benchmark.prepare(rows, 1);
    const auto run = [&] { return benchmark.run(); };
    const double first = best_of_rounds(run, 1);
    const double mapping = std::max(first - best_of_rounds(run), 0.0);
    return mapping + best_of_rounds(
                         [&] {
                           benchmark.release();
                           return Status{};
                         },
                         1);
  }

  Status status;
};

}  // namespace

Speeds speeds_of(const Chip& chip) {
  return {.npu = compiler::npu_rates(chip),
          .cpu = compiler::cpu_rates(chip),
          .joint_bytes_per_second = chip.dram_mb_per_s.value * 1e6 * kSustainedShare,
          .round_trip_seconds = kRoundTripMicroseconds * 1e-6,
          .remap_bytes_per_second = kAssumedRemapBytesPerSecond};
}

Result<Speeds> measure_speeds(Engine& npu, Engine& cpu, const RunOptions& options, uint32_t weight_bytes) {
  const uint32_t rows = round_up(weight_bytes / row_bytes(kType, kInputs), tiles::kPanelRows);
  Benchmark on_npu(npu, options);
  Benchmark on_cpu(cpu, options);
  Stopwatch watch;
  Speeds speeds{.round_trip_seconds = watch.time(on_npu, tiles::kPanelRows, 1, 0)};
  speeds.npu = watch.rates(on_npu, rows, speeds.round_trip_seconds);
  speeds.cpu = watch.rates(on_cpu, rows, 0);
  speeds.joint_bytes_per_second =
      2 * on_npu.work.bytes / watch.best_of_rounds([&] { return on_npu.run_with(on_cpu); });
  speeds.remap_bytes_per_second = on_npu.work.bytes / watch.time_mapping(on_npu, rows);
  if (!watch.status.ok()) return watch.status;
  return speeds;
}

}  // namespace hexatile::runtime::hybrid
