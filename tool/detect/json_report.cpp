#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include "base/sizes.h"
#include "tool/detect/report.h"

namespace hexatile::detect {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kOwnSchema = "urn:hexatile:detect:3";
constexpr const char* kNpuOptimizeSchema = "https://Ericson246.github.io/npu-optimize/schemas/v3.json";
// Schema v3 demands a URI even where there is nothing to download. This one says just that.
constexpr const char* kNoAddress = "about:blank";

template <class T>
Json or_null(const T& value) {
  return value == T{} ? Json() : Json(value);
}

std::string now() {
  const std::time_t seconds = std::time(nullptr);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", std::gmtime(&seconds));
  return text.data();
}

// FNV-1a of what stays the same from run to run. All devices of a model share it.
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
  if (npu.obstacle != Obstacle::kNone) {
    problem = {{"code", name_of(npu.obstacle)}, {"message", npu.problem}, {"fix", npu.fix}};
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

void add_model(Json& document, const ModelAdvice& model, const Cpu& cpu, int offloaded_layers) {
  Json& recommended = document["recommended"] = {{"repo", ""},
                                                 {"file", model.file},
                                                 {"size_bytes", model.file_bytes},
                                                 {"architecture", model.architecture},
                                                 {"architecture_type", model.experts > 1 ? "moe" : "dense"},
                                                 {"multimodal", false},
                                                 {"num_parameters", model.parameters},
                                                 {"n_layers", model.layers},
                                                 {"n_kv_heads", model.kv_heads},
                                                 {"head_dim", model.head_size},
                                                 {"fits_in_vram", model.fits},
                                                 {"vram_formula_used", "auto"},
                                                 {"vram_margin_mb", model.margin_bytes / kMiB},
                                                 {"n_gpu_layers", offloaded_layers},
                                                 {"ctx_max_estimate", model.largest_context}};
  if (model.experts > 1) {
    recommended["n_experts"] = model.experts;
    recommended["n_experts_used"] = model.experts_used;
  }
  if (!model.fits) recommended["reason"] = model.refusal;
  document["inference_params"] = {
      {"n_gpu_layers", offloaded_layers}, {"threads", cpu.cores != 0 ? static_cast<int>(cpu.cores) : -1},
      {"n_batch", model.batch},           {"n_ubatch", model.micro_batch},
      {"ctx_size", model.context},        {"flash_attn", model.flash_attention},
      {"cache_type_k", model.key_type},   {"cache_type_v", model.value_type}};
  document["backend_params"]["llama.cpp"] = {
      {"no_mmap", !model.maps_file}, {"mlock", false}, {"cpu_moe", false}};
}

}  // namespace

std::string json_report(const Report& report) {
  const auto& [runtime, reason] = report.recommendation;
  const bool offloads = runtime && runtime->backend != "cpu";
  Json document = {{"$schema", report.model ? kNpuOptimizeSchema : kOwnSchema},
                   {"version", 3},
                   {"generated_at", now()},
                   {"tool_version", HEXATILE_VERSION},
                   {"backend", "llama.cpp"},
                   {"mode_used", offloads ? "gpu-only" : "cpu"},
                   {"viable", runtime && (!report.model || report.model->fits)},
                   {"hardware_fingerprint", fingerprint(report.hardware)},
                   {"hardware", describe(report.hardware)}};
  if (runtime) document["runtime_recommendation"] = describe(*runtime, reason);
  // Hexatile's CPU engine is a device too, to llama.cpp.
  const bool has_device = offloads || (runtime && runtime->source == "hexatile");
  if (report.model) add_model(document, *report.model, report.hardware.cpu, has_device ? -1 : 0);
  document["warnings"] = report.hardware.warnings;
  if (!runtime) document["warnings"].push_back("no runtime is recommended: " + reason);
  Json& evidence = document["evidence"] = Json::array();
  for (const Evidence& item : report.hardware.evidence) {
    evidence.push_back({{"topic", item.topic}, {"source", item.source}, {"finding", item.finding}});
  }
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace hexatile::detect
