// Runs a custom layer's CPU function, which sees only dense views whose outputs start as zeros, so
// that nothing of an earlier prediction can show.

#include <memory>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/arrays.h"
#include "base/buffer.h"
#include "cpu/copy.h"
#include "cpu/factories.h"
#include "custom/op.h"

namespace pippin::cpu {
namespace {

// Large enough to hide a call into Python, and small enough to stay in cache.
constexpr int64_t kRunElements = 1 << 16;

// Nothing is known of the user's code: this is a scalar loop with one exp().
constexpr double kCyclesPerElement = 15;

/// The strides of a gapless array of `shape` whose axes lie in the same order as in `like`.
Shape strides_ordered_like(const Shape& shape, const Shape& like) {
  Shape order = shape;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int64_t axis) { return std::abs(like[static_cast<int>(axis)]); });
  Shape strides = shape;
  for (int64_t stride = 1; const int64_t axis : order) {
    strides[static_cast<int>(axis)] = stride;
    stride *= shape[static_cast<int>(axis)];
  }
  return strides;
}

bool has_strides(const ArrayView& view, const Shape& strides) {
  for (int axis = 0; axis < strides.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != strides[axis]) return false;
  }
  return true;
}

class CustomKernel final : public Kernel {
 public:
  explicit CustomKernel(const Site& site)
      : Kernel("custom " + site.node.as<custom::Custom>()->layer.class_name, site),
        op_(std::static_pointer_cast<const custom::Custom>(site.node.op)),
        view_bytes_(
            round_up(static_cast<int64_t>((site.node.inputs.size() + site.node.outputs.size()) *
                                          sizeof(ArrayView)),
                     kCacheLine)) {
    if (!is_local()) return;
    const int rank = site.output().shape.rank();
    allow_any_box(op_->code.pointwise ? ops::Axes() : ops::Axes((1U << (rank - 2)) - 1));
    std::fill_n(traits_.input_inner.begin(), op_->data_inputs, ops::Axes());
    traits_.output_inner.reset();
  }

  void run(const Call& call) const override {
    if (op_->code.pointwise) return run_in_pieces(call, call.box);
    if (is_local()) return run_piece(call, call.box);
    invoke(call, dense_views(call));
  }

  double cycles(const Box& box) const override {
    return kCyclesPerElement *
           static_cast<double>(is_local() ? window_elements(box) : box.elements());
  }

  int64_t scratch_bytes(const Box& box) const override {
    if (!is_local()) return view_bytes_;
    const int64_t elements =
        op_->code.pointwise ? std::min(box.elements(), kRunElements) : window_elements(box);
    return view_bytes_ + (op_->data_inputs + std::ssize(op_->results)) * bytes_for(elements);
  }

 private:
  bool is_local() const { return op_->code.pointwise || op_->code.halo; }
  static int64_t bytes_for(int64_t elements) {
    return round_up(elements * graph::kHeldBytes, kCacheLine);
  }

  /// At most, wherever the box lies.
  int64_t window_elements(const Box& box) const {
    Shape sizes = box.shape();
    for (int axis = sizes.rank() - 2; op_->code.halo && axis < sizes.rank(); ++axis) {
      sizes[axis] =
          std::min(sizes[axis] + 2 * int64_t{*op_->code.halo}, op_->results.front().shape[axis]);
    }
    return sizes.elements();
  }

  /// The inputs, then the outputs, at the start of the scratch.
  static std::span<ArrayView> dense_views(const Call& call) {
    auto* first = reinterpret_cast<ArrayView*>(call.scratch);
    ArrayView* last = std::uninitialized_copy(call.inputs.begin(), call.inputs.end(), first);
    const std::span views(first,
                          std::uninitialized_copy(call.outputs.begin(), call.outputs.end(), last));
    for (ArrayView& view : views) view.strides = dense_strides(view.shape);
    return views;
  }

  void invoke(const Call& call, std::span<const ArrayView> views) const {
    const auto outputs = views.subspan(call.inputs.size());
    for (const ArrayView& output : outputs)
      std::fill_n(static_cast<float*>(output.data), output.shape.elements(), 0);
    op_->code.cpu(views.first(call.inputs.size()), outputs, op_->layer);
  }

  /// Halves the axis that is outermost in memory until the pieces are small.
  void run_in_pieces(const Call& call, const Box& box) const {
    if (box.elements() <= kRunElements) return run_piece(call, box);
    const auto reach = [&](int axis) {
      return box.size(axis) > 1 ? std::abs(call.outputs[0].strides[axis]) : -1;
    };
    int outer = 0;
    for (int axis = 1; axis < box.rank(); ++axis) outer = reach(axis) > reach(outer) ? axis : outer;
    const int64_t middle = box.begin[outer] + box.size(outer) / 2;
    run_in_pieces(call, box.with(outer, box.begin[outer], middle));
    run_in_pieces(call, box.with(outer, middle, box.end[outer]));
  }

  /// Tensors whose part is dense already are used in place; the others pass through the scratch.
  void run_piece(const Call& call, const Box& box) const {
    const Box window = op_->window(box);
    const Shape shape = window.shape();
    const bool flat = op_->code.pointwise;
    const Shape strides =
        flat ? strides_ordered_like(shape, call.outputs[0].strides) : dense_strides(shape);
    std::byte* spare = call.scratch + view_bytes_;
    const auto place = [&](const ArrayView& whole, bool is_output) {
      ArrayView part = part_of(whole, window);
      if (!has_strides(part, strides) || (is_output && window != box)) {
        const ArrayView staged{std::exchange(spare, spare + bytes_for(shape.elements())),
                               part.dtype, shape, strides};
        if (!is_output) copy(part, staged);
        part = staged;
      }
      return flat ? ArrayView{part.data, part.dtype, {shape.elements()}, {1}}
                  : ArrayView{part.data, part.dtype, shape, strides};
    };
    const std::span<ArrayView> views = dense_views(call);
    const std::span<ArrayView> made = views.subspan(call.inputs.size());
    for (int i = 0; i < op_->data_inputs; ++i) views[i] = place(call.inputs[i], false);
    for (size_t i = 0; i < made.size(); ++i) made[i] = place(call.outputs[i], true);
    invoke(call, views);

    Shape inside = box.begin;
    for (int axis = 0; axis < inside.rank(); ++axis) inside[axis] -= window.begin[axis];
    for (size_t i = 0; i < made.size(); ++i) {
      const ArrayView result =
          block_of({made[i].data, made[i].dtype, shape, strides}, box.shape(), inside);
      const ArrayView target = part_of(call.outputs[i], box);
      if (result.data != target.data) copy(result, target);
    }
  }

  std::shared_ptr<const custom::Custom> op_;
  int64_t view_bytes_;
};

}  // namespace

KernelPointer make_custom(const Site& site) { return std::make_unique<CustomKernel>(site); }

}  // namespace pippin::cpu
