#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "dsp/runtime_cases.h"

namespace hexatile::testing {
namespace {

// Returns the guest's output, once it has exited cleanly.
FILE* run_guest() {
  FILE* output = std::tmpfile();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
  const std::array<const char*, 5> arguments = {QEMU, "-cpu", "v67", GUEST, nullptr};
  pid_t guest = 0;
  int status = -1;
  if (posix_spawn(&guest, QEMU, &actions, nullptr, const_cast<char**>(arguments.data()), environ) == 0) {
    waitpid(guest, &status, 0);
  }
  posix_spawn_file_actions_destroy(&actions);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(std::fseek(output, 0, SEEK_SET), 0);
  return output;
}

TEST(HexagonRuntime, AnswersAsTheHostDoes) {
  FILE* guest = run_guest();
  int wrong = 0;
  RuntimeCases([&](const Answer& expected) {
    Answer actual{};
    const bool answered = std::fread(&actual, sizeof(actual), 1, guest) == 1;
    if ((answered && actual.result == expected.result) || ++wrong > 10) return;
    ADD_FAILURE() << std::hex << "routine " << expected.routine << " of " << expected.first << " and "
                  << expected.second << " gave " << actual.result << ", not " << expected.result;
  }).run();
  EXPECT_EQ(wrong, 0);
  std::fclose(guest);
}

}  // namespace
}  // namespace hexatile::testing
