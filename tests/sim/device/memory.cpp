#include "platform/hvx.h"
#include "scenario.h"

namespace hexatile::test {
namespace {

using namespace platform;

constexpr uint32_t kBytes = 1024;
constexpr uint32_t kDone = 1U << 31;

uint32_t load(Stage& s) {
  if (!s.broken) invalidate(s.buffer, 4);
  return peek(s.buffer);
}

uint32_t store(Stage& s) {
  poke(s.buffer, static_cast<uint32_t>(s.argument));
  if (!s.broken) flush(s.buffer, 4);
  return 0;
}

uint32_t dma_after_store(Stage& s) {
  store(s);
  copy({s.vtcm, s.buffer, kBytes});
  return peek(s.vtcm);
}

uint32_t dma_after_vector_store(Stage& s) {
  acquire_vector_unit();
  hvx::store_unaligned(s.buffer + 64, hvx::load(s.vtcm));
  release_vector_unit();
  flush(s.buffer, s.broken ? 128 : 256);
  copy({s.vtcm, s.buffer, kBytes});
  return 0;
}

uint32_t dma_after_memcpy(Stage& s) {
  __builtin_memcpy(s.buffer, s.vtcm, kBytes);
  if (!s.broken) flush_all();
  copy({s.vtcm, s.buffer + kBytes / 2, 4});
  return 0;
}

uint32_t dma_over_store(Stage& s) {
  store(s);
  copy({s.buffer, s.vtcm, kBytes});
  return 0;
}

uint32_t cached_dma_after_store(Stage& s) {
  poke(s.buffer, 7);
  copy({.destination = s.vtcm, .source = s.buffer, .row_bytes = kBytes, .cached_source = !s.broken});
  return peek(s.vtcm);
}

uint32_t load_after_dma(Stage& s) {
  s.argument != 0 ? prefetch(s.buffer, kBytes) : static_cast<void>(peek(s.buffer));
  copy({s.buffer, s.vtcm, kBytes});
  return load(s);
}

// Runs `meanwhile` before the transfer is waited for, if the scenario is broken, and otherwise after.
template <class Action>
uint32_t race(Stage& s, const Transfer& transfer, Action&& meanwhile) {
  Descriptor descriptor{};
  start(descriptor, transfer);
  if (!s.broken) dma_wait(descriptor);
  const uint32_t result = meanwhile(descriptor);
  dma_wait(descriptor);
  return result;
}

uint32_t load_during_dma(Stage& s) {
  poke(s.vtcm, 1);
  return race(s, {s.vtcm, s.buffer, kBytes}, [&](Descriptor&) { return peek(s.vtcm); });
}

uint32_t load_from_dram_during_dma(Stage& s) {
  return race(s, {s.buffer, s.vtcm, kBytes}, [&](Descriptor&) { return peek(s.buffer); });
}

uint32_t store_during_dma(Stage& s) {
  return race(s, {s.buffer, s.vtcm, kBytes}, [&](Descriptor&) { return poke(s.vtcm, 1), 0U; });
}

uint32_t release_during_dma(Stage& s) {
  return race(s, {s.vtcm, s.buffer, kBytes},
              [&](Descriptor&) { return compute_resource_release(s.context); });
}

uint32_t unmap_during_dma(Stage& s) {
  return race(s, {s.vtcm, s.buffer, kBytes}, [&](Descriptor&) { return HAP_munmap(s.buffer, kBufferBytes); });
}

uint32_t edit_during_dma(Stage& s) {
  return race(s, {s.vtcm, s.buffer, kBytes}, [](Descriptor& descriptor) { return ++descriptor.words[2]; });
}

uint32_t start_during_dma(Stage& s) {
  return race(s, {s.vtcm, s.buffer, kBytes}, [](Descriptor& descriptor) {
    Descriptor again = descriptor;
    again.words[1] &= ~kDone;
    instructions::release(&again);
    instructions::dmstart(&again);
    return dma_wait(again) ? 0U : 1U;
  });
}

uint32_t two_engines(Stage& s) {
  return race(s, {s.vtcm, s.buffer, kBytes}, [&](Descriptor&) {
    Thread other{[](void* stage) {
                   copy({static_cast<Stage*>(stage)->buffer + kBytes, static_cast<Stage*>(stage)->vtcm, 4});
                 },
                 &s};
    start_thread(other, "other");
    join_thread(other);
    return 0U;
  });
}

// The gaps between a transfer's rows are free to use.
uint32_t load_between_rows(Stage& s) {
  Descriptor descriptor{};
  start(descriptor, {s.vtcm, s.buffer, 32, 4, 64, 32});
  peek(s.vtcm + (s.broken ? 64 : 96));
  return dma_wait(descriptor) ? 0 : 1;
}

// 300 rows of 100 bytes, so that each field of either 2D form matters.
uint32_t gather_rows(Stage& s) {
  copy({s.vtcm, s.buffer + 3, 100, 300, 128, 333});
  copy({s.buffer + kBufferBytes / 2, s.vtcm, 100, 300, 100, 128});
  return 0;
}

uint32_t run_descriptor(const std::array<uint32_t, 8>& words, uint32_t word_offset, bool publish) {
  alignas(16) std::array<uint32_t, 12> memory{};
  __builtin_memcpy(&memory[word_offset], words.data(), sizeof(words));
  if (publish) instructions::release(&memory[word_offset]);
  instructions::dmstart(&memory[word_offset]);
  while (instructions::dmpoll() != instructions::kDmaIdle) continue;
  return 0;
}

std::array<uint32_t, 8> describe(Transfer transfer) {
  Descriptor descriptor{};
  dma_encode(transfer, descriptor);
  return descriptor.words;
}

uint32_t misaligned_descriptor(Stage& s) {
  return run_descriptor(describe({s.vtcm, s.buffer, 4}), s.broken, true);
}
uint32_t unpublished_descriptor(Stage& s) {
  return run_descriptor(describe({s.vtcm, s.buffer, 4}), 0, !s.broken);
}

uint32_t wide_descriptor(Stage& s) {
  auto words = describe({s.vtcm, s.buffer, 32, 2, 64, 64});
  if (s.broken) words[4] = 9;
  return run_descriptor(words, 0, true);
}

// Five rows at the largest stride run off the buffer.
uint32_t zero_stride(Stage& s) {
  auto words = describe({s.vtcm, s.buffer, 32, 5, 64, 64});
  if (s.broken) words[6] &= 0xFFFF0000;
  return run_descriptor(words, 0, true);
}

uint32_t dma_from_static(Stage& s) {
  static std::array<std::byte, 128> table;
  copy({.destination = s.vtcm, .source = table.data(), .row_bytes = 128, .cached_source = !s.broken});
  return 0;
}

uint32_t dma_past_buffer(Stage& s) { return copy({s.vtcm, s.buffer + kBufferBytes - 4, 4 + s.broken}), 0; }
uint32_t dma_past_vtcm(Stage& s) { return copy({s.vtcm + kVtcmBytes - 4, s.buffer, 4 + s.broken}), 0; }
uint32_t load_past_buffer(Stage& s) { return peek(s.buffer + kBufferBytes - (s.broken ? 0 : 4)); }
uint32_t load_past_vtcm(Stage& s) { return peek(s.vtcm + kVtcmBytes - (s.broken ? 0 : 4)); }
uint32_t misaligned_load(Stage& s) { return peek(s.buffer + s.broken); }

uint32_t released_vtcm(Stage& s) {
  if (s.broken) compute_resource_release(s.context);
  return peek(s.vtcm);
}

uint32_t unmapped_buffer(Stage& s) {
  if (s.broken) HAP_munmap(s.buffer, kBufferBytes);
  return peek(s.buffer);
}

uint32_t unmap_after_store(Stage& s) { return store(s) + HAP_munmap(s.buffer, kBufferBytes); }

uint32_t map_another(Stage& s) {
  return HAP_mmap(nullptr, kBufferBytes, kMapRead, 0, static_cast<int>(s.argument), 0) !=
         reinterpret_cast<void*>(-1);
}

constexpr std::array kScenarios{SCENARIO(load),
                                SCENARIO(store),
                                SCENARIO(dma_after_store),
                                SCENARIO(dma_after_vector_store),
                                SCENARIO(dma_after_memcpy),
                                SCENARIO(dma_over_store),
                                SCENARIO(cached_dma_after_store),
                                SCENARIO(load_after_dma),
                                SCENARIO(load_during_dma),
                                SCENARIO(load_from_dram_during_dma),
                                SCENARIO(store_during_dma),
                                SCENARIO(release_during_dma),
                                SCENARIO(unmap_during_dma),
                                SCENARIO(edit_during_dma),
                                SCENARIO(start_during_dma),
                                SCENARIO(two_engines),
                                SCENARIO(load_between_rows),
                                SCENARIO(gather_rows),
                                SCENARIO(misaligned_descriptor),
                                SCENARIO(unpublished_descriptor),
                                SCENARIO(wide_descriptor),
                                SCENARIO(zero_stride),
                                SCENARIO(dma_from_static),
                                SCENARIO(dma_past_buffer),
                                SCENARIO(dma_past_vtcm),
                                SCENARIO(load_past_buffer),
                                SCENARIO(load_past_vtcm),
                                SCENARIO(misaligned_load),
                                SCENARIO(released_vtcm),
                                SCENARIO(unmapped_buffer),
                                SCENARIO(unmap_after_store),
                                SCENARIO(map_another)};

}  // namespace

std::span<const Scenario> memory_scenarios() { return kScenarios; }

}  // namespace hexatile::test
