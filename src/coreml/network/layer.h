#pragma once

#include <span>

#include "base/fail.h"
#include "coreml/bytes.h"
#include "coreml/limits.h"
#include "coreml/proto.h"
#include "ops/build.h"
#include "pippin/options.h"

namespace pippin::coreml::network {

using graph::ValueId;
using ops::Function;
using ops::Ints;

/// The values that a layer makes, in the order of its outputs. It may make more than are named.
struct Outputs {
  Outputs(ValueId value) : values{value} {}
  Outputs(std::vector<ValueId> all) : values(std::move(all)) {}

  std::vector<ValueId> values;
};

/// Where a layer that comes in three variants finds its output's shape.
enum class Sizes : uint8_t { like, fixed, dynamic };

/// One layer while it is lowered.
struct Layer {
  graph::Builder& b;
  const Bytes& file;
  const Options& options;
  std::string_view name;
  Message params;
  std::vector<ValueId> inputs;  ///< As they were made: floats, or integers such as indices.
  size_t output_count = 1;

  bool has(size_t index) const { return index < inputs.size(); }
  ValueId raw(size_t index = 0) const;
  /// As float32, which is what these layers compute in.
  ValueId input(size_t index = 0) const { return ops::cast(b, raw(index), DType::float32); }
  ValueId indices(size_t index) const { return ops::cast(b, raw(index), DType::int32); }
  Shape shape(size_t index = 0) const { return b.shape(raw(index)); }
  int rank() const { return shape().rank(); }
  /// All inputs, as floats unless all are integers.
  std::vector<ValueId> alike() const;

  /// The elements of an input that decides a shape.
  std::vector<double> known(size_t index) const;
  Ints known_integers(size_t index) const;
  double known_number(size_t index) const;
  /// The one element of input `index` if there is such an input, else `field`.
  int64_t integer_or(size_t index, uint32_t field) const;
  /// The shape of input `index`, the values of `field`, or the elements of input `index`.
  Ints sizes(Sizes source, size_t index, uint32_t field) const;

  /// A float parameter, or `fallback` if it is zero or unset.
  double real(uint32_t field, double fallback = 0) const;
  int64_t size(uint32_t field, std::string_view what, int64_t least = 0) const {
    return checked_size(params.integer(field), what, least);
  }
  /// A repeated size for height and width, or `fallback` for both if it is unset.
  std::array<int64_t, 2> pair(uint32_t field, std::string_view what, int64_t fallback) const;

  ValueId weights(const Message& message, const Ints& shape, int channel_axis = 0) const;
  ValueId weights(uint32_t field, const Ints& shape, int channel_axis = 0) const {
    return weights(params.message(field), shape, channel_axis);
  }
  std::optional<ValueId> bias(uint32_t flag, uint32_t field, int64_t size) const {
    return params.flag(flag) ? std::optional(weights(field, {size})) : std::nullopt;
  }

  /// The first input as (N, C, H, W).
  ValueId planes() const;
  /// Applies `function` to `planes`, then restores the leading axes.
  ValueId on_planes(FunctionRef<ValueId(ValueId)> function) const;
};

/// `leading` without its last `drop` axes, followed by `trailing`.
Shape with_trailing(const Shape& leading, int drop, const Ints& trailing);

/// Sizes before and after, for height and then width, from a `BorderAmounts` message.
std::array<std::array<int64_t, 2>, 2> read_borders(const Message& message);

/// Applies an `ActivationParams` message. Unless it is a layer of its `own`, an activation whose
/// parameters are all unset has its usual ones.
ValueId activate(graph::Builder& b, const Message& activation, ValueId x,
                 const Layer* own = nullptr);

/// A row of the lowering table.
struct LayerKind {
  /// Whether the layer treats all axes before the last three alike, as a batch. Such a layer gets a
  /// rank-5 input of one step as (N, C, H, W), which keeps reshapes out of chains of them.
  enum Axes : bool { exact, batched };

  uint32_t field;  ///< In `NeuralNetworkLayer`.
  std::string_view name;
  Axes axes;
  Outputs (*lower)(const Layer&);
};

std::span<const LayerKind> elementwise_layers();
std::span<const LayerKind> window_layers();
std::span<const LayerKind> resampling_layers();
std::span<const LayerKind> dense_layers();
std::span<const LayerKind> reduction_layers();
std::span<const LayerKind> layout_layers();
std::span<const LayerKind> slicing_layers();
std::span<const LayerKind> indexing_layers();
std::span<const LayerKind> recurrent_layers();
std::span<const LayerKind> random_layers();
std::span<const LayerKind> custom_layers();

/// Null if the number is unknown.
const LayerKind* find_layer_kind(uint32_t field);

}  // namespace pippin::coreml::network
