#include "coreml/read.h"

#include <cstring>

#include "base/fail.h"
#include "coreml/description.h"
#include "coreml/limits.h"
#include "coreml/network/read.h"
#include "coreml/problems.h"
#include "coreml/program/read.h"

namespace pippin::coreml {
namespace {

constexpr int kNewestVersion = 10;

enum class Family : uint8_t {
  pipeline,
  network,
  program,
  classic,
  linked,
  custom,
  apple,
  unspecified
};

struct ModelKind {
  uint32_t field;  ///< In `Model`.
  std::string_view name;
  Family family;
};

constexpr ModelKind kKinds[] = {
    {200, "pipelineClassifier", Family::pipeline},
    {201, "pipelineRegressor", Family::pipeline},
    {202, "pipeline", Family::pipeline},
    {303, "neuralNetworkRegressor", Family::network},
    {403, "neuralNetworkClassifier", Family::network},
    {500, "neuralNetwork", Family::network},
    {502, "mlProgram", Family::program},
    {2000, "textClassifier", Family::apple},
    {2001, "wordTagger", Family::apple},
    {2002, "visionFeaturePrint", Family::apple},
    {2003, "soundAnalysisPreprocessing", Family::apple},
    {2004, "gazetteer", Family::apple},
    {2005, "wordEmbedding", Family::apple},
    {2006, "audioFeaturePrint", Family::apple},
    {3000, "serializedModel", Family::apple},
};

graph::Stage stage_of(std::string name, const ModelDescription& description) {
  return {.name = std::move(name),
          .inputs = description.inputs,
          .outputs = description.outputs,
          .states = description.states,
          .label_output = description.label_output,
          .probability_output = description.probability_output};
}

/// A body that says, when it is lowered, why it can't run.
graph::Network refusal(std::string reason) {
  return {.lower = [reason = std::move(reason)](const graph::Specialization&) -> graph::Graph {
    throw UnsupportedError(reason);
  }};
}

/// The field that holds the model proper. Says what the file is if it has none.
Field body_of(const Message& model) {
  const auto body = model.one_of(200, UINT32_MAX);
  if (body) return *body;
  // ONNX keeps its graph in field 7, which Core ML doesn't use.
  require(!model.has(7), "it is an ONNX model, not a Core ML model");
  fail("it is not a Core ML model, or is cut short: it names no kind of model");
}

/// Flattens a model and those within it into stages.
class Reader {
 public:
  Reader(const Options& options, graph::Definition& definition)
      : options_(options), definition_(definition) {}

  /// `name` is empty for the outermost model.
  ModelDescription add(const Message& model, const Source& source, const std::string& name,
                       int depth) {
    require(depth <= kMaxNesting, "models are nested past the limit of {}", kMaxNesting);
    require(++models_ <= kMaxStages, "the model is past the limit of {} stages", kMaxStages);
    const Field body = body_of(model);
    const int64_t version = model.integer(1);
    require<UnsupportedError>(
        version <= kNewestVersion,
        "the model has specification version {}, and this pippin reads up to {}; upgrade pippin, "
        "or convert with an older minimum_deployment_target",
        version, kNewestVersion);
    const auto* kind = std::ranges::find(kKinds, body.number(), &ModelKind::field);
    require<UnsupportedError>(kind != std::end(kKinds), "model kind {} is newer than pippin",
                              body.number());
    auto [description, function] =
        read_interface(model.message(2), depth == 0 ? options_.function_name : "");
    description.kind = kind->name;
    description.specification_version = static_cast<int>(version);

    if (kind->family == Family::pipeline) {
      add_pipeline(body.number() == 202 ? body.message() : body.message().message(1), source, name,
                   depth);
      return description;
    }
    graph::Stage stage = stage_of(name.empty() ? description.kind : name, description);
    auto& layers = definition_.description.layers;
    if (kind->family == Family::network) {
      network::read(body.message(), source, options_, stage, layers);
    } else if (kind->family == Family::program) {
      program::read(body.message(), source, function.empty() ? "main" : function, options_, stage,
                    layers);
    } else {
      layers.push_back({stage.name, description.kind});
      stage.body = refusal(fmt::format(
          "stage '{}' ({}): its code and weights are part of Apple's operating system, not of the "
          "file, so it can't run anywhere else",
          stage.name, kind->name));
    }
    definition_.stages.push_back(std::move(stage));
    return description;
  }

 private:
  void add_pipeline(const Message& pipeline, const Source& source, const std::string& name,
                    int depth) {
    const auto models = pipeline.messages(1, kMaxStages, "stages");
    const auto names = pipeline.texts(2);
    require(!models.empty(), "the pipeline has no stages");
    for (size_t i = 0; i < models.size(); ++i) {
      const std::string own = i < names.size() ? std::string(names[i]) : fmt::format("model{}", i);
      try {
        add(models[i], source, name.empty() ? own : fmt::format("{}/{}", name, own), depth + 1);
      } catch (const ModelError& error) {
        rethrow_within(error, fmt::format("stage '{}'", own));
      }
    }
  }

  const Options& options_;
  graph::Definition& definition_;
  int64_t models_ = 0;
};

/// `coremldata.bin` has no published layout. In the files that Apple's compiler writes, a header of
/// 28 bytes is followed by a counted name, 32 bytes that begin with the specification version, and
/// a counted `ModelDescription` message.
ModelDescription read_compiled(const Source& source, const Options& options,
                               graph::Definition& definition) {
  const auto file = source.folder->find("coremldata.bin");
  require(file != nullptr, "the compiled model lacks coremldata.bin");
  std::string_view rest = file->view();
  const auto take = [&](uint64_t size) {
    require(size <= rest.size(), "coremldata.bin is cut short or damaged");
    return std::exchange(rest, rest.substr(size)).substr(0, size);
  };
  const auto take_counted = [&] {
    uint64_t size = 0;
    std::memcpy(&size, take(sizeof size).data(), sizeof size);
    return take(size);
  };
  take(28);
  take_counted();
  const int version = static_cast<uint8_t>(take(32).front());
  auto [description, function] = read_interface(Message(take_counted()), options.function_name);
  description.kind = "mlProgram";
  description.specification_version = version;
  graph::Stage& stage = definition.stages.emplace_back(stage_of(description.kind, description));
  program::read({}, source, function.empty() ? "main" : function, options, stage,
                definition.description.layers);
  return description;
}

}  // namespace

graph::Definition read(const Source& source, const Options& options) {
  graph::Definition definition;
  ModelDescription description =
      source.compiled
          ? read_compiled(source, options, definition)
          : Reader(options, definition).add(Message(source.bytes->view()), source, "", 0);
  description.layers = std::move(definition.description.layers);
  definition.description = std::move(description);
  definition.detach = [folder = source.folder] { return folder->detach(); };
  return definition;
}

graph::Definition read(const std::filesystem::path& path, const Options& options) {
  try {
    return read(Source::at(path.string()), options);
  } catch (const ModelError& error) {
    rethrow_within(error, path.string());
  }
}

}  // namespace pippin::coreml
