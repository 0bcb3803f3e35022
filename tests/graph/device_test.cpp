// The device as ggml sees it: its buffers, its plan cache and its errors.
#include <rapidcheck.h>

#include "base/log.h"
#include "graph/test_graph.h"

namespace hexatile::testing {
namespace {

TEST(Buffers, AnyWritesReadBackAsWritten) {
  EXPECT_TRUE(rc::check([] {
    const auto type = *rc::gen::element(GGML_TYPE_Q4_0, GGML_TYPE_Q8_0, GGML_TYPE_F16, GGML_TYPE_F32,
                                        GGML_TYPE_Q6_K, GGML_TYPE_MXFP4);
    const auto any = [](size_t low, size_t high) {
      return *rc::gen::resize(100, rc::gen::inRange(low, high));
    };
    Scene s(our_backend());
    ggml_tensor* tensor = s.weights(
        type, {256, static_cast<int64_t>(any(1, 200)), static_cast<int64_t>(any(1, 3)), 1}, {1, -2, 3});
    std::vector<std::byte> expected = bytes_of(tensor);
    std::mt19937 random(any(0, 1000));
    for (int write = 0; write < 4; ++write) {
      const size_t offset = any(0, expected.size());
      const std::span part = std::span(expected).subspan(offset, any(0, expected.size() - offset) + 1);
      if (write == 2) {
        std::ranges::fill(part, std::byte{0xA5});
        ggml_backend_tensor_memset(tensor, 0xA5, offset, part.size());
      } else {
        std::ranges::generate(part, [&] { return static_cast<std::byte>(random()); });
        ggml_backend_tensor_set(tensor, part.data(), offset, part.size());
      }
    }
    RC_ASSERT(bool{bytes_of(tensor) == expected});
    const size_t offset = any(0, expected.size());
    std::vector<std::byte> tail(expected.size() - offset);
    ggml_backend_tensor_get(tensor, tail.data(), offset, tail.size());
    RC_ASSERT(std::ranges::equal(tail, std::span(expected).subspan(offset)));
  }));
}

TEST(Buffers, ALargeMatrixIsTiledByThreadsInItsOwnBytes) {
  Values values(1024 * 1500);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i);
  Scene s(our_backend());
  const ggml_tensor* tensor = s.weights(GGML_TYPE_F32, {1024, 1500, 1, 1}, values);
  EXPECT_TRUE(values_of(tensor) == values);
  EXPECT_EQ(ggml_backend_buffer_get_alloc_size(tensor->buffer, tensor), ggml_nbytes(tensor));
  // In a tile, the next row's first input follows this one's.
  EXPECT_EQ(static_cast<const float*>(tensor->data)[1], 1024);
}

TEST(Plans, SeveralGraphsAreEachLoweredOnceAndSeeNewData) {
  std::array<Scene, 3> scenes = {Scene(our_backend()), Scene(our_backend()), Scene(our_backend())};
  std::array<ggml_tensor*, 3> results{};
  for (size_t i = 0; i < scenes.size(); ++i) {
    results[i] = ggml_scale(scenes[i], scenes[i].input({1, 1, 1, 1}), static_cast<float>(i + 2));
    scenes[i].prepare({results[i]});
  }
  EXPECT_EQ(3, growth_of("plans.lowered", [&] {
              for (size_t step = 0; step < 12; ++step) {
                const auto value = static_cast<float>(step + 1);
                ggml_backend_tensor_set(results[step % 3]->src[0], &value, 0, sizeof(value));
                ASSERT_EQ(scenes[step % 3].run(), GGML_STATUS_SUCCESS);
                EXPECT_FLOAT_EQ(values_of(results[step % 3])[0], value * static_cast<float>(step % 3 + 2));
              }
            }));
}

TEST(Plans, AFirstGraphIsLoweredOnceAndTouchesNoWeight) {
  Scene s(our_backend());
  ggml_tensor* x = s.input({256, 1, 1, 1});
  EXPECT_EQ(growth_of("tiles.packed_bytes",
                      [&] {
                        for (int layer = 0; layer < 8; ++layer)
                          x = ggml_mul_mat(s, s.weights(GGML_TYPE_Q4_0, {256, 256, 1, 1}), x);
                      }),
            8 * 256 * ggml_row_size(GGML_TYPE_Q4_0, 256));
  s.prepare({x});
  const auto run = [&] { EXPECT_EQ(s.run(), GGML_STATUS_SUCCESS); };
  EXPECT_EQ(1, growth_of("plans.lowered", [&] { EXPECT_EQ(0, growth_of("tiles.packed_bytes", run)); }));
}

TEST(Plans, AChangedParameterIsAnotherGraph) {
  Scene s(our_backend());
  ggml_tensor* result = ggml_scale(s, s.input({1, 1, 1, 1}, {3}), 2);
  s.prepare({result});
  ASSERT_EQ(s.run(), GGML_STATUS_SUCCESS);
  result->op_params[0] = std::bit_cast<int32_t>(5.0F);
  ASSERT_EQ(s.run(), GGML_STATUS_SUCCESS);
  EXPECT_FLOAT_EQ(values_of(result)[0], 15);
}

TEST(Errors, ABadIndexFailsTheGraphByNameAndTheNextOneRuns) {
  std::vector<std::string> lines;
  set_log_sink([&](std::string_view line) { lines.emplace_back(line); });
  Scene s(our_backend());
  ggml_tensor* indices = s.indices({1, 1, 1, 1}, {-1});
  s.prepare({ggml_set_name(ggml_get_rows(s, s.input({8, 4, 1, 1}), indices), "picked")});
  EXPECT_EQ(s.run(), GGML_STATUS_FAILED);
  ggml_backend_tensor_memset(indices, 0, 0, sizeof(int32_t));
  EXPECT_EQ(s.run(), GGML_STATUS_SUCCESS);
  set_log_sink(nullptr);
  EXPECT_THAT(lines, ::testing::ElementsAre("HTP0: GET_ROWS (picked) failed: an index is out of range"));
}

TEST(Errors, WhatALaterGgmlAddsToAnOpIsDeclined) {
  Scene s(our_backend());
  ggml_tensor* node = ggml_rms_norm(s, s.input({8, 1, 1, 1}), 1e-5F);
  EXPECT_TRUE(ggml_backend_supports_op(our_backend(), node));
  node->op_params[1] = 1;
  EXPECT_FALSE(ggml_backend_supports_op(our_backend(), node));
  node->op_params[1] = 0;
  node->src[1] = node->src[0];
  EXPECT_FALSE(ggml_backend_supports_op(our_backend(), node));
}

}  // namespace
}  // namespace hexatile::testing
