#pragma once

#include <array>

#include "ops/build.h"

// Lowerings for detectors: boxes, and sampling at computed places.
namespace pippin::ops {

struct Suppression {
  ValueId boxes = 0;   ///< (batch, N, 4): the centre's two coordinates, then the two sizes.
  ValueId scores = 0;  ///< (batch, N, classes)
  Operand iou_threshold = 0.0;
  Operand score_threshold = 0.0;  ///< The best box stays even if it is under this.
  int64_t max_boxes = 0;
  bool per_class = false;
};

/// The survivors, best first, then zeros.
struct Survivors {
  ValueId boxes = 0;    ///< (batch, max_boxes, 4)
  ValueId scores = 0;   ///< (batch, max_boxes, classes)
  ValueId indices = 0;  ///< int32 (batch, max_boxes), padded with -1.
  ValueId count = 0;    ///< int32 (batch)
};

Survivors non_maximum_suppression(Builder& b, const Suppression& layer);

/// What lies outside a picture that is sampled.
struct Border {
  /// `reflect` mirrors about the edge pixels' centres, `symmetric` about their outer sides.
  enum class Mode : uint8_t { constant, replicate, reflect, symmetric };

  Mode mode = Mode::replicate;
  double value = 0;
};

/// Samples x (N, C, H, W) at `rows` and `columns`, in pixels, which broadcast to (N or 1, P, Q).
/// Gives (N, C, P, Q).
ValueId sample(Builder& b, ValueId x, ValueId rows, ValueId columns, bool linear,
               const Border& border);

struct Crops {
  enum class Grid : uint8_t {
    strict_align_corners,
    align_corners,
    asymmetric,
    offset_corners,
    unalign_corners
  };
  enum class Format : uint8_t { corners_yx, corners_xy, center_yx, center_xy };

  ValueId boxes = 0;                     ///< (R, 4)
  std::optional<ValueId> batch_indices;  ///< (R): the picture that each box is cut from.
  std::array<int64_t, 2> size{};         ///< Of each crop.
  Format format = Format::corners_yx;
  Grid grid = Grid::asymmetric;
  bool normalized = false;
  double spatial_scale = 1;
  double outside = 0;  ///< The value of samples outside the picture.
};

/// Cuts boxes out of x (N, C, H, W) bilinearly. Gives (R, N, C, height, width), where N is 1 if
/// there are batch indices.
ValueId crop_resize(Builder& b, ValueId x, const Crops& crops);

}  // namespace pippin::ops
