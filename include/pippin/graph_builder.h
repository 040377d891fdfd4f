#pragma once

#include "pippin/model.h"

namespace pippin {

/// A tensor in the graph of one `GraphBuilder`.
struct Value {
  DType dtype = DType::float32;
  Shape shape;
  int32_t id = -1;
  uint64_t graph = 0;
};

/// How a kernel slides over the spatial axes. Each list has a number per axis, one for all, or
/// none.
struct Sliding {
  std::vector<int64_t> strides;
  std::vector<int64_t> padding;
  std::vector<int64_t> dilations;
};

/// Makes a model without a file. Pictures are (N, C, H, W), operands broadcast as in NumPy, and
/// axes may count from the end. Arguments that don't fit throw `ModelError` at once.
class PIPPIN_API GraphBuilder {
 public:
  using Ints = std::vector<int64_t>;

  GraphBuilder();
  GraphBuilder(GraphBuilder&& other) noexcept;
  GraphBuilder& operator=(GraphBuilder&& other) noexcept;
  ~GraphBuilder();

  Value input(const std::string& name, const Shape& shape, DType dtype = DType::float32);
  void output(const std::string& name, const Value& value);
  /// Copies the elements.
  Value constant(const ArrayView& values);
  Value scalar(double value, DType dtype = DType::float32);

  /// A pointwise function, such as "add", "relu", "less" or "select"; an unknown name lists them.
  Value apply(std::string_view function, const std::vector<Value>& operands);
  Value cast(const Value& x, DType dtype);

  Value matmul(const Value& a, const Value& b, bool transpose_a = false, bool transpose_b = false);
  /// Over one to three spatial axes. Weights are (O, C / groups, ...), or (C, O / groups, ...) when
  /// transposed.
  Value conv(const Value& x, const Value& weights, const std::optional<Value>& bias = {},
             const Sliding& sliding = {}, int64_t groups = 1, bool transposed = false);
  /// `kind` is "max", "average" or "l2". Padding doesn't count, and strides default to `size`.
  Value pool(std::string_view kind, const Value& x, const Ints& size, const Sliding& sliding = {});
  /// `mode` is "nearest" or "linear", which aligns the pixels' centres.
  Value resize(const Value& x, int64_t height, int64_t width, std::string_view mode = "nearest");
  Value pixel_shuffle(const Value& x, int64_t block);
  Value pixel_unshuffle(const Value& x, int64_t block);

  /// `kind` is "sum", "mean", "product", "max", "min", "argmax" or "argmin".
  Value reduce(std::string_view kind, const Value& x, const Ints& axes, bool keep_dims = false);
  Value softmax(const Value& x, int64_t axis = -1);
  /// (x - mean) / sqrt(variance + epsilon) over `axes`.
  Value normalize(const Value& x, const Ints& axes, double epsilon = 1e-5);
  Value cumsum(const Value& x, int64_t axis);
  Value argsort(const Value& x, int64_t axis = -1, bool descending = false);

  /// One size may be -1.
  Value reshape(const Value& x, const Shape& shape);
  Value transpose(const Value& x, const Ints& order);
  /// Python's `begin:end:step` on one axis.
  Value slice(const Value& x, int64_t axis, std::optional<int64_t> begin,
              std::optional<int64_t> end, int64_t step = 1);
  Value concat(const std::vector<Value>& parts, int64_t axis);
  /// A count per axis on each side. `mode` is "constant", "reflect" or "replicate".
  Value pad(const Value& x, const Shape& before, const Shape& after,
            std::string_view mode = "constant", double value = 0);
  /// NumPy's `take`.
  Value gather(const Value& x, const Value& indices, int64_t axis = 0);
  /// A copy of `x` with `updates` where `gather` would read. `mode` is "update", "add", "sub",
  /// "mul", "div", "max" or "min".
  Value scatter(const Value& x, const Value& indices, const Value& updates, int64_t axis = 0,
                std::string_view mode = "update");

  /// A layer of the caller's own, with `layer.output_count` outputs. `weights` are constants.
  std::vector<Value> custom(const CustomLayer& code, const LayerInfo& layer,
                            const std::vector<Value>& inputs,
                            const std::vector<Value>& weights = {});

  /// Plans the graph as it now is. The builder stays usable; the model needs it only for `check`
  /// and `fetch`.
  Model build(const Options& options = {});

 private:
  struct Draft;
  std::unique_ptr<Draft> draft_;
};

}  // namespace pippin
