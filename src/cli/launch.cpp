#include "cli/launch.h"

#include <algorithm>

#include "base/settings.h"
#include "base/text.h"
#include "cli/llama.h"
#include "cli/model_file.h"
#include "cli/process.h"

namespace hexatile::cli {
namespace {

const LlamaOption kDevice{{"--device", "-dev"}, "LLAMA_ARG_DEVICE"};

void prefer_attention_defaults(const ModelFile& model, LlamaArguments& arguments) {
  const std::vector<uint64_t> sizes = model.head_sizes();
  if (sizes.empty()) return;
  const LlamaOption flash{{"--flash-attn", "-fa"}, "LLAMA_ARG_FLASH_ATTN"};
  arguments.prefer(flash, "on");

  // A quantised cache needs flash attention, and heads that are whole blocks.
  const std::string choice = arguments.find(flash).value_or("on");
  if (choice == "off" || choice == "0" || choice == "false" || choice == "disabled") return;
  const uint64_t block = ggml_blck_size(GGML_TYPE_Q8_0);
  if (std::ranges::any_of(sizes, [&](uint64_t size) { return size % block != 0; })) return;
  arguments.prefer({{"--cache-type-k", "-ctk"}, "LLAMA_ARG_CACHE_TYPE_K"}, "q8_0");
  arguments.prefer({{"--cache-type-v", "-ctv"}, "LLAMA_ARG_CACHE_TYPE_V"}, "q8_0");
}

bool is_gpu(const Device& device) {
  return !device.is_ours() && device.name != "BLAS" && !device.name.starts_with("HTP");
}

// Names the devices in `arguments`, and tells the user.
ExitCode select_devices(const std::filesystem::path& program, bool gpu, LlamaArguments& arguments) {
  if (!gpu) {
    const auto plugin = find_plugin();
    if (!plugin.ok()) return fail(kNotInstalled, plugin.status());
    set_variable("GGML_BACKEND_PATH", plugin->string());
  }
  Result<DeviceList> list = list_devices(program);
  if (!list.ok()) return fail(kNotInstalled, list.status());
  std::erase_if(list->devices,
                [&](const Device& device) { return !(gpu ? is_gpu(device) : device.is_ours()); });
  if (list->devices.empty()) {
    if (gpu) return fail(kNoDevice, Status::error("{} finds no GPU", program.string()));
    return fail(kNotInstalled, Status::error("{} did not load the plugin{}{}", program.string(),
                                             list->complaint.empty() ? "" : ": ", list->complaint));
  }

  std::string names;
  for (const Device& device : list->devices) names += (names.empty() ? "" : ",") + device.name;
  const std::string& description = list->devices.front().description;
  if (description.find("unavailable") != std::string::npos) {
    return fail(kNoDevice, Status::error("{}: {}", names, description));
  }
  warn("running on {} ({})", names, description);
  arguments.prefer(kDevice, names);
  return kSuccess;
}

}  // namespace

bool names_gpu(std::string_view compute) { return lower_case(trimmed(compute)) == "gpu"; }

ExitCode launch(std::string_view program_name, const std::string& model_path, LlamaArguments arguments) {
  const bool gpu = names_gpu(variable("HEXATILE_COMPUTE"));
  if (gpu) unset_variable("HEXATILE_COMPUTE");
  if (const Result<Settings> settings = settings_from_environment(); !settings.ok()) {
    return fail(kBadUsage, settings.status());
  }
  if (arguments.find(kDevice)) {
    return fail(kBadUsage,
                Status::error("choose the device with --compute, not --device or LLAMA_ARG_DEVICE"));
  }

  const Result<ModelFile> model = ModelFile::open(model_path);
  if (!model.ok()) return fail(kBadModel, model.status());
  const auto program = find_llama_program(program_name);
  if (!program.ok()) return fail(kNotInstalled, program.status());
  if (const ExitCode code = select_devices(*program, gpu, arguments); code != kSuccess) return code;

  arguments.prefer({{"--model"}}, model_path);
  prefer_attention_defaults(*model, arguments);
  return fail(kNotInstalled, execute(*program, arguments.all()));
}

}  // namespace hexatile::cli
