#include "ops/build.h"

#include <utility>

#include "base/arithmetic.h"
#include "ops/conv.h"
#include "ops/rules.h"

namespace pippin::ops {
namespace {

void expect_windows(const Shape& shape, const std::vector<Window>& windows) {
  require(!windows.empty() && windows.size() <= 3 && shape.rank() == std::ssize(windows) + 2,
          "{} windows don't suit the shape {}", windows.size(), shape);
}

// `x` with axis 2 padded by zeros, or cut where a count is negative.
ValueId pad_depth(Builder& b, ValueId x, int64_t before, int64_t after) {
  x = pad(b, x, {0, 0, std::max<int64_t>(before, 0), 0, 0},
          {0, 0, std::max<int64_t>(after, 0), 0, 0});
  return slice(b, x, 2, std::max<int64_t>(-before, 0), b.shape(x)[2] + std::min<int64_t>(after, 0));
}

// A volume's convolution is a picture's: its slices are the batch, and the taps along the depth
// are more input channels.
ValueId conv_volume(Builder& b, ValueId x, ValueId weights, std::optional<ValueId> bias,
                    const std::vector<Window>& windows, int64_t groups, bool transposed) {
  Window depth = windows[0];
  Shape in = b.shape(x);
  const Shape kernel = b.shape(weights);
  const int64_t slices = output_size(depth, in[2], transposed);
  if (transposed) {
    // Spread the slices apart, and correlate with the mirrored taps.
    x = pad(b, expand_dims(b, x, {3}), Shape::filled(6, 0), {0, 0, 0, depth.stride - 1, 0, 0});
    x = reshape(b, x, {in[0], in[1], in[2] * depth.stride, in[3], in[4]});
    depth = {depth.size, 1, depth.dilation, depth.span() - 1 - depth.pad_begin,
             depth.span() - depth.stride - depth.pad_end};
    weights = reshape(b, move_axis(b, reverse(b, weights, {2}), 2, 1),
                      {kernel[0] * kernel[2], kernel[1], kernel[3], kernel[4]});
  } else {
    weights = reshape(b, weights, {kernel[0], kernel[1] * kernel[2], kernel[3], kernel[4]});
  }
  x = pad_depth(b, x, depth.pad_begin, depth.pad_end);
  std::vector<ValueId> taps;
  for (int64_t first = 0; first < depth.span(); first += depth.dilation) {
    const Range range{first, first + (slices - 1) * depth.stride + 1, depth.stride};
    taps.push_back(move_axis(b, slice(b, x, {{}, {}, range}), 2, 1));
  }
  const auto conv_pictures = [&](ValueId pictures, ValueId filter, std::optional<ValueId> shift) {
    pictures = reshape(b, pictures, {in[0] * slices, -1, in[3], in[4]});
    return conv(b, pictures, filter, shift, {windows[1], windows[2]}, groups, transposed);
  };
  if (!transposed && groups > 1 && groups == in[1] && groups == kernel[0] && kernel[1] == 1) {
    // With more input channels it would be depthwise no more, which costs several times as much.
    const DType dtype = b.type(x).dtype;
    for (int64_t tap = 0; tap < depth.size; ++tap) {
      const ValueId part =
          conv_pictures(cast(b, taps[tap], DType::float32), slice(b, weights, 1, tap, tap + 1),
                        std::exchange(bias, {}));
      x = tap == 0 ? part : add(b, part, x);
    }
    x = cast(b, x, dtype);
  } else {
    x = conv_pictures(stack(b, taps, 3), weights, bias);
  }
  const Shape out = b.shape(x);
  return move_axis(b, reshape(b, x, {in[0], slices, out[1], out[2], out[3]}), 1, 2);
}

// A transposed convolution along lines that makes few channels at a long stride, as vocoders end
// in, would fill little of a multiply tile. A plain one makes each stride's samples as channels.
ValueId conv_by_frames(Builder& b, ValueId x, ValueId weights, ValueId bias, const Window& window) {
  const Shape in = b.shape(x);
  const int64_t outputs = b.shape(weights)[1];
  const int64_t stride = window.stride;
  const int64_t taps = ceil_div(window.size, stride);
  const int64_t end = window.pad_begin + output_size(window, in[3], true);
  const int64_t frames = std::max(ceil_div(end, stride), in[3]);
  weights = pad(b, weights, {0, 0, 0, 0}, {0, 0, 0, taps * stride - window.size});
  weights = reverse(b, reshape(b, weights, {in[1], outputs, taps, stride}), {2});
  weights = reshape(b, transpose(b, weights, {3, 1, 0, 2}), {stride * outputs, in[1], 1, taps});
  x = conv(b, x, weights, reshape(b, broadcast_to(b, bias, {stride, outputs}), {stride * outputs}),
           {{}, {taps, 1, 1, taps - 1, frames - in[3]}});
  x = transpose(b, reshape(b, x, {in[0], stride, outputs, in[2], frames}), {0, 2, 3, 4, 1});
  return slice(b, reshape(b, x, {in[0], outputs, in[2], frames * stride}), 3, window.pad_begin,
               end);
}

bool suits_frames(const Conv& op, int64_t outputs) {
  const auto& [rows, columns] = op.window;
  return op.transposed && op.groups == 1 && outputs <= 4 && rows.size == 1 && rows.stride == 1 &&
         rows.pad_begin == 0 && rows.pad_end == 0 && columns.stride >= 4 &&
         columns.size >= columns.stride && columns.dilation == 1 && columns.pad_begin >= 0;
}

}  // namespace

Window with_same_padding(Window window, int64_t size, bool extra_first) {
  window.pad_begin = window.pad_end = 0;
  output_size(window, 1, true);
  const int64_t total = std::max<int64_t>(
      (ceil_div(size, window.stride) - 1) * window.stride + window.span() - size, 0);
  window.pad_begin = extra_first ? total - total / 2 : total / 2;
  window.pad_end = total - window.pad_begin;
  return window;
}

Window with_ceil_mode(Window window, int64_t size) {
  Window widest = window;
  widest.pad_end += std::clamp<int64_t>(window.stride, 1, INT32_MAX) - 1;
  int64_t last = output_size(widest, size) - 1;
  if (last * window.stride >= size + window.pad_begin) --last;
  window.pad_end =
      std::max<int64_t>(last * window.stride + window.span() - size - window.pad_begin, 0);
  return window;
}

ValueId conv(Builder& b, ValueId x, ValueId weights, std::optional<ValueId> bias,
             std::vector<Window> windows, int64_t groups, bool transposed) {
  const Shape kernel = b.shape(weights);
  expect_windows(b.shape(x), windows);
  expect_windows(kernel, windows);
  for (int axis = 2; axis < kernel.rank(); ++axis) windows[axis - 2].size = kernel[axis];
  if (windows.size() == 1) {
    return squeeze(b,
                   conv(b, expand_dims(b, x, {2}), expand_dims(b, weights, {2}), bias,
                        {{}, windows[0]}, groups, transposed),
                   {2});
  }
  if (windows.size() == 3) return conv_volume(b, x, weights, bias, windows, groups, transposed);
  require(groups >= 1 && groups <= b.shape(x)[1], "can't split {} channels into {} groups",
          b.shape(x)[1], groups);
  Conv op;
  op.window = {windows[0], windows[1]};
  op.groups = groups;
  op.transposed = transposed;
  const Type biases{b.type(x).dtype, {transposed ? kernel[1] * groups : kernel[0]}};
  const std::vector<ValueId> inputs{x, weights, bias ? *bias : filled(b, biases, 0)};
  if (!suits_frames(op, kernel[1])) return b.add(op, inputs);
  op.infer(b.graph().types(inputs));
  return conv_by_frames(b, x, weights, inputs[2], op.window[1]);
}

ValueId pool(Builder& b, Pool::Kind kind, ValueId x, const std::vector<Window>& windows,
             bool count_padding) {
  const Shape in = b.shape(x);
  expect_windows(in, windows);
  if (windows.size() == 1) {
    return squeeze(b, pool(b, kind, expand_dims(b, x, {2}), {{}, windows[0]}, count_padding), {2});
  }
  if (windows.size() == 3) {
    // Every kind is separable: pool each slice, then across the slices.
    x = pool(b, kind, reshape(b, move_axis(b, x, 2, 1), {in[0] * in[2], in[1], in[3], in[4]}),
             {windows[1], windows[2]}, count_padding);
    const Shape out = b.shape(x);
    x = move_axis(b, reshape(b, x, {in[0], in[2], in[1], out[2] * out[3]}), 1, 2);
    x = pool(b, kind, x, {windows[0], {}}, count_padding);
    return reshape(b, x, {in[0], in[1], b.shape(x)[2], out[2], out[3]});
  }
  Pool op;
  op.kind = kind;
  op.window = {windows[0], windows[1]};
  op.count_padding = count_padding;
  return b.add(op, {x});
}

ValueId local_response_norm(Builder& b, ValueId x, int64_t size, double alpha, double beta,
                            double k) {
  const Shape shape = b.shape(x);
  require(shape.rank() >= 2, "the shape {} has no channels", shape);
  const ValueId squares = reshape(b, mul(b, x, x), {shape[0], 1, shape[1], -1});
  const Window window{size, 1, 1, size / 2, (size - 1) / 2};
  const ValueId mean = pool(b, Pool::Kind::average, squares, {window, {}}, true);
  const ValueId scale = call(b, Function::mul_add, {reshape(b, mean, shape), alpha, k});
  return mul(b, x, call(b, Function::pow, {scale, -beta}));
}

}  // namespace pippin::ops
