#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"

// What the tool asks of Linux, Android or Windows. Text is UTF-8, and no shell is ever involved.
namespace hexatile::tool {

using Arguments = std::vector<std::string>;

#ifdef _WIN32
inline constexpr std::string_view kPluginFile = "ggml-hexatile.dll";
inline constexpr std::string_view kProgramSuffix = ".exe";
inline constexpr char kPathSeparator = ';';
#else
inline constexpr std::string_view kPluginFile = "libggml-hexatile.so";
inline constexpr std::string_view kProgramSuffix;
inline constexpr char kPathSeparator = ':';
#endif

// Empty if it is not set.
std::string variable(const std::string& name);
// An empty value unsets it.
void set_variable(const std::string& name, const std::string& value);
inline void unset_variable(const std::string& name) { set_variable(name, ""); }

enum class Stream { kInput, kOutput, kError };
bool is_terminal(Stream stream);

// A file name under which a program started by execute() can read our standard input.
Result<std::string> standard_input_file();

struct Finished {
  int exit_code = 0;   // 128 + N after signal N; on Windows, 255 after a crash
  std::string output;  // standard output and standard error
};

// Variables to set for a child alone. An empty value unsets one.
using Variables = std::vector<std::pair<std::string, std::string>>;

// Runs a program and captures what it prints. Past the deadline it is killed, which is an error.
Result<Finished> run_program(const std::filesystem::path& program, const Arguments& arguments,
                             std::chrono::seconds deadline, const Variables& variables = {});

// A function that runs as run_program() would run it, so that it may crash or hang. Define each job at
// namespace scope: Windows cannot fork, so there the tool starts itself again and finds the job by its name.
// For the same reason the function may rely on nothing but its arguments and the variables.
class ChildJob {
 public:
  using Work = int (*)(const Arguments& arguments);  // gives the exit code

  ChildJob(const char* name, Work work) noexcept
      : name_(name), work_(work), previous_(std::exchange(last_, this)) {}

  Result<Finished> run(const Arguments& arguments, std::chrono::seconds deadline) const;

  // The first thing that main() calls. If this process is a job's child, runs the job and gives its exit
  // code.
  static std::optional<int> start_process(const Arguments& arguments);

 private:
  inline static const ChildJob* last_ = nullptr;
  [[maybe_unused]] const char* name_;
  Work work_;
  [[maybe_unused]] const ChildJob* previous_;
};

// Runs a program in the foreground, and ends this process as that ends. It returns only on an error.
Status execute(const std::filesystem::path& program, const Arguments& arguments);

// Makes allocations past `bytes` fail in this process.
void limit_memory(uint64_t bytes);

int process_id();

// `folder`/`name`, with the suffix that programs have here, if that can be run.
std::optional<std::filesystem::path> find_program(const std::filesystem::path& folder, std::string_view name);

// The folders of the PATH.
std::vector<std::filesystem::path> search_path();

// This program, with links resolved.
std::filesystem::path own_program();
inline std::filesystem::path own_folder() { return own_program().parent_path(); }

}  // namespace hexatile::tool
