#include "tool/doctor/runner.h"

#include <algorithm>

#include "base/text.h"
#include "sim/settings/settings.h"
#include "tool/doctor/privacy.h"
#include "tool/doctor/probe_context.h"
#include "tool/json.h"

namespace hexatile::tool::doctor {
namespace {

constexpr const char* kWithoutQueue = "without-queue";
// A probe's process gets this many times the timeout, because it waits for the NPU several times.
constexpr uint32_t kWaitsPerProbe = 6;

Finding run_here(const Probe& probe, bool use_queue) {
  Result<Settings> settings = sim::full_settings_from_environment();
  if (!settings.ok()) return {Verdict::kFailed, settings.status().message()};
  ProbeContext ctx(*settings, use_queue);
  Finding finding;
  try {
    finding = probe.run(ctx);
  } catch (const std::exception& error) {
    finding = {Verdict::kFailed, error.what()};
  }
  const Status bug = ctx.violation();
  return bug.ok() ? finding : Finding{Verdict::kFailed, bug.message()};
}

Json run_named(const os::Arguments& arguments) {
  for (const Step& step : steps()) {
    for (const Probe& probe : step.probes) {
      if (probe.name != arguments.front()) continue;
      const Finding finding = run_here(probe, arguments.back() != kWithoutQueue);
      return {finding.verdict, finding.detail, finding.figures, finding.fix};
    }
  }
  std::abort();
}

const os::ChildJob kProbeJob("probe", reply_with<run_named>);

Finding run_in_child(const Probe& probe, const Report& so_far) {
  os::Arguments arguments = {probe.name};
  if (so_far.passed("queue") && so_far.find("queue")->figures.at(kQueueIsUsable) == 0)
    arguments.emplace_back(kWithoutQueue);
  const auto wait =
      std::max(std::chrono::milliseconds(so_far.settings.timeout_ms.value_or(kDefaultTimeoutMs)),
               npu::kMinCallTimeout);
  const Result<Json> reply = call(kProbeJob, arguments, kWaitsPerProbe * wait);
  if (reply.ok()) return {reply->at(0), reply->at(1), reply->at(2), reply->at(3)};
  // The process's output is not reported, because it may hold personal data.
  return {Verdict::kFailed,
          reply.status().message(),
          {},
          "restart the device and update its NPU driver; attach the report to a bug"};
}

}  // namespace

std::span<const Step> steps() {
  static const std::vector<Step> all = {
      {"detection", detection_probes()}, {"driver", driver_probes()},       {"session", session_probes()},
      {"transport", transport_probes()}, {"memory", memory_probes()},       {"self-test", self_test_probes()},
      {"matmul", matmul_probes()},       {"attention", attention_probes()}, {"rows", row_probes()},
      {"rates", rate_probes()},          {"limits", limit_probes()},        {"sharing", sharing_probes()},
      {"recovery", recovery_probes()},   {"llama.cpp", plugin_probes()},
  };
  return all;
}

Result<Names> probes_named(const std::vector<std::string>& words) {
  Names names;
  for (const std::string& given : words) {
    const std::string word = lower_case(trimmed(given));
    bool is_known = false;
    for (const Step& step : steps()) {
      for (const Probe& probe : step.probes) {
        if (step.name != word && !(probe.name + "-").starts_with(word + "-")) continue;
        names.insert(probe.name);
        is_known = true;
      }
    }
    if (!is_known)
      return Status::error("there is no step or probe '{}': `hexatile doctor --list` names them", given);
  }
  return names;
}

Names with_needs(Names names) {
  const std::span<const Step> all = steps();
  for (auto step = all.rbegin(); step != all.rend(); ++step) {
    for (auto probe = step->probes.rbegin(); probe != step->probes.rend(); ++probe) {
      if (names.contains(probe->name)) names.insert(probe->needs.begin(), probe->needs.end());
    }
  }
  return names;
}

const std::string* unmet_need(const Probe& probe, const Report& so_far) {
  const auto need =
      std::ranges::find_if(probe.needs, [&](const std::string& name) { return !so_far.passed(name); });
  return need != probe.needs.end() ? &*need : nullptr;
}

Finding run_probe(const Probe& probe, const Report& so_far) {
  Finding finding = run_in_child(probe, so_far);
  const bool needs_fix = finding.verdict == Verdict::kFailed || finding.verdict == Verdict::kWarning;
  finding.detail = anonymised(finding.detail);
  finding.fix = needs_fix && finding.fix.empty() ? probe.fix : anonymised(finding.fix);
  return finding;
}

}  // namespace hexatile::tool::doctor
