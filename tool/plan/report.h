#pragma once

#include <string>
#include <vector>

#include "os/process.h"
#include "tool/plan/plan.h"

namespace hexatile::tool::plan {

// What starts llama.cpp as planned.
struct CommandLine {
  Variables variables;
  Arguments words;  // the program first
};

std::string text_report(const Plan& plan, const CommandLine& command);
std::string json_report(const Plan& plan, const CommandLine& command);

}  // namespace hexatile::tool::plan
