#pragma once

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
  Teams(const Target& target, int64_t row_count, int64_t row_length, bool contiguous,
        int64_t widest);

  int64_t rows;
  int64_t length;
  bool along;  ///< Whether a thread's lanes, and neighbouring threads, lie along a row.
  int64_t lanes;
  int64_t members;
  int64_t teams;
  int64_t groups;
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

  Rows(Generator& generator, const Teams& teams);

  Access& access() { return access_; }
  const std::vector<Index>& rows() const { return rows_; }
  size_t row_of(size_t lane) const { return teams_.along ? 0 : lane; }
  Condition leads() const { return exists_ && less(member_, 1); }

  void for_each_step(FunctionRef<void(const Step&)> body);
  /// One state per row of this thread, for the whole row. `read` gives one per lane.
  std::vector<State> fold(const Fold& fold, FunctionRef<std::vector<State>(const Step&)> read);
  /// Where `read` gives a value per lane.
  std::vector<State> fold_values(const Fold& fold, FunctionRef<Lanes(const Step&)> read);

 private:
  void merge(const Fold& fold, const State& into, const State& other);
  void share(const Fold& fold, const std::vector<State>& states);

  Teams teams_;
  Code code_;
  Access access_;
  Index member_;
  Condition exists_;
  std::vector<Index> rows_;
};

}  // namespace pippin::gpu
