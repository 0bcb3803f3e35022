// `hexatile detect`: what this device has, and which build to run on it.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <memory>

#include "sim/settings/settings.h"
#include "tool/command.h"
#include "tool/detect/report.h"
#include "tool/launch.h"

namespace hexatile::tool {
namespace {

constexpr const char* kExamples =
    "Examples:\n"
    "  hexatile detect\n"
    "  hexatile detect --json --model model.gguf\n"
    "  hexatile detect --capture my-phone     # then, anywhere: hexatile detect --sysroot my-phone";

constexpr uint64_t kLlamaLogicalBatch = 2048;  // its default, which the plan leaves alone

struct Options {
  bool json = false;
  std::string sysroot;
  std::string capture;
  std::string catalog;
  std::string preferred;
  std::string model;
};

Result<detect::Report> examine(const Options& options, const Settings& settings) {
  if (!options.sysroot.empty() && sim::is_simulated(settings)) {
    return Status::error("--sysroot loads no driver, so it cannot go with --simulate or HEXATILE_SIMULATE");
  }
  const Result<detect::Catalog> catalog =
      options.catalog.empty() ? detect::built_in_catalog() : detect::read_catalog(options.catalog);
  if (!catalog.ok()) return catalog.status();
  const Result<detect::Hardware> hardware =
      detect::detect_hardware({.settings = settings, .sysroot = options.sysroot, .capture = options.capture});
  if (!hardware.ok()) return hardware.status();
  const Result<detect::Recommendation> recommendation =
      detect::recommend(*catalog, *hardware, options.preferred);
  if (!recommendation.ok()) return recommendation.status();
  return detect::Report{*hardware, *recommendation};
}

Result<detect::ModelAdvice> advise(const std::string& path, const plan::Machine& machine) {
  const Result<plan::Model> read = plan::read_model(path);
  if (!read.ok()) return read.status();
  const plan::Model& model = *read;
  LlamaArguments arguments({});
  const auto request =
      plan::read_request(model, std::nullopt, machine.engine, plan::Program::kServer, arguments);
  if (!request.ok()) return request.status();
  const plan::Plan plan = plan::make_plan(model, machine, *request);
  const plan::Setup& setup = plan.setup;
  return detect::ModelAdvice{.file = path,
                             .file_bytes = model.file_bytes,
                             .architecture = model.architecture,
                             .parameters = model.parameters,
                             .layers = model.layers.size(),
                             .kv_heads = model.kv_heads,
                             .head_size = model.head_sizes.empty() ? 0 : std::ranges::max(model.head_sizes),
                             .experts = model.experts,
                             .experts_used = model.experts_used,
                             .fits = plan.fits,
                             .refusal = plan.refusal,
                             .margin_bytes = machine.ram_bytes - machine.budget_bytes,
                             .largest_context = plan.largest_context,
                             .context = setup.context,
                             .batch = kLlamaLogicalBatch,
                             .micro_batch = setup.batch,
                             .flash_attention = setup.flash_attention,
                             .key_type = ggml_type_name(setup.key_type),
                             .value_type = ggml_type_name(setup.value_type),
                             .maps_file = setup.maps_file};
}

ExitCode detect(const Options& options) {
  if (names_gpu(variable("HEXATILE_COMPUTE"))) set_variable("HEXATILE_COMPUTE", "");
  const Result<Settings> settings = sim::full_settings_from_environment();
  if (!settings.ok()) return fail(kBadUsage, settings.status());
  Result<detect::Report> report = examine(options, *settings);
  if (!report.ok()) return fail(kBadUsage, report.status());
  if (!options.model.empty()) {
    const auto advice = advise(options.model, plan::machine_of(report->hardware, *settings));
    if (!advice.ok()) return fail(kBadModel, advice.status());
    report->model = *advice;
  }
  fmt::print("{}", options.json ? detect::json_report(*report) : detect::text_report(*report));
  return kSuccess;
}

}  // namespace

Command add_detect(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command =
      app.add_subcommand("detect", "Report this device's chip, NPU and the build to run on it");
  command->add_flag("--json", options->json, "Print JSON that npu-optimize's clients can read");
  const auto add = [&](const char* flag, std::string& value, const char* type, const char* help) {
    command->add_option(flag, value, help)->type_name(type)->check([](const std::string& text) {
      return text.empty() ? "it is empty" : "";
    });
  };
  add("--model", options->model, "FILE", "Also say whether this GGUF model fits, and with which settings");
  add("--sysroot", options->sysroot, "DIR", "Read a device's file tree instead of this machine");
  add("--capture", options->capture, "DIR", "Save what was read in a new folder, for --sysroot");
  add("--catalog", options->catalog, "FILE", "Choose from this runtime catalog instead of the built-in one");
  add("--prefer-backend", options->preferred, "NAME", "hexagon, vulkan, cpu, or another in the catalog");
  add_setting_flags(*command);
  command->footer(kExamples);
  return {command, false, [options](const Arguments&) { return detect(*options); }};
}

}  // namespace hexatile::tool
