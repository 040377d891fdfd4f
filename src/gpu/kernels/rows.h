#pragma once

#include "base/arithmetic.h"
#include "gpu/kernels/generator.h"

// Kernels in which a team of threads shares each row, and merges what its members found.
namespace pippin::gpu {

/// What is known of some elements of a row.
using State = Lanes;

struct Fold {
  State empty;
  /// The state of one element, from its value `{0}` and its position `{1}`.
  std::vector<std::string> single;
  /// Statements that merge the fields `b0`, `b1`... into `a0`, `a1`...; the order must not matter.
  std::string merge;
};

/// How the threads of a kernel share out `rows` rows of `length` elements.
struct Teams {
  /// The teams that suit a device. A thread's lanes are at most `widest`.
  static Teams of(const Target& target, int64_t rows, int64_t length, bool along, int64_t widest);

  int64_t rows;
  int64_t length;
  bool along;  ///< Whether a thread's lanes, and neighbouring threads, lie along a row.
  int64_t lanes;
  int64_t members;
  int64_t teams;  ///< In a group.

  int64_t threads() const { return teams * members; }
  int64_t groups() const { return ceil_div(along ? rows : rows / lanes, teams); }
  /// The steps in which a team covers its row.
  int64_t steps() const { return ceil_div(length, members * (along ? lanes : 1)); }
};

/// One kernel's view of its rows.
class Rows {
 public:
  /// The rows and positions of a thread's lanes in one step.
  struct Step {
    std::vector<Index> rows;
    std::vector<Index> positions;
    Condition valid;
  };

  /// Unless it `awaits`, the caller must say when the inputs are needed.
  Rows(Generator& generator, const Teams& teams, bool awaits = true);

  Access& access() { return access_; }
  const std::vector<Index>& rows() const { return rows_; }
  const Index& member() const { return member_; }
  size_t row_of(size_t lane) const { return teams_.along ? 0 : lane; }
  Condition leads() const { return exists_ && less(member_, 1); }

  /// Whether all steps are in one scope, which loads an element only once.
  bool is_unrolled() const { return teams_.steps() <= (code_.target().api == Api::cuda ? 8 : 1); }
  void for_each_step(FunctionRef<void(Step&)> body);
  /// One state per row of this thread, for the whole row. `read` gives one per lane, and may narrow
  /// the step.
  std::vector<State> fold(const Fold& fold, FunctionRef<std::vector<State>(Step&)> read);
  /// Where `read` gives a value per lane.
  std::vector<State> fold_values(const Fold& fold, FunctionRef<Lanes(Step&)> read);
  /// Leaves each member of a team with the team's states. It may take a word of shared memory for
  /// each field and thread, from the start.
  void share(const Fold& fold, const std::vector<State>& states);

 private:
  void merge(const Fold& fold, const State& into, const State& other);

  Teams teams_;
  Code code_;
  Access access_;
  Index member_;
  Condition exists_;
  std::vector<Index> rows_;
};

}  // namespace pippin::gpu
