#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/half.h"
#include "platform/hvx.h"

#include "platform/hexagon/hvx_converts.h"

namespace hexatile::hvx {
namespace {

Vector sf(float value) { return Q6_V_vsplat_R(std::bit_cast<int32_t>(value)); }
Vector hf(float value) { return Q6_Vh_vsplat_R(float_to_half(value)); }
uint32_t bits(const Vector& vector) { return Q6_R_vextract_VR(vector, 0); }
float as_sf(const Vector& vector) { return std::bit_cast<float>(bits(vector)); }
float as_hf(const Vector& vector) { return half_to_float(static_cast<uint16_t>(bits(vector))); }
float nearest_half(float value) { return half_to_float(float_to_half(value)); }

// Calls check(a, b) on normal numbers of nearby magnitudes, so that sums often cancel.
template <class Check>
void for_random_pairs(int range, Check check) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): tests repeat
  const auto draw = [&] {
    const float significand = std::uniform_real_distribution<float>(1, 2)(random);
    return std::ldexp(random() % 2 == 0 ? significand : -significand,
                      static_cast<int>(random() % (2 * range)) - range);
  };
  for (int i = 0; i < 20000 && !::testing::Test::HasFailure(); ++i) {
    const float a = draw();
    check(a, draw());
  }
}

TEST(QfloatUpToV75, AnExactValueComesBackOneUlpOff) {
  sim::hvx::set_version(75);
  EXPECT_EQ(bits(mul_sf(sf(1.5F), sf(1))), 0x3FC00001);
  EXPECT_EQ(bits(add_sf(sf(-1.5F), sf(0))), 0xBFC00001);
}

TEST(QfloatUpToV75, HasNoZeroInfinityOrNan) {
  sim::hvx::set_version(73);
  EXPECT_EQ(as_sf(sub_sf(sf(1), sf(1))), 0x1p-23F);
  EXPECT_EQ(as_sf(mul_sf(sf(0), sf(0x1p100F))), 0x1p-49F);
  EXPECT_EQ(bits(mul_sf(sf(1e30F), sf(-1e30F))), 0xFF7FFFFF);
  EXPECT_TRUE(std::isfinite(as_sf(add_sf(sf(INFINITY), sf(-INFINITY)))));
  EXPECT_TRUE(std::isfinite(as_sf(mul_sf(sf(NAN), sf(1)))));
  EXPECT_EQ(as_hf(mul_hf(hf(1000), hf(1000))), 65504);
}

TEST(QfloatUpToV75, AProductOfACancelledSumLosesBits) {
  sim::hvx::set_version(73);
  const Qf32 difference = qf32_sub(sf(1.001F), sf(1));
  const float exact = as_sf(to_sf(difference)) * as_sf(to_sf(difference));
  EXPECT_GT(std::abs(as_sf(to_sf(qf32_mul(difference, difference))) / exact - 1), 1e-3);
  EXPECT_NEAR(as_sf(mul_sf(to_sf(difference), to_sf(difference))) / exact, 1, 3e-7);
}

TEST(QfloatUpToV75, IsWithinAnUlp) {
  sim::hvx::set_version(73);
  for_random_pairs(20, [](float a, float b) {
    EXPECT_NEAR(as_sf(mul_sf(sf(a), sf(b))), double{a} * b, std::abs(a * b) * 0x1p-23);
    EXPECT_NEAR(as_sf(add_sf(sf(a), sf(b))), double{a} + b, (std::abs(a) + std::abs(b)) * 0x1p-23);
  });
}

TEST(QfloatUpToV75, HalfProductsRoundRightlyOnlyThroughQf32) {
  sim::hvx::set_version(75);
  int total = 0;
  int right = 0;
  for_random_pairs(6, [&](float a, float b) {
    const float exact = nearest_half(a) * nearest_half(b);
    EXPECT_EQ(std::abs(as_hf(to_hf(qf32_mul_hf(hf(a), hf(b)))) - exact),
              std::abs(nearest_half(exact) - exact));
    right += as_hf(mul_hf(hf(a), hf(b))) == nearest_half(exact) ? 1 : 0;
    ++total;
  });
  // 57% was reported of the vendor's simulator.
  EXPECT_NEAR(100.0 * right / total, 55, 10);
}

