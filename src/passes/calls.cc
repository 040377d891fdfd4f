#include "passes/calls.h"

namespace pippin::passes {

using ops::Function;
using ops::Term;

std::optional<Call> as_call(const Editor& editor, const Node* node) {
  const auto* op = node != nullptr ? node->as<ops::Pointwise>() : nullptr;
  if (op == nullptr || !is_float(op->dtype)) return std::nullopt;
  const Term& last = op->terms.back();
  if (last.kind != Term::Kind::call || last.integer) return std::nullopt;

  Call call{last.function};
  for (int i = 0; i < arity_of(last.function); ++i) {
    const Term& term = op->terms[last.arguments[i]];
    if (term.kind == Term::Kind::literal) {
      call.operands[i] = literal(term.value);
      continue;
    }
    if (term.kind != Term::Kind::input) return std::nullopt;
    const ValueId value = node->inputs[term.arguments[0]];
    const Shape shape = editor.shape(value);
    const std::optional<graph::Constant> constant = editor.constant(value);
    // As a number it could no longer add axes to the result.
    const bool adds_no_axes = std::ranges::any_of(node->inputs, [&](ValueId other) {
      return !editor.constant(other) && editor.shape(other).rank() >= shape.rank();
    });
    call.operands[i] = constant && shape.elements() == 1 && adds_no_axes
                           ? literal(constant->read().get(0))
                           : Operand{value};
  }
  return call;
}

std::optional<Call> sole_call(const Editor& editor, const Operand& operand, Function function) {
  if (!operand.value) return std::nullopt;
  const std::optional<Call> call = as_call(editor, editor.sole_producer(*operand.value));
  return call && call->function == function ? call : std::nullopt;
}

ValueId emit_call(Editor& editor, Function function, const std::vector<Operand>& operands,
                  DType dtype) {
  ops::Pointwise op;
  op.dtype = dtype;
  std::vector<ValueId> inputs;
  for (const Operand& operand : operands) {
    if (operand.value) {
      op.terms.push_back({.arguments = {static_cast<int>(inputs.size())}});
      inputs.push_back(*operand.value);
    } else {
      op.terms.push_back({.kind = Term::Kind::literal, .value = operand.number});
    }
  }
  Term call{.kind = Term::Kind::call, .function = function};
  for (int i = 0; i < std::ssize(operands); ++i) call.arguments[i] = i;
  op.terms.push_back(call);
  return editor.emit(std::move(op), std::move(inputs));
}

std::optional<Affine> as_affine(const Editor& editor, const Node* node) {
  const std::optional<Call> call = as_call(editor, node);
  if (!call) return std::nullopt;
  const graph::Type type = editor.type(node->outputs.front());
  const auto is_whole = [&](const Operand& x) { return x.value && editor.type(*x.value) == type; };
  const auto is_small = [&](const Operand& x) {
    return !x.value || editor.shape(*x.value).elements() < type.shape.elements() ||
           editor.constant(*x.value);
  };

  auto [x, y, z] = call->operands;
  const bool commutes = call->function != Function::sub && call->function != Function::div;
  if (commutes && is_whole(y) && is_small(x)) std::swap(x, y);
  if (!is_whole(x) || !is_small(y) || !is_small(z)) return std::nullopt;
  switch (call->function) {
    case Function::add:
      return Affine{.x = *x.value, .shift = y};
    case Function::mul:
      return Affine{.x = *x.value, .scale = y};
    case Function::mul_add:
      return Affine{*x.value, y, z};
    default:
      return std::nullopt;
  }
}

}  // namespace pippin::passes
