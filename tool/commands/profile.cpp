// `hexatile profile`: runs a prompt and a few tokens, and shows where the time went.
#include <CLI/CLI.hpp>
#include <fstream>
#include <memory>

#include "os/process.h"
#include "tool/command.h"
#include "tool/launch.h"
#include "tool/profile_table.h"

namespace hexatile::tool {
namespace {

constexpr const char* kFooter =
    "Other arguments go to llama.cpp, such as -n TOKENS (default 16).\n\n"
    "Examples:\n"
    "  hexatile profile model.gguf\n"
    "  hexatile profile model.gguf --profile trace.json    the trace opens in Perfetto\n\n";

constexpr const char* kDefaultTrace = "hexatile-trace.json";
constexpr std::chrono::hours kDeadline{1};

struct ProfileOptions {
  std::string model;
  bool force = false;
  std::string prompt =
      "Explain, step by step and in plain words, why the sky is blue by day and red at sunset.";
};

// Takes the model, whether to force it, then llama.cpp's arguments.
const ChildJob kProfiledRun("profile", [](const Arguments& job) -> int {
  return launch(plan::Program::kAnswer, {.model = job.at(0), .force = job.at(1) == "force"},
                LlamaArguments({job.begin() + 2, job.end()}));
});

ExitCode profile(const ProfileOptions& options, const Arguments& passed_on) {
  const std::string chosen = variable("HEXATILE_PROFILE");
  const std::string trace = chosen.empty() ? kDefaultTrace : chosen;
  // An earlier trace stays until this run has made a whole one.
  const std::string unfinished = fmt::format("{}.{}", trace, process_id());
  if (!std::ofstream(unfinished))
    return fail(kBadUsage, Status::error("cannot write the trace to {}", trace));
  set_variable("HEXATILE_PROFILE", unfinished);

  LlamaArguments arguments(passed_on);
  arguments.prefer({{"-p", "-f", "--file"}}, options.prompt);
  arguments.prefer({{"-n", "--predict", "--n-predict"}}, "16");
  arguments.prefer({{"-c", "--ctx-size"}}, "4096");
  arguments.prefer({{"-lv", "--verbosity", "-v", "--verbose"}}, "1");
  for (const char* flag : {"--no-escape", "--no-warmup", "--ignore-eos", "-no-cnv"})
    arguments.prefer({{flag}});
  Arguments job = arguments.all();
  job.insert(job.begin(), {options.model, options.force ? "force" : "check"});
  const Result<Finished> finished = kProfiledRun.run(job, kDeadline);

  const bool ran = finished.ok() && finished->exit_code == 0;
  const Result<std::string> table = ran ? profile_table(unfinished) : finished.status();
  std::error_code error;
  if (table.ok()) {
    std::filesystem::rename(unfinished, trace, error);
    fmt::print("{}\nThe trace is in {}, which Perfetto opens.\n", *table, error ? unfinished : trace);
    return kSuccess;
  }
  std::filesystem::remove(unfinished, error);
  if (ran || !finished.ok()) return fail(kLlamaFailed, table.status());
  fmt::print(stderr, "{}", finished->output);
  return finished->exit_code <= kDoesNotFit ? static_cast<ExitCode>(finished->exit_code) : kLlamaFailed;
}

}  // namespace

Command add_profile(CLI::App& app) {
  const auto options = std::make_shared<ProfileOptions>();
  CLI::App* command =
      app.add_subcommand("profile", "Show each op's time, unit and traffic, and what fell back");
  command->add_option("MODEL,-m,--model", options->model, "A GGUF file")->required();
  command->add_option("-p,--prompt", options->prompt, "The prompt to process");
  command->add_flag("--force", options->force, "Run even if the model does not fit");
  add_setting_flags(*command);
  command->footer(std::string(kFooter) + kExitCodeHelp);
  return {command, true, [options](const Arguments& passed_on) { return profile(*options, passed_on); }};
}

}  // namespace hexatile::tool
