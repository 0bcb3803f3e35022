#pragma once

#include <optional>
#include <string>

#include "tool/llama_arguments.h"
#include "tool/plan/memory.h"

namespace hexatile::tool::plan {

enum class Program : uint8_t { kServer, kChat, kAnswer, kImageAnswer, kEmbedding };

// As in "llama-server".
std::string_view name_of(Program program);
// Whether it prints one result and ends.
inline bool runs_once(Program program) { return program >= Program::kAnswer; }
inline bool takes_images(Program program) { return !runs_once(program) || program == Program::kImageAnswer; }

// The user's choices. The plan chooses the fields that are unset.
struct Request {
  Program program = Program::kServer;
  Setup fixed;  // all but the five fields below
  std::optional<uint64_t> context;
  std::optional<uint64_t> batch;
  std::optional<uint64_t> slots;
  std::optional<uint64_t> checkpoints;
  std::optional<uint64_t> prompt_cache_bytes;

  std::optional<Model> draft;
  Setup draft_fixed;
  std::optional<Projector> projector;
  uint64_t adapter_bytes = 0;
};

inline const LlamaOption kContextOption{{"--ctx-size", "-c"}, "LLAMA_ARG_CTX_SIZE"};
inline const LlamaOption kDeviceOption{{"--device", "-dev"}, "LLAMA_ARG_DEVICE"};
inline const LlamaOption kDraftOption{{"--model-draft", "-md", "--spec-draft-model"},
                                      "LLAMA_ARG_SPEC_DRAFT_MODEL"};
inline const LlamaOption kProjectorOption{{"--mmproj", "-mm"}, "LLAMA_ARG_MMPROJ"};
inline const LlamaOption kEmbeddingOption{{"--embedding", "--embeddings"}, "LLAMA_ARG_EMBEDDINGS"};
inline const LlamaOption kRerankingOption{{"--reranking", "--rerank"}, "LLAMA_ARG_RERANKING"};

struct Plan;
struct Planner;

// Adds our attention defaults to `arguments`, and then reads the request from them.
Result<Request> read_request(const Model& model, const Planner& planner, LlamaArguments& arguments);

// Adds the arguments that make llama.cpp follow the plan, on these devices.
void add_plan_arguments(const Plan& plan, const std::vector<std::string>& devices, LlamaArguments& arguments);

}  // namespace hexatile::tool::plan
