#pragma once

#include <string>
#include <string_view>

#include "cli/exit_code.h"
#include "cli/llama_arguments.h"

namespace hexatile::cli {

// "gpu" is a value of --compute for the tool alone: the plugin is then not loaded.
bool names_gpu(std::string_view compute);

// Checks the settings and the model, says which engine will run it, and replaces this process with one of
// llama.cpp's programs. It returns only on an error, which it has reported.
ExitCode launch(std::string_view program_name, const std::string& model_path, LlamaArguments arguments);

}  // namespace hexatile::cli
