// Recurrent layers. A team of threads makes the products of one unit, and each of its members then
// follows the unit's states. If one group or cluster can serve all units in good time, a single
// launch takes the whole sequence, with the weights in registers as far as they go. Otherwise each
// stage of each step is a launch over the whole device.

#include "ops/recurrent.h"

#include <numeric>

#include "base/hash.h"
#include "gpu/codegen/copies.h"
#include "gpu/kernels/rows.h"
#include "gpu/kernels/rules.h"

namespace pippin::gpu {
namespace {

using ops::Recurrent;

constexpr int64_t kMostRows = 4;

struct Sizes {
  Sizes(const graph::Graph& graph, const Node& node)
      : op(*node.as<Recurrent>()),
        states(graph.shape(node.inputs[Recurrent::kStates])),
        steps(graph.shape(node.inputs[Recurrent::kSequence])[0]),
        batch(states[1]),
        units(states[2]),
        gates(graph.shape(node.inputs[Recurrent::kWeights])[0] / units),
        stages(std::ssize(op.stages)) {}

  const Recurrent& op;
  Shape states;
  int64_t steps, batch, units, gates, stages;
};

struct Cut {
  bool whole = false;  // One launch takes all steps.
  int64_t groups = 1;  // That share the units.
  int64_t rows = 1;    // Of the batch, per team.
  int64_t held = 0;    // Of a team's steps along the weights, those that stay in registers.
  Teams teams;
  double seconds = 0;  // Of a step.
};

double real(int64_t count) { return static_cast<double>(count); }

// `widest` weights fill a vector.
Cut cut_for_steps(const Target& target, const Sizes& sizes, int64_t widest, int64_t rows) {
  const int64_t sets = ceil_div(sizes.batch, rows);
  Teams teams = Teams::of(target, sets * sizes.units, sizes.units, true, widest);
  // Each member repeats the updates of all its rows.
  if (rows == kMostRows && teams.members > 8) {
    teams.teams = teams.threads() / 8;
    teams.members = 8;
  }
  const int64_t groups = ceil_div(sizes.units, teams.teams);
  teams.rows = sets * groups * teams.teams;
  const double weights = real(sizes.gates * sizes.units * sizes.units * sets);
  const double updates = real(teams.rows * teams.members * rows) * 150;
  const double clocks =
      ((weights * real(rows + 2) + updates) / target.lanes + weights / real(widest) / 2) /
      target.units;
  return {false,
          groups,
          rows,
          0,
          teams,
          (clocks + 300 * real(sizes.stages)) / target.clock +
              real(sizes.stages) * target.launch_seconds};
}

// Each row of the batch has a cluster of `groups` to itself.
std::optional<Cut> cut_for_sequence(const Target& target, const Sizes& sizes, int64_t widest,
                                    int64_t groups) {
  const int64_t lanes = lanes_for(sizes.units, 4);
  const int64_t units = ceil_div(sizes.units, groups);
  int64_t members = 1;
  while (members < 32 && 2 * members * units <= 256 && 2 * members * lanes <= sizes.units) {
    members *= 2;
  }
  const int64_t threads = round_up(units * members, 32);
  if (threads > std::min(target.max_threads, 512)) return {};
  const Teams teams{sizes.batch * groups * (threads / members),
                    sizes.units,
                    true,
                    lanes,
                    members,
                    threads / members};
  const int64_t registers = target.api != Api::cuda ? 0 : threads > 256 ? 48 : 160;
  const int64_t held = std::min(teams.steps(), registers / (sizes.gates * lanes));
  // The rest come from the cache, two vectors a clock.
  const double width = real(sizes.gates * lanes * threads);
  const double clocks =
      width * (real(held) * 1.3 / target.lanes + real(teams.steps() - held) / real(widest) / 2) +
      real(sizes.stages) * (groups > 1 ? 700 : 450);
  const int64_t waves = ceil_div(sizes.batch * groups, target.units_for(groups));
  return Cut{true, groups, 1, held, teams, real(waves) * clocks / target.clock};
}

// The sum of each field.
Fold sums_of(size_t count) {
  Fold fold{Lanes(count, literal(0))};
  for (size_t i = 0; i < count; ++i) fold.merge += fmt::format("a{0} += b{0}; ", i);
  return fold;
}

class RecurrentWriter {
 public:
  RecurrentWriter(Generator& generator, const Group& group, const Sizes& sizes, const Cut& cut)
      : group_(group),
        sizes_(sizes),
        cut_(cut),
        rows_(generator, cut.teams),
        access_(rows_.access()),
        code_(access_.code),
        span_(cut.groups * cut.teams.teams),
        slot_(code_.let(rows_.rows()[0] % span_)),
        unit_(code_.let(confine(slot_, sizes.units))),
        first_row_(code_.let(rows_.rows()[0] / span_ * cut.rows)) {}

