#include "coreml/network/layer.h"

#include <cmath>
#include <map>

#include "coreml/network/weights.h"

namespace pippin::coreml::network {
namespace {

int64_t whole(double value) {
  require(!std::isnan(value), "an input that gives a size holds NaN");
  return static_cast<int64_t>(std::clamp<double>(value, -kMaxSize, kMaxSize));
}

}  // namespace

ValueId Layer::raw(size_t index) const {
  require(has(index), "it needs at least {} input(s), but has {}", index + 1, inputs.size());
  return inputs[index];
}

std::vector<ValueId> Layer::alike() const {
  const bool integers =
      std::ranges::all_of(inputs, [&](ValueId x) { return is_integer(b.type(x).dtype); });
  std::vector<ValueId> result;
  do {
    result.push_back(integers ? raw(result.size()) : input(result.size()));
  } while (has(result.size()));
  return result;
}

std::vector<double> Layer::known(size_t index) const {
  require(shape(index).elements() <= int64_t{2} * kMaxRank,
          "input {} should hold a few sizes, but has shape {}", index + 1, shape(index));
  const graph::Tensor tensor = b.decide(raw(index), std::array{1.0});
  std::vector<double> values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = tensor.get(i);
  return values;
}

Ints Layer::known_integers(size_t index) const {
  Ints result;
  for (const double value : known(index)) result.push_back(whole(value));
  return result;
}

double Layer::known_number(size_t index) const {
  require(shape(index).elements() == 1, "input {} must be one number, but has shape {}", index + 1,
          shape(index));
  return known(index).front();
}

int64_t Layer::integer_or(size_t index, uint32_t field) const {
  return has(index) ? whole(known_number(index)) : params.integer(field);
}

Ints Layer::sizes(Sizes source, size_t index, uint32_t field) const {
  if (source == Sizes::fixed) return params.integers(field);
  if (source == Sizes::dynamic) return known_integers(index);
  const Shape like = shape(index);
  return {like.begin(), like.end()};
}

double Layer::real(uint32_t field, double fallback) const {
  const float value = params.float32(field);
  return value == 0 ? fallback : value;
}

std::array<int64_t, 2> Layer::pair(uint32_t field, std::string_view what, int64_t fallback) const {
  const Ints values = params.integers(field);
  if (values.empty()) return {fallback, fallback};
  require(values.size() == 2, "{} has {} values, not 2", what, values.size());
  return {checked_size(values[0], what), checked_size(values[1], what)};
}

ValueId Layer::weights(const Message& message, const Ints& shape, int channel_axis) const {
  require(!shape.empty(), "its weights have no shape");
  return b.constant(read_weights(file, message, checked_shape(shape), channel_axis));
}

ValueId Layer::planes() const {
  const Shape from = shape();
  const int64_t batch = with_trailing(from, 3, {}).elements();
  return ops::reshape(b, input(), {batch, from.end()[-3], from.end()[-2], from.end()[-1]});
}

ValueId Layer::on_planes(FunctionRef<ValueId(ValueId)> function) const {
  const ValueId y = function(planes());
  const Shape to = b.shape(y);
  return ops::reshape(b, y, with_trailing(shape(), 3, {to[1], to[2], to[3]}));
}

Shape with_trailing(const Shape& leading, int drop, const Ints& trailing) {
  require(leading.rank() >= drop, "its input needs at least {} axes, but has shape {}", drop,
          leading);
  Ints sizes(leading.begin(), leading.end() - drop);
  sizes.insert(sizes.end(), trailing.begin(), trailing.end());
  require(sizes.size() <= kMaxRank, "its result would have more than {} axes", kMaxRank);
  return Shape(sizes);
}

std::array<std::array<int64_t, 2>, 2> read_borders(const Message& message) {
  const auto edges = message.messages(10);
  require(edges.empty() || edges.size() == 2, "it has borders for {} axes, not 2", edges.size());
  std::array<std::array<int64_t, 2>, 2> result{};
  for (size_t axis = 0; axis < edges.size(); ++axis) {
    result[axis] = {checked_size(edges[axis].integer(1), "a border"),
                    checked_size(edges[axis].integer(2), "a border")};
  }
  return result;
}

const LayerKind* find_layer_kind(uint32_t field) {
  static const auto kinds = [] {
    std::map<uint32_t, const LayerKind*> result;
    for (const auto table :
         {elementwise_layers(), window_layers(), resampling_layers(), dense_layers(),
          reduction_layers(), layout_layers(), slicing_layers(), indexing_layers(),
          recurrent_layers(), random_layers(), custom_layers()}) {
      for (const LayerKind& kind : table) result[kind.field] = &kind;
    }
    return result;
  }();
  const auto found = kinds.find(field);
  return found == kinds.end() ? nullptr : found->second;
}

}  // namespace pippin::coreml::network
