#include "ops/build_boxes.h"

#include "ops/build_indexing.h"
#include "ops/rules.h"
#include "ops/suppress.h"

namespace pippin::ops {
namespace {

// Brings a position from outside an axis back into it. Constant borders are masked tap by tap.
ValueId folded_in(Builder& b, ValueId position, int64_t size, Border::Mode mode) {
  const auto last = static_cast<double>(size - 1);
  if (mode == Border::Mode::constant) return call(b, Function::clip, {position, -2.0, last + 2});
  const double margin = mode == Border::Mode::symmetric ? 0.5 : 0;
  if (mode != Border::Mode::replicate && size > 1) {
    const double span = last + 2 * margin;
    const ValueId phase = call(b, Function::mod, {add(b, position, margin), 2 * span});
    position = sub(b, span - margin, call(b, Function::abs, {sub(b, phase, span)}));
  }
  return call(b, Function::clip, {position, 0.0, last});
}

struct Tap {
  ValueId index;
  ValueId inside;
};

Tap tap_at(Builder& b, ValueId whole, int64_t size) {
  const ValueId nearest = call(b, Function::clip, {whole, 0.0, static_cast<double>(size - 1)});
  return {cast(b, nearest, DType::int32), call(b, Function::equal, {nearest, whole})};
}

// Samples x (N, C, H, W) at positions that broadcast to (P, ...), where P is N or 1. With
// `pictures`, P is free and each of the P takes the picture that this (P, 1, ...) names. Gives (N,
// C, ...), or with `pictures` (C, P, ...).
ValueId sample_at(Builder& b, ValueId x, ValueId rows, ValueId columns,
                  std::optional<ValueId> pictures, bool linear, const Border& border) {
  expect_rank(b.type(x), 4);
  const Shape shape = b.shape(x);
  const int64_t area = shape[2] * shape[3];
  require(area > 0 && area * shape[0] <= INT32_MAX, "can't sample the shape {}", shape);
  const ValueId flat = pictures ? reshape(b, move_axis(b, x, 1, 0), {shape[1], shape[0] * area})
                                : reshape(b, x, {shape[0], shape[1], area});
  const auto pixel = [&](ValueId row, ValueId column) {
    const Tap down = tap_at(b, row, shape[2]);
    const Tap across = tap_at(b, column, shape[3]);
    ValueId index = add(b, mul(b, down.index, static_cast<double>(shape[3])), across.index);
    if (pictures) index = add(b, index, mul(b, *pictures, static_cast<double>(area)));
    const bool shared = b.shape(index)[0] == 1;
    const ValueId values =
        pictures ? gather(b, flat, index, 1)
                 : gather(b, flat, shared ? squeeze(b, index, {0}) : index, 2, shared ? 0 : 1);
    if (border.mode != Border::Mode::constant) return values;
    const ValueId inside = expand_dims(b, mul(b, down.inside, across.inside), {pictures ? 0 : 1});
    return call(b, Function::select, {inside, values, border.value});
  };
  const auto folded = [&](ValueId position, int64_t size) {
    position = cast(b, position, DType::float32);
    return folded_in(b, linear ? position : call(b, Function::round, {position}), size,
                     border.mode);
  };
  rows = folded(rows, shape[2]);
  columns = folded(columns, shape[3]);
  if (!linear) return pixel(rows, columns);
  const auto blend = [&](ValueId position, FunctionRef<ValueId(ValueId)> at) {
    const ValueId first = call(b, Function::floor, {position});
    const ValueId weight = expand_dims(b, sub(b, position, first), {pictures ? 0 : 1});
    const ValueId low = at(first);
    return call(b, Function::mul_add, {sub(b, at(add(b, first, 1.0)), low), weight, low},
                b.type(x).dtype);
  };
  return blend(rows, [&](ValueId row) {
    return blend(columns, [&](ValueId column) { return pixel(row, column); });
  });
}

// The (R, count) positions along one axis of boxes that run from `begin` to `end` (R, 1).
ValueId grid_between(Builder& b, ValueId begin, ValueId end, int64_t count, Crops::Grid grid) {
  using Grid = Crops::Grid;
  const auto n = static_cast<double>(count);
  const ValueId steps = cast(b, iota(b, count), DType::float32);
  const ValueId length = sub(b, end, begin);
  const ValueId pixels = add(b, length, 1.0);
  const ValueId centres = div(b, add(b, steps, 0.5), n);
  if (grid == Grid::asymmetric)
    return call(b, Function::mul_add, {div(b, steps, n), pixels, begin});
  if (grid == Grid::offset_corners)
    return call(b, Function::mul_add, {centres, call(b, Function::max, {length, 1.0}), begin});
  if (grid == Grid::unalign_corners)
    return call(b, Function::mul_add, {centres, pixels, sub(b, begin, 0.5)});
  if (grid == Grid::align_corners && count == 1)
    return call(b, Function::mul_add, {centres, length, begin});
  return call(b, Function::mul_add, {div(b, steps, std::max(n - 1, 1.0)), length, begin});
}

}  // namespace

Survivors non_maximum_suppression(Builder& b, const Suppression& layer) {
  expect_rank(b.type(layer.boxes), 3);
  expect_rank(b.type(layer.scores), 3);
  const ValueId best = reduce(b, Reduce::Kind::max, layer.scores, {2}, false);
  const ValueId order = argsort(b, best, 1, true);
  const auto sorted = [&](ValueId x) { return gather(b, x, order, 1, 1); };

  const std::vector<ValueId> boxes =
      split(b, cast(b, sorted(layer.boxes), DType::float32), 2, {2, 2});
  // A box of negative size overlaps nothing, as in torchvision.
  const ValueId half = mul(b, call(b, Function::relu, {boxes[1]}), 0.5);
  const ValueId corners = concat(b, {sub(b, boxes[0], half), add(b, boxes[0], half)}, 2);
  const ValueId eligible =
      call(b, Function::max,
           {call(b, Function::less_equal, {layer.score_threshold, sorted(best)}),
            call(b, Function::equal, {iota(b, b.shape(best)[1]), 0.0})});
  const Operand classes =
      layer.per_class ? Operand(sorted(reduce(b, Reduce::Kind::argmax, layer.scores, {2}, false)))
                      : 0.0;
  Suppress op;
  op.count = layer.max_boxes;
  const ValueId kept = b.add(
      op, {move_axis(b, corners, 2, 1),
           call(b, Function::select, {eligible, classes, -1.0}, DType::int32),
           reshape(b, call(b, Function::add, {layer.iou_threshold, 0.0}, DType::float32), {1})});

  const ValueId present = call(b, Function::less_equal, {0.0, kept}, DType::int32);
  const ValueId indices = call(b, Function::select, {present, gather(b, order, kept, 1, 1), -1.0});
  const auto surviving = [&](ValueId x) {
    return call(b, Function::select,
                {expand_dims(b, present, {2}), gather(b, x, indices, 1, 1), 0.0});
  };
  return {surviving(layer.boxes), surviving(layer.scores), indices,
          reduce(b, Reduce::Kind::sum, present, {1}, false)};
}

ValueId sample(Builder& b, ValueId x, ValueId rows, ValueId columns, bool linear,
               const Border& border) {
  expect_rank(b.type(rows), 3);
  expect_rank(b.type(columns), 3);
  return sample_at(b, x, rows, columns, {}, linear, border);
}

ValueId crop_resize(Builder& b, ValueId x, const Crops& crops) {
  using Format = Crops::Format;
  expect_rank(b.type(x), 4);
  expect_rank(b.type(crops.boxes), 2);
  const Shape shape = b.shape(x);
  const int64_t count = b.shape(crops.boxes)[0];
  const std::vector<ValueId> box =
      split(b, mul(b, cast(b, crops.boxes, DType::float32), crops.spatial_scale), 1, {1, 1, 1, 1});
  const bool x_first = crops.format == Format::corners_xy || crops.format == Format::center_xy;
  const ValueId pictures =
      crops.batch_indices
          ? reshape(b, cast(b, *crops.batch_indices, DType::int32), {count, 1, 1, 1})
          : reshape(b, iota(b, shape[0]), {1, shape[0], 1, 1});
  std::array<ValueId, 2> positions{};
  std::array<ValueId, 2> inside{};
  for (int axis = 0; axis < 2; ++axis) {
    const auto last = static_cast<double>(shape[axis + 2] - 1);
    const int first = x_first ? 1 - axis : axis;
    ValueId begin = mul(b, box[first], crops.normalized ? last : 1);
    ValueId end = mul(b, box[first + 2], crops.normalized ? last : 1);
    if (crops.format == Format::center_yx || crops.format == Format::center_xy) {
      begin = call(b, Function::mul_add, {end, -0.5, begin});
      end = add(b, begin, end);
    }
    ValueId grid = grid_between(b, begin, end, crops.size[axis], crops.grid);
    grid = call(b, Function::clip,
                {grid, call(b, Function::min, {begin, end}), call(b, Function::max, {begin, end})});
    positions[axis] = expand_dims(b, grid, {1, 3 - axis});
    // The margin keeps rounding from pushing the last sample out.
    inside[axis] =
        call(b, Function::equal,
             {positions[axis], call(b, Function::clip, {positions[axis], -1e-3, last + 1e-3})});
  }
  const ValueId samples = sample_at(b, x, positions[0], positions[1], pictures, true, {});
  return move_axis(
      b, call(b, Function::select, {mul(b, inside[0], inside[1]), samples, crops.outside}), 0, 2);
}

}  // namespace pippin::ops
