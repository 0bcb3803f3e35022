#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tool/exit_code.h"
#include "tool/hub/hub.h"
#include "tool/llama_arguments.h"
#include "tool/plan/plan.h"

namespace hexatile::tool {

// "gpu" is a value of --compute for the tool alone: the plugin is then not loaded.
bool names_gpu(std::string_view compute);

// What `plan`, `run` and `serve` have in common.
struct ModelOptions {
  std::string model;  // a file or a repository
  std::optional<std::string> chip;
  std::optional<std::string> ram;
  std::optional<std::string> context;
  bool force = false;
};

struct Preparation {
  plan::Plan plan;
  std::optional<HubModel> to_download;
};

// Checks the settings and the model, and makes the plan. It reports any error.
ExitCode prepare(plan::Program program, const ModelOptions& options, LlamaArguments& arguments,
                 Preparation& prepared);

// Prepares, says which engine will run the model, and replaces this process with one of llama.cpp's programs.
// It returns only on an error, which it has reported.
ExitCode launch(plan::Program program, const ModelOptions& options, LlamaArguments arguments);

}  // namespace hexatile::tool
