#include <cmath>

#include "gpu/harness.h"
#include "ops/build_recurrent.h"

namespace pippin::test {
namespace {

using graph::Builder;
using graph::ValueId;
using ops::Function;

struct RecurrentCase {
  const char* name;
  DType dtype;
  int64_t gates;
  int64_t batch;
  int64_t units;
  bool backward = false;
};

ops::Nonlinearity calling(Function function) {
  return [function](Builder& cell, ValueId x) { return ops::call(cell, function, {x}); };
}

class Recurrences : public testing::TestWithParam<RecurrentCase> {};

TEST_P(Recurrences, AgreeWithTheReferenceHoweverTheyAreCut) {
  const auto& [name, dtype, gates, batch, units, backward] = GetParam();
  Builder b;
  const ops::Recurrence layer{.x = b.input("x", {dtype, {6, batch, 8}}),
                              .hidden = b.input("hidden", {dtype, {batch, units}}),
                              .input_weights = seeded(b, dtype, {gates * units, 8}),
                              .hidden_weights = seeded(b, dtype, {gates * units, units},
                                                       2 / std::sqrt(static_cast<float>(units))),
                              .backward = backward,
                              .activation = calling(Function::tanh),
                              .gate_activation = calling(Function::sigmoid)};
  const ops::Recurred result =
      gates == 3
          ? ops::gru(b, layer, true)
          : ops::lstm(b, layer, {.cell = layer.hidden, .output_activation = layer.activation});
  b.output("last", result.cell);
  for (size_t rank = 0; rank < (on_cuda() ? 7U : 3U); ++rank) {
    EXPECT_TRUE(agrees(b, result.sequence, {.tiling_rank = rank}));
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, Recurrences,
                         testing::Values(RecurrentCase{"lstm", DType::float16, 4, 2, 256},
                                         RecurrentCase{"two_stages", DType::float32, 3, 7, 21,
                                                       true}),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace pippin::test
