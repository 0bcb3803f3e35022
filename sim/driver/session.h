#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/status.h"
#include "sim/channel.h"

namespace hexatile::sim {

// One simulated DSP process, and the memory shared with it.
class Session {
 public:
  // Runs once the process is gone, before any waiter is woken. `violation` is empty if no rule broke.
  using OnExit = std::function<void(Session&, const std::string& violation)>;

  static Result<std::shared_ptr<Session>> start(std::vector<std::string> command, const units::Setup& setup,
                                                OnExit on_exit);
  explicit Session(Channel* channel) : channel_(channel) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  Channel& channel() const { return *channel_; }
  bool alive() const { return alive_; }
  // Returns once the process is gone and OnExit has run.
  void kill();

  // Waits for ready(), which is checked whenever the DSP signals. Returns 0, kExpired or kInterrupted.
  int await(uint64_t deadline_us, const std::function<bool()>& ready);

 private:
  void watch(pid_t process, const OnExit& on_exit);

  Channel* channel_;
  std::atomic<bool> alive_ = true;
  std::mutex process_mutex_;
  pid_t process_ = 0;  // 0 once it has exited, since the number may be used again
  std::thread monitor_;
};

}  // namespace hexatile::sim
