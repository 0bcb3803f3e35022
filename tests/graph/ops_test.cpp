// Row ops, with ragged rows and extreme values.
#include <cmath>

#include "graph/ggml_graph.h"

namespace hexatile::testing {
namespace {

constexpr double kExact = 0;
constexpr double kFloat = 5e-6;
// ggml's own GELU goes through a table of halves.
constexpr double kHalf = 1e-3;

const Values kExtremes = {0, 20, -20, 88, -88, 100, -100, 1e4, -1e4, 0.5, -3};

TEST(Ops, BinaryOpsBroadcast) {
  for (const Shape right : {Shape{70, 3, 4, 2}, {70, 1, 1, 1}, {1, 3, 2, 1}, {35, 1, 4, 2}}) {
    for (auto* op : {ggml_add, ggml_sub, ggml_mul, ggml_div}) {
      EXPECT_TRUE(matches_reference(kFloat, [&](GgmlGraph& s) {
        ggml_tensor* left = s.input({70, 3, 4, 2});
        return op(s, left, s.input(right, {0.5, -2, 3, 1e-3, 7}));
      }));
    }
    EXPECT_TRUE(matches_reference(
        kExact, [&](GgmlGraph& s) { return ggml_repeat_4d(s, s.input(right), 70, 3, 4, 2); }));
  }
}

TEST(Ops, UnaryOps) {
  for (auto* op : {ggml_neg, ggml_abs, ggml_sqr, ggml_tanh, ggml_sigmoid, ggml_softplus, ggml_relu, ggml_silu,
                   ggml_gelu_erf}) {
    for (const Values& values : {Values{}, kExtremes}) {
      EXPECT_TRUE(
          matches_reference(kFloat, [&](GgmlGraph& s) { return op(s, s.input({67, 3, 1, 1}, values)); }));
    }
  }
  EXPECT_TRUE(matches_reference(
      kFloat, [](GgmlGraph& s) { return ggml_exp(s, ggml_scale_bias(s, s.input({33, 2, 1, 1}), 9, 1)); }));
  EXPECT_TRUE(matches_reference(
      kFloat, [](GgmlGraph& s) { return ggml_sqrt(s, s.input({9, 1, 1, 1}, {0, 2, 1e5, 1e-6})); }));
  EXPECT_TRUE(matches_reference(
      kExact, [](GgmlGraph& s) { return ggml_clamp(s, s.input({40, 2, 1, 1}), 0.1F, INFINITY); }));
}

TEST(Ops, GluFamilyStaysFiniteOnExtremeValues) {
  for (const int64_t length : {5, 3072}) {
    for (const Values& values : {Values{}, kExtremes}) {
      for (const ggml_glu_op op : {GGML_GLU_OP_REGLU, GGML_GLU_OP_GEGLU, GGML_GLU_OP_SWIGLU,
                                   GGML_GLU_OP_GEGLU_ERF, GGML_GLU_OP_GEGLU_QUICK}) {
        const double tolerance = op == GGML_GLU_OP_GEGLU || op == GGML_GLU_OP_GEGLU_QUICK ? kHalf : kFloat;
        EXPECT_TRUE(matches_reference(tolerance, [&](GgmlGraph& s) {
          return ggml_glu(s, s.input({2 * length, 3, 1, 1}, values), op, length == 5);
        })) << op;
      }
      EXPECT_TRUE(matches_reference(kFloat, [&](GgmlGraph& s) {
        ggml_tensor* gate = s.input({length, 3, 1, 1}, values);
        return ggml_swiglu_oai(s, gate, s.input({length, 3, 1, 1}, {9, -9, 1}), 1.702F, 7);
      }));
    }
  }
}

TEST(Ops, Norms) {
  for (auto* op : {ggml_rms_norm, ggml_norm, ggml_l2_norm}) {
    for (const Values& values : {Values{}, {1e5, 100, -90, 70, 110, -100, 80}}) {
      EXPECT_TRUE(matches_reference(
          kFloat, [&](GgmlGraph& s) { return op(s, s.input({133, 70, 2, 1}, values), 1e-6F); }));
    }
  }
  EXPECT_TRUE(matches_reference(
      kFloat, [](GgmlGraph& s) { return ggml_sum_rows(s, s.input({77, 5, 2, 1}, {1, 2.5, -1})); }));
}

TEST(Ops, CumulativeSumsOfRaggedStridedAndExtremeRows) {
  for (const Shape shape : {Shape{1, 1, 1, 1}, {33, 5, 3, 2}, {4099, 7, 1, 1}}) {
    for (const Values& values : {Values{}, kExtremes}) {
      EXPECT_TRUE(
          matches_reference(kExact, [&](GgmlGraph& s) { return ggml_cumsum(s, s.input(shape, values)); }));
    }
  }
  EXPECT_TRUE(matches_reference(kExact, [](GgmlGraph& s) {
    ggml_tensor* wide = s.input({100, 9, 1, 1});
    return ggml_cumsum(s, ggml_view_2d(s, wide, 70, 8, wide->nb[1], 3 * sizeof(float)));
  }));
}

TEST(Ops, SoftmaxWithMasksSlopesAndSinks) {
  for (const int64_t length : {5, 3072}) {
    EXPECT_TRUE(matches_reference(
        kFloat, [&](GgmlGraph& s) { return ggml_soft_max(s, s.input({length, 3, 1, 1}, kExtremes)); }));
    for (const ggml_type type : {GGML_TYPE_F16, GGML_TYPE_F32}) {
      EXPECT_TRUE(matches_reference(kFloat, [&](GgmlGraph& s) {
        ggml_tensor* scores = s.input({length, 3, 6, 1});
        ggml_tensor* result =
            ggml_soft_max_ext(s, scores, s.state(type, {length, 4, 1, 1}, {0, -INFINITY, -2}), 3, 8);
        ggml_soft_max_add_sinks(result, s.input({6, 1, 1, 1}));
        return result;
      }));
    }
  }
}

TEST(Ops, AWhollyMaskedRowGivesZeros) {
  GgmlGraph s(our_backend());
  ggml_tensor* result =
      ggml_soft_max_ext(s, s.input({37, 1, 1, 1}, {NAN, 1}), s.input({37, 1, 1, 1}, {-INFINITY}), 1, 0);
  s.prepare({result});
  ASSERT_EQ(s.run(), GGML_STATUS_SUCCESS);
  EXPECT_THAT(values_of(result), ::testing::Each(0.0F));
}

TEST(Masks, TheFarEndOfALargeOneCounts) {
  constexpr int64_t kTokens = 128;
  for (const int64_t mib : {1, 4, 16}) {
    const int64_t cells = (mib << 20) / kTokens / 2;
    Values mask(cells * kTokens, -INFINITY);
    for (int64_t token = 0; token < kTokens; ++token)
      mask[token * cells + token] = mask[token * cells + cells - 1 - token] = 0;
    EXPECT_TRUE(matches_reference(0.01, [&](GgmlGraph& s) {
      ggml_tensor* queries = s.input({32, kTokens, 1, 1});
      ggml_tensor* cache = s.state(GGML_TYPE_F16, {32, cells, 1, 1});
      return ggml_flash_attn_ext(s, queries, cache, cache,
                                 s.state(GGML_TYPE_F16, {cells, kTokens, 1, 1}, mask), 0.2F, 0, 0);
    })) << mib;
  }
}

TEST(Ops, RopeInEveryLayout) {
  for (const int mode :
       {GGML_ROPE_TYPE_NORMAL, GGML_ROPE_TYPE_NEOX, GGML_ROPE_TYPE_MROPE, GGML_ROPE_TYPE_IMROPE}) {
    for (const ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16}) {
      for (const float yarn : {0.0F, 1.0F}) {
        EXPECT_TRUE(matches_reference(type == GGML_TYPE_F32 ? 3e-5 : kHalf, [&](GgmlGraph& s) {
          const bool multi = (mode & GGML_ROPE_TYPE_MROPE) != 0;
          const int rotated = yarn != 0 ? 80 : 40;
          ggml_tensor* x = s.state(type, {80, 3, 5, 1});
          ggml_tensor* positions = s.indices({multi ? 20 : 5, 1, 1, 1}, {0, 1, 77, -30, 200, 9, 13});
          ggml_tensor* divisors = s.input({40, 1, 1, 1}, {1, 2, 8});
          std::array<int, 4> sections = {7, 6, 5, 2};
          return multi ? ggml_rope_multi(s, x, positions, divisors, rotated, sections.data(), mode, 128, 1e4,
                                         0.25, yarn, 1.1F, 32, 1)
                       : ggml_rope_ext(s, x, positions, divisors, rotated, mode, 128, 1e4, 0.25, yarn, 1.1F,
                                       32, 1);
        })) << mode;
      }
    }
  }
}

// Against doubles: out there, ggml's own float angles are off by a hundredth of a radian.
TEST(Ops, RopeIsPreciseAtFarPositions) {
  constexpr int kPosition = 131071;
  GgmlGraph s(our_backend());
  ggml_tensor* x = s.input({16, 1, 1, 1}, {1, 0});
  ggml_tensor* result =
      ggml_rope_ext(s, x, s.indices({1, 1, 1, 1}, {kPosition}), nullptr, 16, 0, 0, 65536, 1, 0, 1, 0, 0);
  s.prepare({result});
  ASSERT_EQ(s.run(), GGML_STATUS_SUCCESS);
  const Values values = values_of(result);
  for (size_t pair = 0; pair < 8; ++pair) {
    const double angle = kPosition / std::pow(4, pair);
    EXPECT_NEAR(values[2 * pair], std::cos(angle), 5e-6);
    EXPECT_NEAR(values[2 * pair + 1], std::sin(angle), 5e-6);
  }
}

TEST(Ops, CopiesReshapeTransposeAndConvert) {
  for (const ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16}) {
    EXPECT_TRUE(matches_reference(kExact, [&](GgmlGraph& s) {
      return ggml_cast(s, ggml_permute(s, s.input({6, 1030, 2, 1}), 1, 0, 3, 2), type);
    }));
    EXPECT_TRUE(matches_reference(kExact, [&](GgmlGraph& s) {
      return ggml_cont_2d(s, ggml_transpose(s, s.state(type, {6, 35, 1, 1})), 14, 15);
    }));
  }
  for (const int axis : {0, 1, 2}) {
    EXPECT_TRUE(matches_reference(kExact, [&](GgmlGraph& s) {
      ggml_tensor* first = s.input({5, 5, 3, 1});
      return ggml_concat(s, first, ggml_transpose(s, s.input({5, 5, 3, 1})), axis);
    }));
  }
  EXPECT_TRUE(matches_reference(
      kExact, [](GgmlGraph& s) { return ggml_pad_ext(s, s.input({33, 2, 2, 1}), 1, 2, 0, 3, 1, 0, 0, 0); }));
}

