#pragma once

#include "device/matmul/experts.h"
#include "device/matmul/hmx.h"
#include "device/matmul/projection.h"
#include "device/matmul/vector.h"
#include "device/op.h"

namespace hexatile::device {

// The tuning of wire::Matmul.
struct MatmulTiling {
  VectorTiling vector;
  uint32_t min_hmx_tokens = 0;  // a projection of fewer tokens runs on the vector unit; 0 if all do
  HmxTiling hmx{};

  bool on_hmx(uint32_t tokens) const { return min_hmx_tokens != 0 && tokens >= min_hmx_tokens; }
};

// The operands of wire::Matmul, by name.
class MatmulOperands {
 public:
  explicit MatmulOperands(const Operands& operands) : operands_(operands) {}

  const View& out(uint32_t matrix = 0) const { return operands_[wire::Matmul::kOut + matrix]; }
  const View& weights(uint32_t matrix = 0) const { return operands_[wire::Matmul::kWeights + matrix]; }
  const View& bias(uint32_t matrix = 0) const { return operands_[wire::Matmul::kBias + matrix]; }
  const View& input() const { return operands_[wire::Matmul::kInput]; }
  const View& residual() const { return operands_[wire::Matmul::kResidual]; }
  const View& expert_ids() const { return operands_[wire::Matmul::kExpertIds]; }
  wire::Glu glu() const { return operands_.epilogue.glu; }

  bool has_glu() const { return operands_.epilogue.has_glu(); }
  uint32_t count() const { return !weights(1) ? 1 : !weights(2) ? 2 : 3; }
  uint32_t outputs() const { return has_glu() ? 1 : count(); }

  // Why they cannot run, or null. The functions below need operands that pass.
  const char* check() const;

  ProjectionShape shape() const;
  MatmulTiling tiling() const { return operands_.tuning.as<MatmulTiling>(); }
  // The size of the ExpertGroups table, which takes the end of the workspace.
  uint64_t expert_table_bytes() const;
  // One matrix of each batch of weights, with one batch of tokens.
  Projection projection(uint32_t weights2, uint32_t weights3, uint32_t batch2, uint32_t batch3) const;

 private:
  const char* check_matrix(uint32_t matrix) const;
  const char* check_experts() const;
  bool is_batched() const { return input().shape[2] * input().shape[3] != 1; }
  bool overwrites_input() const;

  const Operands& operands_;
};

// The independent projections of one matmul: one for each expert if `groups` is given, else one for each
// batch.
class ProjectionSeries {
 public:
  explicit ProjectionSeries(const MatmulOperands& matmul, const ExpertGroups* groups = nullptr)
      : matmul_(matmul), groups_(groups) {}

  uint32_t size() const {
    return groups_ != nullptr ? matmul_.weights().shape[2]
                              : matmul_.input().shape[2] * matmul_.input().shape[3];
  }
  // An expert may have none.
  uint32_t tokens(uint32_t member) const {
    return groups_ != nullptr ? groups_->tokens_of(member).size() : matmul_.input().shape[1];
  }
  Projection projection(uint32_t member) const;

 private:
  const MatmulOperands& matmul_;
  const ExpertGroups* groups_;
};

}  // namespace hexatile::device
