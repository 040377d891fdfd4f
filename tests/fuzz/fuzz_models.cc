// Loads, plans and runs whatever libFuzzer makes. An input is a protobuf message with one field for
// each file of a model; tests/fuzz/seeds.py writes the first ones.

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "coreml/proto.h"
#include "coreml/read.h"
#include "custom/expression.h"
#include "pippin/pippin.h"
#include "runtime/loaded_model.h"

namespace pippin {
namespace {

enum : uint32_t { kModel = 1, kWeights, kCompiledHeader, kProgramText, kArchive, kExpression };

// Larger work is no more telling, and would only time out.
constexpr int64_t kMostElements = 1 << 14;
constexpr int64_t kBudget = 16'000'000;
constexpr int kMostSteps = 2000;

std::optional<Feature> example_of(const FeatureDescription& input) {
  const Shape shape = input.shape.value_or(Shape{4, 4});
  if (shape.elements() > kMostElements) return std::nullopt;
  const auto keys = input.string_keys ? Sequence(std::vector<std::string>{"a", "b"})
                                      : Sequence(std::vector<int64_t>{0, 1});
  switch (input.kind) {
    case FeatureKind::array: {
      const Array array = Array::empty(DType::float32, shape);
      for (int i = 0; i < shape.elements(); ++i) array.as<float>()[i] = float((i + 1) % 3);
      return array;
    }
    case FeatureKind::image: {
      const bool color = input.color == ColorSpace::rgb || input.color == ColorSpace::bgr;
      const Image image =
          Image::empty(color ? PixelFormat::rgb : PixelFormat::gray, shape[1], shape[0]);
      std::memset(image.data, 7, image.row_bytes * image.height);
      return image;
    }
    case FeatureKind::string:
      return std::string("a");
    case FeatureKind::dictionary:
      return Dictionary{std::make_shared<const Sequence>(keys), {1, 2}};
    case FeatureKind::sequence:
      return keys;
    default:
      return int64_t{1};
  }
}

void exercise(const coreml::Source& source) {
  const Options options{.compute_units = ComputeUnits::cpu, .memory_budget = kBudget, .threads = 1};
  const Model model(std::make_shared<runtime::LoadedModel>(coreml::read(source, options), options));
  Features inputs;
  for (const FeatureDescription& input : model.description().inputs) {
    std::optional<Feature> value = example_of(input);
    if (!value) return;
    inputs.emplace(input.name, *std::move(value));
  }
  State state = model.make_state();
  int steps = 0;
  PredictOptions extras{.progress = [&](double) { return ++steps < kMostSteps; }};
  if (!model.description().states.empty()) extras.state = &state;
  model.predict(inputs, {}, extras);
}

coreml::Source source_of(const coreml::Message& files) {
  if (const std::string_view archive = files.text(kArchive); !archive.empty()) {
    static const int descriptor = memfd_create("archive", 0);
    if (ftruncate(descriptor, 0) != 0 ||
        pwrite(descriptor, archive.data(), archive.size(), 0) < 0) {
      std::abort();
    }
    return coreml::Source::at(fmt::format("/proc/self/fd/{}", descriptor));
  }
  const auto file = [&](uint32_t field) {
    return coreml::Bytes::hold(std::string(files.text(field)));
  };
  coreml::Source source = coreml::Source::in_memory(
      std::string(files.text(files.has(kProgramText) ? kProgramText : kModel)),
      {{"weights/weight.bin", file(kWeights)}, {"coremldata.bin", file(kCompiledHeader)}});
  source.compiled = files.has(kProgramText);
  return source;
}

void fuzz(const coreml::Message& files) {
  if (!files.has(kExpression)) return exercise(source_of(files));
  graph::Builder b;
  const graph::ValueId x = b.input("x", {DType::float32, {4}});
  custom::build_expression(b, files.text(kExpression), {{"x", x}, {"beta", 0.5}});
}

}  // namespace
}  // namespace pippin

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    pippin::fuzz(pippin::coreml::Message({reinterpret_cast<const char*>(data), size}));
  } catch (const pippin::Error&) {
    return 0;  // A refusal is a right answer; any other exception is a finding.
  }
  return 0;
}
