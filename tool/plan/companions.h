#pragma once

#include <cstdint>
#include <string>

#include "base/status.h"

// The files that llama.cpp loads beside a model.
namespace hexatile::tool::plan {

// The encoder of a multimodal model's images or sound.
struct Projector {
  std::string path;
  uint64_t weight_bytes = 0;
  uint64_t compute_bytes = 0;  // an estimate
};

Result<Projector> read_projector(const std::string& path);

// The size of a LoRA adapter's weights. It must be for this architecture, unless that is empty.
Result<uint64_t> read_adapter(const std::string& path, const std::string& architecture);

}  // namespace hexatile::tool::plan
