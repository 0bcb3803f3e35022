// `hexatile run`: answers a prompt, or chats.
#include <CLI/CLI.hpp>
#include <memory>
#include <optional>

#include "tool/command.h"
#include "tool/launch.h"

namespace hexatile::tool {
namespace {

constexpr const char* kFooter =
    "Other arguments go to llama.cpp, such as -n TOKENS, -t THREADS and --temp 0.\n\n"
    "Examples:\n"
    "  hexatile run model.gguf                             chat\n"
    "  hexatile run model.gguf -p \"Name a fruit.\" -n 32    answer once\n"
    "  hexatile run model.gguf < question.txt              the same, from a file\n"
    "  hexatile run OWNER/NAME-GGUF                        from Hugging Face\n"
    "  hexatile run model.gguf --simulate sm8650           on a simulated NPU\n\n";

struct RunOptions : ModelOptions {
  std::optional<std::string> prompt;
};

ExitCode run(const RunOptions& options, const Arguments& passed_on) {
  if (options.prompt && options.prompt->empty()) return fail(kBadUsage, Status::error("the prompt is empty"));
  LlamaArguments arguments(passed_on);
  arguments.prefer(
      {{"-lv", "--verbosity", "--log-verbosity", "-v", "--verbose", "--log-verbose"}, "LLAMA_LOG_VERBOSITY"},
      "1");  // errors only
  arguments.prefer({{"--no-escape", "-e", "--escape"}});

  const LlamaOption prompt_file{{"-f", "--file", "-bf", "--binary-file"}};
  if (options.prompt) {
    arguments.prefer({{"-p"}}, options.prompt);
  } else if (!is_terminal(Stream::kInput)) {
    const Result<std::string> input = standard_input_file();
    if (!input.ok()) return fail(kBadUsage, input.status());
    arguments.prefer(prompt_file, *input);
  } else if (!arguments.find(prompt_file)) {
    return launch(plan::Program::kChat, options, arguments);
  }
  arguments.prefer({{"--single-turn", "-st"}});
  arguments.prefer({{"--jinja", "--no-jinja"}, "LLAMA_ARG_JINJA"});
  arguments.prefer({{"--no-display-prompt", "--display-prompt"}});
  return launch(plan::Program::kAnswer, options, arguments);
}

}  // namespace

Command add_run(CLI::App& app) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* command =
      add_model_command(app, {"run", "Answer a prompt with a model, or chat with it", kFooter}, *options);
  command->add_option("-p,--prompt", options->prompt, "Answer this and exit");
  return {command, true, [options](const Arguments& passed_on) { return run(*options, passed_on); }};
}

}  // namespace hexatile::tool
