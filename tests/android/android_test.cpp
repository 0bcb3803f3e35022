#include <gtest/gtest.h>
#include <sched.h>
#include <sys/system_properties.h>

#include <cstring>

#include "fastrpc/driver.h"
#include "platform/native/cores.h"
#include "tool/detect/hardware.h"

namespace {

// Android's linker namespaces: an app can load a vendor library only by its bare name, and a shell only by
// its path. No library has a version in its name.
constexpr const char* kApp = "libcdsprpc.so";
constexpr const char* kShell = "/vendor/lib64/libcdsprpc.so";
std::string_view loadable_name;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void* __real_dlopen(const char* name, int flags);
extern "C" void* __wrap_dlopen(const char* name, int flags) {
  return __real_dlopen(name == loadable_name ? DRIVER : "/no such library", flags);
}

int __system_property_get(const char* name, char* value) {
  return std::snprintf(value, PROP_VALUE_MAX, "%s", std::strcmp(name, "ro.soc.model") == 0 ? "SM8750" : "");
}
// NOLINTEND(bugprone-reserved-identifier)

namespace hexatile {
namespace {

TEST(Android, TheDriverLoadsInAnAppAndInAShell) {
  for (const char* name : {kApp, kShell}) {
    loadable_name = name;
    const auto driver = runtime::npu::load_driver({});
    ASSERT_TRUE(driver.ok()) << name << ": " << driver.status().message();
    EXPECT_EQ(runtime::npu::query_capabilities(*driver).hexagon_version, 79U);
  }
}

TEST(Android, APhoneWithoutTheDriverIsNotTakenForABrokenOne) {
  loadable_name = {};
  EXPECT_EQ(runtime::npu::load_driver({}).status().code(), Status::Code::kNotFound);
}

TEST(Android, DetectionReadsTheSystemPropertiesAndAsksTheDriver) {
  loadable_name = kShell;
  const auto hardware = tool::detect::detect_hardware({.wants_vulkan = false});
  ASSERT_TRUE(hardware.ok());
  EXPECT_EQ(hardware->platform, tool::detect::Platform::kAndroid);
  EXPECT_EQ(hardware->npu.soc, "SM8750");
  EXPECT_TRUE(hardware->npu.usable && hardware->npu.driver_answered);
}

TEST(Android, ACoreIsLeftForTheUserInterface) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  if (CPU_COUNT(&allowed) < 2) GTEST_SKIP() << "needs two cores";
  EXPECT_FALSE(platform::worker_cores().empty());
  EXPECT_LT(std::ssize(platform::worker_cores()), CPU_COUNT(&allowed));
}

}  // namespace
}  // namespace hexatile
