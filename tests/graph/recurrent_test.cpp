// Recurrent layers as llama.cpp builds them, and the transposing copies that they need where they are not
// fused.
#include <rapidcheck.h>

#include <cmath>

#include "graph/ggml_graph.h"
#include "support/delta_net.h"

namespace hexatile::testing {
namespace {

constexpr double kFloat = 2e-5;
constexpr double kHalf = 1.5e-3;  // about ten roundings to FP16, one after another
constexpr int64_t kHead = 128;

using Results = std::vector<ggml_tensor*>;

Values noise(size_t count, float low, float high) {
  std::minstd_rand random(count);
  Values values(count);
  for (float& value : values) value = std::uniform_real_distribution(low, high)(random);
  return values;
}

// One layer's cache of states. Sequence s starts from row sources[s], and its snapshot k goes to row k *
// cells + first + s.
struct Cells {
  Values sources = {0};
  int64_t first = 0;
  int64_t cells = 4;
  int64_t snapshots = 1;

  int64_t sequences() const { return static_cast<int64_t>(sources.size()); }
  ggml_tensor* cache(GgmlGraph& g, int64_t values, Values initial = {}) const {
    return g.state(GGML_TYPE_F32, {values, cells * snapshots, 1, 1}, std::move(initial));
  }
  ggml_tensor* gather(GgmlGraph& g, ggml_tensor* cache) const {
    return ggml_get_rows(g, cache, g.indices({sequences(), 1, 1, 1}, sources));
  }
  ggml_tensor* store(GgmlGraph& g, ggml_tensor* state, ggml_tensor* cache, int64_t back = 0) const {
    return ggml_cpy(g, state,
                    ggml_view_2d(g, cache, cache->ne[0], sequences(), cache->nb[1],
                                 (back * cells + first) * cache->nb[1]));
  }
};

// In place; moved; swapped; several from one state, which one of them overwrites; and a rotation.
const std::array kCellCases = {Cells{{1, 2}, 1}, Cells{{3}, 0}, Cells{{1, 0}, 0}, Cells{{1, 1, 1}, 0},
                               Cells{{2, 3, 1}, 1}};

struct Delta {
  int64_t tokens;
  int64_t size = kHead;
  int64_t key_heads = 1;
  int64_t heads = 2;
  Cells cells;
  bool gate_per_key = false;
  enum { kRaw, kL2, kRms } norm = kL2;
  // These repeat to fill their tensors.
  Values gates = noise(1009, -0.2F, 0);
  Values betas = noise(1013, 0, 1);
  Values keys;
  Values values;
  Values state;

  ggml_tensor* node(GgmlGraph& g, ggml_tensor* initial, int64_t snapshots = 1) const {
    const int64_t sequences = cells.sequences();
    const auto normalised = [&](Values given) {
      ggml_tensor* raw = g.input({size, key_heads, tokens, sequences}, std::move(given));
      if (norm == kRms)
        return ggml_scale(g, ggml_rms_norm(g, raw, 0.01F), 1 / std::sqrt(static_cast<float>(size)));
      return norm == kL2 ? ggml_l2_norm(g, raw, 1e-6F) : raw;
    };
    ggml_tensor* query = normalised({});
    ggml_tensor* key = normalised(keys);
    ggml_tensor* value = g.input({size, heads, tokens, sequences}, values);
    return gated_delta_net(g, snapshots, query, key, value,
                           g.input({gate_per_key ? size : 1, heads, tokens, sequences}, gates),
                           g.input({1, heads, tokens, sequences}, betas), initial);
  }

  ggml_tensor* gather_state(GgmlGraph& g, ggml_tensor* cache) const {
    const auto shape = delta_state_shape(size, heads, cells.sequences());
    return ggml_reshape_4d(g, cells.gather(g, cache), shape[0], shape[1], shape[2], shape[3]);
  }

