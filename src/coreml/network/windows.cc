// Convolution and pooling.

#include "base/arithmetic.h"
#include "coreml/network/layer.h"

namespace pippin::coreml::network {
namespace {

using ops::Pool;
using ops::Reduce;
using ops::Window;
using Windows = std::vector<Window>;

Window make_window(int64_t size, int64_t stride, int64_t dilation) {
  const Window window{checked_size(size, "the kernel's size", 1),
                      checked_size(stride, "the stride", 1),
                      checked_size(dilation, "the dilation", 1)};
  checked_size(window.span(), "the kernel's span");
  return window;
}

struct Padding {
  bool same = false;
  bool extra_first = false;
  std::array<std::array<int64_t, 2>, 3> borders{};
};

/// From the `valid` field, and `same` after it.
Padding read_padding(const Message& params, uint32_t valid) {
  if (const auto same = params.find(valid + 1)) {
    return {.same = true, .extra_first = same->message().flag(1)};
  }
  const auto borders = read_borders(params.message(valid).message(1));
  return {.borders = {borders[0], borders[1]}};
}

/// From a 3-D layer's padding type, and its six custom amounts from `first` on.
Padding read_padding_3d(const Layer& l, uint32_t type, uint32_t first) {
  const int mode = l.params.choice(type, "padding type", 3);
  Padding padding{.same = mode == 2};
  for (uint32_t i = 0; mode == 0 && i < 6; ++i) {
    padding.borders[i / 2][i % 2] = l.size(first + i, "the padding");
  }
  return padding;
}

void pad_windows(Windows& windows, const Padding& padding, const Shape& input) {
  for (size_t i = 0; i < windows.size(); ++i) {
    Window& window = windows[i];
    window.pad_begin = padding.borders[i][0];
    window.pad_end = padding.borders[i][1];
    if (padding.same) {
      window = ops::with_same_padding(window, input[static_cast<int>(i) + 2], padding.extra_first);
    }
  }
}

/// A transposed convolution's padding crops its output to `sizes`, if those are given.
void crop_windows(Windows& windows, const Padding& padding, const Shape& input, const Ints& sizes) {
  require(sizes.empty() || sizes.size() == windows.size(), "outputShape has {} values, not {}",
          sizes.size(), windows.size());
  for (size_t i = 0; i < windows.size(); ++i) {
    Window& window = windows[i];
    const int64_t length = checked_size(input[static_cast<int>(i) + 2], "the input's size");
    const int64_t given = padding.borders[i][0] + padding.borders[i][1];
    const int64_t full = (length - 1) * window.stride + window.span();
    int64_t crop = padding.same ? full - length * window.stride : given;
    if (!sizes.empty()) crop = full - checked_size(sizes[i], "outputShape");
    const int64_t extra = std::max<int64_t>(crop - given, 0);
    window.pad_begin = padding.borders[i][0] + (padding.extra_first ? extra + 1 : extra) / 2;
    window.pad_end = crop - window.pad_begin;
  }
}

/// The weights' first two axes, as `ops::conv` takes them.
Ints channel_axes(int64_t inputs, int64_t outputs, int64_t groups, bool transposed) {
  require(inputs % groups == 0 && outputs % groups == 0,
          "{} groups don't divide its {} input and {} output channels", groups, inputs, outputs);
  return transposed ? Ints{inputs, outputs / groups} : Ints{outputs, inputs / groups};
}

Outputs convolution(const Layer& l) {
  const bool transposed = l.params.flag(60);
  const int64_t groups = std::max<int64_t>(l.size(10, "nGroups"), 1);
  auto kernel = l.pair(20, "kernelSize", 3);
  ValueId weights = 0;
  if (l.has(1)) {
    // Weights given as an input may have the rank-5 form of a constant.
    const Shape given = l.shape(1);
    require(given.rank() >= 4, "its weights need 4 axes, but have shape {}", given);
    weights = ops::reshape(l.b, l.input(1), Shape(std::span(given.end() - 4, 4)));
    kernel = {given.end()[-2], given.end()[-1]};
  } else {
    const int64_t inputs = l.size(2, "kernelChannels", 1) * (transposed ? 1 : groups);
    Ints shape = channel_axes(inputs, l.size(1, "outputChannels", 1), groups, transposed);
    shape.insert(shape.end(), kernel.begin(), kernel.end());
    weights = l.weights(90, shape, transposed ? 1 : 0);
  }
  const int64_t outputs = transposed ? l.b.shape(weights)[1] * groups : l.b.shape(weights)[0];
  const auto stride = l.pair(30, "stride", 1);
  const auto dilation = l.pair(40, "dilationFactor", 1);
  Windows windows{make_window(kernel[0], stride[0], dilation[0]),
                  make_window(kernel[1], stride[1], dilation[1])};
  const Padding padding = read_padding(l.params, 50);
  return l.on_planes([&](ValueId x) {
    if (transposed) {
      crop_windows(windows, padding, l.b.shape(x), l.params.integers(100));
    } else {
      pad_windows(windows, padding, l.b.shape(x));
    }
    return ops::conv(l.b, x, weights, l.bias(70, 91, outputs), windows, groups, transposed);
  });
}

Shape volume_shape(const Layer& l) {
  require(l.rank() == 5, "its input needs 5 axes, but has shape {}", l.shape());
  return l.shape();
}

Outputs convolution_3d(const Layer& l) {
  const Message& p = l.params;
  const bool transposed = p.flag(86);
  const int64_t groups = std::max<int64_t>(l.size(10, "nGroups"), 1);
  const int64_t outputs = l.size(1, "outputChannels", 1);
  Ints shape = channel_axes(l.size(2, "inputChannels", 1), outputs, groups, transposed);
  Windows windows;
  for (uint32_t i = 0; i < 3; ++i) {
    windows.push_back(make_window(p.integer(20 + i), p.integer(31 + i), p.integer(40 + i)));
    shape.push_back(windows.back().size);
  }
  const Padding padding = read_padding_3d(l, 70, 80);
  if (transposed) {
    crop_windows(windows, padding, volume_shape(l), p.integers(87));
  } else {
    pad_windows(windows, padding, volume_shape(l));
  }
  return ops::conv(l.b, l.input(), l.weights(60, shape, transposed ? 1 : 0),
                   l.bias(50, 61, outputs), windows, groups, transposed);
}

ValueId pool_globally(graph::Builder& b, Pool::Kind kind, ValueId x, const Ints& axes) {
  if (kind != Pool::Kind::l2) {
    return ops::reduce(b, kind == Pool::Kind::max ? Reduce::Kind::max : Reduce::Kind::mean, x, axes,
                       true);
  }
  return ops::call(b, Function::sqrt,
                   {ops::reduce(b, Reduce::Kind::sum, ops::mul(b, x, x), axes, true)});
}

Pool::Kind pool_kind(const Layer& l, int count) {
  constexpr std::array kKinds{Pool::Kind::max, Pool::Kind::average, Pool::Kind::l2};
  return kKinds[l.params.choice(1, "pooling type", count)];
}

/// Pads both ends alike, and the end further so that the last pixel is in a window.
void include_last_pixel(Windows& windows, const Ints& amounts, const Shape& input) {
  require(amounts.empty() || amounts.size() == 2, "it has {} paddings, not 2", amounts.size());
  const bool padded = std::ranges::any_of(amounts, [](int64_t amount) { return amount != 0; });
  for (int i = 0; i < 2; ++i) {
    Window& window = windows[i];
    const int64_t pad = padded ? checked_size(amounts[i], "the padding") : 0;
    const int64_t length = input[i + 2];
    int64_t steps = ceil_div(length + 2 * pad - window.size, window.stride);
    if (padded && steps * window.stride >= length + pad) --steps;
    window.pad_begin = pad;
    window.pad_end = std::max<int64_t>(steps * window.stride + window.size - length - pad, 0);
  }
}

Outputs pooling(const Layer& l) {
  const Pool::Kind kind = pool_kind(l, 3);
  return l.on_planes([&](ValueId x) {
    if (l.params.flag(60)) return pool_globally(l.b, kind, x, {2, 3});
    const auto kernel = l.pair(10, "kernelSize", 3);
    const auto stride = l.pair(20, "stride", 1);
    Windows windows{make_window(kernel[0], stride[0], 1), make_window(kernel[1], stride[1], 1)};
    if (const auto complete = l.params.find(32)) {
      include_last_pixel(windows, complete->message().integers(10), l.b.shape(x));
    } else {
      pad_windows(windows, read_padding(l.params, 30), l.b.shape(x));
    }
    return ops::pool(l.b, kind, x, windows, !l.params.flag(50));
  });
}

Outputs pooling_3d(const Layer& l) {
  Windows windows;
  for (uint32_t i = 0; i < 3; ++i) {
    windows.push_back(make_window(l.params.integer(2 + i), l.params.integer(5 + i), 1));
  }
  pad_windows(windows, read_padding_3d(l, 15, 8), volume_shape(l));
  return ops::pool(l.b, pool_kind(l, 2), l.input(), windows, !l.params.flag(14));
}

Outputs global_pooling_3d(const Layer& l) {
  return pool_globally(l.b, pool_kind(l, 2), l.input(), {-3, -2, -1});
}

Outputs local_response_norm(const Layer& l) {
  return l.on_planes([&](ValueId x) {
    return ops::local_response_norm(l.b, x, l.size(3, "localSize", 1), l.real(1), l.real(2),
                                    l.real(4, 1));
  });
}

constexpr LayerKind kKinds[] = {
    {100, "convolution", LayerKind::batched, convolution},
    {120, "pooling", LayerKind::batched, pooling},
    {180, "lrn", LayerKind::batched, local_response_norm},
    {1465, "pooling3d", LayerKind::exact, pooling_3d},
    {1466, "globalPooling3d", LayerKind::exact, global_pooling_3d},
    {1471, "convolution3d", LayerKind::exact, convolution_3d},
};

}  // namespace

std::span<const LayerKind> window_layers() { return kKinds; }

}  // namespace pippin::coreml::network
