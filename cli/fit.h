#pragma once

#include <optional>

#include "pippin/description.h"
#include "pippin/feature.h"

namespace pippin::cli {

struct PictureOptions {
  bool crop = false;  ///< Keep the proportions and cut off the sides, rather than stretch.
  std::optional<double> white;  ///< The number for full brightness where a picture meets an array.
};

/// Makes a gray or RGB picture suit a picture or array input. If that changes its size, `note` says
/// how.
Feature fit_picture(Image image, const FeatureDescription& input, const PictureOptions& options,
                    std::string& note);

bool is_picture_shape(const Shape& shape);

/// An array as a picture, if its shape is that of one.
Image picture_of(const Array& array, const std::string& name, const PictureOptions& options);

}  // namespace pippin::cli
