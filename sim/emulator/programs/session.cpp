// hexatile-sim-emulator LIBRARY [TRACE]: a simulated session that runs a DSP library as it ships. It
// translates between the library's 32-bit calling convention and the firmware stand-in's.
#include <cstdio>
#include <cstring>
#include <map>

#include "sim/clock/clock.h"
#include "sim/clock/trace.h"
#include "sim/emulator/interpreter.h"
#include "sim/emulator/program.h"
#include "sim/firmware/firmware.h"
#include "sim/units/threads.h"

namespace hexatile::sim::emulator {
namespace {

using namespace platform;
using namespace units;

constexpr uint32_t kRegisterArguments = 6;
constexpr const char* kEntryPoint = "hexatile_skel_handle_invoke";

template <class T = uint32_t>
T& guest(uint32_t address) {
  return *reinterpret_cast<T*>(pointer_to(address));
}

uint32_t argument(const Cpu& cpu, size_t index) {
  return index < kRegisterArguments ? cpu.scalars[index]
                                    : guest(cpu.scalars[kStackPointer] + 4 * (index - kRegisterArguments));
}

// Every parameter is one word, whatever its width on the host.
template <class T>
T parameter(const Cpu& cpu, size_t index) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(pointer_to(argument(cpu, index)));
  } else {
    return static_cast<T>(argument(cpu, index));
  }
}

template <class Result, class... Parameters>
void forward(Cpu& cpu, Result (*function)(Parameters...)) {
  clock::now += clock::kFirmwareCallCycles;
  [&]<size_t... Index>(std::index_sequence<Index...>) {
    if constexpr (std::is_void_v<Result>) {
      function(parameter<Parameters>(cpu, Index)...);
    } else {
      const auto result = (uint64_t)function(parameter<Parameters>(cpu, Index)...);
      cpu.scalars[0] = static_cast<uint32_t>(result);
      cpu.scalars[1] = static_cast<uint32_t>(result >> 32);
    }
  }(std::index_sequence_for<Parameters...>());
}

template <auto kFunction>
void thunk(Cpu& cpu) {
  forward(cpu, kFunction);
}

// A guest function and its argument, which the firmware carries as one pointer.
void* closure(uint32_t function, uint32_t context) { return pointer_to(uint64_t{function} << 32 | context); }
uint32_t function_of(const void* closure) { return address_of(closure) >> 32; }
uint32_t context_of(const void* closure) { return static_cast<uint32_t>(address_of(closure)); }

// The firmware's own threads get a guest stack when they first call the library.
void use_firmware_stack() {
  static std::array<uint32_t, kMaxThreads> stacks;
  constexpr uint32_t kMaxStackBytes = 8 * kMiB;
  uint32_t& stack = stacks[running().index];
  if (stack == 0) {
    stack = address_of(os::reserve(kMaxStackBytes));
    if (stack == 0 || !os::commit(pointer_to(stack), kMaxStackBytes))
      fail("the simulator has no room for a stack");
  }
  use_stack(stack, std::min(running().declared_stack_bytes, kMaxStackBytes));
}

int create_thread(uint32_t* id, uint32_t attributes, uint32_t entry, uint32_t context) {
  constexpr uint32_t kStackOffset = 28;
  QurtThreadAttributes widened;
  std::memcpy(static_cast<void*>(&widened), pointer_to(attributes), kStackOffset);
  widened.stack = pointer_to(guest(attributes + kStackOffset));
  const auto enter = [](void* start) {
    use_stack(address_of(firmware::declared_stack()), running().declared_stack_bytes);
    call(function_of(start), {context_of(start)});
  };
  return qurt_thread_create(id, &widened, enter, closure(entry, context));
}

int get_vtcm(ResourceAttributes* attributes, uint32_t* address, uint32_t* bytes) {
  void* vtcm = nullptr;
  const int result = compute_resource_attr_get_vtcm_ptr_v2(attributes, &vtcm, bytes);
  *address = address_of(vtcm);
  return result;
}

int set_release_callback(ResourceAttributes* attributes, uint32_t function, uint32_t context) {
  const auto callback = [](uint32_t id, void* target) {
    return static_cast<int>(call(function_of(target), {id, context_of(target)}));
  };
  return compute_resource_attr_set_release_callback(attributes, callback, closure(function, context));
}

int import_queue(uint32_t id_low, uint32_t id_high, uint32_t on_packet, uint32_t /*on_error*/,
                 uint32_t context, uint32_t* handle) {
  const QueueCallback callback = [](void* queue, int error, void* target) {
    use_firmware_stack();
    call(function_of(target), {context_of(queue), static_cast<uint32_t>(error), context_of(target)});
  };
  void* queue = nullptr;
  const int result = dspqueue_import(uint64_t{id_high} << 32 | id_low, on_packet != 0 ? callback : nullptr,
                                     nullptr, closure(on_packet, context), &queue);
  if (result == 0) *handle = address_of(queue);
  return result;
}

void sleep_for(uint32_t low, uint32_t high) { qurt_sleep(uint64_t{high} << 32 | low); }
void discard_log() { HAP_debug_v2(0, "", 0, "%s", ""); }

