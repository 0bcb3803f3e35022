#pragma once

#include <string>
#include <vector>

#include "cli/plan/plan.h"
#include "cli/process.h"

namespace hexatile::cli::plan {

// What starts llama.cpp as planned.
struct CommandLine {
  Variables variables;
  Arguments words;  // the program first
};

std::string text_report(const Plan& plan, const CommandLine& command);
std::string json_report(const Plan& plan, const CommandLine& command);

}  // namespace hexatile::cli::plan
