#pragma once

#include <cstdint>

#include "device/skel/service.h"
#include "platform/platform.h"
#include "wire/rpc.h"

namespace hexatile::device::skel {

// The thread that does all of a session's work. FastRPC's own threads have small stacks, are short-lived, and
// own neither a vector unit nor a DMA chain, so they only hand requests to it.
class MainThread {
 public:
  bool is_running() const { return running_; }

  // These are for FastRPC's threads, one call at a time.
  wire::rpc::Started start(const wire::rpc::Start& start);
  void stop();
  // False unless the link is kCalls.
  bool call(const wire::rpc::Request& request, wire::rpc::Reply& reply);

 private:
  // A counter that one thread can wait on until it changes.
  class EventCount {
   public:
    uint32_t count() const { return __atomic_load_n(&count_, __ATOMIC_ACQUIRE); }
    void notify();
    void wait_past(uint32_t from);

   private:
    uint32_t count_ = 0;
  };

  void run();
  wire::rpc::Link import_queue();
  void serve_queue();
  void serve_callbacks();
  void serve_calls();
  bool serve_packet(const wire::rpc::Request& request, uint32_t bytes);
  bool is_stopping() const { return __atomic_load_n(&stopping_, __ATOMIC_ACQUIRE) != 0; }

  Service service_;
  platform::Thread thread_;
  wire::rpc::Start start_;
  wire::rpc::Started started_;
  void* queue_ = nullptr;

  EventCount work_;
  EventCount done_;
  const wire::rpc::Request* call_request_ = nullptr;
  wire::rpc::Reply* call_reply_ = nullptr;
  uint32_t stopping_ = 0;
  bool running_ = false;
};

}  // namespace hexatile::device::skel