TEST(Ops, LargeCopiesGoByDmaBetweenCachedOps) {
  const uint64_t moved = growth_of("dma.written_bytes", [] {
    EXPECT_TRUE(matches_reference(kFloat, [](GgmlGraph& s) {
      return ggml_sqr(s, ggml_cont(s, ggml_abs(s, s.input({1001, 70, 1, 1}))));
    }));
  });
  EXPECT_EQ(moved, on_npu() ? sizeof(float) * 1001 * 70 : 0);
}

TEST(Ops, LargeCopiesOfLongRowsGoByDmaInAnyOrder) {
  const uint64_t moved = growth_of("dma.written_bytes", [] {
    EXPECT_TRUE(matches_reference(kExact, [](GgmlGraph& s) {
      return ggml_cont(s, ggml_permute(s, s.input({131, 5, 53, 2}), 0, 2, 1, 3));
    }));
  });
  EXPECT_EQ(moved, on_npu() ? sizeof(float) * 131 * 5 * 53 * 2 : 0);
}

TEST(Ops, OneLongRowIsGatedInParts) {
  EXPECT_TRUE(matches_reference(kFloat, [](GgmlGraph& s) {
    return ggml_swiglu_split(s, s.input({8201, 1, 1, 1}), s.input({8201, 1, 1, 1}));
  }));
}

