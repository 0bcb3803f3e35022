#include "device/matmul/hmx.h"

#include <algorithm>

#include "base/half.h"
#include "device/hmx_queue.h"
#include "kernels/hmx/kernels.h"
#include "kernels/rows.h"
#include "platform/hmx.h"

namespace hexatile::device {
namespace {

using tiles::kPanelRows;

constexpr uint32_t kSumRowBytes = kPanelRows * sizeof(float);

// One thread's work on one chunk of tokens.
class HmxWorker {
 public:
  HmxWorker(Context& context, Worker& worker, const Projection& projection, const HmxTiling& tiling,
            const HmxLayout& layout, Interval tokens)
      : context_(context),
        worker_(worker),
        projection_(projection),
        tiling_(tiling),
        layout_(layout),
        tokens_(tokens),
        memory_(context.scratch(layout.first_thread + worker.index * layout.thread_bytes)),
        activation_stride_(ceil_div(projection.inputs, tiles::kTileInputs) * hmx::kTileBytes) {}

  // Converts this thread's share of the tokens to activation tiles, and fetches its first slice of weights.
  void prepare() {
    fetch(first_slice());
    const Interval pairs = share_of(ceil_div(tokens_.size(), 2), worker_.index, tiling_.threads);
    DmaQueue::Ticket arrival = pairs.size() != 0 ? stage(pairs.begin) : 0;
    for (uint32_t pair = pairs.begin; pair < pairs.end; ++pair) {
      const DmaQueue::Ticket ticket = arrival;
      if (pair + 1 < pairs.end) arrival = stage(pair + 1);
      worker_.dma.wait(ticket);
      const uint32_t token = 2 * pair;
      context_.kernels().hmx->prepare(
          {.values = {staged(token), staged(std::min(token + 1, tokens_.size() - 1))},
           .inputs = projection_.inputs,
           .tiles = context_.scratch(layout_.activations + token / kTileTokens * activation_stride_ +
                                     pair % (kTileTokens / 2) * kVectorBytes),
           .factors = context_.scratch(layout_.token_factors + token * kVectorBytes)});
      context_.report_progress();
    }
    worker_.dma.drain();
  }

  // While HMX multiplies a slice, DMA fetches the next one and this thread reads out the previous one.
  void multiply() {
    Slice previous{};
    HmxQueue::Ticket multiplied = 0;
    DmaQueue::Ticket arrival = 0;
    for (Slice slice = first_slice(); slice; previous = slice, slice = next_slice(slice)) {
      if (previous) worker_.dma.wait(arrival);
      arrival = fetch(next_slice(slice));
      if (previous && tiling_.weight_buffers == 1) context_.hmx().wait(multiplied);
      expand(slice);
      const HmxQueue::Ticket ticket = start_product(slice);
      if (starts_from_residual(slice)) fetch_residual(slice, slice.sums);
      if (previous) read_out(previous, multiplied);
      multiplied = ticket;
      context_.report_progress();
    }
    if (previous) read_out(previous, multiplied);
    worker_.dma.drain();
  }

 private:
  // Some inputs of one panel.
  struct Slice {
    uint32_t matrix = 0;
    uint32_t first_row = 0;
    uint32_t rows = 0;  // 0 past the last slice
    uint32_t first_input = 0;
    uint32_t inputs = 0;
    uint32_t buffer = 0;  // which half of each double buffer it uses
    uint32_t sums = 0;    // the same for the sums, which alternate by panel and not by slice

    explicit operator bool() const { return rows != 0; }
  };

  // The start of the panel that lies `panels` beyond this slice's.
  Slice skip_panels(Slice slice, uint32_t panels) const {
    const uint32_t outputs = projection_.glu ? 1 : projection_.count;
    uint32_t panel = slice.first_row / kPanelRows + panels;
    slice.rows = 0;
    slice.first_input = 0;
    slice.inputs = std::min(tiling_.inputs, projection_.inputs);
    for (; slice.matrix < outputs; ++slice.matrix) {
      const uint32_t rows = projection_.matrices[slice.matrix].rows;
      if (panel < ceil_div(rows, kPanelRows)) {
        slice.first_row = panel * kPanelRows;
        slice.rows = std::min(kPanelRows, rows - slice.first_row);
        break;
      }
      panel -= ceil_div(rows, kPanelRows);
    }
    return slice;
  }

  Slice first_slice() const { return skip_panels({}, worker_.index); }

  // Under a GLU, each panel of the gate is followed by the same panel of the other matrix.
  Slice next_slice(Slice slice) const {
    slice.buffer ^= 1;
    if (!ends_panel(slice)) {
      slice.first_input += slice.inputs;
      slice.inputs = std::min(tiling_.inputs, projection_.inputs - slice.first_input);
      return slice;
    }
    slice.sums ^= 1;
    if (!projection_.glu) return skip_panels(slice, tiling_.threads);
    const bool gate = slice.matrix == 0;
    slice.matrix = 0;
    slice = skip_panels(slice, gate ? 0 : tiling_.threads);
    if (gate) slice.matrix = 1;
    return slice;
  }

