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

// Throws on an error, which fails the probe.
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

enum class Unit : uint8_t { kHvx, kHmx, kIntegerHmx };

// One session, and an engine on it that neither recovers nor falls back.
struct Npu {
  npu::Session* session;
  std::unique_ptr<runtime::Engine> engine;
};

// A probe's access to the driver and the NPU. Each part is set up at its first use.
class ProbeContext {
 public:
  ProbeContext(Settings settings, bool use_queue) : settings_(std::move(settings)), use_queue_(use_queue) {}

  Settings& settings() { return settings_; }
  bool is_simulated() const { return sim::is_simulated(settings_); }

  // A probe may replace the driver's function pointers before it opens a session.
  npu::Driver& driver();
  const npu::Capabilities& capabilities();
  // A rule violation that the simulator detected, if any. It overrides the probe's finding.
  Status violation() const { return driver_ ? driver_->fatal_status() : Status(); }

  npu::SessionOptions options(Unit unit);
  std::unique_ptr<npu::Session> open_session(npu::SessionOptions options);
  // Matmuls may use only one kind of HMX.
  Npu open(const npu::SessionOptions& options, Unit unit = Unit::kHmx);

  // Compares an engine's results with the CPU engine's.
  Finding check(const TestGraph& graph, runtime::Engine& engine, uint32_t rounds = 2);
  // The same in a new session. Every matmul and attention must run on this unit.
  Finding check(const TestGraph& graph, Unit unit, uint32_t rounds = 2);

  // Marks a time or a rate as simulated, if it is.
  Finding timed(Finding finding) const;

 private:
  Settings settings_;
  bool use_queue_;
  std::optional<npu::Driver> driver_;
  std::optional<npu::Capabilities> capabilities_;
};

// A probe that is one call of ProbeContext::check().
Probe comparison_probe(std::string name, std::string need, std::string question, std::string fix, Unit unit,
                       std::function<void(TestGraph&)> build);

// Several steps use the graphs below.

void add_matmul(TestGraph& graph, const TestGraph::View& weights, uint32_t tokens, float tolerance,
                TestGraph::Pattern inputs = {});
// A graph of small ops, each of which reads the result of the one before.
TestGraph chain_of(uint32_t commands);

inline constexpr const char* kUseTheCpu = "use --compute cpu for now, and attach the report to a bug";
inline constexpr const char* kHvxTakesOver =
    "Hexatile leaves HMX out if its self-test fails, and prompts are then slower; attach the report to a bug";
inline constexpr const char* kReportIt = "attach the report to a bug";

}  // namespace hexatile::tool::doctor
