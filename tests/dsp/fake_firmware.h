#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "platform/hexagon/imports.h"

namespace hexatile::platform {

// Stands under the platform layer, and writes down each call as in "dcinva 1000", with numbers in hex.
class FakeFirmware : public ::testing::Test {
 public:
  FakeFirmware() { current = this; }

  static inline FakeFirmware* current = nullptr;

  std::vector<std::string> calls;
  std::vector<QurtThreadAttributes> threads;
  std::set<std::string> missing_imports;
  uint32_t version = 73;
  int result = 0;  // of every import that can fail
  uint64_t clock_us = 0;
  std::function<uint32_t()> dma_status = [] { return 0; };
};

// An address that the platform layer passes on and never reads.
inline std::byte* address(uintptr_t value) { return reinterpret_cast<std::byte*>(value); }

}  // namespace hexatile::platform
