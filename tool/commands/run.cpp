// `hexatile run`: answers a prompt, or chats.
#include <fmt/ranges.h>

#include "os/file.h"
#include "tool/json.h"
#include "tool/launch.h"
#include "tool/text.h"

namespace hexatile::tool {
namespace {

constexpr const char* kFooter =
    "Other arguments go to llama.cpp, such as -n TOKENS, -t THREADS and --temp 0.\n\n"
    "Examples:\n"
    "  hexatile run model.gguf                             chat\n"
    "  hexatile run model.gguf \"Name a fruit.\" -n 32       answer once\n"
    "  hexatile run model.gguf < question.txt              the same, from a file\n"
    "  hexatile run OWNER/NAME-GGUF                        from Hugging Face\n"
    "  hexatile run OWNER/NAME-GGUF --image a.png \"Who?\"   about an image\n"
    "  hexatile run minilm.gguf --embedding < lines.txt    a row of numbers for each line\n"
    "  hexatile run rank.gguf --reranking Why < lines.txt  a score for each line\n"
    "  hexatile run model.gguf --simulate sm8650           on a simulated NPU\n";

ModelOptions options;
std::optional<std::string> prompt;

constexpr uint32_t kMaxPromptMib = 64;
const LlamaOption kPromptFile{{"-f", "--file"}};

// Returns the text in UTF-8, with LF line ends and no blank lines at either end, so that the answer
// does not depend on the editor that saved the prompt. An empty path is standard input.
Result<std::string> read_prompt(const std::string& path) {
  const Result<std::string> text = os::read_text(path, kMaxPromptMib);
  if (!text.ok()) return text.status();
  if (text->find('\0') != std::string::npos || !is_utf8(*text))
    return Status::error("{} is not UTF-8 text: save it as UTF-8", path.empty() ? "standard input" : path);
  std::string clean;
  for (size_t at = 0; at < text->size(); ++at) {
    if (text->compare(at, 2, "\r\n") != 0) clean += (*text)[at] == '\r' ? '\n' : (*text)[at];
  }
  constexpr const char* kBlank = " \t\n\x1A";  // the last ends a DOS text file
  clean.erase(std::min(clean.find_first_of("\n\x1A", clean.find_last_not_of(kBlank) + 1), clean.size()));
  clean.erase(0, clean.rfind('\n', clean.find_first_not_of(kBlank)) + 1);
  return clean;
}

// Returns the name of a clean copy.
Result<std::string> clean_prompt_file(const std::string& path) {
  const Result<std::string> text = read_prompt(path);
  return text.ok() ? os::text_as_file(*text, path.empty()) : text;
}

// llama-embedding takes a text on each line, and for reranking a query and a document with a tab between
// them. The query is the prompt, or else the first line.
ExitCode embed(LlamaArguments arguments) {
  const std::optional<std::string> path = arguments.find(kPromptFile);
  const bool reads_input =
      path ? *path == "-" : (!prompt || options.reranking) && !os::is_terminal(os::Stream::kInput);
  const Result<std::string> file =
      reads_input || path ? read_prompt(reads_input ? "" : *path) : std::string();
  if (!file.ok()) return fail(kBadUsage, file.status());
  std::string text = prompt.value_or("") + "\n" + *file;
  std::ranges::replace(text, '\t', ' ');
  const std::vector<std::string_view> lines = split(text, "\r\n");
  if (lines.size() < (options.reranking ? 2U : 1U)) {
    return fail(
        kBadUsage,
        Status::error("{}", options.reranking
                                ? "--reranking needs a query, and a document on each line of standard input"
                                : "--embedding needs a prompt, or a text on each line of standard input"));
  }
  const std::string query = options.reranking ? fmt::format("{}\t", lines.front()) : "";
  const Result<std::string> copy = os::text_as_file(
      fmt::format("{}{}", query,
                  fmt::join(std::span(lines).subspan(options.reranking ? 1 : 0), "\n" + query)),
      reads_input);
  if (!copy.ok()) return fail(kBadUsage, copy.status());
  arguments.replace(kPromptFile, *copy);
  arguments.set_default({{"--embd-output-format"}}, "raw");
  if (options.reranking) {
    arguments.set_default({{"--pooling"}, "LLAMA_ARG_POOLING"}, "rank");
    arguments.set_default({{"--embd-normalize"}}, "-1");
  }
  return launch(plan::Program::kEmbedding, options, arguments);
}

ExitCode run(const os::Arguments& llama_arguments) {
  if (prompt && prompt->empty()) return fail(kBadUsage, Status::error("the prompt is empty"));
  LlamaArguments arguments(llama_arguments);
  arguments.set_default(
      {{"-lv", "--verbosity", "--log-verbosity", "-v", "--verbose", "--log-verbose"}, "LLAMA_LOG_VERBOSITY"},
      "1");  // errors only
  arguments.set_default({{"--no-escape", "-e", "--escape"}});
  if (options.embedding || options.reranking) return embed(arguments);

  for (const LlamaOption& option : {kPromptFile, LlamaOption{{"-sysf", "--system-prompt-file"}}}) {
    const std::optional<std::string> path = arguments.find(option);
    if (!path || path->empty()) continue;
    const Result<std::string> clean = clean_prompt_file(*path == "-" ? "" : *path);
    if (!clean.ok()) return fail(kBadUsage, clean.status());
    arguments.replace(option, *clean);
  }
  const bool has_file = arguments.find(kPromptFile) || arguments.find({{"-bf", "--binary-file"}});
  if (prompt) {
    arguments.set_default({{"-p"}}, prompt);
  } else if (!has_file && os::is_terminal(os::Stream::kInput)) {
    return launch(plan::Program::kChat, options, arguments);
  } else if (!has_file) {
    const Result<std::string> input = clean_prompt_file({});
    if (!input.ok()) return fail(kBadUsage, input.status());
    arguments.set_default(kPromptFile, *input);
  }
  arguments.set_default({{"--jinja", "--no-jinja"}, "LLAMA_ARG_JINJA"});
  if (!options.images.empty()) return launch(plan::Program::kImageAnswer, options, arguments);
  arguments.set_default({{"--single-turn", "-st"}});
  arguments.set_default({{"--no-display-prompt", "--display-prompt"}});
  return launch(plan::Program::kAnswer, options, arguments);
}

}  // namespace

Command run_command() {
  return {"run",
          "Answer a prompt with a model, or chat with it",
          kFooter,
          model_options(options, {{"-p,--prompt", &prompt,
                                   "Answer this and exit. Plain words after the model mean the same"},
                                  force_option(options)}),
          run,
          {"llama-completion", "llama-cli", "llama-embedding"}};
}

}  // namespace hexatile::tool
