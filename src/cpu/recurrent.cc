// Runs a whole sequence in one call, with the kernels of a matrix product and of expressions.

#include "ops/recurrent.h"

#include <cstring>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/threads.h"
#include "cpu/factories.h"
#include "cpu/loops.h"
#include "cpu/machine.h"
#include "ops/matmul.h"

namespace pippin::cpu {
namespace {

using Op = ops::Recurrent;

// Each thread has scratch of its own.
constexpr int64_t kMaxThreads = 16;
// Of calling the other threads within a step, and fetching what they made.
constexpr double kSharingCycles = 1200;

class Recurrent final : public Kernel {
 public:
  Recurrent(const Site& site, Op op)
      : Kernel("recurrent", site),
        op_(std::move(op)),
        steps_(site.input(Op::kSequence).shape[0]),
        batch_(site.output().shape[1]),
        units_(site.output().shape[2]),
        columns_(site.input(Op::kWeights).shape[0]) {
    const graph::Value state{{site.output().dtype, {batch_, units_}}};
    ops::MatMul product;
    product.transpose_b = true;
    product_ = make_part(make_matmul, std::make_shared<const ops::MatMul>(product),
                         {state, site.graph.values[site.node.inputs[Op::kWeights]]}, site);
    own_bytes_ = product_->scratch_bytes(Box::whole({batch_, columns_}));
    for (const Op::Stage& stage : op_.stages) {
      for (const Op::Update& update : stage.updates) {
        updates_.push_back(make_part(make_pointwise,
                                     std::make_shared<const ops::Pointwise>(update.expression),
                                     std::vector(update.inputs.size(), state), site));
        own_bytes_ =
            std::max(own_bytes_, updates_.back()->scratch_bytes(Box::whole(state.type.shape)));
      }
    }
    own_bytes_ = round_up(own_bytes_, kCacheLine);
    const auto sharers = static_cast<int64_t>(step_cycles(batch_, 1) / kSharingCycles);
    if (site.economy == Economy::none)
      max_threads_ = std::min(std::max(batch_, sharers), kMaxThreads);

    const Traits& inner = product_->traits();
    traits_.name += " " + inner.name;
    traits_.takes_threads = true;
    traits_.input_inner[Op::kSequence] = ops::Axes().set(2);
    if (!inner.packed_inputs.empty()) traits_.packed_inputs = {Op::kWeights};
    traits_.packed_bytes = inner.packed_bytes;
    traits_.packed_key = inner.packed_key;
    traits_.packs_codes = inner.packs_codes;
  }

  void pack(std::span<const ArrayView> inputs, std::byte* packed) const override {
    product_->pack(inputs, packed);
  }

  // Threads take either sequences of the batch, or gates of each step.
  void run(const Call& call) const override {
    const ArrayView& states = call.inputs[Op::kStates];
    std::memcpy(state(call, 0, 0), states.data, states.shape.elements() * kFloatBytes);
    const int64_t threads = std::min<int64_t>(call.threads, max_threads_);
    int64_t sharers = 1;
    for (int64_t count = 2; count <= threads; ++count) {
      if (step_cycles(batch_, count) < step_cycles(batch_, sharers)) sharers = count;
    }
    const int64_t rows = ceil_div(batch_, threads);
    if (step_cycles(batch_, sharers) < step_cycles(rows, 1))
      return run_rows(call, 0, batch_, 0, sharers);
    parallel_for(ceil_div(batch_, rows), static_cast<int>(threads), [&](int64_t part, int slot) {
      run_rows(call, part * rows, std::min((part + 1) * rows, batch_), slot, 1);
    });
  }

  double cycles(const Box& /*box*/) const override {
    return static_cast<double>(steps_) * step_cycles(batch_, 1);
  }

  int64_t scratch_bytes(const Box& /*box*/) const override {
    return max_threads_ * own_bytes_ + batch_ * (columns_ + units_) * kFloatBytes;
  }

 private:
  double step_cycles(int64_t rows, int64_t sharers) const {
    double cycles = product_->cycles(Box::whole({rows, ceil_div(columns_, sharers)}));
    for (const KernelPointer& update : updates_)
      cycles += update->cycles(Box::whole({rows, units_}));
    return cycles + (sharers > 1 ? kSharingCycles * static_cast<double>(op_.stages.size()) : 0);
  }

