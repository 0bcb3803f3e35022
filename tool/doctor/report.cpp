#include "tool/doctor/report.h"

#include <algorithm>
#include <array>

#include "sim/settings/settings.h"
#include "tool/json.h"

namespace hexatile::tool::doctor {
namespace {

constexpr std::array<std::string_view, 5> kVerdictNames = {"ok", "warning", "failed", "unknown", "skipped"};
constexpr std::string_view kFormatKey = "hexatile_doctor";

}  // namespace

std::string_view name_of(Verdict verdict) { return kVerdictNames[static_cast<size_t>(verdict)]; }

const Finding* Report::find(std::string_view probe) const {
  const auto entry =
      std::ranges::find_if(entries, [&](const Entry& each) { return each.probe->name == probe; });
  return entry != entries.end() && entry->finding ? &*entry->finding : nullptr;
}

bool Report::passed(std::string_view probe) const {
  const Finding* finding = find(probe);
  return finding != nullptr && (finding->verdict == Verdict::kOk || finding->verdict == Verdict::kWarning);
}

size_t Report::count(Verdict verdict) const {
  return std::ranges::count_if(
      entries, [&](const Entry& entry) { return entry.finding && entry.finding->verdict == verdict; });
}

std::string Report::conclusion() const {
  if (!entries.empty() && !entries.back().finding)
    return fmt::format("The run stopped during {}.", entries.back().probe->name);
  const std::string npu = sim::is_simulated(settings) ? "The simulated NPU" : "The NPU";
  const bool has_failure = count(Verdict::kFailed) != 0;
  if (!passed("self-test-hvx")) {
    return has_failure ? npu + " did not pass its self-test, so expect models to run on the CPU."
                       : npu + "'s self-test was not among the probes.";
  }
  return fmt::format("{} passed its self-test on {}{}.", npu,
                     passed("self-test-hmx")       ? "HVX and HMX"
                     : passed("self-test-integer") ? "HVX and integer HMX"
                                                   : "HVX alone",
                     has_failure ? ", but see the failures" : "");
}

std::string Report::json() const {
  Json document = {
      {kFormatKey, 1}, {"version", version}, {"simulator", nullptr}, {"conclusion", conclusion()}};
  if (const sim::Options simulator = sim::options_of(settings); !simulator.chip.empty()) {
    document["simulator"] = {
        {"chip", simulator.chip}, {"engine", sim::name_of(simulator.engine)}, {"faults", simulator.faults}};
  }
  Json& probes = document["probes"] = Json::array();
  for (const auto& [step, probe, finding] : entries) {
    Json& row =
        probes.emplace_back(Json{{"step", step->name}, {"name", probe->name}, {"verdict", "running"}});
    if (!finding) continue;
    row["verdict"] = name_of(finding->verdict);
    row["detail"] = finding->detail;
    if (!finding->fix.empty()) row["fix"] = finding->fix;
    if (!finding->figures.empty()) row["figures"] = finding->figures;
  }
  return json_text(document);
}

bool starts_like_a_report(std::string_view text) { return text.find(kFormatKey) != std::string_view::npos; }

}  // namespace hexatile::tool::doctor
