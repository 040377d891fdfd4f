// Loads, plans and runs whatever libFuzzer makes.

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ctime>

#include "coreml/proto.h"
#include "coreml/read.h"
#include "examples.h"
#include "files.h"
#include "pippin/pippin.h"
#include "runtime/loaded_model.h"

namespace pippin::fuzz {
namespace {

constexpr int64_t kBudget = 4'000'000;
constexpr double kLongestPrediction = 0.002;
constexpr int kMostSteps = 50;
// Enough that trees are scored in blocks.
constexpr size_t kRows = 41;
constexpr clock_t kLongestKept = CLOCKS_PER_SEC / 10;

/// How far the inputs got, since a run that loads nothing would also find nothing.
struct Tally {
  int64_t tried = 0;
  int64_t planned = 0;
  int64_t predicted = 0;

  ~Tally() { fmt::print(stderr, "tried {} planned {} predicted {}\n", tried, planned, predicted); }
} tally;

Options options() {
  return {.compute_units = ComputeUnits::cpu,
          .memory_budget = kBudget,
          .threads = 1,
          .custom_layers = {{"Swish", {.expression = "x * sigmoid(x)"}}}};
}

void predict_rows(const Model& model, const Features& inputs) {
  Table table;
  for (const auto& [name, value] : inputs) table[name] = std::vector<Feature>(kRows, value);
  model.predict_table(table);
}

void exercise(const Model& model) {
  ++tally.planned;
  State state = model.make_state();
  int steps = 0;
  PredictOptions extras{.progress = [&](double) { return ++steps < kMostSteps; }};
  if (!model.description().states.empty()) extras.state = &state;
  for (const bool odd : {false, true}) {
    const std::optional<Features> inputs = example_inputs(model.description(), odd);
    if (!inputs) return;
    const Plan plan = model.plan_for(*inputs);
    double seconds = 0;
    for (const Step& step : plan.steps) seconds += step.estimated_seconds;
    if (seconds > kLongestPrediction) return;
    model.predict(*inputs, {}, extras);
    if (!odd) ++tally.predicted;
    if (plan.arena_bytes == 0 && seconds == 0) predict_rows(model, *inputs);
  }
}

coreml::Source archive_source(std::string_view archive) {
  static const int descriptor = memfd_create("archive", 0);
  if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, archive.data(), archive.size(), 0) < 0) {
    std::abort();
  }
  return coreml::Source::at(fmt::format("/proc/self/fd/{}", descriptor));
}

coreml::Source source_of(const coreml::Message& files) {
  if (files.has(kArchive)) return archive_source(files.text(kArchive));
  const auto file = [&](uint32_t field) {
    return coreml::Bytes::hold(std::string(files.text(field)));
  };
  coreml::Source source = coreml::Source::in_memory(
      std::string(files.text(files.has(kProgramText) ? kProgramText : kModel)),
      {{"weights/weight.bin", file(kWeights)}, {"coremldata.bin", file(kCompiledHeader)}});
  source.compiled = files.has(kProgramText);
  return source;
}

Model expression_model(std::string_view expression) {
  GraphBuilder graph;
  const std::array weights{0.5F, -2.0F};
  const std::vector<Value> outputs =
      graph.custom({.expression = std::string(expression)}, {.parameters = {{"beta", 0.5}}},
                   {graph.input("x", {2, 3, 5}), graph.input("i", {5}, DType::int32)},
                   {graph.constant(Array::wrap(weights.data(), DType::float32, {2}))});
  graph.output("y", outputs[0]);
  return graph.build(options());
}

Model model_of(const coreml::Message& files) {
  if (files.has(kExpression)) return expression_model(files.text(kExpression));
  return Model(
      std::make_shared<runtime::LoadedModel>(coreml::read(source_of(files), options()), options()));
}

}  // namespace
}  // namespace pippin::fuzz

// Outputs lie outside the budget, so a large one is refused as on a small machine. Any other large
// allocation is a finding. Short stack traces keep it fast.
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=48:malloc_context_size=2:"
         "quarantine_size_mb=32";
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pippin;
  const clock_t start = clock();
  ++fuzz::tally.tried;
  try {
    fuzz::exercise(fuzz::model_of(coreml::Message({reinterpret_cast<const char*>(data), size})));
  } catch (const Error&) {
    // A refusal is a right answer; any other exception is a finding.
  }
  // A slow input would make slow children, so it stays out of the corpus.
  return clock() - start > fuzz::kLongestKept ? -1 : 0;
}
