// The kernels that need all the elements along some axes at once: softmax, norms and reductions.

#include "cpu/simd/rows.h"

#include <functional>

#include "base/fail.h"
#include "cpu/factories.h"
#include "cpu/loops.h"
#include "cpu/machine.h"
#include "cpu/simd/columns.h"
#include "cpu/simd/move.h"
#include "cpu/simd/multiply.h"
#include "ops/normalize.h"
#include "ops/rules.h"
#include "ops/softmax.h"

namespace pippin::cpu {
namespace {

class RowKernel final : public Kernel {
 public:
  using Routine = std::function<void(const simd::Rows&)>;

  RowKernel(const Site& site, ops::Axes axes, double cycles_per_vector, Routine routine)
      : Kernel(std::string(site.node.op->name()), site), axes_(axes), routine_(std::move(routine)) {
    allow_any_box(axes);
    traits_.input_inner = {axes};
    traits_.output_inner = axes;
    const Shape& shape = site.input(0).shape;
    for (int axis = 0; axis < shape.rank(); ++axis) length_ *= axes[axis] ? shape[axis] : 1;
    row_cycles_ = 30 + cycles_per_vector * static_cast<double>(length_) / simd::unit().lanes;
  }

  void run(const Call& call) const override {
    const ArrayView& input = call.inputs[0];
    const ArrayView& output = call.outputs[0];
    const Loops loops(ops::collapsed(call.box.shape(), axes_),
                      std::array{input.strides, output.strides});
    loops.walk(1, [&](const Loops::Offsets& offsets) {
      routine_({loops.size(0), length_, address(input, call.box.begin) + offsets[0],
                loops.stride(0, 0), address(output, call.box.begin) + offsets[1],
                loops.stride(0, 1)});
    });
  }

  double cycles(const Box& box) const override {
    return row_cycles_ * static_cast<double>(ops::collapsed(box.shape(), axes_).elements());
  }

 private:
  ops::Axes axes_;
  Routine routine_;
  int64_t length_ = 1;
  double row_cycles_ = 0;
};

// For one short axis, with any strides: it takes a block of rows at a time.
class ColumnKernel final : public Kernel {
 public:
  using Routine = std::function<void(float* block, int64_t length)>;

  ColumnKernel(const Site& site, int axis, double cycles_per_vector, Routine routine)
      : Kernel(fmt::format("{} across rows", site.node.op->name()), site),
        axis_(axis),
        length_(site.input(0).shape[axis]),
        row_cycles_(static_cast<double>(length_) * (0.6 + cycles_per_vector / simd::unit().lanes)),
        routine_(std::move(routine)) {
    allow_any_box(ops::Axes().set(axis));
    take_any_strides();
  }

  void run(const Call& call) const override {
    const ArrayView& input = call.inputs[0];
    const ArrayView& output = call.outputs[0];
    auto* block = reinterpret_cast<float*>(call.scratch);
    // What the columns past the last row hold is not used, but must not be slow to compute with.
    std::fill_n(block, length_ * simd::kBlockColumns, 0.0F);
    Loops loops(call.box.with(axis_, 0, 1).shape(), std::array{input.strides, output.strides});
    loops.lengthen(0, simd::kBlockColumns / 2);
    loops.walk(1, [&](const Loops::Offsets& offsets) {
      for (int64_t first = 0; first < loops.size(0); first += simd::kBlockColumns) {
        const int64_t count = std::min(simd::kBlockColumns, loops.size(0) - first);
        simd::move({length_, count,
                    address(input, call.box.begin) + offsets[0] + first * loops.stride(0, 0),
                    input.strides[axis_], loops.stride(0, 0), block, simd::kBlockColumns});
        routine_(block, length_);
        simd::move({call.box.size(axis_), count, block, simd::kBlockColumns, 1,
                    address(output, call.box.begin) + offsets[1] + first * loops.stride(0, 1),
                    output.strides[axis_], loops.stride(0, 1)});
      }
    });
  }

  double cycles(const Box& box) const override {
    return row_cycles_ *
           static_cast<double>(simd::kBlockColumns + box.elements() / box.size(axis_));
  }

  int64_t scratch_bytes(const Box& /*box*/) const override {
    return length_ * simd::kBlockColumns * kFloatBytes;
  }

 private:
  int axis_;
  int64_t length_;
  double row_cycles_;
  Routine routine_;
};

KernelPointer rows_or_columns(const Site& site, ops::Axes axes, double cycles_per_vector,
                              RowKernel::Routine on_rows, ColumnKernel::Routine on_columns) {
  const Shape& shape = site.input(0).shape;
  const int64_t rows = ops::collapsed(shape, axes).elements();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_short = shape[axis] > 0 && shape[axis] < 3 * simd::unit().lanes + 8;
    if (axes[axis] && is_short && rows * shape[axis] == shape.elements() &&
        rows >= simd::kBlockColumns && !is_integer(site.input(0).dtype)) {
      return std::make_unique<ColumnKernel>(site, axis, cycles_per_vector, std::move(on_columns));
    }
  }
  return std::make_unique<RowKernel>(site, axes, cycles_per_vector, std::move(on_rows));
}

}  // namespace

KernelPointer make_softmax(const Site& site) {
  return rows_or_columns(site, ops::Axes().set(site.node.as<ops::Softmax>()->axis), 10,
                         simd::softmax, simd::softmax_columns);
}

KernelPointer make_normalize(const Site& site) {
  const auto& op = *site.node.as<ops::Normalize>();
  const auto epsilon = static_cast<float>(op.epsilon);
  return rows_or_columns(
      site, op.axes, 4, [=](const simd::Rows& rows) { simd::normalize(rows, epsilon); },
      [=](float* block, int64_t length) { simd::normalize_columns(block, length, epsilon); });
}

KernelPointer make_reduce(const Site& site) {
  const auto& op = *site.node.as<ops::Reduce>();
  const ops::Reduce::Kind kind = op.kind;
  const bool integers = is_integer(site.input(0).dtype);
  return rows_or_columns(
      site, op.axes, 1.5, [=](const simd::Rows& rows) { simd::reduce(rows, kind, integers); },
      [=](float* block, int64_t length) { simd::reduce_columns(block, length, kind); });
}

}  // namespace pippin::cpu