TEST(Ops, CacheRowsAreWrittenReadAndShiftedInEveryType) {
  for (const ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0,
                               GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_IQ4_NL}) {
    EXPECT_TRUE(matches_reference(kHalf, [&](GgmlGraph& s) {
      ggml_tensor* cache = s.state(type, {64, 9, 1, 1});
      ggml_tensor* rows = s.input({64, 3, 1, 1});
      ggml_tensor* written = ggml_set_rows(s, cache, rows, s.indices({3, 1, 1, 1}, {8, 0, 4}, GGML_TYPE_I64));
      return ggml_get_rows(s, written, s.indices({4, 1, 1, 1}, {4, 1, 8, 0}));
    })) << ggml_type_name(type);
    EXPECT_TRUE(matches_reference(kHalf, [&](GgmlGraph& s) {
      ggml_tensor* cache = s.state(type, {32, 2, 3, 1});
      ggml_tensor* floats = ggml_cast(s, cache, GGML_TYPE_F32);
      return ggml_cpy(s, ggml_rope(s, floats, s.indices({3, 1, 1, 1}, {-5, -1, 7}), 32, GGML_ROPE_TYPE_NEOX),
                      cache);
    })) << ggml_type_name(type);
  }
}

TEST(Ops, RowsOfATiledTable) {
  for (const ggml_type type : {GGML_TYPE_Q4_0, GGML_TYPE_Q6_K, GGML_TYPE_MXFP4, GGML_TYPE_F16}) {
    EXPECT_TRUE(matches_reference(kFloat, [&](GgmlGraph& s) {
      ggml_tensor* table = s.weights(type, {1280, 70, 1, 1});
      return ggml_get_rows(s, table, s.indices({5, 1, 1, 1}, {0, 31, 32, 63, 69}));
    }));
  }
}

