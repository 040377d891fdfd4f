// Runs a whole sequence in one call, with the kernels of a matrix product and of expressions.

#include "ops/recurrent.h"

#include <bitset>
#include <cstring>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/short_list.h"
#include "base/threads.h"
#include "cpu/factories.h"
#include "cpu/loops.h"
#include "cpu/machine.h"
#include "cpu/simd/move.h"
#include "cpu/simd/multiply.h"
#include "ops/matmul.h"

namespace pippin::cpu {
namespace {

using Op = ops::Recurrent;

// Each thread has scratch of its own.
constexpr int64_t kMaxThreads = 16;
// Threads that share a step each have products of their own, since their panels may overlap.
constexpr int64_t kMaxSharedBatch = 32;
// Of calling the other threads within a step, and fetching what they made.
constexpr double kSharingCycles = 1200;
constexpr double kCyclesPerSharedUnit = 12;

// One row is multiplied straight from compressed weights, but for a few rows they would be expanded
// anew in each step.
KernelPointer make_product(Site site, const graph::Value& state) {
  graph::Value weights = site.graph.values[site.node.inputs[Op::kWeights]];
  if (weights.constant && state.type.shape[0] > 1 && site.economy == Economy::none) {
    const graph::Constant coded = *weights.constant;
    weights.constant.emplace(coded.type(), coded.key(), [coded] { return coded.read(); });
    if (!simd::multiplies_pairs()) site.precision = Precision::full;
  }
  ops::MatMul product;
  product.transpose_b = true;
  return make_part(make_matmul, std::make_shared<const ops::MatMul>(product), {state, weights},
                   site);
}

class Recurrent final : public Kernel {
 public:
  Recurrent(const Site& site, Op op)
      : Kernel("recurrent", site),
        op_(std::move(op)),
        steps_(site.input(Op::kSequence).shape[0]),
        states_(site.input(Op::kStates).shape[0]),
        batch_(site.output().shape[1]),
        units_(site.output().shape[2]),
        columns_(site.input(Op::kWeights).shape[0]) {
    const graph::Value state{{site.output().dtype, {batch_, units_}}};
    product_ = make_product(site, state);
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

    is_small_ = columns_ * units_ * kFloatBytes < private_cache_bytes() / 4;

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

  // Threads take either sequences of the batch, or units of each step.
  void run(const Call& call) const override {
    const Box all = Box::whole({batch_, units_});
    const ArrayView& first = call.inputs[Op::kStates];
    std::memcpy(state(call, 0, {}), first.data, first.shape.elements() * kFloatBytes);
    const int64_t threads = std::min<int64_t>(call.threads, max_threads_);
    int64_t sharers = 1;
    for (int64_t count = 2; count <= threads && batch_ <= kMaxSharedBatch; ++count) {
      if (step_cycles(batch_, count) < step_cycles(batch_, sharers)) sharers = count;
    }
    const int64_t rows = ceil_div(batch_, threads);
    if (step_cycles(batch_, sharers) < step_cycles(rows, 1))
      return run_steps(call, all, 0, sharers);
    parallel_for(ceil_div(batch_, rows), static_cast<int>(threads), [&](int64_t part, int slot) {
      run_steps(call, all.with(0, part * rows, std::min((part + 1) * rows, batch_)), slot, 1);
    });
  }

  double cycles(const Box& /*box*/) const override {
    return static_cast<double>(steps_) * step_cycles(batch_, 1);
  }

  int64_t scratch_bytes(const Box& /*box*/) const override {
    const int64_t products = (batch_ <= kMaxSharedBatch ? max_threads_ : 1) * columns_;
    return max_threads_ * own_bytes_ + batch_ * (2 * states_ * units_ + products) * kFloatBytes;
  }

 private:
  // Each state has two places, so that an update leaves what other threads still multiply. A bit
  // is set while a state is in its second.
  using Places = std::bitset<Op::kMaxStates>;

  // How far a sequence has come.
  struct Progress {
    int64_t step = 0;
    bool reversed = false;
    int64_t gate = 0;
    size_t update = 0;
    Places places;
  };

  double step_cycles(int64_t rows, int64_t sharers) const {
    const int64_t units = std::min(units_, round_up(ceil_div(units_, sharers), width()));
    double cycles = product_->cycles(Box::whole({rows, columns_ / units_ * units}));
    for (const KernelPointer& update : updates_)
      cycles += update->cycles(Box::whole({rows, units}));
    const double sharing =
        kSharingCycles + kCyclesPerSharedUnit * static_cast<double>(rows * units_);
    return cycles + (sharers > 1 ? sharing * static_cast<double>(op_.stages.size()) : 0);
  }

  int64_t width() const { return product_->traits().align[1]; }
  ArrayView matrix(float* data) const {
    ArrayView view = blank_;
    view.data = data;
    return view;
  }
  float* shared(const Call& call, int64_t columns_before) const {
    return reinterpret_cast<float*>(call.scratch + max_threads_ * own_bytes_) +
           batch_ * columns_before;
  }
  float* state(const Call& call, int64_t index, const Places& places) const {
    return shared(call, (index + (places[index] ? states_ : 0)) * units_);
  }

  void run_steps(const Call& call, const Box& rows, int slot, int64_t sharers) const {
    const int64_t share = round_up(ceil_div(units_, sharers), width());
    Progress progress;
    for (int64_t taken = 0; taken < steps_; ++taken) {
      progress = {op_.backward ? steps_ - 1 - taken : taken, taken % 2 == 1, 0, 0, progress.places};
      for (const Op::Stage& stage : op_.stages) {
        parallel_for(ceil_div(units_, share), static_cast<int>(sharers),
                     [&](int64_t part, int sharer) {
                       run_stage(call, stage, progress,
                                 rows.with(1, part * share, std::min((part + 1) * share, units_)),
                                 call.scratch + (slot + sharer) * own_bytes_,
                                 shared(call, 2 * states_ * units_ + sharer * columns_));
                     });
        progress.gate += stage.gates;
        progress.update += stage.updates.size();
        for (const Op::Update& update : stage.updates) progress.places.flip(update.state);
      }
    }
    for (int64_t i = 0; i < states_; ++i)
      give(call, state(call, i, progress.places), rows, steps_ + i);
  }

  void run_stage(const Call& call, const Op::Stage& stage, Progress progress, const Box& box,
                 std::byte* scratch, float* products) const {
    const ArrayView& sequence = call.inputs[Op::kSequence];
    // Every other step takes the gates backwards, and so begins with weights that are in cache.
    const std::array factors{matrix(state(call, stage.state, progress.places)),
                             call.inputs[Op::kWeights]};
    const ArrayView all{products, DType::float32, {batch_, columns_}, {columns_, 1}};
    const bool at_once = is_small_ && box.size(1) == units_;
    for (int i = 0; i < (at_once ? 1 : stage.gates); ++i) {
      const int64_t first =
          (progress.gate + (progress.reversed && !at_once ? stage.gates - 1 - i : i)) * units_;
      const int64_t last = first + (at_once ? stage.gates * units_ : box.end[1]);
      const Box panels = box.with(1, (first + box.begin[1]) / width() * width(),
                                  std::min(round_up(last, width()), columns_));
      for (int64_t row = box.begin[0]; row < box.end[0]; ++row) {
        const float* line = address(sequence, {progress.step, row, first});
        for (int64_t unit = box.begin[1]; unit < last - first; unit += kCacheLine / kFloatBytes)
          __builtin_prefetch(line + unit, 0, 2);
      }
      product_->run({panels, factors, {&all, 1}, call.packed, scratch});
    }

    const auto point_at = [&](const Op::Source& source, ArrayView& view) {
      const int64_t column = source.index * units_;
      if (source.kind == Op::Source::Kind::state) {
        view.data = state(call, source.index, progress.places);
      } else if (source.kind == Op::Source::Kind::product) {
        view.data = products + column;
        view.strides[0] = columns_;
      } else {
        view.data = address(sequence, {progress.step, 0, column});
        view.strides[0] = sequence.strides[1];
      }
    };
    for (const Op::Update& update : stage.updates) {
      ShortList<ArrayView, Loops::kMaxArrays> operands;
      for (const Op::Source& source : update.inputs) point_at(source, operands.push_back(blank_));
      const ArrayView result =
          matrix(state(call, update.state, progress.places.flip(update.state)));
      updates_[progress.update++]->run({box, operands.items(), {&result, 1}, nullptr, scratch});
    }
    if (&stage == &op_.stages.back())
      give(call, state(call, 0, progress.places), box, progress.step);
  }

  void give(const Call& call, const float* from, const Box& box, int64_t index) const {
    simd::move({box.size(0), box.size(1), from + box.begin[0] * units_ + box.begin[1], units_, 1,
                address(call.outputs[0], {index, box.begin[0], box.begin[1]}), units_});
  }

  Op op_;
  int64_t steps_;
  int64_t states_;
  int64_t batch_;
  int64_t units_;
  int64_t columns_;
  // A state's view without its data. Copying it is several times faster than making one.
  ArrayView blank_{nullptr, DType::float32, {batch_, units_}, {units_, 1}};
  KernelPointer product_;
  std::vector<KernelPointer> updates_;
  int64_t own_bytes_ = 0;
  int64_t max_threads_ = 1;
  bool is_small_ = false;  // All the weights stay in cache, so one product serves a stage.
};

}  // namespace

KernelPointer make_recurrent(const Site& site) {
  return std::make_unique<Recurrent>(site, *site.node.as<Op>());
}

}  // namespace pippin::cpu
