#include <cmath>
#include "coreml/program/call.h"
#include "ops/build_indexing.h"
#include "ops/build_random.h"
#include "ops/shuffle.h"

namespace pippin::coreml::program {
namespace {

using namespace ops;

// The elements of a short vector or a scalar, each as a scalar.
void append_elements(Call& c, const Value& part, std::vector<ValueId>& elements) {
  if (!part.elements.empty()) {
    elements.insert(elements.end(), part.elements.begin(), part.elements.end());
    return;
  }
  const ValueId flat = reshape(c.b, c.lowering.tensor(part), {-1});
  for (int64_t i = 0; i < c.b.shape(flat)[0]; ++i)
    elements.push_back(reshape(c.b, slice(c.b, flat, 0, i, i + 1), {}));
}

Values joined(Call& c, ValueId id) {
  Value result = id;
  const graph::Type type = c.b.type(id);
  if (!c.b.is_constant(id) && is_integer(type.dtype) && type.shape.rank() == 1 &&
      type.shape[0] <= kMaxRank && !c.flag("interleave")) {
    for (const Value& part : c.values("values")) append_elements(c, part, result.elements);
  }
  return {result};
}

Values concatenate(Call& c) {
  std::vector<ValueId> parts = c.tensors("values");
  for (ValueId& part : parts) {
    if (c.b.shape(part).rank() == 0) part = reshape(c.b, part, {1});
  }
  return joined(c, concat(c.b, parts, c.integer("axis"), c.flag("interleave")));
}

ValueId shape_of(Call& c) {
  const Shape shape = c.shape();
  const ValueId largest = integers(c.b, {shape.begin(), shape.end()});
  const Axes padded = c.value("x").padded;
  if (padded.none()) return largest;
  Ints shrinking;
  for (int axis = 0; axis < shape.rank(); ++axis) shrinking.push_back(padded[axis] ? 1 : 0);
  return sub(c.b, largest, mul(c.b, integers(c.b, shrinking), c.lowering.bucket.value().slack));
}

ValueId reshape_to(Call& c) {
  const Shape from = c.shape();
  Shape shape = c.sizes("shape");
  // A guess of ones is made to fit any input.
  if (c.b.has_guessed() && shape.rank() > 0 && shape == Shape::filled(shape.rank(), 1))
    shape[0] = -1;
  // A zero keeps the input's size, with axes matched from the right.
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int source = axis + from.rank() - shape.rank();
    if (shape[axis] == 0 && from.elements() > 0) shape[axis] = source < 0 ? 1 : from[source];
  }
  return reshape(c.b, c.tensor(), shape);
}

ValueId reshape_like(Call& c) {
  const std::vector<ValueId> references = c.tensors("ref_tensors");
  const Ints begins = c.ints("begins");
  const Ints ends = c.ints("ends");
  const Ints end_masks = c.ints("end_masks");
  require(begins.size() == references.size() && ends.size() == references.size() &&
              end_masks.size() == references.size(),
          "expected a begin, an end and a mask for each of {} tensors", references.size());
  Ints sizes;
  for (size_t i = 0; i < references.size(); ++i) {
    const Shape shape = c.b.shape(references[i]);
    const auto [first, count] =
        Range{begins[i], end_masks[i] != 0 ? shape.rank() : ends[i]}.resolve(shape.rank());
    sizes.insert(sizes.end(), shape.begin() + first, shape.begin() + first + count);
  }
  require(sizes.size() <= kMaxRank, "the result would have {} axes", sizes.size());
  return reshape(c.b, c.tensor(), Shape(sizes));
}

ValueId squeeze_axes(Call& c) {
  // As in PyTorch, a named axis that is longer than 1 stays.
  const Shape shape = c.shape();
  const Axes named = c.has("axes") ? axes_of(c.ints("axes"), shape.rank()) : Axes().set();
  Ints axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (named[axis] && shape[axis] == 1) axes.push_back(axis);
  }
  return squeeze(c.b, c.tensor(), axes);
}

