#include "npu/fixture.h"

#include <cmath>

#include "base/log.h"
#include "os/library.h"
#include "runtime/cpu_engine.h"
#include "sim/settings/settings.h"

namespace hexatile::test {
namespace {

template <class Function>
Function* simulator_function(const char* name) {
  static void* const library = value_of(os::load_library(HEXATILE_SIM_LIBRARY));
  return reinterpret_cast<Function*>(os::find_symbol(library, name));
}

}  // namespace

Result<Logits> run_prompt(runtime::Engine& engine, const NetworkShape& shape) {
  Network network(engine, shape);
  Logits all;
  for (const uint32_t tokens : {32, 1, 1}) {
    const Result<Logits> logits = network.step(tokens);
    if (!logits.ok()) return logits.status();
    all.insert(all.end(), logits->begin(), logits->end());
  }
  return all;
}

const Logits& expected_logits() {
  static const Logits logits = value_of(run_prompt(*value_of(runtime::open_cpu_engine({}))));
  return logits;
}

testing::AssertionResult are_close(const Logits& actual, const Logits& expected) {
  if (actual.size() != expected.size() || actual.empty())
    return testing::AssertionFailure() << "sizes differ";
  // Token by token, so that one wrong step cannot hide behind a long prompt.
  const size_t vocabulary = NetworkShape{}.vocabulary;
  for (size_t first = 0; first < actual.size(); first += vocabulary) {
    double error = 0;
    double size = 0;
    for (size_t i = first; i < first + vocabulary; ++i) {
      error += std::pow(actual[i] - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    if (const double relative = std::sqrt(error / size); !(relative < 0.03)) {
      return testing::AssertionFailure() << "token " << first / vocabulary << " is off by " << relative;
    }
  }
  return testing::AssertionSuccess();
}

void Npu::SetUp() {
  set_log_sink([this](std::string_view line) { log_.emplace_back(line); });
}

void Npu::TearDown() {
  set_log_sink(nullptr);
  expect_nothing_open();
}

Settings Npu::configure(const std::string& faults, const std::string& chip) {
  simulator_function<decltype(hexatile_sim_reset)>("hexatile_sim_reset")();
  log_.clear();
  Settings settings{.driver_options = sim::driver_options({chip, faults})};
  // Only tests of silence wait for a deadline.
  if (faults.find("hang") != std::string::npos || faults.find("silent") != std::string::npos)
    settings.timeout_ms = 400;
  return settings;
}

std::unique_ptr<runtime::Engine> Npu::open(const std::string& faults, const std::string& chip) {
  return value_of(runtime::open_engine(configure(faults, chip)));
}

runtime::npu::Driver Npu::driver(const Settings& settings) {
  return value_of(runtime::npu::load_driver(settings));
}

sim::Statistics Npu::sim_statistics() {
  sim::Statistics statistics{};
  simulator_function<decltype(hexatile_sim_census)>("hexatile_sim_census")(&statistics);
  return statistics;
}

void Npu::expect_nothing_open() {
  const sim::Statistics left = sim_statistics();
  EXPECT_EQ(left.handles, 0);
  EXPECT_EQ(left.processes, 0);
  EXPECT_EQ(left.queues, 0);
  EXPECT_EQ(left.buffers, 0);
  EXPECT_EQ(left.mappings, 0);
  EXPECT_EQ(left.dsp_mappings, 0);
}

void Npu::expect_works(runtime::Engine& engine, const std::string& description) {
  const Result<Logits> logits = run_prompt(engine);
  ASSERT_TRUE(logits.ok()) << logits.status().message();
  EXPECT_TRUE(are_close(*logits, expected_logits()));
  EXPECT_THAT(engine.description(), testing::HasSubstr(description));
  EXPECT_EQ(sim_statistics().violations, 0);
}

}  // namespace hexatile::test
