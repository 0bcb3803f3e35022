#include "tool/plan/request.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/sizes.h"
#include "base/text.h"
#include "tool/plan/plan.h"
#include "tool/text.h"

namespace hexatile::tool::plan {
namespace {

const LlamaOption kFlash{{"--flash-attn", "-fa"}, "LLAMA_ARG_FLASH_ATTN"};
const LlamaOption kBatch{{"--ubatch-size", "-ub"}, "LLAMA_ARG_UBATCH"};
const LlamaOption kLogicalBatch{{"--batch-size", "-b"}, "LLAMA_ARG_BATCH"};
const LlamaOption kSlots{{"--parallel", "-np"}, "LLAMA_ARG_N_PARALLEL"};
const LlamaOption kCheckpoints{{"--ctx-checkpoints", "-ctxcp", "--swa-checkpoints"},
                               "LLAMA_ARG_CTX_CHECKPOINTS"};
const LlamaOption kPromptCache{{"--cache-ram", "-cram"}, "LLAMA_ARG_CACHE_RAM"};
const LlamaOption kUnified{{"--kv-unified", "-kvu"}, "LLAMA_ARG_KV_UNIFIED"};
const LlamaOption kNotUnified{{"--no-kv-unified", "-no-kvu"}};
const LlamaOption kLayerSplit{{"--tensor-split", "-ts"}, "LLAMA_ARG_TENSOR_SPLIT"};

// The options that exist separately for the main model and a draft model.
struct ModelOptions {
  LlamaOption key_type;
  LlamaOption value_type;
  LlamaOption placement;
};

const ModelOptions kMain{{{"--cache-type-k", "-ctk"}, "LLAMA_ARG_CACHE_TYPE_K"},
                         {{"--cache-type-v", "-ctv"}, "LLAMA_ARG_CACHE_TYPE_V"},
                         {{"--override-tensor", "-ot"}, "LLAMA_ARG_OVERRIDE_TENSOR"}};
const ModelOptions kDraft{
    {{"--cache-type-k-draft", "-ctkd", "--spec-draft-type-k"}, "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K"},
    {{"--cache-type-v-draft", "-ctvd", "--spec-draft-type-v"}, "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V"},
    {{"--override-tensor-draft", "-otd", "--spec-draft-override-tensor"}}};

constexpr uint32_t kMaxContext = 1 << 24;
constexpr uint32_t kMaxBatch = 1 << 16;
constexpr uint64_t kLongestEmbeddedText = 2048;  // in tokens, unless the user chooses
constexpr uint32_t kMaxSlots = 256;
constexpr uint32_t kMaxCheckpoints = 1 << 16;
constexpr uint32_t kMaxCacheMib = 1 << 22;

// Parses llama.cpp's options, and keeps the first error.
class OptionReader {
 public:
  OptionReader(LlamaArguments& arguments, Engine engine) : arguments_(arguments), engine_(engine) {}

  const Status& status() const { return status_; }

  std::optional<uint64_t> number(const LlamaOption& option, uint32_t min, uint32_t max, double unit = 1) {
    const std::optional<std::string> text = arguments_.effective(option);
    if (!text) return std::nullopt;
    const double value = parse_size(*text, unit).value_or(-1) / unit;
    if (value >= min && value <= max && value == std::floor(value)) {
      // llama.cpp would read "4k" as 4.
      if (!parse_count(*text)) arguments_.replace(option, std::to_string(static_cast<uint64_t>(value)));
      return value;
    }
    refuse(option, *text, fmt::format("a number from {} to {}", min, max));
    return std::nullopt;
  }

  Setup fixed_setup(const Model& model, const ModelOptions& options) {
    Setup setup;
    setup.flash_attention = !is_off(arguments_.find(kFlash).value_or("on"));
    if (engine_ != Engine::kGpu && !model.head_sizes.empty())
      prefer_attention_defaults(model, options, setup);
    setup.key_type = cache_type(options.key_type);
    setup.value_type = cache_type(options.value_type);
    setup.unified_cache = arguments_.find_switch(kUnified, kNotUnified).value_or(true);
    setup.full_windows = arguments_.find_switch({{"--swa-full"}, "LLAMA_ARG_SWA_FULL"}).value_or(false);
    setup.maps_file =
        arguments_.find_switch({{"--mmap"}, "LLAMA_ARG_MMAP"}, {{"--no-mmap"}}).value_or(true) &&
        !arguments_.find_switch({{"--direct-io", "-dio"}, "LLAMA_ARG_DIO"}, {{"--no-direct-io", "-ndio"}})
             .value_or(false) &&
        !arguments_.find_switch({{"--mlock"}, "LLAMA_ARG_MLOCK"}).value_or(false);
    if (arguments_.find_switch(kEmbeddingOption).value_or(false) ||
        arguments_.find_switch(kRerankingOption).value_or(false))
      setup.outputs = kMaxBatch;
    setup.shares_embeddings = engine_ != Engine::kGpu && !arguments_.find(options.placement);
    return setup;
  }

 private:
  void refuse(const LlamaOption& option, const std::string& text, const std::string& accepted) {
    if (status_.ok())
      status_ = Status::error("{}: '{}' is not valid: use {}", option.names.front(), text, accepted);
  }

  void prefer_attention_defaults(const Model& model, const ModelOptions& options, const Setup& setup) {
    arguments_.set_default(kFlash, "on");
    // A quantised cache needs flash attention, and heads that are whole blocks.
    const uint64_t block = ggml_blck_size(GGML_TYPE_Q8_0);
    if (!setup.flash_attention ||
        std::ranges::any_of(model.head_sizes, [&](uint64_t size) { return size % block != 0; }))
      return;
    arguments_.set_default(options.key_type, "q8_0");
    arguments_.set_default(options.value_type, "q8_0");
  }

