#include "sim/clock/dram.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <vector>

#include "sim/clock/clock.h"
#include "sim/clock/trace.h"
#include "sim/units/threads.h"
#include "sim/units/vtcm.h"

namespace hexatile::sim::clock {
namespace {

using namespace units;

// A DMA transfer: a fixed latency in cycles, and then its bytes at the engine's share of the bandwidth.
struct Job {
  double delay;
  double bytes;  // with the overhead of bursts and short rows
  bool is_cached;
};
struct Engine {
  std::deque<Job> jobs;
  // When finished transfers ended, until their own thread gets there: another thread may be ahead of it.
  std::deque<double> finishes;
  double busy_since = 0;
};

std::array<Engine, kMaxThreads + 1> engines;
std::vector<uint32_t> busy;  // engines that have jobs
double time = 0;             // up to which the jobs have advanced
double l2_until = 0;         // L2 fills and write-backs occupy DRAM until then

double best_rate() { return bytes_per_cycle(chip->dma_mb_per_s.value); }

// Bytes a cycle for each of `streams` engines.
double share(const Job& job, size_t streams) {
  const size_t index = std::min(streams, kDmaQueueScaling.size()) - 1;
  const double one = chip->dma_queue_mb_per_s.value;
  const double all = one + (chip->dma_mb_per_s.value - one) * kDmaQueueScaling[index];
  return bytes_per_cycle(job.is_cached ? std::min(all, kL2StreamMbPerS[index]) : all) / streams;
}

double cost_of(const Region& region) {
  if (vtcm::in_window(region.address)) return 0;
  double bytes = 0;
  for (uint32_t row = 0; row < region.rows; ++row)
    bytes += round_up<uint64_t>(region.row(row) % kDramBurstBytes + region.row_bytes, kDramBurstBytes);
  if (region.rows == 1 || region.stride == region.row_bytes) return bytes;
  const double shortness =
      (double{kFullRateDmaRowBytes} - region.row_bytes) / (kFullRateDmaRowBytes - kShortDmaRowBytes);
  return std::max(bytes,
                  region.rows * std::min(shortness, 1.0) * cycles_in(kShortDmaRowMicroseconds) * best_rate());
}

void advance() {
  constexpr double kEpsilon = 1e-6;
  while (time < static_cast<double>(now) && !busy.empty()) {
    const auto is_streaming = [](uint32_t engine) { return engines[engine].jobs.front().delay <= kEpsilon; };
    const size_t streams = std::ranges::count_if(busy, is_streaming);
    const bool has_dram = time >= l2_until;
    double step = (has_dram ? now : std::min<double>(l2_until, now)) - time;
    for (const uint32_t engine : busy) {
      const Job& job = engines[engine].jobs.front();
      if (!is_streaming(engine)) step = std::min(step, job.delay);
      if (is_streaming(engine) && has_dram) step = std::min(step, job.bytes / share(job, streams));
    }
    time += std::max(step, kEpsilon);
    std::erase_if(busy, [&](uint32_t index) {
      Engine& engine = engines[index];
      Job& job = engine.jobs.front();
      if (job.delay > kEpsilon) {
        job.delay -= step;
      } else if (has_dram) {
        job.bytes -= step * share(job, streams);
      }
      if (job.delay > kEpsilon || job.bytes > kEpsilon) return false;
      engine.jobs.pop_front();
      engine.finishes.push_back(time);
      if (engine.jobs.empty()) trace::busy(trace::kFirstDmaTrack + index, engine.busy_since, time);
      return engine.jobs.empty();
    });
  }
  time = std::max<double>(time, now);
}

}  // namespace

void start_transfer(uint32_t index, const DmaTransfer& transfer) {
  if (!is_running()) return;
  advance();
  Engine& engine = engines[index];
  Job job{0, cost_of(transfer.source) + cost_of(transfer.destination), transfer.is_cached};
  // An unordered descriptor is fetched, and its first reads are sent, while the one before it runs.
  if (engine.jobs.empty() || transfer.is_ordered) job.delay = cycles_in(kDmaLatencyMicroseconds);
  if (job.bytes == 0)
    job.delay += transfer.source.rows * std::ceil(transfer.source.row_bytes / kVtcmDmaBytesPerCycle);
  job.bytes = job.bytes == 0 ? 0 : std::max(job.bytes, kDmaDescriptorCycles * best_rate());
  if (engine.jobs.empty()) {
    busy.push_back(index);
    engine.busy_since = time;
  }
  engine.jobs.push_back(job);
}

uint32_t unfinished_transfers(uint32_t engine) {
  if (!busy.empty()) advance();
  std::deque<double>& finishes = engines[engine].finishes;
  while (!finishes.empty() && finishes.front() <= static_cast<double>(now)) finishes.pop_front();
  return engines[engine].jobs.size() + finishes.size();
}

double earliest_finish(uint32_t engine) {
  if (!engines[engine].finishes.empty()) return engines[engine].finishes.front();
  const Job& job = engines[engine].jobs.front();
  return time + job.delay + job.bytes / share(job, 1);
}

void cancel_transfers(uint32_t engine) {
  if (!is_running()) return;
  engines[engine].jobs.clear();
  engines[engine].finishes.clear();
  std::erase(busy, engine);
}

void take_dram_bandwidth(uint32_t bytes) {
  advance();
  const double begin = std::max(l2_until, time);
  l2_until = begin + bytes / best_rate();
  trace::busy(trace::kL2Track, begin, l2_until);
}

}  // namespace hexatile::sim::clock
