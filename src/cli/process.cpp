#include "cli/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

namespace hexatile::cli {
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

}  // namespace

Result<Finished> run_in_child(const std::function<int()>& work, std::chrono::seconds deadline) {
  std::array<int, 2> ends{};
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) return Status::error("cannot start a process: {}", std::strerror(errno));
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    limit(RLIMIT_CORE, 0);
    // An exception must end the child, not unwind into its copy of the caller.
    [&]() noexcept { _exit(work()); }();  // NOLINT(bugprone-exception-escape)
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

void limit_memory(uint64_t bytes) { limit(RLIMIT_DATA, bytes); }

Status execute(const std::filesystem::path& program, const std::vector<std::string>& arguments) {
  std::vector<const char*> pointers = {program.c_str()};
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
  pointers.push_back(nullptr);
  execv(program.c_str(), const_cast<char* const*>(pointers.data()));
  return Status::error("cannot start {}: {}", program.string(), std::strerror(errno));
}

bool is_executable(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

std::filesystem::path own_folder() {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
}

}  // namespace hexatile::cli
