// `hexatile completion`: a script for each shell, which asks the tool itself what may come next.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>
#include <memory>

#include "base/settings.h"
#include "base/text.h"
#include "sim/settings/settings.h"
#include "tool/command.h"
#include "tool/doctor/probe.h"

namespace hexatile::tool {
namespace {

constexpr const char* kFooter =
    "Examples, each for the shell's start-up file:\n"
    "  eval \"$(hexatile completion bash)\"\n"
    "  eval \"$(hexatile completion zsh)\"                               after compinit\n"
    "  hexatile completion fish | source\n"
    "  hexatile completion powershell | Out-String | Invoke-Expression\n";

// Each runs `hexatile __complete WORD... +CURRENT`. The plus keeps an empty word from being dropped. The
// answer is a line for each candidate, with a tab and its meaning, or the one line ":files".
const std::map<std::string, std::string_view> kScripts = {
    {"bash", R"sh(_hexatile() {
  local line=${COMP_LINE:0:COMP_POINT} words current='' candidate
  # Bash's own words are split at every = and :, and it replaces only the last piece.
  # shellcheck disable=SC2162
  read -a words <<<"$line"
  if [[ $line != *[[:space:]] || $line == *\\? ]]; then
    current=${words[${#words[@]} - 1]}
    words=("${words[@]:0:${#words[@]}-1}")
  fi
  COMPREPLY=()
  while IFS=$'\t' read -r candidate _; do
    if [[ $candidate == :files ]]; then
      compopt -o default 2>/dev/null
    else
      [[ $candidate != *= ]] || compopt -o nospace 2>/dev/null
      COMPREPLY+=("${candidate:${#current}-${#2}}")
    fi
  done < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" "+$current" 2>/dev/null)
  return 0
}
complete -F _hexatile hexatile
)sh"},
    {"zsh", R"sh(#compdef hexatile
_hexatile() {
  local -a lines
  lines=(${(f)"$(${(Q)~words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "+$PREFIX" 2>/dev/null)"})
  if [[ $lines[1] == :files ]]; then
    compset -P '--[^=]#='
    _files
  else
    local -a whole=(${${lines:#*=$'\t'*}/$'\t'/:}) open=(${${(M)lines:#*=$'\t'*}%%$'\t'*})
    whole=(${whole%:})
    _describe hexatile whole -Q -- open -Q -S ''
  fi
}
if [[ $funcstack[1] == _hexatile ]]; then _hexatile "$@"; else compdef _hexatile hexatile; fi
)sh"},
    {"fish", R"sh(function __hexatile_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    set -e words[1]
    set -l lines ($program __complete $words "+$current" 2>/dev/null)
    if test "$lines[1]" = :files
        complete -C "__hexatile_no_such_command $current"
    else
        string join \n -- $lines
    end
end
complete -c hexatile -f -a '(__hexatile_complete)'
)sh"},
    {"powershell", R"sh(Register-ArgumentCompleter -Native -CommandName hexatile, hexatile.exe -ScriptBlock {
    param($word, $command, $cursor)
    $elements = $command.CommandElements
    $words = @($elements | Select-Object -Skip 1 | Where-Object { $_.Extent.EndOffset -lt $cursor } |
        ForEach-Object { $_.Extent.Text })
    # After a comma, PowerShell replaces only the last item.
    $typed = $elements | Where-Object { $_.Extent.StartOffset -lt $cursor -and $_.Extent.EndOffset -ge $cursor }
    $current = if ($typed) { $typed.Extent.Text.Substring(0, $cursor - $typed.Extent.StartOffset) } else { '' }
    $lines = @(& $elements[0].Value __complete @words "+$current" 2>$null)
    if ($lines.Count -eq 0) { return '' }
    if ($lines[0] -eq ':files') { return }
    foreach ($line in $lines) {
        $text, $meaning = $line -split "`t", 2
        $text = $text.Substring([Math]::Max(0, $current.Length - $word.Length))
        [System.Management.Automation.CompletionResult]::new($text, $text, 'ParameterValue', "$text $meaning")
    }
}
)sh"},
};

struct Candidates {
  std::map<std::string, std::string> meanings;
  bool files = false;
  bool is_list = false;  // several may be joined by commas
};

std::vector<std::string> words_of(std::string text) {
  std::ranges::replace_if(text, [](char letter) { return letter == ',' || letter == ';'; }, ' ');
  return CLI::detail::split(text, ' ');
}

// The words of its help that it accepts.
Candidates values_of(const Setting& setting) {
  Settings scratch;
  const auto accepts = [&](const std::string& word) { return setting.parse(word, scratch).ok(); };
  const std::string help = setting.values();
  if (accepts("anything at all")) return {.files = help.find("path") != std::string::npos};
  Candidates candidates{.is_list = help.starts_with("a comma list")};
  if (setting.name == "compute") candidates.meanings["gpu"];
  for (std::string word : words_of(help)) {
    word = word.substr(0, word.find('['));
    if (const size_t equals = word.find('='); equals != std::string::npos) {
      candidates.meanings[word.substr(0, equals + 1)];
    } else if (!word.empty() && !parse_count(word) && accepts(word)) {
      candidates.meanings[word];
    }
  }
  return candidates;
}

Candidates values_of(const CLI::Option& option) {
  for (const Setting& setting : sim::full_setting_table()) {
    if (option.check_lname(std::string(setting.name))) return values_of(setting);
  }
  Candidates candidates;
  const std::string type = option.get_type_name();
  if (type == "PROBES") {
    candidates.is_list = true;
    for (const doctor::Step& step : doctor::steps()) {
      candidates.meanings[step.name];
      for (const doctor::Probe& probe : step.probes) candidates.meanings[probe.name] = probe.question;
    }
  } else if (const size_t brace = type.find('{'); brace != std::string::npos) {
    for (const std::string& word : words_of(type.substr(brace + 1, type.find('}') - brace - 1)))
      candidates.meanings[word.substr(0, word.find("->"))];
  } else {
    candidates.files = type.find("INT") == std::string::npos && type.find("FLOAT") == std::string::npos;
  }
  return candidates;
}

const CLI::Option* option_with_value(const CLI::App& command, const std::string& word) {
  const CLI::Option* option = word.starts_with('-') ? command.get_option_no_throw(word) : nullptr;
  return option != nullptr && option->get_items_expected_min() > 0 ? option : nullptr;
}

Candidates candidates_for(const CLI::App& app, const Arguments& before, const std::string& current) {
  const CLI::App* command = &app;
  size_t positionals = 0;
  for (auto word = before.begin(); word != before.end(); ++word) {
    const auto named =
        command->get_subcommands([&](const CLI::App* each) { return each->check_name(*word); });
    if (*word == "--") return {.files = true};
    if (const CLI::Option* option = option_with_value(*command, *word)) {
      if (++word == before.end()) return values_of(*option);
    } else if (!named.empty()) {
      command = named.front();
    } else if (!word->starts_with('-') && *word != "help") {
      ++positionals;
    }
  }

  Candidates candidates;
  if (current.starts_with('-')) {
    for (const CLI::Option* option : command->get_options()) {
      const std::string& help = option->get_description();
      for (const std::string& name : option->get_lnames()) {
        if (!option->get_group().empty()) candidates.meanings["--" + name] = help.substr(0, help.find(':'));
      }
    }
    return candidates;
  }
  const auto open = command->get_options([](const CLI::Option* option) { return option->get_positional(); });
  if (positionals < open.size()) return values_of(*open[positionals]);
  if (positionals != 0) return {.files = !open.empty() && values_of(*open.back()).files};
  for (const CLI::App* each : command->get_subcommands({}))
    candidates.meanings[each->get_name()] = each->get_description();
  return candidates;
}

}  // namespace

ExitCode complete(const CLI::App& app, Arguments words) {
  if (words.empty() || !words.back().starts_with('+'))
    return fail(kBadUsage, Status::error("__complete is for the scripts of `hexatile completion`"));
  const std::string current = words.back().substr(1);
  words.pop_back();
  size_t kept = 0;  // of the current word: "--option=", and a list's earlier items
  if (current.starts_with("--") && current.find('=') != std::string::npos) {
    kept = current.find('=') + 1;
    words.push_back(current.substr(0, kept - 1));
  }
  const Candidates candidates = candidates_for(app, words, current.substr(kept));
  if (candidates.files) fmt::print(":files\n");
  if (candidates.is_list) kept = std::max(kept, current.rfind(',') + 1);
  for (const auto& [word, meaning] : candidates.meanings) {
    if (word.starts_with(current.substr(kept)))
      fmt::print("{}{}\t{}\n", current.substr(0, kept), word, meaning);
  }
  return kSuccess;
}

Command add_completion(CLI::App& app) {
  const auto shell = std::make_shared<std::string>();
  CLI::App* command =
      app.add_subcommand("completion", "Print the script that makes a shell complete commands");
  std::vector<std::string> shells;
  shells.reserve(kScripts.size());
  for (const auto& [name, script] : kScripts) shells.push_back(name);
  command->add_option("SHELL", *shell, "The shell")
      ->required()
      ->transform(CLI::IsMember(shells, CLI::ignore_case));
  command->footer(kFooter);
  return {command, false, [shell](const Arguments&) {
            fmt::print("{}", kScripts.at(*shell));
            return kSuccess;
          }};
}

}  // namespace hexatile::tool