  // The states live where the output ends up with them.
  float* state(const Call& call, int index, int64_t row) const {
    return address(call.outputs[0], {steps_ + index, row, 0});
  }
  float* products(const Call& call) const {
    return reinterpret_cast<float*>(call.scratch + max_threads_ * own_bytes_);
  }
  ArrayView matrix(float* data, int64_t row_stride) const {
    return {data, DType::float32, {batch_, units_}, {row_stride, 1}};
  }

  void run_rows(const Call& call, int64_t top, int64_t bottom, int slot, int64_t sharers) const {
    const Box rows = Box::whole({batch_, units_}).with(0, top, bottom);
    const int64_t bytes = rows.elements() * kFloatBytes;
    const ArrayView result = matrix(products(call) + batch_ * columns_, units_);
    std::array<ArrayView, Loops::kMaxArrays> operands;
    for (int64_t taken = 0; taken < steps_; ++taken) {
      const int64_t step = op_.backward ? steps_ - 1 - taken : taken;
      auto kernel = updates_.begin();
      int64_t first = 0;
      for (const Op::Stage& stage : op_.stages) {
        const Box gates = rows.with(1, first, first + stage.gates * units_);
        first = gates.end[1];
        parallel_for(sharers, static_cast<int>(sharers), [&](int64_t share, int sharer) {
          multiply(call, stage.state, share_of(gates, share, sharers), slot + sharer,
                   taken % 2 == 1);
        });
        for (const Op::Update& update : stage.updates) {
          for (size_t i = 0; i < update.inputs.size(); ++i)
            operands[i] = operand(call, update.inputs[i], step);
          (*kernel++)->run({rows,
                            std::span(operands).first(update.inputs.size()),
                            {&result, 1},
                            nullptr,
                            call.scratch + slot * own_bytes_});
          std::memcpy(state(call, update.state, top), address(result, rows.begin), bytes);
        }
      }
      std::memcpy(address(call.outputs[0], {step, top, 0}), state(call, 0, top), bytes);
    }
  }

  ArrayView operand(const Call& call, const Op::Source& source, int64_t step) const {
    if (source.kind == Op::Source::Kind::state) return matrix(state(call, source.index, 0), units_);
    if (source.kind == Op::Source::Kind::product)
      return matrix(products(call) + source.index * units_, columns_);
    const ArrayView& sequence = call.inputs[Op::kSequence];
    return matrix(address(sequence, {step, 0, source.index * units_}), sequence.strides[1]);
  }

  // In whole panels, so it may reach into the gates of other stages.
  Box share_of(const Box& gates, int64_t share, int64_t shares) const {
    const int64_t width = product_->traits().align[1];
    const int64_t first = gates.begin[1] / width;
    const int64_t panels = ceil_div(gates.end[1], width) - first;
    return gates.with(1, (first + panels * share / shares) * width,
                      std::min((first + panels * (share + 1) / shares) * width, columns_));
  }

  // Every other step goes backwards, and so begins with the weights that are still in cache.
  void multiply(const Call& call, int source, const Box& box, int slot, bool backwards) const {
    const int64_t width = product_->traits().align[1];
    const int64_t piece =
        round_up(ceil_div(private_cache_bytes() / 4, units_ * kFloatBytes), width);
    const std::array inputs{matrix(state(call, source, 0), units_), call.inputs[Op::kWeights]};
    const ArrayView output{products(call), DType::float32, {batch_, columns_}, {columns_, 1}};
    for (int64_t i = 0, pieces = ceil_div(box.size(1), piece); i < pieces; ++i) {
      const int64_t first = box.begin[1] + (backwards ? pieces - 1 - i : i) * piece;
      product_->run({box.with(1, first, std::min(first + piece, box.end[1])),
                     inputs,
                     {&output, 1},
                     call.packed,
                     call.scratch + slot * own_bytes_});
    }
  }

  Op op_;
  int64_t steps_;
  int64_t batch_;
  int64_t units_;
  int64_t columns_;
  KernelPointer product_;
  std::vector<KernelPointer> updates_;
  int64_t own_bytes_ = 0;
  int64_t max_threads_ = 1;
};

}  // namespace

KernelPointer make_recurrent(const Site& site) {
  return std::make_unique<Recurrent>(site, *site.node.as<Op>());
}

}  // namespace pippin::cpu