  bool ends_panel(const Slice& slice) const { return slice.first_input + slice.inputs == projection_.inputs; }
  bool is_tiled(const Slice& slice) const {
    return slice.first_row < projection_.matrices[slice.matrix].tiled_rows;
  }
  bool starts_from_residual(const Slice& slice) const {
    return projection_.residual != nullptr && !projection_.glu && slice.matrix == 0 && slice.first_input == 0;
  }
  Type type_of(const Slice& slice) const { return projection_.matrices[slice.matrix].type; }
  const std::byte* panel_of(const Slice& slice) const {
    const Projection::Data& data = projection_.data[slice.matrix];
    return data.weights + size_t{slice.first_row} * data.weight_stride;
  }
  float* sums(uint32_t index) const { return reinterpret_cast<float*>(memory_ + layout_.sums[index]); }
  float* staged(uint32_t token) const {
    return reinterpret_cast<float*>(memory_ + layout_.staging + token % 4 * layout_.staged_row_bytes);
  }

  DmaQueue::Ticket read(void* to, const void* from, uint32_t bytes) {
    worker_.counters.dma_read_bytes += bytes;
    return worker_.dma.push({static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes});
  }

  DmaQueue::Ticket stage(uint32_t pair) {
    DmaQueue::Ticket ticket = 0;
    for (uint32_t token = 2 * pair; token < std::min(2 * pair + 2, tokens_.size()); ++token) {
      ticket =
          read(staged(token), projection_.token(tokens_.begin + token), projection_.inputs * sizeof(float));
    }
    return ticket;
  }

  DmaQueue::Ticket fetch(const Slice& slice) {
    if (!slice || !is_tiled(slice)) return read(nullptr, nullptr, 0);
    return read(memory_ + layout_.panels[slice.buffer],
                panel_of(slice) + tiles::panel_bytes(type_of(slice), slice.first_input),
                static_cast<uint32_t>(tiles::panel_bytes(type_of(slice), slice.inputs)));
  }

  void expand(const Slice& slice) {
    const Type type = type_of(slice);
    std::byte* panel = memory_ + layout_.panels[slice.buffer];
    if (!is_tiled(slice)) {
      panel = context_.workspace(worker_.index * layout_.packed_bytes);
      tiles::pack_panel(type, panel_of(slice) + row_bytes(type, slice.first_input),
                        projection_.data[slice.matrix].weight_stride, slice.rows, slice.inputs, panel);
    }
    context_.kernels().hmx->expand[static_cast<uint8_t>(type)]({panel, slice.inputs,
                                                                memory_ + layout_.weights[slice.buffer],
                                                                memory_ + layout_.row_factors[slice.buffer]});
  }

  HmxQueue::Ticket start_product(const Slice& slice) {
    const kernels::HmxProduct product{
        .bias_block = context_.scratch(layout_.bias_block),
        .activations =
            context_.scratch(layout_.activations + slice.first_input / tiles::kTileInputs * hmx::kTileBytes),
        .activation_stride = activation_stride_,
        .token_tiles = ceil_div(tokens_.size(), kTileTokens),
        .weights = memory_ + layout_.weights[slice.buffer],
        .input_tiles = ceil_div(slice.inputs, tiles::kTileInputs),
        .out = memory_ + layout_.products[slice.buffer]};
    return context_.hmx().push(context_.kernels().hmx->multiply, product);
  }

  // Calls move(row of sums, output row, count) for each run of tokens whose output rows are neighbours.
  template <class Move>
  void for_each_run(uint32_t buffer, Move move) const {
    const uint32_t run = projection_.indices == nullptr ? tokens_.size() : 1;
    for (uint32_t token = 0; token < tokens_.size(); token += run) {
      move(memory_ + layout_.sums[buffer] + token * kSumRowBytes,
           size_t{projection_.output_row(tokens_.begin + token)}, run);
    }
  }

  void fetch_residual(const Slice& slice, uint32_t buffer) {
    const uint32_t bytes = slice.rows * sizeof(float);
    const uint32_t stride = projection_.residual_stride;
    const std::byte* first = projection_.residual + slice.first_row * sizeof(float);
    wait_for_sums(buffer);
    for_each_run(buffer, [&](std::byte* row_sums, size_t row, uint32_t count) {
      transfers_[buffer] =
          worker_.dma.push({row_sums, first + row * stride, bytes, count, kSumRowBytes, stride});
    });
    in_flight_[buffer] = true;
    worker_.counters.dma_read_bytes += bytes * tokens_.size();
  }

