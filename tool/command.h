#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/settings.h"
#include "os/process.h"
#include "tool/exit_code.h"

namespace hexatile::tool {

// A number from 1 to `max`.
struct Count {
  uint32_t* value;
  uint32_t max;
};

// One row of a command's option table, from which parsing, help and completion are derived.
struct Option {
  std::string names;  // such as "-p,--prompt". A first name in capitals is a required positional argument
  // A bool is a flag, a vector takes a comma list, and a Setting sets its variable for the plugin to read.
  std::variant<bool*, std::string*, std::optional<std::string>*, Count, std::vector<std::string>*,
               const Setting*>
      target;
  std::string help;
  std::string value_name = "TEXT";
  Completions completions{};  // a std::string* accepts only these words, if there are any
  bool hidden = false;        // left out of the command's help

  bool takes_value() const { return !std::holds_alternative<bool*>(target); }
  bool is_positional() const { return !names.starts_with('-'); }
};

using Options = std::vector<Option>;

// To add a command, write a file in commands/, declare it below and list it in main.cpp.
struct Command {
  std::string name;
  std::string summary;
  std::string footer;
  Options options;
  ExitCode (*run)(const os::Arguments& llama_arguments);
  std::vector<const char*> llama_programs{};  // their options are passed to `run`

  // The option with this name, such as "-p", or null.
  const Option* find(std::string_view option_name) const;
};

Command run_command();
Command serve_command();
Command plan_command();
Command pull_command();
Command list_command();
Command remove_command();
Command detect_command();
Command doctor_command();
Command bench_command();
Command profile_command();
Command settings_command();
Command completion_command();

// Appends an option for each setting. The simulator's are hidden, and simulator_help() lists them.
Options with_settings(Options options);
std::string simulator_help();

// Prints the words that may come next on a command line. The last word is the one being typed, after a "+".
ExitCode complete(std::span<const Command> commands, os::Arguments words);

}  // namespace hexatile::tool
