#include "custom/op.h"

#include "base/fail.h"

namespace pippin {

double LayerInfo::number(std::string_view parameter) const {
  const auto found = parameters.find(parameter);
  require(found != parameters.end(), "layer '{}' has no parameter '{}'", name, parameter);
  if (const auto* flag = std::get_if<bool>(&found->second)) return *flag ? 1 : 0;
  if (const auto* whole = std::get_if<int64_t>(&found->second)) return static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&found->second)) return *real;
  fail("parameter '{}' of layer '{}' is text, not a number", parameter, name);
}

namespace custom {

// The user's code may keep state, so no two layers count as the same.
std::string Custom::attributes() const {
  return fmt::format("{} {}", layer.class_name, layer.name);
}

std::vector<Type> Custom::infer(std::span<const Type> inputs) const {
  if (!code.pointwise && !code.halo) return results;
  const char* claim = code.pointwise ? "is pointwise" : "has a halo";
  const Shape& shape = results.front().shape;
  require(code.halo.value_or(0) >= 0, "the halo of {} is negative", layer.class_name);
  require(code.pointwise || shape.rank() >= 2,
          "{} has a halo, which needs two axes or more, but its output is {}", layer.class_name,
          shape);
  for (const std::span<const Type> types : {inputs.first(data_inputs), std::span(results)}) {
    for (const Type& type : types) {
      require(type.shape == shape,
              "{} {}, so its inputs and outputs must have one shape, but there are {} and {}",
              layer.class_name, claim, type.shape, shape);
    }
  }
  return results;
}

Box Custom::window(const Box& output) const {
  if (code.pointwise) return output;
  const Shape& shape = results.front().shape;
  Box box = Box::whole(shape);
  for (int axis = shape.rank() - 2; axis < shape.rank(); ++axis) {
    box.begin[axis] = std::max<int64_t>(output.begin[axis] - *code.halo, 0);
    box.end[axis] = std::min(output.end[axis] + *code.halo, shape[axis]);
  }
  return box;
}

Box Custom::region(int index, const Box& output, std::span<const Type> inputs) const {
  const bool local = index < data_inputs && (code.pointwise || code.halo);
  return local ? window(output) : Box::whole(inputs[index].shape);
}

void Custom::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const auto views = [&](std::span<const Tensor> tensors, size_t flattened) {
    std::vector<ArrayView> result;
    for (const Tensor& tensor : tensors) {
      const bool flat = code.pointwise && result.size() < flattened;
      result.push_back((flat ? tensor.reshaped({tensor.size()}) : tensor).view());
    }
    return result;
  };
  code.cpu(views(inputs, data_inputs), views(outputs, outputs.size()), layer);
}

}  // namespace custom
}  // namespace pippin
