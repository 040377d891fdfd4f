#include "coreml/program/call.h"
#include "ops/build_boxes.h"
#include "ops/build_indexing.h"
#include "ops/resize.h"

namespace pippin::coreml::program {
namespace {

using namespace ops;
using F = ops::Function;
using Grid = Crops::Grid;

Grid grid_of(Call& c) {
  return static_cast<Grid>(c.choice(
      "sampling_mode",
      {"strict_align_corners", "align_corners", "default", "offset_corners", "unalign_corners"},
      static_cast<int>(Grid::asymmetric)));
}

Sampling sampling_of(Grid grid, int64_t from, int64_t to) {
  const auto in = static_cast<double>(from);
  const auto out = static_cast<double>(to);
  if (grid == Grid::asymmetric) return {to, in / out, 0};
  if (grid == Grid::unalign_corners) return {to, in / out, (in / out - 1) / 2};
  if (grid == Grid::offset_corners) {
    const double spacing = std::max(in - 1, 1.0) / out;
    return {to, spacing, spacing / 2};
  }
  if (to == 1) return {to, 0, grid == Grid::align_corners ? (in - 1) / 2 : 0};
  return {to, (in - 1) / (out - 1), 0};
}

// Resizes the last two axes. A nearest neighbour is the pixel at the position plus `nudge`, rounded
// down.
ValueId resize(Builder& b, ValueId x, std::array<int64_t, 2> sizes, Grid grid, bool linear,
               double nudge = 0) {
  Shape shape = b.shape(x);
  const int rows = axis_of(-2, shape.rank());
  if (shape.rank() != 4) x = reshape(b, x, {1, -1, shape[rows], shape[rows + 1]});
  Resize op;
  op.linear = linear;
  for (int i = 0; i < 2; ++i) {
    op.sampling[i] = sampling_of(grid, shape[rows + i], sizes[i]);
    op.sampling[i].offset += nudge;
    shape[rows + i] = sizes[i];
  }
  return reshape(b, b.add(op, {is_float(b.type(x).dtype) ? x : cast(b, x, DType::float32)}), shape);
}

ValueId resize_nearest(Builder& b, ValueId x, std::array<int64_t, 2> sizes) {
  return resize(b, x, sizes, Grid::unalign_corners, false, 0.5);
}

std::array<int64_t, 2> target_of(Call& c) {
  return {c.integer("target_size_height", 1), c.integer("target_size_width", 1)};
}

std::array<int64_t, 2> upsampled_sizes(Call& c) {
  std::array<int64_t, 2> sizes{};
  const int rows = axis_of(-2, c.rank());
  const std::optional<Shape>& declared = c.operation.outputs.at(0).shape;
  for (int i = 0; i < 2; ++i) {
    // The product is a float32, as where the converter declared it.
    const float size =
        static_cast<float>(c.shape()[rows + i]) *
        static_cast<float>(c.number(i == 0 ? "scale_factor_height" : "scale_factor_width", 1));
    require(size >= 1 && size <= 1e9, "an axis would have {} elements", size);
    sizes[i] = static_cast<int64_t>(size);
    // A factor stored as float16 may fall just short of the size that it was meant to give.
    if (declared && declared->rank() == c.rank() && std::abs((*declared)[rows + i] - sizes[i]) == 1)
      sizes[i] = (*declared)[rows + i];
  }
  return sizes;
}

ValueId upsample_bilinear(Call& c) {
  const bool aligned = c.flag("align_corners", true);
  const Grid unaligned =
      c.flag("half_pixel_centers", !aligned) ? Grid::unalign_corners : Grid::asymmetric;
  return resize(c.b, c.tensor(), upsampled_sizes(c),
                aligned ? Grid::strict_align_corners : unaligned, true);
}

ValueId resize_to_shape(Call& c) {
  const Ints wanted = c.ints("shape");
  const int64_t count = c.integer("resized_dims");
  require(count >= 0 && count <= std::min<int64_t>(std::ssize(wanted), c.rank()),
          "can't resize {} axes of {}", count, c.shape());
  const bool linear = c.choice("interpolation_mode", {"linear", "nearest_neighbor"}) == 0;
  const auto size_at = [&](int64_t back) {
    const int64_t size = back <= count ? wanted[wanted.size() - back] : 0;
    return size != 0 ? size : c.shape()[axis_of(-back, c.rank())];
  };
  const auto resized = [&](ValueId x, std::array<int64_t, 2> sizes) {
    return linear ? resize(c.b, x, sizes, grid_of(c), true) : resize_nearest(c.b, x, sizes);
  };
  ValueId x = c.rank() == 1
                  ? squeeze(c.b, resized(expand_dims(c.b, c.tensor(), {0}), {1, size_at(1)}), {0})
                  : resized(c.tensor(), {size_at(2), size_at(1)});
  for (int64_t back = 3; back <= count; ++back) {
    x = resized(expand_dims(c.b, move_axis(c.b, x, -back, -1), {-1}), {size_at(back), 1});
    x = move_axis(c.b, squeeze(c.b, x, {-1}), -1, -back);
  }
  return x;
}

ValueId crop_and_resize(Call& c) {
  Crops crops;
  crops.size = {c.integer("target_height", 1), c.integer("target_width", 1)};
  crops.format = static_cast<Crops::Format>(
      c.choice("box_coordinate_mode", {"corners_height_first", "corners_width_first",
                                       "center_size_height_first", "center_size_width_first"}));
  crops.grid = grid_of(c);
  crops.normalized = c.flag("normalized_coordinates");
  crops.spatial_scale = c.number("spatial_scale", 1);
  crops.outside = c.number("pad_value", 0);
  if (c.has("boxes")) {
    crops.boxes = c.tensor("boxes");
    crops.batch_indices =
        c.has("box_indices") ? c.tensor("box_indices") : iota(c.b, c.shape("boxes")[0]);
    return squeeze(c.b, crop_resize(c.b, c.tensor(), crops), {1});
  }
  const ValueId regions = squeeze(c.b, c.tensor("roi"), {1, 3, 4});
  crops.boxes = slice(c.b, regions, 1, -4, INT32_MAX);
  if (c.b.shape(regions)[1] == 5) crops.batch_indices = slice(c.b, regions, 1, 0, 1);
  return crop_resize(c.b, c.tensor(), crops);
}

// Samples at coordinates (N or 1, P, Q, 2), x first.
ValueId sample_at(Call& c, ValueId coordinates) {
  enum Units : uint8_t { kPixels, kZeroToOne, kMinusOneToOne };
  const int units = c.choice("coordinates_mode", {"unnormalized", "normalized_zero_to_one",
                                                  "normalized_minus_one_to_one"});
  const bool aligned = c.flag("align_corners", true);
  const std::vector<ValueId> parts = split(c.b, cast(c.b, coordinates, DType::float32), 3, {1, 1});
  const auto pixels = [&](int i) {
    ValueId position = squeeze(c.b, parts[i], {3});
    if (units == kPixels) return position;
    if (units == kMinusOneToOne) position = call(c.b, F::mul_add, {position, 0.5, 0.5});
    const auto size = static_cast<double>(c.shape()[3 - i]);
    return call(c.b, F::mul_add, {position, aligned ? size - 1 : size, aligned ? 0 : -0.5});
  };
  const Border border{static_cast<Border::Mode>(c.choice(
                          "padding_mode", {"constant", "border", "reflection", "symmetric"})),
                      c.number("padding_value", 0)};
  return sample(c.b, c.tensor(), pixels(1), pixels(0),
                c.choice("sampling_mode", {"bilinear", "nearest"}) == 0, border);
}

ValueId affine(Call& c) {
  const auto line = [&](std::string_view name, int axis) {
    const int64_t size = c.integer(name);
    const ValueId steps = along_axis(c.b, iota(c.b, size), axis, 4);
    return call(c.b, F::mul_add,
                {steps, size > 1 ? 2 / static_cast<double>(size - 1) : 0, size > 1 ? -1.0 : 0});
  };
  const std::vector<ValueId> matrix =
      split(c.b, reshape(c.b, c.tensor("transform_matrix"), {-1, 1, 1, 2, 3}), 4, {1, 1, 1});
  const auto column = [&](int i) { return squeeze(c.b, matrix[i], {4}); };
  const ValueId across = call(c.b, F::mul_add, {line("output_width", 2), column(0), column(2)});
  return sample_at(c, call(c.b, F::mul_add, {line("output_height", 1), column(1), across}));
}

}  // namespace

std::vector<Rule> resizing_rules() {
  return {
      {"affine", affine},
      {"crop_resize", crop_and_resize},
      {"resample", [](Call& c) { return sample_at(c, c.tensor("coordinates")); }},
      {"resize", resize_to_shape},
      {"resize_bilinear",
       [](Call& c) { return resize(c.b, c.tensor(), target_of(c), grid_of(c), true); }},
      {"resize_nearest_neighbor",
       [](Call& c) { return resize_nearest(c.b, c.tensor(), target_of(c)); }},
      {"upsample_bilinear", upsample_bilinear},
      {"upsample_nearest_neighbor",
       [](Call& c) {
         return resize(c.b, c.tensor(), upsampled_sizes(c), Grid::asymmetric, false);
       }},
  };
}

}  // namespace pippin::coreml::program
