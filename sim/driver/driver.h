#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "chips/chips.h"
#include "sim/control.h"
#include "sim/driver/session.h"
#include "sim/driver/shared_buffer.h"
#include "sim/faults.h"

// The state behind the stand-in driver's functions.
namespace hexatile::sim {

inline constexpr uint32_t kDomainCount = 8;
inline constexpr int kComputeDomain = 3;

// The driver's state for one session number, whether or not that session is open.
struct Domain {
  bool reserved = false;
  bool unsigned_code = false;
  uint32_t rpc_stack_bytes = 16 * kKiB;
  std::shared_ptr<Session> session;  // kept until its last handle is closed, even after a crash
  bool ended = false;
  int64_t unanswered = 0;  // calls and packets
};

struct Handle {
  Domain* domain;
  uint64_t on_dsp;
};

using QueueCallback = void (*)(void* queue, int error, void* context);

struct HostQueue {
  Domain* domain;
  std::shared_ptr<Session> session;
  Queue* shared;
  QueueCallback on_error;
  void* context;
  bool closed = false;
  bool has_noticed_death = false;
  uint32_t blocking_reads = 0;
};

// Hold `mutex` to use it, but never while waiting for a session, or killing or destroying one.
struct Driver {
  std::mutex mutex;

  const Chip* chip = nullptr;
  std::string fault_list;
  Faults faults;
  Engine engine = Engine::kNative;
  std::string program;

  std::array<Domain, kDomainCount> domains;
  std::map<uint64_t, Handle> handles;
  std::map<const void*, std::shared_ptr<HostQueue>> queues;
  std::map<const std::byte*, std::unique_ptr<SharedBuffer>> buffers;
  uint64_t last_id = 0;

  Statistics totals{};   // with the work of sessions that have ended
  uint64_t host_ns = 0;  // the modelled time of the latest answer that the host has read
  bool fault_injected = false;
  const char* violation = nullptr;
  std::set<std::string> texts;

  // Returns a copy that is never freed, to hand to a C caller.
  const char* intern(std::string_view text) { return texts.emplace(text).first->c_str(); }

  uint32_t session_limit() const { return faults.sessions != 0 ? faults.sessions : chip->sessions; }
  uint32_t hvx_units() const { return faults.hvx_units != 0 ? faults.hvx_units : chip->hvx_units.value; }
  uint32_t vtcm_bytes() const {
    return faults.vtcm_kib != 0 ? faults.vtcm_kib * kKiB : chip->vtcm_mib.value * kMiB;
  }
  units::Setup setup_for(const Domain& domain, uint32_t library_version) const;

  bool is_wedged() const;
  // Whether a handle or a queue, which has a handle of its own, keeps the session open.
  bool is_in_use(const Domain& domain) const;

  // Takes an effective domain id. Null if there is none.
  Domain* domain_at(int id);
  // The buffer that holds all of the range, or has that descriptor. Or null.
  SharedBuffer* buffer_at(const void* data, size_t bytes = 1);
  SharedBuffer* buffer_of(int fd);

  // Records a broken rule. Returns the error that the caller gets.
  int report_violation(const std::string& rule);
  // Takes HostCacheOp bits. Returns an error if a rule was broken.
  int maintain(SharedBuffer& buffer, Interval bytes, uint32_t operations);
  void on_answer(Domain& domain);
  void on_session_exit(Domain& domain, Session& session, const std::string& rule);
};

Driver& driver();

// As on real drivers, the id of a further session cannot be derived from its number.
constexpr int effective_domain(uint32_t session) {
  return session == 0 ? kComputeDomain : 1600 + static_cast<int>(session);
}

void add(Counters& total, const Counters& more);

// Call it first in every function in which the real driver waits for the DSP. It never returns if the DSP is
// wedged. Like the real driver, it also makes the calling thread contact the DSP again when that thread
// exits.
void contact_dsp();

// Runs a call on the DSP, and waits for it. `handle` is an input, except that an open sets it.
int call(Domain& domain, const std::shared_ptr<Session>& session, uint64_t& handle, uint32_t scalars,
         const Argument* arguments);

// Ends the domain's session, and forgets its handles, mappings and settings.
void close_domain(Domain& domain);

}  // namespace hexatile::sim

// Declare these functions noexcept: their callers may be C.
#define HEXATILE_EXPORT extern "C" __attribute__((visibility("default")))
