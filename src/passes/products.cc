// Rules that move the work around a convolution or a matrix product into it.

#include <cmath>

#include "base/hash.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/pad.h"
#include "ops/shuffle.h"
#include "ops/slice.h"
#include "ops/transpose.h"
#include "passes/calls.h"
#include "passes/rules.h"

namespace pippin::passes {
namespace {

using graph::Constant;
using graph::Tensor;
using ops::Function;

enum Input : uint8_t { kWeights = 1, kBias, kAddend };

// A convolution or a matrix product that only the node in hand reads.
struct Product {
  const ops::Conv* conv = nullptr;
  const ops::MatMul* matmul = nullptr;
  std::vector<ValueId> inputs;
  graph::Type type;
  ops::Activation activation;

  int channel_axis() const { return conv != nullptr ? 1 : type.shape.rank() - 1; }
  int64_t channels() const { return type.shape[channel_axis()]; }
  bool has(Input input) const { return input < inputs.size(); }
  bool is_linear() const { return activation.is_identity() && !has(kAddend); }
};

std::optional<Product> as_product(const Editor& editor, const Operand& operand,
                                  const Node& reader) {
  const Node* node = operand.value ? editor.sole_producer(*operand.value) : nullptr;
  if (node == nullptr) return std::nullopt;
  Product product{node->as<ops::Conv>(), node->as<ops::MatMul>(), node->inputs,
                  editor.type(*operand.value)};
  if ((product.conv == nullptr && product.matmul == nullptr) ||
      product.type != editor.type(reader.outputs.front())) {
    return std::nullopt;
  }
  product.activation =
      product.conv != nullptr ? product.conv->activation : product.matmul->activation;
  return product;
}

ValueId emit_product(Editor& editor, const Product& product) {
  const auto emit = [&](auto op) {
    op.activation = product.activation;
    return editor.emit(op, product.inputs);
  };
  return product.conv != nullptr ? emit(*product.conv) : emit(*product.matmul);
}

// One finite number per channel, if that is all that the operand holds.
std::optional<Tensor> per_channel(const Editor& editor, const Operand& operand,
                                  const Product& product) {
  const Tensor result({product.type.dtype, {product.channels()}});
  if (!operand.value) {
    std::ranges::fill(result.floats(), static_cast<float>(operand.number));
  } else {
    const std::optional<Constant> constant = editor.constant(*operand.value);
    const Shape shape = editor.shape(*operand.value);
    const int axis = product.channel_axis() + shape.rank() - product.type.shape.rank();
    if (!constant || axis < 0 || shape[axis] != product.channels() ||
        shape.elements() != product.channels()) {
      return std::nullopt;
    }
    std::ranges::copy(constant->read().floats(), result.floats().begin());
  }
  const bool finite =
      std::ranges::all_of(result.floats(), [](float x) { return std::isfinite(x); });
  return finite ? std::optional(result) : std::nullopt;
}

// Weights seen as (groups, rows, channels of a group, run), each scaled by its channel's factor.
Constant scaled_weights(const Constant& weights, const Tensor& factors, const Product& product) {
  const Shape shape = weights.type().shape;
  const bool transposed = product.conv != nullptr && product.conv->transposed;
  const int64_t groups = transposed ? product.conv->groups : 1;
  int axis = transposed ? 1 : 0;
  if (product.matmul != nullptr) axis = shape.rank() - (product.matmul->transpose_b ? 2 : 1);
  const int64_t run = dense_strides(shape)[axis];
  const int64_t channels = shape[axis];
  const int64_t rows = shape.elements() / (groups * channels * run);

  const uint64_t key = hash_of(weights.key(), Constant(factors).key(), axis, groups);
  return {weights.type(), key, [=] {
            const Tensor source = weights.read();
            Tensor result(source.type());
            const float* from = source.floats().data();
            float* to = result.floats().data();
            for (int64_t row = 0; row < groups * rows; ++row) {
              for (const float factor : factors.floats().subspan(row / rows * channels, channels)) {
                to = std::transform(from, from + run, to, [=](float x) { return x * factor; });
                from += run;
              }
            }
            return result;
          }};
}

// The first axis, seen as (channels, places), becomes (places, channels).
Constant by_place(const Constant& constant, int64_t channels) {
  return {constant.type(), hash_of(constant.key(), hash_bytes("by place"), channels), [=] {
            const Tensor source = constant.read();
            Tensor result(source.type());
            const int64_t rows = source.shape()[0];
            const int64_t run = source.size() / rows;
            for (int64_t row = 0; row < rows; ++row) {
              const int64_t from = row % channels * (rows / channels) + row / channels;
              std::ranges::copy(source.floats().subspan(from * run, run),
                                result.floats().subspan(row * run).begin());
            }
            return result;
          }};
}

ValueId add_zero_bias(Editor& editor, const Product& product) {
  const Tensor zeros({product.type.dtype, {product.channels()}});
  std::ranges::fill(zeros.floats(), 0.0F);
  return editor.add_constant(Constant(zeros));
}

// What `first` and then the call do, if one activation can do that.
std::optional<ops::Activation> followed_by(ops::Activation first, const Call& call) {
  const auto& [x, b, c] = call.operands;
  if (b.value || c.value || std::isnan(b.number) || std::isnan(c.number)) return std::nullopt;
  ops::Activation bounds;
  switch (call.function) {
    case Function::leaky_relu:
      if (!first.is_identity()) return std::nullopt;
      return ops::Activation{.slope = static_cast<float>(b.number)};
    case Function::clip:
      bounds.max = static_cast<float>(c.number);
      [[fallthrough]];
    case Function::relu:
    case Function::max:
      bounds.min = static_cast<float>(b.number);
      break;
    case Function::min:
      bounds.max = static_cast<float>(b.number);
      break;
    default:
      return std::nullopt;
  }
  if (bounds.min > bounds.max) return std::nullopt;
  first.min = std::clamp(first.min, bounds.min, bounds.max);
  first.max = std::clamp(first.max, bounds.min, bounds.max);
  return first;
}

}  // namespace

std::optional<ValueId> absorb_padding(Editor& editor, const Node& node) {
  const auto* conv = node.as<ops::Conv>();
  const Node* source = conv != nullptr ? editor.producer(node.inputs.front()) : nullptr;
  const auto* pad = source != nullptr ? source->as<ops::Pad>() : nullptr;
  if (pad == nullptr || conv->transposed || pad->mode != ops::Pad::Mode::constant ||
      pad->value != 0 || pad->before[0] + pad->after[0] + pad->before[1] + pad->after[1] > 0) {
    return std::nullopt;
  }
  ops::Conv padded = *conv;
  for (int i = 0; i < 2; ++i) {
    padded.window[i].pad_begin += pad->before[2 + i];
    padded.window[i].pad_end += pad->after[2 + i];
  }
  std::vector<ValueId> inputs = node.inputs;
  inputs.front() = source->inputs.front();
  return editor.emit(padded, inputs);
}

// A transposed convolution's padding is a crop already.
std::optional<ValueId> absorb_crop(Editor& editor, const Node& node) {
  const auto* slice = node.as<ops::Slice>();
  const Node* source = slice != nullptr ? editor.sole_producer(node.inputs.front()) : nullptr;
  const auto* conv = source != nullptr ? source->as<ops::Conv>() : nullptr;
  if (conv == nullptr || !conv->transposed || source->inputs.size() > kAddend) return std::nullopt;
  const Shape whole = editor.shape(node.inputs.front());
  if (slice->step != Shape{1, 1, 1, 1} || slice->shape[0] != whole[0] ||
      slice->shape[1] != whole[1])
    return std::nullopt;
  ops::Conv cropped = *conv;
  for (int i = 0; i < 2; ++i) {
    cropped.window[i].pad_begin += slice->begin[2 + i];
    cropped.window[i].pad_end += whole[2 + i] - slice->begin[2 + i] - slice->shape[2 + i];
  }
  return editor.emit(cropped, source->inputs);
}

std::optional<ValueId> absorb_transpose(Editor& editor, const Node& node) {
  const auto* matmul = node.as<ops::MatMul>();
  const Node* source = matmul != nullptr ? editor.producer(node.inputs[kWeights]) : nullptr;
  const auto* transpose = source != nullptr ? source->as<ops::Transpose>() : nullptr;
  if (transpose == nullptr) return std::nullopt;
  Shape order = transpose->order;
  std::swap(order[order.rank() - 2], order[order.rank() - 1]);
  if (!std::ranges::is_sorted(order)) return std::nullopt;
  ops::MatMul flipped = *matmul;
  flipped.transpose_b = !matmul->transpose_b;
  std::vector<ValueId> inputs = node.inputs;
  inputs[kWeights] = source->inputs.front();
  return editor.emit(flipped, inputs);
}

// A shuffle then moves runs of channels, not single elements. With few channels the result is
// mostly wanted in planes, which the usual order suits.
std::optional<ValueId> absorb_channel_order(Editor& editor, const Node& node) {
  const auto* shuffle = node.as<ops::Shuffle>();
  const Node* source = shuffle != nullptr ? editor.sole_producer(node.inputs.front()) : nullptr;
  const auto* conv = source != nullptr ? source->as<ops::Conv>() : nullptr;
  if (conv == nullptr || conv->transposed || conv->groups > 1 || source->inputs.size() > kAddend ||
      !shuffle->to_space || !shuffle->channel_major) {
    return std::nullopt;
  }
  const int64_t channels = editor.shape(node.outputs.front())[1];
  std::vector<ValueId> inputs = source->inputs;
  if (channels < 8 || !editor.constant(inputs[kWeights]) || !editor.constant(inputs[kBias]))
    return std::nullopt;
  for (const Input input : {kWeights, kBias})
    inputs[input] = editor.add_constant(by_place(*editor.constant(inputs[input]), channels));
  ops::Shuffle plain = *shuffle;
  plain.channel_major = false;
  return editor.emit(plain, {editor.emit(*conv, inputs)});
}

std::optional<ValueId> absorb_affine(Editor& editor, const Node& node) {
  const std::optional<Affine> affine = as_affine(editor, &node);
  std::optional<Product> product = affine ? as_product(editor, {affine->x}, node) : std::nullopt;
  if (!product || !product->is_linear()) return std::nullopt;
  const std::optional<Tensor> scale = per_channel(editor, affine->scale, *product);
  const std::optional<Tensor> shift = per_channel(editor, affine->shift, *product);
  const std::optional<Constant> weights = editor.constant(product->inputs[kWeights]);
  const std::optional<Constant> bias =
      product->has(kBias) ? editor.constant(product->inputs[kBias]) : std::nullopt;
  const bool scales = !affine->scale.is(1);
  if (!scale || !shift || (product->has(kBias) && !bias) ||
      (scales && (!weights || weights->type().shape.elements() == 0))) {
    return std::nullopt;
  }

  if (bias) {
    const Tensor old = bias->read();
    for (int64_t i = 0; i < old.size(); ++i) {
      shift->set(i, old.get(i) * scale->get(i) + shift->get(i));
    }
  }
  product->inputs.resize(kBias + 1);
  product->inputs[kBias] = editor.add_constant(Constant(*shift));
  if (scales) {
    product->inputs[kWeights] = editor.add_constant(scaled_weights(*weights, *scale, *product));
  }
  return emit_product(editor, *product);
}

std::optional<ValueId> absorb_addend(Editor& editor, const Node& node) {
  const std::optional<Call> call = as_call(editor, &node);
  if (!call || call->function != Function::add) return std::nullopt;
  for (const int side : {0, 1}) {
    std::optional<Product> product = as_product(editor, call->operands[side], node);
    const std::optional<ValueId> addend = call->operands[1 - side].value;
    if (!product || !product->is_linear() || !addend || editor.type(*addend) != product->type) {
      continue;
    }
    if (!product->has(kBias)) product->inputs.push_back(add_zero_bias(editor, *product));
    product->inputs.push_back(*addend);
    return emit_product(editor, *product);
  }
  return std::nullopt;
}

std::optional<ValueId> absorb_activation(Editor& editor, const Node& node) {
  const std::optional<Call> call = as_call(editor, &node);
  std::optional<Product> product =
      call ? as_product(editor, call->operands[0], node) : std::nullopt;
  const std::optional<ops::Activation> activation =
      product ? followed_by(product->activation, *call) : std::nullopt;
  if (!activation) return std::nullopt;
  product->activation = *activation;
  return emit_product(editor, *product);
}

}  // namespace pippin::passes
