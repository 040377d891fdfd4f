#include "ops/build_loop.h"

#include "graph/turn.h"

namespace pippin::ops {
namespace {

// The outcome of a turn's decision is its condition, then a record of each variable's type: its
// rank, its element type and its sizes. Records have one length, as all turns' outcomes must.
constexpr int64_t kRecord = 2 + kMaxRank;
constexpr int64_t kAbsent = -1;

// Past this much graph, some 10,000 layers, unrolling costs more than it saves in a prediction.
constexpr int64_t kLongLoopBytes = 12'000'000;
// Past this much in all, no loop is unrolled further, however many there are.
constexpr int64_t kLargeGraphBytes = 40'000'000;

int64_t graph_bytes(const Builder& b) {
  constexpr int64_t kValueBytes = 500;
  return std::ssize(b.graph().values) * kValueBytes + b.computed_bytes();
}

void append_record(Ints& records, const std::optional<Type>& type) {
  const size_t end = records.size() + kRecord;
  records.push_back(type ? type->shape.rank() : kAbsent);
  if (type) {
    records.push_back(static_cast<int64_t>(type->dtype));
    records.insert(records.end(), type->shape.begin(), type->shape.end());
  }
  records.resize(end);
}

std::optional<Type> read_record(const Tensor& outcome, size_t index) {
  const std::span<int32_t> record = outcome.integers().subspan(1 + index * kRecord, kRecord);
  if (record[0] == kAbsent) return {};
  Type type{static_cast<DType>(record[1])};
  for (const int32_t size : record.subspan(2, record[0])) type.shape.push_back(size);
  return type;
}

}  // namespace

Loop::Loop(Builder& b)
    : b_(b), earlier_decisions_(b.graph().decisions.size()), earlier_bytes_(graph_bytes(b)) {}

bool Loop::should_repeat(ValueId condition) const {
  if (!b_.is_constant(condition)) return true;
  const bool is_long =
      graph_bytes(b_) > std::min(earlier_bytes_ + kLongLoopBytes, kLargeGraphBytes);
  return (is_long || b_.graph().decisions.size() > earlier_decisions_) &&
         b_.decide(condition, {}).get(0) != 0;
}

bool Loop::enter(ValueId condition, Variables& variables) {
  head_ = b_.graph().decisions.size();
  const Tensor outcome = decide(condition, variables);
  if (b_.has_guessed()) return true;
  // `Turn` needs those with elements to follow the decision directly.
  for (const bool empty : {false, true}) {
    for (size_t i = 0; i < variables.size(); ++i) {
      const std::optional<Type> type = read_record(outcome, i);
      if (!type || (type->shape.elements() == 0) != empty) continue;
      variables[i] = empty ? b_.constant(graph::Constant(Tensor(*type)))
                           : b_.input({}, *type, graph::Port::Role::carried);
    }
  }
  return outcome.get(0) != 0;
}

void Loop::repeat(ValueId condition, const Variables& variables) { decide(condition, variables); }

Tensor Loop::decide(ValueId condition, const Variables& variables) {
  Ints records;
  std::vector<ValueId> inputs(1);
  for (const std::optional<ValueId>& variable : variables) {
    append_record(records, variable ? std::optional(b_.type(*variable)) : std::nullopt);
    if (variable && b_.shape(*variable).elements() > 0) inputs.push_back(*variable);
  }
  inputs[0] = concat(b_, {cast(b_, condition, DType::int32), integers(b_, records)}, 0);
  const double unused_guess = 0;
  return b_.decide(b_.add(graph::Turn(head_), std::move(inputs)), {&unused_guess, 1});
}

}  // namespace pippin::ops
