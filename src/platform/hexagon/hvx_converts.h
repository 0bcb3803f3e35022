#pragma once

// Converts between floats and integers from integer instructions, for v68 and v69. They give the bits of
// v73's own. Include platform/hvx.h.
namespace hexatile::hvx::software {

// The significand's leading one is added to the exponent, as is any carry out of its rounding.
inline Vector sf_from_int(Vector value) {
  const Vector magnitude = Q6_Vw_vabs_Vw(value);
  const Vector zeros = Q6_Vuw_vcl0_Vuw(magnitude);
  const Vector normal = Q6_Vuw_vlsr_VuwR(Q6_Vw_vasl_VwVw(magnitude, zeros), 1);
  const Vector is_odd = Q6_V_vand_VV(Q6_Vuw_vlsr_VuwR(normal, 7), Q6_V_vsplat_R(1));
  const Vector rounded =
      Q6_Vuw_vlsr_VuwR(Q6_Vw_vadd_VwVw(Q6_Vw_vadd_VwVw(normal, Q6_V_vsplat_R(63)), is_odd), 7);
  const Vector bits = Q6_Vw_vaslacc_VwVwR(rounded, Q6_Vw_vsub_VwVw(Q6_V_vsplat_R(157), zeros), 23);
  return Q6_V_vand_QnV(Q6_Q_vcmp_eq_VwVw(value, Q6_V_vzero()),
                       Q6_V_vor_VV(bits, Q6_V_vand_VV(value, Q6_V_vsplat_R(INT32_MIN))));
}

inline Vector hf_from_int(Vector value) {
  const Vector magnitude = Q6_Vh_vabs_Vh(value);
  const Vector zeros = Q6_Vuh_vcl0_Vuh(magnitude);
  const Vector normal = Q6_Vuh_vlsr_VuhR(Q6_Vh_vasl_VhVh(magnitude, zeros), 1);
  const Vector is_odd = Q6_V_vand_VV(Q6_Vuh_vlsr_VuhR(normal, 4), Q6_Vh_vsplat_R(1));
  const Vector rounded =
      Q6_Vuh_vlsr_VuhR(Q6_Vh_vadd_VhVh(Q6_Vh_vadd_VhVh(normal, Q6_Vh_vsplat_R(7)), is_odd), 4);
  const Vector bits =
      Q6_Vh_vadd_VhVh(rounded, Q6_Vh_vasl_VhR(Q6_Vh_vsub_VhVh(Q6_Vh_vsplat_R(29), zeros), 10));
  return Q6_V_vand_QnV(Q6_Q_vcmp_eq_VhVh(value, Q6_V_vzero()),
                       Q6_V_vor_VV(bits, Q6_V_vand_VV(value, Q6_Vh_vsplat_R(INT16_MIN))));
}

inline Vector int_from_sf(Vector value) {
  const Vector shift =
      Q6_Vw_vsub_VwVw(Q6_V_vsplat_R(158), Q6_Vuw_vlsr_VuwR(Q6_Vw_vadd_VwVw(value, value), 24));
  const Vector significand = Q6_V_vor_VV(Q6_Vw_vasl_VwR(value, 8), Q6_V_vsplat_R(INT32_MIN));
  const Vector magnitude =
      Q6_V_vand_QnV(Q6_Q_vcmp_gt_VwVw(shift, Q6_V_vsplat_R(31)), Q6_Vw_vlsr_VwVw(significand, shift));
  const Vector sign = Q6_Vw_vasr_VwR(value, 31);
  return Q6_V_vxor_VV(sign, Q6_V_vmux_QVV(Q6_Q_vcmp_gt_VwVw(shift, Q6_V_vzero()),
                                          Q6_Vw_vadd_VwVw(magnitude, sign), Q6_V_vsplat_R(INT32_MAX)));
}

inline Vector int_from_hf(Vector value) {
  const Vector shift =
      Q6_Vh_vsub_VhVh(Q6_Vh_vsplat_R(30), Q6_Vuh_vlsr_VuhR(Q6_Vh_vadd_VhVh(value, value), 11));
  const Vector significand = Q6_V_vor_VV(Q6_Vh_vasl_VhR(value, 5), Q6_Vh_vsplat_R(INT16_MIN));
  const Vector magnitude =
      Q6_V_vand_QnV(Q6_Q_vcmp_gt_VhVh(shift, Q6_Vh_vsplat_R(15)), Q6_Vh_vlsr_VhVh(significand, shift));
  const Vector sign = Q6_Vh_vasr_VhR(value, 15);
  return Q6_V_vxor_VV(sign, Q6_V_vmux_QVV(Q6_Q_vcmp_gt_VhVh(shift, Q6_V_vzero()),
                                          Q6_Vh_vadd_VhVh(magnitude, sign), Q6_Vh_vsplat_R(INT16_MAX)));
}

}  // namespace hexatile::hvx::software
