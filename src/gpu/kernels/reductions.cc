// The primitives that fold some axes.

#include <cmath>
#include <utility>

#include "gpu/kernels/rows.h"
#include "gpu/kernels/rules.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

namespace pippin::gpu {
namespace {

Fold sum_fold(bool integer) { return {{literal(0, integer)}, {"{0}"}, "a0 += b0;"}; }

// Count, mean and the sum of squared deviations. Sums of squares would cancel when the mean is
// large.
Fold moments_fold() {
  return {{literal(0), literal(0), literal(0)},
          {"1.0f", "{0}", "0.0f"},
          "const float n = a0 + b0, d = b1 - a1, share = b0 == n ? 1.0f : b0 * reciprocal(n); "
          "a1 += d * share; a2 += b2 + d * (d * (a0 * share)); a0 = n;"};
}

// As in NumPy, NaN wins, and then the first of equals.
Fold extreme_fold(bool largest, bool integer, bool with_position) {
  const double worst = !integer ? HUGE_VAL : largest ? -double{INT32_MIN} : INT32_MAX;
  const Scalar empty = literal(largest ? -worst : worst, integer);
  const char beats = largest ? '>' : '<';
  if (!with_position) {
    return {{empty}, {"{0}"}, fmt::format("a0 = b0 {} a0 || b0 != b0 ? b0 : a0;", beats)};
  }
  return {{empty, literal(INT32_MAX, true)},
          {"{0}", "(int)({1})"},
          fmt::format("if (b0 != b0 ? a0 == a0 || b1 < a1 : b0 {} a0 || (b0 == a0 && b1 < a1)) "
                      "{{ a0 = b0; a1 = b1; }}",
                      beats)};
}

// The input of a group's head, seen as rows.
struct Source {
  Source(const Generator& generator, const Group& group, unsigned axes)
      : value(group.head->inputs[0]),
        shape(generator.graph().shape(value)),
        strides(apparent_strides(generator.fusion(), value)),
        kept(shape, strides, ~axes),
        folded(shape, strides, axes),
        widest(generator.vector_of(value)) {}

  // With each row cut into parts of `length`, of which the last may be short.
  Teams teams(const Target& target, int64_t length) const {
    const bool along = folded.finest_stride() < kept.finest_stride();
    return Teams::of(target, kept.size() * ceil_div(folded.size(), length), length, along,
                     lanes_for((along ? folded : kept).size(), widest));
  }
  Teams teams(const Target& target) const { return teams(target, folded.size()); }
  Point point(const Index& row, const Index& position) const {
    Point result(shape.rank());
    kept.place(row, result);
    folded.place(position, result);
    return result;
  }
  Points points(const Rows::Step& step) const {
    Points result;
    for (size_t lane = 0; lane < step.rows.size(); ++lane) {
      result.push_back(point(step.rows[lane], step.positions[lane]));
    }
    return result;
  }

