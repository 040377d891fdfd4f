#include "coreml/program/call.h"
#include "coreml/program/patch.h"

namespace pippin::coreml::program {
namespace {

using namespace ops;

// Ends of a slice at each of the bucket's probes; without a bucket they are all alike.
Bucket::Samples samples_of(Call& c, std::string_view name, double guess) {
  const ValueId id = c.tensor(name);
  if (c.lowering.bucket && !c.b.is_constant(id)) return c.lowering.bucket->sample(c.b, id);
  Bucket::Samples samples;
  samples.fill(c.ints(name, {}, guess));
  return samples;
}

Ints per_axis(Call& c, std::string_view name, int64_t otherwise) {
  Ints values = c.ints(name, Ints(c.rank(), otherwise));
  require(std::ssize(values) == c.rank(), "'{}' has {} values for the shape {}", name,
          values.size(), c.shape());
  return values;
}

struct Selection {
  std::vector<Cut> cuts;
  Axes padded;
};

// The cuts that `range_at(axis, begin, end, size)` selects, where `end` names the second argument.
Selection select(Call& c, std::string_view end,
                 FunctionRef<Range(int, int64_t, int64_t, int64_t)> range_at) {
  const Shape shape = c.shape();
  const Bucket::Samples begins = samples_of(c, "begin", 0);
  const Bucket::Samples ends = samples_of(c, end, end == "size" ? -1 : INT32_MAX);
  require(std::ssize(begins[0]) == shape.rank() && std::ssize(ends[0]) == shape.rank(),
          "expected one 'begin' and one '{}' for each axis of {}", end, shape);
  const std::optional<Bucket>& bucket = c.lowering.bucket;
  Selection selection;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    Bucket::Samples found;
    Cut cut;
    for (size_t probe = 0; probe < (bucket ? found.size() : 1); ++probe) {
      const int64_t size =
          shape[axis] - (bucket && c.value("x").padded[axis] ? bucket->probes[probe] : 0);
      const Range range = range_at(axis, begins[probe][axis], ends[probe][axis], size);
      const auto [first, count] = range.resolve(size);
      found[probe] = {first, count};
      if (probe == 0) cut = {first, count > 1 ? range.step : 1, count};
    }
    if (bucket && bucket->shrinks(found, 0))
      cut.shift = call(c.b, ops::Function::neg, {bucket->slack});
    selection.padded[axis] = bucket && bucket->shrinks(found, 1);
    selection.cuts.push_back(cut);
  }
  return selection;
}

// A block of known sizes whose place depends on data needs no decision.
std::optional<Selection> moving_block(Call& c, const Ints& sizes) {
  const ValueId begin = c.tensor("begin");
  const Shape shape = c.shape();
  if (c.b.is_constant(begin) || c.lowering.bucket || c.b.shape(begin) != Shape{shape.rank()} ||
      std::ssize(sizes) != shape.rank())
    return {};
  const Ints masks = per_axis(c, "begin_mask", 0);
  const Ints strides = per_axis(c, "stride", 1);
  const std::vector<ValueId>& elements = c.value("begin").elements;
  Selection selection;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (strides[axis] != 1 || sizes[axis] < 0 || sizes[axis] > shape[axis]) return {};
    Cut& cut = selection.cuts.emplace_back(Cut{0, 1, sizes[axis]});
    if (masks[axis] != 0 || sizes[axis] == shape[axis]) continue;
    ValueId first =
        elements.empty() ? reshape(c.b, slice(c.b, begin, 0, axis, axis + 1), {}) : elements[axis];
    const ValueId from_end = add(c.b, first, static_cast<double>(shape[axis]));
    first = call(c.b, ops::Function::select,
                 {call(c.b, ops::Function::less, {first, 0.0}), from_end, first}, DType::int32);
    if (!c.b.is_constant(first)) {
      cut.shift = first;
      continue;
    }
    cut.begin = static_cast<int64_t>(c.b.decide(first, {}).get(0));
    if (cut.begin < 0 || cut.begin + cut.size > shape[axis]) return {};
  }
  return selection;
}

