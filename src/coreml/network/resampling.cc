// Layers that change a picture's size.

#include <cmath>

#include "coreml/network/layer.h"
#include "ops/build_boxes.h"
#include "ops/resize.h"
#include "ops/shuffle.h"

namespace pippin::coreml::network {
namespace {

using ops::Sampling;

double ratio(int64_t a, int64_t b) {
  return b > 0 ? static_cast<double>(a) / static_cast<double>(b) : 0;
}

Sampling upsampling(int64_t from, int64_t to, bool linear, int mode) {
  const double step = ratio(from, to);
  if (!linear || mode == 0) return {to, step, 0};
  if (mode == 1) return {to, ratio(from - 1, to - 1), 0};
  return {to, step, step / 2 - 0.5};
}

Outputs upsample(const Layer& l) {
  const auto whole = l.pair(1, "scalingFactor", 1);
  const auto fractions = l.params.floats(7);
  require(fractions.empty() || fractions.size() == 2,
          "fractionalScalingFactor has {} values, not 2", fractions.size());
  ops::Resize resize;
  resize.linear = l.params.choice(5, "mode", 2) == 1;
  const int mode = l.params.choice(6, "linearUpsampleMode", 3);
  return l.on_planes([&](ValueId x) {
    for (int i = 0; i < 2; ++i) {
      const int64_t from = l.b.shape(x)[i + 2];
      // A factor such as 0.7 is a little less as a float, which would lose a pixel.
      const double factor =
          fractions.empty() ? static_cast<double>(whole[i]) : fractions[i] * (1 + 1e-7);
      const double to = std::floor(static_cast<double>(from) * factor);
      require(to >= 1 && to <= kMaxSize, "it can't scale a size of {} by {}", from, factor);
      resize.sampling[i] = upsampling(from, static_cast<int64_t>(to), resize.linear, mode);
    }
    return l.b.add(resize, {x});
  });
}

/// By a `SamplingMode` message's method.
Sampling grid(int64_t from, int64_t to, int method) {
  if (method == 1 && to == 1) return {to, 0, ratio(from - 1, 2)};
  if (method <= 1) return {to, ratio(from - 1, to - 1), 0};
  if (method == 2) return {to, ratio(from, to), 0};
  const double step = ratio(std::max<int64_t>(from - 1, 1), to);
  return {to, step, step / 2};
}

Outputs resize_bilinear(const Layer& l) {
  const auto size = l.pair(1, "targetSize", 1);
  const int method = l.params.message(2).choice(1, "sampling method", 4);
  return l.on_planes([&](ValueId x) {
    ops::Resize resize;
    resize.linear = true;
    for (int i = 0; i < 2; ++i) resize.sampling[i] = grid(l.b.shape(x)[i + 2], size[i], method);
    return l.b.add(resize, {x});
  });
}

Outputs crop_resize(const Layer& l) {
  const Shape given = l.shape(1);
  const int64_t columns = given.elements() / std::max<int64_t>(given[0], 1);
  require(columns == 4 || columns == 5, "its boxes need 4 or 5 values each, but have shape {}",
          given);
  const ValueId rows = ops::reshape(l.b, l.input(1), {given[0], columns});
  ops::Crops crops{
      .boxes = ops::slice(l.b, rows, 1, columns - 4, columns),
      .size = l.pair(1, "targetSize", 1),
      .format = static_cast<ops::Crops::Format>(l.params.message(4).choice(1, "box mode", 4)),
      .grid = static_cast<ops::Crops::Grid>(l.params.message(3).choice(1, "sampling method", 4)),
      .normalized = l.params.flag(2),
      .spatial_scale = l.real(5, 1)};
  if (columns == 5) crops.batch_indices = ops::reshape(l.b, ops::slice(l.b, rows, 1, 0, 1), {-1});
  return ops::crop_resize(l.b, l.planes(), crops);
}

Outputs reorganize(const Layer& l) {
  const int mode = l.params.choice(1, "mode", 3);
  ops::Shuffle shuffle;
  shuffle.block = l.size(2, "blockSize", 1);
  shuffle.to_space = mode != 0;
  shuffle.channel_major = mode == 2;
  return l.on_planes([&](ValueId x) { return l.b.add(shuffle, {x}); });
}

Outputs padding(const Layer& l) {
  const auto kind = l.params.one_of(1, 3);
  require(kind.has_value(), "it names no kind of padding");
  const auto [rows, columns] = read_borders(l.params.message(10));
  const Shape zeros = Shape::filled(l.rank(), 0);
  constexpr std::array kModes{ops::Pad::Mode::constant, ops::Pad::Mode::reflect,
                              ops::Pad::Mode::replicate};
  return ops::pad(l.b, l.input(), with_trailing(zeros, 2, {rows[0], columns[0]}),
                  with_trailing(zeros, 2, {rows[1], columns[1]}), kModes[kind->number() - 1],
                  kind->message().float32(1));
}

Outputs crop(const Layer& l) {
  const auto borders = read_borders(l.params.message(1));
  const auto offset = l.pair(5, "offset", 0);
  const auto length = [&](size_t input, int axis) {
    return l.shape(input)[ops::axis_of(axis - 2, l.shape(input).rank())];
  };
  ValueId x = l.raw();
  for (int i = 0; i < 2; ++i) {
    const int64_t begin = l.has(1) ? offset[i] : borders[i][0];
    const int64_t end = l.has(1) ? begin + length(1, i) : length(0, i) - borders[i][1];
    require(begin < end && end <= length(0, i), "it can't crop {}..{} from a size of {}", begin,
            end, length(0, i));
    x = ops::slice(l.b, x, i - 2, begin, end);
  }
  return x;
}

constexpr LayerKind kKinds[] = {
    {190, "crop", LayerKind::batched, crop},
    {200, "padding", LayerKind::batched, padding},
    {210, "upsample", LayerKind::batched, upsample},
    {211, "resizeBilinear", LayerKind::batched, resize_bilinear},
    {212, "cropResize", LayerKind::exact, crop_resize},
    {345, "reorganizeData", LayerKind::batched, reorganize},
};

}  // namespace

std::span<const LayerKind> resampling_layers() { return kKinds; }

}  // namespace pippin::coreml::network
