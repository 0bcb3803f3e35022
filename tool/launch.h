#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tool/command.h"
#include "tool/hub/store.h"
#include "tool/llama_arguments.h"
#include "tool/plan/plan.h"

namespace hexatile::tool {

// `--compute gpu` is for the tool alone, which then does not load the plugin. If it was given, this removes
// it from the environment and returns true.
bool take_gpu_setting();

// The options that `plan`, `run` and `serve` share.
struct ModelOptions {
  std::string model;  // a file or a repository
  std::optional<std::string> chip;
  std::optional<std::string> ram;
  std::optional<std::string> context;
  std::optional<std::string> draft;  // like `model`
  bool lookup = false;
  std::optional<std::string> projector;
  bool no_projector = false;
  std::vector<std::string> images;
  std::vector<std::string> adapters;
  bool embedding = false;
  bool reranking = false;
  bool force = false;
};

// The option table of such a command: the shared options, `own`, and the settings.
Options model_options(ModelOptions& options, const Options& own);
inline Option force_option(ModelOptions& options) {
  return {"--force", &options.force, "Run even if the model does not fit"};
}

struct Preparation {
  plan::Plan plan;
  std::optional<hub::HubModel> to_download;
};

// Checks the settings, and describes this device or the one that the options name.
Result<plan::Machine> find_machine(const ModelOptions& options);

// Checks the settings and the model, and makes the plan. It prints any error.
ExitCode prepare(plan::Program program, const ModelOptions& options, LlamaArguments& arguments,
                 Preparation& prepared, hub::Purpose purpose);

// Prepares, says which engine will run the model, and runs one of llama.cpp's programs. A server or a chat
// replaces this process. It prints any error.
ExitCode launch(plan::Program program, const ModelOptions& options, LlamaArguments arguments);

}  // namespace hexatile::tool
