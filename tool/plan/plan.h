#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tool/plan/request.h"

// Works out from a model's header whether the model fits a device, and how fast it can be.
namespace hexatile::tool::plan {

inline constexpr uint64_t kDefaultBatch = 512;
inline constexpr uint64_t kDefaultSlots = 4;

struct Session {
  uint32_t stages = 0;  // layers, and in the last session the output layer too
  uint64_t bytes = 0;
  uint64_t remapped_bytes = 0;  // for each token, at most
};

struct Plan {
  Model model;
  Machine machine;
  Request request;

  bool fits = false;
  Setup setup;  // if nothing fits, the smallest that the request allows
  Memory memory;
  uint64_t largest_context = 0;   // 0 if none fits
  std::vector<Session> sessions;  // none without an NPU
  uint64_t cache_bytes_per_token = 0;
  std::string refusal;  // why it does not fit, and what would

  // Tokens a second that memory bandwidth allows at the start of the context; 0 if that is unknown.
  double decode_ceiling() const;
  // The same at any bandwidth, when each token also reads this much of the cache.
  double decode_ceiling(Figure mb_per_s, uint64_t cache_bytes) const;
  uint64_t remapped_bytes() const;

  // The device names that llama.cpp will have, unless its own Hexagon backend has taken them.
  std::vector<std::string> expected_devices() const;
};

Plan make_plan(const Model& model, const Machine& machine, const Request& request);

// All that a plan depends on besides the model.
struct Planner {
  Machine machine;
  Program program;
  LlamaArguments arguments;
  std::optional<Model> draft{};
  std::optional<Projector> projector{};  // the user's own
  bool wants_hub_projector = true;
  uint64_t adapter_bytes = 0;

  // Fails if an argument is wrong.
  Result<Plan> plan(const Model& model) const;
};

// "512 MiB", "6.41 GiB".
std::string size_text(uint64_t bytes);

}  // namespace hexatile::tool::plan
