// `hexatile run`: answers a prompt, or chats.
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
    "  hexatile run model.gguf --simulate sm8650           on a simulated NPU\n";

ModelOptions options;
std::optional<std::string> prompt;

ExitCode run(const os::Arguments& llama_arguments) {
  if (prompt && prompt->empty()) return fail(kBadUsage, Status::error("the prompt is empty"));
  LlamaArguments arguments(llama_arguments);
  arguments.set_default(
      {{"-lv", "--verbosity", "--log-verbosity", "-v", "--verbose", "--log-verbose"}, "LLAMA_LOG_VERBOSITY"},
      "1");  // errors only
  arguments.set_default({{"--no-escape", "-e", "--escape"}});

  const LlamaOption prompt_file{{"-f", "--file", "-bf", "--binary-file"}};
  if (prompt) {
    arguments.set_default({{"-p"}}, prompt);
  } else if (!os::is_terminal(os::Stream::kInput)) {
    const Result<std::string> input = os::standard_input_file();
    if (!input.ok()) return fail(kBadUsage, input.status());
    arguments.set_default(prompt_file, *input);
  } else if (!arguments.find(prompt_file)) {
    return launch(plan::Program::kChat, options, arguments);
  }
  arguments.set_default({{"--single-turn", "-st"}});
  arguments.set_default({{"--jinja", "--no-jinja"}, "LLAMA_ARG_JINJA"});
  arguments.set_default({{"--no-display-prompt", "--display-prompt"}});
  return launch(plan::Program::kAnswer, options, arguments);
}

}  // namespace

Command run_command() {
  return {"run",
          "Answer a prompt with a model, or chat with it",
          kFooter,
          model_options(options, {{"-p,--prompt", &prompt, "Answer this and exit"}, force_option(options)}),
          run,
          true};
}

}  // namespace hexatile::tool
