#include "coreml/program/bucket.h"

#include <cmath>
#include "coreml/program/call.h"
#include "graph/evaluate.h"
#include "graph/extract.h"
#include "ops/build_indexing.h"

namespace pippin::coreml::program {
namespace {

using namespace ops;

Axes padded_in(Call& c, std::string_view name) {
  return c.has(name) ? c.value(name).padded : Axes();
}

// The padded axes of tensors that broadcast together, without their last `dropped` axes.
Axes broadcast_padding(Call& c, const Values& operands, int dropped = 0) {
  // Counted from the last axis.
  Axes padded;
  Axes exact;
  int rank = 0;
  for (const Value& operand : operands) {
    if (operand.literal && operand.literal->is_text()) continue;
    fit_if(operand.literal || operand.id != Value::kNone);
    const Shape shape = operand.literal ? operand.literal->shape : c.b.shape(operand.id);
    rank = std::max(rank, shape.rank());
    for (int axis = 0; axis < shape.rank() - dropped; ++axis) {
      if (shape[axis] != 1) (operand.padded[axis] ? padded : exact).set(shape.rank() - 1 - axis);
    }
  }
  fit_if((padded & exact).none());
  Axes result;
  for (int axis = 0; axis < rank; ++axis) result[axis] = padded[rank - 1 - axis];
  return result;
}

void mask(Call& c, std::string_view name, int axis, double fill) {
  Value& value = c.value(name);
  const Axes padded = value.padded;
  value = c.lowering.bucket.value().masked(c.b, c.tensor(name), axis, fill);
  value.padded = padded;
}

Axes product(Call& c) {
  fit_if(c.rank() >= 2 && c.rank("y") >= 2);
  const int x_sum = c.rank() - (c.flag("transpose_x") ? 2 : 1);
  const int y_sum = c.rank("y") - (c.flag("transpose_y") ? 1 : 2);
  const Axes x = padded_in(c, "x");
  const Axes y = padded_in(c, "y");
  fit_if(x[x_sum] == y[y_sum]);
  if (x[x_sum]) {
    mask(c, "x", x_sum, 0);
    mask(c, "y", y_sum, 0);
  }
  const int rank = std::max(c.rank(), c.rank("y"));
  return broadcast_padding(c, {c.value("x"), c.value("y")}, 2)
      .set(rank - 2, x[2 * c.rank() - 3 - x_sum])
      .set(rank - 1, y[2 * c.rank("y") - 3 - y_sum]);
}

Axes attention(Call& c) {
  const Axes keys = Axes().set(axis_of(-2, c.rank("key")));
  fit_if(padded_in(c, "query").none() && padded_in(c, "key") == keys &&
         padded_in(c, "value") == keys);
  fit_if(!c.has("attn_mask") ||
         padded_in(c, "attn_mask") == Axes().set(axis_of(-1, c.rank("attn_mask"))));
  mask(c, "value", c.rank("value") - 2, 0);
  return {};
}

Axes normalized(Call& c) {
  const int axis = axis_of(c.integer("axis", -1), c.rank());
  if (padded_in(c, "x")[axis]) mask(c, "x", axis, -HUGE_VAL);
  return padded_in(c, "x");
}

// The axes of the argument `name`, a list of sizes, that shrink with the slack.
Axes shrinking_sizes(Call& c, std::string_view name) {
  const Bucket& bucket = c.lowering.bucket.value();
  const Bucket::Samples samples = bucket.sample(c.b, c.tensor(name));
  fit_if(samples[0].size() <= kMaxRank);
  Axes axes;
  for (size_t axis = 0; axis < samples[0].size(); ++axis)
    axes[axis] = bucket.shrinks(samples, axis);
  c.may_vary = true;
  return axes;
}

// A padded axis survives a change of shape if it keeps its size and its stride.
Axes reshaped(Call& c) {
  const bool by_sizes = c.operation.type == "reshape";
  const Axes given = by_sizes ? shrinking_sizes(c, "shape") : Axes();
  const Shape from = c.shape();
  const Shape to = c.b.shape(find_rule(c.operation.type)->one(c));
  Axes result;
  for (int axis = 0; axis < from.rank(); ++axis) {
    int match = 0;
    while (match < to.rank() &&
           (to[match] != from[axis] || dense_strides(to)[match] != dense_strides(from)[axis]))
      ++match;
    if (!padded_in(c, "x")[axis]) continue;
    fit_if(match < to.rank() && (!by_sizes || given[match] || c.ints("shape")[match] <= 0));
    result.set(match);
  }
  fit_if((given & ~result).none());
  return result;
}

Axes transposed(Call& c) {
  const Ints order = c.ints("perm");
  Axes result;
  for (int axis = 0; axis < std::min<int64_t>(c.rank(), std::ssize(order)); ++axis)
    result[axis] = padded_in(c, "x")[axis_of(order[axis], c.rank())];
  return result;
}

Axes tiled(Call& c) {
  const Ints repeats = c.ints("reps");
  for (size_t axis = 0; axis < std::min<size_t>(repeats.size(), kMaxRank); ++axis)
    fit_if(repeats[axis] == 1 || !padded_in(c, "x")[axis]);
  return padded_in(c, "x");
}

Axes joined(Call& c) {
  const Axes padded = padded_in(c, "values");
  fit_if(!padded[axis_of(c.integer("axis"), c.rank("values"))]);
  for (const Value& part : c.values("values")) fit_if(part.padded == padded);
  return padded;
}

Axes ranged(Call& c) {
  const bool start = shrinking_sizes(c, "start").any();
  const bool end = shrinking_sizes(c, "end").any();
  fit_if((end || !start) && shrinking_sizes(c, "step").none() && (!end || c.number("step") == 1));
  return Axes().set(0, end && !start);
}

Axes gathered(Call& c) {
  const int axis = axis_of(c.integer("axis", 0), c.rank());
  fit_if(padded_in(c, "x").none() && c.integer("batch_dims", 0) == 0);
  return padded_in(c, "indices") << axis;
}

bool is_elementwise(std::string_view type) {
  static const std::vector<Rule> rules = elementwise_rules();
  // These have arguments that lie along an axis, and don't broadcast.
  const bool along_axis =
      type == "prelu" || type == "softplus_parametric" || type.ends_with("quantize");
  return !along_axis && std::ranges::count(rules, type, &Rule::type) > 0;
}

}  // namespace

Bucket::Bucket(Builder& b, const std::string& name, const Shape& shape, int axis, int64_t smallest)
    : extent_(b.input(name, {DType::int32, {shape.rank()}}, graph::Port::Role::extent)),
      shape_(shape),
      axis_(axis) {
  const int64_t most = shape[axis] - smallest;
  probes = {0, 1, most / 2, most - 1, most};
  slack = sub(b, static_cast<double>(shape[axis]),
              reshape(b, slice(b, extent_, 0, axis, axis + 1), {}));
}

Bucket::Samples Bucket::sample(const Builder& b, ValueId value) const {
  const graph::Graph part = graph::extract(b.graph(), {&value, 1}).graph;
  fit_if(std::ranges::all_of(
      part.inputs, [](const graph::Port& port) { return port.role == graph::Port::Role::extent; }));
  Samples samples;
  for (size_t probe = 0; probe < probes.size(); ++probe) {
    const graph::Tensor extent(b.type(extent_));
    for (int axis = 0; axis < shape_.rank(); ++axis)
      extent.set(axis, static_cast<double>(shape_[axis] - (axis == axis_ ? probes[probe] : 0)));
    const graph::Tensor result = graph::evaluate(part, {&extent, part.inputs.size()})[0];
    for (int64_t i = 0; i < result.size(); ++i) {
      fit_if(std::abs(result.get(i)) <= INT32_MAX && result.get(i) == std::trunc(result.get(i)));
      samples[probe].push_back(static_cast<int64_t>(result.get(i)));
    }
  }
  return samples;
}

bool Bucket::shrinks(const Samples& samples, size_t element) const {
  const bool falls = samples[1][element] != samples[0][element];
  for (size_t probe = 0; probe < probes.size(); ++probe)
    fit_if(samples[probe][element] == samples[0][element] - (falls ? probes[probe] : 0));
  return falls;
}

ValueId Bucket::masked(Builder& b, ValueId x, int axis, double value) const {
  const Shape shape = b.shape(x);
  const ValueId real =
      call(b, ops::Function::less,
           {add(b, iota(b, shape[axis]), slack), static_cast<double>(shape[axis])});
  return call(b, ops::Function::select, {along_axis(b, real, axis, shape.rank()), x, value});
}

Axes Bucket::prepare(Call& call) const {
  const std::string& type = call.operation.type;
  if (type == "reshape") return reshaped(call);
  if (type == "fill") return shrinking_sizes(call, "shape");
  if (type == "range_1d") return ranged(call);
  Values all;
  for (const auto& [name, values] : call.arguments)
    all.insert(all.end(), values.begin(), values.end());
  if (type == "shape" || type.starts_with("slice_") ||
      std::ranges::none_of(all, [](const Value& value) { return value.padded.any(); }))
    return {};
  if (is_elementwise(type) || type == "identity" || type == "fill_like")
    return broadcast_padding(call, all);
  if (type == "expand_dims" || type == "squeeze") return reshaped(call);
  if (type == "concat") return joined(call);
  if (type == "gather") return gathered(call);
  if (type == "matmul") return product(call);
  if (type == "scaled_dot_product_attention") return attention(call);
  if (type == "softmax") return normalized(call);
  if (type == "tile") return tiled(call);
  if (type == "transpose") return transposed(call);
  throw Unfit{};
}

}  // namespace pippin::coreml::program
