// `hexatile profile`: runs a prompt and a few tokens, and shows where the time went.
#include <fstream>

#include "os/process.h"
#include "tool/command.h"
#include "tool/launch.h"
#include "tool/profile_table.h"
#include "tool/unit_trace.h"

namespace hexatile::tool {
namespace {

constexpr const char* kFooter =
    "Other arguments go to llama.cpp, such as -n TOKENS (default 16).\n\n"
    "There is a row for each kind of op on each unit, with fused ops joined by +. The trace has each\n"
    "single op, and goes to hexatile-trace.json unless --profile is given.\n\n"
    "Columns:\n"
    "  ms, share      by the engine's own clock; under --simulate that is not a chip's time\n"
    "  operand MiB    the size of the op's tensors, of which it may touch less (a KV cache, experts)\n"
    "  DMA MiB        moved by DMA; prefetched weights count for the op during which the fetch began\n"
    "  flushed MiB    flushed from or invalidated in the NPU's L2 cache\n\n"
    "Examples:\n"
    "  hexatile profile model.gguf\n"
    "  hexatile profile model.gguf --profile trace.json    the trace opens in Perfetto\n";

constexpr const char* kDefaultTrace = "hexatile-trace.json";
constexpr std::chrono::hours kTimeout{1};

ModelOptions options;
std::optional<std::string> prompt;
constexpr const char* kDefaultPrompt =
    "Explain, step by step and in plain words, why the sky is blue by day and red at sunset.";

// The arguments are the model, "force" or "check", and then llama.cpp's.
const os::ChildJob kProfiledRun("profile", [](const os::Arguments& job) -> int {
  return launch(plan::Program::kAnswer, {.model = job.at(0), .force = job.at(1) == "force"},
                LlamaArguments({job.begin() + 2, job.end()}));
});

ExitCode profile(const os::Arguments& llama_arguments) {
  const std::string chosen = os::get_env("HEXATILE_PROFILE");
  const std::string trace = chosen.empty() ? kDefaultTrace : chosen;
  // An earlier trace is replaced only after this run succeeds.
  const std::string unfinished = fmt::format("{}.{}", trace, os::process_id());
  if (!std::ofstream(unfinished))
    return fail(kBadUsage, Status::error("cannot write the trace to {}", trace));
  os::set_env("HEXATILE_PROFILE", unfinished);

  LlamaArguments arguments(llama_arguments);
  arguments.set_default({{"-p", "-f", "--file"}}, prompt.value_or(kDefaultPrompt));
  arguments.set_default({{"-n", "--predict", "--n-predict"}}, "16");
  arguments.set_default({{"-c", "--ctx-size"}}, "4096");
  arguments.set_default({{"-lv", "--verbosity", "-v", "--verbose"}}, "1");
  for (const char* flag : {"--no-escape", "--no-warmup", "--ignore-eos", "-no-cnv"})
    arguments.set_default({{flag}});
  os::Arguments job = arguments.all();
  job.insert(job.begin(), {options.model, options.force ? "force" : "check"});
  const Result<os::ChildResult> finished = kProfiledRun.run(job, kTimeout);

  const bool ran = finished.ok() && finished->exit_code == 0;
  const Result<std::string> table = ran ? profile_table(unfinished) : finished.status();
  std::error_code error;
  if (table.ok()) {
    std::filesystem::rename(unfinished, trace, error);
    fmt::print("{}\nThe trace is in {}, which Perfetto opens.\n", *table, error ? unfinished : trace);
    return kSuccess;
  }
  merge_unit_traces(unfinished);
  std::filesystem::remove(unfinished, error);
  if (ran || !finished.ok()) return fail(kLlamaFailed, table.status());
  fmt::print(stderr, "{}", finished->output);
  return finished->exit_code <= kDoesNotFit ? static_cast<ExitCode>(finished->exit_code) : kLlamaFailed;
}

}  // namespace

Command profile_command() {
  const Options own = {{"MODEL,-m,--model", &options.model, "A GGUF file", "FILE", {.is_path = true}},
                       {"-p,--prompt", &prompt, "The prompt to process"},
                       force_option(options)};
  return {"profile", "Show each op's time, unit and traffic, and what fell back",
          kFooter,   with_settings(own),
          profile,   {"llama-completion"}};
}

}  // namespace hexatile::tool
