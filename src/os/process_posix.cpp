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

namespace hexatile::tool {
namespace {

// False if the pipe is still open at the deadline.
bool read_to_end(int pipe, std::chrono::seconds deadline, std::string& text) {
  using std::chrono::steady_clock;
  const auto end = steady_clock::now() + deadline;
  std::array<char, 4096> chunk{};
  for (auto now = steady_clock::now(); now < end; now = steady_clock::now()) {
    pollfd wanted{pipe, POLLIN, 0};
    if (poll(&wanted, 1, std::chrono::ceil<std::chrono::milliseconds>(end - now).count()) <= 0) continue;
    const ssize_t count = read(pipe, chunk.data(), chunk.size());
    if (count == 0) return true;
    if (count > 0) text.append(chunk.data(), count);
  }
  return false;
}

void limit(int resource, uint64_t most) {
  const rlimit limits{most, most};
  setrlimit(resource, &limits);  // fails only where a lower limit is already in force
}

Result<Finished> run_in_child(const std::function<int()>& work, std::chrono::seconds deadline) {
  std::fflush(nullptr);  // or the child would print it again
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
  Finished finished;
  const bool in_time = read_to_end(ends[0], deadline, finished.output);
  close(ends[0]);
  if (!in_time) kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  if (!in_time) return Status::error("no answer within {} s", deadline.count());
  finished.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return finished;
}

}  // namespace

void set_variable(const std::string& name, const std::string& value) {
  if (value.empty()) {
    unsetenv(name.c_str());
  } else {
    setenv(name.c_str(), value.c_str(), 1);
  }
}

bool is_terminal(Stream stream) { return isatty(static_cast<int>(stream)) != 0; }

Result<std::string> standard_input_file() { return "/dev/stdin"; }

Result<Finished> run_program(const std::filesystem::path& program, const Arguments& arguments,
                             std::chrono::seconds deadline, const Variables& variables) {
  return run_in_child(
      [&] {
        for (const auto& [name, value] : variables) set_variable(name, value);
        fmt::print(stderr, "{}\n", execute(program, arguments).message());
        return 1;
      },
      deadline);
}

Result<Finished> ChildJob::run(const Arguments& arguments, std::chrono::seconds deadline) const {
  return run_in_child([&] { return work_(arguments); }, deadline);
}

std::optional<int> ChildJob::start_process(const Arguments& /*arguments*/) { return std::nullopt; }

int process_id() { return getpid(); }

void limit_memory(uint64_t bytes) { limit(RLIMIT_DATA, bytes); }

Status execute(const std::filesystem::path& program, const Arguments& arguments) {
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

std::filesystem::path own_program() {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error);
}

}  // namespace hexatile::tool

#endif
