#include "accuracy/evaluate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <utility>

namespace hexatile::accuracy {
namespace {

struct Log {
  bool verbose = false;
  uint32_t graph_splits = 0;
} llama_log;

// llama.cpp reports its splits only in its log: "splits = 2", or for a batch and a token "splits = 3 / 2" or,
// in older versions, "splits = 3 (with bs=512), 2 (with bs=1)".
void read_log(ggml_log_level level, const char* text, void*) {
  if (llama_log.verbose || level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
  const char* line = std::strstr(text, "splits = ");
  if (line == nullptr) return;
  for (const char* before : {"= ", "/ ", "), "}) {
    if (const char* found = std::strstr(line, before)) {
      llama_log.graph_splits =
          std::max<uint32_t>(llama_log.graph_splits, std::strtoul(found + std::strlen(before), nullptr, 10));
    }
  }
}

constexpr uint32_t kEncodedTokens = 24;

bool only_embeds(const llama_model& model) {
  std::array<char, 64> text{};
  llama_model_meta_val_str(&model, "general.architecture", text.data(), text.size());
  llama_model_meta_val_str(&model, fmt::format("{}.attention.causal", text.data()).c_str(), text.data(),
                           text.size());
  return std::string_view(text.data()) == "false";
}

llama_context_ptr make_context(llama_model& model, uint32_t tokens, const Pass& pass) {
  llama_context_params params = llama_context_default_params();
  params.n_ctx = tokens;
  params.n_batch = params.n_ubatch = pass.batch == kCycle ? kLongestCycle : pass.batch;
  if (llama_model_has_encoder(&model))
    params.n_batch = params.n_ubatch = std::max(params.n_batch, kEncodedTokens);
  params.embeddings = only_embeds(model);
  params.pooling_type = LLAMA_POOLING_TYPE_NONE;
  params.n_threads = params.n_threads_batch = pass.threads;
  params.type_k = params.type_v = pass.cache;
  params.flash_attn_type =
      pass.flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  return llama_context_ptr(llama_init_from_model(&model, params));
}

int decode(llama_context& context, std::span<const llama_token> tokens, uint32_t position,
           int32_t (*run)(llama_context*, llama_batch) = llama_decode) {
  const auto count = static_cast<uint32_t>(tokens.size());
  llama_batch batch = llama_batch_init(count, 0, 1);
  batch.n_tokens = count;
  for (uint32_t i = 0; i < count; ++i) {
    batch.token[i] = tokens[i];
    batch.pos[i] = position + i;
    batch.n_seq_id[i] = 1;
    batch.seq_id[i][0] = 0;
    batch.logits[i] = 1;
  }
  const int result = run(&context, batch);
  llama_batch_free(batch);
  return result;
}

double log_sum_exp(std::span<const float> row) {
  const double top = *std::ranges::max_element(row);
  double sum = 0;
  for (const float logit : row) sum += std::exp(logit - top);
  return top + std::log(sum);
}

}  // namespace

void start_llama(bool verbose) {
  llama_log.verbose = verbose;
  llama_log_set(read_log, nullptr);
  ggml_backend_load_all();
  // A BLAS backend would take over large batches, and compute them from dequantised weights.
  for (size_t index = ggml_backend_reg_count(); index-- > 0;) {
    ggml_backend_reg_t backend = ggml_backend_reg_get(index);
    if (std::strcmp(ggml_backend_reg_name(backend), "CPU") != 0) ggml_backend_unload(backend);
  }
  llama_backend_init();
}

Result<llama_model_ptr> load_model(const std::string& path, std::vector<ggml_backend_dev_t> devices) {
  llama_model_params params = llama_model_default_params();
  params.n_gpu_layers = devices.empty() ? 0 : -1;
  devices.push_back(nullptr);
  params.devices = devices.data();
  llama_model_ptr model(llama_model_load_from_file(path.c_str(), params));
  if (!model) return Status::error("llama.cpp cannot load {}", path);
  return model;
}

Result<Tokens> make_tokens(const std::string& model_path, const std::optional<std::string>& text,
                           uint32_t count) {
  llama_model_params params = llama_model_default_params();
  params.vocab_only = true;
  const llama_model_ptr model(llama_model_load_from_file(model_path.c_str(), params));
  if (!model) return Status::error("llama.cpp cannot load {}", model_path);
  const llama_vocab* vocabulary = llama_model_get_vocab(model.get());

  Tokens tokens(count);
  if (!text) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run sees the same tokens
    for (llama_token& token : tokens) token = random() % llama_vocab_n_tokens(vocabulary);
    return tokens;
  }
  tokens.resize(text->size() + 2);  // at worst a token for each byte, with BOS and EOS
  const int32_t found =
      llama_tokenize(vocabulary, text->data(), text->size(), tokens.data(), tokens.size(), true, false);
  // Repeating the text would not do: a model predicts a repeat so surely that errors no longer show.
  if (std::cmp_less(found, count))
    return Status::error("the text has {} tokens, and {} are needed", std::abs(found), count);
  tokens.resize(count);
  return tokens;
}

Result<uint32_t> evaluate(llama_model& model, const Tokens& tokens, const Pass& pass, const LogitSink& sink) {
  llama_log.graph_splits = 0;
  const uint32_t window = std::min<uint32_t>(tokens.size(), llama_model_n_ctx_train(&model));
  const llama_context_ptr context = make_context(model, window, pass);
  if (!context) return Status::error("llama.cpp cannot make a context");
  if (!pass.adapter.empty()) {
    llama_adapter_lora* adapter =
        llama_adapter_lora_init(&model, pass.adapter.c_str());  // the model frees it
    float scale = 1;
    if (adapter == nullptr || llama_set_adapters_lora(context.get(), &adapter, 1, &scale) != 0)
      return Status::error("llama.cpp cannot apply {}", pass.adapter);
  }
  if (llama_model_has_encoder(&model) &&
      decode(*context, std::span(tokens).first(std::min(window, kEncodedTokens)), 0, llama_encode) != 0)
    return Status::error("encoding failed");
  const bool embeds = only_embeds(model);
  const size_t length =
      embeds ? llama_model_n_embd(&model) : llama_vocab_n_tokens(llama_model_get_vocab(&model));

  for (uint32_t done = 0, step = 0; done < tokens.size(); ++step) {
    const uint32_t position = done % window;
    if (position == 0 && done != 0) llama_memory_clear(llama_get_memory(context.get()), true);
    const uint32_t wanted = pass.batch == kCycle ? step % kLongestCycle + 1 : pass.batch;
    const auto count =
        std::min<uint32_t>({wanted, window - position, static_cast<uint32_t>(tokens.size()) - done});
    if (const int code = decode(*context, std::span(tokens).subspan(done, count), position); code != 0) {
      return Status::error("decoding {} tokens at position {} failed with code {}", count, position, code);
    }
    const float* rows = (embeds ? llama_get_embeddings : llama_get_logits)(context.get());
    for (uint32_t i = 0; i < count; ++i) sink({rows + i * length, length});
    done += count;
  }
  return llama_log.graph_splits;
}

double divergence(std::span<const float> reference, std::span<const float> logits) {
  const double reference_sum = log_sum_exp(reference);
  const double sum = log_sum_exp(logits);
  double total = 0;
  for (size_t i = 0; i < reference.size(); ++i) {
    const double log_probability = reference[i] - reference_sum;
    total += std::exp(log_probability) * (log_probability - (logits[i] - sum));
  }
  return total;
}

}  // namespace hexatile::accuracy
