// `hexatile settings`, and the options that the settings table gives to other commands.
#include "sim/settings/settings.h"

#include "sim/settings/fault_list.h"
#include "tool/command.h"

namespace hexatile::tool {
namespace {

std::string values_of(const Setting& setting) {
  return setting.values() + (setting.name == "compute" ? "; the tool also takes gpu, llama.cpp's own" : "");
}

ExitCode print_table(const os::Arguments& /*llama_arguments*/) {
  fmt::print("| Flag | Variable | Meaning | Values |\n|---|---|---|---|\n");
  for (const Setting& setting : sim::full_setting_table())
    fmt::print("| `--{}` | `{}` | {} | {} |\n", setting.name, setting.variable(), setting.help,
               values_of(setting));
  return kSuccess;
}

}  // namespace

Command settings_command() {
  return {"settings",
          "List every setting, as a Markdown table",
          "Examples:\n  hexatile settings\n",
          {},
          print_table};
}

Options with_settings(Options options) {
  for (const auto table : {setting_table(), sim::setting_rows()}) {
    for (const Setting& setting : table) {
      options.push_back({fmt::format("--{}", setting.name), &setting,
                         fmt::format("{}: {}", setting.help, values_of(setting)), "VALUE",
                         setting.completions, table.data() == sim::setting_rows().data()});
      if (setting.name == "compute") options.back().completions.words.emplace_back("gpu");
    }
  }
  return options;
}

std::string simulator_help() {
  std::string text =
      "The simulator replaces the NPU and its driver, so that Hexatile's NPU code runs on any machine.\n"
      "Every command that uses the NPU takes these options.\n\n";
  for (const Setting& setting : sim::setting_rows())
    text += fmt::format("  --{}, {}\n      {}: {}\n", setting.name, setting.variable(), setting.help,
                        setting.values());
  text += "\nFaults:\n";
  for (const FaultKind& fault : fault_kinds()) text += fmt::format("  {:<24}{}\n", fault.usage(), fault.help);
  return text +
         "\nExamples:\n"
         "  hexatile run model.gguf --simulate sm8650\n"
         "  hexatile doctor --simulate sm8650 --sim-fault bad-hmx\n";
}

}  // namespace hexatile::tool
