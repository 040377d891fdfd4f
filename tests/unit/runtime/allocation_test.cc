#include <gmock/gmock.h>

#include "base/buffer.h"
#include "coreml/program/read.h"
#include "runtime/heap.h"
#include "runtime/loaded_model.h"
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

// A program of `model.mil` operations from x (1, n) and a state "cache" (1, 512) to y.
Model program_model(const std::string& operations) {
  coreml::Source source = coreml::Source::in_memory(
      "program(1.3) { func main<ios18>(tensor<fp32, [1, ?]> x, state<tensor<fp32, [1, 512]>> "
      "cache) {" +
      operations + "} -> (y); }");
  source.compiled = true;
  const graph::Stage stage{
      .inputs = {{.name = "x", .shape = Shape{1, 1}, .ranges = {{1, 1}, {1, 512}}}},
      .outputs = {{.name = "y"}},
      .states = {{.name = "cache", .shape = Shape{1, 512}}}};
  graph::Definition definition{.stages = {stage}};
  definition.description.inputs = stage.inputs;
  definition.description.outputs = stage.outputs;
  definition.description.states = stage.states;
  coreml::program::read({}, source, "main", {}, definition.stages[0],
                        definition.description.layers);
  return Model(std::make_shared<runtime::LoadedModel>(std::move(definition),
                                                      Options{.compute_units = ComputeUnits::cpu}));
}

TEST(Allocation, NoneAsADecodersContextGrows) {
  // Writes 2 at position n - 1 of the cache, and multiplies x by the first n.
  const Model model = program_model(R"(
      tensor<int32, [2]> end = shape(x = x);
      tensor<int32, [2]> begin = sub(x = end, y = int32(1));
      tensor<fp32, [1, 512]> old = read_state(input = cache);
      tensor<fp32, [1, 512]> new = slice_update(x = old, update = tensor<fp32, [1, 1]>([[2]]), begin = begin, end = end);
      write_state(input = cache, data = new);
      tensor<fp32, [1, ?]> seen = slice_by_index(x = new, begin = tensor<int32, [2]>([0, 0]), end = end);
      tensor<fp32, [1, 1]> y = matmul(x = x, y = seen, transpose_y = bool(true));)");
  Session session = model.session();
  State state = model.make_state();
  Features outputs;
  for (int64_t n = 1; n <= 200; ++n) {
    const Features inputs{{"x", filled({1, n}, 1)}};
    const int64_t made =
        allocations_in([&] { session.predict(inputs, outputs, {.state = &state}); });
    EXPECT_EQ(made > 0, n <= 2 || n == 129) << n;
    EXPECT_THAT(values_of(outputs.at("y")), Each(2 * n));
  }
}

TEST(Allocation, NoneWhenDecisionsRepeat) {
  // Doubles x until it reaches 100.
  const Model model = program_model(R"(
      tensor<fp32, [1, 1]> y = while_loop(loop_vars = x) {
        test(tensor<fp32, [1, 1]> v) { bool more = less(x = v, y = fp32(100)); } -> (more);
        body(tensor<fp32, [1, 1]> v) { tensor<fp32, [1, 1]> w = add(x = v, y = v); } -> (w);
      };)");
  Session session = model.session();
  State state = model.make_state();
  Features outputs;
  session.predict({{"x", filled({1, 1}, 3)}}, outputs, {.state = &state});
  const Features inputs{{"x", filled({1, 1}, 2)}};
  EXPECT_EQ(allocations_in([&] { session.predict(inputs, outputs, {.state = &state}); }), 0);
  EXPECT_THAT(values_of(outputs.at("y")), Each(128));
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
