// A merge sort in which each element finds its own place.

#include "ops/sort.h"

#include <bit>

#include "base/arithmetic.h"
#include "gpu/kernels/rules.h"

namespace pippin::gpu {
namespace {

// Makes runs of `width` into runs of `width * fan`. An element's place is the number of elements
// before it in each of the runs, of which only as many are kept as the result has. Between passes,
// an element is its position and the bits of its key.
Kernel merge_runs(Generator& generator, const Group& group, int64_t width, int64_t fan,
                  const std::optional<Array>& from, const std::optional<Array>& to) {
  const auto& op = *group.head->as<ops::Sort>();
  const ValueId x = group.head->inputs[0];
  const Shape& shape = generator.graph().shape(x);
  const int64_t size = shape[1];
  const bool integer = is_integer(generator.graph().type(x).dtype);
  const int64_t kept = std::min(width, op.count);
  const Shape items{shape[0], size / width * kept + std::min(size % width, kept), shape[2]};
  const auto body = [&](Access& access, const Index& item) {
    Code& code = access.code;
    Point point = unflatten(item, items);
    point[1] = confine(point[1] / kept * width + point[1] % kept, size);
    const auto at = [&](const Index& position) { return Point{point[0], position, point[2]}; };
    const auto cells = [&](const Index& position) {
      const Index first = offset_of(at(position), dense_strides(shape)) * 2;
      return std::vector{first, first + 1};
    };
    const auto element = [&](const Index& position) -> Lanes {
      if (!from)
        return {{fmt::format("(int)({})", position.text()), true},
                access.read_one(x, at(position))};
      Lanes pair = code.load(*from, cells(position));
      if (!integer) pair[1] = {fmt::format("as_float({})", pair[1].text)};
      return pair;
    };
    const Lanes mine = element(point[1]);
    const Index begin = point[1] / (width * fan) * (width * fan);
    code.line("idx place = {};", (begin + point[1] % width).text());
    code.repeat(fan - 1, 1, [&](const Index& other) {
      const Index run = (point[1] / width + other + 1) % fan;
      const Index first = code.let(clamp(begin + run * width, 0, size));
      code.line("idx low = {0}, high = MIN({0} + {1}, {2});", first.text(), kept, size);
      code.loop("low < high", [&] {
        const Index middle(code.let("idx", "low + (high - low) / 2"), 0, size - 1);
        const Lanes theirs = element(middle);
        code.line(
            "if ({0} == {1} || ({0} != {0} && {1} != {1}) ? {2} < {3} : {0} < {1} || {1} != {1}) "
            "low = {4} + 1; else high = {4};",
            (op.descending ? mine : theirs)[1].text, (op.descending ? theirs : mine)[1].text,
            theirs[0].text, mine[0].text, middle.text());
      });
      code.line("place += low - {};", first.text());
    });
    const Index place("place", 0, size - 1);
    if (to) {
      const Scalar bits{integer ? mine[1].text : fmt::format("(int)as_uint({})", mine[1].text),
                        true};
      code.store(*to, cells(place), {mine[0], bits}, std::vector(2, less(place - begin, op.count)));
    } else {
      access.write(group, {at(place)}, {mine[0]}, {less(place, op.count)});
    }
  };
  const int64_t trips = fan * static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(kept)));
  const int64_t waves = ceil_div(items.elements(), int64_t{512} * generator.target().units);
  return for_each_item(generator, "sort", items.elements(),
                       generator.target().serial_seconds(trips * waves), body);
}

}  // namespace

Kernels generate_sort(Generator& generator, const Group& group) {
  const Shape& shape = generator.graph().shape(group.head->inputs[0]);
  Kernels kernels;
  std::optional<Array> from;
  for (int64_t width = 1; kernels.empty() || width < shape[1];) {
    // More passes of fewer runs take fewer comparisons, and each costs a launch.
    const int64_t fan = std::min<int64_t>(width == 1 ? 16 : 4, ceil_div(shape[1], width));
    std::optional<Array> to;
    if (width * fan < shape[1]) to = generator.scratch(DType::int32, 2 * shape.elements());
    kernels.push_back(merge_runs(generator, group, width, fan, from, to));
    from = to;
    width *= fan;
  }
  return kernels;
}

}  // namespace pippin::gpu
