#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tool/detect/catalog.h"

namespace hexatile::detect {

// How a model would run on the machine.
struct ModelAdvice {
  std::string file;
  uint64_t file_bytes = 0;
  std::string architecture;
  uint64_t parameters = 0;
  uint64_t layers = 0;
  uint64_t kv_heads = 0;
  uint64_t head_size = 0;
  uint64_t experts = 0;
  uint64_t experts_used = 0;

  bool fits = false;
  std::string refusal;
  uint64_t margin_bytes = 0;  // memory that is left to the system
  uint64_t largest_context = 0;

  uint64_t context = 0;
  uint64_t batch = 0;
  uint64_t micro_batch = 0;
  bool flash_attention = false;
  std::string key_type;
  std::string value_type;
  bool maps_file = true;
};

struct Report {
  Hardware hardware;
  Recommendation recommendation;
  std::optional<ModelAdvice> model;
};

std::string text_report(const Report& report);
// As docs/detect.schema.json describes it.
std::string json_report(const Report& report);

}  // namespace hexatile::detect