  Kernel write_sequence() {
    const int64_t lanes = cut_.teams.lanes;
    // After what teams merge through: two barriers, and two copies of the multiplied state.
    const int64_t barriers = sizes_.gates * cut_.teams.threads() / 4;
    const int64_t pitch = round_up(span_, 4);
    code_.use_shared((barriers + 2) * kVectorBytes + 2 * pitch * 4);
    code_.use_clusters(cut_.groups);
    if (cut_.groups > 1) {
      define_copies(code_);
      code_.line("if (thread == 0) {{ PREPARE_BARRIER({}); PREPARE_BARRIER({}); }}", barriers,
                 barriers + 1);
      code_.line("JOIN_CLUSTER();");
    }
    hold_weights();
    start_states(
        [&](const Point& point) { return access_.read(input(Recurrent::kStates), {point}); });
    if (cut_.groups > 1) code_.line("MEET_CLUSTER();");

    code_.repeat(sizes_.steps, 1, [&](const Index& taken) {
      for (int64_t stage = 0; stage < sizes_.stages; ++stage) {
        const Index turn = taken * sizes_.stages + stage;
        const Index vector = code_.let(turn % 2 * pitch + (barriers + 2) * 4);
        const std::vector<Lanes> added = read_sequence(stage, taken);
        publish(states_[sizes_.op.stages[stage].state][0], vector, turn % 2 + barriers,
                turn / 2 % 2);
        advance(stage, added, [&](const Index&, const Index& first) {
          return code_.load_shared(vector + first, lanes);
        });
      }
      write_output(0, step_of(taken));
    });
    write_last_states();
    return finish(real(sizes_.steps) * cut_.seconds);
  }

  // `carried` has two copies of the states, of which each launch reads one and writes the other.
  Kernel write_turn(const Array& numbers, const Array& carried) {
    const Index turn(fmt::format("(idx){}", code_.load(numbers, {0})[0].text), 0, numbers.size - 1);
    const Index taken = code_.let(turn / sizes_.stages);
    const auto offset = [&](const Index& copy, const Point& point) {
      return copy % 2 * sizes_.states.elements() + offset_of(point, dense_strides(sizes_.states));
    };
    start_states([&](const Point& point) { return code_.load(carried, {offset(turn, point)}); });
    for (int64_t stage = 0; stage < sizes_.stages; ++stage) {
      code_.when(within(turn % sizes_.stages - stage, 1), [&] {
        advance(stage, read_sequence(stage, taken), [&](const Index& row, const Index& first) {
          std::vector<Index> offsets(cut_.teams.lanes);
          for (int64_t lane = 0; lane < cut_.teams.lanes; ++lane) {
            offsets[lane] = offset(turn, {sizes_.op.stages[stage].state, row, first + lane});
          }
          return code_.load(carried, offsets);
        });
      });
    }
    for (int64_t state = 0; state < sizes_.states[0]; ++state) {
      for (int64_t i = 0; i < cut_.rows; ++i) {
        code_.store(carried, {offset(turn + 1, {state, row(i), unit_})}, {states_[state][i]},
                    {writes(i)});
      }
    }
    write_output(0, step_of(taken));
    code_.when(within(turn - (numbers.size - 1), 1), [&] { write_last_states(); });
    Kernel kernel = finish(cut_.seconds / real(sizes_.stages) - code_.target().launch_seconds);
    kernel.turns = numbers.size;
    return kernel;
  }

 private:
  // Gives a thread's lanes of the multiplied state, from a row and the first of their units.
  using Multiplied = FunctionRef<Lanes(const Index&, const Index&)>;

