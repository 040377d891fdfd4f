// Convolutions and matrix products, each stated as a `Product` in every way that may be fastest.

#include "gpu/kernels/product.h"
#include "gpu/kernels/rules.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace pippin::gpu {
namespace {

// Null if no tiling fits the device.
std::optional<Kernel> fastest(Generator& generator, const Group& group,
                              const std::vector<Product>& products) {
  std::vector<std::pair<const Product*, Tiling>> options;
  for (const Product& product : products) {
    for (const Tiling& tiling : tilings_of(generator, group, product)) {
      options.emplace_back(&product, tiling);
    }
  }
  if (options.empty()) return {};
  const auto& [product, tiling] =
      generator.choose(options, [](const auto& option) { return option.second.seconds; });
  return generate_product(generator, group, *product, tiling);
}

// The sizes of a convolution, and what all its products have in common. A batch is a picture and a
// group of channels.
struct Convolution {
  Convolution(const Generator& generator, const Node& node)
      : op(*node.as<ops::Conv>()),
        input(generator.graph().shape(node.inputs[0])),
        output(generator.graph().shape(node.outputs[0])),
        read(input[1] / op.groups),
        made(output[1] / op.groups),
        taps(op.window[0].size * op.window[1].size) {
    const Shape strides = apparent_strides(generator.fusion(), node.inputs[0]);
    channels_last = strides[1] <= std::min(strides[2], strides[3]);
    halves = generator.fusion().multiplies_halves(node);
  }

  Product product(const std::string& recipe) const {
    Product result{.columns = made, .halves = halves, .left_along_depth = channels_last};
    result.weights = {.sets = op.groups,
                      .set_of = [groups = op.groups](const Index& batch) { return batch % groups; },
                      .recipe = recipe + op.attributes()};
    return result;
  }

  Located input_at(const Index& picture, const Index& channel, const Index& y,
                   const Index& x) const {
    return {{picture, channel, confine(y, input[2]), confine(x, input[3])},
            within(y, input[2]) && within(x, input[3])};
  }

  ops::Conv op;
  Shape input;
  Shape output;
  int64_t read;
  int64_t made;
  int64_t taps;
  bool channels_last;
  bool halves;
};

// All pixels in one row, each with its whole window as its depth.
Product unrolled(const Convolution& conv) {
  const int64_t groups = conv.op.groups;
  Product product = conv.product(conv.channels_last ? "taps, channels" : "channels, taps");
  product.batches = groups;
  product.width = conv.output[0] * conv.output[2] * conv.output[3];
  product.depth = conv.read * conv.taps;
  product.left_along_depth = conv.channels_last || conv.op.window[1].size >= product.granule();
  if (groups == 1 && conv.output[0] == 1) product.channels = conv.made;
  const Shape pixels{conv.output[0], conv.output[2], conv.output[3]};
  const auto split = [conv](const auto& k) {
    return conv.channels_last ? std::pair(k % conv.read, k / conv.read)
                              : std::pair(k / conv.taps, k % conv.taps);
  };
  product.left_at = [=](const Point& at) {
    const auto& [rows, columns] = conv.op.window;
    const Point pixel = unflatten(confine(at[2], pixels.elements()), pixels);
    const auto [channel, tap] = split(at[3]);
    return conv.input_at(
        pixel[0], at[0] * conv.read + channel,
        pixel[1] * rows.stride + tap / columns.size * rows.dilation - rows.pad_begin,
        pixel[2] * columns.stride + tap % columns.size * columns.dilation - columns.pad_begin);
  };
  product.result_at = [=](const Point& at) {
    const Point pixel = unflatten(at[2], pixels);
    return Located{{pixel[0], at[0] * conv.made + at[3], pixel[1], pixel[2]}};
  };
  product.weights->offset = [=](int64_t set, int64_t, int64_t, int64_t column) {
    return (set * conv.made + column) * conv.read * conv.taps;
  };
  product.weights->depth_offset = [=](int64_t k) {
    const auto [channel, tap] = split(k);
    return channel * conv.taps + tap;
  };
  return product;
}

// One axis of a convolution whose every pixel makes `phases` neighbouring outputs, as columns.
// Pixel p makes the outputs from p * phases + first_output on, of the inputs under `window` when it
// lies at p * stride + first_input.
struct Phased {
  Phased(const ops::Window& given, bool is_transposed, int64_t phase_count, int64_t outputs)
      : original(given), transposed(is_transposed), phases(phase_count), window(given) {
    if (transposed) {
      const int64_t first = floor_div(given.pad_begin, phases);
      window = {.size = (given.span() - 1) / phases + 1};
      first_input = first - (window.size - 1);
      first_output = first * phases - given.pad_begin;
    } else {
      if (phases > 1) {
        window = {.size = given.span() + (phases - 1) * given.stride,
                  .stride = phases * given.stride};
      }
      first_input = -given.pad_begin;
    }
    pixels = ceil_div(outputs - first_output, phases);
  }

