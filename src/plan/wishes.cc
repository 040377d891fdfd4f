#include "plan/wishes.h"

#include "ops/moments.h"
#include "ops/reshape.h"
#include "ops/transpose.h"

namespace pippin::plan {
namespace {

// The order of a view's input that gives its output this order. `axes` is as `rearranged` has it.
Order order_behind(const Order& order, const Shape& axes, int rank) {
  Order result;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(axes, axis) == 0) result.push_back(axis);
  }
  for (const int64_t axis : order) {
    if (axes[static_cast<int>(axis)] >= 0) result.push_back(axes[static_cast<int>(axis)]);
  }
  return result;
}

std::optional<Shape> rearrangement(const graph::Graph& graph, const graph::Node& node) {
  if (const auto* transpose = node.as<ops::Transpose>()) return transpose->order;
  const auto* reshape = node.as<ops::Reshape>();
  return reshape != nullptr ? unit_reshape_axes(graph.shape(node.inputs[0]), reshape->shape)
                            : std::nullopt;
}

}  // namespace

Order port_order(const graph::Graph& graph, const graph::Port& port) {
  return order_with_inner(graph.shape(port.value).rank(),
                          port.picture ? cpu::kChannelAxis : ops::Axes());
}

std::vector<std::optional<Order>> layout_wishes(const graph::Graph& graph,
                                                std::span<const SharedKernel> kernels) {
  std::vector<std::optional<Order>> wishes(graph.values.size());
  for (const graph::Port& port : graph.outputs) wishes[port.value] = port_order(graph, port);
  for (auto i = std::ssize(graph.nodes) - 1; i >= 0; --i) {
    const graph::Node& node = graph.nodes[i];
    const std::optional<Order> after = wishes[node.outputs[0]];
    for (size_t j = 0; j < node.inputs.size(); ++j) {
      const Shape& shape = graph.shape(node.inputs[j]);
      std::optional<Order>& wish = wishes[node.inputs[j]];
      ops::Axes inner = node.as<ops::Moments>() != nullptr ? cpu::kChannelAxis : ops::Axes();
      if (kernels[i]) inner = kernels[i]->traits().input_inner[j];
      const std::optional<Shape> axes = rearrangement(graph, node);
      if (inner.any() || (node.as<ops::Reshape>() != nullptr && !axes)) {
        wish = order_with_inner(shape.rank(), inner);
      } else if (!wish && after && axes) {
        wish = order_behind(*after, *axes, shape.rank());
      } else if (!wish && after && after->rank() == shape.rank() &&
                 (!kernels[i] || kernels[i]->traits().output_inner.none())) {
        wish = after;
      }
    }
  }
  return wishes;
}

}  // namespace pippin::plan
