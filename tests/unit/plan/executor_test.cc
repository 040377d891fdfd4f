#include <gmock/gmock.h>

#include <numeric>

#include "graph/evaluate.h"
#include "ops/build.h"
#include "pippin/error.h"
#include "support/conformance.h"

namespace pippin::test {
namespace {

using graph::Tensor;
using graph::ValueId;
using testing::HasSubstr;

struct Compiled {
  Compiled(const graph::Graph& graph, const Options& options)
      : program(plan::compile(graph, options, weights)), executor(program->make_executor()) {}

  graph::WeightStore weights;
  std::unique_ptr<plan::Program> program;
  std::unique_ptr<plan::Executor> executor;
};

TEST(Executor, TakesTurnsBetweenTheCallersMemoryAndCopies) {
  constexpr int64_t kRows = 300;
  constexpr int64_t kColumns = 500;
  RandomBuilder b;
  const ValueId y = ops::add(b, b.floats({kRows, kColumns}), 1.0);
  const graph::Graph graph = std::move(b).with_outputs({y});
  const Compiled compiled(graph, on_cpu());
  std::vector<float> x(kRows * kColumns);
  std::iota(x.begin(), x.end(), 0.0F);

  for (const int64_t row_stride : {kColumns, kColumns + 12, kColumns}) {
    const bool transposed = row_stride != kColumns;
    std::vector<float> result(kRows * row_stride, -7);
    const ArrayView input{x.data(),
                          DType::float32,
                          {kRows, kColumns},
                          transposed ? Shape{1, kRows} : Shape{kColumns, 1}};
    const ArrayView output{result.data(), DType::float32, {kRows, kColumns}, {row_stride, 1}};
    compiled.executor->run({&input, 1}, {&output, 1}, {});
    for (int64_t i = 0; i < std::ssize(result); ++i) {
      const auto [row, column] = std::div(i, row_stride);
      const int64_t source = row * input.strides[0] + column * input.strides[1];
      ASSERT_EQ(result[i], column < kColumns ? static_cast<float>(source + 1) : -7) << i;
    }
  }
}

TEST(Executor, OutputsMayBeInputsConstantsOrEachOther) {
  RandomBuilder b;
  const ValueId x = b.floats({200, 400});
  const ValueId y = ops::call(b, ops::Function::exp, {x});
  const ValueId turned = ops::transpose(b, y, {1, 0});
  const std::vector outputs{
      x, x, y, y, turned, b.weights({3}), ops::reshape(b, y, {-1}), ops::add(b, y, x)};
  EXPECT_TRUE(matches_reference(std::move(b).with_outputs(outputs), on_cpu()));
}

TEST(Executor, AttentionNeverHoldsItsScoreMatrix) {
  constexpr int64_t kTokens = 1100;
  RandomBuilder b;
  const Shape shape{1, 2, kTokens, 16};
  const ValueId scores =
      ops::mul(b, ops::matmul(b, b.floats(shape), b.floats(shape), false, true), 0.25);
  const ValueId y = ops::matmul(b, ops::softmax(b, scores, -1), b.floats(shape));
  const graph::Graph graph = std::move(b).with_outputs({y});
  EXPECT_LT(Compiled(graph, on_cpu()).program->plan().peak_bytes, kTokens * kTokens * 4);
  EXPECT_TRUE(matches_reference(graph, on_cpu(2, 600'000)));
}

TEST(Executor, OverwritesAnInputWhenTwoTensorsDontFit) {
  constexpr int64_t kTensorBytes = int64_t{16} * 200 * 200 * 4;
  RandomBuilder b;
  ValueId x = b.floats({1, 16, 200, 200});
  for (int block = 0; block < 6; ++block) {
    const ValueId y = ops::conv(b, x, b.weights({16, 16, 3, 3}, 0.1F), {},
                                std::vector<ops::Window>(2, {3, 1, 1, 1, 1}));
    x = ops::add(b, x, ops::normalize(b, y, {2, 3}, 1e-5));
  }
  const graph::Graph graph = std::move(b).with_outputs({x});
  const Options options = on_cpu(2, kTensorBytes * 3 / 2);
  EXPECT_THAT(Compiled(graph, options).program->plan().to_string(),
              HasSubstr("overwrites its input"));
  EXPECT_TRUE(matches_reference(graph, options));
}

TEST(Executor, IsWholeAgainAfterProgressThrows) {
  const graph::Graph graph = random_network(8, 100, 8);
  const Compiled compiled(graph, on_cpu());
  const std::vector<Tensor> inputs = random_inputs(graph);
  const std::vector<Tensor> expected = graph::evaluate(graph, inputs);
  const std::vector<Tensor> first = run(*compiled.executor, graph, inputs);
  std::vector<ArrayView> outputs(first.size());
  std::ranges::transform(first, outputs.begin(), &Tensor::view);

  const std::function<void(double)> cancel = [](double) { throw Cancelled("stop"); };
  EXPECT_THROW(compiled.executor->run(std::array{inputs[0].view()}, outputs, {&cancel}), Cancelled);
  EXPECT_TRUE(is_close(run(*compiled.executor, graph, inputs).back(), expected.back(), 1e-4));
}

}  // namespace
}  // namespace pippin::test
