#pragma once

#include "gpu/kernels/generator.h"
#include "ops/pointwise.h"

// The GPU code of the primitives. The table in rules.cc says which of these serves each.
namespace pippin::gpu {

/// Why a node can't run on a GPU; empty if it can.
std::string obstacle(const Node& node);
Role role_of(const Node& node);
/// The values of a node's output at some points, for a node whose threads need not cooperate.
Lanes compute(Access& access, const Node& node, const Points& points);
Kernels generate(Generator& generator, const Group& group);

// views.cc

/// The point of a view's input that a point of its output shows.
Point source_point(const graph::Graph& graph, const Node& view, const Point& point);
/// The reverse, for a view that shows each element once.
Point result_point(const graph::Graph& graph, const Node& view, const Point& point);
/// The point of an operand of that shape, as NumPy broadcasts it.
Point broadcast_point(const Point& point, const Shape& shape);
Lanes compute_view(Access& access, const Node& node, const Points& points);
Lanes compute_pad(Access& access, const Node& node, const Points& points);
Lanes compute_concat(Access& access, const Node& node, const Points& points);
/// Copies a block into a state, at the int32 `offset` if there is one. The block lies inside.
Kernel generate_state_write(Generator& generator, ValueId state, ValueId block,
                            std::optional<ValueId> offset);

// elements.cc

/// The value of an expression in each of `count` lanes. `read` gives those of an input.
Lanes evaluate(Code& code, const ops::Pointwise& expression, size_t count,
               FunctionRef<Lanes(int)> read);
/// With `values` in place of reading the input `known`.
Lanes evaluate_pointwise(Access& access, const Node& node, const Points& points, ValueId known,
                         const Lanes& values);
Lanes compute_pointwise(Access& access, const Node& node, const Points& points);
Lanes compute_resize(Access& access, const Node& node, const Points& points);
Lanes compute_gather(Access& access, const Node& node, const Points& points);
Lanes compute_random(Access& access, const Node& node, const Points& points);
/// Gives each thread a few neighbouring points of the head's output to `compute`.
Kernels generate_map(Generator& generator, const Group& group);

// windows.cc

Lanes compute_pool(Access& access, const Node& node, const Points& points);
Lanes compute_conv(Access& access, const Node& node, const Points& points);
/// What the sums of a convolution or matrix product start from.
Lanes read_biases(Access& access, const Node& node, Points points);
/// Adds the addend to those sums, and activates them.
Lanes finish_product(Access& access, const Node& node, const Points& points, Lanes sums);

// products.cc

Kernels generate_conv(Generator& generator, const Group& group);
Kernels generate_matmul(Generator& generator, const Group& group);

// attention.cc

/// Whether the operands of an attention's two products fit one group's shared memory.
bool attention_fits(const Target& target, int64_t depth, int64_t columns, bool halves);
Kernel generate_attention(Generator& generator, const Group& group);

// reductions.cc

Kernels generate_reduce(Generator& generator, const Group& group);
/// A matrix product of few rows, each of its results as a sum of its own.
Kernel generate_dot_products(Generator& generator, const Group& group);
Kernels generate_moments(Generator& generator, const Group& group);
Kernels generate_normalize(Generator& generator, const Group& group);
Kernels generate_softmax(Generator& generator, const Group& group);

// Each in the file of its name

Kernels generate_scan(Generator& generator, const Group& group);
Kernels generate_sort(Generator& generator, const Group& group);
/// A scatter of many updates has two more inputs: their positions from zero, and the order of
/// those.
Lanes compute_scatter(Access& access, const Node& node, const Points& points);
Kernels generate_suppress(Generator& generator, const Group& group);
Kernels generate_recurrent(Generator& generator, const Group& group);
/// They clear the outputs, and the last runs the layer's body if it has one.
Kernels generate_custom(Generator& generator, const Group& group);

}  // namespace pippin::gpu
