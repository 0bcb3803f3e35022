// Crashes and hangs: in the self-test, between batches and inside commands.
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <set>

#include "npu/fixture.h"
#include "runtime/npu/npu_engine.h"
#include "runtime/npu/session.h"
#include "runtime/stats.h"
#include "wire/rpc.h"

namespace hexatile::test {
namespace {

namespace rpc = wire::rpc;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using Recovery = Npu;

// Loses the last batch of chosen graphs, counted from 0. With an error that looks like a crash, and
// with none like a hang.
class LostGraphs {
 public:
  static runtime::npu::Driver plant(runtime::npu::Driver driver, std::set<int> graphs, int error) {
    real_ = driver;
    graphs_ = std::move(graphs);
    count_ = 0;
    error_ = error;
    driver.dspqueue_write = [](void* queue, uint32_t flags, uint32_t count, void* buffers, uint32_t bytes,
                               const uint8_t* message, uint32_t timeout) {
      rpc::Request request;
      std::memcpy(&request, message, sizeof(request));
      if ((request.flags & rpc::kEndsGraph) != 0 && graphs_.contains(count_++)) return error_;
      return real_.dspqueue_write(queue, flags, count, buffers, bytes, message, timeout);
    };
    return driver;
  }

 private:
  static inline runtime::npu::Driver real_;
  static inline std::set<int> graphs_;
  static inline int count_;
  static inline int error_;
};

constexpr int kConnectionReset = 104;
constexpr int kHmxSelfTest = 2;  // the self-test's last graph

TEST_F(Recovery, ACrashOrAHangGoesOnInANewSessionOnEveryTransport) {
  const Logits unharmed = value_of(run_prompt(*open("")));
  for (const char* link : {"", "callbacks-only", "no-queue"}) {
    for (const auto& [fault, word] : {std::pair{"die-after=1", "crashed"}, {"hang-after=1", "hung"}}) {
      SCOPED_TRACE(fmt::format("{},{}", link, fault));
      const auto engine = open(fmt::format("{},{}", link, fault));
      log_.clear();
      EXPECT_EQ(value_of(run_prompt(*engine)), unharmed);
      EXPECT_THAT(log_, ElementsAre(AllOf(HasSubstr(word), HasSubstr("new session"))));
      EXPECT_EQ(sim_statistics().processes, 1);
    }
  }
}

TEST_F(Recovery, DyingInsideEachCommandInTurnChangesNoBit) {
  const NetworkShape shape{.layers = 1};
  const Logits unharmed = value_of(run_prompt(*open(""), shape));
  const size_t commands = Network(*open(""), shape).plan(1).commands.size();
  for (size_t command = 0; command < 3 * commands; ++command) {
    SCOPED_TRACE(command);
    EXPECT_EQ(value_of(run_prompt(*open(fmt::format("die-in-command={}", command)), shape)), unharmed);
    EXPECT_THAT(log_, ElementsAre(HasSubstr("new session")));
  }
}

// With this address space the DSP flushes as it goes, so the overwritten input really is lost.
TEST_F(Recovery, InputsThatReachedMemoryOverwrittenAreRestored) {
  const NetworkShape shape{.layers = 8};
  const Logits unharmed = value_of(run_prompt(*open(""), shape));
  EXPECT_EQ(value_of(run_prompt(*open("address-space=512K,die-in-command=70"), shape)), unharmed);
  EXPECT_THAT(log_, ElementsAre(HasSubstr("new session")));
}

TEST_F(Recovery, TheCpuEngineTakesOverWhenNoSessionOpensAgain) {
  expect_works(*open("die-in-command=30,open-limit=1"), "CPU engine");
  EXPECT_THAT(log_, ElementsAre(AllOf(HasSubstr("crashed"), HasSubstr("CPU engine"))));
}

TEST_F(Recovery, TheCpuEngineTakesOverWhenOneGraphFailsTwice) {
  expect_works(*open("die-after=0,repeat"), "CPU engine");
  EXPECT_THAT(log_, ElementsAre(HasSubstr("new session"), HasSubstr("keeps failing")));
}

TEST_F(Recovery, RepeatedRestartsAreLoggedOnceAndDoNotGoOnForEver) {
  const Settings settings = configure("");
  const auto engine = value_of(
      open_npu_engine(settings, LostGraphs::plant(driver(settings), {4, 6, 8, 10}, kConnectionReset)));
  expect_works(*engine, "HMX");
  expect_works(*engine, "CPU engine");
  EXPECT_THAT(log_, ElementsAre(HasSubstr("new session"), HasSubstr("keeps failing")));
}

TEST_F(Recovery, LostStateIsAnErrorAndTheNextRequestWorks) {
  const NetworkShape shape{.recurrent = true};
  const Logits unharmed = value_of(run_prompt(*open(""), shape));
  const uint32_t irreversible = Network(*open(""), shape).plan(32).first_irreversible;
  ASSERT_NE(irreversible, wire::kAbsent);

  EXPECT_EQ(value_of(run_prompt(*open(fmt::format("die-in-command={}", irreversible - 1)), shape)), unharmed);
  for (const char* fault : {"die", "hang"}) {
    const auto engine = open(fmt::format("{}-in-command={}", fault, irreversible));
    EXPECT_THAT(run_prompt(*engine, shape).status().message(), HasSubstr("overwrite lasting state"));
    EXPECT_EQ(value_of(run_prompt(*engine, shape)), unharmed);
  }
}

TEST_F(Recovery, AFailedOpIsNamedAndCostsNoSession) {
  const auto engine = open("");
  // Enough layers for several batches: those behind the failure must not run.
  Network network(*engine, {.layers = 30, .zero_weights = true});
  network.jump_past_the_cache();
  const uint64_t commands = runtime::stats::value("commands");
  const Status failure = network.step(1).status();
  EXPECT_THAT(failure.message(), HasSubstr(fmt::format("{} failed", device::rules_of(wire::Op::kRope).name)));
  EXPECT_EQ(runtime::stats::value("commands"), commands);
  expect_works(*engine, "HMX");
  EXPECT_EQ(sim_statistics().opens, 1);
  EXPECT_THAT(log_, IsEmpty());
}

TEST_F(Recovery, WorkThatOutlastsTheDeadlineIsNoHangWhileItAdvances) {
  Settings settings = configure("");
  settings.timeout_ms = 400;
  const auto engine = value_of(runtime::open_engine(settings));
  log_.clear();
  // One batch, which grows until it takes twice the deadline on this machine.
  for (uint32_t hidden = 1024;; hidden *= 2) {
    Network network(*engine, {.width = 512, .hidden = hidden, .layers = 4, .zero_weights = true});
    const auto start = std::chrono::steady_clock::now();
    ASSERT_TRUE(network.step(32).ok());
    ASSERT_THAT(log_, IsEmpty());
    if (std::chrono::steady_clock::now() - start > std::chrono::milliseconds(2 * *settings.timeout_ms)) break;
  }
}

TEST_F(Recovery, ASelfTestThatKillsOrHangsTheDspLeavesHvxAlone) {
  for (const auto& [error, word] : {std::pair{kConnectionReset, "crashed"}, {0, "hung"}}) {
    Settings settings = configure("");
    settings.timeout_ms = 400;
    expect_works(
        *value_of(open_npu_engine(settings, LostGraphs::plant(driver(settings), {kHmxSelfTest}, error))),
        "HVX only");
    EXPECT_THAT(log_, ElementsAre(AllOf(HasSubstr("self-test"), HasSubstr(word))));
  }
}

TEST_F(Recovery, ADriverThatCanKillIsNotAskedToRaiseAnException) {
  const Settings settings = configure("hang-after=1");
  runtime::npu::Driver altered = driver(settings);
  static const auto control = altered.remote_session_control;
  altered.remote_session_control = [](uint32_t request, void* data, uint32_t bytes) {
    EXPECT_NE(request, 9);
    return control(request == 6 ? 9 : request, data, bytes);
  };
  expect_works(*value_of(open_npu_engine(settings, altered)), "HMX");
  EXPECT_EQ(sim_statistics().opens, 2);
}

TEST_F(Recovery, ADriverThatCannotKillEndsAHungProcessByClosingItsSession) {
  const Settings settings = configure("no-queue,hang-after=1");
  runtime::npu::Driver altered = driver(settings);
  static const auto control = altered.remote_session_control;
  altered.remote_session_control = [](uint32_t request, void* data, uint32_t bytes) {
    return request == 6 || request == 9 ? 0x6C : control(request, data, bytes);
  };
  expect_works(*value_of(open_npu_engine(settings, altered)), "HMX");
  EXPECT_EQ(sim_statistics().opens, 2);
}

TEST_F(Recovery, AFailedMappingOnADeadDspIsNotTakenForAFullAddressSpace) {
  const Settings settings = configure("");
  const runtime::npu::Driver loaded = driver(settings);
  runtime::npu::SessionOptions options{.timeout = loaded.timeout(settings)};
  // No self-test, so that mapping the first buffer is the first thing to fail.
  const auto engine =
      npu_engine_for_session(settings, loaded, value_of(runtime::npu::Session::open(loaded, options)));
  int domain = runtime::npu::kComputeDomain;
  ASSERT_EQ(loaded.remote_session_control(9, &domain, sizeof(domain)), 0);
  EXPECT_THAT(run_prompt(*engine).status().message(), HasSubstr("the DSP crashed"));
}

TEST_F(Recovery, VtcmThatAnotherProgramKeepsCostsOneSession) {
  const Logits unharmed = value_of(run_prompt(*open("")));
  Settings settings = configure("vtcm-reclaim=7,vtcm-kept");
  settings.timeout_ms = 400;
  EXPECT_EQ(value_of(run_prompt(*value_of(runtime::open_engine(settings)))), unharmed);
  EXPECT_THAT(log_, ElementsAre(AllOf(HasSubstr("holds VTCM"), HasSubstr("new session"))));
}

TEST_F(Recovery, AWedgedDspFailsTheRequestAndLetsTheProcessExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto wedge = [this] {
    alarm(20);
    const Settings settings = configure("hang-after=1,wedge");
    runtime::npu::Driver altered = driver(settings);
    altered.min_call_timeout = std::chrono::seconds(2);
    const Status failure = run_prompt(*value_of(open_npu_engine(settings, altered))).status();
    fmt::print(stderr, "{}", failure.message());
    std::exit(7);
  };
  EXPECT_EXIT(wedge(), testing::ExitedWithCode(7), "hung.*cannot be ended");
}

TEST_F(Recovery, ASessionThatCannotBeEndedIsNeverRacedWith) {
  const Settings settings = configure("hang-after=0");
  runtime::npu::Driver altered = driver(settings);
  static runtime::npu::Driver real;
  static std::atomic<bool> is_stuck;
  real = altered;
  is_stuck = false;
  altered.remote_session_control = [](uint32_t request, void* data, uint32_t bytes) {
    return is_stuck ? 1 : real.remote_session_control(request, data, bytes);
  };
  altered.remote_handle64_close = [](uint64_t handle) {
    return is_stuck ? 1 : real.remote_handle64_close(handle);
  };
  const auto engine = value_of(open_npu_engine(settings, altered));
  Network network(*engine, {});
  is_stuck = true;
  EXPECT_THAT(network.step(1).status().message(), HasSubstr("cannot be ended"));
  EXPECT_THAT(network.step(1).status().message(), HasSubstr("restart the program"));
  is_stuck = false;
}

TEST_F(Recovery, TwoHundredCyclesLeakNothing) {
  const auto count = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), std::filesystem::directory_iterator());
  };
  const Settings settings = configure("", "small");
  const auto cycle = [&] {
    const auto engine = value_of(runtime::open_engine(settings));
    return value_of(Network(*engine, {.layers = 1}).step(1));
  };
  const Logits first = cycle();
  const auto files = count("/proc/self/fd");
  const auto threads = count("/proc/self/task");
  for (int i = 1; i < 200; ++i) ASSERT_EQ(cycle(), first);
  EXPECT_EQ(sim_statistics().opens, 200);
  EXPECT_EQ(count("/proc/self/fd"), files);
  // A joined thread may linger in /proc for a moment.
  EXPECT_LE(count("/proc/self/task"), threads + 2);
  EXPECT_THAT(log_, IsEmpty());
}

}  // namespace
}  // namespace hexatile::test
