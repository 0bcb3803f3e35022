// `hexatile settings`, and the flags that the same table gives to other commands.
#include "base/settings.h"

#include <CLI/CLI.hpp>

#include "sim/settings/settings.h"
#include "tool/command.h"
#include "tool/launch.h"

namespace hexatile::tool {
namespace {

std::string values_of(const Setting& setting) {
  return setting.values() + (setting.name == "compute" ? "; the tool also takes gpu, llama.cpp's own" : "");
}

ExitCode print_table(const Arguments&) {
  fmt::print("| Flag | Variable | Meaning | Values |\n|---|---|---|---|\n");
  for (const Setting& setting : sim::full_setting_table()) {
    fmt::print("| `--{}` | `{}` | {} | {} |\n", setting.name, setting.variable(), setting.help,
               values_of(setting));
  }
  return kSuccess;
}

void apply(const Setting& setting, const std::string& text) {
  Settings checked;
  const Status status =
      setting.name == "compute" && names_gpu(text) ? Status{} : setting.parse(text, checked);
  if (!status.ok()) throw CLI::ValidationError(fmt::format("--{}", setting.name), status.message());
  set_variable(setting.variable(), text);
}

}  // namespace

Command add_settings(CLI::App& app) {
  CLI::App* command = app.add_subcommand("settings", "List every setting, as a Markdown table");
  command->footer("Examples:\n  hexatile settings");
  return {command, false, print_table};
}

void add_setting_flags(CLI::App& options) {
  for (const Setting& setting : sim::full_setting_table()) {
    options
        .add_option_function<std::string>(
            fmt::format("--{}", setting.name), [&setting](const std::string& text) { apply(setting, text); },
            fmt::format("{}: {}", setting.help, values_of(setting)))
        ->type_name("VALUE")
        ->take_last()
        ->group("Settings (--sim-engine is also HEXATILE_SIM_ENGINE, and so on)");
  }
}

}  // namespace hexatile::tool