  // The original tap that `tap` is for the outputs of one phase; negative if it is none.
  int64_t original_tap(int64_t tap, int64_t phase) const {
    if (!transposed && phases == 1) return tap;
    const int64_t reach =
        transposed ? phase + (window.size - 1 - tap) * phases : tap - phase * original.stride;
    const bool hits = reach >= 0 && reach < original.span() && reach % original.dilation == 0;
    return hits ? reach / original.dilation : -1;
  }

  ops::Window original;
  bool transposed;
  int64_t phases;
  ops::Window window;
  int64_t first_input = 0;
  int64_t first_output = 0;
  int64_t pixels;
};

// A window over patches. A transposed convolution has a phase for each step of its stride. One with
// few channels out gains from phases too: they fill the columns of the tensor cores.
Product windowed(const Convolution& conv, int64_t phases_down, int64_t phases_across) {
  const Phased rows(conv.op.window[0], conv.op.transposed, phases_down, conv.output[2]);
  const Phased columns(conv.op.window[1], conv.op.transposed, phases_across, conv.output[3]);
  const int64_t groups = conv.op.groups;
  Product product = conv.product(fmt::format("{} by {} phases", phases_down, phases_across));
  product.batches = conv.output[0] * groups;
  product.height = rows.pixels;
  product.width = columns.pixels;
  product.depth = conv.read;
  product.columns = phases_down * phases_across * conv.made;
  product.window = {rows.window, columns.window};
  if (groups == 1) product.channels = conv.made;
  product.left_at = [=](const Point& at) {
    return conv.input_at(at[0] / groups, at[0] % groups * conv.read + at[3],
                         at[1] + rows.first_input, at[2] + columns.first_input);
  };
  product.result_at = [=](const Point& at) {
    const Index phase = at[3] / conv.made;
    const Index y = at[1] * phases_down + phase / phases_across + rows.first_output;
    const Index x = at[2] * phases_across + phase % phases_across + columns.first_output;
    return Located{{at[0] / groups, at[0] % groups * conv.made + at[3] % conv.made,
                    confine(y, conv.output[2]), confine(x, conv.output[3])},
                   within(y, conv.output[2]) && within(x, conv.output[3])};
  };
  product.weights->offset = [=](int64_t set, int64_t row, int64_t tap, int64_t column) {
    const int64_t phase = column / conv.made;
    const int64_t y = rows.original_tap(row, phase / phases_across);
    const int64_t x = columns.original_tap(tap, phase % phases_across);
    if (y < 0 || x < 0) return int64_t{-1};
    const int64_t channel = column % conv.made * (conv.op.transposed ? 1 : conv.read);
    return (set * conv.read * conv.made + channel) * conv.taps + y * columns.original.size + x;
  };
  product.weights->depth_offset = [=](int64_t k) {
    return k * conv.taps * (conv.op.transposed ? conv.made : 1);
  };
  return product;
}

// With very few channels in, a granule holds those of two neighbouring pixels instead of zeros.
Product paired(Product product) {
  const int64_t depth = product.depth;
  const int64_t taps = product.window[1].size;
  product.depth *= 2;
  product.window[1] = {.size = ceil_div(taps, 2), .stride = product.window[1].stride / 2};
  product.left_at = [depth, left_at = product.left_at](const Point& at) {
    return left_at({at[0], at[1], at[2] * 2 + at[3] / depth, at[3] % depth});
  };
  Product::Weights& weights = *product.weights;
  weights.recipe += ", paired";
  weights.pixels = 2;
  weights.offset = [taps, offset = weights.offset](int64_t set, int64_t row, int64_t tap,
                                                   int64_t column) {
    return tap < taps ? offset(set, row, tap, column) : -1;
  };
  return product;
}

std::vector<Product> products_of(const Convolution& conv) {
  const auto& [rows, columns] = conv.op.window;
  if (conv.op.transposed) return {windowed(conv, rows.stride, columns.stride)};
  std::vector<Product> products{unrolled(conv)};
  if (rows.span() > rows.stride || columns.span() > columns.stride) {
    products.push_back(windowed(conv, 1, 1));
    if (conv.halves && conv.read <= 4 && columns.dilation == 1) {
      products.push_back(paired(windowed(conv, 1, columns.stride % 2 == 0 ? 1 : 2)));
    }
    for (const auto& [down, across] : {std::pair(1, 2), {2, 2}, {2, 4}}) {
      if (conv.made * down * across > 32 || !conv.halves) break;
      products.push_back(windowed(conv, down, across));
    }
  }
  return products;
}

}  // namespace

