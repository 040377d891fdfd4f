// Rules for operations that only move elements.

#include "ops/concat.h"
#include "ops/pad.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "ops/shuffle.h"
#include "ops/slice.h"
#include "ops/transpose.h"
#include "passes/rules.h"

namespace pippin::passes {
namespace {

bool moves_only_unit_axes(const ops::Transpose& transpose, const Shape& shape) {
  int64_t previous = -1;
  for (const int64_t axis : transpose.order) {
    if (shape[static_cast<int>(axis)] == 1) continue;
    if (axis < previous) return false;
    previous = axis;
  }
  return true;
}

// Whether two tensors hold the same sizes in the same order, axes of size 1 aside.
bool alike_but_for_unit_axes(const Shape& a, const Shape& b) {
  const auto squeezed = [](const Shape& shape) {
    Shape result;
    for (const int64_t size : shape) {
      if (size != 1) result.push_back(size);
    }
    return result;
  };
  return squeezed(a) == squeezed(b);
}

// Whether transposing `split` by `order` is the same as transposing `wanted` by `wanted_order`.
bool same_transposition(const Shape& split, const Shape& order, const Shape& wanted,
                        const Shape& wanted_order) {
  const auto long_axes = [](const Shape& shape, const Shape& axes) {
    Shape result;
    for (const int64_t axis : axes) {
      if (shape[static_cast<int>(axis)] == 1) continue;
      result.push_back(axis - std::count(shape.begin(), shape.begin() + axis, 1));
    }
    return result;
  };
  return alike_but_for_unit_axes(split, wanted) &&
         long_axes(split, order) == long_axes(wanted, wanted_order);
}

}  // namespace

std::optional<ValueId> drop_idle_move(Editor& editor, const Node& node) {
  if (node.inputs.size() != 1) return std::nullopt;
  const ValueId x = node.inputs.front();
  const Shape shape = editor.shape(node.outputs.front());
  if (const auto* transpose = node.as<ops::Transpose>()) {
    if (!moves_only_unit_axes(*transpose, editor.shape(x))) return std::nullopt;
    return editor.emit_reshape(x, shape);
  }
  if (editor.type(x) != editor.type(node.outputs.front())) return std::nullopt;
  if (const auto* slice = node.as<ops::Slice>()) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] > 1 && slice->step[axis] != 1) return std::nullopt;
    }
    return x;
  }
  const bool idle = node.as<ops::Reshape>() != nullptr || node.as<ops::Pad>() != nullptr ||
                    node.as<ops::Concat>() != nullptr;
  return idle ? std::optional(x) : std::nullopt;
}

std::optional<ValueId> join_moves(Editor& editor, const Node& node) {
  const Node* source = node.inputs.empty() ? nullptr : editor.producer(node.inputs.front());
  if (source == nullptr) return std::nullopt;
  if (const auto* reshape = node.as<ops::Reshape>();
      reshape != nullptr && source->as<ops::Reshape>() != nullptr) {
    return editor.emit_reshape(source->inputs.front(), reshape->shape);
  }
  const auto* first = source->as<ops::Transpose>();
  const auto* second = node.as<ops::Transpose>();
  if (first == nullptr || second == nullptr) return std::nullopt;
  ops::Transpose both;
  for (const int64_t axis : second->order) {
    both.order.push_back(first->order[static_cast<int>(axis)]);
  }
  return editor.emit(both, source->inputs);
}

// Converters resize a signal as a picture of one column, where kernels work along rows.
std::optional<ValueId> lay_column_down(Editor& editor, const Node& node) {
  const auto* resize = node.as<ops::Resize>();
  if (resize == nullptr) return std::nullopt;
  const Shape in = editor.shape(node.inputs.front());
  const Shape out = editor.shape(node.outputs.front());
  if (in[3] != 1 || out[3] != 1 || out[2] == 1) return std::nullopt;
  ops::Resize along_row = *resize;
  std::swap(along_row.sampling[0], along_row.sampling[1]);
  const ValueId row = editor.emit_reshape(node.inputs.front(), {in[0], in[1], 1, in[2]});
  return editor.emit_reshape(editor.emit(along_row, {row}), out);
}

// Converters spell a pixel shuffle as reshape, transpose, reshape. As one op it can run in bands.
std::optional<ValueId> find_shuffle(Editor& editor, const Node& node) {
  if (node.as<ops::Reshape>() == nullptr) return std::nullopt;
  const Node* middle = editor.sole_producer(node.inputs.front());
  const auto* transpose = middle != nullptr ? middle->as<ops::Transpose>() : nullptr;
  const Node* first = transpose != nullptr ? editor.sole_producer(middle->inputs.front()) : nullptr;
  if (first == nullptr || first->as<ops::Reshape>() == nullptr) return std::nullopt;

  const Shape in = editor.shape(first->inputs.front());
  const Shape out = editor.shape(node.outputs.front());
  if (in.rank() != 4 || out.rank() != 4 || in.elements() == 0) return std::nullopt;
  ops::Shuffle shuffle;
  shuffle.block = out[2] / in[2];
  const int64_t block = shuffle.block;
  if (block < 2 || out != Shape{in[0], out[1], in[2] * block, in[3] * block}) return std::nullopt;

  const Shape split = editor.shape(middle->inputs.front());
  shuffle.channel_major = same_transposition(
      split, transpose->order, {in[0], out[1], block, block, in[2], in[3]}, {0, 1, 4, 2, 5, 3});
  if (!shuffle.channel_major &&
      !same_transposition(split, transpose->order, {in[0], block, block, out[1], in[2], in[3]},
                          {0, 3, 4, 1, 5, 2})) {
    return std::nullopt;
  }
  return editor.emit(shuffle, first->inputs);
}

}  // namespace pippin::passes
