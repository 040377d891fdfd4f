#include "coreml/program/rows.h"

namespace pippin::coreml::program {

using namespace ops;

Value split_rows(Builder& b, ValueId x) {
  // Each row of a recipe would follow the whole recipe again.
  const std::optional<graph::Constant> known = b.graph().values[x].constant;
  Value result = known ? b.constant(graph::Constant(known->read())) : x;
  result.rows = {std::make_shared<const std::vector<Row>>(), b.type(x).dtype};
  return result;
}

ValueId read_row(Builder& b, const Value& x, int64_t index) {
  const auto found = std::ranges::lower_bound(*x.rows.written, index, {}, &Row::index);
  const bool written = found != x.rows.written->end() && found->index == index;
  return cast(b, written ? found->id : slice(b, x.id, 0, index, index + 1), x.rows.dtype);
}

Value write_row(const Value& x, int64_t index, ValueId row) {
  std::vector<Row> rows = *x.rows.written;
  const auto [first, last] = std::ranges::equal_range(rows, index, {}, &Row::index);
  rows.insert(rows.erase(first, last), {index, row});
  Value result = x;
  result.rows.written = std::make_shared<const std::vector<Row>>(std::move(rows));
  return result;
}

ValueId join_rows(Builder& b, const Value& x) {
  std::vector<ValueId> parts;
  int64_t next = 0;
  const auto keep_until = [&](int64_t end) {
    if (next < end) parts.push_back(cast(b, slice(b, x.id, 0, next, end), x.rows.dtype));
    next = end + 1;
  };
  for (const Row& row : *x.rows.written) {
    keep_until(row.index);
    parts.push_back(cast(b, row.id, x.rows.dtype));
  }
  keep_until(b.shape(x.id)[0]);
  return concat(b, parts, 0);
}

}  // namespace pippin::coreml::program
