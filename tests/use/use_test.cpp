// What programs do with a model beyond one prompt, through llama.cpp's own interface, on our device and on
// its CPU backend. The weights are F32, so that the two differ only by rounding and any real fault stands
// out.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>

#include "accuracy/evaluate.h"
#include "models/architectures.h"

namespace hexatile {
namespace {

using Values = std::vector<float>;

// Root mean square differences, as shares of the values' own.
constexpr double kRounding = 0.01;
constexpr double kOtherResult = 0.1;

class Files {
 public:
  Files() { std::filesystem::create_directories(folder_); }
  ~Files() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::string write(const std::string& name, const std::function<Status(const std::string&)>& writer) const {
    const std::string path = folder_ / (name + ".gguf");
    if (!std::filesystem::exists(path)) EXPECT_TRUE(writer(path).ok());
    return path;
  }

 private:
  std::filesystem::path folder_ =
      std::filesystem::path(testing::TempDir()) / fmt::format("hexatile-use-{}", getpid());
} const files;

llama_model_ptr load(const std::string& name, bool on_device) {
  static ggml_backend_dev_t device = [] {
    accuracy::start_llama(false);
    return ggml_backend_reg_dev_get(ggml_backend_load(HEXATILE_PLUGIN), 0);
  }();
  const std::string path = files.write(name, [&](const std::string& to) {
    const auto model = std::ranges::find_if(models::all_models(),
                                            [&](const models::Model& each) { return each.name == name; });
    models::Builder builder(model->architecture, model->shape, {GGML_TYPE_F32, GGML_TYPE_F32, GGML_TYPE_F32});
    model->build(builder);
    return builder.write(to);
  });
  Result<llama_model_ptr> model =
      accuracy::load_model(path, on_device ? std::vector{device} : std::vector<ggml_backend_dev_t>{});
  if (!model.ok()) throw std::runtime_error(model.status().message());
  return std::move(*model);
}

class Session {
 public:
  using Configure = std::function<void(llama_context_params&)>;

  explicit Session(llama_model& model, const Configure& configure = {}) {
    llama_context_params params = llama_context_default_params();
    params.n_ctx = 256;
    params.n_threads = params.n_threads_batch = 1;
    params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    params.op_offload = false;
    if (configure) configure(params);
    context_.reset(llama_init_from_model(&model, params));
    if (!context_) throw std::runtime_error("no context");
  }

  operator llama_context*() const { return context_.get(); }
  llama_memory_t memory() const { return llama_get_memory(*this); }

  // Adds `count` tokens to each of these sequences, in one batch. Returns the logits after each one's last.
  Values feed(int count, const std::vector<llama_seq_id>& sequences = {0}) {
    llama_batch batch = llama_batch_init(count * static_cast<int>(sequences.size()), 0, 1);
    for (const llama_seq_id sequence : sequences) {
      const llama_pos first = llama_memory_seq_pos_max(memory(), sequence) + 1;
      for (int i = 0; i < count; ++i) {
        const int at = batch.n_tokens++;
        batch.token[at] =
            3 + ((first + i) * 37 + sequence * 101 + (first + i == changed_position ? 1 : 0)) % 290;
        batch.pos[at] = first + i;
        batch.n_seq_id[at] = 1;
        batch.seq_id[at][0] = sequence;
        batch.logits[at] = i + 1 == count ? 1 : 0;
      }
    }
    const int code = llama_decode(*this, batch);
    llama_batch_free(batch);
    if (code != 0) throw std::runtime_error("decoding failed");
    const float* logits = llama_get_logits(*this);
    return {logits,
            logits + sequences.size() * llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(*this)))};
  }

  llama_pos changed_position = -1;  // gets another token than usual

 private:
  llama_context_ptr context_;
};

double difference(const Values& actual, const Values& expected) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual.at(i) - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

using Scenario = std::function<Values(llama_model&)>;

Values on_cpu(const std::string& name, const Scenario& scenario) { return scenario(*load(name, false)); }
Values on_device(const std::string& name, const Scenario& scenario) { return scenario(*load(name, true)); }

double device_error(const std::string& name, const Scenario& scenario) {
  return difference(on_device(name, scenario), on_cpu(name, scenario));
}