  ValueId input(Recurrent::Input which) const { return group_.head->inputs[which]; }
  Index row(int64_t i) const { return confine(first_row_ + i, sizes_.batch); }
  Index step_of(const Index& taken) const {
    return sizes_.op.backward ? Index(sizes_.steps - 1) - taken : taken;
  }
  Condition writes(int64_t i) const {
    return rows_.leads() && less(slot_, sizes_.units) && less(first_row_ + i, sizes_.batch);
  }
  Index first_unit(const Index& step) const {
    return (step * cut_.teams.members + rows_.member()) * cut_.teams.lanes;
  }
  int64_t first_gate(int64_t stage) const {
    int64_t gate = 0;
    for (int64_t i = 0; i < stage; ++i) gate += sizes_.op.stages[i].gates;
    return gate;
  }

  Lanes read_weights(int64_t gate, const Index& step) {
    Points points;
    for (int64_t lane = 0; lane < cut_.teams.lanes; ++lane) {
      points.push_back(
          {unit_ + gate * sizes_.units, confine(first_unit(step) + lane, sizes_.units)});
    }
    return access_.read(input(Recurrent::kWeights), points);
  }

  void hold_weights() {
    for (int64_t step = 0; step < cut_.held; ++step) {
      for (int64_t gate = 0; gate < sizes_.gates; ++gate) {
        for (Scalar& weight : held_.emplace_back(read_weights(gate, step))) {
          weight = code_.let(weight);
        }
      }
    }
  }

  void start_states(FunctionRef<Lanes(const Point&)> read) {
    states_.resize(sizes_.states[0]);
    for (int64_t state = 0; state < sizes_.states[0]; ++state) {
      for (int64_t i = 0; i < cut_.rows; ++i) {
        states_[state].push_back(code_.variable(read({state, row(i), unit_})[0]));
      }
    }
  }

  // By gate of the stage.
  std::vector<Lanes> read_sequence(int64_t stage, const Index& taken) {
    std::vector<Lanes> added;
    for (int64_t gate = first_gate(stage); gate < first_gate(stage + 1); ++gate) {
      Points points;
      for (int64_t i = 0; i < cut_.rows; ++i) {
        points.push_back({step_of(taken), row(i), unit_ + gate * sizes_.units});
      }
      added.push_back(access_.read(input(Recurrent::kSequence), points));
    }
    return added;
  }

  // Puts each unit's value into every group's `vector`. Teams without a unit send too: then no warp
  // can fall so far behind that its vector or its barrier is used again.
  void publish(const Scalar& value, const Index& vector, const Index& barrier,
               const Index& parity) {
    if (cut_.groups == 1) {
      code_.line("if ({}) ((LOCAL float*)shared)[{}] = {};", rows_.leads().text(),
                 (vector + slot_).text(), value.text);
      code_.line("BARRIER();");
      return;
    }
    code_.line("if (thread == 0) EXPECT_BYTES({}, {});", barrier.text(), span_ * 4);
    for (int64_t first = 0; first < cut_.groups; first += cut_.teams.members) {
      const Index rank = rows_.member() + first;
      code_.line("if ({}) SEND({}, {}, {}, {});", less(rank, cut_.groups).text(), rank.text(),
                 (vector + slot_).text(), value.text, barrier.text());
    }
    code_.line("AWAIT_BYTES({}, {});", barrier.text(), parity.text());
  }

  // By gate of the stage.
  std::vector<Lanes> multiply(int64_t stage, Multiplied multiplied) {
    const int64_t gate = first_gate(stage);
    std::vector<Lanes> sums(sizes_.op.stages[stage].gates, Lanes(cut_.rows));
    for (Lanes& lanes : sums)
      std::ranges::generate(lanes, [&] { return code_.variable(literal(0)); });
    const auto add = [&](const Index& step, bool is_held) {
      code_.when(less(first_unit(step), sizes_.units), [&] {
        for (int64_t i = 0; i < cut_.rows; ++i) {
          const Lanes values = multiplied(row(i), first_unit(step));
          for (int64_t own = 0; own < std::ssize(sums); ++own) {
            const Lanes weights = is_held ? held_[step.constant() * sizes_.gates + gate + own]
                                          : read_weights(gate + own, step);
            for (size_t lane = 0; lane < values.size(); ++lane) {
              code_.line("{} += {} * {};", sums[own][i].text, weights[lane].text,
                         values[lane].text);
            }
          }
        }
      });
    };
    for (int64_t step = 0; step < cut_.held; ++step) add(step, true);
    code_.repeat(
        cut_.teams.steps() - cut_.held, 1, [&](const Index& step) { add(step + cut_.held, false); },
        cut_.rows > 1 ? 2 : 4);
    rows_.share(sums_of(cut_.rows), sums);
    return sums;
  }