TEST(QfloatFromV79, RoundsAsIeeeDoes) {
  sim::hvx::set_version(79);
  for (const int range : {1, 30, 126}) {
    for_random_pairs(range, [](float a, float b) {
      EXPECT_EQ(as_sf(add_sf(sf(a), sf(b))), a + b);
      EXPECT_EQ(as_sf(sub_sf(sf(a), sf(b))), a - b);
      EXPECT_EQ(as_sf(mul_sf(sf(a), sf(b))), a * b);
    });
  }
  for_random_pairs(14, [](float a, float b) {
    EXPECT_EQ(as_hf(mul_hf(hf(a), hf(b))), nearest_half(nearest_half(a) * nearest_half(b)));
    EXPECT_EQ(as_hf(add_hf(hf(a), hf(b))), nearest_half(nearest_half(a) + nearest_half(b)));
  });
}

TEST(QfloatFromV79, HasZeroInfinityAndNan) {
  sim::hvx::set_version(81);
  EXPECT_EQ(bits(sub_sf(sf(3), sf(3))), 0);
  EXPECT_EQ(bits(mul_sf(sf(0), sf(1e38F))), 0);
  EXPECT_EQ(as_sf(mul_sf(sf(1e30F), sf(-1e30F))), -INFINITY);
  EXPECT_EQ(as_sf(add_sf(sf(-INFINITY), sf(5))), -INFINITY);
  EXPECT_EQ(as_hf(to_hf(qf32_mul_hf(hf(1000), hf(1000)))), INFINITY);
  EXPECT_TRUE(std::isnan(as_sf(sub_sf(sf(INFINITY), sf(INFINITY)))));
  EXPECT_TRUE(std::isnan(as_sf(mul_sf(sf(INFINITY), sf(0)))));
  EXPECT_TRUE(std::isnan(as_sf(mul_add_sf(sf(NAN), sf(0), sf(1)))));
}

TEST(Qfloat, OnlyAConvertCanReadIt) {
  static_assert(!std::is_convertible_v<Qf32, Vector> && !std::is_convertible_v<Vector, Qf32>);
  static_assert(sizeof(Qf32) != sizeof(Vector) && sizeof(Qf16) != sizeof(Vector), "nor can a bit_cast");
  sim::hvx::set_version(79);
  // The hidden bits carry what a convert would have rounded away.
  EXPECT_EQ(as_sf(to_sf(qf32_add(qf32_add(sf(1), sf(0x1p-24F)), sf(0x1p-24F)))), 1 + 0x1p-23F);
}

TEST(Converts, InSoftwareGiveTheInstructionsBits) {
  for (uint32_t half = 0; half <= UINT16_MAX; ++half) {
    const Vector halves = Q6_Vh_vsplat_R(static_cast<int32_t>(half));
    ASSERT_EQ(bits(software::hf_from_int(halves)), bits(hf_from_int(halves))) << half;
    if ((half & 0x7FFF) <= 0x7C00)
      ASSERT_EQ(bits(software::int_from_hf(halves)), bits(int_from_hf(halves))) << half;
    // Every exponent, and integers of every length with ties among them.
    for (const uint32_t word :
         {half << 16, half * 0x10001, half * 2654435761U >> half % 32, half << 15 | 0x40}) {
      const Vector words = Q6_V_vsplat_R(static_cast<int32_t>(word));
      ASSERT_EQ(bits(software::sf_from_int(words)), bits(sf_from_int(words))) << word;
      if ((word & INT32_MAX) <= 0x7F800000)
        ASSERT_EQ(bits(software::int_from_sf(words)), bits(int_from_sf(words))) << word;
    }
  }
}

TEST(Converts, TruncateAndSaturate) {
  EXPECT_EQ(static_cast<int32_t>(bits(int_from_sf(sf(-2.9F)))), -2);
  EXPECT_EQ(bits(int_from_sf(sf(1e20F))), 0x7FFFFFFF);
  EXPECT_EQ(bits(int_from_sf(sf(-INFINITY))), 0x80000000);
  EXPECT_EQ(bits(int_from_hf(hf(60000))), 0x7FFF7FFF);
  for (int32_t value = INT16_MIN; value <= INT16_MAX; value += 7) {
    const float nearest = nearest_half(static_cast<float>(value));
    ASSERT_EQ(as_hf(hf_from_int(Q6_Vh_vsplat_R(value))), nearest);
    ASSERT_EQ(static_cast<int16_t>(bits(int_from_hf(hf(nearest)))), std::min(nearest, 32767.0F));
  }
}

}  // namespace
}  // namespace hexatile::hvx
