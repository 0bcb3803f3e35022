#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// Questions for drivers, which may hang or crash. A child process asks them, and answers in memory that it
// shares with its parent, so these are plain bytes.
namespace hexatile::detect {

class ShortText {
 public:
  void assign(std::string_view text) { letters_[text.copy(letters_.data(), letters_.size() - 1)] = '\0'; }
  std::string text() const {
    const std::string_view all(letters_.data(), letters_.size());
    return std::string(all.substr(0, all.find('\0')));
  }

 private:
  std::array<char, 2048> letters_{};
};

struct NpuAnswer {
  bool is_installed = false;
  ShortText load_error;
  uint32_t version = 0;
  uint32_t hvx_units = 0;
  uint32_t vtcm_bytes = 0;
};

// The best GPU that Vulkan lists.
struct VulkanAnswer {
  ShortText error;
  ShortText device;
  uint32_t vendor = 0;
  uint32_t api_version = 0;
  bool is_discrete = false;
  uint64_t memory_bytes = 0;
};

struct Errand {
  enum class Driver : uint8_t { kNpu, kVulkan } driver = Driver::kNpu;
  ShortText simulate;
  ShortText sim_fault;

  NpuAnswer npu;
  VulkanAnswer vulkan;
  bool is_done = false;
};

#ifdef _WIN32
inline constexpr const char* kVulkanLibrary = "vulkan-1.dll";
#elif defined(__ANDROID__)
inline constexpr const char* kVulkanLibrary = "libvulkan.so";
#else
inline constexpr const char* kVulkanLibrary = "libvulkan.so.1";
#endif

// In the child.
void carry_out(Errand& errand);

}  // namespace hexatile::detect
