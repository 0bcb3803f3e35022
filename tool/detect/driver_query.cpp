#include "tool/detect/driver_query.h"

#include <algorithm>
#include <span>

#include "fastrpc/driver.h"
#include "fastrpc/system.h"
#include "sim/settings/settings.h"

namespace hexatile::detect {
namespace {

namespace npu = runtime::npu;

void ask_npu(Errand& errand) {
  NpuAnswer& answer = errand.npu;
  const Settings settings{.driver_options =
                              sim::driver_options({errand.simulate.text(), errand.sim_fault.text()})};
  const Result<npu::Driver> driver = npu::load_driver(settings);
  answer.is_installed = driver.status().code() != Status::Code::kNotFound;
  if (!driver.ok()) return answer.load_error.assign(driver.status().message());
  const npu::Capabilities found = npu::query_capabilities(*driver);
  answer.version = found.hexagon_version;
  answer.hvx_units = found.vector_units;
  answer.vtcm_bytes = found.vtcm_bytes;
}

// The little of Vulkan's stable ABI that listing devices takes.
struct VulkanApplication {
  uint32_t type = 0;
  const void* next = nullptr;
  const char* name = "hexatile";
  uint32_t version = 0;
  const char* engine = nullptr;
  uint32_t engine_version = 0;
  uint32_t api_version = 1 << 22 | 2 << 12;
};
struct VulkanInstanceRequest {
  uint32_t type = 1;
  const void* next = nullptr;
  uint32_t flags = 0;
  const VulkanApplication* application = nullptr;
  std::array<uint64_t, 4> no_layers_or_extensions{};
};
struct VulkanDevice {
  uint32_t api_version, driver_version, vendor, id, type;
  std::array<char, 256> name;
  std::array<uint64_t, 256> rest;
};
struct VulkanMemory {
  struct Heap {
    uint64_t bytes;
    uint32_t flags;
  };
  std::array<uint32_t, 65> types;
  uint32_t heap_count;
  std::array<Heap, 16> heaps;
};

void ask_vulkan(VulkanAnswer& answer) {
  const Result<void*> library = npu::system::load_library(kVulkanLibrary);
  if (!library.ok()) return answer.error.assign("not installed");
  const auto find = [&]<class Function>(Function*& entry, const char* name) {
    entry = reinterpret_cast<Function*>(npu::system::find_symbol(*library, name));
    return entry != nullptr;
  };
  int (*create)(const VulkanInstanceRequest*, const void*, void**) = nullptr;
  int (*list)(void*, uint32_t*, void**) = nullptr;
  void (*describe)(void*, VulkanDevice*) = nullptr;
  void (*describe_memory)(void*, VulkanMemory*) = nullptr;
  const VulkanApplication application;
  const VulkanInstanceRequest request{.application = &application};
  void* instance = nullptr;
  std::array<void*, 16> handles{};
  uint32_t count = handles.size();
  if (!find(create, "vkCreateInstance") || !find(list, "vkEnumeratePhysicalDevices") ||
      !find(describe, "vkGetPhysicalDeviceProperties") ||
      !find(describe_memory, "vkGetPhysicalDeviceMemoryProperties") ||
      create(&request, nullptr, &instance) < 0 || list(instance, &count, handles.data()) < 0) {
    return answer.error.assign("it finds no driver that works");
  }
  constexpr uint32_t kDiscrete = 2, kSoftware = 4, kDeviceLocal = 1;
  answer.error.assign("it lists no GPU");
  for (void* handle : std::span(handles).first(count)) {
    VulkanDevice device{};
    describe(handle, &device);
    const bool is_discrete = device.type == kDiscrete;
    if (device.type == kSoftware ||
        std::pair(is_discrete, device.api_version) <= std::pair(answer.is_discrete, answer.api_version)) {
      continue;
    }
    answer = {.vendor = device.vendor, .api_version = device.api_version, .is_discrete = is_discrete};
    answer.device.assign(device.name.data());
    VulkanMemory memory{};
    describe_memory(handle, &memory);
    for (const VulkanMemory::Heap& heap : std::span(memory.heaps).first(memory.heap_count)) {
      if (is_discrete && (heap.flags & kDeviceLocal) != 0) {
        answer.memory_bytes = std::max(answer.memory_bytes, heap.bytes);
      }
    }
  }
}

}  // namespace

void carry_out(Errand& errand) {
  errand.driver == Errand::Driver::kNpu ? ask_npu(errand) : ask_vulkan(errand.vulkan);
  errand.is_done = true;
}

}  // namespace hexatile::detect
