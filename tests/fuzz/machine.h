#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "device/executor.h"
#include "fuzz/input.h"

namespace hexatile::fuzz {

// Runs validated programs so that AddressSanitizer sees every stray access: each buffer is exactly as long as
// its tensors, and scratch and workspace are only as large as the footprints claim.
class Machine {
 public:
  Machine();
  ~Machine();

  // Whether the program is small enough to run in a moment, on a target that the CPU can play.
  static bool can_run(const Setup& setup, const wire::Program& program, std::span<const wire::Memory> sizes);
  // Returns how many commands succeeded. Aborts if a buffer that holds no output changes.
  uint32_t run(const Setup& setup, const wire::Program& program, std::span<const wire::Memory> sizes);

 private:
  std::span<const std::byte> contents(const Setup& setup, Type type, uint32_t bytes, uint32_t buffer) const;
  void fill(const Setup& setup, const wire::Tensor& tensor, const wire::Memory& memory) const;
  wire::Outcome execute(const Setup& setup, const wire::Program& program,
                        std::span<const wire::Memory> buffers);

  std::vector<uint32_t> noise_, floats_, halves_, masks_;  // what buffers are filled from
  std::byte* scratch_;
  std::byte* workspace_;
  device::WorkQueue one_thread_, three_threads_;
  std::array<device::Worker, 3> workers_;
  device::Context context_;
  std::vector<std::span<std::byte>> scratch_claims_;  // each command's values and scratchpad
};

}  // namespace hexatile::fuzz