ValueId flatten(Call& c) {
  const Shape shape = c.shape();
  const int64_t axis = c.integer("axis", 1);
  const auto split = shape.begin() + (axis == shape.rank() ? axis : axis_of(axis, shape.rank()));
  return reshape(c.b, c.tensor(),
                 {Shape(std::span(shape.begin(), split)).elements(),
                  Shape(std::span(split, shape.end())).elements()});
}

ValueId reverse_axes(Call& c) {
  Ints all;
  for (int axis = 0; axis < c.rank(); ++axis) all.push_back(axis);
  return reverse(c.b, c.tensor(), c.ints("axes", all));
}

Values split_parts(Call& c) {
  const int64_t axis = c.integer("axis");
  const int64_t size = c.shape()[axis_of(axis, c.rank())];
  const auto count = std::max<int64_t>(std::ssize(c.operation.outputs), 1);
  Ints sizes = c.ints("split_sizes", Ints(count, size / count), 0);
  if (c.b.has_guessed() && sizes == Ints(count)) sizes[0] = size;
  const std::vector<ValueId> parts = split(c.b, c.tensor(), axis, sizes);
  return {parts.begin(), parts.end()};
}

// Pairs of counts for the last axes.
ValueId pad_last(Builder& b, ValueId x, const Ints& pairs, Pad::Mode mode, double value) {
  const int rank = b.shape(x).rank();
  require(pairs.size() % 2 == 0 && std::ssize(pairs) / 2 <= rank,
          "{} counts of padding don't suit {} axes", pairs.size(), rank);
  Shape before = Shape::filled(rank - static_cast<int>(pairs.size() / 2), 0);
  Shape after = before;
  for (size_t i = 0; i < pairs.size(); ++i) (i % 2 == 0 ? before : after).push_back(pairs[i]);
  return pad(b, x, before, after, mode, value);
}

ValueId pad_axes(Call& c) {
  const auto mode = static_cast<Pad::Mode>(c.choice("mode", {"constant", "reflect", "replicate"}));
  return pad_last(c.b, c.tensor(), c.ints("pad", {}, 0), mode, c.number("constant_val", 0));
}

ValueId shuffle(Call& c, std::string_view block, bool to_space, bool channel_major) {
  Shuffle op;
  op.block = c.integer(block);
  op.to_space = to_space;
  op.channel_major = channel_major;
  return c.b.add(op, {c.tensor()});
}

Ints block_of(Call& c) {
  Ints block = c.ints("block_shape");
  require(c.rank() == 4 && block.size() == 2 && std::ranges::min(block) > 0 &&
              std::ranges::max(block) <= 4096,
          "expected 4 axes and two block sizes from 1 to 4096");
  return block;
}

ValueId space_to_batch(Call& c) {
  const Ints block = block_of(c);
  ValueId x = pad_last(c.b, c.tensor(), c.ints("paddings"), Pad::Mode::constant, 0);
  const Shape in = c.b.shape(x);
  const int64_t rows = in[2] / block[0];
  const int64_t columns = in[3] / block[1];
  x = transpose(c.b, reshape(c.b, x, {in[0], in[1], rows, block[0], columns, block[1]}),
                {3, 5, 0, 1, 2, 4});
  return reshape(c.b, x, {-1, in[1], rows, columns});
}

ValueId crop(Builder& b, ValueId x, int axis, int64_t before, int64_t after) {
  return split(b, x, axis,
               {before, b.shape(x)[axis_of(axis, b.shape(x).rank())] - before - after, after})[1];
}

ValueId batch_to_space(Call& c) {
  const Ints block = block_of(c);
  const Ints crops = c.ints("crops");
  require(crops.size() == 4, "expected 4 counts to crop, got {}", crops.size());
  const Shape in = c.shape();
  ValueId x =
      transpose(c.b, reshape(c.b, c.tensor(), {block[0], block[1], -1, in[1], in[2], in[3]}),
                {2, 3, 4, 0, 5, 1});
  x = reshape(c.b, x, {-1, in[1], in[2] * block[0], in[3] * block[1]});
  return crop(c.b, crop(c.b, x, 2, crops[0], crops[1]), 3, crops[2], crops[3]);
}

