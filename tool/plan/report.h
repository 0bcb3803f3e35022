#pragma once

#include <string>
#include <vector>

#include "os/process.h"
#include "tool/plan/plan.h"

namespace hexatile::tool::plan {

// The command that starts llama.cpp with the settings of a plan.
struct CommandLine {
  os::Environment variables;
  os::Arguments words;  // the program first
};

std::string text_report(const Plan& plan, const CommandLine& command);
std::string json_report(const Plan& plan, const CommandLine& command);

}  // namespace hexatile::tool::plan
