#pragma once

#include <array>
#include "coreml/program/value.h"

namespace pippin::coreml::program {

class Call;

/// A range of sizes of one input axis that a single graph serves, so that a decoder's growing
/// context needs no new plan for each token.
///
/// The graph has the shapes of the largest size. A prediction's size falls short of that by the
/// slack, and so does every axis marked as `Value::padded`. What lies in the padding is arbitrary,
/// and is masked wherever it could reach a result.
struct Bucket {
  /// Thrown by an operation that can't work on padded tensors; exact shapes are then used.
  struct Unfit {};

  /// Arguments computed from sizes are evaluated at these slacks, to see how they vary. The first
  /// is 0.
  using Probes = std::array<int64_t, 5>;
  using Samples = std::array<Ints, std::tuple_size_v<Probes>>;

  /// Adds the port that tells the true sizes of input `name`.
  Bucket(graph::Builder& b, const std::string& name, const Shape& shape, int axis,
         int64_t smallest);

  /// The elements of an integer tensor at each probe. Throws `Unfit` if it depends on data.
  Samples sample(const graph::Builder& b, ValueId value) const;
  /// Whether an element falls with the slack (or else is constant). Throws `Unfit` if neither.
  bool shrinks(const Samples& samples, size_t element) const;

  /// Before an operation is lowered: masks its arguments if it must, and gives the padded axes of
  /// its result. Slices and `shape` see to both themselves.
  ops::Axes prepare(Call& call) const;

  /// `x` with `value` in the padding of `axis`.
  ValueId masked(graph::Builder& b, ValueId x, int axis, double value) const;

  Probes probes{};
  ValueId slack = 0;  ///< An int32 scalar.

 private:
  ValueId extent_ = 0;
  Shape shape_;
  int axis_ = 0;
};

inline void fit_if(bool condition) {
  if (!condition) throw Bucket::Unfit{};
}

}  // namespace pippin::coreml::program
