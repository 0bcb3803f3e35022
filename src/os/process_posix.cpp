#ifndef _WIN32

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <functional>

#include "os/process.h"

namespace hexatile::os {
namespace {

using Clock = std::chrono::steady_clock;

// False if the pipe is still open at the deadline.
bool read_to_end(int pipe, Clock::time_point deadline, std::string& text) {
  std::array<char, 4096> chunk{};
  for (auto now = Clock::now(); now < deadline; now = Clock::now()) {
    pollfd wanted{pipe, POLLIN, 0};
    if (poll(&wanted, 1, std::chrono::ceil<std::chrono::milliseconds>(deadline - now).count()) <= 0) continue;
    const ssize_t count = read(pipe, chunk.data(), chunk.size());
    if (count == 0) return true;
    if (count > 0) text.append(chunk.data(), count);
  }
  return false;
}

// False if the child still runs at the deadline.
bool wait_for(pid_t child, Clock::time_point deadline, int& status) {
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline) return false;
    usleep(200);
  }
  return true;
}

void limit(int resource, uint64_t value) {
  const rlimit limits{value, value};
  setrlimit(resource, &limits);  // fails only where a lower limit is already in force
}

Result<ChildResult> run_in_child(const std::function<int()>& work, std::chrono::milliseconds timeout) {
  std::fflush(nullptr);  // otherwise the child would print the buffered output again
  std::array<int, 2> ends{};
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) return Status::error("cannot start a process: {}", std::strerror(errno));
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    limit(RLIMIT_CORE, 0);
    // An exception must end the child, not unwind into its copy of the caller.
    [&]() noexcept {  // NOLINT(bugprone-exception-escape)
      const int code = work();
      std::fflush(nullptr);
      _exit(code);
    }();
  }
  close(ends[1]);
  const auto deadline = Clock::now() + timeout;
  std::string output;
  int status = 0;
  const bool in_time = read_to_end(ends[0], deadline, output) && wait_for(child, deadline, status);
  close(ends[0]);
  if (in_time) return ChildResult{WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output};
  kill(child, SIGKILL);
  wait_for(child, Clock::now() + std::chrono::seconds(1), status);  // one stuck in a driver never exits
  return Status::error(Status::Code::kTimedOut, "no answer within {:g} s", timeout.count() / 1e3);
}

}  // namespace

bool is_terminal(Stream stream) { return isatty(static_cast<int>(stream)) != 0; }

Result<std::string> standard_input_file() { return "/dev/stdin"; }

Result<ChildResult> run_program(const std::filesystem::path& program, const Arguments& arguments,
                                std::chrono::milliseconds timeout, const Environment& overrides) {
  return run_in_child(
      [&] {
        for (const auto& [name, value] : overrides) set_env(name, value);
        fmt::print(stderr, "{}\n", exec(program, arguments).message());
        return 1;
      },
      timeout);
}

Result<ChildResult> ChildJob::run(const Arguments& arguments, std::chrono::milliseconds timeout) const {
  return run_in_child([&] { return function_(arguments); }, timeout);
}

void ChildJob::initialize(const Arguments& /*arguments*/) {}

int process_id() { return getpid(); }

void limit_memory(uint64_t bytes) { limit(RLIMIT_DATA, bytes); }

Status exec(const std::filesystem::path& program, const Arguments& arguments) {
  std::vector<const char*> pointers = {program.c_str()};
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
  pointers.push_back(nullptr);
  std::fflush(nullptr);
  execv(program.c_str(), const_cast<char* const*>(pointers.data()));
  return Status::error("cannot start {}: {}", program.string(), std::strerror(errno));
}

std::optional<std::filesystem::path> find_program(const std::filesystem::path& folder,
                                                  std::string_view name) {
  std::filesystem::path path = folder / name;
  std::error_code error;
  if (std::filesystem::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0) return path;
  return std::nullopt;
}

std::filesystem::path executable_path() {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error);
}

}  // namespace hexatile::os

#endif
