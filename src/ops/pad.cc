#include "ops/pad.h"

#include "ops/rules.h"

namespace pippin::ops {
namespace {

// The input index that position `i` copies; outside the axis only for constant padding.
int64_t source_of(Pad::Mode mode, int64_t i, int64_t size) {
  if (mode == Pad::Mode::replicate) return std::clamp<int64_t>(i, 0, size - 1);
  if (mode == Pad::Mode::reflect) return i < size ? std::abs(i) : 2 * (size - 1) - i;
  return i;
}

}  // namespace

std::string Pad::attributes() const {
  return fmt::format("mode {}, before {}, after {}, value {}", static_cast<int>(mode), before,
                     after, value);
}

std::vector<Type> Pad::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_rank(inputs[0], before.rank());
  expect_rank(inputs[0], after.rank());
  Type result = inputs[0];
  for (int axis = 0; axis < before.rank(); ++axis) {
    const int64_t size = result.shape[axis];
    for (const int64_t pad : {before[axis], after[axis]}) {
      require(pad >= 0 && pad <= graph::kMaxElements, "the padding {} is out of range", pad);
      require(pad == 0 || mode != Mode::reflect || pad < size,
              "can't reflect {} elements of an axis of {}", pad, size);
      require(pad == 0 || mode != Mode::replicate || size > 0, "can't replicate an empty axis");
    }
    result.shape[axis] += before[axis] + after[axis];
  }
  return {result};
}

Box Pad::region(int /*index*/, const Box& output, std::span<const Type> inputs) const {
  Box box = output;
  for (int axis = 0; axis < box.rank(); ++axis) {
    const int64_t size = inputs[0].shape[axis];
    const int64_t first = output.begin[axis] - before[axis];
    const int64_t last = output.end[axis] - 1 - before[axis];
    if (mode == Mode::constant) {
      box = box.with(axis, std::clamp<int64_t>(first, 0, size),
                     std::clamp<int64_t>(last + 1, 0, size));
      continue;
    }
    // The extremes lie at the interval's ends, or where it crosses an edge.
    const auto [low, high] =
        std::minmax({source_of(mode, first, size), source_of(mode, last, size),
                     source_of(mode, std::clamp<int64_t>(0, first, last), size),
                     source_of(mode, std::clamp(size - 1, first, last), size)});
    box = box.with(axis, low, high + 1);
  }
  return box;
}

void Pad::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const Shape& shape = inputs[0].shape();
  Shape index = Shape::filled(shape.rank(), 0);
  for (int64_t i = 0; i < outputs[0].size(); ++i, advance(index, outputs[0].shape())) {
    int64_t offset = 0;
    bool inside = true;
    for (int axis = 0; axis < shape.rank() && inside; ++axis) {
      const int64_t source = source_of(mode, index[axis] - before[axis], shape[axis]);
      inside = source >= 0 && source < shape[axis];
      offset = offset * shape[axis] + source;
    }
    outputs[0].set(i, inside ? inputs[0].get(offset) : value);
  }
}

}  // namespace pippin::ops
