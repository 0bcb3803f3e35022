#include "tool/doctor/report.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "sim/settings/settings.h"

namespace hexatile::tool::doctor {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array<std::string_view, 5> kVerdictNames = {"ok", "warning", "failed", "unknown", "skipped"};
constexpr std::string_view kFormatKey = "hexatile_doctor";
constexpr std::string_view kLineStart = "\nfinding: ";

// A driver's words need not be UTF-8.
std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string_view name_of(Verdict verdict) { return kVerdictNames[static_cast<size_t>(verdict)]; }

const Finding* Report::find(std::string_view probe) const {
  const auto entry =
      std::ranges::find_if(entries, [&](const Entry& each) { return each.probe->name == probe; });
  return entry != entries.end() && entry->finding ? &*entry->finding : nullptr;
}

bool Report::holds(std::string_view probe) const {
  const Finding* finding = find(probe);
  return finding != nullptr && (finding->verdict == Verdict::kOk || finding->verdict == Verdict::kWarning);
}

size_t Report::count(Verdict verdict) const {
  return std::ranges::count_if(
      entries, [&](const Entry& entry) { return entry.finding && entry.finding->verdict == verdict; });
}

std::string Report::conclusion() const {
  if (!entries.empty() && !entries.back().finding)
    return fmt::format("The examination stopped during {}.", entries.back().probe->name);
  const std::string npu = sim::is_simulated(settings) ? "The simulated NPU" : "The NPU";
  const bool has_failure = count(Verdict::kFailed) != 0;
  if (!holds("self-test-hvx")) {
    return has_failure ? npu + " did not get through its self-test, so expect models to run on the CPU."
                       : npu + "'s self-test was not among the probes.";
  }
  return fmt::format("{} passed its self-test on {}{}.", npu,
                     holds("self-test-hmx") ? "HVX and HMX" : "HVX alone",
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
  return text_of(document, 2) + "\n";
}

bool starts_like_a_report(std::string_view text) { return text.find(kFormatKey) != std::string_view::npos; }

std::string line_of(const Finding& finding) {
  const Json fields = {finding.verdict, finding.detail, finding.figures, finding.fix};
  return fmt::format("{}{}\n", kLineStart, text_of(fields, -1));
}

std::optional<Finding> finding_in(const std::string& output) {
  const size_t start = output.rfind(kLineStart);
  if (start == std::string::npos) return std::nullopt;
  const std::string rest = output.substr(start + kLineStart.size());
  try {
    const Json fields = Json::parse(rest.substr(0, rest.find('\n')));
    return Finding{fields.at(0), fields.at(1), fields.at(2), fields.at(3)};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace hexatile::tool::doctor
