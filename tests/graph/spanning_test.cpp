// Tensors that are larger than the driver's buffers.
#include <rapidcheck.h>

#include "base/log.h"
#include "ggml/device.h"
#include "graph/ggml_graph.h"

namespace hexatile::testing {
namespace {

constexpr size_t kLimit = 256 * kKiB;

// The engine that the variables choose, behind a driver that refuses large buffers.
class Capped final : public runtime::Engine {
 public:
  explicit Capped(runtime::Engine& engine) : engine_(engine) {}

  std::string description() const override { return engine_.description(); }
  device::Target target(const runtime::RunOptions& options) const override { return engine_.target(options); }
  size_t max_buffer_bytes() const override { return kLimit; }
  Result<std::unique_ptr<runtime::Buffer>> allocate(size_t bytes) override {
    return bytes <= kLimit ? engine_.allocate(bytes) : Status::error("too large");
  }
  Status run(const runtime::Plan& plan, const runtime::RunOptions& options) override {
    return engine_.run(plan, options);
  }

 private:
  runtime::Engine& engine_;
};

ggml_backend_t capped_backend() {
  static auto* const device = new plugin::Device(nullptr, "HTP1", [] {
    return std::make_unique<Capped>(*plugin::Device::of(our_backend()->device).engine());
  });
  static ggml_backend_t backend = ggml_backend_dev_init(device->handle(), nullptr);
  return backend;
}

using Single = std::function<ggml_tensor*(GgmlGraph&)>;

// Returns how many commands the shards took.
uint64_t expect_same_bits_in_shards(const Single& build) {
  const auto result_on = [&](ggml_backend_t backend) {
    GgmlGraph s(backend);
    ggml_tensor* result = build(s);
    s.prepare({result});
    EXPECT_EQ(s.run(), GGML_STATUS_SUCCESS);
    return bytes_of(result);
  };
  const std::vector<std::byte> whole = result_on(our_backend());
  return growth_of("commands", [&] { EXPECT_TRUE(result_on(capped_backend()) == whole); });
}

TEST(Spanning, AMatmulTakesACommandForEachShard) {
  for (const int64_t tokens : {1, 5}) {
    SCOPED_TRACE(tokens);
    EXPECT_EQ(3, expect_same_bits_in_shards([&](GgmlGraph& s) {
                ggml_tensor* weights = s.weights(GGML_TYPE_Q6_K, {512, 1301, 1, 1});
                return ggml_mul_mat(s, weights, s.input({512, tokens, 1, 1}));
              }));
  }
}

// A shard gets its own unit and chunks, which may round differently from the whole's.
TEST(Spanning, ABatchAgreesWithinRounding) {
  const auto result_on = [](ggml_backend_t backend) {
    GgmlGraph s(backend);
    ggml_tensor* weights = s.weights(GGML_TYPE_Q6_K, {512, 1301, 1, 1});
    ggml_tensor* result = ggml_mul_mat(s, weights, s.input({512, 48, 1, 1}));
    s.prepare({result});
    EXPECT_EQ(s.run(), GGML_STATUS_SUCCESS);
    return values_of(result);
  };
  const Values whole = result_on(our_backend());
  EXPECT_THAT(result_on(capped_backend()),
              ::testing::Pointwise(::testing::FloatNear(0.01F * std::ranges::max(whole)), whole));
}

TEST(Spanning, WhatFollowsIsNotFusedIntoOneShard) {
  EXPECT_EQ(3, expect_same_bits_in_shards([&](GgmlGraph& s) {
              ggml_tensor* weights = s.weights(GGML_TYPE_Q8_0, {512, 700, 1, 1});
              ggml_tensor* input = s.input({512, 1, 1, 1});
              ggml_tensor* product = ggml_mul_mat(s, weights, input);
              return ggml_add(s, product, s.input({700, 1, 1, 1}));
            }));
}

TEST(Spanning, EachShardHasRowsOfEveryExpert) {
  EXPECT_EQ(2, expect_same_bits_in_shards([&](GgmlGraph& s) {
              ggml_tensor* experts = s.weights(GGML_TYPE_Q4_0, {256, 500, 6, 1});
              ggml_tensor* input = s.input({256, 1, 3, 1});
              return ggml_mul_mat_id(s, experts, input, s.indices({2, 3, 1, 1}, {5, 0, 2, 5, 1, 4}));
            }));
}

TEST(Spanning, ATiedEmbeddingIsLookedUpAcrossShards) {
  EXPECT_EQ(8, expect_same_bits_in_shards([&](GgmlGraph& s) {
              ggml_tensor* table = s.weights(GGML_TYPE_Q6_K, {512, 1301, 1, 1});
              ggml_tensor* tokens = s.indices({7, 1, 1, 1}, {1300, 0, 447, 448, 895, 896, 1280});
              // One token, since a larger batch may run on another unit when the matrix is cut.
              ggml_tensor* sum =
                  ggml_sum_rows(s, ggml_cont(s, ggml_transpose(s, ggml_get_rows(s, table, tokens))));
              return ggml_mul_mat(s, table, ggml_reshape_1d(s, sum, 512));
            }));
}

// An output layer with a bias and soft-capping, named as llama.cpp names it or not.
ggml_tensor* output_layer(GgmlGraph& s, int64_t vocabulary, int64_t tokens, const char* name) {
  ggml_tensor* weights = ggml_set_name(s.weights(GGML_TYPE_Q8_0, {256, vocabulary, 1, 1}), "output.weight");
  ggml_tensor* product = ggml_mul_mat(s, weights, s.input({256, tokens, 1, 1}));
  ggml_tensor* biased = ggml_add(s, product, s.weights(GGML_TYPE_F32, {vocabulary, 1, 1, 1}));
  return ggml_set_name(ggml_scale(s, ggml_tanh(s, ggml_scale(s, biased, 1.0F / 30)), 30), name);
}

TEST(Logits, TakeMemoryOnlyForTheGraphsThatRun) {
  const ggml_backend_ptr backend(ggml_backend_dev_init(our_backend()->device, nullptr));
  const auto allocated_after = [&](int64_t tokens, bool runs) {
    GgmlGraph s(backend.get());
    ggml_tensor* logits = output_layer(s, 320, tokens, "result_output");
    s.prepare({logits});
    if (runs) {
      EXPECT_EQ(s.run(), GGML_STATUS_SUCCESS);
    }
    size_t bytes = 0;
    for (const ggml_tensor& shard : plugin::shards_in(logits->buffer))
      bytes += plugin::fields_of(shard.buffer).size;
    return bytes / logits->nb[1];
  };
  EXPECT_EQ(allocated_after(512, false), 0);
  EXPECT_EQ(allocated_after(1, true), 8);
  EXPECT_EQ(allocated_after(8, true), 8);
  EXPECT_EQ(allocated_after(20, true), 24);
  EXPECT_EQ(allocated_after(1, true), 24);
}

// The weights are in shards too, and 100 tokens' logits are twice the driver's limit.
TEST(Logits, SpanBuffersAsTheBatchGrowsAndShrinks) {
  for (const int64_t tokens : {1, 100, 3, 57}) {
    const auto result_on = [&](ggml_backend_t backend, const char* name) {
      GgmlGraph s(backend);
      ggml_tensor* logits = output_layer(s, 1301, tokens, name);
      s.prepare({logits});
      EXPECT_EQ(s.run(), GGML_STATUS_SUCCESS);
      return values_of(logits);
    };
    const Values whole = result_on(our_backend(), "other");
    EXPECT_THAT(result_on(capped_backend(), "result_output"),
                ::testing::Pointwise(::testing::FloatNear(0.01F * std::ranges::max(whole)), whole));
  }
}

TEST(Logits, StayInTheComputeBufferIfAnotherOpReadsThem) {
  EXPECT_TRUE(matches_reference(0.01, Single([](GgmlGraph& s) {
                                  ggml_tensor* logits = output_layer(s, 320, 3, "result_output");
                                  return ggml_sqr(s, ggml_view_1d(s, logits, 320, logits->nb[1]));
                                })));
}

TEST(Spanning, AnyWriteReadsBackAsWritten) {
  GgmlGraph s(capped_backend());
  ggml_tensor* tensor = s.weights(GGML_TYPE_Q4_0, {256, 700, 3, 1});
  std::vector<std::byte> expected = bytes_of(tensor);
  GgmlGraph whole(our_backend());
  ASSERT_TRUE(expected == bytes_of(whole.weights(GGML_TYPE_Q4_0, {256, 700, 3, 1})));
  EXPECT_TRUE(rc::check([&](uint8_t seed, bool fills) {
    const size_t offset = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, expected.size()));
    const size_t size = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, expected.size() - offset)) + 1;
    for (size_t i = 0; i < size; ++i)
      expected[offset + i] = static_cast<std::byte>(fills ? seed : seed + i % 251);
    if (fills) {
      ggml_backend_tensor_memset(tensor, seed, offset, size);
    } else {
      ggml_backend_tensor_set(tensor, &expected[offset], offset, size);
    }
    RC_ASSERT(bool{bytes_of(tensor) == expected});
  }));
}

