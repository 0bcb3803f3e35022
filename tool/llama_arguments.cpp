#include "tool/llama_arguments.h"

#include <algorithm>

#include "os/process.h"

namespace hexatile::tool {
namespace {

// The place after the option's last mention, or 0.
size_t place_after(const std::vector<std::string>& words, const LlamaOption& option) {
  for (size_t index = words.size(); index > 0; --index) {
    std::string name = words[index - 1];
    if (name.starts_with("--")) std::ranges::replace(name, '_', '-');  // as llama.cpp does
    if (std::ranges::find(option.names, name) != option.names.end()) return index;
  }
  return 0;
}

std::optional<std::string> value_in(const std::vector<std::string>& words, const LlamaOption& option) {
  const size_t place = place_after(words, option);
  if (place == 0) return std::nullopt;
  return place < words.size() ? words[place] : "";
}

}  // namespace

bool is_off(std::string_view value) {
  return value == "off" || value == "0" || value == "false" || value == "disabled";
}

std::optional<std::string> LlamaArguments::find(const LlamaOption& option) const {
  if (auto value = value_in(given_, option)) return value;
  const std::string value = option.variable != nullptr ? variable(option.variable) : "";
  return value.empty() ? std::nullopt : std::optional(value);
}

std::optional<std::string> LlamaArguments::effective(const LlamaOption& option) const {
  const std::optional<std::string> given = find(option);
  return given ? given : value_in(defaults_, option);
}

std::optional<bool> LlamaArguments::find_switch(const LlamaOption& on, const LlamaOption& off) const {
  const size_t set = place_after(given_, on);
  const size_t cleared = place_after(given_, off);
  if (set != cleared) return set > cleared;
  const std::optional<std::string> value = find(on);
  return value ? std::optional(!is_off(*value)) : std::nullopt;
}

void LlamaArguments::prefer(const LlamaOption& option, const std::optional<std::string>& value) {
  if (effective(option)) return;
  defaults_.emplace_back(option.names.front());
  if (value) defaults_.push_back(*value);
}

void LlamaArguments::insist(const LlamaOption& option, const std::string& value) {
  given_.insert(given_.end(), {std::string(option.names.front()), value});
}

std::vector<std::string> LlamaArguments::all() const {
  std::vector<std::string> arguments = defaults_;
  arguments.insert(arguments.end(), given_.begin(), given_.end());
  return arguments;
}

}  // namespace hexatile::tool
