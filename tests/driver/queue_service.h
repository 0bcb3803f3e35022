#pragma once

#include <cstdint>
#include <mutex>

#include "tests/driver/kernel.h"

namespace hexatile::test {

// The firmware's dspqueue_rpc interface, for one queue. It moves packets between the rings that libcdsprpc
// keeps in shared memory and a queue of the simulator's.
class QueueService {
 public:
  int invoke(int domain, const Call& call);
  // Closes the simulator's queue. False while the DSP's library has it imported.
  bool close();

 private:
  int create(int domain, const Call& call);
  int forward_requests();
  int wait_for_response(const Call& call);

  std::mutex mutex_;
  uint32_t* counts_ = nullptr;   // the process's packet and space counts, in shared memory
  std::byte* memory_ = nullptr;  // the queue's header and rings
  uint32_t index_ = 0;           // of the queue, in the counts
  void* queue_ = nullptr;        // the simulator's
  bool is_cancelled_ = false;
};

}  // namespace hexatile::test
