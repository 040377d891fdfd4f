#include "coreml/program/patch.h"

#include "ops/build_indexing.h"

namespace pippin::coreml::program {
namespace {

using namespace ops;

bool is_plain(const Cut& cut) { return cut.step == 1 && !cut.shift; }

ValueId positions(Builder& b, const Cut& cut) {
  const ValueId fixed = add(b, mul(b, iota(b, cut.size), static_cast<double>(cut.step)),
                            static_cast<double>(cut.begin));
  return cut.shift ? add(b, fixed, *cut.shift) : fixed;
}

ValueId take(Builder& b, ValueId x, const std::vector<Cut>& cuts) {
  std::vector<Range> ranges(cuts.size());
  for (size_t axis = 0; axis < cuts.size(); ++axis) {
    const Cut& cut = cuts[axis];
    if (cut.shift) continue;
    const int64_t end = cut.begin + cut.size * cut.step;
    ranges[axis] = {cut.begin, end < 0 ? std::nullopt : std::optional(end), cut.step};
    if (cut.size == 0) ranges[axis] = {0, 0};
  }
  x = slice(b, x, ranges);
  for (int axis = 0; axis < std::ssize(cuts); ++axis) {
    if (cuts[axis].shift) x = gather(b, x, positions(b, cuts[axis]), axis);
  }
  return x;
}

// Narrows `x` to the patch one axis at a time, plain cuts first, and puts the result back.
ValueId apply(Builder& b, ValueId x, Patch patch) {
  const Shape shape = b.shape(x);
  int axis = -1;
  for (int i = shape.rank() - 1; i >= 0; --i) {
    const Cut& cut = patch.cuts[i];
    if (is_plain(cut) ? cut.size != shape[i] : axis < 0) axis = i;
  }
  if (axis < 0) return cast(b, patch.block, b.type(x).dtype);
  const Cut cut = patch.cuts[axis];
  patch.cuts[axis] = {0, 1, cut.size};
  if (is_plain(cut)) {
    const auto parts = split(b, x, axis, {cut.begin, cut.size, shape[axis] - cut.begin - cut.size});
    return concat(b, {parts[0], apply(b, parts[1], patch), parts[2]}, axis);
  }
  const ValueId places = positions(b, cut);
  return scatter(b, Scatter::Mode::update, x, places, apply(b, gather(b, x, places, axis), patch),
                 axis);
}

// The patch as seen from inside `cuts`, or nothing if it misses them.
std::optional<Patch> restricted(Builder& b, Patch patch, const std::vector<Cut>& cuts) {
  std::vector<Range> kept(cuts.size());
  for (size_t axis = 0; axis < cuts.size(); ++axis) {
    Cut& cut = patch.cuts[axis];
    if (cut.shift) continue;
    const int64_t begin = std::max(cut.begin, cuts[axis].begin);
    const int64_t end = std::min(cut.begin + cut.size, cuts[axis].begin + cuts[axis].size);
    if (end <= begin) return {};
    kept[axis] = {begin - cut.begin, end - cut.begin};
    cut = {begin - cuts[axis].begin, 1, end - begin};
  }
  patch.block = slice(b, patch.block, kept);
  return patch;
}

bool can_restrict(const Patch& patch, const std::vector<Cut>& cuts) {
  return std::ranges::equal(patch.cuts, cuts, [](const Cut& written, const Cut& read) {
    return written.step == 1 && is_plain(read) && (!written.shift || read.begin == 0);
  });
}

}  // namespace

ValueId apply_patches(Builder& b, const Value& value) {
  ValueId x = value.read_as ? cast(b, value.id, *value.read_as) : value.id;
  for (const Patch& patch : value.patches) x = apply(b, x, patch);
  return x;
}

ValueId cut_out(Builder& b, const Value& value, const std::vector<Cut>& cuts) {
  if (!std::ranges::all_of(value.patches,
                           [&](const Patch& patch) { return can_restrict(patch, cuts); })) {
    return take(b, apply_patches(b, value), cuts);
  }
  ValueId x = take(b, value.id, cuts);
  if (value.read_as) x = cast(b, x, *value.read_as);
  for (const Patch& patch : value.patches) {
    if (const std::optional<Patch> part = restricted(b, patch, cuts)) x = apply(b, x, *part);
  }
  return x;
}

void write_back(Builder& b, const std::string& name, const Value& after) {
  using Role = graph::Port::Role;
  const auto port = std::ranges::find(b.graph().inputs, name, &graph::Port::name);
  const bool in_blocks =
      after.id == port->value && std::ranges::all_of(after.patches, [](const Patch& patch) {
        return std::ranges::all_of(patch.cuts, [](const Cut& cut) { return cut.step == 1; });
      });
  if (!in_blocks) {
    b.output(name, apply_patches(b, after), Role::state);
    return;
  }
  for (const Patch& patch : after.patches) {
    std::vector<ValueId> corner;
    corner.reserve(patch.cuts.size());
    for (const Cut& cut : patch.cuts) corner.push_back(positions(b, {cut.begin, 1, 1, cut.shift}));
    b.output(name, patch.block, Role::state);
    b.output(name, concat(b, corner, 0), Role::offset);
  }
}

}  // namespace pippin::coreml::program
