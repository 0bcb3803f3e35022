#include <fmt/chrono.h>

#include "base/sizes.h"
#include "tool/detect/report.h"

namespace hexatile::tool::detect {
namespace {

// npu-optimize's schema requires a URI even if there is nothing to download.
constexpr const char* kNoAddress = "about:blank";

template <class T>
Json or_null(const T& value) {
  return value == T{} ? Json() : Json(value);
}

// FNV-1a of the fields that are the same in every run, and on every device of one model.
std::string fingerprint(const Hardware& hardware) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter :
       fmt::format("{}|{}|{}|{}|{}|{}", name_of(hardware.platform), hardware.npu.soc, hardware.cpu.name,
                   hardware.cpu.threads, hardware.vulkan.device, hardware.ram_total_bytes / kMiB)) {
    hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
  }
  return fmt::format("{:016x}", hash);
}

Json describe(const Npu& npu) {
  Json problem;
  if (npu.problem) {
    problem = {
        {"code", name_of(npu.problem.code)}, {"message", npu.problem.message}, {"fix", npu.problem.fix}};
  }
  const bool has_version = npu.version != 0;
  return {{"present", npu.present},
          {"usable", npu.usable},
          {"simulated", npu.simulated},
          {"soc", or_null(npu.soc)},
          {"name", npu.known != nullptr ? Json(npu.known->title) : Json()},
          {"arch", has_version ? Json(fmt::format("v{}", npu.version)) : Json()},
          {"arch_source", has_version ? Json(npu.driver_answered ? "driver" : "table") : Json()},
          {"vtcm_mb", or_null(npu.vtcm_mib)},
          {"hvx_units", or_null(npu.hvx_units)},
          {"problem", problem}};
}

Json describe(const Hardware& hardware) {
  const Cpu& cpu = hardware.cpu;
  const Vulkan& vulkan = hardware.vulkan;
  Json result = {
      {"platform", name_of(hardware.platform)},
      {"arch", hardware.arch},
      {"cpu", {{"name", cpu.name}, {"cores", cpu.cores}, {"threads", cpu.threads}, {"isa", cpu.isa}}},
      {"ram_total_mb", hardware.ram_total_bytes / kMiB},
      {"ram_free_mb", hardware.ram_available_bytes / kMiB},
      {"npu", describe(hardware.npu)}};
  if (vulkan.usable) {
    const Json backend = {{"name", "vulkan"}, {"version", vulkan.version}, {"detected_lib", vulkan.library}};
    result["gpu"] = {{"vendor", vulkan.vendor},
                     {"name", vulkan.device},
                     {"vram_total_mb", vulkan.memory_bytes / kMiB},
                     {"vram_free_mb", 0},
                     {"integrated", vulkan.integrated},
                     {"backends", Json::array({backend})}};
  }
  return result;
}

Json describe(const Runtime& runtime, const std::string& reason) {
  Json result = {{"backend", runtime.backend},
                 {"id", runtime.id},
                 {"reason", reason},
                 {"source", runtime.source},
                 {"downloadable", !runtime.download_url.empty()},
                 {"download_url", runtime.download_url.empty() ? kNoAddress : runtime.download_url},
                 {"sha256", runtime.sha256},
                 {"size_bytes", runtime.size_bytes},
                 {"format", runtime.format}};
  if (!runtime.version.empty()) result["version"] = runtime.version;
  if (!runtime.backend_version.empty()) result["backend_version"] = runtime.backend_version;
  return result;
}

}  // namespace

Json json_report(const Hardware& hardware, const Recommendation& recommendation) {
  const auto& [runtime, reason] = recommendation;
  const bool offloads = runtime && runtime->backend != "cpu";
  Json document = {{"$schema", "urn:hexatile:detect:3"},
                   {"version", 3},
                   {"generated_at", fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)))},
                   {"tool_version", HEXATILE_VERSION},
                   {"backend", "llama.cpp"},
                   {"mode_used", offloads ? "gpu-only" : "cpu"},
                   {"viable", runtime.has_value()},
                   {"hardware_fingerprint", fingerprint(hardware)},
                   {"hardware", describe(hardware)}};
  if (runtime) document["runtime_recommendation"] = describe(*runtime, reason);
  document["warnings"] = hardware.warnings;
  if (!runtime) document["warnings"].push_back("no runtime is recommended: " + reason);
  Json& evidence = document["evidence"] = Json::array();
  for (const Evidence& item : hardware.evidence) {
    evidence.push_back({{"topic", item.topic}, {"source", item.source}, {"finding", item.finding}});
  }
  return document;
}

}  // namespace hexatile::tool::detect