TEST(Spanning, WhatCannotSpanIsDeclinedOrNamed) {
  std::vector<std::string> lines;
  set_log_sink([&](std::string_view line) { lines.emplace_back(line); });
  GgmlGraph s(capped_backend());
  ggml_tensor* table = ggml_set_name(s.weights(GGML_TYPE_F32, {256, 300, 1, 1}), "table");
  EXPECT_TRUE(ggml_backend_supports_op(capped_backend(), ggml_mul_mat(s, table, s.input({256, 200, 1, 1}))));
  EXPECT_FALSE(ggml_backend_supports_op(capped_backend(), ggml_mul_mat(s, table, s.input({256, 250, 1, 1}))));
  s.prepare({ggml_sum_rows(s, table)});
  EXPECT_EQ(s.run(), GGML_STATUS_FAILED);

  const ggml_context_ptr caches(ggml_init({ggml_tensor_overhead(), nullptr, true}));
  ggml_set_name(ggml_new_tensor_2d(caches.get(), GGML_TYPE_F16, 512, 1024), "cache_k_l0");
  EXPECT_EQ(ggml_backend_alloc_ctx_tensors(caches.get(), capped_backend()), nullptr);
  set_log_sink(nullptr);
  EXPECT_THAT(lines,
              ::testing::ElementsAre(::testing::HasSubstr("table is too large for one of the driver's"),
                                     "HTP1: cannot allocate 1 MiB for cache_k_l0: use a shorter context"));
}

}  // namespace
}  // namespace hexatile::testing
