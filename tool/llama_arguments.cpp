#include "tool/llama_arguments.h"

#include <algorithm>

#include "os/env.h"

namespace hexatile::tool {
namespace {

// The index after the option's last occurrence, or 0.
size_t index_after(const std::vector<std::string>& words, const LlamaOption& option) {
  for (size_t index = words.size(); index > 0; --index) {
    std::string name = words[index - 1];
    if (name.starts_with("--")) std::ranges::replace(name, '_', '-');  // as llama.cpp does
    if (std::ranges::find(option.names, name) != option.names.end()) return index;
  }
  return 0;
}

std::optional<std::string> value_in(const std::vector<std::string>& words, const LlamaOption& option) {
  const size_t index = index_after(words, option);
  if (index == 0) return std::nullopt;
  return index < words.size() ? words[index] : "";
}

}  // namespace

bool is_off(std::string_view value) {
  return value == "off" || value == "0" || value == "false" || value == "disabled";
}

std::optional<std::string> LlamaArguments::find(const LlamaOption& option) const {
  if (auto value = value_in(given_, option)) return value;
  const std::string value = option.variable != nullptr ? os::get_env(option.variable) : "";
  return value.empty() ? std::nullopt : std::optional(value);
}

std::optional<std::string> LlamaArguments::effective(const LlamaOption& option) const {
  const std::optional<std::string> given = find(option);
  return given ? given : value_in(defaults_, option);
}

std::optional<bool> LlamaArguments::find_switch(const LlamaOption& on, const LlamaOption& off) const {
  const size_t set = index_after(given_, on);
  const size_t cleared = index_after(given_, off);
  if (set != cleared) return set > cleared;
  const std::optional<std::string> value = find(on);
  return value ? std::optional(!is_off(*value)) : std::nullopt;
}

void LlamaArguments::set_default(const LlamaOption& option, const std::optional<std::string>& value) {
  if (effective(option)) return;
  defaults_.emplace_back(option.names.front());
  if (value) defaults_.push_back(*value);
}

void LlamaArguments::set(const LlamaOption& option, const std::optional<std::string>& value) {
  given_.emplace_back(option.names.front());
  if (value) given_.push_back(*value);
}

void LlamaArguments::replace(const LlamaOption& option, const std::string& value) {
  const size_t index = index_after(given_, option);
  if (index == 0 || index == given_.size()) return set(option, value);
  given_[index] = value;
}

std::vector<std::string> LlamaArguments::all() const {
  std::vector<std::string> arguments = defaults_;
  arguments.insert(arguments.end(), given_.begin(), given_.end());
  return arguments;
}

}  // namespace hexatile::tool
