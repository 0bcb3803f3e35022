#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stdexcept>

#include "runtime/npu/session.h"
#include "runtime/npu/test_graph.h"
#include "sim/settings/settings.h"
#include "tool/doctor/probe.h"

namespace hexatile::tool::doctor {

namespace npu = runtime::npu;
using npu::TestGraph;

// An error ends the probe, as its failure.
inline void must(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T must(Result<T> result) {
  must(result.status());
  return std::move(*result);
}

template <class Work>
double microseconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

enum class Unit : uint8_t { kHvx, kHmx };

// One session, and an engine that knows no other place to run.
struct Npu {
  npu::Session* session;
  std::unique_ptr<runtime::Engine> engine;
};

// What a probe works with. Each part is set up when it is first asked for.
class Rig {
 public:
  Rig(Settings settings, bool use_queue) : settings_(std::move(settings)), use_queue_(use_queue) {}

  Settings& settings() { return settings_; }
  bool is_simulated() const { return sim::is_simulated(settings_); }

  // A probe may replace its entries before it opens a session.
  npu::Driver& driver();
  const npu::Capabilities& capabilities();
  // The rule that the simulator saw broken, if any. It outranks what the probe found.
  Status violation() const { return driver_ ? driver_->fatal_status() : Status(); }

  npu::SessionOptions options(Unit unit);
  std::unique_ptr<npu::Session> open_session(npu::SessionOptions options);
  Npu open(const npu::SessionOptions& options);

  // Compares an engine with the CPU's.
  Finding check(const TestGraph& graph, runtime::Engine& engine, uint32_t rounds = 2);
  // The same in a new session. Every matmul and attention must run on this unit.
  Finding check(const TestGraph& graph, Unit unit, uint32_t rounds = 2);

  // For a finding with a time or a rate: says so if no chip was measured.
  Finding timed(Finding finding) const;

 private:
  Settings settings_;
  bool use_queue_;
  std::optional<npu::Driver> driver_;
  std::optional<npu::Capabilities> capabilities_;
};

// A probe that is one call of Rig::check().
Probe comparison(std::string name, std::string need, std::string question, std::string fix, Unit unit,
                 std::function<void(TestGraph&)> build);

// The trials below are shared by several steps.

void add_matmul(TestGraph& graph, const TestGraph::View& weights, uint32_t tokens, float tolerance,
                TestGraph::Pattern inputs = {});
// `commands` small ops, each of which reads the result of the last.
TestGraph chain_of(uint32_t commands);

inline constexpr const char* kUseTheCpu = "use --compute cpu for now, and attach the report to a bug";
inline constexpr const char* kHvxTakesOver =
    "Hexatile leaves HMX out if its self-test fails, and prompts are then slower; attach the report to a bug";
inline constexpr const char* kOnlyReport = "nothing to do but attach the report to a bug";

}  // namespace hexatile::tool::doctor
