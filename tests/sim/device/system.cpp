#include "platform/hexagon/probes.h"
#include "platform/hvx.h"
#include "scenario.h"

namespace hexatile::test {
namespace {

using namespace platform;

uint32_t vector_unlocked(Context& c) {
  if (!c.broken) acquire_vector_unit();
  hvx::store(c.vtcm, hvx::load(c.vtcm + 128));
  return 0;
}

uint32_t vector_misaligned(Context& c) {
  acquire_vector_unit();
  hvx::store(c.vtcm, hvx::load(c.vtcm + (c.broken ? 64 : 128)));
  return 0;
}

uint32_t exit_with_vector_lock(Context& c) {
  Thread thread{[](void* context) {
                  acquire_vector_unit();
                  if (!static_cast<Context*>(context)->broken) release_vector_unit();
                },
                &c};
  start_thread(thread, "worker");
  join_thread(thread);
  return 0;
}

[[gnu::noinline]] uint32_t descend(uint32_t depth) {
  std::array<volatile uint32_t, 256> frame;
  frame[depth % frame.size()] = depth;
  return depth == 0 ? 0 : descend(depth - 1) + frame[depth % frame.size()];
}

// The argument is a depth in KiB.
uint32_t deep_stack(Context& c) { return descend(c.broken ? static_cast<uint32_t>(c.argument) : 8); }

uint32_t second_power_client(Context& c) { return vote(2) + vote(3, c.broken); }

uint32_t no_clock_vote(Context& c) {
  if (c.broken) vote(2);
  hexatile_probe_batch();
  return 0;
}

uint32_t missing_import(Context& c) {
  return c.broken || HEXATILE_HAS_IMPORT(qurt_hvx_get_units) ? qurt_hvx_get_units() : 0;
}

uint32_t power_request(Context& c) { return vote(static_cast<uint8_t>(c.argument)); }

// Word 0 of the buffer is flushed, and word 0 of its next line is left dirty, before each command ends.
uint32_t batch(Context& c) {
  hexatile_probe_batch();
  for (uint32_t command = 1; command <= c.argument; ++command) {
    poke(c.buffer, command);
    flush(c.buffer, 4);
    poke(c.buffer + 128, command);
    hexatile_probe_command();
  }
  flush_all();
  return 0;
}

// Returns the order in which four threads' transfers complete, a hexadecimal digit for each.
uint32_t completion_order(Context& c) {
  static uint32_t order;
  static Context* context;
  context = &c;
  std::array<Thread, 4> threads;
  for (uintptr_t i = 0; i < threads.size(); ++i) {
    threads[i] = {[](void* number) {
                    const auto index = reinterpret_cast<uintptr_t>(number);
                    for (int turn = 0; turn < 2; ++turn) {
                      copy({context->vtcm + 128 * index, context->buffer, 128});
                      order = order << 4 | index;
                      relax();
                    }
                  },
                  reinterpret_cast<void*>(i)};
    start_thread(threads[i], "worker");
  }
  for (Thread& thread : threads) join_thread(thread);
  return order;
}

uint32_t spin(Context& c) {
  for (const uint64_t end = now_us() + c.argument; now_us() < end;) relax();
  return 0;
}

// Imports the queue that the argument names, and adds one packet's word to the buffer's first.
uint32_t echo(Context& c) {
  void* queue = nullptr;
  if (const int error = dspqueue_import(c.argument, nullptr, nullptr, nullptr, &queue)) return error;
  QueueBuffer buffer{};
  uint32_t flags = 0, buffers = 0, bytes = 0, word = 0;
  auto* message = reinterpret_cast<uint8_t*>(&word);
  if (const int error = dspqueue_read(queue, &flags, 1, &buffers, &buffer, 4, &bytes, message, 20'000))
    return error + dspqueue_close(queue);
  word += peek(c.buffer);
  poke(c.buffer, word);
  return dspqueue_write(queue, 0, 1, &buffer, 4, message, 0) + dspqueue_close(queue);
}

constexpr std::array kScenarios{SCENARIO(vector_unlocked),
                                SCENARIO(vector_misaligned),
                                SCENARIO(exit_with_vector_lock),
                                SCENARIO(deep_stack),
                                SCENARIO(second_power_client),
                                SCENARIO(no_clock_vote),
                                SCENARIO(missing_import),
                                SCENARIO(power_request),
                                SCENARIO(batch),
                                SCENARIO(completion_order),
                                SCENARIO(spin),
                                SCENARIO(echo)};

}  // namespace

std::span<const Scenario> system_scenarios() { return kScenarios; }

}  // namespace hexatile::test
