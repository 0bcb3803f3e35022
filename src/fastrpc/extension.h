#pragma once

#include <cstddef>
#include <cstdint>

// What a library that replaces libcdsprpc exports besides FastRPC's own functions: one function, named
// kExtensionSymbol, that returns an Extension. Every string that it hands out stays valid for good.
namespace hexatile::fastrpc {

inline constexpr const char* kExtensionSymbol = "hexatile_driver_extension";

enum CacheOp : uint32_t { kFlush = 1, kInvalidate = 2 };  // bits

struct Variable {
  const char* name;
  const char* value;
};

struct DriverInfo {
  const char* device_name = "Hexagon NPU";
  const char* detail = nullptr;  // ends the parentheses in the device's description
  const char* chip = nullptr;    // a profile in chips.h, whose rates are then used instead of timing the NPU
  uint32_t timeout_ms = 0;       // the default for Settings::timeout_ms; 0 keeps the usual one
};

// A total that only grows. The runtime adds its growth during each graph of a model to --stats, under this
// name. Opening a session and the self-test are therefore left out.
struct Counter {
  const char* name;
  uint64_t value;
};

struct Extension {
  // sizeof(Extension), to detect a library from another build.
  size_t size = sizeof(Extension);
  // Called first. The library reads its options from the environment, which `overrides` takes precedence
  // over. Returns null, or an error message.
  const char* (*configure)(const Variable* overrides, size_t count, DriverInfo* info) = nullptr;
  // Used instead of dlsym for FastRPC's functions.
  void* (*find_symbol)(const char* name) = nullptr;
  // Used instead of the CPU's cache instructions on driver memory. Takes CacheOp bits.
  void (*maintain_cache)(const void* data, size_t bytes, uint32_t operations) = nullptr;
  // Null, or the message of an error that the runtime must report instead of recovering from.
  const char* (*fatal_error)() = nullptr;
  // Writes the same counters, in the same order, at every call. Returns how many, at most `capacity`.
  size_t (*read_counters)(Counter* counters, size_t capacity) = nullptr;
};

}  // namespace hexatile::fastrpc
