#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "base/half.h"
#include "engines.h"

namespace hexatile::testing {
namespace {

float as_float(uint32_t bits) { return std::bit_cast<float>(bits); }

template <class T, class Object>
T element(const Object& object, uint32_t index) {
  T value;
  std::memcpy(&value, reinterpret_cast<const std::byte*>(&object) + index * sizeof(T), sizeof(T));
  return value;
}

class SimdTest : public ::testing::TestWithParam<ProbeEngine> {
 protected:
  static uint32_t lanes() { return GetParam().lanes; }

  // Requests with random floats between 2^-range and 2^range, which prepare(request, index) may change.
  template <class Prepare>
  void add(Simd operation, uint32_t count, int range, Prepare prepare) {
    for (uint32_t i = 0; i < count; ++i) {
      Request request{.operation = operation};
      for (Words& operand : request.operands) {
        for (uint32_t& word : operand)
          word = (random_() & 0x807FFFFF) | (127 - range + random_() % (2 * range)) << 23;
      }
      prepare(request, i);
      requests_.push_back(request);
    }
  }
  void add(Simd operation, int range) {
    add(operation, 64, range, [](Request&, uint32_t) {});
  }

  // Runs the requests, and calls check(request, response, i) for each i below `count`.
  template <class Check>
  void expect(uint32_t count, Check check) {
    const std::vector<Response> responses = GetParam().run(requests_);
    for (size_t i = 0; i < requests_.size(); ++i) {
      for (uint32_t lane = 0; lane < count && !HasFailure(); ++lane) check(requests_[i], responses[i], lane);
    }
    requests_.clear();
  }
  // Calls check(a, b, c, result) for each lane.
  template <class Check>
  void expect_floats(Check check) {
    expect(lanes(), [&](const Request& in, const Response& out, uint32_t i) {
      check(double{as_float(in.operands[0][i])}, double{as_float(in.operands[1][i])},
            double{as_float(in.operands[2][i])}, double{as_float(out.words[i])});
    });
  }

