#include "platform/hexagon/runtime/linux.h"
#include "probe.h"
#include "sim/units/hvx/state.h"

int hexatile::platform::qemu::run() {
  for (testing::Request request; read_input(&request, sizeof(request));) {
    testing::Response response;
    response.words.fill(testing::kUntouched);
    hvx::model::set_version(request.version);
    (request.operation < testing::Simd::kCount ? kernels::hvx::probe_simd : testing::probe_intrinsic)(
        request, response);
    if (!write_output(&response, sizeof(response))) return 1;
  }
  return 0;
}
