#pragma once

#include <functional>
#include <string>
#include <vector>

#include "os/process.h"
#include "tool/exit_code.h"

namespace CLI {
class App;
}

namespace hexatile::tool {

// A subcommand is one file in commands/, a declaration below and a row in main.cpp.
struct Command {
  CLI::App* options;
  bool passes_arguments_on;
  std::function<ExitCode(const Arguments& passed_on)> run;
};

Command add_run(CLI::App& app);
Command add_serve(CLI::App& app);
Command add_plan(CLI::App& app);
Command add_detect(CLI::App& app);
Command add_bench(CLI::App& app);
Command add_profile(CLI::App& app);
Command add_settings(CLI::App& app);
Command add_doctor(CLI::App& app);
Command add_completion(CLI::App& app);

extern const char* const kVersion;

// Prints what may follow these words on a command line. The last is the one being typed, after a plus.
ExitCode complete(const CLI::App& app, Arguments words);

// Adds a flag for each row of the settings table. A flag sets its variable, which is how the plugin hears of
// it.
void add_setting_flags(CLI::App& options);

struct ModelOptions;
struct ModelCommand {
  const char* name;
  const char* summary;
  const char* footer;
  bool launches = true;
};

// Adds a subcommand that plans for a model, with the options and settings that all of those have.
CLI::App* add_model_command(CLI::App& app, const ModelCommand& about, ModelOptions& options);

}  // namespace hexatile::tool
