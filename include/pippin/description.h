#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pippin/dtype.h"
#include "pippin/shape.h"

namespace pippin {

enum class FeatureKind : uint8_t { array, image, int64, real, string, dictionary, sequence };
enum class ColorSpace : uint8_t { gray, gray_float16, rgb, bgr };

struct SizeRange {
  int64_t min = 0;
  std::optional<int64_t> max;  ///< Inclusive; absent when there is no bound.
};

/// What a model declares of one input or output. A picture's shapes are (height, width).
struct FeatureDescription {
  std::string name;
  std::string summary;
  FeatureKind kind = FeatureKind::array;
  bool optional = false;

  DType dtype = DType::float32;        ///< Of an array.
  ColorSpace color = ColorSpace::rgb;  ///< Of a picture.
  bool string_keys = false;            ///< Of a dictionary or sequence; otherwise they are int64.

  std::optional<Shape> shape;     ///< The default; outputs often declare none.
  std::vector<Shape> shapes;      ///< If not empty, the only shapes allowed.
  std::vector<SizeRange> ranges;  ///< If not empty, the sizes allowed on each axis.
  double default_value = 0;       ///< Fills an optional array that is left out.
};

struct LayerDescription {
  std::string name;
  std::string kind;
  std::vector<std::string> inputs;  ///< The names of the tensors that it reads and writes.
  std::vector<std::string> outputs;
};

struct ModelDescription {
  std::string kind;  ///< Core ML's name for the model type, such as "mlProgram".
  int specification_version = 0;
  std::map<std::string, std::string> metadata;
  std::vector<FeatureDescription> inputs;
  std::vector<FeatureDescription> outputs;
  std::vector<FeatureDescription> states;  ///< Arrays that last from one prediction to the next.
  std::vector<std::string> functions;      ///< Of a multifunction model; the rest describes one.
  std::string label_output;                ///< A classifier's best label; else empty.
  std::string probability_output;          ///< A classifier's dictionary; may be empty.
  std::vector<LayerDescription> layers;
};

}  // namespace pippin
