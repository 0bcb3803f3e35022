#pragma once

#include <span>

#include "models/builder.h"

namespace hexatile::models {

struct Model {
  const char* name;
  const char* architecture;  // as llama.cpp spells it
  void (*build)(Builder&);
  Shape shape;
};

// A tiny model of each architecture, named after it, and the shapes of real models for benchmarks.
std::span<const Model> all_models();

// recurrent.cpp
void mamba(Builder& b);
void jamba(Builder& b);
void mamba2(Builder& b);
void granite_hybrid(Builder& b);
void rwkv6(Builder& b);
void rwkv6_qwen2(Builder& b);
void rwkv7(Builder& b);

// projectors.cpp
void gemma3_projector(Builder& b);
void qwen2vl_projector(Builder& b);

// encoders.cpp
void bert(Builder& b);
void t5(Builder& b);

}  // namespace hexatile::models
