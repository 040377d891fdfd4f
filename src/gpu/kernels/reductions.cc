// The primitives that fold some axes: a team of threads shares each row and merges what it found.

#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "gpu/kernels/rules.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

namespace pippin::gpu {
namespace {

// What is known of some elements of a row.
using State = Lanes;

struct Fold {
  State empty;
  /// The state of one element, from its value `{0}` and its position `{1}`.
  std::vector<std::string> single;
  /// Statements that merge the fields `b0`, `b1`... into `a0`, `a1`...; the order must not matter.
  std::string merge;
};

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

// How the threads of a kernel share out `rows` rows of `length` elements.
struct Teams {
  Teams(const Target& target, int64_t row_count, int64_t row_length, bool contiguous,
        int64_t widest)
      : rows(row_count), length(row_length), along(contiguous) {
    const bool cuda = target.api == Api::cuda;
    lanes = lanes_for(along ? length : rows, widest);
    const int64_t slots = along ? rows : rows / lanes;
    const auto power = [](int64_t count) {
      return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
    };
    const int64_t steps = along ? length / lanes : length;
    const int64_t threads = !cuda ? 64 : along && steps <= 256 ? 128 : 256;
    // A warp merges without a barrier, so short rows get no more than one.
    const int64_t most =
        along ? (steps <= 256 ? 32 : threads) : threads / std::min<int64_t>(power(slots), 8);
    members = std::min(power(ceil_div(steps, along ? 1 : 2)), most);
    teams = threads / members;
    groups = ceil_div(slots, teams);
  }

  int64_t rows;
  int64_t length;
  bool along;  // Whether a thread's lanes, and neighbouring threads, lie along a row.
  int64_t lanes;
  int64_t members;
  int64_t teams;
  int64_t groups;
};

// One kernel's view of its rows.
class Rows {
 public:
  // The rows and positions of a thread's lanes in one step.
  struct Step {
    std::vector<Index> rows;
    std::vector<Index> positions;
    Condition valid;
  };

  Rows(Generator& generator, const Teams& teams)
      : teams_(teams),
        code_(generator.target(), teams.groups, static_cast<int>(teams.teams * teams.members)),
        access_(generator, code_) {
    const Index thread = code_.thread();
    member_ = teams.along ? thread % teams.members : thread / teams.teams;
    const int64_t width = teams.along ? 1 : teams.lanes;
    const Index slot = code_.let(code_.group() * teams.teams +
                                 (teams.along ? thread / teams.members : thread % teams.teams));
    exists_ = less(slot * width, teams.rows);
    for (int64_t i = 0; i < width; ++i) rows_.push_back(confine(slot * width + i, teams.rows));
    code_.await_inputs();
  }

  Access& access() { return access_; }
  const std::vector<Index>& rows() const { return rows_; }
  size_t row_of(size_t lane) const { return teams_.along ? 0 : lane; }
  Condition leads() const { return exists_ && less(member_, 1); }

  void for_each_step(FunctionRef<void(const Step&)> body) {
    const int64_t width = teams_.along ? teams_.lanes : 1;
    // Written out, a short row is loaded once for all passes.
    const int64_t unrolled = code_.target().api == Api::cuda ? 8 : 1;
    code_.repeat(
        ceil_div(teams_.length, teams_.members * width), unrolled,
        [&](const Index& turn) {
          const Index first = (turn * teams_.members + member_) * width;
          Step step{.valid = exists_ && less(first, teams_.length)};
          for (int64_t lane = 0; lane < teams_.lanes; ++lane) {
            step.rows.push_back(rows_[row_of(lane)]);
            step.positions.push_back(confine(first + lane % width, teams_.length));
          }
          body(step);
        },
        4);
  }

  /// One state per row of this thread, for the whole row. `read` gives one per lane.
  std::vector<State> fold(const Fold& fold, FunctionRef<std::vector<State>(const Step&)> read) {
    std::vector<State> states(rows_.size());
    for (State& state : states) {
      for (const Scalar& field : fold.empty) state.push_back(code_.variable(field));
    }
    for_each_step([&](const Step& step) {
      const std::vector<State> found = read(step);
      code_.when(step.valid, [&] {
        for (size_t lane = 0; lane < found.size(); ++lane) {
          merge(fold, states[row_of(lane)], found[lane]);
        }
      });
    });
    share(fold, states);
    return states;
  }

  std::vector<State> fold_values(const Fold& fold, FunctionRef<Lanes(const Step&)> read) {
    return this->fold(fold, [&](const Step& step) {
      const Lanes values = read(step);
      std::vector<State> states(values.size(), fold.empty);
      for (size_t lane = 0; lane < values.size(); ++lane) {
        for (size_t i = 0; i < fold.single.size(); ++i) {
          states[lane][i].text = fmt::format(fmt::runtime(fold.single[i]), values[lane].text,
                                             step.positions[lane].text());
        }
      }
      return states;
    });
  }

 private:
  void merge(const Fold& fold, const State& into, const State& other) {
    std::string before;
    std::string after;
    for (size_t i = 0; i < into.size(); ++i) {
      before += fmt::format("{0} a{1} = {2}, b{1} = {3}; ", into[i].integer ? "int" : "float", i,
                            into[i].text, other[i].text);
      after += fmt::format(" {} = a{};", into[i].text, i);
    }
    code_.line("{{ {}{}{} }}", before, fold.merge, after);
  }

