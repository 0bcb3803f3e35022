// A simulated session's process: it serves FastRPC calls through the DSP library's entry point.
#include "sim/firmware/firmware.h"
#include "sim/units/cache.h"
#include "sim/units/crashes.h"
#include "sim/units/hvx/state.h"
#include "sim/units/threads.h"
#include "sim/units/vtcm.h"

extern "C" int hexatile_skel_handle_invoke(uint64_t handle, uint32_t scalars, void* arguments);

namespace hexatile::sim::firmware {
namespace {

using namespace units;

void on_fault(uintptr_t address) {
  if (const Thread* thread = overflowed_at(address)) {
    fail("stack overflow: the stack has {} bytes", {thread->declared_stack_bytes});
  }
  vtcm::reject_overrun("code", address, 1);
  fail_access(address);
}

// The driver maps an argument that lies in one of its buffers, and maintains the cache around the call.
class SharedArgument {
 public:
  // Null if there is no address space for it.
  std::byte* attach(const Call::Buffer& buffer) {
    const BufferEntry& entry = buffer.shared;
    Mapping* mapping = find_mapping_of(entry.fd);
    if (mapping == nullptr || mapping->bytes < buffer.offset + buffer.bytes) {
      mapping = temporary_ =
          map_buffer(entry.fd, buffer.offset + buffer.bytes, entry.buffer_bytes, entry.sharing);
    }
    if (mapping == nullptr) return nullptr;
    range_ = {address_of(mapping->data) + buffer.offset, buffer.bytes};
    maintain();
    return pointer_to(range_.address);
  }

  ~SharedArgument() {
    maintain();
    if (temporary_ != nullptr) unmap_buffer(*temporary_);
  }

 private:
  void maintain() const {
    if (find_mapping(range_.address) == nullptr) return;
    cache::maintain(range_.address, range_.row_bytes, cache::kFlush | cache::kInvalidate);
  }

  Mapping* temporary_ = nullptr;
  Region range_;
};

int invoke(Call& call) {
  std::array<Argument, Call::kMaxBuffers + 1> arguments{};
  std::array<SharedArgument, Call::kMaxBuffers> shared;
  const uint32_t count = buffer_count(call.scalars);
  for (uint32_t i = 0; i < count; ++i) {
    const Call::Buffer& buffer = call.buffers[i];
    arguments[i] = {buffer.shared.fd != 0 ? shared[i].attach(buffer) : &call.copies[buffer.offset],
                    buffer.bytes};
    if (arguments[i].data == nullptr) return kOnDsp + kNoMemory;
  }
  if (call.scalars == kCloseScalars) __builtin_memcpy(arguments.data(), &call.handle, sizeof(call.handle));
  const int result = hexatile_skel_handle_invoke(call.handle, call.scalars, arguments.data());
  if (call.scalars == kOpenScalars) __builtin_memcpy(&call.handle, &arguments[count], sizeof(call.handle));
  return result;
}

void serve_calls(void* slot) {
  Call& call = *static_cast<Call*>(slot);
  for (;;) {
    while (load(call.state) != Call::kPosted) await_host();
    receive_from_host(call.time_ns);
    call.result = invoke(call);
    call.time_ns = answer_host();
    before_answer();
    store(call.state, Call::kAnswered);
    ring_doorbell(channel->host_doorbell);
  }
}

}  // namespace

int run() {
  os::start(on_fault);
  std::byte* memory = os::reserve(kChannelBytes);
  if (memory == nullptr || !os::commit(memory, kChannelBytes, kChannelDescriptor)) return 2;
  channel = reinterpret_cast<Channel*>(memory);
  // The host may have died before this process tied itself to it.
  if (channel->size != sizeof(Channel) || channel->host_process != os::parent()) return 2;
  setup = channel->setup;
  report = &channel->report;
  hvx::set_version(setup.chip_version);
  vtcm::reserve();
  for (Call& call : channel->calls) {
    Thread* server = create_thread("fastrpc", setup.rpc_stack_bytes, serve_calls, &call);
    if (server == nullptr) return 2;
    // Bypass the seeded random choice, or the order of threads would depend on when the host's first call
    // came.
    server->urgent = true;
  }
  run_threads(&channel->dsp_doorbell);
}

Channel* channel = nullptr;

void require_import(const char* name) {
  if (setup.faults.lacks(name)) fail("{} was called, although this firmware lacks it", {name});
}

void begin_batch() {
  require_clock_vote();
  start_host_time();
  crashes::on_batch();
}

void end_command() {
  static uint32_t commands = 0;
  crashes::on_command_end();
  if (setup.faults.vtcm_reclaim != 0 && ++commands % setup.faults.vtcm_reclaim == 0) ask_for_vtcm();
}

}  // namespace hexatile::sim::firmware

bool hexatile::platform::firmware_has(const char* import) { return !sim::units::setup.faults.lacks(import); }
