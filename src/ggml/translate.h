#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "runtime/graph/step.h"

namespace hexatile::runtime {

// The steps that compute a node: none for a view. It says nothing yet of whether they can run.
Result<std::vector<Step>> translate(const ggml_tensor& node);

// The ops that have a translation, as ggml_op_desc() names them.
std::vector<std::string_view> translated_ops();

bool is_view(const ggml_tensor& node);

}  // namespace hexatile::runtime