TEST(Use, SeveralSequencesInOneCacheOrEachInItsOwn) {
  for (const char* name : {"llama", "gemma3", "lfm2", "qwen35"}) {
    for (const bool unified : {true, false}) {
      EXPECT_LT(device_error(name,
                             [&](llama_model& model) {
                               Session session(model, [&](llama_context_params& params) {
                                 params.n_seq_max = 3;
                                 params.kv_unified = unified;
                               });
                               session.feed(19, {0, 1});
                               session.feed(9, {1});
                               llama_memory_seq_cp(session.memory(), 1, 2, -1, -1);
                               session.feed(1, {0, 1, 2});
                               return session.feed(1, {0, 1, 2});
                             }),
                kRounding)
          << name << " " << unified;
    }
  }
}

TEST(Use, TokenByTokenEqualsTheWholePrompt) {
  for (const char* name : {"lfm2", "qwen35"}) {
    const llama_model_ptr model = load(name, true);
    Session stepwise(*model);
    for (int token = 0; token < 19; ++token) stepwise.feed(1);
    EXPECT_LT(difference(stepwise.feed(1), Session(*model).feed(20)), kRounding) << name;
  }
}

TEST(Use, ATokenOfAnyPrefillChunkReachesTheLastLogits) {
  constexpr int kChunk = 48;
  constexpr int kChunks = 5;
  const auto logits_changing = [](int position) {
    return [position](llama_model& model) {
      Session session(model, [](llama_context_params& params) { params.n_ubatch = kChunk; });
      session.changed_position = position;
      return session.feed(kChunk * kChunks);
    };
  };
  const Values ours = on_device("llama", logits_changing(-1));
  const Values theirs = on_cpu("llama", logits_changing(-1));
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    const Scenario changed = logits_changing(chunk * kChunk + 7);
    const double effect = difference(on_cpu("llama", changed), theirs);
    EXPECT_NEAR(difference(on_device("llama", changed), ours), effect, effect / 4) << chunk;
  }
}

TEST(Use, Embeddings) {
  for (const auto pooling : {LLAMA_POOLING_TYPE_MEAN, LLAMA_POOLING_TYPE_LAST}) {
    EXPECT_LT(device_error("qwen3",
                           [&](llama_model& model) {
                             const Session session(model, [&](llama_context_params& params) {
                               params.embeddings = true;
                               params.pooling_type = pooling;
                             });
                             std::vector<llama_token> tokens = {5, 80, 17, 200, 33, 9, 120};
                             EXPECT_EQ(llama_decode(session,
                                                    llama_batch_get_one(tokens.data(),
                                                                        static_cast<int32_t>(tokens.size()))),
                                       0);
                             const float* embedding = llama_get_embeddings_seq(session, 0);
                             return Values(embedding, embedding + llama_model_n_embd(&model));
                           }),
              kRounding);
  }
}

Status write_adapter(const std::string& path) {
  models::Writer writer("llama");
  gguf_set_val_str(writer.header(), "general.type", "adapter");
  gguf_set_val_str(writer.header(), "adapter.type", "lora");
  for (const auto& [name, rank] :
       std::map<std::string, int64_t>{{"blk.0.attn_q", 8}, {"blk.1.attn_output", 64}}) {
    writer.tensor(name + ".weight.lora_a", GGML_TYPE_F16, {256, rank}, {0, 0.1F});
    writer.tensor(name + ".weight.lora_b", GGML_TYPE_F16, {rank, 256}, {0, 0.1F});
  }
  return writer.write(path);
}

TEST(Use, ALoraAdapter) {
  const Scenario adapted = [](llama_model& model) {
    llama_adapter_lora* adapter =
        llama_adapter_lora_init(&model, files.write("adapter", write_adapter).c_str());
    Session session(model);
    float scale = 1;
    EXPECT_EQ(llama_set_adapters_lora(session, &adapter, 1, &scale), 0);
    session.feed(20);
    return session.feed(1);
  };
  EXPECT_LT(device_error("llama", adapted), kRounding);
  EXPECT_GT(difference(on_device("llama", adapted),
                       on_device("llama", [](llama_model& model) { return Session(model).feed(21); })),
            kOtherResult);
}

Session::Configure caches(ggml_type keys, ggml_type values) {
  return [=](llama_context_params& params) {
    params.type_k = keys;
    params.type_v = values;
  };
}