  // Leaves each member of a team with the team's state.
  void share(const Fold& fold, const std::vector<State>& states) {
    const int64_t spacing = teams_.along ? 1 : teams_.teams;
    int64_t merged = 1;
    for (; code_.target().api == Api::cuda && merged < teams_.members && merged * spacing < 32;
         merged *= 2) {
      for (const State& state : states) {
        State other = state;
        for (Scalar& field : other) {
          field.text = fmt::format("__shfl_xor_sync(~0u, {}, {})", field.text, merged * spacing);
        }
        merge(fold, state, other);
      }
    }
    if (merged == teams_.members) return;

    const int64_t threads = teams_.teams * teams_.members;
    const auto cells = [&](size_t row, const Index& thread) {
      State result = fold.empty;
      for (size_t i = 0; i < result.size(); ++i) {
        const auto plane = static_cast<int64_t>(row * result.size() + i);
        result[i].text = fmt::format("((LOCAL {}*)shared)[{}]", result[i].integer ? "int" : "float",
                                     (thread + plane * threads).text());
      }
      return result;
    };
    code_.use_shared(std::ssize(states) * std::ssize(fold.empty) * threads * 4);
    code_.line("BARRIER();");
    for (size_t row = 0; row < states.size(); ++row) {
      for (size_t i = 0; i < fold.empty.size(); ++i) {
        code_.line("{0} = {1}; {1} = {2};", cells(row, code_.thread())[i].text, states[row][i].text,
                   fold.empty[i].text);
      }
    }
    code_.line("BARRIER();");
    const Index leader = teams_.along ? code_.thread() / teams_.members * teams_.members
                                      : code_.thread() % teams_.teams;
    code_.repeat(teams_.members / merged, 1, [&](const Index& part) {
      for (size_t row = 0; row < states.size(); ++row) {
        merge(fold, states[row], cells(row, leader + part * (merged * spacing)));
      }
    });
  }

  Teams teams_;
  Code code_;
  Access access_;
  Index member_;
  Condition exists_;
  std::vector<Index> rows_;
};

// The input of a group's head, seen as rows.
struct Source {
  Source(const Generator& generator, const Group& group, unsigned axes)
      : value(group.head->inputs[0]),
        shape(generator.graph().shape(value)),
        strides(apparent_strides(generator.fusion(), value)),
        kept(shape, strides, ~axes),
        folded(shape, strides, axes),
        widest(generator.graph().type(value).dtype == DType::float16 ? 8 : 4) {}

  Teams teams(const Target& target, int64_t parts = 1) const {
    return {target, kept.size() * parts, ceil_div(folded.size(), parts),
            folded.finest_stride() < kept.finest_stride(), widest};
  }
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
    for (const Node* node : group.followers) {
      rows.access().write({node}, points, compute(rows.access(), *node, points),
                          std::vector<Condition>(points.size()));
    }
  });
}

// Merges states that lie in `partial` as (rows, parts, fields), all of one type.
Kernel merge_parts(Generator& generator, const Group& group, const Fold& fold, const Array& partial,
                   int64_t row_count, FunctionRef<Point(const Index&)> point_of,
                   Conclude conclude) {
  const auto fields = std::ssize(fold.empty);
  const int64_t parts = partial.size / fields / row_count;
  Rows rows(generator, {generator.target(), row_count, parts, true, 2});
  const auto states = rows.fold(fold, [&](const Rows::Step& step) {
    std::vector<State> found;
    for (size_t lane = 0; lane < step.rows.size(); ++lane) {
      std::vector<Index> offsets(fields, (step.rows[lane] * parts + step.positions[lane]) * fields);
      for (int64_t i = 0; i < fields; ++i) offsets[i] = offsets[i] + i;
      found.push_back(rows.access().code.load(partial, offsets));
    }
    return found;
  });
  conclude_rows(rows, group, states, point_of, conclude);
  return rows.access().code.finish(std::string(group.head->op->name()));
}

// Into how many equal parts to cut each row, so that a few long rows still fill the device.
int64_t parts_for(const Source& source, const Target& target) {
  const Teams teams = source.teams(target);
  const int64_t steps = teams.length / teams.members / (teams.along ? teams.lanes : 1);
  int64_t parts = steps < 64 ? 1 : std::min(steps / 8, int64_t{8} * target.units / teams.groups);
  while (parts > 1 && teams.length % parts != 0) --parts;
  return std::max<int64_t>(parts, 1);
}

Kernels fold_axes(Generator& generator, const Group& group, unsigned axes, const Fold& fold,
                  Conclude conclude) {
  const Source source(generator, group, axes);
  const auto point_of = [&](const Index& row) { return source.point(row, 0); };
  const bool uniform = fold.empty.front().integer == fold.empty.back().integer;
  const bool positional = fold.single.back().find("{1}") != std::string::npos;
  const int64_t parts = uniform && !positional ? parts_for(source, generator.target()) : 1;
  const int64_t count = source.kept.size();
  const Teams teams = source.teams(generator.target(), parts);
  Rows rows(generator, teams);
  Code& code = rows.access().code;
  const auto states = rows.fold_values(fold, [&](Rows::Step step) {
    for (size_t lane = 0; lane < step.rows.size(); ++lane) {
      step.positions[lane] = step.rows[lane] / count * teams.length + step.positions[lane];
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
  const Array partial = generator.scratch(fold.empty[0].integer ? DType::int32 : DType::float32,
                                          count * parts * fields);
  for (size_t i = 0; i < states.size(); ++i) {
    const Index& row = rows.rows()[i];
    for (int64_t field = 0; field < fields; ++field) {
      code.store(partial, {(row % count * parts + row / count) * fields + field},
                 {states[i][field]}, {rows.leads()});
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
