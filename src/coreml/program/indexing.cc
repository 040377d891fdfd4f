#include <cmath>
#include "coreml/program/call.h"
#include "ops/build_boxes.h"
#include "ops/build_indexing.h"

namespace pippin::coreml::program {
namespace {

using namespace ops;

// With `validate_indices`, the extremes are a decision, and one out of range ends the prediction.
// `sizes` broadcast against the indices.
ValueId indices_of(Call& c, const Ints& sizes) {
  const ValueId indices = c.tensor("indices");
  if (!c.flag("validate_indices") || c.b.shape(indices).elements() == 0) return indices;
  const ValueId limits = sub(c.b, integers(c.b, sizes), 1.0);
  const ValueId outside = call(c.b, ops::Function::not_equal,
                               {indices, call(c.b, ops::Function::clip, {indices, 0.0, limits})});
  const double guess = 0;
  const ValueId any = reduce(c.b, Reduce::Kind::max, reshape(c.b, outside, {-1}), {0}, true);
  require(c.b.decide(any, {&guess, 1}).get(0) == 0,
          "an index is out of range; expected from 0 to below {}", fmt::join(sizes, ", "));
  return indices;
}

ValueId axis_indices(Call& c, std::string_view data) {
  return indices_of(c, {c.shape(data)[axis_of(c.integer("axis", 0), c.rank(data))]});
}

ValueId coordinates(Call& c, std::string_view data) {
  const Shape shape = c.shape(data);
  const int64_t first = c.integer("batch_dims", 0);
  const auto [begin, count] =
      Range{first, first + c.shape("indices")[axis_of(-1, c.rank("indices"))]}.resolve(
          shape.rank());
  return indices_of(c, {shape.begin() + begin, shape.begin() + begin + count});
}

Scatter::Mode mode_of(Call& c) {
  return static_cast<Scatter::Mode>(
      c.choice("mode", {"update", "add", "sub", "mul", "div", "max", "min"}, 1));
}

ValueId scatter_slices(Call& c) {
  ValueId indices = axis_indices(c, "data");
  // Since iOS 17 a negative index is out of range.
  if (c.lowering.version >= 17) {
    const ValueId negative = call(c.b, ops::Function::less, {indices, 0.0});
    indices =
        call(c.b, ops::Function::select, {negative, double{INT32_MAX}, indices}, DType::int32);
  }
  return scatter(c.b, mode_of(c), c.tensor("data"), indices, c.tensor("updates"),
                 c.integer("axis", 0));
}

Values top_k(Call& c) {
  const int64_t axis = c.integer("axis", -1);
  const int64_t k = c.integer("k", 1);
  const ValueId indices = argsort(c.b, c.tensor(), axis, !c.flag("ascending"),
                                  k == -1 ? std::nullopt : std::optional(k));
  return {gather_along_axis(c.b, c.tensor(), indices, axis), indices};
}

Values suppression(Call& c) {
  // Since iOS 17 the boxes lie along the last axis.
  const auto turned = [&](ValueId x) {
    return c.lowering.version >= 17 ? move_axis(c.b, x, -1, -2) : x;
  };
  const Survivors kept = non_maximum_suppression(
      c.b, {turned(c.tensor("boxes")), turned(c.tensor("scores")), c.operand("iou_threshold"),
            c.operand("score_threshold", -HUGE_VAL), c.integer("max_boxes"),
            c.flag("per_class_suppression")});
  return {turned(kept.boxes), turned(kept.scores), kept.indices, kept.count};
}

}  // namespace

std::vector<Rule> indexing_rules() {
  return {
      {"gather",
       [](Call& c) {
         return gather(c.b, c.tensor(), axis_indices(c, "x"), c.integer("axis", 0),
                       c.integer("batch_dims", 0));
       }},
      {"gather_along_axis",
       [](Call& c) {
         return gather_along_axis(c.b, c.tensor(), axis_indices(c, "x"), c.integer("axis", 0));
       }},
      {"gather_nd",
       [](Call& c) {
         return gather_nd(c.b, c.tensor(), coordinates(c, "x"), c.integer("batch_dims", 0));
       }},
      {"scatter", scatter_slices},
      {"scatter_along_axis",
       [](Call& c) {
         return scatter_along_axis(c.b, mode_of(c), c.tensor("data"), axis_indices(c, "data"),
                                   c.tensor("updates"), c.integer("axis", 0));
       }},
      {"scatter_nd",
       [](Call& c) {
         return scatter_nd(c.b, mode_of(c), c.tensor("data"), coordinates(c, "data"),
                           c.tensor("updates"));
       }},

      {"argsort",
       [](Call& c) {
         return argsort(c.b, c.tensor(), c.integer("axis", -1), !c.flag("ascending"));
       }},
      {"band_part",
       [](Call& c) {
         return band_part(c.b, c.tensor(), c.integer("lower", -1), c.integer("upper", -1));
       }},
      {"cumsum",
       [](Call& c) {
         return cumsum(c.b, c.tensor(), c.integer("axis", 0), c.flag("exclusive"),
                       c.flag("reverse"));
       }},
      {"non_maximum_suppression", suppression},
      {"non_zero", [](Call& c) { return non_zero(c.b, c.tensor()); }},
      {"one_hot",
       [](Call& c) {
         return one_hot(c.b, c.tensor("indices"), c.integer("one_hot_vector_size"),
                        c.integer("axis", -1), c.operand("on_value", 1), c.operand("off_value", 0),
                        c.dtype());
       }},
      {"reverse_sequence",
       [](Call& c) {
         return reverse_sequence(c.b, c.tensor(), c.tensor("lengths"), c.integer("seq_axis", 0),
                                 c.integer("batch_axis", 0));
       }},
      {"sliding_windows",
       [](Call& c) {
         return sliding_windows(c.b, c.tensor(), c.integer("axis"), c.integer("size"),
                                c.integer("stride", 1));
       }},
      {"topk", top_k},
  };
}

}  // namespace pippin::coreml::program
