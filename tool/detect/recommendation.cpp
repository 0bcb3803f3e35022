#include <fmt/ranges.h>

#include <set>

#include "tool/detect/catalog.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

// The id distinguishes builds of one backend, such as "cuda-12.4" and "cuda-13.3".
bool has_id_for(const Runtime& runtime, std::string_view backend) {
  return lower_case(runtime.id) == fmt::format("{}-{}-{}", runtime.platform, backend, runtime.arch);
}

const Runtime* find_runtime(const Catalog& catalog, const Hardware& hardware, std::string_view backend) {
  const Runtime* found = nullptr;
  for (const Runtime& runtime : catalog) {
    if (runtime.platform != name_of(hardware.platform) || runtime.arch != hardware.arch) continue;
    if (found != nullptr && found->source != runtime.source) break;
    if (has_id_for(runtime, backend)) return &runtime;
    if (found == nullptr && runtime.backend == backend) found = &runtime;
  }
  return found;
}

Status check_backend_name(const Catalog& catalog, const std::string& name) {
  std::set<std::string> backends = {"hexagon", "vulkan", "cpu"};
  for (const Runtime& runtime : catalog) {
    if (has_id_for(runtime, name)) return {};
    backends.insert(runtime.backend);
  }
  if (backends.contains(name)) return {};
  return Status::error("there is no backend '{}': use {:.200}", name,
                       fmt::to_string(fmt::join(backends, ", ")));
}

}  // namespace

Result<Recommendation> recommend(const Catalog& catalog, const Hardware& hardware,
                                 std::string_view preferred) {
  struct Candidate {
    std::string backend;
    bool is_suitable;
    std::string_view verdict;
  };
  std::vector<Candidate> candidates;
  if (const std::string name = lower_case(trimmed(preferred)); !name.empty() && name != "auto") {
    if (Status known = check_backend_name(catalog, name); !known.ok()) return known;
    candidates.push_back({name, true, "the preferred backend, whatever the hardware"});
  }
  const Npu& npu = hardware.npu;
  const char* npu_verdict = npu.present ? "the NPU is unusable" : "there is no Hexagon NPU";
  if (npu.usable) npu_verdict = npu.simulated ? "the NPU is simulated" : "the NPU is usable";
  candidates.push_back({"hexagon", npu.usable, npu_verdict});
  if (hardware.platform != Platform::kLinux || hardware.arch != "arm64") {
    const bool usable = hardware.vulkan.usable;
    candidates.push_back({"vulkan", usable, usable ? "there is a Vulkan GPU" : "there is no Vulkan GPU"});
  }
  candidates.push_back({"cpu", true, ""});

  Recommendation result;
  std::vector<std::string> reasons;
  const auto add_reason = [&](std::string reason) {
    if (!reason.empty() && std::ranges::count(reasons, reason) == 0) reasons.push_back(std::move(reason));
  };
  for (const auto& [backend, is_suitable, verdict] : candidates) {
    const Runtime* runtime = is_suitable ? find_runtime(catalog, hardware, backend) : nullptr;
    add_reason(is_suitable && runtime == nullptr
                   ? fmt::format("the catalog has no {} build for {} {}", backend, name_of(hardware.platform),
                                 hardware.arch)
                   : std::string(verdict));
    if (runtime == nullptr) continue;
    result.runtime = *runtime;
    break;
  }
  result.reason = fmt::to_string(fmt::join(reasons, "; "));
  return result;
}

}  // namespace hexatile::tool::detect
