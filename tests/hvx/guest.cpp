#include "guest/linux.h"
#include "probe.h"

int hexatile::guest::run() {
  for (testing::Request request; read_input(&request, sizeof(request));) {
    testing::Response response;
    response.words.fill(testing::kUntouched);
    kernels::hvx::probe_simd(request, response);
    if (!write_output(&response, sizeof(response))) return 1;
  }
  return 0;
}
