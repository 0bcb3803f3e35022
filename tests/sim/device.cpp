#include "device.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <utility>

namespace hexatile::test {
namespace {

bool install_libraries() {
  const std::filesystem::path truncated = HEXATILE_SCENARIOS "/truncated.so";
  copy_file(HEXATILE_SCENARIOS "/v73.so", truncated, std::filesystem::copy_options::overwrite_existing);
  resize_file(truncated, 4096);
  unsetenv("DSP_LIBRARY_PATH");
  return setenv("ADSP_LIBRARY_PATH", "/no/such/folder;" HEXATILE_SCENARIOS, 1) == 0;
}

}  // namespace

Device::Device(DeviceOptions options) : options_(std::move(options)) {
  static const bool installed = install_libraries();
  EXPECT_TRUE(installed);
  hexatile_sim_reset();
  const sim::Config config{options_.chip.c_str(), options_.faults.c_str(),
                           options_.emulated ? sim::Engine::kEmulator : sim::Engine::kNative,
                           options_.emulated ? nullptr : HEXATILE_SCENARIOS "/scenarios-native"};
  EXPECT_STREQ(hexatile_sim_configure(&config), nullptr);
  words = static_cast<uint32_t*>(rpcmem_alloc(25, 1, kBufferBytes));
  open_error = open();
}

Device::~Device() {
  close();
  rpcmem_free(words);
}

int Device::open() {
  std::array<int, 2> allow{kDomain, options_.allow_unsigned ? 1 : 0};
  remote_session_control(2, allow.data(), sizeof(allow));
  const std::string uri =
      "file:///" + options_.library + "?hexatile_skel_handle_invoke&_modver=1.0&_dom=cdsp";
  const int error = remote_handle64_open(uri.c_str(), &handle);
  return error != 0 ? error : fastrpc_mmap(kDomain, rpcmem_to_fd(words), words, 0, kBufferBytes, 3);
}

void Device::close() {
  if (handle != 0) EXPECT_EQ(remote_handle64_close(std::exchange(handle, 0)), 0);
}

int Device::invoke(const std::string& scenario, bool broken, uint64_t argument, uint32_t& output) const {
  Request request{.fd = rpcmem_to_fd(words), .broken = broken ? 1U : 0U, .argument = argument};
  scenario.copy(request.scenario.data(), request.scenario.size() - 1);
  std::array<RemoteArgument, 2> arguments{{{&request, sizeof(request)}, {&output, sizeof(output)}}};
  return remote_handle64_invoke(handle, kRequestScalars, arguments.data());
}

std::string violation() {
  const char* rule = hexatile_sim_violation();
  return rule != nullptr ? rule : "";
}

sim::Statistics statistics() {
  sim::Statistics counts{};
  hexatile_sim_census(&counts);
  return counts;
}

}  // namespace hexatile::test
