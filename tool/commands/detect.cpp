// `hexatile detect`: what this device has, and which build to run on it.
#include <algorithm>

#include "base/sizes.h"
#include "sim/settings/settings.h"
#include "tool/command.h"
#include "tool/detect/report.h"
#include "tool/launch.h"

namespace hexatile::tool {
namespace {

constexpr const char* kExamples =
    "It opens no session, and exits with 0 whatever it finds. The driver's answer overrides the chip\n"
    "table, so an unlisted chip works. docs/detect.schema.json describes the JSON, which with --model\n"
    "also satisfies npu-optimize's schema v3.\n\n"
    "A sysroot holds a device's files at their usual paths, and for Windows `reg export` files at the\n"
    "top. Nothing is loaded from it, links stay inside it, and letter case is ignored.\n\n"
    "A catalog is in npu-optimize's format, with at most 4 MiB and 16 levels. The order of preference\n"
    "is Hexagon, Vulkan (except on ARM64 Linux), CPU. The built-in catalog has llama.cpp's addresses\n"
    "from npu-optimize's, and none for Hexatile's own builds.\n\n"
    "Examples:\n"
    "  hexatile detect\n"
    "  hexatile detect --json --model model.gguf\n"
    "  hexatile detect --capture my-phone     # then, anywhere: hexatile detect --sysroot my-phone\n";

constexpr uint64_t kLlamaLogicalBatch = 2048;  // llama.cpp's default, which the plan keeps

struct DetectOptions {
  bool json = false;
  std::string sysroot;
  std::string capture;
  std::string catalog;
  std::string preferred;
  std::string model;
} options;

Result<plan::Plan> plan_server(const plan::Machine& machine) {
  const Result<plan::Model> model = plan::read_model(options.model);
  if (!model.ok()) return model.status();
  return plan::Planner{machine, plan::Program::kServer, LlamaArguments({})}.plan(*model);
}

// Adds the fields that make the report a complete document of npu-optimize's schema v3.
void add_model(Json& report, const plan::Plan& plan, const std::optional<detect::Runtime>& runtime,
               int cores) {
  const plan::Model& model = plan.model;
  const plan::Setup& setup = plan.setup;
  // To llama.cpp, Hexatile's CPU engine is also a device. -1 offloads every layer.
  const int offloaded_layers =
      runtime && (runtime->backend != "cpu" || runtime->source == "hexatile") ? -1 : 0;
  report["$schema"] = "https://Ericson246.github.io/npu-optimize/schemas/v3.json";
  report["viable"] = runtime && plan.fits;
  Json& recommended = report["recommended"] = {
      {"repo", ""},
      {"file", model.path},
      {"size_bytes", model.file_bytes},
      {"architecture", model.architecture},
      {"architecture_type", model.experts > 1 ? "moe" : "dense"},
      {"multimodal", false},
      {"num_parameters", model.parameters},
      {"n_layers", model.layers.size()},
      {"n_kv_heads", model.kv_heads},
      {"head_dim", model.head_sizes.empty() ? 0 : std::ranges::max(model.head_sizes)},
      {"fits_in_vram", plan.fits},
      {"vram_formula_used", "auto"},
      {"vram_margin_mb", (plan.machine.ram_bytes - plan.machine.budget_bytes) / kMiB},
      {"n_gpu_layers", offloaded_layers},
      {"ctx_max_estimate", plan.largest_context}};
  if (model.experts > 1)
    recommended.update({{"n_experts", model.experts}, {"n_experts_used", model.experts_used}});
  if (!plan.fits) recommended["reason"] = plan.refusal;
  report["inference_params"] = {{"n_gpu_layers", offloaded_layers},
                                {"threads", cores != 0 ? cores : -1},
                                {"n_batch", kLlamaLogicalBatch},
                                {"n_ubatch", setup.batch},
                                {"ctx_size", setup.context},
                                {"flash_attn", setup.flash_attention},
                                {"cache_type_k", ggml_type_name(setup.key_type)},
                                {"cache_type_v", ggml_type_name(setup.value_type)}};
  report["backend_params"]["llama.cpp"] = {
      {"no_mmap", !setup.maps_file}, {"mlock", false}, {"cpu_moe", false}};
}

ExitCode print_report(const os::Arguments& /*llama_arguments*/) {
  take_gpu_setting();
  const Result<Settings> settings = sim::full_settings_from_environment();
  if (!settings.ok()) return fail(kBadUsage, settings.status());
  if (!options.sysroot.empty() && sim::is_simulated(*settings))
    return fail(
        kBadUsage,
        Status::error("--sysroot loads no driver, so it cannot go with --simulate or HEXATILE_SIMULATE"));
  const auto catalog =
      options.catalog.empty() ? detect::built_in_catalog() : detect::read_catalog(options.catalog);
  if (!catalog.ok()) return fail(kBadUsage, catalog.status());
  const auto hardware = detect::detect_hardware({*settings, options.sysroot, options.capture});
  if (!hardware.ok()) return fail(kBadUsage, hardware.status());
  const auto recommendation = detect::recommend(*catalog, *hardware, options.preferred);
  if (!recommendation.ok()) return fail(kBadUsage, recommendation.status());

  Json report = detect::json_report(*hardware, *recommendation);
  std::string model_line;
  if (!options.model.empty()) {
    const Result<plan::Plan> plan = plan_server(plan::machine_of(*hardware, *settings));
    if (!plan.ok()) return fail(kBadModel, plan.status());
    add_model(report, *plan, recommendation->runtime, static_cast<int>(hardware->cpu.cores));
    model_line = plan->fits ? fmt::format("{} fits, with a context of up to {} tokens", options.model,
                                          plan->largest_context)
                            : plan->refusal;
  }
  fmt::print("{}",
             options.json ? json_text(report) : detect::text_report(*hardware, *recommendation, model_line));
  return kSuccess;
}

}  // namespace

Command detect_command() {
  const Completions path{.is_path = true};
  const Options own = {
      {"--json", &options.json, "Print JSON that npu-optimize's clients can read"},
      {"--model", &options.model, "Also say whether this GGUF model fits, and with which settings", "FILE",
       path},
      {"--sysroot", &options.sysroot, "Read a device's file tree instead of this machine", "DIR", path},
      {"--capture", &options.capture, "Save what was read in a new folder, for --sysroot", "DIR", path},
      {"--catalog", &options.catalog, "Choose from this runtime catalog instead of the built-in one", "FILE",
       path},
      {"--prefer-backend", &options.preferred, "hexagon, vulkan, cpu, or another in the catalog", "NAME"}};
  return {"detect", "Report this device's chip, NPU and the build to run on it", kExamples,
          with_settings(own), print_report};
}

}  // namespace hexatile::tool
