#include <fmt/ranges.h>

#include "base/sizes.h"
#include "tool/detect/report.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

std::string comma_list(std::vector<std::string> parts, std::string_view if_none = "unknown") {
  std::erase(parts, "");
  return parts.empty() ? std::string(if_none) : fmt::to_string(fmt::join(parts, ", "));
}

std::string unless_zero(uint64_t count, std::string_view before, std::string_view after) {
  return count == 0 ? "" : fmt::format("{}{}{}", before, count, after);
}

std::string chip_line(const Npu& npu) {
  return npu.known != nullptr ? fmt::format("{} ({})", npu.known->title, npu.soc) : comma_list({npu.soc});
}

std::string npu_line(const Npu& npu) {
  if (!npu.present) return "none";
  return fmt::format("{}{}: {}", npu.simulated ? "simulated " : "",
                     comma_list({"Hexagon" + unless_zero(npu.version, " v", ""),
                                 unless_zero(npu.vtcm_mib, "", " MiB of VTCM"),
                                 unless_zero(npu.hvx_units, "", " HVX units")}),
                     npu.usable ? "usable" : "unusable");
}

std::string vulkan_line(const Vulkan& vulkan) {
  if (vulkan.device.empty()) return vulkan.usable ? "installed" : "none";
  return fmt::format("{}, version {}{}", vulkan.device, vulkan.version, vulkan.usable ? "" : ": too old");
}

}  // namespace

std::string text_report(const Hardware& hardware, const Recommendation& recommendation,
                        const std::string& model) {
  std::string text;
  const auto row = [&](std::string_view title, const std::string& value) {
    if (!value.empty()) text += fmt::format("{:<10}{}\n", title, printable(value));
  };
  row("System", fmt::format("{} {}", name_of(hardware.platform), hardware.arch));
  row("Chip", chip_line(hardware.npu));
  row("CPU", comma_list({hardware.cpu.name, unless_zero(hardware.cpu.threads, "", " threads"),
                         fmt::to_string(fmt::join(hardware.cpu.isa, " "))}));
  row("Memory", comma_list({unless_zero(hardware.ram_total_bytes / kMiB, "", " MiB"),
                            unless_zero(hardware.ram_available_bytes / kMiB, "", " MiB available")}));
  row("Vulkan", vulkan_line(hardware.vulkan));
  row("NPU", npu_line(hardware.npu));
  row("Problem", hardware.npu.problem.message);
  row("Fix", hardware.npu.problem.fix);
  for (const std::string& warning : hardware.warnings) row("Warning", warning);

  const std::optional<Runtime>& runtime = recommendation.runtime;
  row("Runtime", runtime
                     ? comma_list({fmt::format("{} from {}", runtime->id, runtime->source), runtime->version})
                     : "none");
  row("Because", recommendation.reason);
  if (runtime) row("Download", comma_list({runtime->download_url}, "the catalog has no address for it"));
  row("Model", model);

  text += "\nEvidence\n";
  for (const Evidence& item : hardware.evidence)
    row("  " + item.topic + " ", item.source + ": " + item.finding);
  if (hardware.npu.usable)
    text += "\nOnly a session proves that the NPU works: `hexatile doctor` opens one.\n";
  return text;
}

}  // namespace hexatile::tool::detect
