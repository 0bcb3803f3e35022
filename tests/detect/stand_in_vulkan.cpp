// A Vulkan loader with a software renderer and the GPU that STAND_IN_VULKAN names.
#include <vulkan/vulkan_core.h>

#include <array>
#include <cstdlib>
#include <string_view>

namespace {

std::array<VkPhysicalDeviceProperties, 2> devices{};

std::string_view mode() {
  const char* text = std::getenv("STAND_IN_VULKAN");
  return text != nullptr ? text : "";
}

}  // namespace

VkResult vkCreateInstance(const VkInstanceCreateInfo* request, const VkAllocationCallbacks*, VkInstance*) {
  if (mode() == "crash") __builtin_trap();
  const bool is_right = request->sType == VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO &&
                        request->pApplicationInfo->sType == VK_STRUCTURE_TYPE_APPLICATION_INFO &&
                        request->pApplicationInfo->apiVersion == VK_API_VERSION_1_2 &&
                        request->enabledLayerCount == 0 && request->enabledExtensionCount == 0;
  return is_right ? VK_SUCCESS : VK_ERROR_INITIALIZATION_FAILED;
}

VkResult vkEnumeratePhysicalDevices(VkInstance, uint32_t* count, VkPhysicalDevice* handles) {
  devices[0] = {.apiVersion = VK_API_VERSION_1_3, .deviceType = VK_PHYSICAL_DEVICE_TYPE_CPU};
  devices[1] = {.apiVersion = mode() == "old" ? VK_API_VERSION_1_1 : VK_API_VERSION_1_3,
                .vendorID = 0x5143,
                .deviceType = mode() == "discrete" ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                                                   : VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
                .deviceName = "a stand-in GPU"};
  *count = mode().empty() ? 1 : 2;
  for (uint32_t i = 0; i < *count; ++i) handles[i] = reinterpret_cast<VkPhysicalDevice>(&devices[i]);
  return VK_SUCCESS;
}

void vkGetPhysicalDeviceProperties(VkPhysicalDevice handle, VkPhysicalDeviceProperties* properties) {
  *properties = *reinterpret_cast<VkPhysicalDeviceProperties*>(handle);
}

void vkGetPhysicalDeviceMemoryProperties(VkPhysicalDevice, VkPhysicalDeviceMemoryProperties* memory) {
  *memory = {.memoryHeapCount = 2,
             .memoryHeaps = {{16ULL << 30, 0}, {6ULL << 30, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}};
}
