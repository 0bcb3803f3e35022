#pragma once

#include "device/matmul/experts.h"
#include "device/matmul/projection.h"
#include "device/op.h"

namespace hexatile::device {

struct VectorTiling {
  uint32_t prepared_tokens = 0;  // how many are quantised at a time
  uint32_t slot_bytes = 0;       // the largest slice of a panel
};

struct HmxTiling {
  uint32_t tokens = 0;         // in a chunk; a multiple of 32
  uint32_t inputs = 0;         // in a slice; a multiple of tiles::kSliceInputs
  uint32_t slots = 0;          // for expanded slices, and as many for their products
  uint32_t columns = 0;        // of an output that are finished at a time; a power of two from 64 on
  uint32_t token_buffers = 1;  // with 2, the next chunk is converted while HMX works on this one
  uint32_t corrects_bias = 0;  // only for integers: see kernels/hmx/kernels.h
};

// The tuning of wire::Matmul. A kernel reads only its own part.
struct MatmulTiling {
  VectorTiling vector;
  HmxTiling hmx;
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
  const View& expert_weights() const { return operands_[wire::Matmul::kExpertWeights]; }
  const Operands& all() const { return operands_; }
  wire::Glu glu() const { return operands_.epilogue.glu; }

  bool has_glu() const { return operands_.epilogue.has_glu(); }
  uint32_t count() const { return !weights(1) ? 1 : !weights(2) ? 2 : 3; }
  uint32_t outputs() const { return has_glu() ? 1 : count(); }

  // Why they cannot run, or null. The functions below need operands that pass.
  const char* check() const;

  ProjectionShape shape() const;
  MatmulTiling tiling() const { return operands_.tuning.as<MatmulTiling>(); }
  // Whether it has something that only the HMX kernels take.
  bool needs_hmx() const;
  bool is_batched() const { return !expert_ids() && input().shape[2] * input().shape[3] != 1; }
  // One matrix of each batch of weights, with one batch of tokens.
  Projection projection(uint32_t weights2, uint32_t weights3, uint32_t batch2, uint32_t batch3) const;

 private:
  const char* check_matrix(uint32_t matrix) const;
  const char* check_experts() const;
  bool overwrites_input() const;

  const Operands& operands_;
};

// The independent projections of one matmul: one for each expert or batch.
class ProjectionSeries {
 public:
  ProjectionSeries(const Context& context, const Operands& operands)
      : matmul_(operands), groups_(context, operands), has_experts_(matmul_.expert_ids()) {}

  const MatmulOperands& matmul() const { return matmul_; }
  uint32_t size() const {
    return has_experts_ ? matmul_.weights().shape[2] : matmul_.input().shape[2] * matmul_.input().shape[3];
  }
  // An expert may have none.
  uint32_t tokens(uint32_t member) const {
    return has_experts_ ? groups_.tokens_of(member).size() : matmul_.input().shape[1];
  }
  const TokenIndex* indices(uint32_t member) const {
    return has_experts_ ? groups_.tokens_of(member).data() : nullptr;
  }
  // A member's place in dimensions 2 and 3 of the weights, and then of the input and outputs.
  std::array<uint32_t, 4> place_of(uint32_t member) const;
  Projection projection(uint32_t member) const;

 private:
  MatmulOperands matmul_;
  ExpertGroups groups_;
  bool has_experts_;
};

}  // namespace hexatile::device
