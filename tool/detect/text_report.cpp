#include <fmt/ranges.h>

#include "base/sizes.h"
#include "tool/detect/report.h"
#include "tool/detect/text.h"

namespace hexatile::detect {
namespace {

std::string listed(std::vector<std::string> parts, std::string_view if_none = "unknown") {
  std::erase(parts, "");
  return parts.empty() ? std::string(if_none) : fmt::to_string(fmt::join(parts, ", "));
}

// Empty for 0.
std::string counted(uint64_t count, std::string_view before, std::string_view after) {
  return count == 0 ? "" : fmt::format("{}{}{}", before, count, after);
}

std::string chip_line(const Npu& npu) {
  return npu.known != nullptr ? fmt::format("{} ({})", npu.known->title, npu.soc) : listed({npu.soc});
}

std::string npu_line(const Npu& npu) {
  if (!npu.present) return "none";
  return fmt::format(
      "{}{}: {}", npu.simulated ? "simulated " : "",
      listed({"Hexagon" + counted(npu.version, " v", ""), counted(npu.vtcm_mib, "", " MiB of VTCM"),
              counted(npu.hvx_units, "", " HVX units")}),
      npu.usable ? "usable" : "unusable");
}

std::string vulkan_line(const Vulkan& vulkan) {
  if (vulkan.device.empty()) return vulkan.usable ? "installed" : "none";
  return fmt::format("{}, version {}{}", vulkan.device, vulkan.version, vulkan.usable ? "" : ": too old");
}

}  // namespace

std::string text_report(const Report& report) {
  std::string text;
  const auto row = [&](std::string_view title, const std::string& value) {
    if (!value.empty()) text += fmt::format("{:<10}{}\n", title, printable(value));
  };
  const Hardware& hardware = report.hardware;
  row("System", fmt::format("{} {}", name_of(hardware.platform), hardware.arch));
  row("Chip", chip_line(hardware.npu));
  row("CPU", listed({hardware.cpu.name, counted(hardware.cpu.threads, "", " threads"),
                     fmt::to_string(fmt::join(hardware.cpu.isa, " "))}));
  row("Memory", listed({counted(hardware.ram_total_bytes / kMiB, "", " MiB"),
                        counted(hardware.ram_available_bytes / kMiB, "", " MiB available")}));
  row("Vulkan", vulkan_line(hardware.vulkan));
  row("NPU", npu_line(hardware.npu));
  row("Problem", hardware.npu.problem);
  row("Fix", hardware.npu.fix);
  for (const std::string& warning : hardware.warnings) row("Warning", warning);

  const std::optional<Runtime>& runtime = report.recommendation.runtime;
  row("Runtime",
      runtime ? listed({fmt::format("{} from {}", runtime->id, runtime->source), runtime->version}) : "none");
  row("Because", report.recommendation.reason);
  if (runtime) row("Download", listed({runtime->download_url}, "the catalog has no address for it"));
  if (const std::optional<ModelAdvice>& model = report.model) {
    row("Model", model->fits ? fmt::format("{} fits, with a context of up to {} tokens", model->file,
                                           model->largest_context)
                             : model->refusal);
  }

  text += "\nEvidence\n";
  for (const Evidence& item : hardware.evidence)
    row("  " + item.topic + " ", item.source + ": " + item.finding);
  if (hardware.npu.usable)
    text += "\nOnly a session proves that the NPU works: `hexatile doctor` opens one.\n";
  return text;
}

}  // namespace hexatile::detect
