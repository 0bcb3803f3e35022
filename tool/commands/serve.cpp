// `hexatile serve`: llama.cpp's OpenAI-compatible server, with the settings of the plan.
#include "tool/command.h"
#include "tool/launch.h"

namespace hexatile::tool {
namespace {

constexpr const char* kFooter =
    "Other arguments go to llama-server, such as --port 8080, --host, --api-key and -np SLOTS.\n\n"
    "Examples:\n"
    "  hexatile serve model.gguf                     at http://127.0.0.1:8080/v1\n"
    "  hexatile serve OWNER/NAME-GGUF --port 9000    from Hugging Face\n"
    "  hexatile serve model.gguf --ctx 32768 -np 2   two chats at once, sharing that context\n"
    "  hexatile serve model.gguf --mmproj mm.gguf    with images in its chats\n"
    "  hexatile serve minilm.gguf --embedding        at /v1/embeddings; --reranking is at /v1/rerank\n";

ModelOptions options;

ExitCode serve(const os::Arguments& llama_arguments) {
  LlamaArguments arguments(llama_arguments);
  arguments.set_default({{"--host"}, "LLAMA_ARG_HOST"}, "127.0.0.1");
  return launch(plan::Program::kServer, options, arguments);
}

}  // namespace

Command serve_command() {
  return {"serve", "Serve a model over an OpenAI-compatible API",
          kFooter, model_options(options, {force_option(options)}),
          serve,   {"llama-server"}};
}

}  // namespace hexatile::tool
