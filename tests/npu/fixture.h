#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <string>
#include <vector>

#include "fastrpc/driver.h"
#include "npu/network.h"
#include "sim/control.h"

namespace hexatile::test {

using Logits = std::vector<float>;

template <class T>
T value_of(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return std::move(*result);
}

// A prompt of 32 tokens, then two more, one at a time. All their logits.
Result<Logits> run_prompt(runtime::Engine& engine, const NetworkShape& shape = {});
// The same on the CPU engine.
const Logits& expected_logits();

// Whether the root mean square of the difference is as small as other roundings make it.
testing::AssertionResult are_close(const Logits& actual, const Logits& expected);

// Gives each test a fresh simulator and the lines that were logged, and checks that it leaves nothing open.
class Npu : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // These start from a fresh simulator and an empty log.
  Settings configure(const std::string& faults, const std::string& chip = "sm8650");
  std::unique_ptr<runtime::Engine> open(const std::string& faults, const std::string& chip = "sm8650");
  runtime::npu::Driver driver(const Settings& settings);

  static sim::Statistics sim_statistics();
  static void expect_nothing_open();
  // Checks that run_prompt() gives the right logits, and that the engine's description then contains the
  // text.
  static void expect_works(runtime::Engine& engine, const std::string& description);

  std::vector<std::string> log_;
};

}  // namespace hexatile::test
