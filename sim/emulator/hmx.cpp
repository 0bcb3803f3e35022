// HMX's instruction words, and the calls of the HMX model that they stand for.
#include "sim/emulator/hmx.h"

#include <array>

#include "sim/emulator/arithmetic.h"
#include "sim/emulator/micro_op.h"
#include "sim/units/hmx_unit.h"
#include "sim/units/machine.h"

namespace hexatile::sim::emulator {
namespace {

namespace unit = units::hmx;
using unit::Activations;
using unit::Output;
using unit::Weights;

struct Encoding {
  u32 base;
  u32 registers;  // Rs is bits 20:16, and Rt bits 12:8
  const char* name;
  const char* modifiers;
  u32 first_version = 68;
};

constexpr std::array kEncodings{
    Encoding{0xA6E00013, 0, "mxclracc", ":hf"},
    Encoding{0xA6E00011, 0, "mxclracc", ""},
    Encoding{0x920003FE, 1, "mxbias", ""},
    Encoding{0x920000E4, 2, "mxactivation", ":hf"},
    Encoding{0x920000E2, 2, "mxactivation", ":hf:deep"},
    Encoding{0x920000EC, 2, "mxactivation", ":ub"},
    Encoding{0x920000ED, 2, "mxactivation", ":ub:cm"},
    Encoding{0x920000E0, 2, "mxactivation", ":ub:deep"},
    Encoding{0x920000E1, 2, "mxactivation", ":ub:deep:cm"},
    Encoding{0x920020EF, 2, "mxweight", ":hf"},
    Encoding{0x920020E0, 2, "mxweight", ":b"},
    Encoding{0x920020E8, 2, "mxweight", ":b:deep"},
    Encoding{0xA6E02004, 2, "mxstore", ":hf"},
    Encoding{0xA6E0200C, 2, "mxstore", ":hf:retain"},
    Encoding{0xA6E00004, 2, "mxstore", ":ub"},
    Encoding{0xA6E00005, 2, "mxstore", ":ub:cm"},
    Encoding{0xA6E01A10, 1, "mxconvert", ":hf", 73},
    Encoding{0xA6E01710, 1, "mxconvert", ":ub", 73},
    Encoding{0xA6E00018, 2, "mxstore", ":cvt", 73},
    Encoding{0xA6E00019, 2, "mxstore", ":cvt:cm", 73},
};

// An activation load and a weight load are one multiply, and must share a packet.
struct {
  Activations activations;
  u64 packet = UINT64_MAX;
} pending;

template <bool kInteger, bool kDeep, bool kChannelMajor>
constexpr auto kLoadActivations = [](Cpu& cpu, u32 address, u32 range) {
  pending = {{address, range, kInteger, kDeep, kChannelMajor}, cpu.packets};
};

template <bool kInteger, bool kDeep>
constexpr auto kLoadWeights = [](Cpu& cpu, u32 address, u32 range) {
  if (std::exchange(pending.packet, UINT64_MAX) != cpu.packets)
    units::fail("an HMX weight load does not follow an activation load in its packet");
  unit::multiply(pending.activations, Weights{address, range, kInteger, kDeep});
};

template <Output kOutput, u32 kControl, bool kChannelMajor>
void convert_and_store(u32 address, u32 mask) {
  unit::convert(kOutput, kControl);
  unit::store_converted(address, mask, kChannelMajor);
}

}  // namespace

std::string hmx_text(uint32_t word, uint32_t version) {
  for (const Encoding& encoding : kEncodings) {
    const u32 fields = std::array<u32, 3>{0, 0x1F0000, 0x1F1F00}[encoding.registers];
    if ((word & ~fields) != encoding.base || version < encoding.first_version) continue;
    std::string text = encoding.name;
    if (encoding.registers >= 1) text += "(r" + std::to_string(word >> 16 & 31);
    if (encoding.registers == 2) text += ",r" + std::to_string(word >> 8 & 31);
    return text + (encoding.registers != 0 ? ")" : "") + encoding.modifiers;
  }
  return {};
}

// clang-format off
void define_hmx_forms() {
  define("mxclracc():hf", [] { unit::clear(false); });
  define("mxclracc()", [] { unit::clear(true); });
  define("mxbias(R)", [](u32 address) { unit::load_bias(address); });
  define("mxactivation(R,R):hf", kLoadActivations<false, false, false>);
  define("mxactivation(R,R):hf:deep", kLoadActivations<false, true, false>);
  define("mxactivation(R,R):ub", kLoadActivations<true, false, false>);
  define("mxactivation(R,R):ub:cm", kLoadActivations<true, false, true>);
  define("mxactivation(R,R):ub:deep", kLoadActivations<true, true, false>);
  define("mxactivation(R,R):ub:deep:cm", kLoadActivations<true, true, true>);
  define("mxweight(R,R):hf", kLoadWeights<false, false>);
  define("mxweight(R,R):b", kLoadWeights<true, false>);
  define("mxweight(R,R):b:deep", kLoadWeights<true, true>);
  define("mxstore(R,R):hf", convert_and_store<Output::kHalf, unit::kKeepSign, false>);
  define("mxstore(R,R):hf:retain", convert_and_store<Output::kHalf, unit::kKeepSign | unit::kKeepAccumulator, false>);
  define("mxstore(R,R):ub", convert_and_store<Output::kByte, 0, false>);
  define("mxstore(R,R):ub:cm", convert_and_store<Output::kByte, 0, true>);
  define("mxconvert(R):hf", [](u32 control) { unit::convert(Output::kHalf, control); });
  define("mxconvert(R):ub", [](u32 control) { unit::convert(Output::kByte, control); });
  define("mxstore(R,R):cvt", [](u32 address, u32 mask) { unit::store_converted(address, mask, false); });
  define("mxstore(R,R):cvt:cm", [](u32 address, u32 mask) { unit::store_converted(address, mask, true); });
}
// clang-format on

}  // namespace hexatile::sim::emulator
