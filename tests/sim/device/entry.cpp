#include <string.h>  // NOLINT(modernize-deprecated-headers)

#include "scenario.h"

namespace hexatile::test {
namespace {

using namespace platform;

struct Argument {
  void* data;
  size_t bytes;
};

// The buffer stays mapped, and VTCM held, from one request to the next.
Context context;

void prepare_context(const Request& request) {
  static_cast<Request&>(context) = request;
  if (context.buffer != nullptr) return;
  context.buffer =
      static_cast<std::byte*>(HAP_mmap(nullptr, kBufferBytes, kMapRead | kMapWrite, 0, request.fd, 0));
  ResourceAttributes attributes{};
  compute_resource_attr_init(&attributes);
  compute_resource_attr_set_vtcm_param_v2(&attributes, kVtcmBytes, 0, 0);
  compute_resource_attr_set_hmx_param(&attributes, 1);
  context.resources = compute_resource_acquire(&attributes, 0);
  void* vtcm = nullptr;
  uint32_t bytes = 0;
  compute_resource_attr_get_vtcm_ptr_v2(&attributes, &vtcm, &bytes);
  context.vtcm = static_cast<std::byte*>(vtcm);
}

int run(const Request& request, uint32_t& result) {
  for (const std::span<const Scenario> list :
       {memory_scenarios(), hmx_scenarios(), system_scenarios(), timed_scenarios()}) {
    for (const Scenario& scenario : list) {
      if (memcmp(scenario.name, request.scenario.data(), strlen(scenario.name) + 1) != 0) continue;
      prepare_context(request);
      result = scenario.run(context);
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
  if (scalars != kRequestScalars) return 0;
  return run(*static_cast<const Request*>(arguments[0].data), *static_cast<uint32_t*>(arguments[1].data));
}

}  // namespace hexatile::test
