// `hexatile plan`, and the options that it shares with the commands that follow a plan.
#include <CLI/CLI.hpp>
#include <memory>

#include "base/settings.h"
#include "sim/settings/settings.h"
#include "tool/command.h"
#include "tool/launch.h"
#include "tool/llama.h"
#include "tool/plan/report.h"

namespace hexatile::tool {
namespace {

constexpr const char* kFooter =
    "Other arguments are llama.cpp's, and are planned for: -np SLOTS, -ub BATCH, -ctk TYPE, -md DRAFT, "
    "...\n\n"
    "Examples:\n"
    "  hexatile plan model.gguf                            on this device\n"
    "  hexatile plan model.gguf --chip sm8550 --ram 12G    on a Snapdragon 8 Gen 2 phone\n"
    "  hexatile plan OWNER/NAME-GGUF --ctx 32768 --json    before downloading it\n\n";

struct PlanOptions : ModelOptions {
  std::string command = "serve";
  bool json = false;
};

// Where this installation has no program or plugin, their bare names stand in.
plan::CommandLine command_line(const plan::Plan& plan, LlamaArguments arguments) {
  plan::CommandLine command;
  if (plan.machine.engine != plan::Engine::kGpu) {
    const auto plugin = find_plugin();
    command.variables.emplace_back("GGML_BACKEND_PATH",
                                   plugin.ok() ? plugin->string() : std::string(kPluginFile));
    if (plan.sessions.size() > 1 || plan.machine.chosen_sessions != 0)
      set_variable("HEXATILE_SESSIONS", std::to_string(plan.expected_devices().size()));
    for (const Setting& setting : sim::full_setting_table()) {
      if (const std::string value = variable(setting.variable()); !value.empty())
        command.variables.emplace_back(setting.variable(), value);
    }
  }
  add_plan_arguments(plan, plan.expected_devices(), arguments);
  command.words = arguments.all();
  const std::string_view name = name_of(plan.request.program);
  const auto program = find_llama_program(name);
  command.words.insert(command.words.begin(), program.ok() ? program->string() : std::string(name));
  return command;
}

ExitCode print_plan(const PlanOptions& options, const Arguments& passed_on) {
  LlamaArguments arguments(passed_on);
  Preparation prepared;
  const plan::Program program = options.command == "run" ? plan::Program::kChat : plan::Program::kServer;
  if (const ExitCode code = prepare(program, options, arguments, prepared); code != kSuccess) return code;
  const plan::Plan& plan = prepared.plan;
  fmt::print("{}",
             (options.json ? plan::json_report : plan::text_report)(plan, command_line(plan, arguments)));
  return plan.fits ? kSuccess : kDoesNotFit;
}

}  // namespace

CLI::App* add_model_command(CLI::App& app, const ModelCommand& about, ModelOptions& options) {
  CLI::App* command = app.add_subcommand(about.name, about.summary);
  command
      ->add_option(
          "MODEL,-m,--model", options.model,
          "A GGUF file, the first part of a split one, or a Hugging Face repository: OWNER/NAME[:Q4_0]")
      ->required();
  command
      ->add_option("--ctx", options.context,
                   "The context in tokens, or 0 for all that the model was trained on")
      ->type_name("N");
  command
      ->add_option("--ram", options.ram,
                   "Plan for this much RAM in all, such as 12G, not for what is free now")
      ->type_name("SIZE");
  if (about.launches) command->add_flag("--force", options.force, "Run even if the model does not fit");
  add_setting_flags(*command);
  command->footer(std::string(about.footer) + kExitCodeHelp);
  return command;
}

Command add_plan(CLI::App& app) {
  const auto options = std::make_shared<PlanOptions>();
  CLI::App* command = add_model_command(
      app, {"plan", "Say whether a model will fit, and how fast it can be", kFooter, false}, *options);
  command
      ->add_option("--chip", options->chip,
                   "Plan for this chip, such as sm8550, with 12G unless --ram says otherwise")
      ->type_name("NAME");
  command->add_option("--for", options->command, "The command to plan for (default serve)")
      ->transform(CLI::IsMember({"serve", "run"}, CLI::ignore_case));
  command->add_flag("--json", options->json, "Print JSON");
  return {command, true, [options](const Arguments& passed_on) { return print_plan(*options, passed_on); }};
}

}  // namespace hexatile::tool
