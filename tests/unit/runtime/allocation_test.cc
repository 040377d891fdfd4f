#include <gmock/gmock.h>

#include "base/buffer.h"
#include "runtime/heap.h"
#include "runtime/models.h"

namespace pippin::test {
namespace {

using testing::Each;

// Heap blocks made by `work`, and one more if it made a `Buffer`, which may be a mapping.
template <class F>
int64_t allocations_in(const F& work) {
  Buffer::take_peak_bytes();
  const int64_t bytes = Buffer::live_bytes();
  const int64_t before = allocation_count();
  work();
  return allocation_count() - before + (Buffer::take_peak_bytes() > bytes ? 1 : 0);
}

TEST(Allocation, NoneInBoundProductsSyncOrAsync) {
  const Shape shape{4, 32, 32};
  const Array c = filled(shape, 0);
  Session session = product_model(shape).session();
  session.bind({{"a", filled(shape, 2)}, {"b", filled(shape, 3)}}, {{"c", c}});
  struct {
    void* bound;
    int hits = 0;
  } seen{c.data};
  const auto count = [&seen](const Features& outputs, const std::exception_ptr& error) {
    if (!error && std::get<Array>(outputs.at("c")).data == seen.bound) ++seen.hits;
  };
  session.predict_async(count);
  session.wait();

  const auto predict_many = [&] {
    for (int i = 0; i < 10'000; ++i) {
      count(session.predict(), nullptr);
      session.predict_async(count);
      session.wait();
    }
  };
  EXPECT_EQ(allocations_in(predict_many), 0);
  EXPECT_EQ(seen.hits, 20'001);
  EXPECT_THAT(values_of(c), Each(2 * 3 * 32));
}

TEST(Allocation, NoneInARepeatedConvolution) {
  const Model model = blur_model(200);
  const Features inputs{{"x", filled({1, 8, 200, 200}, 1)}};
  Features outputs;
  Session session = model.session();
  session.predict(inputs, outputs);
  EXPECT_EQ(allocations_in([&] { session.predict(inputs, outputs); }), 0);
  outputs = model.predict(inputs, std::move(outputs));
  EXPECT_EQ(allocations_in([&] { outputs = model.predict(inputs, std::move(outputs)); }), 0);
}

TEST(Allocation, NoneWhenAClassifierTurnsToALongerLabel) {
  const std::string longer(100, 'b');
  Session session = load(ReluFile({"a", longer}).path).session();
  const Array x = filled({2}, 1);
  const Features inputs{{"x", x}};
  Features outputs;
  session.predict(inputs, outputs);
  EXPECT_EQ(std::get<std::string>(outputs.at("label")), "a");
  x.as<float>()[1] = 2;
  EXPECT_EQ(allocations_in([&] { session.predict(inputs, outputs); }), 0);
  EXPECT_EQ(std::get<std::string>(outputs.at("label")), longer);
}

TEST(Allocation, NoneWhenShapesAlternate) {
  Session session = load(ReluFile().path).session();
  const std::array<Features, 2> inputs{{{{"x", filled({5}, 1)}}, {{"x", filled({900}, 1)}}}};
  std::array<Features, 2> outputs;
  const auto predict_both = [&] {
    for (const int i : {0, 1}) session.predict(inputs[i], outputs[i]);
  };
  predict_both();
  EXPECT_EQ(allocations_in(predict_both), 0);
}

TEST(Allocation, AResultMakesWayForAnotherShapeButTheCallersBufferDoesNot) {
  Session session = load(ReluFile().path).session();
  Features outputs;
  session.predict({{"x", filled({2}, 1)}}, outputs);
  session.predict({{"x", filled({3}, 2)}}, outputs);
  EXPECT_THAT(values_of(outputs.at("y")), testing::ElementsAre(2, 2, 2));
  outputs["y"] = filled({2}, 0);
  EXPECT_THROW(session.predict({{"x", filled({3}, 2)}}, outputs), InputError);
}

TEST(Allocation, ADroppedResultIsUsedAgainAndAKeptOneIsNot) {
  const Model model = load(ReluFile().path);
  const auto predict = [&](float value) {
    return std::get<Array>(model.predict({{"x", filled({1'000'000}, value)}}).at("y"));
  };
  const Array kept = predict(1);
  const void* dropped = predict(2).data;
  const int64_t bytes = Buffer::live_bytes();
  const Array third = predict(3);
  EXPECT_EQ(third.data, dropped);
  EXPECT_EQ(Buffer::live_bytes(), bytes);
  EXPECT_THAT(values_of(kept), Each(1));
}

// Fails the first allocation of `work`, then the second, and so on until it gets through.
template <class F>
void fail_each_allocation(const F& work) {
  work();  // What is made once per process is no leak.
  for (int64_t skipped = 0;; ++skipped) {
    const int64_t live = live_allocations();
    const int64_t bytes = Buffer::live_bytes();
    const int64_t start = allocation_count();
    bool failed = false;
    fail_allocation(skipped);
    try {
      work();
    } catch (const std::bad_alloc&) {
      failed = true;
    } catch (const MemoryError&) {
      failed = true;
    }
    fail_allocation(-1);
    const bool reached = allocation_count() - start > skipped;
    ASSERT_EQ(live_allocations(), live) << "after failing allocation " << skipped;
    ASSERT_EQ(Buffer::live_bytes(), bytes) << "after failing allocation " << skipped;
    if (!reached) {
      EXPECT_FALSE(failed);
      return;
    }
  }
}

TEST(Allocation, AnyOfALoadAndPredictionMayFail) {
  const ReluFile file({"a", "b"});
  fail_each_allocation([&] {
    const Features outputs = load(file.path).predict({{"x", filled({2}, 1)}});
    if (std::get<std::string>(outputs.at("label")) != "a") throw std::logic_error("wrong label");
  });
}

TEST(Allocation, AnyOfPlanningConvolutionsMayFail) {
  fail_each_allocation([] {
    blur_model(24, {.threads = 2}).predict({{"x", filled({1, 8, 24, 24}, 1)}});
  });
}

TEST(Allocation, AModelWorksAfterAnyOfAPredictionFailed) {
  const Model model = load(ReluFile().path);
  bool failed = true;
  for (int64_t size = 10; failed; ++size) {
    const Features inputs{{"x", filled({size}, 2)}};
    const int64_t start = allocation_count();
    fail_allocation(size - 10);
    try {
      model.predict(inputs);
    } catch (const std::exception&) {
      // Whichever error it is, the next prediction must work.
    }
    fail_allocation(-1);
    failed = allocation_count() - start > size - 10;
    ASSERT_THAT(values_of(model.predict(inputs).at("y")), Each(2));
  }
}

}  // namespace
}  // namespace pippin::test
