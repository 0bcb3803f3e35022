// `hexatile plan`: whether a model fits, and how fast it can be.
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
    "Fields of --json:\n"
    "  fits, refusal             the verdict; why not, and what would fit\n"
    "  memory_bytes, memory      the total, and each kind\n"
    "  file_mapped_bytes         what stays in the mapped file, and is not counted\n"
    "  context, largest_context, slots, batch, checkpoints, prompt_cache_bytes\n"
    "                            the choices\n"
    "  sessions, session_bytes, remapped_bytes_per_token\n"
    "                            0 and empty without an NPU\n"
    "  off_npu                   what llama.cpp's CPU backend will do, and why\n"
    "  decode                    bytes_per_token, and ceilings in tokens a second, which are null\n"
    "                            if the bandwidth is unknown\n"
    "  model, device             what was planned for\n"
    "  command                   variables, arguments, and shell: both as a line for a POSIX shell\n\n"
    "Examples:\n"
    "  hexatile plan model.gguf                            on this device\n"
    "  hexatile plan model.gguf --chip sm8550 --ram 12G    on a Snapdragon 8 Gen 2 phone\n"
    "  hexatile plan OWNER/NAME-GGUF --ctx 32768 --json    before downloading it\n";

struct PlanOptions : ModelOptions {
  std::string command = "serve";
  bool json = false;
} options;

// A program or plugin that is not installed appears by its bare name.
plan::CommandLine command_line(const plan::Plan& plan, LlamaArguments arguments) {
  plan::CommandLine command;
  if (plan.machine.engine != plan::Engine::kGpu) {
    const auto plugin = find_plugin();
    command.variables.emplace_back("GGML_BACKEND_PATH",
                                   plugin.ok() ? plugin->string() : std::string(kPluginFile));
    if (plan.sessions.size() > 1 || plan.machine.chosen_sessions != 0)
      os::set_env("HEXATILE_SESSIONS", std::to_string(plan.expected_devices().size()));
    for (const Setting& setting : sim::full_setting_table()) {
      if (const std::string value = os::get_env(setting.variable()); !value.empty())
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

ExitCode print_plan(const os::Arguments& llama_arguments) {
  LlamaArguments arguments(llama_arguments);
  Preparation prepared;
  const plan::Program program = options.command != "run" && options.images.empty() ? plan::Program::kServer
                                : options.embedding || options.reranking           ? plan::Program::kEmbedding
                                                                                   : plan::Program::kChat;
  if (const ExitCode code = prepare(program, options, arguments, prepared, hub::Purpose::kPlan);
      code != kSuccess)
    return code;
  const plan::Plan& plan = prepared.plan;
  fmt::print("{}",
             (options.json ? plan::json_report : plan::text_report)(plan, command_line(plan, arguments)));
  return plan.fits ? kSuccess : kDoesNotFit;
}

}  // namespace

Command plan_command() {
  const Options own = {
      {"--chip", &options.chip,
       "Plan for this chip, such as sm8550 or \"8 Gen 2\", with 12G unless --ram says otherwise", "NAME"},
      {"--for", &options.command, "The command to plan for", "COMMAND", {{"serve", "run"}}},
      {"--json", &options.json, "Print JSON"}};
  return {"plan",     "Say whether a model will fit, and how fast it can be",
          kFooter,    model_options(options, own),
          print_plan, {"llama-server", "llama-cli", "llama-completion"}};
}

}  // namespace hexatile::tool
