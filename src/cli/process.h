#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/status.h"

// What the tool asks of the operating system. No shell is ever involved.
namespace hexatile::cli {

struct Finished {
  int exit_code = 0;   // 128 + N after signal N
  std::string output;  // standard output and standard error
};

// Runs `work` in a child process, whose result is its exit code. Past the deadline the child is killed.
Result<Finished> run_in_child(const std::function<int()>& work, std::chrono::seconds deadline);

// Makes allocations past `bytes` fail in this process.
void limit_memory(uint64_t bytes);

// Replaces this process. It returns only on an error.
Status execute(const std::filesystem::path& program, const std::vector<std::string>& arguments);

bool is_executable(const std::filesystem::path& path);

// The folder of this program, with links resolved.
std::filesystem::path own_folder();

}  // namespace hexatile::cli