  ValueId value;
  Shape shape;
  Shape strides;
  Walk kept;
  Walk folded;
  int64_t widest;
};

// Gives a row's results from its state, and their points from that of its first element.
using Conclude = FunctionRef<std::pair<Points, Lanes>(const Point&, const State&)>;

void conclude_rows(Rows& rows, const Group& group, const std::vector<State>& states,
                   FunctionRef<Point(const Index&)> point_of, Conclude conclude) {
  rows.access().code.when(rows.leads(), [&] {
    Points points;
    Lanes values;
    for (size_t i = 0; i < states.size(); ++i) {
      const auto [places, results] = conclude(point_of(rows.rows()[i]), states[i]);
      points.insert(points.end(), places.begin(), places.end());
      for (const Scalar& result : results) values.push_back(rows.access().code.let(result));
    }
    rows.access().write(group, points, values, std::vector<Condition>(points.size()));
    std::erase_if(points, [&](const Point& point) {
      return group.followers.empty() || point[2].constant() != 0;
    });
    rows.access().write_followers(group, points);
  });
}

// Merges states that lie in `partial` as (rows, parts, fields), integers as the floats of their
// bits.
Kernel merge_parts(Generator& generator, const Group& group, const Fold& fold, const Array& partial,
                   int64_t row_count, FunctionRef<Point(const Index&)> point_of,
                   Conclude conclude) {
  const auto fields = std::ssize(fold.empty);
  const int64_t parts = partial.size / fields / row_count;
  Rows rows(generator, Teams::of(generator.target(), row_count, parts, true, 2));
  const auto states = rows.fold(fold, [&](const Rows::Step& step) {
    std::vector<State> found;
    for (size_t lane = 0; lane < step.rows.size(); ++lane) {
      std::vector<Index> offsets(fields, (step.rows[lane] * parts + step.positions[lane]) * fields);
      for (int64_t i = 0; i < fields; ++i) offsets[i] = offsets[i] + i;
      State& state = found.emplace_back(rows.access().code.load(partial, offsets));
      for (int64_t i = 0; i < fields; ++i) {
        if (fold.empty[i].integer)
          state[i] = {fmt::format("(int)as_uint({})", state[i].text), true};
      }
    }
    return found;
  });
  conclude_rows(rows, group, states, point_of, conclude);
  return rows.access().code.finish(std::string(group.head->op->name()));
}

// The parts into which rows are cut, so that a few long ones still fill the device.
int64_t part_length(const Source& source, const Target& target) {
  const Teams teams = source.teams(target);
  const int64_t parts = std::min(teams.steps() / 4, int64_t{4} * target.units / teams.groups());
  if (teams.steps() < 32 || parts < 2) return teams.length;
  return round_up(ceil_div(teams.length, parts), source.widest);
}

Kernels fold_axes(Generator& generator, const Group& group, unsigned axes, const Fold& fold,
                  Conclude conclude) {
  const Source source(generator, group, axes);
  const auto point_of = [&](const Index& row) { return source.point(row, 0); };
  const int64_t count = source.kept.size();
  const Teams teams = source.teams(generator.target(), part_length(source, generator.target()));
  const int64_t parts = teams.rows / count;
  Rows rows(generator, teams);
  Code& code = rows.access().code;
  const auto states = rows.fold_values(fold, [&](Rows::Step& step) {
    for (size_t lane = 0; lane < step.rows.size(); ++lane) {
      const Index position = step.rows[lane] / count * teams.length + step.positions[lane];
      if (lane == 0) step.valid = step.valid && less(position, source.folded.size());
      step.positions[lane] = confine(position, source.folded.size());
      step.rows[lane] = step.rows[lane] % count;
    }
    return rows.access().read(source.value, source.points(step));
  });
  const std::string name(group.head->op->name());
  if (parts == 1) {
    conclude_rows(rows, group, states, point_of, conclude);
    return {code.finish(name)};
  }
  const auto fields = std::ssize(fold.empty);
  const Array partial = generator.scratch(DType::float32, count * parts * fields);
  for (size_t i = 0; i < states.size(); ++i) {
    const Index& row = rows.rows()[i];
    for (int64_t field = 0; field < fields; ++field) {
      Scalar value = states[i][field];
      if (value.integer) value = {fmt::format("as_float((uint){})", value.text)};
      code.store(partial, {(row % count * parts + row / count) * fields + field}, {value},
                 {rows.leads()});
    }
  }
  return {code.finish(name + "_parts"),
          merge_parts(generator, group, fold, partial, count, point_of, conclude)};
}

// Writes each element of the rows as `formula` of its value `{0}` and its row's `{1}` and `{2}`.
Kernel map_rows(Rows& rows, const Group& group, const Source& source, const char* formula,
                const std::vector<State>& constants) {
  Access& access = rows.access();
  rows.for_each_step([&](const Rows::Step& step) {
    const Points points = source.points(step);
    Lanes values = access.read(source.value, points);
    for (size_t lane = 0; lane < values.size(); ++lane) {
      const State& row = constants[rows.row_of(lane)];
      values[lane] = access.code.let(
          Scalar{fmt::format(fmt::runtime(formula), values[lane].text, row[0].text, row[1].text)});
    }
    access.write(group, points, values, std::vector(points.size(), step.valid));
  });
  return access.code.finish(std::string(group.head->op->name()));
}

Scalar divided(const Scalar& value, int64_t count) {
  if (value.integer) return {fmt::format("(int)({} / {})", value.text, count), true};
  return {fmt::format("{} / {}", value.text, literal(static_cast<double>(count)).text)};
}

}  // namespace

Kernels generate_reduce(Generator& generator, const Group& group) {
  using Kind = ops::Reduce::Kind;
  const auto& op = *group.head->as<ops::Reduce>();
  const graph::Type& input = generator.graph().type(group.head->inputs[0]);
  const bool integer = is_integer(input.dtype);
  const int64_t count =
      input.shape.elements() / generator.graph().shape(group.head->outputs[0]).elements();
  Fold fold = sum_fold(integer);
  if (op.kind == Kind::product) fold = {{literal(1, integer)}, {"{0}"}, "a0 *= b0;"};
  if (op.kind >= Kind::max) {
    fold = extreme_fold(op.kind == Kind::max || op.kind == Kind::argmax, integer,
                        op.kind >= Kind::argmax);
  }
  return fold_axes(
      generator, group, op.axes.to_ulong(), fold, [&](const Point& point, const State& state) {
        return std::pair(Points{point},
                         Lanes{op.kind == Kind::mean ? divided(state[0], count) : state.back()});
      });
}

Kernel generate_dot_products(Generator& generator, const Group& group) {
  const Node& node = *group.head;
  const graph::Graph& graph = generator.graph();
  const Shape& shape = graph.shape(node.outputs[0]);
  const Shape& left = graph.shape(node.inputs[0]);
  const Shape& right = graph.shape(node.inputs[1]);
  const bool transposed = node.as<ops::MatMul>()->transpose_b;
  const Shape strides = apparent_strides(generator.fusion(), node.inputs[1]);
  const bool along = (strides[right.rank() - 1] <= strides[right.rank() - 2]) == transposed;
  const int64_t widest = generator.vector_of(node.inputs[1]);
  Rows rows(generator,
            Teams::of(generator.target(), shape.elements(), left[left.rank() - 1], along, widest),
            false);
  Access& access = rows.access();
  const auto read = [&](const Rows::Step& step, int operand) {
    Points points;
    for (size_t lane = 0; lane < step.rows.size(); ++lane) {
      Point& point = points.emplace_back(unflatten(step.rows[lane], shape));
      const Index column = std::exchange(point.back(), step.positions[lane]);
      if (operand == 0) continue;
      point[point.size() - 2] = column;
      if (!transposed) std::swap(point.back(), point[point.size() - 2]);
    }
    return access.read_broadcast(node.inputs[operand], points);
  };
  // Weights can come while the kernel before this one ends.
  if (graph.values[node.inputs[1]].constant && rows.is_unrolled()) {
    rows.for_each_step([&](const Rows::Step& step) { read(step, 1); });
  }
  access.code.await_inputs();
  const auto states = rows.fold_values(sum_fold(false), [&](const Rows::Step& step) {
    Lanes values = read(step, 0);
    const Lanes factors = read(step, 1);
    for (size_t lane = 0; lane < values.size(); ++lane) {
      values[lane].text += " * " + factors[lane].text;
    }
    return values;
  });
  conclude_rows(
      rows, group, states, [&](const Index& row) { return unflatten(row, shape); },
      [&](const Point& point, const State& state) {
        const Scalar sum =
            access.code.call(ops::Function::add, {state[0], read_biases(access, node, {point})[0]});
        return std::pair(Points{point}, finish_product(access, node, {point}, {sum}));
      });
  return access.code.finish("dot_products");
}

Kernels generate_moments(Generator& generator, const Group& group) {
  const Shape& shape = generator.graph().shape(group.head->inputs[0]);
  const int64_t count = shape[2] * shape[3];
  const auto pair_at = [](const Point& point) {
    return Points{{point[0], point[1], 0, 0}, {point[0], point[1], 1, 0}};
  };
  const auto gathered = generator.partial_moments.find(group.head->inputs[0]);
  if (gathered == generator.partial_moments.end()) {
    return fold_axes(generator, group, 0b1100, moments_fold(),
                     [&](const Point& point, const State& state) {
                       return std::pair(pair_at(point), Lanes{state[1], divided(state[2], count)});
                     });
  }
  const Fold sums{{literal(0), literal(0)}, {}, "a0 += b0; a1 += b1;"};
  return {merge_parts(
      generator, group, sums, gathered->second, shape[0] * shape[1],
      [&](const Index& row) {
        return Point{row / shape[1], row % shape[1]};
      },
      [&](const Point& point, const State& state) {
        const Scalar mean = divided(state[0], count);
        const std::string variance =
            fmt::format("fabs({0} - ({1}) * ({1}))", divided(state[1], count).text, mean.text);
        return std::pair(pair_at(point), Lanes{mean, {variance}});
      })};
}

Kernels generate_normalize(Generator& generator, const Group& group) {
  const auto& op = *group.head->as<ops::Normalize>();
  const Source source(generator, group, op.axes.to_ulong());
  Rows rows(generator, source.teams(generator.target()));
  Access& access = rows.access();
  std::vector<State> states = rows.fold_values(moments_fold(), [&](const Rows::Step& step) {
    return access.read(source.value, source.points(step));
  });
  for (State& state : states) {
    const std::string scale =
        fmt::format("1.0f / sqrt({} + {})", divided(state[2], source.folded.size()).text,
                    literal(op.epsilon).text);
    state = {state[1], access.code.let(Scalar{scale})};
  }
  return {map_rows(rows, group, source, "({0} - {1}) * {2}", states)};
}

Kernels generate_softmax(Generator& generator, const Group& group) {
  const Source source(generator, group, 1U << group.head->as<ops::Softmax>()->axis);
  Rows rows(generator, source.teams(generator.target()));
  Access& access = rows.access();
  const auto read = [&](const Rows::Step& step) {
    return access.read(source.value, source.points(step));
  };
  std::vector<State> states = rows.fold_values(extreme_fold(true, false, false), read);
  const auto sums = rows.fold_values(sum_fold(false), [&](const Rows::Step& step) {
    Lanes values = read(step);
    for (size_t lane = 0; lane < values.size(); ++lane) {
      values[lane].text =
          fmt::format("exp({} - {})", values[lane].text, states[rows.row_of(lane)][0].text);
    }
    return values;
  });
  for (size_t row = 0; row < states.size(); ++row) {
    states[row].push_back(access.code.let(Scalar{"1.0f / " + sums[row][0].text}));
  }
  return {map_rows(rows, group, source, "exp({0} - {1}) * {2}", states)};
}

}  // namespace pippin::gpu
