#include "sim/emulator/disassembler.h"

#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <map>

#include "sim/emulator/hmx.h"
#include "sim/units/machine.h"

namespace hexatile::sim::emulator {
namespace {

constexpr const char* kLibrary = "libLLVM.so.22.1";
constexpr std::array<uint32_t, 7> kVersions{68, 69, 71, 73, 75, 79, 81};
constexpr uint32_t kFirstWithoutIeeeHvx = 79;
constexpr uint32_t kParseBits = 0xC000;
constexpr uint32_t kNop = 0x7F000000;

template <class Function>
Function* llvm_function(const char* name) {
  static void* const library = dlopen(kLibrary, RTLD_LAZY);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) units::fail("the emulator needs LLVM 22 (Debian's libllvm22): {}", {dlerror()});
  return reinterpret_cast<Function*>(function);
}

// A chip newer than LLVM knows gets the newest version.
void* context_for(uint32_t chip_version, const std::string& more_features) {
  static std::map<std::pair<uint32_t, std::string>, void*> contexts;
  void*& context = contexts[{chip_version, more_features}];
  if (context != nullptr) return context;
  for (const std::string part : {"TargetInfo", "TargetMC", "Disassembler"})
    llvm_function<void()>(("LLVMInitializeHexagon" + part).c_str())();
  uint32_t version = kVersions.front();
  for (const uint32_t known : kVersions) version = known <= chip_version ? known : version;
  const std::string number = std::to_string(version);
  const std::string features = "+hvxv" + number + ",+hvx-length128b,+hvx-qfloat" +
                               (version < kFirstWithoutIeeeHvx ? ",+hvx-ieee-fp" : "") + more_features;
  using Create = void*(const char* triple, const char* cpu, const char* features, void*, int, void*, void*);
  context = llvm_function<Create>("LLVMCreateDisasmCPUFeatures")(
      "hexagon", ("hexagonv" + number).c_str(), features.c_str(), nullptr, 0, nullptr, nullptr);
  return context;
}

// A duplex or a compound is two instructions in one word.
void split(std::string_view text, std::vector<std::string>& instructions) {
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\v;"), text.size());
    std::string_view part = text.substr(0, end);
    part.remove_prefix(std::min(part.find_first_not_of(" \t"), part.size()));
    if (!part.empty() && !part.starts_with("immext")) instructions.emplace_back(part);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

std::vector<std::string> decode(std::span<const uint32_t> packet, uint32_t address, uint32_t version,
                                const std::string& more_features) {
  using Disassemble =
      size_t(void* context, uint32_t* bytes, uint64_t size, uint64_t address, char* text, size_t);
  static auto* const next_word = llvm_function<Disassemble>("LLVMDisasmInstruction");
  std::vector<std::string> instructions;
  std::vector<uint32_t> words(packet.begin(), packet.end());
  for (uint32_t& word : words) {
    const std::string hmx = (word & kParseBits) != 0 ? hmx_text(word & ~kParseBits, version) : "";
    if (hmx.empty()) continue;
    instructions.push_back(hmx);
    word = kNop | (word & kParseBits);
  }
  // LLVM decodes the whole packet at its first word, and then hands out a word at a time.
  for (size_t i = 0; i < words.size(); ++i) {
    std::array<char, 256> text{};
    if (next_word(context_for(version, more_features), &words[i], 4 * (words.size() - i), address + 4 * i,
                  text.data(), text.size()) == 0)
      return {};
    if (words[i] == packet[i]) split(text.data(), instructions);
  }
  return instructions;
}

}  // namespace

std::vector<std::string> disassemble(std::span<const uint32_t> packet, uint32_t address, uint32_t version) {
  return decode(packet, address, version, "");
}

std::string describe_packet(std::span<const uint32_t> packet, uint32_t address) {
  std::vector<std::string> instructions = decode(packet, address, kVersions.back(), ",+hvx-ieee-fp,+audio");
  for (const uint32_t word : instructions.empty() ? packet : packet.first(0)) {
    std::array<char, 20> text{};
    std::snprintf(text.data(), text.size(), ".word 0x%08x", word);
    instructions.emplace_back(text.data());
  }
  std::string text;
  for (const std::string& instruction : instructions) text += (text.empty() ? "{ " : "; ") + instruction;
  return text + " }";
}

}  // namespace hexatile::sim::emulator
