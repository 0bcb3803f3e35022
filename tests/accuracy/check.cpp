#include "accuracy/check.h"

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iterator>

#include "accuracy/reference.h"

namespace hexatile::accuracy {
namespace {

constexpr double kBoundFloor = 1e-4;
constexpr double kBoundFactor = 1.5;

uint32_t token_count(const Options& options) {
  if (options.tokens != 0) return options.tokens;
  const bool cycles = std::ranges::find(options.batches, kCycle) != options.batches.end();
  return cycles ? kLongestCycle * (kLongestCycle + 1) / 2 : options.text_path.empty() ? 128 : 2048;
}

Result<std::vector<ggml_backend_dev_t>> load_plugin(const std::string& path) {
  ggml_backend_reg_t plugin = ggml_backend_load(path.c_str());
  if (plugin == nullptr || ggml_backend_reg_dev_count(plugin) == 0)
    return Status::error("cannot load {}", path);
  std::vector<ggml_backend_dev_t> devices;
  for (size_t index = 0; index < ggml_backend_reg_dev_count(plugin); ++index) {
    ggml_backend_dev_t device = devices.emplace_back(ggml_backend_reg_dev_get(plugin, index));
    fmt::print("{}: {}\n", ggml_backend_dev_name(device), ggml_backend_dev_description(device));
  }
  return devices;
}

// A model on the plugin's devices, beside its reference.
struct Subject {
  std::string name;
  const Reference& reference;
  llama_model& model;
};

Result<bool> check_pass(const Subject& subject, const Pass& pass, uint32_t max_splits) {
  const Result<double> cpu = subject.reference.cpu_divergence(pass);
  if (!cpu.ok()) return cpu.status();
  const Result<Evaluation> ours = subject.reference.compare(subject.model, pass);
  if (!ours.ok()) return ours.status();

  const double divergence = ours->divergence;
  const double bound = kBoundFloor + kBoundFactor * *cpu;
  const bool accurate = divergence <= bound;
  const bool whole = ours->graph_splits >= 1 && ours->graph_splits <= max_splits;
  fmt::print(
      "{:<24} cache {:<4}  batch {:<5}  KL {:.6f}  llama.cpp {:.6f}  bound {:.6f}  top {:.1f}%  splits {}  "
      "{}\n",
      subject.name, ggml_type_name(pass.cache), pass.batch == kCycle ? "cycle" : std::to_string(pass.batch),
      divergence, *cpu, bound, 100 * ours->same_top_token, ours->graph_splits,
      !accurate ? "INACCURATE"
      : whole   ? "ok"
                : "SPLIT");
  std::fflush(stdout);
  return accurate && whole;
}

Result<bool> check_model(const std::string& path, const std::vector<ggml_backend_dev_t>& devices,
                         const Options& options) {
  std::optional<std::string> text;
  if (!options.text_path.empty()) {
    std::ifstream file(options.text_path, std::ios::binary);
    text.emplace(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  const Result<Tokens> tokens = make_tokens(path, text, token_count(options));
  if (!tokens.ok()) return tokens.status();
  const Result<Reference> reference = Reference::make(
      path, *tokens, options.references, {.threads = options.threads, .adapter = options.adapter});
  if (!reference.ok()) return reference.status();
  const Result<llama_model_ptr> model = load_model(path, devices);
  if (!model.ok()) return model.status();

  const Subject subject{std::filesystem::path(path).stem(), *reference, **model};
  bool holds = true;
  for (const ggml_type cache : options.caches) {
    for (const uint32_t batch : options.batches) {
      const Pass pass{cache, options.flash_attention, batch, options.threads, options.adapter};
      Result<bool> result = check_pass(subject, pass, options.max_splits);
      if (!result.ok()) return result;
      holds &= *result;
    }
  }
  return holds;
}

}  // namespace

Result<bool> check(const Options& options) {
  start_llama(options.verbose);
  const auto devices = load_plugin(options.plugin);
  if (!devices.ok()) return devices.status();
  // llama.cpp would use an accelerator for the reference too.
  if (ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_ACCEL) != nullptr) {
    return Status::error("{} registers an accelerator, which cannot be kept out of the reference",
                         options.plugin);
  }
  bool holds = true;
  for (const std::string& path : options.models) {
    const Result<bool> result = check_model(path, *devices, options);
    if (!result.ok()) return Status::error("{}: {}", path, result.status().message());
    holds &= *result;
  }
  return holds;
}

}  // namespace hexatile::accuracy
