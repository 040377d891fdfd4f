#pragma once

#include <filesystem>

#include "pippin/pippin.h"

// Small models whose answers can be worked out by hand.
namespace pippin::test {

Array filled(const Shape& shape, float value);
std::vector<float> values_of(const Feature& dense_floats);

/// c = a @ b.
Model product_model(const Shape& shape, const Options& options = {});

/// On x (1, 8, size, size): two 3x3 box blurs over all channels, less their largest value, which
/// needs a whole intermediate tensor. For an even x, y is 0.
Model blur_model(int64_t size, const Options& options = {});

/// A NeuralNetwork file, removed with this object. Its "x" is a vector, and its "y" relu(x).
class ReluFile {
 public:
  /// With labels it is a classifier over as many values, with "label" and "scores". Without, x has
  /// 1 to 1,000,000 values.
  explicit ReluFile(const std::vector<std::string>& labels = {});
  ReluFile(const ReluFile&) = delete;
  ReluFile& operator=(const ReluFile&) = delete;
  ~ReluFile() { std::filesystem::remove(path); }

  std::filesystem::path path;
};

}  // namespace pippin::test
