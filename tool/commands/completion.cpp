// `hexatile completion`: a script for each shell, which asks the tool for the candidates.
#include <algorithm>
#include <map>

#include "tool/command.h"
#include "tool/text.h"

namespace hexatile::tool {
namespace {

constexpr const char* kFooter =
    "Examples, each for the shell's start-up file:\n"
    "  eval \"$(hexatile completion bash)\"\n"
    "  eval \"$(hexatile completion zsh)\"                               after compinit\n"
    "  hexatile completion fish | source\n"
    "  hexatile completion powershell | Out-String | Invoke-Expression\n";

// Each script runs `hexatile __complete WORD... +CURRENT`. The "+" stops the shell from dropping an empty
// word. The output is the line ":files", or a line for each candidate with a tab and its description.
const std::map<std::string, std::string_view> kScripts = {
    {"bash", R"sh(_hexatile() {
  local line=${COMP_LINE:0:COMP_POINT} words current='' candidate
  # Bash splits words at every = and :, and replaces only the last part.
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

std::string chosen_shell;

struct Candidates {
  Completions values;
  std::map<std::string, std::string> described{};  // commands or options, with their descriptions
};

Candidates candidates_for(std::span<const Command> commands, const os::Arguments& before,
                          const std::string& current) {
  const Command* command = nullptr;
  size_t positionals = 0;
  for (auto word = before.begin(); word != before.end(); ++word) {
    const Option* option = command != nullptr ? command->find(*word) : nullptr;
    const auto named = std::ranges::find(commands, *word, &Command::name);
    if (*word == "--") return {{.is_path = true}};
    if (option != nullptr && option->takes_value()) {
      if (++word == before.end()) return {option->completions};
    } else if (command == nullptr && named != commands.end()) {
      command = &*named;
    } else if (!word->starts_with('-') && *word != "help") {
      ++positionals;
    }
  }

  Candidates candidates;
  if (current.starts_with('-')) candidates.described["--help"] = "Print help";
  if (command == nullptr) {
    if (current.starts_with('-')) candidates.described["--version"] = "Print the version";
    if (positionals != 0) return candidates;
    for (const Command& each : commands) candidates.described[each.name] = each.summary;
    if (before == os::Arguments{"help"} && !current.empty()) candidates.values.words = {"simulator"};
    return candidates;
  }
  for (const Option& option : command->options) {
    if (!current.starts_with('-')) {
      if (option.is_positional() && (positionals == 0 || option.completions.is_path))
        return {option.completions};
    } else if (!option.hidden || current.size() > 2) {
      candidates.described[std::string(split(option.names, ",").back())] =
          option.help.substr(0, option.help.find(':'));
    }
  }
  return candidates;
}

}  // namespace

ExitCode complete(std::span<const Command> commands, os::Arguments words) {
  if (words.empty() || !words.back().starts_with('+'))
    return fail(kBadUsage, Status::error("__complete is for the scripts of `hexatile completion`"));
  const std::string current = words.back().substr(1);
  words.pop_back();
  size_t kept = 0;  // the length of "--option=" and of a list's earlier items, which are not completed
  if (current.starts_with("--") && current.find('=') != std::string::npos) {
    kept = current.find('=') + 1;
    words.push_back(current.substr(0, kept - 1));
  }
  auto [values, described] = candidates_for(commands, words, current.substr(kept));
  for (const std::string& word : values.words) described[word];
  if (values.is_path) fmt::print(":files\n");
  if (values.is_list) kept = std::max(kept, current.rfind(',') + 1);
  for (const auto& [word, description] : described) {
    if (word.starts_with(current.substr(kept)))
      fmt::print("{}{}\t{}\n", current.substr(0, kept), word, description);
  }
  return kSuccess;
}

Command completion_command() {
  Completions shells;
  for (const auto& [name, script] : kScripts) shells.words.push_back(name);
  return {"completion",
          "Print the script that makes a shell complete commands",
          kFooter,
          {{"SHELL", &chosen_shell, "The shell", "NAME", shells}},
          [](const os::Arguments&) {
            fmt::print("{}", kScripts.at(chosen_shell));
            return kSuccess;
          }};
}

}  // namespace hexatile::tool
