#include <exception>
#include <memory>
#include <thread>

#include "platform/platform.h"

#ifdef __linux__
#include <pthread.h>
#endif

namespace hexatile::platform {

bool start_thread(Thread& thread, [[maybe_unused]] const char* name) {
  try {
    auto started = std::make_unique<std::thread>(thread.entry, thread.argument);
#ifdef __linux__
    pthread_setname_np(started->native_handle(), name);
#endif
    thread.handle = reinterpret_cast<uintptr_t>(started.release());
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void join_thread(Thread& thread) {
  const std::unique_ptr<std::thread> started(reinterpret_cast<std::thread*>(thread.handle));
  thread.handle = 0;
  if (started) started->join();
}

bool acquire_vector_unit() { return true; }
void release_vector_unit() {}

}  // namespace hexatile::platform