  void write_out(const Slice& slice, const Projection::Data& data) {
    const uint32_t bytes = slice.rows * sizeof(float);
    std::byte* first = data.out + slice.first_row * sizeof(float);
    for_each_run(slice.sums, [&](std::byte* row_sums, size_t row, uint32_t count) {
      transfers_[slice.sums] = worker_.dma.push(
          {first + row * data.out_stride, row_sums, bytes, count, data.out_stride, kSumRowBytes});
    });
    in_flight_[slice.sums] = true;
    worker_.counters.dma_written_bytes += bytes * tokens_.size();
  }

  // Waits until DMA has finished with a buffer of sums.
  void wait_for_sums(uint32_t buffer) {
    if (in_flight_[buffer]) worker_.dma.wait(transfers_[buffer]);
    in_flight_[buffer] = false;
  }

  void read_out(const Slice& slice, HmxQueue::Ticket multiplied) {
    const Projection::Data& data = projection_.data[slice.matrix];
    wait_for_sums(slice.sums);
    context_.hmx().wait(multiplied);
    context_.kernels().hmx->read_out(
        {.tiles = memory_ + layout_.products[slice.buffer],
         .tokens = tokens_.size(),
         .token_factors = context_.scratch(layout_.token_factors),
         .row_factors = memory_ + layout_.row_factors[slice.buffer],
         .bias = data.bias != nullptr && ends_panel(slice) ? data.bias + slice.first_row : nullptr,
         .rows = slice.rows,
         .accumulate = slice.first_input != 0 || starts_from_residual(slice),
         .sums = sums(slice.sums)});
    if (!ends_panel(slice)) return;
    if (!projection_.glu) return write_out(slice, data);
    if (slice.matrix == 1) finish_glu(slice);
  }

  // The gate's sums are in buffer 0, and the result replaces the up matrix's in buffer 1.
  void finish_glu(const Slice& slice) {
    const kernels::RowKernels& rows = *context_.kernels().rows;
    const uint32_t count = tokens_.size() * kPanelRows;
    if (!context_.kernels().hmx->glu(projection_.activation, sums(0), sums(1), tokens_.size())) {
      rows.glu(projection_.activation, sums(0), sums(1), count, sums(1));
    }
    if (projection_.residual != nullptr) {
      fetch_residual(slice, 0);
      wait_for_sums(0);
      rows.add(sums(1), sums(0), count, sums(1));
    }
    write_out(slice, projection_.data[0]);
  }

  Context& context_;
  Worker& worker_;
  const Projection& projection_;
  const HmxTiling& tiling_;
  const HmxLayout& layout_;
  Interval tokens_;
  std::byte* memory_;
  uint32_t activation_stride_;
  std::array<DmaQueue::Ticket, 2> transfers_{};
  std::array<bool, 2> in_flight_{};
};

// Every operand but the bias and untiled weights bypasses the cache.
void prepare_cache(CacheTracker& cache, const Projection& projection) {
  const uint32_t run = projection.indices == nullptr ? projection.tokens : 1;
  const auto extent = [&](uint32_t stride, uint32_t floats) {
    return size_t{run - 1} * stride + floats * sizeof(float);
  };
  for (uint32_t token = 0; token < projection.tokens; token += run) {
    const size_t row = projection.output_row(token);
    cache.before_dma_read(projection.token(token), extent(projection.input_stride, projection.inputs));
    if (projection.residual != nullptr) {
      cache.before_dma_read(projection.residual + row * projection.residual_stride,
                            extent(projection.residual_stride, projection.matrices[0].rows));
    }
    for (uint32_t i = 0; i < (projection.glu ? 1 : projection.count); ++i) {
      const Projection::Data& data = projection.data[i];
      cache.before_dma_write(data.out + row * data.out_stride,
                             extent(data.out_stride, projection.matrices[i].rows));
    }
  }
}

}  // namespace

void project_on_hmx(Context& context, const Projection& projection, const HmxTiling& tiling) {
  const HmxLayout layout(projection, tiling, context.target());
  prepare_cache(context.cache(), projection);

  constexpr uint32_t kSumScale = float_to_half(1.0F / (1 << -kernels::kSumScaleExponent));
  auto* bias_block = context.scratch<uint32_t>(layout.bias_block);
  for (uint32_t word = 0; word < hmx::kBiasBytes / 4; ++word)
    bias_block[word] = word < tiles::kTileRows ? kSumScale : 0;

  for (uint32_t first = 0; first < projection.tokens; first += tiling.tokens) {
    const Interval tokens{first, std::min(first + tiling.tokens, projection.tokens)};
    for (const auto phase : {&HmxWorker::prepare, &HmxWorker::multiply}) {
      context.parallel([&](Worker& worker) {
        if (worker.index < tiling.threads)
          (HmxWorker(context, worker, projection, tiling, layout, tokens).*phase)();
      });
    }
  }
}

}  // namespace hexatile::device
