#include "cli/llama_arguments.h"

#include <algorithm>
#include <cstdlib>

namespace hexatile::cli {

std::optional<std::string> LlamaArguments::find(const LlamaOption& option) const {
  for (size_t index = given_.size(); index-- > 0;) {
    std::string name = given_[index];
    if (name.starts_with("--")) std::ranges::replace(name, '_', '-');  // as llama.cpp does
    if (std::ranges::find(option.names, name) == option.names.end()) continue;
    return index + 1 < given_.size() ? given_[index + 1] : "";
  }
  const char* value = option.variable != nullptr ? std::getenv(option.variable) : nullptr;
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

void LlamaArguments::prefer(const LlamaOption& option, const std::optional<std::string>& value) {
  if (find(option)) return;
  defaults_.emplace_back(option.names.front());
  if (value) defaults_.push_back(*value);
}

std::vector<std::string> LlamaArguments::all() const {
  std::vector<std::string> arguments = defaults_;
  arguments.insert(arguments.end(), given_.begin(), given_.end());
  return arguments;
}

}  // namespace hexatile::cli
