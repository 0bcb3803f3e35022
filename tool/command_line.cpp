#include "tool/command_line.h"

#include <fmt/ranges.h>

#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "tool/llama.h"
#include "tool/text.h"

namespace hexatile::tool {
namespace {

constexpr size_t kMaxNameBytes = 80;

// llama.cpp's options, with the number of values that each takes. llama.cpp publishes them only in its
// --help, so each program is run when an option is first not found in the programs before it.
class LlamaOptions {
 public:
  explicit LlamaOptions(std::vector<const char*> programs) : unread_(std::move(programs)) {}

  std::optional<size_t> value_count(const std::string& name) {
    for (; !counts_.contains(name) && !unread_.empty(); unread_.erase(unread_.begin())) read(unread_.front());
    return counts_.contains(name) ? std::optional(counts_[name]) : std::nullopt;
  }

  const std::map<std::string, size_t>& known() const { return counts_; }

 private:
  // The lines look like "-c,    --ctx-size N     description".
  void read(const char* name) {
    static const std::regex option_line(R"( {0,2}((?:-[\w.-]+, +)*-[\w.-]+)(?: (\S+)( [A-Z]+(?= |$))?)?.*)");
    const auto program = find_llama_program(name);
    const auto help = program.ok() ? os::run_program(*program, {"--help"}, std::chrono::seconds(30),
                                                     {{"GGML_BACKEND_PATH", ""}})
                                   : program.status();
    std::istringstream lines(help.ok() ? help->output : "");
    for (std::string line; std::getline(lines, line);) {
      line.resize(std::min<size_t>(line.size(), 200));
      std::smatch found;
      if (!std::regex_match(line, found, option_line)) continue;
      const std::string names = found.str(1);
      for (const std::string_view each : split(names, ","))
        counts_.emplace(each, found[2].matched + found[3].matched);
    }
  }

  std::vector<const char*> unread_;
  std::map<std::string, size_t> counts_;
};

// Insertions, deletions, substitutions and swaps of neighbours.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector cost(from.size() + 1, std::vector<size_t>(to.size() + 1));
  for (size_t i = 0; i <= from.size(); ++i) {
    for (size_t j = 0; j <= to.size(); ++j) {
      cost[i][j] = i == 0 || j == 0 ? i + j
                                    : std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                                                cost[i - 1][j - 1] + (from[i - 1] != to[j - 1])});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

// Without its dashes, which may be the en or em dash that a word processor makes of "--".
std::string bare_name(std::string_view name) {
  return lower_case(name.substr(std::min(name.find_first_not_of("-\u2013\u2014"), name.size())));
}

// "-5" and "- a list item" are text.
bool is_option(std::string_view name) {
  const std::string bare = bare_name(name);
  return (name.starts_with('-') || name.starts_with("\u2013") || name.starts_with("\u2014")) &&
         !bare.empty() && bare[0] >= 'a' && bare[0] <= 'z' &&
         bare.find_first_of(" \t\n") == std::string::npos;
}

Status check_spelling(const Command& command, const std::string& name, const LlamaOptions& llama) {
  // Without llama.cpp's list, the option may well be one of its own.
  if (!command.llama_programs.empty() && llama.known().empty()) return {};
  std::vector<std::string> names = {"--help"};
  for (const Option& option : command.options) {
    for (const std::string_view each : split(option.names, ",")) {
      if (each.starts_with('-')) names.emplace_back(each);
    }
  }
  for (const auto& [each, count] : llama.known()) names.push_back(each);
  const std::string nearest = nearest_name(name, names);
  return nearest.empty() ? Status{} : Status::error("there is no option {}: did you mean {}?", name, nearest);
}

}  // namespace

std::string nearest_name(std::string_view word, const std::vector<std::string>& names) {
  const std::string typed = bare_name(word.substr(0, kMaxNameBytes));
  std::string nearest;
  size_t best = std::min<size_t>(typed.size() / 3, 3) + 1;
  for (const std::string& name : names) {
    // "--sim" and "--temperatures" count as one edit from the names that they start, or that start them.
    const std::string known = bare_name(name);
    const bool shares_start = std::min(typed.size(), known.size()) >= 3 &&
                              (known.starts_with(typed) || (known.size() > 3 && typed.starts_with(known)));
    const size_t edits = edit_distance(typed, known);
    const size_t distance = shares_start ? std::min(edits, std::min<size_t>(typed.size() / 3, 3)) : edits;
    if (distance >= best) continue;
    best = distance;
    nearest = name;
  }
  return nearest;
}

Result<CommandLine> split_command_line(const Command& command, const os::Arguments& arguments) {
  CommandLine line{{arguments[0]}};
  const bool forwards = !command.llama_programs.empty();
  LlamaOptions llama(command.llama_programs);
  os::Arguments words;
  std::set<const Option*> given;
  for (auto next = arguments.begin() + 1; next != arguments.end(); ++next) {
    if (*next == "--") {
      (forwards ? line.theirs : line.ours)
          .insert((forwards ? line.theirs : line.ours).end(), next + (forwards ? 1 : 0), arguments.end());
      break;
    }
    const size_t equals = next->find('=');
    std::string name = next->substr(0, equals);
    if (!is_option(name)) {
      (forwards ? words : line.ours).push_back(*next);
      continue;
    }
    if (name.starts_with("--")) std::ranges::replace(name, '_', '-');  // as llama.cpp does
    const Option* option = command.find(name);
    const bool is_ours = option != nullptr || name == "-h" || name == "--help";
    given.insert(option);
    std::optional<size_t> values =
        is_ours ? option != nullptr && option->takes_value() : llama.value_count(name);
    if (!values) {
      if (Status spelling = check_spelling(command, name, llama); !spelling.ok()) return spelling;
      values = next + 1 != arguments.end() && !is_option(next[1]) && next[1] != "--";
    }
    os::Arguments& target = is_ours || !forwards ? line.ours : line.theirs;
    if (equals != std::string::npos && is_ours && *values == 0) {
      target.push_back(*next);  // CLI11 reads --flag=false
    } else if (equals != std::string::npos) {
      if (llama.known().contains(name) && !is_ours && *values == 0)
        return Status::error("{} takes no value", name);
      target.insert(target.end(), {name, next->substr(equals + 1)});
    } else {
      target.push_back(is_ours ? name : *next);
      for (; *values > 0 && next + 1 != arguments.end(); --*values) target.push_back(*++next);
    }
  }

  if (!words.empty() && !given.contains(command.find("--model"))) {
    line.ours.insert(line.ours.begin() + 1, {"--model", words.front()});
    words.erase(words.begin());
  }
  if (words.empty()) return line;
  const Option* prompt = command.find("--prompt");
  if (prompt == nullptr || given.contains(prompt))
    return Status::error("'{}' was not expected{}", printable(words.front()),
                         prompt != nullptr ? ": put the whole prompt in quotes" : "");
  line.ours.insert(line.ours.begin() + 1, {"--prompt", fmt::to_string(fmt::join(words, " "))});
  return line;
}

}  // namespace hexatile::tool
