// Layers that pick elements by their values or by indices.

#include <cmath>

#include "coreml/network/layer.h"
#include "ops/build_boxes.h"
#include "ops/build_indexing.h"

namespace pippin::coreml::network {
namespace {

using Mode = ops::Scatter::Mode;

/// Looks up the columns of the weights; the indices' last `unit_axes` axes have size 1.
ValueId embed(const Layer& l, int unit_axes, uint32_t has_bias) {
  const int64_t size = l.size(2, "the embedding's size", 1);
  const ValueId table = l.weights(20, {size, l.size(1, "the vocabulary's size", 1)});
  const ValueId indices = ops::reshape(l.b, l.indices(0), with_trailing(l.shape(), unit_axes, {}));
  const ValueId y = ops::gather(l.b, ops::transpose(l.b, table, {1, 0}), indices, 0);
  const auto bias = l.bias(has_bias, 21, size);
  return bias ? ops::add(l.b, y, *bias) : y;
}

Outputs embedding(const Layer& l) { return ops::expand_dims(l.b, embed(l, 3, 10), {-2, -1}); }
Outputs embedding_nd(const Layer& l) { return embed(l, 1, 3); }

Outputs gather(const Layer& l) { return ops::gather(l.b, l.raw(), l.raw(1), l.params.integer(1)); }

Outputs gather_along_axis(const Layer& l) {
  return ops::gather_along_axis(l.b, l.raw(), l.raw(1), l.params.integer(1));
}

Outputs gather_nd(const Layer& l) { return ops::gather_nd(l.b, l.raw(), l.raw(1)); }

Mode scatter_mode(const Layer& l, uint32_t field) {
  constexpr std::array kModes{Mode::update, Mode::add, Mode::sub, Mode::mul,
                              Mode::div,    Mode::max, Mode::min};
  return kModes[l.params.choice(field, "mode", kModes.size())];
}

template <auto function>
Outputs scatter(const Layer& l) {
  const ValueId x = l.input();
  return function(l.b, scatter_mode(l, 2), x, l.raw(1), l.input(2), l.params.integer(1));
}

Outputs scatter_nd(const Layer& l) {
  const ValueId x = l.input();
  return ops::scatter_nd(l.b, scatter_mode(l, 1), x, l.raw(1), l.input(2));
}

Outputs slice_by_size(const Layer& l) {
  const ValueId begin = ops::reshape(l.b, l.indices(1), {1});
  const ValueId indices = ops::add(l.b, ops::iota(l.b, l.size(2, "size", 1)), begin);
  return ops::gather(l.b, l.raw(), indices, l.params.integer(3));
}

Outputs top_k(const Layer& l) {
  const int64_t axis = l.params.integer(1);
  const int64_t count = checked_size(l.integer_or(1, 2), "K");
  const ValueId x = l.input();
  const ValueId indices = ops::argsort(l.b, x, axis, !l.params.flag(3), count);
  return std::vector{ops::gather_along_axis(l.b, x, indices, axis), indices};
}

Outputs argsort(const Layer& l) {
  return ops::argsort(l.b, l.input(), l.params.integer(1), l.params.flag(2));
}

Outputs cumsum(const Layer& l) {
  const int64_t axis = l.integer_or(1, 1);
  return ops::cumsum(l.b, l.input(), axis, l.params.flag(2), l.params.flag(3));
}

Outputs one_hot(const Layer& l) {
  const int64_t depth = checked_size(l.integer_or(1, 1), "oneHotVectorSize");
  return ops::one_hot(l.b, l.indices(0), depth, l.params.integer(2), l.real(3), l.real(4),
                      DType::float32);
}

Outputs non_zero(const Layer& l) { return ops::non_zero(l.b, l.raw()); }

Outputs band_part(const Layer& l) {
  return ops::band_part(l.b, l.input(), l.params.integer(1), l.params.integer(2));
}

template <bool upper>
Outputs triangle(const Layer& l) {
  auto& b = l.b;
  const auto along = [&](int axis) {
    return ops::iota(b, l.shape()[ops::axis_of(axis, l.rank())]);
  };
  const ValueId rows = ops::expand_dims(b, along(-2), {1});
  ops::Operand diagonal = ops::sub(b, along(-1), rows);
  ops::Operand bound = static_cast<double>(std::clamp(l.params.integer(1), -kMaxSize, kMaxSize));
  if (upper) std::swap(diagonal, bound);
  const ValueId inside = ops::call(b, Function::less_equal, {diagonal, bound});
  return ops::call(b, Function::select, {inside, l.input(), 0.0});
}

Outputs sliding_windows(const Layer& l) {
  return ops::sliding_windows(l.b, l.raw(), l.params.integer(1), l.size(2, "windowSize", 1),
                              l.size(3, "step", 1));
}

Outputs reverse_sequence(const Layer& l) {
  return ops::reverse_sequence(l.b, l.raw(), l.indices(1), l.params.integer(2),
                               l.params.integer(1));
}

/// Both kinds of range have the same fields; the dynamic one's inputs replace them.
Outputs range(const Layer& l) {
  const auto number = [&](uint32_t index) {
    return l.has(index) ? l.known_number(index) : l.real(index + 1);
  };
  const double end = number(0);
  const double start = number(1);
  const double step = number(2);
  const double count = std::max(std::ceil((end - start) / step), 0.0);
  require(step != 0 && count <= kMaxSize, "it can't count from {} to {} by {}", start, end, step);
  const ValueId steps = ops::cast(l.b, ops::iota(l.b, static_cast<int64_t>(count)), DType::float32);
  return ops::add(l.b, ops::mul(l.b, steps, step), start);
}

Outputs suppress(const Layer& l) {
  const auto threshold = [&](size_t index, uint32_t field) {
    return l.has(index) ? ops::Operand(l.input(index)) : ops::Operand(l.real(field));
  };
  const ops::Survivors kept =
      ops::non_maximum_suppression(l.b, {.boxes = l.input(0),
                                         .scores = l.input(1),
                                         .iou_threshold = threshold(2, 1),
                                         .score_threshold = threshold(3, 2),
                                         .max_boxes = checked_size(l.integer_or(4, 3), "maxBoxes"),
                                         .per_class = l.params.flag(4)});
  return std::vector{kept.boxes, kept.scores, kept.indices, kept.count};
}

constexpr auto kExact = LayerKind::exact;
constexpr LayerKind kKinds[] = {
    {150, "embedding", LayerKind::batched, embedding},
    {635, "rangeStatic", kExact, range},
    {640, "rangeDynamic", kExact, range},
    {930, "gather", kExact, gather},
    {935, "scatter", kExact, scatter<ops::scatter>},
    {940, "gatherND", kExact, gather_nd},
    {945, "scatterND", kExact, scatter_nd},
    {952, "gatherAlongAxis", kExact, gather_along_axis},
    {954, "scatterAlongAxis", kExact, scatter<ops::scatter_along_axis>},
    {965, "reverseSeq", kExact, reverse_sequence},
    {1005, "slidingWindows", kExact, sliding_windows},
    {1015, "topK", kExact, top_k},
    {1040, "embeddingND", kExact, embedding_nd},
    {1313, "whereNonZero", kExact, non_zero},
    {1315, "matrixBandPart", kExact, band_part},
    {1320, "lowerTriangular", kExact, triangle<false>},
    {1325, "upperTriangular", kExact, triangle<true>},
    {1400, "NonMaximumSuppression", kExact, suppress},
    {1450, "oneHot", kExact, one_hot},
    {1455, "cumSum", kExact, cumsum},
    {1461, "argSort", kExact, argsort},
    {1470, "sliceBySize", kExact, slice_by_size},
};

}  // namespace

std::span<const LayerKind> indexing_layers() { return kKinds; }

}  // namespace pippin::coreml::network
