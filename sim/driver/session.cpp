#include "sim/driver/session.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <future>
#include <system_error>

namespace hexatile::sim {
namespace {

std::string error_text(int error) { return std::generic_category().message(error); }

// In a group of its own, so that Ctrl-C reaches only the host. Returns minus the error on failure.
pid_t spawn(std::vector<std::string>& command, int channel_file) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, channel_file, kChannelDescriptor);
  posix_spawn_file_actions_addclosefrom_np(&actions, kChannelDescriptor + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  pid_t process = 0;
  // Its one variable lets the emulator find LLVM.
  const char* library_path = std::getenv("LD_LIBRARY_PATH");
  std::string variable = fmt::format("LD_LIBRARY_PATH={}", library_path != nullptr ? library_path : "");
  std::array<char*, 2> variables{library_path != nullptr ? variable.data() : nullptr};
  const int error =
      posix_spawnp(&process, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return -error;
  const rlimit no_core{};
  prlimit(process, RLIMIT_CORE, &no_core, nullptr);
  return process;
}

// The rule that the session broke. Empty if it ended by an injected fault or was killed.
std::string violation_of(const units::Report& report, const siginfo_t& end) {
  if (report.violation[0] != 0) return report.violation.data();
  if (end.si_status == 0 || (end.si_code == CLD_KILLED && end.si_status == SIGKILL)) return {};
  if (end.si_code == CLD_EXITED) return fmt::format("the simulated DSP exited with status {}", end.si_status);
  if (end.si_status == SIGBUS)
    return "misaligned access, or no memory left behind a buffer: the DSP got SIGBUS";
  return fmt::format("the DSP crashed with SIG{}", sigabbrev_np(end.si_status));
}

}  // namespace

Result<std::shared_ptr<Session>> Session::start(std::vector<std::string> command, const units::Setup& setup,
                                                OnExit on_exit) {
  const int file = memfd_create("hexatile-channel", MFD_CLOEXEC);
  void* memory = file >= 0 && ftruncate(file, kChannelBytes) == 0
                     ? mmap(nullptr, kChannelBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  if (memory == MAP_FAILED) {
    const Status error = Status::error("no shared memory: {}", error_text(errno));
    close(file);
    return error;
  }
  auto session = std::make_shared<Session>(static_cast<Channel*>(memory));
  session->channel_->host_process = getpid();
  session->channel_->size = sizeof(Channel);
  session->channel_->setup = setup;

  // The process dies with the thread that started it, so that thread has to outlive it.
  std::promise<pid_t> started;
  std::future<pid_t> process = started.get_future();
  session->monitor_ = std::thread([&command, file, self = session.get(), started = std::move(started),
                                   on_exit = std::move(on_exit)]() mutable {
    const pid_t child = spawn(command, file);
    self->process_ = std::max(child, 0);
    self->alive_ = child > 0;
    started.set_value(child);
    if (child > 0) self->watch(child, on_exit);
  });
  const pid_t child = process.get();
  close(file);
  if (child < 0) return Status::error("cannot start {}: {}", command[0], error_text(-child));
  return session;
}

Session::~Session() {
  kill();
  if (monitor_.joinable()) monitor_.join();
  munmap(channel_, kChannelBytes);
}

void Session::watch(pid_t process, const OnExit& on_exit) {
  siginfo_t end{};
  while (waitid(P_PID, process, &end, WEXITED | WNOWAIT) != 0 && errno == EINTR) continue;
  {
    const std::scoped_lock lock(process_mutex_);
    process_ = 0;
    waitpid(process, nullptr, WNOHANG);
  }
  on_exit(*this, violation_of(channel_->report, end));
  alive_ = false;
  ring_doorbell(channel_->host_doorbell);
}

void Session::kill() {
  {
    const std::scoped_lock lock(process_mutex_);
    if (process_ != 0) ::kill(process_, SIGKILL);
  }
  await(units::os::kForever, [] { return false; });
}

int Session::await(uint64_t deadline_us, const std::function<bool()>& ready) {
  for (;;) {
    const uint32_t ring = load(channel_->host_doorbell);
    const bool was_alive = alive_;
    if (ready()) return 0;
    if (!was_alive) return kInterrupted;
    const uint64_t now = units::os::now_us();
    if (now >= deadline_us) return kExpired;
    units::os::wait(&channel_->host_doorbell, ring,
                    deadline_us == units::os::kForever ? deadline_us : deadline_us - now);
  }
}

}  // namespace hexatile::sim
