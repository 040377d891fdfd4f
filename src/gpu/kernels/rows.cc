#include "gpu/kernels/rows.h"

#include <bit>

namespace pippin::gpu {

Teams Teams::of(const Target& target, int64_t rows, int64_t length, bool along, int64_t widest) {
  const auto power = [](int64_t count) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
  };
  int64_t lanes = lanes_for(along ? length : rows, widest);
  // Few rows get more threads instead of wider ones.
  while (!along && lanes > 2 && rows / lanes < int64_t{8} * target.units) lanes /= 2;
  const int64_t slots = along ? rows : rows / lanes;
  const int64_t steps = along ? length / lanes : length;
  int64_t threads = along && steps <= 256 ? 128 : 256;
  if (steps > 1024 && slots <= (along ? 1 : 8) * int64_t{target.units}) threads = 1024;
  if (target.api != Api::cuda) threads = 64;
  // A warp merges without a barrier, so short rows get no more than one.
  const int64_t most =
      along ? (steps <= 256 ? 32 : threads) : threads / std::min<int64_t>(power(slots), 8);
  int64_t members = std::min(power(ceil_div(steps, along ? 1 : 2)), most);
  // Once the device is full, more threads only add merges.
  while (members > 1 && (!along || steps <= 4 * members) &&
         slots * members > int64_t{1024} * target.units) {
    members /= 2;
  }
  return {rows, length, along, lanes, members, threads / members};
}

Rows::Rows(Generator& generator, const Teams& teams, bool awaits)
    : teams_(teams),
      code_(generator.target(), teams.groups(), static_cast<int>(teams.threads())),
      access_(generator, code_) {
  const Index thread = code_.thread();
  member_ = teams.along ? thread % teams.members : thread / teams.teams;
  const int64_t width = teams.along ? 1 : teams.lanes;
  const Index slot = code_.let(code_.group() * teams.teams +
                               (teams.along ? thread / teams.members : thread % teams.teams));
  exists_ = less(slot * width, teams.rows);
  for (int64_t i = 0; i < width; ++i) rows_.push_back(confine(slot * width + i, teams.rows));
  if (awaits) code_.await_inputs();
}

void Rows::for_each_step(FunctionRef<void(Step&)> body) {
  const int64_t width = teams_.along ? teams_.lanes : 1;
  code_.repeat(
      teams_.steps(), is_unrolled() ? teams_.steps() : 1,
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

std::vector<State> Rows::fold(const Fold& fold, FunctionRef<std::vector<State>(Step&)> read) {
  std::vector<State> states(rows_.size());
  for (State& state : states) {
    for (const Scalar& field : fold.empty) state.push_back(code_.variable(field));
  }
  for_each_step([&](Step& step) {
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

std::vector<State> Rows::fold_values(const Fold& fold, FunctionRef<Lanes(Step&)> read) {
  return this->fold(fold, [&](Step& step) {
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

void Rows::merge(const Fold& fold, const State& into, const State& other) {
  std::string before;
  std::string after;
  for (size_t i = 0; i < into.size(); ++i) {
    before += fmt::format("{0} a{1} = {2}, b{1} = {3}; ", into[i].integer ? "int" : "float", i,
                          into[i].text, other[i].text);
    after += fmt::format(" {} = a{};", into[i].text, i);
  }
  code_.line("{{ {}{}{} }}", before, fold.merge, after);
}

void Rows::share(const Fold& fold, const std::vector<State>& states) {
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

  const int64_t threads = teams_.threads();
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

}  // namespace pippin::gpu
