#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hexatile::tool {

// The names and the variable of one of llama.cpp's options. The tool passes the first name.
struct LlamaOption {
  std::vector<std::string_view> names;
  const char* variable = nullptr;
};

// Whether llama.cpp reads this value as false.
bool is_off(std::string_view value);

// A llama.cpp command line: the user's arguments, and our defaults for what they leave open.
class LlamaArguments {
 public:
  explicit LlamaArguments(std::vector<std::string> given) : given_(std::move(given)) {}

  // The user's value, from the arguments or the variable. It is an empty string if nothing follows the
  // option.
  std::optional<std::string> find(const LlamaOption& option) const;

  // The user's value, or else our default.
  std::optional<std::string> effective(const LlamaOption& option) const;

  // Adds the option unless the user gave it.
  void set_default(const LlamaOption& option, const std::optional<std::string>& value = std::nullopt);

  // Adds the option as if the user had given it last.
  void set(const LlamaOption& option, const std::optional<std::string>& value = std::nullopt);

  // Changes the user's value where it stands, or adds the option if the value came from a variable.
  void replace(const LlamaOption& option, const std::string& value);

  // A flag that `on` sets and `off` clears; the variable is that of `on`. Empty if the user gave neither.
  std::optional<bool> find_switch(const LlamaOption& on, const LlamaOption& off = {}) const;

  std::vector<std::string> all() const;

 private:
  std::vector<std::string> given_;
  std::vector<std::string> defaults_;
};

}  // namespace hexatile::tool
