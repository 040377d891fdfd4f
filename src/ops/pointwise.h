#pragma once

#include <array>

#include "ops/functions.h"
#include "ops/primitive.h"

namespace pippin::ops {

/// One step of an expression. Its result is a float or an int32.
struct Term {
  enum class Kind : uint8_t {
    input,    ///< The node's input number `arguments[0]`.
    literal,  ///< `value`.
    convert,  ///< Term `arguments[0]`, of the other sort. To an integer as `Tensor::set` does.
    call,     ///< `function` of earlier terms, all of this term's sort.
  };

  Kind kind = Kind::input;
  bool integer = false;
  Function function{};
  std::array<int, 3> arguments{};
  double value = 0;

  bool operator==(const Term&) const = default;
  /// How many of `arguments` are earlier terms.
  int arity() const {
    return kind == Kind::call ? arity_of(function) : kind == Kind::convert ? 1 : 0;
  }
};

/// Evaluates an expression at each index of its inputs, which broadcast as in NumPy. A cast between
/// two types that are held alike is an expression of one `input` term.
struct Pointwise final : graph::Op {
  PIPPIN_PRIMITIVE("pointwise");

  /// Whether it only hands on an input, as such a cast does.
  bool is_cast() const { return terms.size() == 1 && terms.front().kind == Term::Kind::input; }

  std::vector<Term> terms;  ///< The last is the result.
  DType dtype = DType::float32;
};

}  // namespace pippin::ops
