#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/box.h"
#include "graph/tensor.h"

namespace pippin::graph {

/// A primitive with its attributes. Immutable.
class Op {
 public:
  virtual ~Op() = default;

  /// Such as "conv".
  virtual std::string_view name() const = 0;

  /// Every attribute, as text: two ops of one name that describe themselves alike are the same.
  virtual std::string attributes() const = 0;

  /// The shape rule. It checks all that kernels rely on (counts, ranks, types, sizes, attributes),
  /// and throws `ModelError` saying what it expected.
  virtual std::vector<Type> infer(std::span<const Type> inputs) const = 0;

  /// The region rule: the part of input `index` that is read for the non-empty box `output` of the
  /// outputs. It lies inside the input, may be empty, and never shrinks as `output` grows.
  virtual Box region(int index, const Box& /*output*/, std::span<const Type> inputs) const {
    return Box::whole(inputs[index].shape);
  }

  /// Whether constant inputs make the outputs constants.
  virtual bool folds() const { return true; }

  /// The plain loop that defines the result, summing in double. Kernels are tested against it, and
  /// constants are folded with it.
  virtual void reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const = 0;
};

}  // namespace pippin::graph
