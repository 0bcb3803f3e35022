// Probes of whether a session releases VTCM, HVX and clocks when it is idle or asked, and gets them back.
#include <future>
#include <thread>

#include "runtime/npu/npu_engine.h"
#include "runtime/npu/self_test.h"
#include "tool/doctor/probe_context.h"

namespace hexatile::tool::doctor {
namespace {

using namespace std::chrono_literals;

// These are a little longer than the idle times after which the DSP releases each resource.
constexpr auto kIdleForVtcm = 100ms;
constexpr auto kIdleForClocks = 1200ms;

// The microseconds that a small graph takes after a pause, and without one.
std::pair<double, double> time_waking(ProbeContext& ctx, std::chrono::milliseconds pause) {
  const Npu npu = ctx.open(ctx.options(Unit::kHvx));
  const TestGraph graph = npu::self_test(1);
  TestGraph::Instance instance = must(graph.instantiate(*npu.engine));
  const auto run = [&] { must(instance.run()); };
  instance.write_inputs(0);
  run();
  const double usual = microseconds_of(run);
  std::this_thread::sleep_for(pause);
  const double woken = microseconds_of(run);
  ctx.check(graph, *npu.engine);
  return {woken, usual};
}

Finding waking(const ProbeContext& ctx, Verdict verdict, std::string_view lead,
               std::pair<double, double> times) {
  return ctx.timed(
      {verdict,
       fmt::format("{}; a graph then takes {:.0f} us, not {:.0f}", lead, times.first, times.second),
       {{"woken_us", times.first}, {"usual_us", times.second}}});
}

Finding take_vtcm_again(ProbeContext& ctx) {
  constexpr double kNoticeableUs = 20'000;
  const auto times = time_waking(ctx, kIdleForVtcm);
  const bool is_slow = !ctx.is_simulated() && times.first - times.second > kNoticeableUs;
  return waking(ctx, is_slow ? Verdict::kWarning : Verdict::kOk, "the same page size is granted", times);
}

Finding lower_clocks(ProbeContext& ctx) {
  return waking(ctx, Verdict::kUnknown,
                "the session wakes, but only a power meter can tell if the clocks fell",
                time_waking(ctx, kIdleForClocks));
}

// A second session stands in for another program.
Finding open_second_session(ProbeContext& ctx, bool first_is_busy) {
  npu::SessionOptions options = ctx.options(Unit::kHvx);
  const Npu first = ctx.open(options);
  const TestGraph graph = npu::self_test(1);
  TestGraph::Instance instance = must(graph.instantiate(*first.engine));
  instance.write_inputs(0);
  must(instance.run());
  if (!first_is_busy) std::this_thread::sleep_for(kIdleForVtcm);

  options.in_default_session = false;
  options.share_vtcm = true;
  auto opening = std::async(std::launch::async, [&] { return npu::Session::open(ctx.driver(), options); });
  while (first_is_busy && opening.wait_for(0s) != std::future_status::ready) must(instance.run());
  Result<std::unique_ptr<npu::Session>> second = opening.get();
  if (!second.ok()) {
    const bool was_granted = second.status().code() == Status::Code::kBusy;
    return {was_granted ? Verdict::kWarning : Verdict::kUnknown,
            "a second session: " + second.status().message()};
  }
  const bool got_all = (*second)->target() == first.session->target();
  ctx.check(graph, *npu::npu_engine_for_session(ctx.settings(), ctx.driver(), std::move(*second)));
  ctx.check(graph, *first.engine);

  if (!got_all) return {Verdict::kWarning, "a second session got less VTCM or fewer threads than the first"};
  if (ctx.is_simulated()) return {Verdict::kUnknown, "both work, but simulated sessions do not compete"};
  if (first_is_busy && first.session->link() != wire::rpc::Link::kQueue)
    return {Verdict::kUnknown, "on this transport VTCM is given up after every graph, unasked"};
  return {.detail = "a second session got all that the first had, and both work"};
}

}  // namespace

Probes sharing_probes() {
  constexpr const char* kOthersWait =
      "other programs may have to wait for the NPU; attach the report to a bug";
  return {
      {"vtcm-again",
       {"self-test-hvx"},
       "After a pause, does a session get its VTCM back, and quickly?",
       "close other programs that use the NPU",
       take_vtcm_again},
      {"clock-release",
       {"self-test-hvx"},
       "Does a vote with no corner let the clocks fall?",
       kUseTheCpu,
       lower_clocks},
      {"idle-hvx-lock",
       {"self-test-hvx"},
       "Can others use HVX while an idle session holds its locks?",
       kOthersWait,
       [](ProbeContext& ctx) { return open_second_session(ctx, false); }},
      {"vtcm-release",
       {"self-test-hvx"},
       "Is a busy session told that another wants VTCM?",
       kOthersWait,
       [](ProbeContext& ctx) { return open_second_session(ctx, true); }},
  };
}

}  // namespace hexatile::tool::doctor