  // The results are the cache, and the outputs as a model uses them: each normalised, however small it is.
  Results operator()(GgmlGraph& g) const {
    const int64_t values_each = size * size * heads;
    const int64_t sequences = cells.sequences();
    ggml_tensor* cache = cells.cache(g, values_each, state);
    ggml_tensor* both = node(g, gather_state(g, cache));
    ggml_tensor* out = ggml_view_2d(g, both, size, heads * tokens * sequences, size * sizeof(float), 0);
    ggml_tensor* stored =
        cells.store(g, ggml_view_1d(g, both, values_each * sequences, ggml_nbytes(out)), cache);
    return {stored, ggml_rms_norm(g, out, 0), cache};
  }
};

// Checks the results, and that HMX took this many chunks of a head.
void expect_chunks(const Delta& delta, uint64_t chunks, double tolerance = kHalf) {
  const auto run = [&] {
    EXPECT_TRUE(matches_reference(on_npu() && chunks != 0 ? tolerance : kFloat, Build(delta)));
  };
  EXPECT_EQ(growth_of("delta_chunks.hmx", run), on_npu() ? chunks : 0)
      << "gate " << delta.gates[0] << ", beta " << delta.betas[0];
}

TEST(Recurrent, DeltaNetInF32) {
  for (const int64_t size : {kHead, int64_t{64}, int64_t{45}, int64_t{3}}) {
    for (const int64_t tokens : {1, 5}) {
      SCOPED_TRACE(::testing::Message() << size << " x " << tokens);
      expect_chunks({.tokens = tokens, .size = size, .key_heads = 2, .heads = 4, .norm = Delta::kRms}, 0);
    }
  }
  expect_chunks({.tokens = 19, .gate_per_key = true}, 0);
  expect_chunks({.tokens = 19, .size = 40, .gate_per_key = true}, 0);
}

TEST(Recurrent, DeltaNetInChunks) {
  for (const int64_t tokens : {24, 34, 35, 100}) {
    SCOPED_TRACE(tokens);
    expect_chunks({.tokens = tokens}, 2 * ((tokens - 2 + 31) / 32));
  }
  expect_chunks({.tokens = 40, .key_heads = 3, .heads = 9, .cells = {{0, 1}}, .norm = Delta::kRms}, 36);
}

TEST(Recurrent, ChunksHoldAtEveryMagnitude) {
  const auto scaled = [](Values values, size_t run, const Values& factors) {
    for (size_t i = 0; i < values.size(); ++i) values[i] *= factors[i / run % factors.size()];
    return values;
  };
  const Values unit = noise(70 * 2 * kHead, -1, 1);
  for (const float magnitude : {1e-14F, 1e9F}) {
    SCOPED_TRACE(magnitude);
    expect_chunks(
        {.tokens = 70, .values = scaled(unit, 1, {magnitude}), .state = scaled(unit, 1, {magnitude})}, 6);
  }
  // Tokens of very different sizes, between which the gates forget everything.
  expect_chunks({.tokens = 70,
                 .gates = {-INFINITY, -1e30F, 0, 0, -0.1F, 0},
                 .betas = noise(99, 0.1F, 1),
                 .values = scaled(unit, 6 * kHead, {1e8F, 1e-8F, 1})},
                6);
  expect_chunks({.tokens = 70, .gates = noise(99, -20, 0)}, 6);
  expect_chunks({.tokens = 70, .gates = {0}, .betas = {0, 1.99F, 1, 1e-6F, 0.5F}}, 6);
  expect_chunks(
      {.tokens = 70, .norm = Delta::kRaw, .keys = scaled(unit, kHead, {1e-5F, 0.1F, 1e-2F}), .state = {0}},
      6);
}

// Powers of such a system grow as binomial coefficients, although its inverse is small.
TEST(Recurrent, ChunksHoldWhenKeysRepeat) {
  expect_chunks({.tokens = 70, .gates = {0}, .betas = {1, 0.98F, 0.99F}, .keys = noise(kHead, -1, 1)}, 6,
                2 * kHalf);
}

TEST(Recurrent, ChunksGiveWayToF32WhereTheStateMayGrow) {
  expect_chunks({.tokens = 40, .gates = noise(99, -0.1F, 0.1F)}, 0);
  expect_chunks({.tokens = 12, .betas = noise(99, -0.5F, 0)}, 0);
  expect_chunks({.tokens = 12, .betas = noise(99, 2, 3)}, 0);
  expect_chunks({.tokens = 12, .values = noise(999, -1e15F, 1e15F)}, 0);
  expect_chunks({.tokens = 12, .state = noise(999, -1e15F, 1e15F)}, 0);
  Values late(2 * 70, -0.1F);
  late[2 * 40] = 3;  // in the first head's second chunk
  expect_chunks({.tokens = 70, .gates = late}, 1 + 3);
}

TEST(Recurrent, DeltaNetWritesSnapshots) {
  for (const auto& [tokens, snapshots] :
       {std::pair<int64_t, int64_t>{4, 4}, {2, 4}, {5, 2}, {40, 2}, {40, 4}}) {
    const Delta delta{.tokens = tokens, .cells = {{0, 1}}};
    EXPECT_TRUE(matches_reference(
        tokens < 8 ? kFloat : kHalf,
        [&](GgmlGraph& g) {
          const int64_t values = kHead * kHead * delta.heads;
          const int64_t written = std::min(tokens, snapshots) * 2 * values;
          ggml_tensor* both =
              delta.node(g, g.input(delta_state_shape(kHead, delta.heads, 2, snapshots)), snapshots);
          const int64_t room = kStateHoldsSnapshots ? written : snapshots * 2 * values;
          return ggml_dup(g, ggml_view_1d(g, both, written, ggml_nbytes(both) - room * sizeof(float)));
        }))
        << tokens << " tokens, " << snapshots << " snapshots";
  }
}

struct Conv {
  int64_t tokens;
  int64_t channels = 192;
  int64_t taps = 4;
  Cells cells;
  bool is_gated = false;  // as in LFM2; otherwise as in Qwen3.5

