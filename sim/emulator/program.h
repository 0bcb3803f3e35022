#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "sim/emulator/cpu.h"

namespace hexatile::sim::emulator {

// Host functions get guest addresses from here up, where nothing is mapped.
inline constexpr uint32_t kHostFunctions = 0xFFFF0000;

// A Hexagon ELF file in guest memory, which is the low 4 GiB of this process.
class Program {
 public:
  struct Range {
    uint32_t begin;
    uint32_t bytes;
  };
  struct Function {
    Range range;
    std::string name;
  };

  // The address of an import, or 0 if the firmware lacks it.
  using Resolver = std::function<uint32_t(const std::string& name)>;

  // Each returns an error message, which is empty on success.
  // A static executable goes at the addresses that it names.
  std::string load_executable(const std::string& path);
  // A DSP library is checked, placed, relocated and bound as the DSP's loader would.
  std::string load_library(const std::string& path, const Resolver& resolve);

  bool is_library() const { return is_library_; }
  uint32_t base() const { return base_; }
  uint32_t entry() const { return entry_; }
  bool is_code(uint32_t address) const;

  const std::vector<Function>& functions() const { return functions_; }
  // 0 if there is none.
  uint32_t address_of(const std::string& function) const;
  // Demangled, and without parameters.
  std::string function_at(uint32_t address) const;

 private:
  class File;

  std::string load(const std::string& path, bool is_library, const Resolver& resolve);
  std::string map_segments(const File& file);
  std::string relocate(const File& file, const Resolver& resolve) const;
  void read_functions(const File& file);

  bool is_library_ = false;
  uint32_t base_ = 0;
  uint32_t entry_ = 0;
  std::vector<Range> code_;
  std::vector<Function> functions_;  // by address
};

Program& program();

// What `trap0` does. Each of the emulator's two programs defines it.
void trap(Cpu& cpu, uint32_t cause);

}  // namespace hexatile::sim::emulator
