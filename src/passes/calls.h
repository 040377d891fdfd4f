#pragma once

#include "ops/pointwise.h"
#include "passes/editor.h"

namespace pippin::passes {

/// A value, or a number if there is none.
struct Operand {
  std::optional<ValueId> value;
  double number = 0;

  bool is(double expected) const { return !value && number == expected; }
  bool operator==(const Operand&) const = default;
};

inline Operand literal(double number) { return {std::nullopt, number}; }

/// A pointwise node that applies one function to floats. Constants of one element are numbers.
struct Call {
  ops::Function function{};
  std::array<Operand, 3> operands;
};

std::optional<Call> as_call(const Editor& editor, const Node* node);

/// The call of `function` that makes an operand for its only reader.
std::optional<Call> sole_call(const Editor& editor, const Operand& operand, ops::Function function);

/// At least one operand is a value.
ValueId emit_call(Editor& editor, ops::Function function, const std::vector<Operand>& operands,
                  DType dtype);

/// A call seen as x * scale + shift, where x has the node's own type.
struct Affine {
  ValueId x = 0;
  Operand scale = literal(1);
  Operand shift = literal(0);
};

/// `scale` and `shift` are numbers, or values with fewer elements than x.
std::optional<Affine> as_affine(const Editor& editor, const Node* node);

}  // namespace pippin::passes
