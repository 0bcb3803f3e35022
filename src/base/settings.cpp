#include "base/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "base/text.h"

#ifndef HEXATILE_REPLACEMENT_DRIVER
#define HEXATILE_REPLACEMENT_DRIVER "", "", ""
#endif

namespace hexatile {
namespace {

constexpr uint32_t kMaxWindowKib = 1024 * 1024;
constexpr uint32_t kMaxTimeoutMs = 3'600'000;

// In the order of their enums.
constexpr std::array<std::string_view, 4> kComputeNames = {"auto", "npu", "hybrid", "cpu"};
constexpr std::array<std::string_view, 3> kPrecisionNames = {"auto", "high", "fast"};
constexpr std::array<std::string_view, 4> kPlacementNames = {"auto", "npu", "cpu", "both"};

// A setting that takes one of a few words; `convert` returns nothing for any other.
template <class T, class Convert>
Setting keyword(std::string_view name, std::string_view help, const std::string& accepted,
                T Settings::* field, Convert convert, std::span<const std::string_view> words = {}) {
  return {name,
          help,
          [accepted] { return accepted; },
          [=](std::string_view text, Settings& settings) {
            const auto value = convert(lower_case(trimmed(text)));
            if (!value) return wrong_value(text, accepted);
            settings.*field = *value;  // NOLINT(bugprone-optional-value-conversion): T may be optional
            return Status{};
          },
          {{words.begin(), words.end()}}};
}

template <class Enum>
Setting choice(std::string_view name, std::string_view help, std::span<const std::string_view> words,
               Enum Settings::* field) {
  const std::string accepted = fmt::format("{} (default), {}", words[0], fmt::join(words.subspan(1), ", "));
  return keyword(
      name, help, accepted, field,
      [words](const std::string& word) -> std::optional<Enum> {
        const auto found = std::find(words.begin(), words.end(), word);
        if (found == words.end()) return std::nullopt;
        return static_cast<Enum>(found - words.begin());
      },
      words);
}

Setting file(std::string_view name, std::string_view help, std::string Settings::* field) {
  return {name,
          help,
          [] { return "a path"; },
          [field](std::string_view text, Settings& settings) {
            settings.*field = trimmed(text);
            return Status{};
          },
          {.is_path = true}};
}

std::optional<uint32_t> count_up_to(std::string_view word, uint32_t max) {
  const std::optional<uint32_t> count = parse_count(word);
  return count && *count >= 1 && *count <= max ? count : std::nullopt;
}

std::optional<std::string> any_word(const std::string& word) { return word; }

Setting placement(std::string_view name, std::string_view help, Placement Settings::* field) {
  return keyword(
      name, help, "auto (default), npu, cpu, both, or the NPU's share of the rows from 1 to 99", field,
      [](const std::string& word) -> std::optional<Placement> {
        const auto* const found = std::ranges::find(kPlacementNames, word);
        if (found != kPlacementNames.end())
          return Placement{static_cast<Placement::Kind>(found - kPlacementNames.begin())};
        const std::optional<uint32_t> percent = count_up_to(word, 99);
        return percent ? std::optional(Placement{Placement::Kind::kBoth, *percent}) : std::nullopt;
      },
      kPlacementNames);
}

std::vector<Setting> make_table() {
  return {
      choice("compute", "Where the model runs", kComputeNames, &Settings::compute),
      choice("precision",
             "Prefill's arithmetic: auto is the fastest inside the accuracy bound, high is the most exact, "
             "and fast may miss the bound",
             kPrecisionNames, &Settings::precision),
      placement("prefill", "Where hybrid runs batches of more than 8 tokens", &Settings::prefill),
      placement("decode", "Where hybrid runs smaller batches", &Settings::decode),
      keyword("sessions", "NPU sessions to open; they show as HTP0, HTP1, ...",
              fmt::format("auto (default), or 1 to {}", kMaxSessions), &Settings::sessions,
              [](const std::string& word) { return word == "auto" ? 0U : count_up_to(word, kMaxSessions); },
              {{"auto"}}),
      keyword("window-kib",
              "The size of each NPU buffer. A model larger than the address space is mapped a few buffers at "
              "a time",
              fmt::format("1 to {} KiB (default {})", kMaxWindowKib, Settings{}.window_kib),
              &Settings::window_kib,
              [](const std::string& word) { return count_up_to(word, kMaxWindowKib); }),
      keyword("timeout-ms", "How long the NPU may show no progress before it counts as hung",
              fmt::format("1 to {} milliseconds (default {})", kMaxTimeoutMs, kDefaultTimeoutMs),
              &Settings::timeout_ms,
              [](const std::string& word) { return count_up_to(word, kMaxTimeoutMs); }),
      keyword("cpu-kernels", "The CPU engine's kernels",
              "a kernel set's name (default: the best for this CPU)", &Settings::cpu_kernels, any_word),
      keyword("decline", "Ops to leave to llama.cpp's CPU backend, to find one that goes wrong",
              "a comma list of the ops in docs/reference/support.md", &Settings::decline, any_word),
      file("stats", "Write counters to this file as JSON, at exit", &Settings::stats),
      file("profile", "Write each op's time and traffic to this file, at exit", &Settings::profile),
      file("dump-plan", "Write each graph to this file as text, after each pass of the compiler",
           &Settings::dump_plan),
  };
}

}  // namespace

const ReplacementDriver kReplacementDriver = {HEXATILE_REPLACEMENT_DRIVER};

Status wrong_value(std::string_view text, std::string_view accepted) {
  return Status::error("'{}' is not valid: use {}", trimmed(text), accepted);
}

std::string Setting::variable() const {
  std::string text = "HEXATILE_";
  for (const char letter : name) text += letter == '-' ? '_' : static_cast<char>(letter - 'a' + 'A');
  return text;
}

std::span<const Setting> setting_table() {
  static const std::vector<Setting> table = make_table();
  return table;
}

Result<Settings> settings_from_environment(std::span<const Setting> table) {
  Settings settings;
  for (const Setting& setting : table) {
    const char* text = std::getenv(setting.variable().c_str());
    if (text == nullptr || trimmed(text).empty()) continue;
    if (const Status status = setting.parse(text, settings); !status.ok()) {
      return Status::error("{}: {}", setting.variable(), status.message());
    }
  }
  // The replacement driver checks the value itself, and reads its other variables.
  if (const char* text = std::getenv(kReplacementDriver.variable); text != nullptr && !trimmed(text).empty())
    settings.driver_options.try_emplace(kReplacementDriver.variable, text);
  return settings;
}

}  // namespace hexatile
