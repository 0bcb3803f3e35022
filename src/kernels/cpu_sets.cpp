#include <vector>

#include "kernels/kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__) && defined(_WIN32)
#include <windows.h>
#endif

// This file is baseline code: it runs before anything is known about the CPU.
namespace hexatile::kernels {

#define HEXATILE_KERNEL_SET(isa)                                                                           \
  namespace isa {                                                                                          \
  extern const RowKernels kRowKernels;                                                                     \
  extern const MatmulKernels kMatmulKernels;                                                               \
  extern const AttentionKernels kAttentionKernels;                                                         \
  extern const RecurrentKernels kRecurrentKernels;                                                         \
  constexpr Kernels kSet = {#isa,   &kRowKernels, &kMatmulKernels, &kAttentionKernels, &kRecurrentKernels, \
                            nullptr};                                                                      \
  }

HEXATILE_KERNEL_SET(portable)
#if defined(__x86_64__)
HEXATILE_KERNEL_SET(avx2)
HEXATILE_KERNEL_SET(avx512)
#elif defined(__aarch64__)
HEXATILE_KERNEL_SET(dotprod)
HEXATILE_KERNEL_SET(i8mm)
#endif

namespace {

using Sets = std::vector<const Kernels*>;

#if defined(__x86_64__)
constexpr bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

Sets vector_sets() {
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return {};
  // The system must also save the wide registers when it switches threads.
  constexpr unsigned kYmmState = 0x06;
  constexpr unsigned kZmmState = 0xE6;
  unsigned saved = 0;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!has_all(saved, kYmmState) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2))
    return {};
  if (has_all(saved, kZmmState) && has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) &&
      has_all(c, bit_AVX512VNNI)) {
    return {&avx512::kSet, &avx2::kSet};
  }
  return {&avx2::kSet};
}
#elif defined(__aarch64__)
#if defined(__linux__)
// Older C libraries lack the names HWCAP_ASIMDDP, HWCAP_ASIMDHP and HWCAP2_I8MM. The kernels also use FP16
// arithmetic, which every core that has dot products and runs Windows or macOS has too.
bool has_dotprod() {
  constexpr unsigned long kBoth = 1UL << 20 | 1UL << 10;
  return (getauxval(AT_HWCAP) & kBoth) == kBoth;
}
bool has_i8mm() { return (getauxval(AT_HWCAP2) & (1UL << 13)) != 0; }
#elif defined(__APPLE__)
bool has_feature(const char* name) {
  int value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
}
bool has_dotprod() { return has_feature("hw.optional.arm.FEAT_DotProd"); }
bool has_i8mm() { return has_feature("hw.optional.arm.FEAT_I8MM"); }
#elif defined(_WIN32)
bool has_dotprod() { return IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE) != 0; }
// Windows copies ID_AA64ISAR1_EL1 to the registry; bits 52 to 55 are its I8MM field.
bool has_i8mm() {
  ULONGLONG features = 0;
  DWORD size = sizeof(features);
  return RegGetValueA(HKEY_LOCAL_MACHINE, R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)", "CP 4031",
                      RRF_RT_REG_QWORD, nullptr, &features, &size) == ERROR_SUCCESS &&
         ((features >> 52) & 0xF) != 0;
}
#else
bool has_dotprod() { return false; }
bool has_i8mm() { return false; }
#endif

Sets vector_sets() {
  if (!has_dotprod()) return {};
  if (has_i8mm()) return {&i8mm::kSet, &dotprod::kSet};
  return {&dotprod::kSet};
}
#else
Sets vector_sets() { return {}; }
#endif

}  // namespace

std::span<const Kernels* const> cpu_kernel_sets() {
  static const Sets sets = [] {
    Sets found = vector_sets();
    found.push_back(&portable::kSet);
    return found;
  }();
  return sets;
}

}  // namespace hexatile::kernels