ValueId crop_picture(Call& c) {
  const Ints rows = c.ints("crop_height");
  const Ints columns = c.ints("crop_width");
  require(rows.size() == 2 && columns.size() == 2, "expected two counts to crop for each axis");
  return crop(c.b, crop(c.b, c.tensor(), -2, rows[0], rows[1]), -1, columns[0], columns[1]);
}

ValueId fill(Call& c, const Shape& shape) {
  return broadcast_to(c.b, c.has("value") ? c.tensor("value") : c.b.scalar(0), shape);
}

ValueId range(Call& c) {
  require(c.shape("start").elements() == 1, "'start' has the shape {}", c.shape("start"));
  const double start = c.numbers("start", 0)[0];
  const double step = c.number("step");
  const double count = std::max(std::ceil((c.number("end") - start) / step), 0.0);
  require(count <= INT32_MAX, "a range in steps of {} has {} elements", step, count);
  const ValueId steps = cast(c.b, iota(c.b, static_cast<int64_t>(count)),
                             is_integer(c.dtype()) ? DType::int32 : DType::float32);
  return add(c.b, mul(c.b, steps, step), c.operand("start"));
}

ValueId categorical(Call& c) {
  const bool logits = c.choice("mode", {"logits", "probs"}) == 0;
  const ValueId weights = logits ? softmax(c.b, c.tensor(), -1) : c.tensor();
  return random_categorical(c.b, weights, c.integer("size", 1), c.integer("seed", -1));
}

}  // namespace

std::vector<Rule> layout_rules() {
  return {
      {"batch_to_space", batch_to_space},
      {"concat", concatenate},
      {"crop", crop_picture},
      {"depth_to_space", [](Call& c) { return shuffle(c, "block_size", true, false); }},
      {"expand_dims", [](Call& c) { return expand_dims(c.b, c.tensor(), c.ints("axes")); }},
      {"flatten2d", flatten},
      {"pad", pad_axes},
      {"pixel_shuffle", [](Call& c) { return shuffle(c, "upscale_factor", true, true); }},
      {"pixel_unshuffle", [](Call& c) { return shuffle(c, "downscale_factor", false, true); }},
      {"reshape", reshape_to},
      {"reshape_like", reshape_like},
      {"reverse", reverse_axes},
      {"shape", shape_of},
      {"space_to_batch", space_to_batch},
      {"space_to_depth", [](Call& c) { return shuffle(c, "block_size", false, false); }},
      {"split", split_parts},
      {"squeeze", squeeze_axes},
      {"stack",
       [](Call& c) { return joined(c, stack(c.b, c.tensors("values"), c.integer("axis"))); }},
      {"tile", [](Call& c) { return tile(c.b, c.tensor(), c.ints("reps")); }},
      {"transpose", [](Call& c) { return transpose(c.b, c.tensor(), c.ints("perm")); }},

      {"fill", [](Call& c) { return fill(c, c.sizes("shape")); }},
      {"fill_like", [](Call& c) { return fill(c, c.shape("ref_tensor")); }},
      {"range_1d", range},
      {"random_bernoulli",
       [](Call& c) {
         return random_bernoulli(c.b, c.sizes("shape"), c.integer("seed", -1),
                                 c.number("prob", 0.5));
       }},
      {"random_categorical", categorical},
      {"random_normal",
       [](Call& c) {
         return random_normal(c.b, c.sizes("shape"), c.integer("seed", -1), c.number("mean", 0),
                              c.number("stddev", 1));
       }},
      {"random_uniform",
       [](Call& c) {
         return random_uniform(c.b, c.sizes("shape"), c.integer("seed", -1), c.number("low", 0),
                               c.number("high", 1));
       }},
  };
}

}  // namespace pippin::coreml::program
