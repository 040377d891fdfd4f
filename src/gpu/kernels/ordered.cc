// The primitives whose results depend on the order of the elements along an axis.

#include <bit>

#include "base/arithmetic.h"
#include "gpu/kernels/rules.h"
#include "ops/scatter.h"
#include "ops/sort.h"
#include "ops/suppress.h"

namespace pippin::gpu {
namespace {

using ops::Function;

Scalar read_one(Access& access, ValueId value, const Point& point) {
  return access.code.let(
      access.read(value, {broadcast_point(point, access.graph.shape(value))})[0]);
}

// The time of a thread that takes `steps` dependent trips to memory.
double serial_seconds(const Target& target, int64_t steps) {
  return static_cast<double>(steps) * 100 / target.clock;
}

// One pass of a merge sort of positions: runs of `width` become runs of `width * fan`. Each element
// finds its own place, as the number of elements before it in each of the runs.
Kernel merge_runs(Generator& generator, const Group& group, int64_t width, int64_t fan,
                  const std::optional<Array>& from, const std::optional<Array>& to) {
  const auto& op = *group.head->as<ops::Sort>();
  const ValueId x = group.head->inputs[0];
  const Shape& shape = generator.graph().shape(x);
  const int64_t size = shape[1];
  const auto body = [&](Access& access, const Index& item) {
    Code& code = access.code;
    const Point point = unflatten(item, shape);
    const auto at = [&](const Index& position) { return Point{point[0], position, point[2]}; };
    const auto origin = [&](const Index& position) {
      if (!from) return position;
      const Scalar stored = code.load(*from, {offset_of(at(position), dense_strides(shape))})[0];
      return Index(fmt::format("(idx){}", stored.text), 0, size - 1);
    };
    const Index mine = origin(point[1]);
    const Scalar key = read_one(access, x, at(mine));
    const Index begin = point[1] / (width * fan) * (width * fan);
    code.line("idx place = {};", begin.text());
    code.repeat(fan, 1, [&](const Index& run) {
      const Index first = code.let(clamp(begin + run * width, 0, size));
      code.line("idx low = {0}, high = MIN({0} + {1}, {2});", first.text(), width, size);
      code.loop("low < high", [&] {
        const Index middle(code.let("idx", "low + (high - low) / 2"), 0, size - 1);
        const Index theirs = origin(middle);
        const Scalar other = read_one(access, x, at(theirs));
        code.line(
            "if ({0} == {1} || ({0} != {0} && {1} != {1}) ? {2} < {3} : {0} < {1} || {1} != {1}) "
            "low = {4} + 1; else high = {4};",
            (op.descending ? key : other).text, (op.descending ? other : key).text, theirs.text(),
            mine.text(), middle.text());
      });
      code.line("place += low - {};", first.text());
    });
    const Index place("place", 0, size - 1);
    const Lanes value{{fmt::format("(int)({})", mine.text()), true}};
    if (to) {
      code.store(*to, {offset_of(at(place), dense_strides(shape))}, value, {true});
    } else {
      access.write(group, {at(place)}, value, {less(place, op.count)});
    }
  };
  const int64_t trips = fan * static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(width)));
  return for_each_item(generator, "sort", shape.elements(),
                       serial_seconds(generator.target(), trips), body);
}

}  // namespace

// A group of threads takes one column. Each sums its stretch, and goes over it again.
Kernels generate_scan(Generator& generator, const Group& group) {
  const ValueId x = group.head->inputs[0];
  const graph::Type& type = generator.graph().type(x);
  const Shape& shape = type.shape;
  const int64_t columns = shape[0] * shape[2];
  const Target& target = generator.target();
  const Scalar zero = literal(0, is_integer(type.dtype));
  const int threads = 128;
  const bool alone = shape[1] <= 2 * threads || columns >= int64_t{threads} * target.units;
  const int64_t stretch = alone ? shape[1] : ceil_div(shape[1], threads);
  const auto add_up = [&](Access& access, const Index& column, const Index& first,
                          const Scalar& sum, bool writes) {
    access.code.repeat(stretch, 1, [&](const Index& step) {
      access.code.when(less(first + step, shape[1]), [&] {
        const Point point{column / shape[2], first + step, column % shape[2]};
        access.code.line("{} += {};", sum.text, read_one(access, x, point).text);
        if (writes) access.write(group, {point}, {sum}, {true});
      });
    });
  };
  const double seconds = serial_seconds(target, stretch);
  if (alone) {
    return {for_each_item(generator, "scan", columns, seconds, [&](Access& access, const Index& i) {
      add_up(access, i, 0, access.code.variable(zero), true);
    })};
  }
  Code code(target, columns, threads);
  Access access(generator, code);
  code.use_shared(threads * sizeof(float));
  code.await_inputs();
  const Scalar own = code.variable(zero);
  const Scalar before = code.variable(zero);
  const std::string sums = fmt::format("((LOCAL {}*)shared)", zero.integer ? "int" : "float");
  add_up(access, code.group(), code.thread() * stretch, own, false);
  code.line("{}[thread] = {};", sums, own.text);
  code.line("BARRIER();");
  code.line("for (idx i = 0; i < thread; ++i) {} += {}[i];", before.text, sums);
  add_up(access, code.group(), code.thread() * stretch, before, true);
  return {code.finish("scan", 2 * seconds)};
}

