#include "platform/hvx.h"
#include "probe.h"

namespace hexatile::testing {
namespace {

using namespace hvx;

void put_Vector(Response& response, Vector value) { store(&response, value); }
void put_Predicate(Response& response, Predicate value) { store(&response, Q6_V_vand_QR(value, -1)); }
void put_int32_t(Response& response, int32_t value) { response.words[0] = value; }
void put_Pair(Response& response, Pair value) {
  store(&response, Q6_V_lo_W(value));
  store(&response.words[32], Q6_V_hi_W(value));
}

}  // namespace

#define ARGUMENTS_NONE ()
#define ARGUMENTS_R (r)
#define ARGUMENTS_V (a)
#define ARGUMENTS_VR (a, r)
#define ARGUMENTS_VV (a, b)
#define ARGUMENTS_VVR (a, b, r)
#define ARGUMENTS_VVI (a, b, 2)
#define ARGUMENTS_VVV (a, b, c)
#define ARGUMENTS_VVVR (a, b, c, r)
#define ARGUMENTS_VVVI (a, b, c, 2)
#define ARGUMENTS_W (w)
#define ARGUMENTS_WR (w, r)
#define ARGUMENTS_WW (w, x)
#define ARGUMENTS_WWR (w, x, r)
#define ARGUMENTS_WVR (w, a, r)
#define ARGUMENTS_WVV (w, a, b)
#define ARGUMENTS_WVVR (w, a, b, r)
#define ARGUMENTS_Q (q)
#define ARGUMENTS_QR (q, r)
#define ARGUMENTS_QQ (q, p)
#define ARGUMENTS_QV (q, a)
#define ARGUMENTS_QVV (q, a, b)
#define ARGUMENTS_VQR (a, q, r)
#define APPLY(intrinsic, arguments) intrinsic arguments

void probe_intrinsic(const Request& request, Response& response) {
  const Vector a = load(request.operands.data());
  const Vector b = load(&request.operands[1]);
  const Vector c = load(&request.operands[2]);
  const Vector d = load(&request.operands[3]);
  const Pair w = Q6_W_vcombine_VV(d, c);
  [[maybe_unused]] const Pair x = Q6_W_vcombine_VV(b, a);
  const Predicate q = Q6_Q_vand_VR(c, 0x01010101);
  const Predicate p = Q6_Q_vand_VR(d, 0x01010101);
  const int32_t r = request.scalar;
  auto row = static_cast<uint32_t>(Simd::kCount);
#define HEXATILE_HVX(Result, name, shape, ...)           \
  if (static_cast<uint32_t>(request.operation) == row++) \
  return put_##Result(response, APPLY(Q6_##name, ARGUMENTS_##shape))
#include "sim/units/hvx/integer.inc"
}

}  // namespace hexatile::testing