  ggml_type cache_type(const LlamaOption& option) {
    const std::string name = arguments_.effective(option).value_or("f16");
    std::vector<std::string_view> names;
    for (const ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q5_1,
                                 GGML_TYPE_Q5_0, GGML_TYPE_Q4_1, GGML_TYPE_Q4_0, GGML_TYPE_IQ4_NL}) {
      if (names.emplace_back(ggml_type_name(type)) == name) return type;
    }
    refuse(option, name, fmt::format("{}", fmt::join(names, ", ")));
    return GGML_TYPE_F16;
  }

  LlamaArguments& arguments_;
  Engine engine_;
  Status status_;
};

// Puts a tied embedding table on the device. Otherwise llama.cpp keeps a second copy on the CPU for look-ups.
void share_embeddings(const Model& model, const ModelOptions& options, const std::string& device,
                      LlamaArguments& arguments) {
  if (model.tied_bytes > 0) arguments.set_default(options.placement, "^token_embd.weight=" + device);
}

}  // namespace

std::string_view name_of(Program program) {
  constexpr std::array kNames{"llama-server", "llama-cli", "llama-completion", "llama-mtmd-cli",
                              "llama-embedding"};
  return kNames.at(static_cast<size_t>(program));
}

Result<Request> read_request(const Model& model, const Planner& planner, LlamaArguments& arguments) {
  OptionReader reader(arguments, planner.machine.engine);
  Request request;
  request.program = planner.program;
  request.fixed = reader.fixed_setup(model, kMain);
  if (planner.draft) request.draft_fixed = reader.fixed_setup(*planner.draft, kDraft);
  request.draft = planner.draft;
  if (takes_images(request.program))
    request.projector = planner.projector ? planner.projector : model.projector;
  request.adapter_bytes = planner.adapter_bytes;

  request.context = reader.number(kContextOption, 0, kMaxContext);
  if (request.context == 0) request.context = model.trained_context;
  request.batch = reader.number(kBatch, 1, kMaxBatch);
  if (const auto logical = reader.number(kLogicalBatch, 1, kMaxContext);
      logical && *logical < request.batch.value_or(kDefaultBatch))
    request.batch = logical;
  // An encoder needs a whole text in one batch, and some models a whole image.
  const uint64_t longest_text =
      std::min(request.context.value_or(kMaxContext), std::min(model.trained_context, kLongestEmbeddedText));
  if (request.program == Program::kEmbedding) {
    request.fixed.outputs = kMaxBatch;
    request.batch = request.context = request.context.value_or(longest_text);
  }
  if (!request.batch && request.fixed.outputs > 1) request.batch = std::max(longest_text, kDefaultBatch);
  if (!request.batch && request.projector) request.batch = kDefaultBatch;
  request.slots = arguments.find(kSlots) == "-1" ? kDefaultSlots : reader.number(kSlots, 1, kMaxSlots);
  request.checkpoints = reader.number(kCheckpoints, 0, kMaxCheckpoints);
  const auto cache_mib = arguments.find(kPromptCache) == "-1"
                             ? kMaxCacheMib
                             : reader.number(kPromptCache, 0, kMaxCacheMib, kMiB);
  if (cache_mib) request.prompt_cache_bytes = *cache_mib * kMiB;
  // The plan does not depend on these, but they may have a unit too. Negative values have special meanings.
  for (const LlamaOption& option :
       {LlamaOption{{"--predict", "-n", "--n-predict"}, "LLAMA_ARG_N_PREDICT"}, LlamaOption{{"--keep"}}}) {
    if (!arguments.find(option).value_or("-").starts_with('-')) reader.number(option, 0, INT32_MAX);
  }
  if (!reader.status().ok()) return reader.status();
  return request;
}

void add_plan_arguments(const Plan& plan, const std::vector<std::string>& devices,
                        LlamaArguments& arguments) {
  const Setup& setup = plan.setup;
  const Program program = plan.request.program;
  const std::string names = fmt::format("{}", fmt::join(devices, ","));
  arguments.set_default({{"--model"}}, plan.model.path);
  arguments.set_default(kDeviceOption, names);
  arguments.set_default(kContextOption, std::to_string(setup.context));
  arguments.set_default(kBatch, std::to_string(setup.batch));
  if (program == Program::kServer) {
    arguments.set_default(kSlots, std::to_string(setup.slots));
    if (setup.unified_cache) arguments.set_default(kUnified);
  }
  if (program == Program::kEmbedding) arguments.set_default(kLogicalBatch, std::to_string(setup.batch));
  if (plan.request.projector) arguments.set_default(kProjectorOption, plan.request.projector->path);
  if (!runs_once(program)) {
    arguments.set_default(kCheckpoints, std::to_string(setup.checkpoints));
    arguments.set_default(kPromptCache, std::to_string(setup.prompt_cache_bytes / kMiB));
  }
  if (plan.request.draft) arguments.set_default({{"--device-draft", "-devd", "--spec-draft-device"}}, names);
  if (plan.machine.engine == Engine::kGpu) return;

  arguments.set_default({{"--fit", "-fit"}, "LLAMA_ARG_FIT"}, "off");
  if (plan.sessions.size() > 1) {
    std::vector<uint32_t> stages(plan.sessions.size());
    std::ranges::transform(plan.sessions, stages.begin(), &Session::stages);
    arguments.set_default(kLayerSplit, fmt::format("{}", fmt::join(stages, ",")));
  }
  share_embeddings(plan.model, kMain, devices.back(), arguments);
  if (plan.request.draft) share_embeddings(*plan.request.draft, kDraft, devices.back(), arguments);
}

}  // namespace hexatile::tool::plan
