// What a cached decode step of Llama-3.2-1B shapes costs the host, from Engine::run to the last reply.
// A stub answers each batch at once, so neither the DSP nor the driver's own time is in the figure.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>

#include "fastrpc/system.h"
#include "npu/network.h"
#include "runtime/npu/npu_engine.h"
#include "sim/settings/settings.h"
#include "wire/rpc.h"

namespace hexatile::test {
namespace {

namespace rpc = wire::rpc;

runtime::npu::Driver simulator;
std::deque<rpc::Reply> replies;
bool is_timing = false;

runtime::npu::Driver with_instant_batches(runtime::npu::Driver driver) {
  simulator = driver;
  driver.read_counters = nullptr;
  driver.maintain_cache = [](const void* data, size_t bytes, uint32_t operations) {
    (is_timing ? runtime::npu::system::maintain_cache : simulator.maintain_cache)(data, bytes, operations);
  };
  driver.dspqueue_write = [](void* queue, uint32_t flags, uint32_t count, void* buffers, uint32_t bytes,
                             const uint8_t* message, uint32_t timeout) {
    rpc::Request request;
    std::memcpy(&request, message, sizeof(request));
    if (request.kind != rpc::Kind::kRun || (request.flags & rpc::kSelfTest) != 0) {
      return simulator.dspqueue_write(queue, flags, count, buffers, bytes, message, timeout);
    }
    replies.push_back({.sequence = request.sequence});
    return 0;
  };
  driver.dspqueue_read_noblock = [](void* queue, uint32_t* flags, uint32_t max_buffers, uint32_t* count,
                                    void* buffers, uint32_t max_bytes, uint32_t* bytes, uint8_t* message) {
    if (replies.empty())
      return simulator.dspqueue_read_noblock(queue, flags, max_buffers, count, buffers, max_bytes, bytes,
                                             message);
    *bytes = sizeof(rpc::Reply);
    std::memcpy(message, &replies.front(), *bytes);
    replies.pop_front();
    return 0;
  };
  return driver;
}

Status measure() {
  const Settings settings{.driver_options = sim::driver_options({"sm8650", "coherent"})};
  const Result<runtime::npu::Driver> driver = runtime::npu::load_driver(settings);
  if (!driver.ok()) return driver.status();
  const auto engine = runtime::npu::open_npu_engine(settings, with_instant_batches(*driver));
  if (!engine.ok()) return engine.status();
  Network network(**engine, {.width = 2048,
                             .kv_heads = 8,
                             .hidden = 8192,
                             .layers = 16,
                             .vocabulary = 128256,
                             .cells = 256,
                             .max_tokens = 1,
                             .zero_weights = true});
  const runtime::Plan& plan = network.plan(1);

  std::vector<double> microseconds;
  for (int step = 0; step < 2000; ++step) {
    network.feed(1);
    const auto start = std::chrono::steady_clock::now();
    if (Status ran = (*engine)->run(plan, {}); !ran.ok()) return ran;
    microseconds.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    is_timing = true;
  }
  std::ranges::sort(microseconds);
  fmt::print("dispatching {} cached commands: median {:.2f} us, 99th percentile {:.2f} us\n",
             plan.commands.size(), microseconds[microseconds.size() / 2],
             microseconds[microseconds.size() * 99 / 100]);
  return {};
}

}  // namespace
}  // namespace hexatile::test

// NOLINTNEXTLINE(bugprone-exception-escape): an exception ends the benchmark, as it should
int main() {
  const hexatile::Status status = hexatile::test::measure();
  if (!status.ok()) fmt::print(stderr, "bench-dispatch: {}\n", status.message());
  return status.ok() ? 0 : 1;
}
