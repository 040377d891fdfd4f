#include "ops/build.h"

#include <cmath>
#include "graph/retype.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/pointwise.h"
#include "ops/rules.h"
#include "ops/softmax.h"

namespace pippin::ops {
namespace {

bool compares(Function function) {
  return function == Function::equal || function == Function::not_equal ||
         function == Function::less || function == Function::less_equal;
}

// Appends a conversion if the last term is of the other sort.
int last_term_as(Pointwise& op, bool integer) {
  const int last = static_cast<int>(op.terms.size()) - 1;
  if (op.terms[last].integer == integer) return last;
  op.terms.push_back({Term::Kind::convert, integer, {}, {last}});
  return last + 1;
}

ValueId as_floats(Builder& b, ValueId x) {
  return is_integer(b.type(x).dtype) ? cast(b, x, DType::float32) : x;
}

// The sum over an axis of products, since integers must not pass through floats.
ValueId integer_matmul(Builder& b, ValueId x, ValueId y, bool transpose_y) {
  if (transpose_y) y = move_axis(b, y, -1, -2);
  return reduce(b, Reduce::Kind::sum, mul(b, expand_dims(b, x, {-1}), expand_dims(b, y, {-3})),
                {-2}, false);
}

}  // namespace

int axis_of(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "there is no axis {} among {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes axes_of(const Ints& axes, int rank) {
  require(rank <= kMaxRank, "a tensor may have at most {} axes, not {}", kMaxRank, rank);
  Axes result;
  for (const int64_t axis : axes) result.set(axis_of(axis, rank));
  return result;
}

ValueId filled(Builder& b, const Type& type, double value) {
  return broadcast_to(b, b.scalar(value, type.dtype), type.shape);
}

ValueId integers(Builder& b, const Ints& values) {
  return b.constant({DType::int32, {std::ssize(values)}},
                    std::vector<double>(values.begin(), values.end()));
}

ValueId call(Builder& b, Function function, const std::vector<Operand>& operands,
             std::optional<DType> dtype) {
  require(std::ssize(operands) == arity_of(function), "{} takes {} inputs, got {}",
          name_of(function), arity_of(function), operands.size());
  const auto typed = std::span(operands).subspan(function == Function::select ? 1 : 0);
  bool integer =
      takes_integers(function) && (!dtype || !is_float(*dtype) || function != Function::div);
  bool any_value = false;
  for (const Operand& operand : typed) {
    any_value = any_value || operand.value;
    integer = integer && (operand.value ? is_integer(b.type(*operand.value).dtype)
                                        : operand.literal == std::trunc(operand.literal) &&
                                              std::abs(operand.literal) <= INT32_MAX);
  }
  integer = integer && (any_value || (dtype && is_integer(*dtype)));
  if (!dtype && compares(function)) dtype = DType::boolean;
  for (const Operand& operand : typed) {
    if (!dtype && operand.value && is_integer(b.type(*operand.value).dtype) == integer) {
      dtype = b.type(*operand.value).dtype;
    }
  }

  Pointwise op;
  op.dtype = dtype.value_or(DType::float32);
  Term result{Term::Kind::call, integer, function};
  std::vector<ValueId> inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (std::optional<ValueId> value = operands[i].value) {
      // A condition of 0.5 must not be cut to 0.
      if (integer && is_float(b.type(*value).dtype)) value = cast(b, *value, DType::boolean);
      op.terms.push_back({Term::Kind::input,
                          is_integer(b.type(*value).dtype),
                          {},
                          {static_cast<int>(inputs.size())}});
      inputs.push_back(*value);
    } else {
      op.terms.push_back({Term::Kind::literal, integer, {}, {}, operands[i].literal});
    }
    result.arguments[i] = last_term_as(op, integer);
  }
  op.terms.push_back(result);
  last_term_as(op, is_integer(op.dtype));
  return b.add(std::move(op), std::move(inputs));
}

ValueId cast(Builder& b, ValueId x, DType dtype) {
  const DType from = b.type(x).dtype;
  if (from == dtype) return x;
  if (dtype == DType::boolean) return call(b, Function::not_equal, {x, 0.0});
  // A constant that is held alike keeps its recipe.
  if (b.is_constant(x) && graph::held_as(from) == graph::held_as(dtype)) {
    return b.add(graph::Retype(dtype), {x});
  }
  Pointwise op;
  op.dtype = dtype;
  op.terms.push_back({Term::Kind::input, is_integer(from)});
  last_term_as(op, is_integer(dtype));
  return b.add(std::move(op), {x});
}

ValueId reduce(Builder& b, Reduce::Kind kind, ValueId x, const Ints& axes, bool keep_dims) {
  if (axes.empty()) return x;
  Reduce op;
  op.kind = kind;
  op.axes = axes_of(axes, b.shape(x).rank());
  const ValueId result = b.add(op, {x});
  return keep_dims ? result : squeeze(b, result, axes);
}

ValueId log_sum_exp(Builder& b, ValueId x, const Ints& axes, bool keep_dims) {
  x = as_floats(b, x);
  // A finite shift keeps a row of -infinity from giving NaN.
  const ValueId shift =
      call(b, Function::clip, {reduce(b, Reduce::Kind::max, x, axes, true), -3e38, 3e38});
  const ValueId sum =
      reduce(b, Reduce::Kind::sum, call(b, Function::exp, {sub(b, x, shift)}), axes, true);
  const ValueId result = add(b, call(b, Function::log, {sum}), shift);
  return keep_dims ? result : squeeze(b, result, axes);
}

ValueId softmax(Builder& b, ValueId x, int64_t axis) {
  Softmax op;
  op.axis = axis_of(axis, b.shape(x).rank());
  return b.add(op, {as_floats(b, x)});
}

ValueId normalize(Builder& b, ValueId x, const Ints& axes, double epsilon) {
  Normalize op;
  op.axes = axes_of(axes, b.shape(x).rank());
  op.epsilon = static_cast<float>(epsilon);
  return b.add(op, {as_floats(b, x)});
}

ValueId matmul(Builder& b, ValueId x, ValueId y, bool transpose_x, bool transpose_y) {
  if (b.shape(y).rank() == 1) {
    return squeeze(b, matmul(b, x, expand_dims(b, y, {0}), transpose_x, true), {-1});
  }
  if (b.shape(x).rank() == 1) {
    return squeeze(b, matmul(b, expand_dims(b, x, {0}), y, false, transpose_y), {-2});
  }
  if (transpose_x) x = move_axis(b, x, -1, -2);
  if (is_integer(b.type(x).dtype) && is_integer(b.type(y).dtype))
    return integer_matmul(b, x, y, transpose_y);
  MatMul op;
  op.transpose_b = transpose_y;
  return b.add(op, {as_floats(b, x), as_floats(b, y)});
}

ValueId linear(Builder& b, ValueId x, ValueId weights, std::optional<ValueId> bias) {
  if (b.shape(x).rank() == 1)
    return squeeze(b, linear(b, expand_dims(b, x, {0}), weights, bias), {0});
  if (!bias) return matmul(b, x, weights, false, true);
  if (is_integer(b.type(x).dtype)) return add(b, matmul(b, x, weights, false, true), *bias);
  MatMul op;
  op.transpose_b = true;
  return b.add(op, {x, as_floats(b, weights), as_floats(b, *bias)});
}

}  // namespace pippin::ops
