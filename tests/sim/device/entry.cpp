#include <string.h>  // NOLINT(modernize-deprecated-headers)

#include "scenario.h"

namespace hexatile::test {
namespace {

using namespace platform;

struct Argument {
  void* data;
  size_t bytes;
};

// The buffer stays mapped, and VTCM held, from one order to the next.
Stage stage;

void set_stage(const Order& order) {
  static_cast<Order&>(stage) = order;
  if (stage.buffer != nullptr) return;
  stage.buffer =
      static_cast<std::byte*>(HAP_mmap(nullptr, kBufferBytes, kMapRead | kMapWrite, 0, order.fd, 0));
  ResourceAttributes attributes{};
  compute_resource_attr_init(&attributes);
  compute_resource_attr_set_vtcm_param_v2(&attributes, kVtcmBytes, 0, 0);
  compute_resource_attr_set_hmx_param(&attributes, 1);
  stage.context = compute_resource_acquire(&attributes, 0);
  void* vtcm = nullptr;
  uint32_t bytes = 0;
  compute_resource_attr_get_vtcm_ptr_v2(&attributes, &vtcm, &bytes);
  stage.vtcm = static_cast<std::byte*>(vtcm);
}

int play(const Order& order, uint32_t& result) {
  for (const std::span<const Scenario> list :
       {memory_scenarios(), hmx_scenarios(), system_scenarios(), timed_scenarios()}) {
    for (const Scenario& scenario : list) {
      if (memcmp(scenario.name, order.scenario.data(), strlen(scenario.name) + 1) != 0) continue;
      set_stage(order);
      result = scenario.play(stage);
      return 0;
    }
  }
  return -1;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int hexatile_skel_handle_invoke(uint64_t /*handle*/,
                                                                          uint32_t scalars, void* untyped) {
  const auto* arguments = static_cast<const Argument*>(untyped);
  if (scalars == kCopyScalars) __builtin_memcpy(arguments[1].data, arguments[0].data, arguments[0].bytes);
  if (scalars != kOrderScalars) return 0;
  return play(*static_cast<const Order*>(arguments[0].data), *static_cast<uint32_t*>(arguments[1].data));
}

}  // namespace hexatile::test
