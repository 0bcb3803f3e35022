#include "accuracy/reference.h"

#include <ggml-cpp.h>
#include <unistd.h>

#include <fstream>

namespace hexatile::accuracy {
namespace {

namespace fs = std::filesystem;

size_t fingerprint(const std::string& model_path, const Tokens& tokens) {
  const std::hash<std::string_view> hash;
  size_t sum = hash(ggml_version()) ^
               hash({reinterpret_cast<const char*>(tokens.data()), tokens.size() * sizeof(llama_token)});
  std::ifstream file(model_path, std::ios::binary);
  std::string chunk(1U << 20, '\0');
  while (file.read(chunk.data(), std::ssize(chunk)).gcount() > 0) sum = sum * 31 + hash(chunk);
  return sum;
}

// Names that no other process uses, since several checks may share the folder.
std::string scratch_name(const std::string& path) { return fmt::format("{}.{}.part", path, getpid()); }

template <class Compute>
Result<std::vector<float>> cached(const std::string& path, Compute compute) {
  std::error_code error;
  if (const uintmax_t bytes = fs::file_size(path, error); !error) {
    std::vector<float> values(bytes / sizeof(float));
    if (std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(values.data()), bytes))
      return values;
  }
  Result<std::vector<float>> values = compute();
  if (!values.ok()) return values;
  std::ofstream out(scratch_name(path), std::ios::binary);
  out.write(reinterpret_cast<const char*>(values->data()), values->size() * sizeof(float));
  out.close();
  if (!out) return Status::error("cannot write {}", path);
  fs::rename(scratch_name(path), path, error);
  return values;
}

Status write_dequantised(const std::string& source_path, const std::string& path) {
  ggml_context* loaded = nullptr;
  const gguf_context_ptr source(gguf_init_from_file(source_path.c_str(), {false, &loaded}));
  const ggml_context_ptr source_tensors(loaded);
  if (!source) return Status::error("cannot read {}", source_path);

  const int64_t count = gguf_get_n_tensors(source.get());
  const gguf_context_ptr result(gguf_init_empty());
  const ggml_context_ptr tensors(ggml_init({count * ggml_tensor_overhead(), nullptr, true}));
  gguf_set_kv(result.get(), source.get());
  std::vector<std::vector<float>> values(count);
  for (int64_t index = 0; index < count; ++index) {
    ggml_tensor* tensor = ggml_get_tensor(loaded, gguf_get_tensor_name(source.get(), index));
    if (const ggml_to_float_t to_float = ggml_get_type_traits(tensor->type)->to_float) {
      values[index].resize(ggml_nelements(tensor));
      to_float(tensor->data, values[index].data(), ggml_nelements(tensor));
      tensor = ggml_set_name(ggml_new_tensor(tensors.get(), GGML_TYPE_F32, GGML_MAX_DIMS, tensor->ne),
                             tensor->name);
      tensor->data = values[index].data();
    }
    gguf_add_tensor(result.get(), tensor);
  }
  return gguf_write_to_file(result.get(), path.c_str(), false) ? Status{}
                                                               : Status::error("cannot write {}", path);
}

Result<Logits> cpu_logits(const std::string& model_path, const Tokens& tokens, const Pass& pass) {
  const Result<llama_model_ptr> model = load_model(model_path);
  if (!model.ok()) return model.status();
  Result<Evaluation> evaluation = evaluate(**model, tokens, pass);
  if (!evaluation.ok()) return evaluation.status();
  return std::move(evaluation->logits);
}

}  // namespace

Result<Reference> Reference::make(const std::string& model_path, const Tokens& tokens, const fs::path& folder,
                                  uint32_t threads) {
  std::error_code error;
  fs::create_directories(folder, error);
  Reference reference;
  reference.model_path_ = model_path;
  reference.tokens_ = tokens;
  reference.stem_ = folder / fmt::format("{:016x}", fingerprint(model_path, tokens));

  Result<Logits> logits = cached(reference.stem_ + ".logits", [&] {
    const std::string path = scratch_name(reference.stem_ + ".gguf");
    const Status written = write_dequantised(model_path, path);
    const Pass exact{.cache = GGML_TYPE_F32, .flash_attention = false, .threads = threads};
    Result<Logits> result = written.ok() ? cpu_logits(path, tokens, exact) : written;
    fs::remove(path, error);
    return result;
  });
  if (!logits.ok()) return logits.status();
  reference.logits_ = std::move(*logits);
  return reference;
}

Result<double> Reference::cpu_divergence(Pass pass) const {
  pass.batch = Pass{}.batch;
  const std::string path =
      fmt::format("{}.{}{}", stem_, ggml_type_name(pass.cache), pass.flash_attention ? ".flash" : "");
  const Result<std::vector<float>> divergence = cached(path, [&]() -> Result<std::vector<float>> {
    const Result<Logits> logits = cpu_logits(model_path_, tokens_, pass);
    if (!logits.ok()) return logits.status();
    return std::vector{static_cast<float>(mean_divergence(logits_, *logits, tokens_.size()))};
  });
  if (!divergence.ok()) return divergence.status();
  return divergence->front();
}

}  // namespace hexatile::accuracy