TEST(Ops, SortsAndTransforms) {
  for (const ggml_sort_order order : {GGML_SORT_ORDER_ASC, GGML_SORT_ORDER_DESC}) {
    EXPECT_TRUE(matches_reference(
        kExact, [&](GgmlGraph& s) { return ggml_argsort(s, s.input({70, 3, 1, 1}), order); }));
  }
  for (const int64_t size : {2, 64, 256, 1024}) {
    EXPECT_TRUE(matches_reference(kFloat, [&](GgmlGraph& s) {
      ggml_tensor* matrix = s.input({size, size, 1, 1});
      ggml_tensor* result = ggml_mul_mat(s, matrix, s.input({size, 3, 1, 1}));
      ggml_mul_mat_set_hint(result, GGML_HINT_SRC0_IS_HADAMARD);
      return result;
    }));
  }
  EXPECT_TRUE(matches_reference(kFloat, [](GgmlGraph& s) {
    ggml_tensor* input = s.input({8, 70, 2, 1});
    return ggml_ssm_conv(s, input, s.weights(GGML_TYPE_F32, {4, 70, 1, 1}));
  }));
}

TEST(Ops, EqualValuesKeepTheirOrder) {
  GgmlGraph s(our_backend());
  ggml_tensor* order = ggml_argsort(s, s.input({70, 1, 1, 1}, {1, 2}), GGML_SORT_ORDER_DESC);
  s.prepare({order});
  ASSERT_EQ(s.run(), GGML_STATUS_SUCCESS);
  const Values indices = values_of(order);
  for (size_t i = 0; i < 70; ++i) EXPECT_EQ(indices[i], i < 35 ? 2 * i + 1 : 2 * (i - 35));
}

}  // namespace
}  // namespace hexatile::testing
