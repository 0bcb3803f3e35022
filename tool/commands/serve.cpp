// `hexatile serve`: llama.cpp's OpenAI-compatible server, as planned.
#include <memory>

#include "tool/command.h"
#include "tool/launch.h"

namespace hexatile::tool {
namespace {

constexpr const char* kFooter =
    "Other arguments go to llama-server, such as --port 8080, --host, --api-key and -np SLOTS.\n\n"
    "Examples:\n"
    "  hexatile serve model.gguf                     at http://127.0.0.1:8080/v1\n"
    "  hexatile serve OWNER/NAME-GGUF --port 9000    from Hugging Face\n"
    "  hexatile serve model.gguf --ctx 32768 -np 2   two chats at once, sharing that context\n\n";

ExitCode serve(const ModelOptions& options, const Arguments& passed_on) {
  LlamaArguments arguments(passed_on);
  arguments.prefer({{"--host"}, "LLAMA_ARG_HOST"}, "127.0.0.1");
  return launch(plan::Program::kServer, options, arguments);
}

}  // namespace

Command add_serve(CLI::App& app) {
  const auto options = std::make_shared<ModelOptions>();
  CLI::App* command =
      add_model_command(app, {"serve", "Serve a model over an OpenAI-compatible API", kFooter}, *options);
  return {command, true, [options](const Arguments& passed_on) { return serve(*options, passed_on); }};
}

}  // namespace hexatile::tool