  void advance(int64_t stage, const std::vector<Lanes>& added, Multiplied multiplied) {
    const std::vector<Lanes> products = multiply(stage, multiplied);
    for (const Recurrent::Update& update : sizes_.op.stages[stage].updates) {
      const Lanes values = evaluate(code_, update.expression, cut_.rows, [&](int position) {
        using Kind = Recurrent::Source::Kind;
        const auto [kind, index] = update.inputs[position];
        if (kind != Kind::state) {
          return (kind == Kind::product ? products : added)[index - first_gate(stage)];
        }
        // Copies, since `let` takes equal text for an equal value.
        Lanes copies = states_[index];
        for (Scalar& copy : copies) copy = code_.variable(copy);
        return copies;
      });
      for (int64_t i = 0; i < cut_.rows; ++i) {
        code_.line("{} = {};", states_[update.state][i].text, values[i].text);
      }
    }
  }

  void write_output(int64_t state, const Index& position) {
    for (int64_t i = 0; i < cut_.rows; ++i) {
      access_.write(group_, {{position, row(i), unit_}}, {states_[state][i]}, {writes(i)});
    }
  }

  void write_last_states() {
    for (int64_t state = 0; state < sizes_.states[0]; ++state) {
      write_output(state, sizes_.steps + state);
    }
  }

  Kernel finish(double seconds) {
    Kernel kernel = code_.finish("recurrent", seconds);
    kernel.detail = fmt::format("{}, {} groups of {} threads for {} of the batch",
                                cut_.whole ? "all steps at once" : "step by step", cut_.groups,
                                cut_.teams.threads(), cut_.rows);
    return kernel;
  }

  const Group& group_;
  const Sizes& sizes_;
  const Cut& cut_;
  Rows rows_;
  Access& access_;
  Code& code_;
  int64_t span_;  // The teams that share the units; the last few may have none.
  Index slot_;
  Index unit_;
  Index first_row_;
  std::vector<Lanes> held_;    // By step along the weights, and gate.
  std::vector<Lanes> states_;  // By state, and row.
};

}  // namespace

Kernels generate_recurrent(Generator& generator, const Group& group) {
  const Target& target = generator.target();
  const Node& node = *group.head;
  const Sizes sizes(generator.graph(), node);
  const int64_t widest = generator.vector_of(node.inputs[Recurrent::kWeights]);
  std::vector<Cut> cuts;
  for (int64_t rows = 1; rows <= kMostRows && rows < 2 * sizes.batch; rows *= 2) {
    cuts.push_back(cut_for_steps(target, sizes, widest, rows));
  }
  for (int64_t groups = 1; groups <= (target.has_clusters() ? kLargestCluster : 1); groups *= 2) {
    if (const auto cut = cut_for_sequence(target, sizes, widest, groups)) cuts.push_back(*cut);
  }
  const Cut& cut = generator.choose(cuts, &Cut::seconds);
  RecurrentWriter writer(generator, group, sizes, cut);
  if (cut.whole) return {writer.write_sequence()};

  const int64_t turns = sizes.steps * sizes.stages;
  const Array numbers = generator.weights(
      DType::int32, turns, hash_of(hash_bytes("turns"), turns), [turns](std::byte* bytes) {
        std::iota(reinterpret_cast<int32_t*>(bytes), reinterpret_cast<int32_t*>(bytes) + turns, 0);
      });
  const int64_t size = sizes.states.elements();
  const Array carried = generator.scratch(DType::float32, 2 * size);
  const auto start = [&](Access& access, const Index& item) {
    const Point point = unflatten(item, sizes.states);
    access.code.store(carried, {item}, access.read(node.inputs[Recurrent::kStates], {point}),
                      {true});
  };
  return {for_each_item(generator, "first_states", size, 0, start),
          writer.write_turn(numbers, carried)};
}

}  // namespace pippin::gpu
