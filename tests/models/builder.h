#pragma once

#include <string>
#include <string_view>

#include "models/writer.h"

namespace hexatile::models {

// The defaults are the tiny model: the narrowest that K-quants allow, with a ragged output layer.
struct Shape {
  uint32_t layers = 2;
  uint32_t width = 256;
  uint32_t heads = 4;
  uint32_t kv_heads = 2;
  uint32_t head_size = 64;
  uint32_t hidden = 512;  // of the feed-forward network, or of each expert
  uint32_t experts = 0;
  uint32_t experts_used = 0;
  uint32_t vocabulary = 301;
  uint32_t context = 4096;
  uint32_t window = 24;  // shorter than the tests' prompts, so that it slides
  uint32_t period = 2;   // the last of this many layers has full attention
  uint32_t shared_layers = 2;
  uint32_t per_layer_width = 64;
  uint32_t delta_state = 64;
  uint32_t delta_heads = 2;  // of keys
  uint32_t delta_value_heads = 4;
  uint32_t shared_hidden = 0;  // `hidden` in the layers that share a cache, if it differs
};

// The types of a file's matrices. llama-quantize gives some tensors more bits than the rest.
struct Format {
  ggml_type matrices;
  ggml_type output;
  ggml_type sensitive;  // V and the down projection, in about half of the layers
};

// The parts that architectures are made of. Weights are scaled so that activations stay near one.
class Builder : public Writer {
 public:
  Builder(const std::string& architecture, const Shape& shape, const Format& format);

  const Shape& shape() const { return shape_; }

  // Calls `make(layer)` for each layer, with tensor names relative to it.
  template <class Make>
  void each_layer(Make make) {
    for (layer_ = 0; layer_ < shape_.layers; ++layer_) {
      prefix_ = fmt::format("blk.{}.", layer_);
      make(layer_);
    }
    prefix_.clear();
  }

  void matrix(std::string_view name, uint32_t inputs, uint32_t rows, uint32_t experts = 1);
  void floats(std::string_view name, std::initializer_list<int64_t> extents, Distribution distribution);
  void norm(std::string_view name, uint32_t size, float gain = 1);
  void bias(std::string_view name, uint32_t size, uint32_t experts = 1);
  // These two have a bias.
  void linear(std::string_view name, uint32_t inputs, uint32_t rows);
  void layer_norm(std::string_view name);

  void embeddings(bool tied, std::string_view final_norm = "output_norm");
  void attention(uint32_t head_size, uint32_t queries_per_head = 1);
  void head_norms(uint32_t size, float gain = 1);
  void feed_forward() { feed_forward(shape_.hidden); }
  void feed_forward(uint32_t hidden);
  void experts();

 private:
  ggml_type type_of(std::string_view name, uint32_t inputs) const;

  Shape shape_;
  Format format_;
  uint32_t layer_ = 0;
  std::string prefix_;
};

}  // namespace hexatile::models
