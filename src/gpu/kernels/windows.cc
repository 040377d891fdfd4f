// Windows that each thread slides by itself: pools, and the convolutions that are no matrix
// product.

#include <cmath>

#include "gpu/kernels/rules.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/pool.h"

namespace pippin::gpu {
namespace {

using ops::Function;

// Up to this many taps are written out, so that their loads overlap.
constexpr int64_t kUnrolledTaps = 9;

struct Tap {
  Index row;
  Index column;
  Points sources;  // With the channels of the outputs.
  std::vector<Condition> inside;
};

void for_each_tap(Code& code, const std::array<ops::Window, 2>& window, bool transposed,
                  const Shape& input, const Points& points, FunctionRef<void(Tap&)> body) {
  // An OpenCL compiler takes long over unrolled code, and can unroll by itself.
  const int64_t unrolled = code.target().api == Api::cuda ? kUnrolledTaps : 1;
  code.repeat(window[0].size, unrolled / window[1].size, [&](const Index& row) {
    code.repeat(window[1].size, unrolled, [&](const Index& column) {
      Tap tap{row, column, points, std::vector<Condition>(points.size())};
      for (size_t lane = 0; lane < points.size(); ++lane) {
        for (const int axis : {2, 3}) {
          const ops::Window& along = window[axis - 2];
          const Index shift = (axis == 2 ? row : column) * along.dilation - along.pad_begin;
          Index& index = tap.sources[lane][axis];
          Condition& inside = tap.inside[lane];
          if (transposed) inside = inside && less((index - shift) % along.stride, 1);
          index = transposed ? (index - shift) / along.stride : index * along.stride + shift;
          inside = inside && within(index, input[axis]);
          index = confine(index, input[axis]);
        }
      }
      body(tap);
    });
  });
}

Lanes variables(Code& code, size_t count, double initial) {
  Lanes result(count);
  for (Scalar& variable : result) variable = code.variable(literal(initial));
  return result;
}

}  // namespace

Lanes compute_pool(Access& access, const Node& node, const Points& points) {
  using Kind = ops::Pool::Kind;
  const auto& op = *node.as<ops::Pool>();
  Code& code = access.code;
  Lanes results = variables(code, points.size(), op.kind == Kind::max ? -HUGE_VAL : 0);
  const Lanes counts = variables(code, points.size(), 0);
  const char* update = op.kind == Kind::max  ? "{0} = {1} > {0} || {1} != {1} ? {1} : {0};"
                       : op.kind == Kind::l2 ? "{0} += {1} * {1};"
                                             : "{0} += {1};";
  for_each_tap(code, op.window, false, access.graph.shape(node.inputs[0]), points, [&](Tap& tap) {
    const Lanes values = access.read(node.inputs[0], tap.sources);
    for (size_t lane = 0; lane < points.size(); ++lane) {
      const Scalar value = code.select(tap.inside[lane], values[lane],
                                       literal(op.kind == Kind::max ? -HUGE_VAL : 0));
      code.line("{}", fmt::format(fmt::runtime(update), results[lane].text, value.text));
      code.line("{} += {};", counts[lane].text,
                code.select(tap.inside[lane], literal(1), literal(0)).text);
    }
  });
  for (size_t lane = 0; lane < points.size(); ++lane) {
    std::string& result = results[lane].text;
    const std::string& count = counts[lane].text;
    if (op.kind == Kind::l2) result = fmt::format("sqrt({})", result);
    if (op.kind == Kind::average) {
      const auto whole = static_cast<double>(op.window[0].size * op.window[1].size);
      result = fmt::format("{} / {}", result, op.count_padding ? literal(whole).text : count);
    }
    result = code.let("float", fmt::format("{} > 0.0f ? {} : 0.0f", count, result));
  }
  return results;
}

Lanes compute_conv(Access& access, const Node& node, const Points& points) {
  const auto& op = *node.as<ops::Conv>();
  Code& code = access.code;
  const Shape& input = access.graph.shape(node.inputs[0]);
  const int64_t read = input[1] / op.groups;
  const int64_t made = access.graph.shape(node.outputs[0])[1] / op.groups;
  Lanes sums = read_biases(access, node, points);
  for (Scalar& sum : sums) sum = code.variable(sum);
  code.repeat(read, 1, [&](const Index& depth) {
    for_each_tap(code, op.window, op.transposed, input, points, [&](Tap& tap) {
      Points weights;
      for (Point& source : tap.sources) {
        const Index output = source[1];
        source[1] = output / made * read + depth;
        weights.push_back(op.transposed ? Point{source[1], output % made, tap.row, tap.column}
                                        : Point{output, depth, tap.row, tap.column});
      }
      const Lanes values = access.read(node.inputs[0], tap.sources);
      const Lanes factors = access.read(node.inputs[1], weights);
      for (size_t lane = 0; lane < points.size(); ++lane) {
        const std::string inside = code.let("bool", tap.inside[lane].text());
        code.line("{0} = {1} ? {0} + {2} * {3} : {0};", sums[lane].text, inside, values[lane].text,
                  factors[lane].text);
      }
    });
  });
  return finish_product(access, node, points, sums);
}

Lanes read_biases(Access& access, const Node& node, Points points) {
  if (node.inputs.size() < 3) return {points.size(), literal(0)};
  for (Point& point : points) point = {node.as<ops::Conv>() != nullptr ? point[1] : point.back()};
  return access.read(node.inputs[2], points);
}

Lanes finish_product(Access& access, const Node& node, const Points& points, Lanes sums) {
  Code& code = access.code;
  const auto* conv = node.as<ops::Conv>();
  if (node.inputs.size() > 3) {
    const Lanes addends = access.read(node.inputs[3], points);
    for (size_t lane = 0; lane < sums.size(); ++lane) {
      sums[lane] = code.call(Function::add, {sums[lane], addends[lane]});
    }
  }
  const auto& [slope, min, max] =
      conv != nullptr ? conv->activation : node.as<ops::MatMul>()->activation;
  for (Scalar& sum : sums) {
    if (slope == 0) sum = code.call(Function::relu, {sum});
    if (slope != 0 && slope != 1) sum = code.call(Function::leaky_relu, {sum, literal(slope)});
    if (std::isfinite(min) || std::isfinite(max)) {
      sum = code.call(Function::clip, {sum, literal(min), literal(max)});
    }
  }
  return sums;
}

}  // namespace pippin::gpu