Ints squeezed_axes(Call& c) {
  const Ints mask = per_axis(c, "squeeze_mask", 0);
  Ints axes;
  for (int axis = 0; axis < std::ssize(mask); ++axis) {
    if (mask[axis] != 0) axes.push_back(axis);
  }
  return axes;
}

// `block` is the shape of the slice once squeezed, if it is known.
Selection select_by_index(Call& c, const std::optional<Shape>& block) {
  if (block) {
    Ints sizes(block->begin(), block->end());
    for (const int64_t axis : squeezed_axes(c))
      sizes.insert(sizes.begin() + std::min(axis, std::ssize(sizes)), 1);
    if (std::optional<Selection> moving = moving_block(c, sizes)) return *moving;
  }
  const Ints strides = per_axis(c, "stride", 1);
  const Ints begin_mask = per_axis(c, "begin_mask", 0);
  const Ints end_mask = per_axis(c, "end_mask", 0);
  const Ints squeeze_mask = per_axis(c, "squeeze_mask", 0);
  return select(c, "end", [&](int axis, int64_t begin, int64_t end, int64_t size) -> Range {
    if (squeeze_mask[axis] != 0) {
      if (begin_mask[axis] != 0) begin = 0;
      require(begin >= -size && begin < size, "index {} is outside an axis of {}", begin, size);
      return {begin, begin == -1 ? size : begin + 1};
    }
    Range range{begin, end, strides[axis]};
    if (begin_mask[axis] != 0) range.begin.reset();
    if (end_mask[axis] != 0) range.end.reset();
    return range;
  });
}

Values sliced(Call& c, const Selection& selection, const Ints& squeezed) {
  const Value& x = c.value("x");
  Value result =
      squeeze(c.b, cut_out(c.b, x.read_as ? x : Value(c.tensor()), selection.cuts), squeezed);
  for (int axis = 0, kept = 0; axis < std::ssize(selection.cuts); ++axis) {
    if (std::ranges::count(squeezed, axis) == 0) result.padded[kept++] = selection.padded[axis];
  }
  return {result};
}

Values slice_by_index(Call& c) {
  const bool fixed = !c.operation.outputs.empty() && c.operation.outputs[0].has_fixed_shape();
  return sliced(c, select_by_index(c, fixed ? c.operation.outputs[0].shape : std::nullopt),
                squeezed_axes(c));
}

Values slice_by_size(Call& c) {
  if (c.b.is_constant(c.tensor("size"))) {
    if (const std::optional<Selection> moving = moving_block(c, c.ints("size")))
      return sliced(c, *moving, {});
  }
  return sliced(c,
                select(c, "size",
                       [](int, int64_t begin, int64_t count, int64_t size) -> Range {
                         if (begin < 0) begin += size;
                         return {begin, count < 0 ? size : begin + count};
                       }),
                {});
}

Values slice_update(Call& c) {
  const Selection selection = select_by_index(c, c.shape("update"));
  fit_if(selection.padded.none() && c.value("x").padded.none() && c.value("update").padded.none());
  Shape sizes;
  for (const Cut& cut : selection.cuts) sizes.push_back(cut.size);
  require(sizes.elements() == c.shape("update").elements(),
          "an update of shape {} doesn't fit a slice of shape {}", c.shape("update"), sizes);
  Value result = c.value("x").read_as ? c.value("x") : Value(c.tensor());
  if (sizes.elements() > 0)
    result.patches.push_back({reshape(c.b, c.tensor("update"), sizes), selection.cuts});
  return {result.read_as ? result : Value(apply_patches(c.b, result))};
}

}  // namespace

std::vector<Rule> slicing_rules() {
  return {{"slice_by_index", slice_by_index},
          {"slice_by_size", slice_by_size},
          {"slice_update", slice_update}};
}

}  // namespace pippin::coreml::program
