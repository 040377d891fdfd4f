#pragma once

#include "classic/columns.h"

namespace pippin::classic {

/// Non-maximum suppression as a model of its own. The names are those of the stage's features.
struct Suppression {
  bool per_class = false;
  double iou_threshold = 0;
  double confidence_threshold = 0;
  std::string confidence_input;   ///< (boxes, classes)
  std::string coordinates_input;  ///< (boxes, 4): the centre, then the size.
  std::string iou_threshold_input;
  std::string confidence_threshold_input;
  std::string confidence_output;
  std::string coordinates_output;
};

/// Gives the boxes that stay, best first: cut or padded with zeros to the outputs' declared sizes.
Procedure non_maximum_suppression(const Suppression& model, const graph::Stage& stage);

}  // namespace pippin::classic
