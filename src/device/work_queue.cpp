#include "device/work_queue.h"

namespace hexatile::device {
namespace {

enum ThreadState : uint32_t { kStarting, kServing, kRefused };

}  // namespace

void WorkQueue::serve(void* argument) {
  Thread& self = *static_cast<Thread*>(argument);
  WorkQueue& queue = *self.queue;
  uint32_t seen = queue.started_.value();
  const bool usable = platform::acquire_vector_unit();
  self.state = usable ? kServing : kRefused;
  queue.finished_.advance();
  if (!usable) return;
  for (;;) {
    queue.started_.await(++seen);
    if (queue.task_ == nullptr) break;
    queue.task_(queue.argument_, self.index);
    queue.finished_.advance();
  }
  platform::release_vector_unit();
}

uint32_t WorkQueue::start(uint32_t threads) {
  for (; count_ < threads && count_ < kMaxThreads; ++count_) {
    Thread& worker = threads_[count_];
    worker = {
        .thread = {.entry = serve, .argument = &worker}, .queue = this, .index = count_, .state = kStarting};
    const uint32_t before = finished_.value();
    if (!platform::start_thread(worker.thread, "hexatile-work")) break;
    finished_.await(before + 1);
    if (worker.state == kRefused) {
      platform::join_thread(worker.thread);
      break;
    }
  }
  return count_;
}

void WorkQueue::stop() {
  task_ = nullptr;
  started_.advance();
  for (; count_ > 1; --count_) platform::join_thread(threads_[count_ - 1].thread);
}

void WorkQueue::run(Task task, void* argument) {
  if (count_ == 1) return task(argument, 0);
  task_ = task;
  argument_ = argument;
  const uint32_t goal = finished_.value() + count_ - 1;
  started_.advance();
  task(argument, 0);
  finished_.await(goal);
}

}  // namespace hexatile::device
