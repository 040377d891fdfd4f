// The kernels that need all the elements along some axes at once: softmax, norms and reductions.

#include "cpu/simd/rows.h"

#include <functional>

#include "cpu/factories.h"
#include "cpu/loops.h"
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

}  // namespace

KernelPointer make_softmax(const Site& site) {
  return std::make_unique<RowKernel>(site, ops::Axes().set(site.node.as<ops::Softmax>()->axis), 10,
                                     simd::softmax);
}

KernelPointer make_normalize(const Site& site) {
  const auto& op = *site.node.as<ops::Normalize>();
  return std::make_unique<RowKernel>(
      site, op.axes, 4,
      [epsilon = op.epsilon](const simd::Rows& rows) { simd::normalize(rows, epsilon); });
}

KernelPointer make_reduce(const Site& site) {
  const auto& op = *site.node.as<ops::Reduce>();
  return std::make_unique<RowKernel>(
      site, op.axes, 1.5,
      [kind = op.kind, integers = is_integer(site.input(0).dtype)](const simd::Rows& rows) {
        simd::reduce(rows, kind, integers);
      });
}

}  // namespace pippin::cpu
