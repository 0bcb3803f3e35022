#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hexatile::tool {

// Every way to give one of llama.cpp's options. We write the first.
struct LlamaOption {
  std::vector<std::string_view> names;
  const char* variable = nullptr;
};

// Whether llama.cpp reads this value as no.
bool is_off(std::string_view value);

// A llama.cpp command line: the user's arguments, and our defaults for what they leave open.
class LlamaArguments {
 public:
  explicit LlamaArguments(std::vector<std::string> given) : given_(std::move(given)) {}

  // What the user put after the option, or in its variable; empty text if nothing follows it.
  std::optional<std::string> find(const LlamaOption& option) const;

  // The same, or else our default.
  std::optional<std::string> effective(const LlamaOption& option) const;

  // Adds the option unless the user gave it.
  void prefer(const LlamaOption& option, const std::optional<std::string>& value = std::nullopt);

  // Adds the option as if the user had given it last.
  void insist(const LlamaOption& option, const std::string& value);

  // A flag that `on` sets and `off` clears; the variable is that of `on`. Empty if the user gave neither.
  std::optional<bool> find_switch(const LlamaOption& on, const LlamaOption& off = {}) const;

  std::vector<std::string> all() const;

 private:
  std::vector<std::string> given_;
  std::vector<std::string> defaults_;
};

}  // namespace hexatile::tool
