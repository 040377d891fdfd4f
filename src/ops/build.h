#pragma once

#include <optional>

#include "graph/builder.h"
#include "ops/functions.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/window.h"

// What front ends lower with. Axes may be negative, counting from the end. A function that would
// change nothing returns its input. All throw `ModelError` for arguments that don't fit.
namespace pippin::ops {

using graph::Builder;
using graph::ValueId;
using Ints = std::vector<int64_t>;

/// The axis in [0, rank).
int axis_of(int64_t axis, int rank);
Axes axes_of(const Ints& axes, int rank);

ValueId filled(Builder& b, const Type& type, double value);
/// An int32 constant of one axis.
ValueId integers(Builder& b, const Ints& values);

// Pointwise

/// A value, or a literal: write literals as doubles (`1.0`), since an int is a `ValueId`.
struct Operand {
  Operand(ValueId id) : value(id) {}
  Operand(double number) : literal(number) {}

  std::optional<ValueId> value;
  double literal = 0;
};

/// Operands broadcast. It computes in integers if the function takes them, every value is one and
/// every literal is whole; else in floats. The result has type `dtype`: by default that of the
/// first value of the sort computed in (for `select`, of the choices), and boolean for comparisons.
ValueId call(Builder& b, Function function, const std::vector<Operand>& operands,
             std::optional<DType> dtype = {});
/// Floats are cut toward zero; anything but zero is true.
ValueId cast(Builder& b, ValueId x, DType dtype);

inline ValueId add(Builder& b, Operand x, Operand y) { return call(b, Function::add, {x, y}); }
inline ValueId sub(Builder& b, Operand x, Operand y) { return call(b, Function::sub, {x, y}); }
inline ValueId mul(Builder& b, Operand x, Operand y) { return call(b, Function::mul, {x, y}); }
inline ValueId div(Builder& b, Operand x, Operand y) { return call(b, Function::div, {x, y}); }

// Layout

/// One size may be -1.
ValueId reshape(Builder& b, ValueId x, const Shape& shape);
/// Inserts axes of size 1; `axes` are positions in the result.
ValueId expand_dims(Builder& b, ValueId x, const Ints& axes);
/// Removes these axes, which have size 1.
ValueId squeeze(Builder& b, ValueId x, const Ints& axes);
/// Reshapes a vector so that it broadcasts along `axis` of a tensor of `rank` axes.
ValueId along_axis(Builder& b, ValueId vector, int64_t axis, int rank);
ValueId transpose(Builder& b, ValueId x, const Ints& order);
ValueId move_axis(Builder& b, ValueId x, int64_t from, int64_t to);
ValueId broadcast_to(Builder& b, ValueId x, const Shape& shape);
/// One count per axis.
ValueId tile(Builder& b, ValueId x, const Ints& repeats);
ValueId reverse(Builder& b, ValueId x, const Ints& axes);

/// Python's `begin:end:step`: negative ends count from the back, and ends past the axis are cut.
struct Range {
  std::optional<int64_t> begin;
  std::optional<int64_t> end;
  int64_t step = 1;

  /// The first index and the count, on an axis of `size`.
  std::pair<int64_t, int64_t> resolve(int64_t size) const;
};
/// Axes after the last range stay whole.
ValueId slice(Builder& b, ValueId x, const std::vector<Range>& ranges);
ValueId slice(Builder& b, ValueId x, int64_t axis, int64_t begin, int64_t end);
std::vector<ValueId> split(Builder& b, ValueId x, int64_t axis, const Ints& sizes);
ValueId concat(Builder& b, const std::vector<ValueId>& parts, int64_t axis,
               bool interleave = false);
ValueId stack(Builder& b, const std::vector<ValueId>& parts, int64_t axis);
/// `before` and `after` have one count per axis.
ValueId pad(Builder& b, ValueId x, const Shape& before, const Shape& after,
            Pad::Mode mode = Pad::Mode::constant, double value = 0);

// Reductions and products

ValueId reduce(Builder& b, Reduce::Kind kind, ValueId x, const Ints& axes, bool keep_dims);
/// log(sum(exp(x))), free of overflow.
ValueId log_sum_exp(Builder& b, ValueId x, const Ints& axes, bool keep_dims);
ValueId softmax(Builder& b, ValueId x, int64_t axis);
ValueId normalize(Builder& b, ValueId x, const Ints& axes, double epsilon);
/// As in NumPy, vectors too.
ValueId matmul(Builder& b, ValueId x, ValueId y, bool transpose_x = false,
               bool transpose_y = false);
/// x (..., K) times weights (N, K), plus a bias (N).
ValueId linear(Builder& b, ValueId x, ValueId weights, std::optional<ValueId> bias);

// Windows over x (N, C, ...) with one to three spatial axes, and one window for each

/// Pads so that there are ceil(size / stride) outputs. An odd cell goes last, or first with
/// `extra_first`.
Window with_same_padding(Window window, int64_t size, bool extra_first = false);
/// Pads the end so that a last, partial window counts, unless it would start past the input.
Window with_ceil_mode(Window window, int64_t size);

/// Weights are (O, C / groups, ...), or (C, O / groups, ...) when transposed. Each window's size is
/// taken from them.
ValueId conv(Builder& b, ValueId x, ValueId weights, std::optional<ValueId> bias,
             std::vector<Window> windows, int64_t groups = 1, bool transposed = false);
ValueId pool(Builder& b, Pool::Kind kind, ValueId x, const std::vector<Window>& windows,
             bool count_padding = false);
/// x / (k + alpha / size * the sum of squares over `size` neighbouring channels) ^ beta.
ValueId local_response_norm(Builder& b, ValueId x, int64_t size, double alpha, double beta,
                            double k);

}  // namespace pippin::ops
