// Rules that put a cheaper call in the place of one or two others.

#include <cmath>

#include "passes/calls.h"
#include "passes/rules.h"

namespace pippin::passes {
namespace {

using ops::Function;

// The x of a call that is -x.
std::optional<Operand> negated(const std::optional<Call>& call) {
  if (!call) return std::nullopt;
  const auto& [a, b, c] = call->operands;
  if (call->function == Function::neg || (call->function == Function::mul && b.is(-1))) return a;
  if (call->function == Function::mul_add && b.is(-1) && c.is(0)) return a;
  return std::nullopt;
}

// Formats without an upper bound spell min(x, c) as -max(-x, -c).
std::optional<Call> as_minimum(const Editor& editor, const Call& call) {
  const std::optional<Operand> bounded = negated(call);
  const std::optional<Call> maximum =
      bounded ? sole_call(editor, *bounded, Function::max) : std::nullopt;
  if (!maximum || !maximum->operands[0].value || maximum->operands[1].value) return std::nullopt;
  const std::optional<Operand> x =
      negated(as_call(editor, editor.sole_producer(*maximum->operands[0].value)));
  if (!x) return std::nullopt;
  return Call{Function::min, {*x, literal(-maximum->operands[1].number)}};
}

std::optional<Call> as_swish(const Editor& editor, const Operand& x, const Operand& gate) {
  const std::optional<Call> sigmoid = sole_call(editor, gate, Function::sigmoid);
  if (!sigmoid) return std::nullopt;
  if (sigmoid->operands[0] == x) return Call{Function::swish, {x, literal(1)}};
  const std::optional<Call> scaled = sole_call(editor, sigmoid->operands[0], Function::mul);
  if (!scaled) return std::nullopt;
  const auto& [a, b, unused] = scaled->operands;
  if (a == x || b == x) return Call{Function::swish, {x, a == x ? b : a}};
  return std::nullopt;
}

bool is_invertible(const Operand& x) {
  return !x.value && std::isnormal(static_cast<float>(1 / x.number));
}

std::optional<Call> cheaper(const Editor& editor, const Call& call) {
  const auto& [a, b, c] = call.operands;
  if (std::optional<Call> minimum = as_minimum(editor, call)) return minimum;
  switch (call.function) {
    case Function::mul:
      if (std::optional<Call> swish = as_swish(editor, a, b)) return swish;
      return as_swish(editor, b, a);
    case Function::sub:
      if (!b.value) return Call{Function::add, {a, literal(-b.number)}};
      break;
    case Function::div:
      if (is_invertible(b)) return Call{Function::mul, {a, literal(1 / b.number)}};
      break;
    case Function::pow:
      if (b.is(2)) return Call{Function::mul, {a, a}};
      if (b.is(0.5)) return Call{Function::sqrt, {a}};
      if (b.is(-0.5)) return Call{Function::rsqrt, {a}};
      if (b.is(-1)) return Call{Function::div, {literal(1), a}};
      if (b.is(1)) return Call{Function::mul, {a, b}};
      break;
    default:
      break;
  }
  return std::nullopt;
}

bool is_idle(const Editor& editor, const Node& node) {
  if (const std::optional<Affine> affine = as_affine(editor, &node)) {
    return affine->scale.is(1) && affine->shift.is(0) && affine->x == node.inputs.front();
  }
  const auto* op = node.as<ops::Pointwise>();
  return op != nullptr && op->is_cast() && node.inputs.size() == 1 &&
         editor.type(node.inputs.front()) == editor.type(node.outputs.front());
}

// x * scale + shift, for operands that are small.
Operand emit_affine(Editor& editor, const Operand& x, const Operand& scale, const Operand& shift) {
  if (x.is(0)) return shift;
  if (!x.value && !scale.value && !shift.value) {
    return literal(x.number * scale.number + shift.number);
  }
  if (scale.is(1) && shift.is(0)) return x;
  if (x.is(1) && shift.is(0)) return scale;
  return {emit_call(editor, Function::mul_add, {x, scale, shift}, DType::float32)};
}

// The elements of what these operands broadcast to.
int64_t joint_elements(const Editor& editor, std::initializer_list<Operand> operands) {
  Shape sizes = Shape::filled(kMaxRank, 1);
  for (const Operand& operand : operands) {
    const Shape shape = operand.value ? editor.shape(*operand.value) : Shape{};
    for (int axis = 0; axis < shape.rank(); ++axis) {
      int64_t& size = sizes[kMaxRank - shape.rank() + axis];
      size = std::max(size, shape[axis]);
    }
  }
  return sizes.elements();
}

}  // namespace

std::optional<ValueId> simplify_call(Editor& editor, const Node& node) {
  if (is_idle(editor, node)) return node.inputs.front();
  const std::optional<Call> call = as_call(editor, &node);
  if (!call) return std::nullopt;
  const DType dtype = editor.type(node.outputs.front()).dtype;
  if (const Operand& x = call->operands[0];
      call->function == Function::pow && x.value && call->operands[1].is(3)) {
    const Operand square{emit_call(editor, Function::mul, {x, x}, dtype)};
    return emit_call(editor, Function::mul, {square, x}, dtype);
  }
  const std::optional<Call> better = cheaper(editor, *call);
  if (!better ||
      std::ranges::none_of(better->operands, [](auto& x) { return x.value.has_value(); })) {
    return std::nullopt;
  }
  const auto* operands = better->operands.data();
  return emit_call(editor, better->function, {operands, operands + arity_of(better->function)},
                   dtype);
}

// Two scalings and shifts of a large tensor become one, and some arithmetic on the small operands.
std::optional<ValueId> join_affines(Editor& editor, const Node& node) {
  const std::optional<Affine> outer = as_affine(editor, &node);
  const std::optional<Affine> inner =
      outer ? as_affine(editor, editor.sole_producer(outer->x)) : std::nullopt;
  if (!inner) return std::nullopt;
  // (x - mean) * scale is exact near the mean, where x * scale - mean * scale would cancel.
  if (inner->scale.is(1) && !outer->scale.is(1)) return std::nullopt;
  const graph::Type type = editor.type(outer->x);
  const int64_t joint =
      joint_elements(editor, {inner->scale, inner->shift, outer->scale, outer->shift});
  if (joint > 1 && joint * 4 > type.shape.elements()) return std::nullopt;

  const Operand scale = emit_affine(editor, inner->scale, outer->scale, literal(0));
  const Operand shift = emit_affine(editor, inner->shift, outer->scale, outer->shift);
  return emit_call(editor, Function::mul_add, {{inner->x}, scale, shift}, type.dtype);
}

}  // namespace pippin::passes