TEST(Use, SavedStateGoesOnBitForBit) {
  for (const char* name : {"llama", "qwen35"}) {
    const llama_model_ptr model = load(name, true);
    Session first(*model, caches(GGML_TYPE_Q8_0, GGML_TYPE_Q4_0));
    first.feed(30);
    std::vector<uint8_t> state(llama_state_get_size(first));
    state.resize(llama_state_get_data(first, state.data(), state.size()));
    Session second(*model, caches(GGML_TYPE_Q8_0, GGML_TYPE_Q4_0));
    second.feed(7);
    ASSERT_EQ(llama_state_set_data(second, state.data(), state.size()), state.size());
    EXPECT_EQ(second.feed(2), first.feed(2)) << name;
  }
}

// A small cache type is itself noisy, so we may be as far from exact as llama.cpp is, and half as far again.
void expect_as_exact_as_llama(ggml_type keys, ggml_type values, const std::function<Values(Session&)>& use) {
  const auto with = [&](ggml_type k, ggml_type v) {
    return [&use, k, v](llama_model& model) {
      Session session(model, caches(k, v));
      return use(session);
    };
  };
  const Values exact = on_cpu("llama", with(GGML_TYPE_F32, GGML_TYPE_F32));
  // llama.cpp's CPU backend aborts when it shifts BF16 keys.
  const Values theirs = on_cpu("llama", with(keys == GGML_TYPE_BF16 ? GGML_TYPE_F16 : keys, values));
  EXPECT_LT(difference(on_device("llama", with(keys, values)), exact),
            kRounding + 1.5 * difference(theirs, exact))
      << ggml_type_name(keys) << " " << ggml_type_name(values);
}

TEST(Use, EveryCacheTypeRunsAndShifts) {
  constexpr std::array kTypes = {GGML_TYPE_F32,    GGML_TYPE_F16,  GGML_TYPE_BF16,
                                 GGML_TYPE_Q8_0,   GGML_TYPE_Q4_0, GGML_TYPE_Q4_1,
                                 GGML_TYPE_IQ4_NL, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1};
  for (size_t i = 0; i < kTypes.size(); ++i) {
    for (const ggml_type values : {kTypes[i], kTypes[(i + 4) % kTypes.size()]}) {
      expect_as_exact_as_llama(kTypes[i], values, [](Session& session) {
        session.feed(24);
        llama_memory_seq_rm(session.memory(), 0, 4, 14);
        llama_memory_seq_add(session.memory(), 0, 14, -1, -10);
        return session.feed(1);
      });
    }
  }
}

TEST(Use, TwoModelsTakeTurnsAndOneOutlivesTheOther) {
  const llama_model_ptr llama = load("llama", true);
  Session session(*llama);
  {
    const llama_model_ptr gemma = load("gemma3", true);
    Session other(*gemma);
    for (int turn = 0; turn < 3; ++turn) {
      session.feed(4);
      other.feed(4);
    }
    EXPECT_LT(difference(other.feed(1),
                         on_cpu("gemma3", [](llama_model& model) { return Session(model).feed(13); })),
              kRounding);
  }
  EXPECT_LT(difference(session.feed(1),
                       on_cpu("llama", [](llama_model& model) { return Session(model).feed(13); })),
            kRounding);
}

// Each op in turn ends a graph early, so that what follows starts from the host's hands, unfused.
TEST(Use, AGraphMayBeCutAfterAnyOp) {
  const llama_model_ptr model = load("llama", true);
  const Values whole = Session(*model).feed(20);
  for (ggml_op op : {GGML_OP_RMS_NORM, GGML_OP_MUL, GGML_OP_MUL_MAT, GGML_OP_ROPE, GGML_OP_SET_ROWS,
                     GGML_OP_FLASH_ATTN_EXT, GGML_OP_ADD, GGML_OP_GLU}) {
    Session session(*model, [&](llama_context_params& params) {
      params.cb_eval = [](ggml_tensor* node, bool asking, void* cut) {
        return !asking || node->op == *static_cast<ggml_op*>(cut);
      };
      params.cb_eval_user_data = &op;
    });
    EXPECT_LT(difference(session.feed(20), whole), kRounding) << ggml_op_name(op);
  }
}

}  // namespace
}  // namespace hexatile
