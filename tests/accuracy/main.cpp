#include <CLI/CLI.hpp>
#include <cstdlib>
#include <filesystem>

#include "accuracy/check.h"

namespace hexatile::accuracy {
namespace {

constexpr const char* kDescription =
    "Checks the accuracy bound: the plugin's mean KL divergence from the model dequantised to F32 is at "
    "most\n"
    "0.0001 plus 1.5 times that of llama.cpp's CPU backend. HEXATILE_* variables choose the engine.\n"
    "Exits with 0 if the bound holds, 1 if it does not, and 2 on an error.";

void add_options(CLI::App& app, Options& options) {
  const std::map<std::string, ggml_type> caches = {
      {"f32", GGML_TYPE_F32},   {"f16", GGML_TYPE_F16},   {"bf16", GGML_TYPE_BF16},
      {"q8_0", GGML_TYPE_Q8_0}, {"q4_0", GGML_TYPE_Q4_0}, {"q4_1", GGML_TYPE_Q4_1},
      {"q5_0", GGML_TYPE_Q5_0}, {"q5_1", GGML_TYPE_Q5_1}, {"iq4_nl", GGML_TYPE_IQ4_NL}};
  app.add_option("model", options.models, "GGUF files")->required()->check(CLI::ExistingFile);
  app.add_option("--ubatch", options.batches, "Batch sizes (default 1,512); 'cycle' is 1, 2, ..., 70 in turn")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(CLI::Transformer(std::map<std::string, uint32_t>{{"cycle", kCycle}}));
  app.add_option("--cache", options.caches, "KV cache types (default f16)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(CLI::CheckedTransformer(caches, CLI::ignore_case));
  app.add_flag("!--no-flash-attention", options.flash_attention, "Use matmuls and softmax for attention");
  app.add_option("--tokens", options.tokens,
                 "Tokens to compare (default 128, 2048 with --text, or one whole cycle)");
  app.add_option("--text", options.text_path, "Take tokens from this file, not at random")
      ->check(CLI::ExistingFile);
  app.add_option("--lora", options.adapter, "Apply this adapter")->check(CLI::ExistingFile);
  app.add_option("--threads", options.threads)->capture_default_str()->check(CLI::PositiveNumber);
  app.add_option("--max-splits", options.max_splits, "Graph splits allowed")->capture_default_str();
  app.add_option("--references", options.references, "Where reference logits are kept")
      ->capture_default_str();
  app.add_option("--plugin", options.plugin)->envname("GGML_BACKEND_PATH")->capture_default_str();
  app.add_flag("--verbose", options.verbose, "Show llama.cpp's log");
}

int run(int argc, char** argv) {
  const auto build = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  Options options{.references = build / "references", .plugin = build / "lib/libggml-hexatile.so"};
  CLI::App app(kDescription);
  add_options(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  unsetenv("GGML_BACKEND_PATH");  // the plugin is loaded once, after the other backends are removed
  const Result<bool> holds = check(options);
  if (holds.ok()) return *holds ? 0 : 1;
  fmt::print(stderr, "check-accuracy: {}\n", holds.status().message());
  return 2;
}

}  // namespace
}  // namespace hexatile::accuracy

// NOLINTNEXTLINE(bugprone-exception-escape): an exception ends the check, as it should
int main(int argc, char** argv) { return hexatile::accuracy::run(argc, argv); }
