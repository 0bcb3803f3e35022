#include "dsp/runtime_cases.h"
#include "guest/linux.h"

int hexatile::guest::run() {
  std::array<testing::Answer, 256> answers;
  uint32_t count = 0;
  bool written = true;
  const auto flush = [&] {
    written &= write_output(answers.data(), count * sizeof(testing::Answer));
    count = 0;
  };
  testing::RuntimeCases([&](const testing::Answer& answer) {
    answers[count++] = answer;
    if (count == answers.size()) flush();
  }).run();
  flush();
  return written ? 0 : 1;
}
