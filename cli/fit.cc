#include "fit.h"

#include <cmath>

#include "pippin/text.h"
#include "pixels.h"
#include "terminal.h"

namespace pippin::cli {
namespace {

/// Where an array keeps the axes of a picture. All its other axes have size 1.
struct Layout {
  int rows = 0;  ///< The columns follow.
  std::optional<int> channels;
};

std::optional<Layout> layout_of(const Shape& shape) {
  const int rank = shape.rank();
  const auto leads_with_ones = [&](int axes) {
    return rank >= axes &&
           std::all_of(shape.begin(), shape.end() - axes, [](int64_t size) { return size == 1; });
  };
  if (leads_with_ones(3) && shape[rank - 3] == 3) return Layout{rank - 2, rank - 3};
  if (leads_with_ones(3) && (shape[rank - 1] == 3 || shape[rank - 1] == 1))
    return Layout{rank - 3, rank - 1};
  if (leads_with_ones(2)) return Layout{rank - 2, std::nullopt};
  return std::nullopt;
}

double white_for(const std::string& name, const PictureOptions& options) {
  if (!options.white) {
    refuse(
        "'{}' is an array, and the model doesn't say how its numbers map to brightness: add "
        "--white 1 if they run from 0 to 1, or --white 255",
        name);
  }
  return *options.white;
}

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

/// The allowed (height, width) that is nearest to the picture's.
Shape nearest_size(const Image& image, const FeatureDescription& input, int rows) {
  if (std::ssize(input.ranges) >= rows + 2) {
    const Shape own = {image.height, image.width};
    double least = 0;
    double most = INFINITY;
    for (const int axis : {0, 1}) {
      const SizeRange& range = input.ranges[rows + axis];
      least = std::max(least, ratio(range.min, own[axis]));
      if (range.max) most = std::min(most, ratio(*range.max, own[axis]));
    }
    Shape size;
    for (const int axis : {0, 1}) {
      const SizeRange& range = input.ranges[rows + axis];
      const int64_t scaled =
          std::lround(static_cast<double>(own[axis]) * std::min(std::max(1.0, least), most));
      size.push_back(
          std::min(std::max({scaled, range.min, int64_t{1}}), range.max.value_or(INT64_MAX)));
    }
    return size;
  }
  if (!input.shape) return {image.height, image.width};
  const auto distance = [&](const Shape& shape) -> double {
    if (shape.rank() != input.shape->rank()) return INFINITY;
    return std::abs(std::log(ratio(shape[rows], image.height))) +
           std::abs(std::log(ratio(shape[rows + 1], image.width)));
  };
  const Shape best =
      input.shapes.empty() ? *input.shape : std::ranges::min(input.shapes, {}, distance);
  return {best[rows], best[rows + 1]};
}

/// The largest middle part with the proportions of `size`.
Image cropped(Image image, const Shape& size) {
  const double scale = std::min(ratio(image.height, size[0]), ratio(image.width, size[1]));
  const int64_t height = std::max(std::lround(static_cast<double>(size[0]) * scale), 1L);
  const int64_t width = std::max(std::lround(static_cast<double>(size[1]) * scale), 1L);
  image.data =
      row_at(image, (image.height - height) / 2) + (image.width - width) / 2 * channels_of(image);
  image.height = height;
  image.width = width;
  return image;
}

}  // namespace

Feature fit_picture(Image image, const FeatureDescription& input, const PictureOptions& options,
                    std::string& note) {
  const bool is_array = input.kind == FeatureKind::array;
  std::optional<Layout> layout;
  if (input.kind == FeatureKind::image) layout = Layout{0, 2};
  if (is_array && input.shape) layout = layout_of(*input.shape);
  if (!layout) refuse("input '{}' takes no picture: it is a {}", input.name, describe(input));

  const Shape size = nearest_size(image, input, layout->rows);
  if (size != Shape{image.height, image.width}) {
    note = fmt::format("{} from {}x{} to {}x{} to fit input '{}'",
                       options.crop ? "cropped and resized" : "resized", image.width, image.height,
                       size[1], size[0], input.name);
    image = resized(options.crop ? cropped(image, size) : image, size[1], size[0]);
  }
  if (!is_array) {
    const bool color = input.color == ColorSpace::rgb || input.color == ColorSpace::bgr;
    return with_channels(image, color ? 3 : 1);
  }

  Shape shape = *input.shape;
  shape[layout->rows] = size[0];
  shape[layout->rows + 1] = size[1];
  image = with_channels(image, layout->channels ? static_cast<int>(shape[*layout->channels]) : 1);
  Array array = to_numbers(image, white_for(input.name, options),
                           layout->channels.value_or(0) < layout->rows);
  array.shape = shape;
  array.strides = dense_strides(shape);
  return array;
}

bool is_picture_shape(const Shape& shape) {
  const std::optional<Layout> layout = layout_of(shape);
  return layout && shape[layout->rows] > 1 && shape[layout->rows + 1] > 1;
}

Image picture_of(const Array& array, const std::string& name, const PictureOptions& options) {
  const std::optional<Layout> layout = layout_of(array.shape);
  if (!layout || array.shape.elements() == 0) {
    refuse("'{}' has the shape {}, which is no picture's; write it as .npy or .json", name,
           array.shape.to_string());
  }
  const auto pick = [&](const Shape& values, int64_t without_channels) {
    return Shape{values[layout->rows], values[layout->rows + 1],
                 layout->channels ? values[*layout->channels] : without_channels};
  };
  return to_picture({array.data, array.dtype, pick(array.shape, 1), pick(array.strides, 0)},
                    white_for(name, options));
}

}  // namespace pippin::cli