uint32_t resolve(const std::string& name) {
#define HEXATILE_IMPORT(function) \
  {                               \
    #function, thunk<function>    \
  }
  static const std::map<std::string, HostFunction> kImports{
      {"qurt_thread_create", thunk<create_thread>},
      {"qurt_sleep", thunk<sleep_for>},
      {"compute_resource_attr_get_vtcm_ptr_v2", thunk<get_vtcm>},
      {"compute_resource_attr_set_release_callback", thunk<set_release_callback>},
      {"dspqueue_import", thunk<import_queue>},
      {"HAP_debug_v2", thunk<discard_log>},
      HEXATILE_IMPORT(qurt_thread_join),
      HEXATILE_IMPORT(qurt_thread_exit),
      HEXATILE_IMPORT(qurt_futex_wait),
      HEXATILE_IMPORT(qurt_futex_wake),
      HEXATILE_IMPORT(qurt_hvx_lock),
      HEXATILE_IMPORT(qurt_hvx_unlock),
      HEXATILE_IMPORT(qurt_hvx_get_units),
      HEXATILE_IMPORT(qurt_mem_cache_clean),
      HEXATILE_IMPORT(compute_resource_attr_init),
      HEXATILE_IMPORT(compute_resource_attr_set_vtcm_param_v2),
      HEXATILE_IMPORT(compute_resource_attr_set_hmx_param),
      HEXATILE_IMPORT(compute_resource_attr_set_cache_mode),
      HEXATILE_IMPORT(compute_resource_attr_set_serialize),
      HEXATILE_IMPORT(compute_resource_acquire),
      HEXATILE_IMPORT(compute_resource_release),
      HEXATILE_IMPORT(compute_resource_acquire_cached),
      HEXATILE_IMPORT(compute_resource_release_cached),
      HEXATILE_IMPORT(compute_resource_update_priority),
      HEXATILE_IMPORT(compute_resource_query_VTCM),
      HEXATILE_IMPORT(compute_resource_hmx_lock),
      HEXATILE_IMPORT(compute_resource_hmx_unlock),
      HEXATILE_IMPORT(HAP_power_set),
      HEXATILE_IMPORT(sysmon_set_dcvs_v3_protected_bus_corners),
      HEXATILE_IMPORT(sysmon_set_ddr_perf_mode),
      HEXATILE_IMPORT(HAP_mmap),
      HEXATILE_IMPORT(HAP_munmap),
      HEXATILE_IMPORT(HAP_mmap2),
      HEXATILE_IMPORT(HAP_munmap2),
      HEXATILE_IMPORT(HAP_perf_get_time_us),
      HEXATILE_IMPORT(dspqueue_close),
      HEXATILE_IMPORT(dspqueue_read),
      HEXATILE_IMPORT(dspqueue_read_noblock),
      HEXATILE_IMPORT(dspqueue_write),
  };
#undef HEXATILE_IMPORT
  const auto found = kImports.find(name);
  return found != kImports.end() && firmware_has(name.c_str()) ? bind(found->second) : 0;
}

const char* library_path = nullptr;
const char* trace_path = nullptr;

// The driver loads a library when its first handle opens.
bool load() {
  if (const std::string problem = program().load_library(library_path, resolve); !problem.empty()) {
    std::fprintf(stderr, "hexatile: the simulated DSP cannot load %s: %s\n", library_path, problem.c_str());
    return false;
  }
  start(kChips[setup.chip]);
  const auto watch = [](const char* function, HostFunction hook) {
    if (const uint32_t address = program().address_of(function); address != 0) set_breakpoint(address, hook);
  };
  watch("hexatile_probe_batch", [](Cpu&) {
    // The trace starts with the first batch of model work.
    if (trace_path != nullptr && !clock::trace::is_recording()) {
      trace_functions();
      clock::trace::open(trace_path);
    }
    firmware::begin_batch();
  });
  watch("hexatile_probe_command", [](Cpu&) { firmware::end_command(); });
  firmware::before_answer = [] {
    if (!clock::trace::is_recording()) return;
    trace_functions();
    clock::trace::flush();
  };
  return true;
}

}  // namespace

void trap(Cpu& /*cpu*/, uint32_t cause) { fail("trap0(#{}): a DSP library makes no system calls", {cause}); }

}  // namespace hexatile::sim::emulator

// Passes the firmware's array of remote_arg on the guest stack. An entry is a buffer's address and length, or
// a 64-bit handle.
extern "C" int hexatile_skel_handle_invoke(uint64_t handle, uint32_t scalars, void* untyped) {
  using namespace hexatile::sim;
  using namespace hexatile::sim::emulator;
  static const bool is_loaded = load();
  if (!is_loaded) return kOnDsp + kCannotLoad;
  auto* arguments = static_cast<Argument*>(untyped);
  const uint32_t buffers = buffer_count(scalars);
  use_firmware_stack();
  const uint32_t array = running_cpu().scalars[kStackPointer] -= 8 * (buffers + 1);
  for (uint32_t i = 0; i < buffers; ++i)
    guest<uint64_t>(array + 8 * i) = uint64_t{arguments[i].bytes} << 32 | address_of(arguments[i].data);
  auto& passed_handle = guest<uint64_t>(array + 8 * buffers);
  std::memcpy(&passed_handle, &arguments[buffers], sizeof(passed_handle));
  const uint32_t result =
      call(program().address_of(kEntryPoint),
           {static_cast<uint32_t>(handle), static_cast<uint32_t>(handle >> 32), scalars, array});
  std::memcpy(static_cast<void*>(&arguments[buffers]), &passed_handle, sizeof(passed_handle));
  return static_cast<int>(result);
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  hexatile::sim::emulator::library_path = argv[1];
  hexatile::sim::emulator::trace_path = argv[2];
  return hexatile::sim::firmware::run();
}
