// The last link: llama.cpp, with the plugin loaded.
#include "tool/doctor/probe_context.h"
#include "tool/llama.h"

namespace hexatile::tool::doctor {
namespace {

Finding list_npu(Rig& /*rig*/) {
  const std::filesystem::path program = must(find_llama_program("llama-completion"));
  const Device device = must(list_our_devices(program, {{"GGML_BACKEND_PATH", must(find_plugin()).string()},
                                                        {"HEXATILE_COMPUTE", "npu"}}))
                            .front();
  return {device.is_npu() ? Verdict::kOk : Verdict::kFailed,
          fmt::format("{}: {}", device.name, device.description)};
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
