#include "engines.h"

#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/units/hvx/state.h"

namespace hexatile::testing {
namespace {

void run_in_emulator([[maybe_unused]] uint32_t version, [[maybe_unused]] const std::vector<Request>& requests,
                     [[maybe_unused]] std::vector<Response>& responses) {
#ifdef HVX_PROBE
  const int input = memfd_create("requests", 0);
  const int output = memfd_create("responses", 0);
  const size_t request_bytes = requests.size() * sizeof(Request);
  const size_t response_bytes = responses.size() * sizeof(Response);
  ASSERT_EQ(pwrite(input, requests.data(), request_bytes, 0), request_bytes);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  const std::array<const char*, 5> arguments = {EMULATOR, "--chip", version < 79 ? "sm8550" : "sm8750",
                                                HVX_PROBE, nullptr};
  pid_t child = 0;
  ASSERT_EQ(posix_spawn(&child, EMULATOR, &actions, nullptr, const_cast<char**>(arguments.data()), environ),
            0);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(pread(output, responses.data(), response_bytes, 0), response_bytes);
  close(input);
  close(output);
#endif
}

}  // namespace

std::vector<Response> ProbeEngine::run(const std::vector<Request>& requests) const {
  std::vector<Response> responses(requests.size());
  if (probe == nullptr) {
    run_in_emulator(version, requests, responses);
    return responses;
  }
  sim::hvx::set_version(version);
  for (size_t i = 0; i < requests.size(); ++i) {
    responses[i].words.fill(kUntouched);
    probe(requests[i], responses[i]);
  }
  return responses;
}

std::vector<ProbeEngine> simd_engines() {
  std::vector<ProbeEngine> engines = {{"portable", 4, kernels::portable::probe_simd},
                                      {"hvx_v73", 32, kernels::hvx::probe_simd, 73},
                                      {"hvx_v79", 32, kernels::hvx::probe_simd, 79}};
#ifdef HVX_PROBE
  engines.push_back({"emulated_v73", 32, nullptr, 73});
  engines.push_back({"emulated_v79", 32, nullptr, 79});
#endif
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2")) engines.push_back({"avx2", 8, kernels::avx2::probe_simd});
  if (__builtin_cpu_supports("avx512vl")) engines.push_back({"avx512", 16, kernels::avx512::probe_simd});
#endif
  return engines;
}

}  // namespace hexatile::testing
