#include "device.h"

#include <elf.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <utility>

namespace hexatile::test {
namespace {

// Just enough of a DSP library for the loader's checks.
void write_library(const std::string& name, uint32_t version, size_t missing_bytes = 0) {
  struct {
    Elf32_Ehdr header;
    std::array<Elf32_Phdr, 2> segments;
    std::array<char, 8> symbols;
  } image{};
  image.header = {.e_ident = ELFMAG,
                  .e_type = ET_DYN,
                  .e_machine = EM_QDSP6,
                  .e_phoff = sizeof(Elf32_Ehdr),
                  .e_flags = version,
                  .e_phnum = 2};
  image.segments = {{{.p_type = PT_LOAD, .p_filesz = sizeof(image), .p_flags = PF_R | PF_X},
                     {.p_type = PT_LOAD, .p_vaddr = 4096, .p_flags = PF_R | PF_W}}};
  image.symbols = {"\0entry"};
  std::ofstream(HEXATILE_SCENARIOS "/" + name, std::ios::binary)
      .write(reinterpret_cast<const char*>(&image),
             static_cast<std::streamsize>(sizeof(image) - missing_bytes));
}

bool install_libraries() {
  write_library("v73.so", 0x73);
  write_library("v75.so", 0x75);
  write_library("truncated.so", 0x73, 1);
  unsetenv("DSP_LIBRARY_PATH");
  return setenv("ADSP_LIBRARY_PATH", "/no/such/folder;" HEXATILE_SCENARIOS, 1) == 0;
}

}  // namespace

Device::Device(Setting setting) : setting_(std::move(setting)) {
  static const bool installed = install_libraries();
  EXPECT_TRUE(installed);
  hexatile_sim_reset();
  const sim::Config config{
      setting_.chip.c_str(), setting_.faults.c_str(),
      setting_.qemu ? sim::Engine::kQemu : sim::Engine::kNative,
      setting_.qemu ? HEXATILE_SCENARIOS "/scenarios-qemu" : HEXATILE_SCENARIOS "/scenarios-native"};
  EXPECT_STREQ(hexatile_sim_configure(&config), nullptr);
  words = static_cast<uint32_t*>(rpcmem_alloc(25, 1, kBufferBytes));
  open_error = open();
}

Device::~Device() {
  close();
  rpcmem_free(words);
}

int Device::open() {
  std::array<int, 2> allow{kDomain, setting_.allow_unsigned ? 1 : 0};
  remote_session_control(2, allow.data(), sizeof(allow));
  const std::string uri = "file:///" + setting_.library + "?entry&_modver=1.0&_dom=cdsp";
  const int error = remote_handle64_open(uri.c_str(), &handle);
  return error != 0 ? error : fastrpc_mmap(kDomain, rpcmem_to_fd(words), words, 0, kBufferBytes, 3);
}

void Device::close() {
  if (handle != 0) EXPECT_EQ(remote_handle64_close(std::exchange(handle, 0)), 0);
}

int Device::play(const std::string& scenario, bool broken, uint64_t argument) {
  Order order{.fd = rpcmem_to_fd(words), .broken = broken ? 1U : 0U, .argument = argument};
  scenario.copy(order.scenario.data(), order.scenario.size() - 1);
  std::array<RemoteArgument, 2> arguments{{{&order, sizeof(order)}, {&result, sizeof(result)}}};
  return remote_handle64_invoke(handle, kOrderScalars, arguments.data());
}

std::string violation() {
  const char* rule = hexatile_sim_violation();
  return rule != nullptr ? rule : "";
}

sim::Census census() {
  sim::Census counts{};
  hexatile_sim_census(&counts);
  return counts;
}

}  // namespace hexatile::test