Kernels generate_sort(Generator& generator, const Group& group) {
  const Shape& shape = generator.graph().shape(group.head->inputs[0]);
  Kernels kernels;
  std::optional<Array> from;
  for (int64_t width = 1; kernels.empty() || width < shape[1];) {
    const int64_t fan = std::min<int64_t>(width == 1 ? 128 : 16, ceil_div(shape[1], width));
    std::optional<Array> to;
    if (width * fan < shape[1]) to = generator.scratch(DType::int32, shape.elements());
    kernels.push_back(merge_runs(generator, group, width, fan, from, to));
    from = to;
    width *= fan;
  }
  return kernels;
}

// Each position has one thread that applies all its updates in order, so no atomics are needed.
Kernels generate_scatter(Generator& generator, const Group& group) {
  const Node& node = *group.head;
  const Shape& shape = generator.graph().shape(node.inputs[0]);
  const int64_t updates = generator.graph().shape(node.inputs[2])[1];
  const Kernel copy =
      for_each_item(generator, "copy", shape.elements(), 0, [&](Access& access, const Index& item) {
        const Point point = unflatten(item, shape);
        access.write(group, {point}, {read_one(access, node.inputs[0], point)}, {true});
      });
  if (updates == 0) return {copy};

  const int64_t owners = std::clamp<int64_t>(
      std::min(updates, int64_t{256} * generator.target().units / (shape[0] * shape[2])), 1,
      shape[1]);
  const auto body = [&](Access& access, const Index& item) {
    Code& code = access.code;
    const Point owner = unflatten(item, {shape[0], owners, shape[2]});
    code.repeat(updates, 1, [&](const Index& update) {
      const Point source{owner[0], update, owner[2]};
      const std::string position =
          code.let("idx", fmt::format("{0} < 0 ? {0} + {1} : {0}",
                                      read_one(access, node.inputs[1], source).text, shape[1]));
      const Condition owned(fmt::format("{0} >= 0 && {0} < {1} && MOD({0}, {2}) == {3}", position,
                                        shape[1], owners, owner[1].text()));
      code.when(owned, [&] {
        const Point target{owner[0], Index(position, 0, shape[1] - 1), owner[2]};
        Scalar value = read_one(access, node.inputs[2], source);
        constexpr std::array kFunctions{Function::add, Function::sub, Function::mul,
                                        Function::div, Function::max, Function::min};
        if (const auto mode = static_cast<size_t>(node.as<ops::Scatter>()->mode); mode > 0) {
          value =
              code.call(kFunctions[mode - 1], {read_one(access, node.outputs[0], target), value});
        }
        access.write(group, {target}, {value}, {true});
      });
    });
  };
  return {copy, for_each_item(generator, "scatter", shape[0] * owners * shape[2],
                              serial_seconds(generator.target(), updates), body)};
}

// A group of threads takes one batch. In each round it keeps the first box left, and strikes out
// those that overlap it.
Kernels generate_suppress(Generator& generator, const Group& group) {
  const Node& node = *group.head;
  const int64_t count = node.as<ops::Suppress>()->count;
  const Shape& shape = generator.graph().shape(node.inputs[1]);
  const int64_t size = shape[1];
  const int threads = 128;
  Code code(generator.target(), shape[0], threads);
  Access access(generator, code);
  const Index batch = code.group();
  const Array classes = generator.scratch(DType::int32, shape.elements());
  const auto class_of = [&](const Index& box) {
    return "*" + code.address(classes, batch * size + box);
  };
  const auto for_each_box = [&](FunctionRef<void(const Index&)> body) {
    code.repeat(ceil_div(size, threads), 1, [&](const Index& turn) {
      const Index box = turn * threads + code.thread();
      code.when(less(box, size), [&] { body(box); });
    });
  };
  const auto shared_area = [&](const Index& a, const Index& b) {
    const auto end = [&](const Index& box, int side) {
      return read_one(access, node.inputs[0], {batch, side, box}).text;
    };
    const auto extent = [&](int axis) {
      return fmt::format("fmax(fmin({}, {}) - fmax({}, {}), 0.0f)", end(a, axis + 2),
                         end(b, axis + 2), end(a, axis), end(b, axis));
    };
    return code.let("float", extent(0) + " * " + extent(1));
  };

  code.await_inputs();
  for_each_box([&](const Index& box) {
    code.store(classes, {batch * size + box}, {read_one(access, node.inputs[1], {batch, box})},
               {true});
  });
  code.line("idx next = 0;");
  code.repeat(count, 1, [&](const Index& round) {
    code.line("BARRIER();");
    code.line("while (next < {} && {}[next] < 0) ++next;", size,
              code.address(classes, batch * size));
    const Index kept(code.let("idx", "next++"), 0, INT32_MAX);
    const Condition found = less(kept, size);
    const Scalar position{fmt::format("(int){}", kept.text()), true};
    access.write(group, {{batch, round}}, {code.select(found, position, literal(-1, true))},
                 {less(code.thread(), 1)});
    code.when(found, [&] {
      for_each_box([&](const Index& box) {
        const Condition rival(fmt::format("{} > {} && {} == {}", box.text(), kept.text(),
                                          class_of(box), class_of(kept)));
        code.when(rival, [&] {
          code.line("if ({0} > {1} * ({2} + {3} - {0})) {4} = -1;", shared_area(kept, box),
                    read_one(access, node.inputs[2], {0}).text, shared_area(kept, kept),
                    shared_area(box, box), class_of(box));
        });
      });
    });
  });
  return {code.finish("suppress",
                      serial_seconds(generator.target(), count * (8 + size / threads) + size))};
}

}  // namespace pippin::gpu