  Results operator()(GgmlGraph& g) const {
    const int64_t sequences = cells.sequences();
    ggml_tensor* cache = cells.cache(g, (taps - 1) * channels);
    ggml_tensor* wide = g.input({2 * channels, tokens, sequences, 1});
    const auto half = [&](int64_t i) {
      return ggml_view_3d(g, wide, channels, tokens, sequences, wide->nb[1], wide->nb[2],
                          i * channels * sizeof(float));
    };
    ggml_tensor* input = is_gated ? ggml_mul(g, half(0), half(1)) : half(1);
    ggml_tensor* joined =
        ggml_concat(g, ggml_reshape_3d(g, cells.gather(g, cache), taps - 1, channels, sequences),
                    ggml_transpose(g, input), 0);
    Results results;
    for (int64_t back = cells.snapshots; back-- != 0;) {
      const size_t offset = std::max<int64_t>(tokens - back, 0) * sizeof(float);
      results.push_back(cells.store(
          g, ggml_view_3d(g, joined, taps - 1, channels, sequences, joined->nb[1], joined->nb[2], offset),
          cache, back));
    }
    ggml_tensor* out = ggml_ssm_conv(g, joined, g.weights(GGML_TYPE_F32, {taps, channels, 1, 1}));
    results.insert(results.end(), {is_gated ? out : ggml_silu(g, out), cache});
    return results;
  }
};

uint64_t commands_of(double tolerance, const Build& build) {
  return growth_of("commands", [&] { EXPECT_TRUE(matches_reference(tolerance, build)); });
}

TEST(Recurrent, LayersAreOneCommandOnTheirCache) {
  for (const Cells& cells : kCellCases) {
    SCOPED_TRACE(::testing::PrintToString(cells.sources));
    EXPECT_EQ(commands_of(kFloat, Conv{.tokens = 1, .cells = cells}), 1);
    EXPECT_EQ(commands_of(kFloat, Conv{.tokens = 7, .taps = 3, .cells = cells, .is_gated = true}), 1);
    // The second is the norm of the outputs.
    EXPECT_EQ(commands_of(kFloat, Delta{.tokens = 1, .cells = cells}), 2);
    EXPECT_EQ(commands_of(kHalf, Delta{.tokens = 9, .cells = cells, .norm = Delta::kRms}), 2);
  }
}

TEST(Recurrent, ConvolutionWritesSnapshots) {
  for (const int64_t tokens : {1, 3, 70}) {
    // The first sequence goes back to its own snapshot, and the second to the first's.
    EXPECT_EQ(
        commands_of(kFloat, Conv{.tokens = tokens, .cells = {.sources = {5}, .first = 1, .snapshots = 3}}),
        1);
    EXPECT_EQ(
        commands_of(kFloat, Conv{.tokens = tokens, .cells = {.sources = {5, 9}, .first = 1, .snapshots = 3}}),
        1);
  }
}

// llama.cpp moves the states of idle sequences after it has gathered those of the batch, and maybe over them.
TEST(Recurrent, AStateThatIsOverwrittenEarlyIsGatheredFirst) {
  const Delta delta{.tokens = 2, .cells = {{1}}};
  EXPECT_TRUE(matches_reference(kFloat, Build([&](GgmlGraph& g) {
                                  const int64_t values = kHead * kHead * delta.heads;
                                  ggml_tensor* cache = delta.cells.cache(g, values);
                                  ggml_tensor* state = delta.gather_state(g, cache);
                                  const Cells idle{{0}, 1};
                                  ggml_tensor* moved = idle.store(g, idle.gather(g, cache), cache);
                                  g.expand(state);
                                  return Results{moved, delta.node(g, state), cache};
                                })));
}

TEST(Recurrent, AStateRowOutOfRangeIsAnError) {
  GgmlGraph g(our_backend());
  const Results results = Conv{.tokens = 1, .cells = {{4}}}(g);
  const Values before = values_of(results.back());
  g.prepare(results);
  EXPECT_NE(g.run(), GGML_STATUS_SUCCESS);
  EXPECT_EQ(values_of(results.back()), before);
}

TEST(Recurrent, ConvolutionsOfAnyShape) {
  const auto between = [](int64_t low, int64_t high) {
    return *rc::gen::resize(100, rc::gen::inRange(low, high + 1));
  };
  EXPECT_TRUE(rc::check([&] {
    const Conv conv{.tokens = between(1, between(0, 1) != 0 ? 5 : 300),
                    .channels = between(0, 1) != 0 ? 64 * between(1, 9) : between(1, 200),
                    .taps = between(2, 5),
                    .cells = kCellCases[between(0, 2)],
                    .is_gated = between(0, 1) != 0};
    RC_ASSERT(matches_reference(kFloat, Build(conv)));
  }));
}

TEST(Recurrent, TranspositionsAreExact) {
  for (const Shape& shape : {Shape{300, 131, 2, 1}, Shape{33, 5, 3, 2}, Shape{64, 2, 70, 1}}) {
    for (const std::array<int, 4>& to :
         {std::array{1, 0, 2, 3}, std::array{1, 2, 0, 3}, std::array{2, 0, 1, 3}}) {
      EXPECT_TRUE(matches_reference(0, Build([&](GgmlGraph& g) {
                                      const auto permuted = [&] {
                                        return ggml_permute(g, g.input(shape), to[0], to[1], to[2], to[3]);
                                      };
                                      ggml_tensor* dense = ggml_cont(g, permuted());
                                      ggml_tensor* target = permuted();
                                      return Results{dense, ggml_cpy(g, dense, target), target->view_src};
                                    })))
          << ::testing::PrintToString(shape) << ::testing::PrintToString(to);
    }
  }
}

}  // namespace
}  // namespace hexatile::testing
