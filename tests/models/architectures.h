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

}  // namespace hexatile::models
