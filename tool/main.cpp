#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <csignal>

#include "tool/command_line.h"
#include "tool/text.h"

namespace hexatile::tool {
namespace {

constexpr const char* kExamples =
    "Examples:\n"
    "  hexatile doctor                                      see whether the NPU works\n"
    "  hexatile run model.gguf \"Why is the sky blue?\"       answer once\n"
    "  hexatile pull OWNER/NAME-GGUF                        download from Hugging Face\n"
    "  hexatile serve model.gguf                            serve OpenAI's API\n"
    "  hexatile help run                                    a command's options\n"
    "  hexatile help simulator                              run without a Snapdragon\n";

CLI::Option* add_target(CLI::App& app, const Option& option, auto* target) {
  return app.add_option(option.names, *target, option.help);
}

CLI::Option* add_target(CLI::App& app, const Option& option, bool* flag) {
  return app.add_flag(option.names, *flag, option.help);
}

CLI::Option* add_target(CLI::App& app, const Option& option, Count count) {
  const auto expand = [](const std::string& text) {
    return parse_size(text) ? fmt::format("{}", *parse_size(text)) : text;
  };
  return add_target(app, option, count.value)
      ->transform(expand)
      ->check(CLI::Range(1U, count.max))
      ->capture_default_str();
}

CLI::Option* add_target(CLI::App& app, const Option& option, std::string* text) {
  CLI::Option* added = app.add_option(option.names, *text, option.help)->capture_default_str();
  if (const auto& words = option.completions.words; !words.empty())
    return added->transform(CLI::IsMember(words, CLI::ignore_case));
  return option.is_positional()
             ? added
             : added->check([](const std::string& value) { return value.empty() ? "it is empty" : ""; });
}

CLI::Option* add_target(CLI::App& app, const Option& option, const Setting* setting) {
  const auto apply = [setting, &option](const std::string& text) {
    Settings checked;
    const bool is_listed = std::ranges::count(option.completions.words, lower_case(trimmed(text))) != 0;
    const Status status = setting->parse(text, checked);
    // The tool's own value, --compute gpu, is listed but unknown to the plugin.
    if (!status.ok() && (!is_listed || option.completions.is_list))
      throw CLI::ValidationError(option.names, status.message());
    os::set_env(setting->variable(), text);
  };
  return app.add_option_function<std::string>(option.names, apply, option.help)
      ->take_last()
      ->group("Settings (--timeout-ms is also HEXATILE_TIMEOUT_MS, and so on)");
}

void add_command(CLI::App& app, const Command& command) {
  CLI::App* parser = app.add_subcommand(command.name, command.summary);
  for (const Option& option : command.options) {
    CLI::Option* added =
        std::visit([&](auto target) { return add_target(*parser, option, target); }, option.target);
    added->type_name(option.takes_value() ? option.value_name : "")->required(option.is_positional());
    if (std::holds_alternative<std::vector<std::string>*>(option.target)) added->delimiter(',');
    if (option.hidden) added->group("");
  }
  const char* topic = command.find("--simulate") != nullptr
                          ? "For the simulator's options, see `hexatile help simulator`.\n\n"
                          : "";
  parser->footer(fmt::format("{}{}\n{}", topic, command.footer, kExitCodeHelp));
}

int run(os::Arguments arguments) {
  os::ChildJob::initialize(arguments);
#ifdef SIGXFSZ
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size becomes a write error, like a full disk
#endif
  const std::array commands = {run_command(),   serve_command(),   plan_command(),     pull_command(),
                               list_command(),  remove_command(),  detect_command(),   doctor_command(),
                               bench_command(), profile_command(), settings_command(), completion_command()};
  const std::string first = arguments.empty() ? "" : arguments[0];
  if (first == "__complete") return complete(commands, {arguments.begin() + 1, arguments.end()});
  if (first == "help")
    arguments = arguments.size() > 1 ? os::Arguments{arguments[1], "--help"} : os::Arguments{"--help"};
  if (arguments == os::Arguments{"simulator", "--help"}) {
    fmt::print("{}", simulator_help());
    return kSuccess;
  }

  CLI::App app("Runs GGUF language models on Qualcomm's Hexagon NPU, through llama.cpp.", "hexatile");
  app.set_version_flag("--version", "hexatile " HEXATILE_VERSION);
  std::vector<std::string> names;
  const Command* chosen = nullptr;
  for (const Command& command : commands) {
    add_command(app, command);
    names.push_back(command.name);
    if (!arguments.empty() && command.name == arguments[0]) chosen = &command;
  }
  app.require_subcommand(0, 1)->footer(fmt::format("{}\n{}", kExamples, kExitCodeHelp));
  if (chosen == nullptr && !arguments.empty() && !arguments[0].starts_with('-')) {
    const std::string nearest = nearest_name(arguments[0], names);
    return fail(kBadUsage, Status::error("'{}' is not a command: {}", arguments[0],
                                         nearest.empty() ? fmt::format("use {}", fmt::join(names, ", "))
                                                         : "did you mean " + nearest + "?"));
  }

  const Result<CommandLine> line =
      chosen != nullptr ? split_command_line(*chosen, arguments) : CommandLine{arguments};
  if (!line.ok()) return fail(kBadUsage, line.status());
  try {
    app.parse(os::Arguments(line->ours.rbegin(), line->ours.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return fail(kBadUsage, Status::error("{} (see --help)", error.what()));
  }
  if (chosen != nullptr) return chosen->run(line->theirs);
  fmt::print(stderr, "{}", app.help());
  return kBadUsage;
}

}  // namespace

const Option* Command::find(std::string_view option_name) const {
  const auto found = std::ranges::find_if(options, [&](const Option& option) {
    return option_name.starts_with('-') && std::ranges::count(split(option.names, ","), option_name) != 0;
  });
  return found != options.end() ? &*found : nullptr;
}

}  // namespace hexatile::tool

int main(int argc, char** argv) try {
  return hexatile::tool::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  hexatile::log_line(error.what());
  return 1;
}
