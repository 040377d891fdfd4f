#include <gmock/gmock.h>

#include <future>
#include <thread>

#include "base/buffer.h"
#include "runtime/models.h"

namespace pippin::test {
namespace {

using testing::Each;
using testing::FloatNear;
using testing::HasSubstr;
using testing::ThrowsMessage;

template <class F>
void on_eight_threads(const F& work) {
  std::vector<std::jthread> threads;
  for (int t = 1; t <= 8; ++t) threads.emplace_back(work, t);
}

Model scaling_model(float factor) {
  const Array weights = filled({256, 256}, 0);
  for (int64_t i = 0; i < 256; ++i) weights.as<float>()[i * 257] = factor;
  GraphBuilder graph;
  const Value x = graph.input("x", {64, 256});
  graph.output("y", graph.apply("relu", {graph.matmul(x, graph.constant(weights))}));
  return graph.build();
}

TEST(Concurrency, TwoModelsWithTheSameNamesDontMix) {
  const std::array shared{scaling_model(3), scaling_model(2)};
  for (const bool share : {true, false}) {
    on_eight_threads([&](int t) {
      const float factor = t % 2 == 1 ? 2 : 3;
      const Model model = share ? shared[t % 2] : scaling_model(factor);
      const Features inputs{{"x", filled({64, 256}, float(t))}};
      const std::vector<float> expected(size_t{64} * 256, factor * float(t));
      for (int i = 0; i < 100; ++i)
        ASSERT_TRUE(values_of(model.predict(inputs).at("y")) == expected);
    });
  }
}

TEST(Concurrency, ThreadsPlanMoreShapesThanTheCacheHolds) {
  const ReluFile file;
  for (const std::optional<int64_t> budget : {std::optional<int64_t>{}, {kSmallestBudget}}) {
    const Model model = load(file.path, {.memory_budget = budget});
    on_eight_threads([&](int t) {
      Session session = model.session();
      for (int64_t i = 0; i < 150; ++i) {
        const int64_t size = 1 + i * t % 200;
        Features outputs;
        session.predict({{"x", filled({size}, float(t))}}, outputs);
        ASSERT_EQ(values_of(outputs.at("y")), std::vector<float>(size, float(t)));
      }
    });
  }
}

TEST(Concurrency, CallsWaitRatherThanPassTheBudget) {
  const int64_t peak = blur_model(256).plan().peak_bytes;
  const Features inputs{{"x", filled({1, 8, 256, 256}, 1)}};
  std::vector<Features> outputs(9);
  for (Features& each : outputs) each["y"] = filled({1, 8, 252, 252}, 7);
  const int64_t before = Buffer::live_bytes();
  Buffer::take_peak_bytes();

  const int64_t budget = peak * 5 / 2;
  const Model model = blur_model(256, {.memory_budget = budget});
  on_eight_threads([&](int t) {
    Session session = model.session();
    for (int i = 0; i < 5; ++i) session.predict(inputs, outputs[t]);
  });
  EXPECT_LE(Buffer::take_peak_bytes() - before, budget);
  EXPECT_THAT(values_of(outputs[8].at("y")), Each(FloatNear(0, 1e-4)));
}

TEST(Concurrency, ABatchKeepsItsOrderAndNamesABadItem) {
  const Model model = load(ReluFile().path, {.threads = 4});
  std::vector<Features> items;
  for (int i = 1; i <= 11; ++i) items.push_back({{"x", filled({i}, float(i))}});
  const std::vector<Features> results = model.predict_batch(items);
  for (int i = 1; i <= 11; ++i) {
    EXPECT_EQ(values_of(results[i - 1].at("y")), std::vector<float>(i, float(i)));
  }
  items[6]["x"] = filled({2, 2}, 0);
  EXPECT_THAT([&] { model.predict_batch(items); },
              ThrowsMessage<InputError>(HasSubstr("item 6: input 'x'")));
}

TEST(Async, AHandlerStartsTheNextPrediction) {
  Session session = load(ReluFile().path).session();
  const Array x = filled({3}, 0);
  session.bind({{"x", x}});
  Completion count = [&](const Features& outputs, const std::exception_ptr&) {
    x.as<float>()[0] = values_of(outputs.at("y"))[0] + 1;
    if (x.as<float>()[0] < 50) session.predict_async(count);
  };
  session.predict_async(count);
  session.wait();
  EXPECT_EQ(x.as<float>()[0], 50);
}

TEST(Async, AnErrorReachesTheHandler) {
  Session session = load(ReluFile().path).session();
  session.bind({{"z", filled({3}, 0)}});
  std::exception_ptr failure;
  session.predict_async([&](const Features&, const std::exception_ptr& error) { failure = error; });
  session.wait();
  ASSERT_TRUE(failure);
  EXPECT_THROW(std::rethrow_exception(failure), FeatureNameError);
}

TEST(Async, ABusySessionRefusesAndAProgressCallbackCancels) {
  Session session = load(ReluFile().path).session();
  std::promise<bool> go_on;
  const std::shared_future<bool> answer = go_on.get_future();
  session.bind({{"x", filled({3}, 0)}}, {}, {.progress = [&](double) { return answer.get(); }});
  std::exception_ptr failure;
  session.predict_async([&](const Features&, const std::exception_ptr& error) { failure = error; });
  EXPECT_THAT([&] { session.predict(); }, ThrowsMessage<InputError>(HasSubstr("busy")));
  go_on.set_value(false);
  session.wait();
  ASSERT_TRUE(failure);
  EXPECT_THROW(std::rethrow_exception(failure), Cancelled);
}

}  // namespace
}  // namespace pippin::test