Kernels generate_conv(Generator& generator, const Group& group) {
  const Convolution conv(generator, *group.head);
  const bool thin = conv.op.groups > 1 && (conv.read < 4 || conv.made < 4);
  // Most phases of a stride much longer than the window would be packed zeros.
  const bool sparse =
      conv.op.transposed && conv.op.window[0].stride * conv.op.window[1].stride > 4 * conv.taps;
  if (!thin && !sparse && generator.graph().values[group.head->inputs[1]].constant) {
    if (auto kernel = fastest(generator, group, products_of(conv))) return {std::move(*kernel)};
  }
  return generate_map(generator, group);
}

Product matrix_product(const Generator& generator, const Node& node, bool joins_rows) {
  const graph::Graph& graph = generator.graph();
  const bool transposed = node.as<ops::MatMul>()->transpose_b;
  const Shape left = graph.shape(node.inputs[0]);
  const Shape right = graph.shape(node.inputs[1]);
  const Shape result = graph.shape(node.outputs[0]);
  const Shape sets(std::span(right.begin(), right.end() - 2));
  // Against a single matrix, all leading axes are just more rows.
  const auto* const first_row_axis =
      joins_rows && sets.elements() == 1 ? result.begin() : result.end() - 2;
  const Shape batches(std::span(result.begin(), first_row_axis));
  const Shape rows(std::span(first_row_axis, result.end() - 1));
  const int64_t depth = left[left.rank() - 1];
  const int64_t columns = result[result.rank() - 1];
  const auto point_at = [=](const Index& batch, const Index& row, const Index& last) {
    Point point = unflatten(batch, batches);
    for (const Index& index : unflatten(row, rows)) point.push_back(index);
    point.push_back(last);
    return point;
  };
  const auto right_at = [=](const Point& at) {
    Point point = point_at(at[0], 0, transposed ? at[1] : at[2]);
    point[point.size() - 2] = transposed ? at[2] : at[1];
    return broadcast_point(point, right);
  };
  const auto along_depth = [&](ValueId operand, bool depth_is_last) {
    const Shape strides = apparent_strides(generator.fusion(), operand);
    return (strides[strides.rank() - 1] <= strides[strides.rank() - 2]) == depth_is_last;
  };

  Product product{.batches = batches.elements(),
                  .width = rows.elements(),
                  .depth = depth,
                  .columns = columns,
                  .halves = generator.fusion().multiplies_halves(node),
                  .right_at = right_at,
                  .left_along_depth = along_depth(node.inputs[0], true)};
  product.left_at = [=](const Point& at) {
    return Located{broadcast_point(point_at(at[0], confine(at[2], rows.elements()), at[3]), left)};
  };
  product.result_at = [=](const Point& at) { return Located{point_at(at[0], at[2], at[3])}; };
  if (graph.values[node.inputs[1]].constant) {
    product.weights = {.sets = sets.elements(),
                       .set_of =
                           [=](const Index& batch) {
                             return offset_of(right_at({batch, 0, 0}), dense_strides(sets));
                           },
                       .offset =
                           [=](int64_t set, int64_t, int64_t, int64_t column) {
                             return set * depth * columns + column * (transposed ? depth : 1);
                           },
                       .depth_offset = [=](int64_t k) { return k * (transposed ? 1 : columns); },
                       .recipe = fmt::format("matrix {} {}", right.to_string(), transposed)};
  } else {
    product.right_along_depth = along_depth(node.inputs[1], transposed);
    product.right_across =
        !product.right_along_depth && product.halves && generator.target().has_tensor_cores();
  }
  return product;
}

Kernels generate_matmul(Generator& generator, const Group& group) {
  if (!group.scores.empty()) return {generate_attention(generator, group)};
  const Product product = matrix_product(generator, *group.head, true);
  // Most of a block's 64 rows would be wasted.
  const bool tensor_cores = product.halves && generator.target().has_tensor_cores();
  if (product.width <= (tensor_cores ? 2 : 8)) return {generate_dot_products(generator, group)};
  return {fastest(generator, group, {product}).value()};
}

}  // namespace pippin::gpu
