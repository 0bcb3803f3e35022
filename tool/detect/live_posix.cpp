#ifndef _WIN32

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __ANDROID__
#include <sys/system_properties.h>
#endif

#include <csignal>
#include <new>
#include <thread>

#include "tool/detect/live.h"

namespace hexatile::detect {

void serve_as_detection_child() {}

namespace live {
namespace {

// An exception must end the child, not unwind into its copy of the caller.
[[noreturn]] void be_child(Errand& errand) noexcept {  // NOLINT(bugprone-exception-escape)
  const int nowhere = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  carry_out(errand);
  _exit(0);
}

bool ends_within(pid_t child, std::chrono::milliseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  while (waitpid(child, nullptr, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace

#ifdef __ANDROID__
Platform platform() { return Platform::kAndroid; }

std::string property(const std::string& name) {
  std::array<char, PROP_VALUE_MAX> value{};
  __system_property_get(name.c_str(), value.data());
  return value.data();
}
#else
Platform platform() { return Platform::kLinux; }
std::string property(const std::string& /*name*/) { return {}; }
#endif

bool may_read(const std::string& path) { return access(path.c_str(), R_OK) == 0; }

Registry registry() { return {}; }
std::string windows_folder() { return {}; }
void complete(Cpu& /*cpu*/) {}

Ending send_child(Errand& errand, std::chrono::milliseconds deadline) {
  void* memory = mmap(nullptr, sizeof(Errand), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return Ending::kNotStarted;
  auto* shared = new (memory) Errand(errand);
  const pid_t child = fork();
  if (child == 0) be_child(*shared);
  const bool has_hung = child > 0 && !ends_within(child, deadline);
  if (has_hung) {
    kill(child, SIGKILL);
    ends_within(child, std::chrono::milliseconds(200));  // one that is stuck in the kernel never does
  }
  errand = *shared;
  munmap(memory, sizeof(Errand));
  if (child < 0) return Ending::kNotStarted;
  if (errand.is_done) return Ending::kDone;
  return has_hung ? Ending::kHung : Ending::kCrashed;
}

}  // namespace live
}  // namespace hexatile::detect

#endif
