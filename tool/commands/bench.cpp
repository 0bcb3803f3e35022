// `hexatile bench`: one model on each of our engines and on llama.cpp's own backends, through llama-bench.
#include <CLI/CLI.hpp>
#include <memory>

#include "sim/settings/settings.h"
#include "tool/benchmark.h"
#include "tool/command.h"
#include "tool/model_file.h"

namespace hexatile::tool {
namespace {

constexpr const char* kFooter =
    "Other arguments go to llama-bench, such as -t THREADS, -d DEPTH and -ctk q8_0, with one value each.\n\n"
    "Examples:\n"
    "  hexatile bench model.gguf\n"
    "  hexatile bench model.gguf -p 128 -n 16 --json\n\n";

struct BenchOptions {
  std::string model;
  uint32_t prompt = 512;
  uint32_t generate = 64;
  uint32_t rounds = 3;
  bool json = false;
};

void show_progress(size_t done, size_t total, std::string_view name) {
  constexpr size_t kWidth = 24;
  const size_t filled = kWidth * done / total;
  if (!is_terminal(Stream::kError)) {
    if (done < total) fmt::print(stderr, "{}/{} {}\n", done + 1, total, name);
  } else if (done < total) {
    fmt::print(stderr, "\r\x1b[K[{}{}] {}/{} {}", std::string(filled, '#'), std::string(kWidth - filled, '.'),
               done + 1, total, name);
  } else {
    fmt::print(stderr, "\r\x1b[K");
  }
}

ExitCode bench(const BenchOptions& options, const Arguments& passed_on) {
  if (const Result<Settings> settings = sim::full_settings_from_environment(); !settings.ok())
    return fail(kBadUsage, settings.status());
  if (const Result<ModelFile> model = ModelFile::open(options.model); !model.ok())
    return fail(kBadModel, model.status());
  Result<Contest> contest = Contest::gather();
  if (!contest.ok()) return fail(kNotInstalled, contest.status());

  // llama-bench takes a comma for a list of models.
  if (options.model.find(',') != std::string::npos) {
    return fail(kBadUsage,
                Status::error("llama-bench cannot take a path with a comma: rename or link the model"));
  }
  LlamaArguments arguments(passed_on);
  arguments.prefer({{"-m"}}, options.model);
  arguments.prefer({{"-p"}}, std::to_string(options.prompt));
  arguments.prefer({{"-n"}}, std::to_string(options.generate));
  arguments.prefer({{"-fa", "--flash-attn"}}, "1");
  contest->run(arguments, options.rounds, show_progress);
  fmt::print("{}", options.json ? contest->json() : contest->table());
  return contest->has_results() ? kSuccess : kLlamaFailed;
}

}  // namespace

Command add_bench(CLI::App& app) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App* command =
      app.add_subcommand("bench", "Compare npu, hybrid, cpu and llama.cpp's own backends on this device");
  command->add_option("MODEL,-m,--model", options->model, "A GGUF file")->required();
  command->add_option("-p,--prompt-tokens", options->prompt, "Tokens of prefill")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
  command->add_option("-n,--generate", options->generate, "Tokens of decode")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
  command->add_option("-r,--rounds", options->rounds, "Turns that each takes")
      ->check(CLI::Range(1, 100))
      ->capture_default_str();
  command->add_flag("--json", options->json, "Print JSON instead of a table");
  add_setting_flags(*command);
  command->footer(std::string(kFooter) + kExitCodeHelp);
  return {command, true, [options](const Arguments& passed_on) { return bench(*options, passed_on); }};
}

}  // namespace hexatile::tool
