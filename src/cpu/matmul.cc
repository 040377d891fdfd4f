#include "ops/matmul.h"

#include "base/hash.h"
#include "cpu/copy.h"
#include "cpu/decode.h"
#include "cpu/factories.h"
#include "cpu/loops.h"
#include "cpu/panels.h"

namespace pippin::cpu {
namespace {

enum Input : uint8_t { kLeft, kRight, kBias, kAddend };

class MatMul final : public Kernel {
 public:
  MatMul(const Site& site, const ops::MatMul& op)
      : Kernel("matrix product", site),
        op_(op),
        last_(site.output().shape.rank() - 1),
        panels_(site.input(kLeft).shape[site.input(kLeft).shape.rank() - 1],
                site.output().shape[last_]) {
    allow_any_box();
    const int64_t columns = site.output().shape[last_];
    traits_.align[last_] = traits_.grain[last_] = panels_.width();
    traits_.grain[last_ - 1] = 12;
    for (int i = 0; i < site.input_count(); ++i) {
      traits_.input_inner[i] = ops::Axes().set(site.input(i).shape.rank() - 1);
    }
    traits_.input_inner[kRight].reset();
    traits_.output_inner = ops::Axes().set(last_);

    const graph::Constant* right = site.constant(kRight);
    bool packed = right != nullptr && right->type().shape.elements() == panels_.depth() * columns;
    traits_.packs_codes = packed && panels_.keep_coded(site, kRight, {.by_column = op.transpose_b});
    packed = traits_.packs_codes || (packed && !is_decoded(*right, site.economy));
    // A right side that is rounded for each product must meet enough rows to pay for it.
    if (packed || site.output().shape[last_ - 1] >= 24) panels_.consider_rounding(site, packed);
    traits_.name += panels_.name();
    if (!packed) return;
    traits_.packed_inputs = {kRight};
    traits_.packed_bytes = panels_.bytes();
    traits_.packed_key = hash_of(op.transpose_b ? 1 : 2, panels_.width());
    traits_.packed_axis = last_;
  }

  void pack(std::span<const ArrayView> inputs, std::byte* packed) const override {
    if (traits_.packs_codes) return panels_.pack_codes(inputs, packed);
    const auto [row_stride, column_stride] = right_strides(inputs[0]);
    panels_.pack(packed,
                 [&, rows = row_stride, columns = column_stride](const Panels::Panel& panel) {
                   const Shape shape{panels_.depth(), panel.columns};
                   copy({static_cast<float*>(inputs[0].data) + panel.first * columns,
                         DType::float32,
                         shape,
                         {rows, columns}},
                        {panel.data, DType::float32, shape, {panel.stride, 1}});
                 });
  }

  void run(const Call& call) const override {
    const bool packed = !traits_.packed_inputs.empty();
    const bool adds = call.inputs.size() > kAddend;
    const ArrayView& output = call.outputs[0];
    // With one right side for all, the leading axes are just more rows.
    const int walked = packed ? last_ : last_ - 1;
    const std::array strides{outer_strides(output, walked),
                             outer_strides(call.inputs[kLeft], walked),
                             outer_strides(call.inputs[kRight], packed ? 0 : walked),
                             outer_strides(adds ? call.inputs[kAddend] : output, walked)};
    const auto corner = [&](const ArrayView& view, int array) {
      ArrayView outer = view;
      outer.strides = strides[array];
      return address(outer, call.box.begin);
    };
    Shape sizes = call.box.shape();
    for (int axis = walked; axis <= last_; ++axis) sizes[axis] = 1;

    const Loops loops(sizes, strides);
    const int64_t top = packed ? 0 : call.box.begin[last_ - 1];
    const auto row_stride = [&](const ArrayView& view, int array) {
      return packed ? loops.stride(0, array) : view.strides[view.shape.rank() - 2];
    };
    simd::Product product{.rows = packed ? loops.size(0) : call.box.size(last_ - 1),
                          .a_stride = row_stride(call.inputs[kLeft], 1),
                          .c_stride = row_stride(output, 0),
                          .activation = op_.activation};
    if (call.inputs.size() > kBias) product.bias = static_cast<float*>(call.inputs[kBias].data);
    if (adds) product.addend_stride = row_stride(call.inputs[kAddend], 3);

    loops.walk(packed ? 1 : 0, [&](const Loops::Offsets& offsets) {
      product.c = corner(output, 0) + offsets[0] + top * product.c_stride;
      product.a = corner(call.inputs[kLeft], 1) + offsets[1] + top * product.a_stride;
      if (adds) {
        product.addend = corner(call.inputs[kAddend], 3) + offsets[3] + top * product.addend_stride;
      }
      const int64_t first = call.box.begin[last_];
      auto* scratch = reinterpret_cast<float*>(call.scratch);
      if (packed)
        return panels_.multiply(product, call.packed, first, call.box.end[last_], scratch);
      const auto [rows, columns] = right_strides(call.inputs[kRight]);
      product.b = corner(call.inputs[kRight], 2) + offsets[2];
      product.b_stride = rows;
      panels_.multiply_unpacked(product, columns, first, call.box.end[last_], scratch);
    });
  }

  double cycles(const Box& box) const override {
    const int64_t columns = box.size(last_);
    if (!traits_.packed_inputs.empty()) return panels_.cycles(box.elements() / columns, columns);
    const int64_t rows = box.size(last_ - 1);
    const int64_t products = box.elements() / (rows * columns);
    const double packing =
        static_cast<double>(panels_.depth() * columns) * (rows == 1         ? 0.05
                                                          : op_.transpose_b ? 0.5
                                                                            : 0.2);
    return static_cast<double>(products) * (panels_.work_cycles(rows, columns) + packing);
  }

  int64_t scratch_bytes(const Box& box) const override {
    return panels_.scratch_bytes(box.with(last_, 0, 1).elements(), !traits_.packed_inputs.empty());
  }

 private:
  // Between the rows and the columns of the right side, as it is multiplied.
  std::pair<int64_t, int64_t> right_strides(const ArrayView& right) const {
    const int last = right.shape.rank() - 1;
    return op_.transpose_b ? std::pair(right.strides[last], right.strides[last - 1])
                           : std::pair(right.strides[last - 1], right.strides[last]);
  }

  // An operand's strides along the output's first `count` axes; 0 where it is broadcast.
  Shape outer_strides(const ArrayView& view, int count) const {
    Shape strides = Shape::filled(last_ + 1, 0);
    const int skipped = last_ + 1 - view.shape.rank();
    for (int axis = skipped; axis < count; ++axis) {
      if (view.shape[axis - skipped] > 1) strides[axis] = view.strides[axis - skipped];
    }
    return strides;
  }

  ops::MatMul op_;
  int last_;
  Panels panels_;
};

}  // namespace

KernelPointer make_matmul(const Site& site) {
  return std::make_unique<MatMul>(site, *site.node.as<ops::MatMul>());
}

}  // namespace pippin::cpu
