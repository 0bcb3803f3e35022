// What the models compute, and how the driver and its faults behave.
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>
#include <thread>

#include "base/half.h"
#include "chips/chips.h"
#include "device.h"
#include "sim/settings/fault_list.h"

namespace hexatile::test {
namespace {

constexpr std::array kEngines{false, true};
constexpr int kCannotLoad = static_cast<int>(0x80000406);

TEST(Faults, ParseLeniently) {
  const Result<Faults> faults =
      parse_faults(" No-Alloc2, die-after = 3,,open-error=0x72,vtcm=2m,refuse-power=14,no-symbol=x");
  ASSERT_TRUE(faults.ok()) << faults.status().message();
  EXPECT_EQ(faults->die_after, 3U);
  EXPECT_EQ(faults->open_error, 0x72U);
  EXPECT_EQ(faults->vtcm_kib, 2048U);
  EXPECT_EQ(faults->refused_power, 1U << 14);
  EXPECT_TRUE(faults->lacks("rpcmem_alloc2") && faults->lacks("x"));
  EXPECT_FALSE(faults->lacks("rpcmem_alloc") || faults->lacks("xx"));
}

TEST(Faults, ErrorsSayWhatWasExpected) {
  EXPECT_NE(parse_faults("nonsense").status().message().find("silent-queue"), std::string::npos);
  for (const char* wrong :
       {"die-after", "die-after=-1", "no-queue=1", "vtcm=8", "vtcm=1G", "vtcm-page=3M", "hvx-units=0"}) {
    EXPECT_NE(parse_faults(wrong).status().message().find("expected"), std::string::npos) << wrong;
  }
}

TEST(Driver, ReportsEachChip) {
  for (const Chip& chip : kChips) {
    const Device device({.chip = std::string(chip.name)});
    EXPECT_EQ(device.open_error, chip.version >= 73 ? 0 : kCannotLoad) << chip.name;
    std::array<uint32_t, 3> query{kDomain, 6, 0};
    ASSERT_EQ(remote_handle_control(2, query.data(), sizeof(query)), 0);
    EXPECT_EQ((query[2] >> 4 & 15) * 10 + (query[2] & 15), chip.version);
  }
}

TEST(Driver, LoadsOnlyASoundLibraryThatTheChipCanRun) {
  for (const char* library : {"v75.so", "absent.so", "truncated.so"}) {
    EXPECT_EQ(Device({.library = library}).open_error, kCannotLoad) << library;
  }
  EXPECT_EQ(Device({.allow_unsigned = false}).open_error, kCannotLoad);
  EXPECT_EQ(Device({.faults = "open-error=0x43"}).open_error, 0x43);
  EXPECT_EQ(violation(), "");
}

TEST(Driver, HidesSymbolsOnRequest) {
  const Device device({"no-alloc2,no-queue"});
  EXPECT_EQ(hexatile_sim_symbol("rpcmem_alloc2"), nullptr);
  EXPECT_EQ(hexatile_sim_symbol("dspqueue_read"), nullptr);
  EXPECT_EQ(hexatile_sim_symbol("rpcmem_alloc"), &rpcmem_alloc);
}

TEST(Driver, LimitsBuffersAndAddressSpace) {
  for (const bool fits : {false, true}) {
    Device device({fits ? "address-space=512K" : "address-space=508K,buffer-limit=256K"});
    if (!fits) EXPECT_EQ(rpcmem_alloc(25, 1, kBufferBytes + 1), nullptr);
    void* other = rpcmem_alloc(25, 1, kBufferBytes);
    ASSERT_EQ(fastrpc_mmap(kDomain, rpcmem_to_fd(other), other, 0, kBufferBytes, 3), 0);
    ASSERT_EQ(device.run("map_another", false, rpcmem_to_fd(other)), 0);
    EXPECT_EQ(device.result, fits ? 1U : 0U);
    EXPECT_EQ(statistics().dsp_mappings, fits ? 2U : 1U);
    device.close();
    rpcmem_free(other);
  }
  const sim::Statistics left = statistics();
  EXPECT_EQ(
      left.handles + left.processes + left.buffers + left.mappings + left.dsp_mappings + left.violations, 0U);
}

TEST(Driver, MaintainsArgumentsInItsOwnMemory) {
  Device device;
  device.words[0] = 42;
  std::array<RemoteArgument, 2> arguments{{{device.words, 4}, {device.words + 64, 4}}};
  ASSERT_EQ(remote_handle64_invoke(device.handle, kCopyScalars, arguments.data()), 0) << violation();
  EXPECT_EQ(device.words[64], 42U);
}

// Sends 2 to a buffer that holds 40. Returns what the DSP's side of the queue said.
uint32_t use_queue(Device& device) {
  void* queue = nullptr;
  uint64_t id = 0;
  EXPECT_EQ(dspqueue_create(kDomain, 0, 0, 0, nullptr, nullptr, nullptr, &queue), 0);
  EXPECT_EQ(dspqueue_export(queue, &id), 0);
  device.words[0] = 40;
  uint32_t word = 2;
  std::array<uint32_t, 6> buffer{static_cast<uint32_t>(rpcmem_to_fd(device.words)), 4, 0, 0x90};
  EXPECT_EQ(dspqueue_write(queue, 0, 1, buffer.data(), 4, &word, 0), 0);
  EXPECT_EQ(device.run("echo", false, id), 0) << violation();
  EXPECT_EQ(dspqueue_read(queue, nullptr, 1, nullptr, buffer.data(), 4, nullptr, &word, 1000),
            device.result == 0 ? 0 : 0x0C);
  EXPECT_EQ(word, device.result == 0 ? 42U : 2U);
  EXPECT_EQ(device.words[0], device.result == 0 ? 42U : 40U);
  EXPECT_EQ(dspqueue_close(queue), 0);
  return device.result;
}

TEST(Driver, CarriesPacketsUnlessAFaultStopsThem) {
  for (const bool emulated : kEngines) {
    for (const auto& [faults, error] :
         {std::pair{"", 0U}, {"silent-queue", 0x8000040CU}, {"callbacks-only", 0x8000040EU}}) {
      Device device({faults, emulated});
      EXPECT_EQ(use_queue(device), error) << faults;
    }
  }
}

TEST(Power, RefusalsFollowTheChipAndTheFaults) {
  const auto accepts = [](const DeviceOptions& options, uint64_t type) {
    Device device(options);
    return device.run("power_request", false, type) == 0 && device.result == 0;
  };
  EXPECT_FALSE(accepts({}, 14));
  EXPECT_TRUE(accepts({.chip = "sm8650"}, 14));
  EXPECT_TRUE(accepts({"refuse-power=7"}, 2));
  EXPECT_FALSE(accepts({"refuse-power=2"}, 2));
  EXPECT_FALSE(accepts({"refuse-power"}, 2));
}

TEST(Crashes, LoseDirtyLinesAndHappenOnce) {
  Device device({"die-in-command=2"});
  EXPECT_EQ(device.run("batch", false, 5), kProcessDied);
  device.invalidate();
  EXPECT_EQ(device.words[0], 3U);
  EXPECT_EQ(device.words[32], 0U);
  device.close();
  ASSERT_EQ(device.open(), 0);
  EXPECT_EQ(device.run("batch", false, 5), 0);
  EXPECT_EQ(violation(), "");
}

TEST(Crashes, CountBatchesAndMayRepeat) {
  for (const bool emulated : kEngines) {
    Device device({"die-after=1,repeat", emulated});
    for (int session = 0; session < 2; ++session) {
      EXPECT_EQ(device.run("batch", false, 2), 0);
      EXPECT_EQ(device.run("batch", false, 2), kProcessDied);
      device.close();
      ASSERT_EQ(device.open(), 0);
    }
  }
}

TEST(Crashes, AHangEndsOnlyWithAKill) {
  Device device({"hang-after=0"});
  std::thread killer([] {
    while (statistics().flushed_bytes == 0) std::this_thread::yield();
    int domain = kDomain;
    EXPECT_EQ(remote_session_control(6, &domain, sizeof(domain)), 0x14);
    EXPECT_EQ(remote_session_control(9, &domain, sizeof(domain)), 0);
  });
  EXPECT_EQ(device.run("batch", false, 1), kProcessDied);
  killer.join();
  EXPECT_EQ(statistics().processes + statistics().violations, 0U);
}

TEST(Process, DiesWithItsHost) {
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  for (const bool emulated : kEngines) {
    if (fork() == 0) _exit((new Device({.emulated = emulated}))->open_error);
    int host = -1;
    int orphan = -1;
    wait(&host);
    wait(&orphan);
    EXPECT_EQ(std::min(host, orphan), 0);
    EXPECT_EQ(std::max(host, orphan), SIGKILL);
  }
}

TEST(Process, SleepsWhileItsThreadsOnlySpin) {
  const auto sleeps = [] {
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    return usage.ru_nvcsw;
  };
  const long before = sleeps();
  EXPECT_EQ(Device().run("spin", false, 300'000), 0);
  EXPECT_GT(sleeps() - before, 10);
}

TEST(Dma, SeedsGiveDifferentOrdersThatRepeat) {
  const auto order = [](int seed) {
    Device device({"seed=" + std::to_string(seed)});
    EXPECT_EQ(device.run("completion_order"), 0);
    return device.result;
  };
  std::set<uint32_t> orders;
  for (int seed = 0; seed < 12; ++seed) {
    orders.insert(order(seed));
    EXPECT_EQ(order(seed), order(seed));
  }
  EXPECT_GE(orders.size(), 8U);
}

TEST(Dma, MovesRowsWithEitherDescriptor) {
  for (const bool emulated : kEngines) {
    for (const char* library : {"v73.so", "v75.so"}) {
      Device device({"", emulated, "sm8650", library});
      auto* bytes = reinterpret_cast<uint8_t*>(device.words);
      for (uint32_t i = 0; i < kBufferBytes / 2; ++i) bytes[i] = i % 251;
      device.flush();
      ASSERT_EQ(device.run("gather_rows"), 0) << violation();
      device.invalidate();
      for (uint32_t i = 0; i < 30000; ++i)
        ASSERT_EQ(bytes[kBufferBytes / 2 + i], (3 + i / 100 * 333 + i % 100) % 251);
      EXPECT_EQ(statistics().dma_read_bytes, 30000U);
      EXPECT_EQ(statistics().dma_written_bytes, 30000U);
    }
  }
}

struct Column {
  uint32_t low = 0x3C00;
  uint32_t high = 0;
  double (*apply)(double) = [](double x) { return x; };
};

// Small integers, so that every sum is exact and the result must match to the bit.
void expect_product(const DeviceOptions& options, const Column& column, uint64_t control = 0) {
  constexpr uint32_t kDepth = kProductTiles * 32;
  Device device(options);
  auto* halves = reinterpret_cast<uint16_t*>(device.words);
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat
  std::generate_n(halves, kBiasOffset / 2,
                  [&] { return float_to_half(static_cast<float>(random() % 9) - 4); });
  std::fill_n(device.words + kBiasOffset / 4, 32, column.low);
  std::fill_n(device.words + kBiasOffset / 4 + 32, 32, column.high);
  device.flush();
  ASSERT_EQ(device.run("hmx_product", false, control), 0) << violation();
  device.invalidate();
  EXPECT_EQ(statistics().hmx_tile_operations, kProductTiles);
  for (uint32_t m = 0; m < 32; ++m) {
    for (uint32_t n = 0; n < 32; ++n) {
      double sum = 0;
      for (uint32_t k = 0; k < kDepth; ++k) {
        sum += half_to_float(halves[k / 32 * 1024 + 64 * (m / 2) + 2 * (k % 32) + m % 2]) *
               half_to_float(halves[kWeightsOffset / 2 + 64 * (k / 2) + 2 * n + k % 2]);
      }
      ASSERT_EQ(half_to_float(halves[kOutputOffset / 2 + 64 * (m / 2) + 2 * n + m % 2]),
                half_to_float(float_to_half(static_cast<float>(column.apply(sum)))))
          << m << ", " << n;
    }
  }
}

TEST(Hmx, MultipliesInItsLayouts) {
  for (const bool emulated : kEngines) expect_product({.emulated = emulated}, {});
}

TEST(Hmx, AppliesTheBiasBlock) {
  expect_product({}, {0x42003800, 0x40000000, [](double x) { return 0.5 * (x + 2) + 3; }});
  expect_product({}, {0x3C00, 0x100, [](double x) { return std::min(x, 0.0); }});
  expect_product({}, {0x3C00, 0x700, [](double x) { return -std::abs(x); }});
  expect_product({}, {0x3C00, 0x8, [](double x) { return (1 + 0x1p-11) * x; }});
}

TEST(Hmx, SaturatesOrOverflows) {
  expect_product({}, {0x6000, 0, [](double x) { return std::clamp(512 * x, -65504.0, 65504.0); }});
  expect_product({"hmx-infinity"}, {0x6000, 0, [](double x) { return 512 * x; }});
}

TEST(Hmx, TheConvertDropsNegativesWithoutBitOne) {
  expect_product({}, {}, 2);
  expect_product({}, {.apply = [](double x) { return std::max(x, 0.0); }}, 1);
}

}  // namespace
}  // namespace hexatile::test
