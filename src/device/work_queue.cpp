#include "device/work_queue.h"

namespace hexatile::device {
namespace {

enum ThreadState : uint32_t { kStarting, kServing, kRefused };

}  // namespace

uint32_t WorkQueue::Signal::await_change(uint32_t from) {
  for (uint32_t spins = platform::spin_limit();;) {
    const uint32_t now = __atomic_load_n(&value, __ATOMIC_ACQUIRE);
    if (now != from) return now;
    if (spins != 0) {
      --spins;
      platform::relax();
      continue;
    }
    __atomic_add_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
    platform::wait_while_equal(&value, from);
    __atomic_sub_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
  }
}

void WorkQueue::Signal::advance() {
  __atomic_add_fetch(&value, 1, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&sleepers, __ATOMIC_SEQ_CST) != 0) platform::wake_all(&value);
}

void WorkQueue::serve(void* argument) {
  Thread& self = *static_cast<Thread*>(argument);
  WorkQueue& queue = *self.queue;
  uint32_t seen = __atomic_load_n(&queue.started_.value, __ATOMIC_ACQUIRE);
  const bool usable = platform::acquire_vector_unit();
  self.state = usable ? kServing : kRefused;
  queue.finished_.advance();
  if (!usable) return;
  for (;;) {
    seen = queue.started_.await_change(seen);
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
    const uint32_t before = __atomic_load_n(&finished_.value, __ATOMIC_ACQUIRE);
    if (!platform::start_thread(worker.thread, "hexatile-work")) break;
    finished_.await_change(before);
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
  uint32_t finished = __atomic_load_n(&finished_.value, __ATOMIC_ACQUIRE);
  const uint32_t goal = finished + count_ - 1;
  started_.advance();
  task(argument, 0);
  while (finished != goal) finished = finished_.await_change(finished);
}

}  // namespace hexatile::device
