#pragma once

#include "tool/command.h"

namespace hexatile::tool {

struct CommandLine {
  os::Arguments ours;    // for CLI11, starting with the command's name
  os::Arguments theirs;  // for llama.cpp
};

// Separates a command's arguments from llama.cpp's, which CLI11 cannot do: it would read "-ptc 8" as "-p tc"
// and a model named 8. It splits "--flag=value", and turns plain words after the model into --prompt. A
// misspelt option is an error that suggests the nearest one.
Result<CommandLine> split_command_line(const Command& command, const os::Arguments& arguments);

// The name within a few edits of `word`, or empty. On a tie the earlier one wins.
std::string nearest_name(std::string_view word, const std::vector<std::string>& names);

}  // namespace hexatile::tool
