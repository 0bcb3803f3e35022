// Queries to the FastRPC and Vulkan drivers. A driver may hang or crash, so each runs in a child process.
#include <vulkan/vulkan_core.h>

#include <array>
#include <map>

#include "base/sizes.h"
#include "fastrpc/driver.h"
#include "os/library.h"
#include "sim/settings/settings.h"
#include "tool/detect/scan.h"
#include "tool/json.h"

namespace hexatile::tool::detect {
namespace {

#ifdef _WIN32
constexpr const char* kVulkanLibrary = "vulkan-1.dll";
#elif defined(__ANDROID__)
constexpr const char* kVulkanLibrary = "libvulkan.so";
#else
constexpr const char* kVulkanLibrary = "libvulkan.so.1";
#endif

const std::map<uint32_t, std::string> kGpuVendors = {
    {0x5143, "qualcomm"}, {0x13B5, "arm"},   {0x1010, "imagination"}, {0x144D, "samsung"},
    {0x1002, "amd"},      {0x8086, "intel"}, {0x10DE, "nvidia"}};

// The arguments are the simulator's chip and faults, which are empty for real hardware.
Json read_npu_capabilities(const os::Arguments& simulator) {
  const auto driver =
      runtime::npu::load_driver({.driver_options = sim::driver_options({simulator.at(0), simulator.at(1)})});
  if (!driver.ok()) {
    return {{"error", driver.status().message()},
            {"installed", driver.status().code() != Status::Code::kNotFound}};
  }
  const runtime::npu::Capabilities found = runtime::npu::query_capabilities(*driver);
  return {{"version", found.hexagon_version}, {"hvx", found.vector_units}, {"vtcm", found.vtcm_bytes}};
}

// Prefers a discrete GPU, and then the newest Vulkan version.
Json read_best_gpu(const os::Arguments& /*arguments*/) {
  const Result<void*> library = os::load_library(kVulkanLibrary);
  if (!library.ok()) return {{"error", "not installed"}};
  const auto create = HEXATILE_FIND_FUNCTION(*library, vkCreateInstance);
  const auto list = HEXATILE_FIND_FUNCTION(*library, vkEnumeratePhysicalDevices);
  const auto get_properties = HEXATILE_FIND_FUNCTION(*library, vkGetPhysicalDeviceProperties);
  const auto get_memory = HEXATILE_FIND_FUNCTION(*library, vkGetPhysicalDeviceMemoryProperties);
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo request{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application};
  VkInstance instance{};
  std::array<VkPhysicalDevice, 16> handles{};
  uint32_t count = handles.size();
  if (!create || !list || !get_properties || !get_memory || create(&request, nullptr, &instance) < 0 ||
      list(instance, &count, handles.data()) < 0) {
    return {{"error", "it finds no working driver"}};
  }
  Json best = {{"error", "it lists no GPU"}};
  std::pair<bool, uint32_t> best_rank;
  for (VkPhysicalDevice handle : std::span(handles).first(count)) {
    VkPhysicalDeviceProperties device{};
    VkPhysicalDeviceMemoryProperties memory{};
    get_properties(handle, &device);
    get_memory(handle, &memory);
    const bool discrete = device.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    const std::pair rank(discrete, device.apiVersion);
    if (device.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU || rank <= best_rank) continue;
    uint64_t bytes = 0;
    for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
      if (discrete && (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) bytes = std::max(bytes, heap.size);
    }
    best_rank = rank;
    best = {{"name", std::string(device.deviceName)},
            {"vendor", device.vendorID},
            {"api", device.apiVersion},
            {"discrete", discrete},
            {"bytes", bytes}};
  }
  return best;
}

const os::ChildJob kNpuJob("npu", reply_with<read_npu_capabilities>);
const os::ChildJob kVulkanJob("vulkan", reply_with<read_best_gpu>);

std::chrono::milliseconds timeout_of(const Settings& settings) {
  return std::chrono::milliseconds(settings.timeout_ms.value_or(kDefaultTimeoutMs));
}

// Empty if the query succeeded.
std::string error_in(const Result<Json>& reply) {
  return reply.ok() ? reply->value("error", "") : reply.status().message();
}

void add_driver_problem(Scan& scan, const Result<Json>& reply) {
  const Platform platform = scan.hardware.platform;
  const Status::Code code = reply.status().code();
  if (code == Status::Code::kTimedOut || code == Status::Code::kCrashed) {
    scan.library_problem = {
        code == Status::Code::kTimedOut ? ProblemCode::kDriverHung : ProblemCode::kDriverCrashed,
        "the FastRPC driver failed: " + error_in(reply),
        "restart the device; if it happens again, update the driver and the DSP's firmware together"};
    scan.has_dsp = true;
  } else if (reply.ok() &&
             (!scan.library_problem || (reply->at("installed") && platform == Platform::kLinux))) {
    scan.library_problem = {
        ProblemCode::kBadLibrary, error_in(reply),
        platform == Platform::kAndroid
            ? "an app must name libcdsprpc.so in <uses-native-library>, and load Hexatile in its own "
              "process; in a shell, keep /vendor/lib64 out of LD_LIBRARY_PATH"
            : "reinstall or update the FastRPC driver, built for this program's architecture"};
    scan.has_dsp = true;
  }
}

}  // namespace

void query_vulkan(Scan& scan, const Settings& settings) {
  const Result<Json> gpu = call(kVulkanJob, {}, timeout_of(settings));
  Vulkan& vulkan = scan.hardware.vulkan = {};
  if (!error_in(gpu).empty()) return scan.add_evidence("vulkan", kVulkanLibrary, error_in(gpu));
  const uint32_t api = gpu->at("api");
  const auto vendor = kGpuVendors.find(gpu->at("vendor").get<uint32_t>());
  vulkan = {.usable = api >= VK_API_VERSION_1_2,
            .device = gpu->at("name"),
            .vendor = vendor != kGpuVendors.end() ? vendor->second : "unknown",
            .version = fmt::format("{}.{}", VK_API_VERSION_MAJOR(api), VK_API_VERSION_MINOR(api)),
            .library = kVulkanLibrary,
            .integrated = !gpu->at("discrete"),
            .memory_bytes = gpu->at("bytes")};
  scan.add_evidence("vulkan", kVulkanLibrary,
                    fmt::format("{}, Vulkan {}{}", vulkan.device, vulkan.version,
                                vulkan.usable ? "" : ", but llama.cpp needs 1.2"));
}

Status query_npu(Scan& scan, const Settings& settings) {
  Npu& npu = scan.hardware.npu;
  const sim::Options simulator = sim::options_of(settings);
  const Result<Json> reply = call(kNpuJob, {simulator.chip, simulator.faults}, timeout_of(settings));
  const char* source = npu.simulated ? "the simulated driver" : "libcdsprpc";
  if (const std::string error = error_in(reply); !error.empty()) {
    if (npu.simulated) return Status::error("the simulator does not start: {}", error);
    scan.add_evidence("driver", source, error);
    add_driver_problem(scan, reply);
    return {};
  }
  scan.library_problem = {};
  if (reply->at("version") == 0) {
    scan.add_evidence("driver", source, "it loads, but does not answer the capability query");
    return {};
  }
  scan.device_problem = {};
  scan.has_dsp = npu.driver_answered = true;
  npu.version = reply->at("version");
  npu.hvx_units = reply->at("hvx");
  npu.vtcm_mib = reply->at("vtcm").get<uint32_t>() / kMiB;
  scan.add_evidence(
      "npu", source,
      fmt::format("v{}, {} HVX units, {} MiB of VTCM", npu.version, npu.hvx_units, npu.vtcm_mib));
  return {};
}

}  // namespace hexatile::tool::detect