  std::mt19937 random_{3};  // NOLINT(bugprone-random-generator-seed): tests repeat
  std::vector<Request> requests_;
};

constexpr double kUlp = 0x1p-23;

TEST_P(SimdTest, ArithmeticIsWithinAnUlp) {
  using std::abs;
  add(Simd::kAdd, 8);
  expect_floats(
      [](double a, double b, double, double r) { EXPECT_NEAR(r, a + b, (abs(a) + abs(b)) * kUlp); });
  add(Simd::kSubtract, 8);
  expect_floats(
      [](double a, double b, double, double r) { EXPECT_NEAR(r, a - b, (abs(a) + abs(b)) * kUlp); });
  add(Simd::kMultiply, 60);
  expect_floats([](double a, double b, double, double r) { EXPECT_NEAR(r, a * b, abs(a * b) * kUlp); });
  add(Simd::kMulAdd, 8);
  expect_floats([](double a, double b, double c, double r) {
    EXPECT_NEAR(r, a * b + c, (2 * abs(a * b) + abs(c)) * kUlp);
  });
}

TEST_P(SimdTest, ReciprocalIsWithinTwoUlp) {
  add(Simd::kReciprocal, 125);
  expect_floats([](double a, double, double, double r) { EXPECT_NEAR(r * a, 1, 2 * kUlp) << a; });
}

TEST_P(SimdTest, OrderIsExactAndCoversInfinities) {
  const auto infinities = [](Request& request, uint32_t i) {
    request.operands[i % 2][i % 4] = i % 8 < 4 ? 0x7F800000 : 0xFF800000;
  };
  add(Simd::kMax, 16, 126, infinities);
  expect_floats([](double a, double b, double, double r) { EXPECT_EQ(r, std::max(a, b)); });
  add(Simd::kMin, 16, 126, infinities);
  expect_floats([](double a, double b, double, double r) { EXPECT_EQ(r, std::min(a, b)); });
  add(Simd::kSelectGreater, 16, 126, infinities);
  expect_floats([](double a, double b, double c, double r) { EXPECT_EQ(r, a > b ? c : 0); });
}

TEST_P(SimdTest, Integers) {
  add(Simd::kIntegers, 32, 126, [](Request& request, int32_t i) { request.scalar = i; });
  expect(lanes(), [](const Request& in, const Response& out, uint32_t i) {
    const auto x = static_cast<int32_t>(in.operands[0][i]);
    const auto y = static_cast<int32_t>(in.operands[1][i]);
    EXPECT_EQ(static_cast<int32_t>(out.words[i]),
              x > y ? ((x >> 2) + (y >> 2)) ^ (x << in.scalar) : ((x & 255) - in.scalar) | y);
  });
  add(Simd::kToFloats, 32, 126, [](Request& request, uint32_t i) {
    for (uint32_t& word : request.operands[0]) word = static_cast<int32_t>(word) >> i;
  });
  expect(lanes(), [](const Request& in, const Response& out, uint32_t i) {
    EXPECT_EQ(as_float(out.words[i]), static_cast<float>(static_cast<int32_t>(in.operands[0][i])));
  });
  add(Simd::kTruncate, 31);
  expect(lanes(), [](const Request& in, const Response& out, uint32_t i) {
    EXPECT_EQ(static_cast<int32_t>(out.words[i]), static_cast<int32_t>(as_float(in.operands[0][i])));
  });
}

TEST_P(SimdTest, LanesMove) {
  add(Simd::kFirstLanes, lanes() + 1, 9, [](Request& request, int32_t i) { request.scalar = i; });
  expect(lanes(), [](const Request& in, const Response& out, int32_t i) {
    EXPECT_EQ(out.words[i], in.operands[i < in.scalar ? 0 : 1][i]);
  });
  add(Simd::kSwapLanes, std::countr_zero(lanes()), 9,
      [](Request& request, uint32_t i) { request.scalar = 1 << i; });
  expect(lanes(), [](const Request& in, const Response& out, uint32_t i) {
    EXPECT_EQ(out.words[i], in.operands[0][i ^ in.scalar]);
  });
  add(Simd::kFirstLane, 9);
  expect(1, [](const Request& in, const Response& out, uint32_t) {
    EXPECT_EQ(out.words[0], in.operands[0][0]);
  });
}

TEST_P(SimdTest, ReductionsFillEveryLane) {
  add(Simd::kSumLanes, 1);
  add(Simd::kMaxLanes, 1);
  expect(lanes(), [](const Request& in, const Response& out, uint32_t i) {
    double sum = 0;
    double largest = -INFINITY;
    for (uint32_t lane = 0; lane < lanes(); ++lane) {
      sum += as_float(in.operands[0][lane]);
      largest = std::max<double>(largest, as_float(in.operands[0][lane]));
    }
    const bool summed = in.operation == Simd::kSumLanes;
    EXPECT_NEAR(as_float(out.words[i]), summed ? sum : largest, summed ? 5 * lanes() * kUlp : 0);
  });
}

// Every count at every offset.
void sweep(Request& request, uint32_t i, uint32_t lanes) {
  request.scalar = static_cast<int32_t>(i % lanes + 1);
  request.from = request.to = i / lanes;
}

TEST_P(SimdTest, PartialFloatsTouchOnlyTheirElements) {
  for (const Simd operation : {Simd::kLoadFirst, Simd::kStoreFirst}) {
    add(operation, 32 * lanes(), 9, [](Request& request, uint32_t i) { sweep(request, i, lanes()); });
  }
  expect(64, [](const Request& in, const Response& out, uint32_t i) {
    const uint32_t rest = in.operation == Simd::kLoadFirst && i - in.to < lanes() ? 0 : kUntouched;
    EXPECT_EQ(out.words[i], i - in.to < uint32_t(in.scalar) ? element<uint32_t>(in, i) : rest)
        << "word " << i << " after moving " << in.scalar << " to " << in.to;
  });
}

TEST_P(SimdTest, EveryHalfLoadsExactly) {
  add(Simd::kLoadHalves, 64 * lanes(), 9, [](Request& request, uint32_t i) { sweep(request, i, lanes()); });
  add(Simd::kLoadHalves, 65536 / lanes(), 9, [](Request& request, uint32_t i) {
    request.scalar = static_cast<int32_t>(lanes());
    for (uint32_t w = 0; w < lanes() / 2; ++w)
      request.operands[0][w] = (i * lanes() + 2 * w) * 0x10001 + 0x10000;
  });
  expect(lanes(), [](const Request& in, const Response& out, int32_t i) {
    const float wanted = i < in.scalar ? half_to_float(element<uint16_t>(in, in.from + i)) : 0;
    if (std::isnan(wanted)) {
      EXPECT_TRUE(std::isnan(as_float(out.words[i])));
    } else {
      EXPECT_EQ(out.words[i], std::bit_cast<uint32_t>(wanted));
    }
  });
}

TEST_P(SimdTest, HalvesAreStoredRoundedToNearestEven) {
  add(Simd::kStoreHalves, 64 * lanes(), 28, [](Request& request, uint32_t i) {
    sweep(request, i, lanes());
    constexpr std::array<float, 7> kEdges = {0, -INFINITY, 65519, 65520, 0x1p-25F, 1e-40F, 3e38F};
    request.operands[0][0] = std::bit_cast<uint32_t>(kEdges[i % 7]);
    request.operands[0][1] &= ~0U << (12 + i % 11);  // often a tie
  });
  expect(128, [](const Request& in, const Response& out, uint32_t i) {
    const bool stored = i - in.to < uint32_t(in.scalar);
    EXPECT_EQ(element<uint16_t>(out, i),
              stored ? float_to_half(element<float>(in, i - in.to)) : uint16_t(kUntouched));
  });
}

TEST_P(SimdTest, BytesWidenAndNarrow) {
  add(Simd::kLoadBytes, 128, 9, [](Request& request, uint32_t i) { request.from = i; });
  expect(lanes(), [](const Request& in, const Response& out, uint32_t i) {
    EXPECT_EQ(static_cast<int32_t>(out.words[i]), element<int8_t>(in, in.from + i));
  });
  add(Simd::kStoreBytes, 128, 9, [](Request& request, uint32_t i) { request.to = i; });
  expect(256, [](const Request& in, const Response& out, uint32_t i) {
    EXPECT_EQ(element<uint8_t>(out, i),
              uint8_t(i - in.to < lanes() ? in.operands[0][i - in.to] : kUntouched));
  });
}

INSTANTIATE_TEST_SUITE_P(Sets, SimdTest, ::testing::ValuesIn(simd_engines()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace hexatile::testing
