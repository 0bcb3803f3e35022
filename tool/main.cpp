#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "tool/command.h"
#include "tool/detect/hardware.h"

namespace hexatile::tool {

const char* const kVersion = HEXATILE_VERSION;

namespace {

constexpr const char* kExamples =
    "Examples:\n"
    "  hexatile doctor                                      see whether the NPU works\n"
    "  hexatile run model.gguf -p \"Why is the sky blue?\"    answer once\n"
    "  hexatile serve model.gguf                            serve OpenAI's API\n"
    "  hexatile help run                                    a command's options\n\n";

bool is_option(const std::string& argument) { return argument.size() > 1 && argument[0] == '-'; }

// Moves llama.cpp's arguments out of `arguments`, which start with a subcommand. CLI11 cannot tell them from
// ours: it would read "-ptc 8" as "-p tc" and a model named 8.
Arguments take_foreign(const CLI::App& options, Arguments& arguments) {
  Arguments ours = {arguments[0]};
  Arguments foreign;
  bool has_model = false;
  bool after_foreign_option = false;
  for (auto next = arguments.begin() + 1; next != arguments.end(); ++next) {
    const std::string& argument = *next;
    if (argument == "--") {
      foreign.insert(foreign.end(), next + 1, arguments.end());
      break;
    }
    const std::string name = argument.starts_with("--") ? argument.substr(0, argument.find('=')) : argument;
    const CLI::Option* option = is_option(argument) ? options.get_option_no_throw(name) : nullptr;
    const bool is_model = !has_model && !is_option(argument) && !after_foreign_option;
    has_model |= is_model || name == "-m" || name == "--model";
    after_foreign_option = option == nullptr && is_option(argument);
    (option != nullptr || is_model ? ours : foreign).push_back(argument);
    if (option != nullptr && option->get_items_expected_min() > 0 && name == argument &&
        next + 1 != arguments.end()) {
      ours.push_back(*++next);
    }
  }
  arguments = ours;
  return foreign;
}

int run(Arguments arguments) {
  detect::serve_as_detection_child();
  if (const std::optional<int> code = ChildJob::start_process(arguments)) return *code;
  CLI::App app("Runs GGUF language models on Qualcomm's Hexagon NPU, through llama.cpp.", "hexatile");
  app.set_version_flag("--version", "hexatile " HEXATILE_VERSION);
  const std::array commands = {add_run(app),     add_serve(app),    add_plan(app),
                               add_detect(app),  add_doctor(app),   add_bench(app),
                               add_profile(app), add_settings(app), add_completion(app)};
  app.require_subcommand(0, 1)->footer(std::string(kExamples) + kExitCodeHelp);

  const std::string first = arguments.empty() ? "" : arguments[0];
  if (first == "__complete") return complete(app, {arguments.begin() + 1, arguments.end()});
  if (first == "help")
    arguments = arguments.size() > 1 ? Arguments{arguments[1], "--help"} : Arguments{"--help"};
  const auto chosen = std::ranges::find_if(commands, [&](const Command& command) {
    return !arguments.empty() && command.options->get_name() == arguments[0];
  });
  if (chosen == commands.end() && !arguments.empty() && !is_option(arguments[0])) {
    std::string names;
    for (const Command& command : commands)
      names += (names.empty() ? "" : ", ") + command.options->get_name();
    return fail(kBadUsage, Status::error("'{}' is not a command: use {}", arguments[0], names));
  }
  Arguments foreign;
  if (chosen != commands.end() && chosen->passes_arguments_on)
    foreign = take_foreign(*chosen->options, arguments);
  try {
    app.parse(Arguments(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return fail(kBadUsage, Status::error("{} (see --help)", error.what()));
  }
  if (chosen != commands.end()) return chosen->run(foreign);
  fmt::print(stderr, "{}", app.help());
  return kBadUsage;
}

}  // namespace
}  // namespace hexatile::tool

int main(int argc, char** argv) {
  try {
    return hexatile::tool::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    hexatile::log_line(error.what());
    return 1;
  }
}
