// The last link: llama.cpp, with the plugin loaded.
#include "os/process.h"
#include "tool/doctor/rig.h"
#include "tool/llama.h"

namespace hexatile::tool::doctor {
namespace {

Finding list_npu(Rig& /*rig*/) {
  const std::filesystem::path program = must(find_llama_program("llama-completion"));
  set_variable("GGML_BACKEND_PATH", must(find_plugin()).string());
  set_variable("HEXATILE_COMPUTE", "npu");
  const DeviceList list = must(list_devices(program));
  for (const Device& device : list.devices) {
    if (!device.is_ours()) continue;
    const bool is_npu = device.description.find("NPU (v") != std::string::npos;
    return {is_npu ? Verdict::kOk : Verdict::kFailed, fmt::format("{}: {}", device.name, device.description)};
  }
  return {Verdict::kFailed, fmt::format("llama.cpp did not load the plugin. {}", list.complaint)};
}

}  // namespace

Probes plugin_probes() {
  return {{"plugin",
           {"self-test-hvx"},
           "Does llama.cpp load the plugin, and list the NPU?",
           "install Hexatile again, or build the plugin for your llama.cpp with `make plugin`",
           list_npu}};
}

}  // namespace hexatile::tool::doctor
