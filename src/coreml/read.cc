#include "coreml/read.h"

#include <cstring>

#include "base/fail.h"
#include "classic/transforms.h"
#include "coreml/custom_model.h"
#include "coreml/description.h"
#include "coreml/kinds.h"
#include "coreml/limits.h"
#include "coreml/link.h"
#include "coreml/network/read.h"
#include "coreml/problems.h"
#include "coreml/program/read.h"

namespace pippin::coreml {
namespace {

constexpr int kNewestVersion = 10;

graph::Stage stage_of(std::string name, const ModelDescription& description) {
  return {.name = std::move(name),
          .inputs = description.inputs,
          .outputs = description.outputs,
          .states = description.states,
          .label_output = description.label_output,
          .probability_output = description.probability_output};
}

graph::Network refusal(const graph::Stage& stage, std::string_view kind, std::string_view reason) {
  return {.refusal = fmt::format("stage '{}' ({}): {}", stage.name, kind, reason)};
}

/// The field that holds the model proper. Says what the file is if it has none.
Field body_of(const Message& model) {
  // Writers put the version first, so that is worth saying of a file that doesn't parse.
  const bool begins_rightly = model.bytes().starts_with('\x08');
  std::optional<Field> body;
  try {
    body = model.one_of(200, UINT32_MAX);
  } catch (const ModelError&) {
    require(begins_rightly, "it is not a Core ML model");
    throw;
  }
  if (body) return *body;
  // ONNX keeps its graph in field 7, which Core ML doesn't use.
  require(!model.has(7), "it is an ONNX model, not a Core ML model");
  fail("it is not a Core ML model, or is cut short: it names no kind of model");
}

/// The specification version and the `ModelDescription` message in `coremldata.bin`, which has no
/// published layout. In the files that Apple's compiler writes, a header of 28 bytes is followed by
/// a counted name, 32 bytes that begin with the version, and the counted message.
std::pair<int, Message> read_compiled_header(std::string_view rest) {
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
  return {version, Message(take_counted())};
}

std::vector<std::string> names_of(const std::vector<FeatureDescription>& features) {
  std::vector<std::string> names(features.size());
  std::ranges::transform(features, names.begin(), &FeatureDescription::name);
  return names;
}

/// Flattens a model and those within it into stages.
class Reader {
 public:
  explicit Reader(const Options& options) : options_(options) {}

  graph::Definition read(const Source& source) && {
    ModelDescription description = add_source(source, {});
    description.layers = std::move(layers_);
    // What the first stage takes is what the caller must give, whatever the model declares.
    for (FeatureDescription& input : description.inputs) {
      if (input.kind != FeatureKind::dictionary || stages_.empty()) continue;
      const auto& taken = stages_.front().inputs;
      if (const auto index = classic::find_feature(taken, input.name)) {
        input.string_keys = taken[*index].string_keys;
      }
    }
    graph::Definition definition{std::move(description), std::move(stages_)};
    definition.detach = [folders = std::move(folders_)] {
      int64_t bytes = 0;
      for (const auto& folder : folders) bytes += folder->detach();
      return bytes;
    };
    return definition;
  }

 private:
  struct Place {
    std::string name;  ///< Empty for the outermost model.
    int depth = 0;
  };

  std::string_view function_at(const Place& place) const {
    return place.depth == 0 ? std::string_view(options_.function_name) : "";
  }

  ModelDescription add_source(const Source& source, const Place& place) {
    folders_.push_back(source.folder);
    if (!source.compiled) return add(Message(source.bytes->view()), source, place);
    const auto file = source.folder->find("coremldata.bin");
    require(file != nullptr, "the compiled model lacks coremldata.bin");
    const auto [version, description] = read_compiled_header(file->view());
    Interface interface = read_interface(description, function_at(place));
    interface.description.specification_version = version;
    return add_body(model_kind(kProgramField), {}, std::move(interface), source, place);
  }

  ModelDescription add(const Message& model, const Source& source, const Place& place) {
    require(place.depth <= kMaxNesting, "models are nested past the limit of {}", kMaxNesting);
    require(++models_ <= kMaxStages, "the model is past the limit of {} stages", kMaxStages);
    const Field body = body_of(model);
    const int64_t version = model.integer(1);
    require<UnsupportedError>(
        version <= kNewestVersion,
        "the model has specification version {}, and this pippin reads up to {}; upgrade pippin, "
        "or convert with an older minimum_deployment_target",
        version, kNewestVersion);
    Interface interface = read_interface(model.message(2), function_at(place));
    interface.description.specification_version = static_cast<int>(version);
    return add_body(model_kind(body.number()), body.message(), std::move(interface), source, place);
  }

  ModelDescription add_body(const ModelKind& kind, const Message& body, Interface interface,
                            const Source& source, const Place& place) {
    ModelDescription& description = interface.description;
    description.kind = kind.name;
    graph::Stage stage = stage_of(place.name.empty() ? description.kind : place.name, description);
    switch (kind.family) {
      case Family::pipeline:
      case Family::wrapped_pipeline:
        add_group(stage, [&] {
          add_pipeline(kind.family == Family::pipeline ? body : body.message(1), source, place);
        });
        return description;
      case Family::linked:
        add_group(stage, [&] { add_linked(body, stage, source, place); });
        return description;
      case Family::network:
        network::read(body, source, options_, stage, layers_);
        break;
      case Family::program:
        program::read(body, source, interface.function.empty() ? "main" : interface.function,
                      options_, stage, layers_);
        break;
      default:
        layers_.push_back(
            {stage.name, description.kind, names_of(stage.inputs), names_of(stage.outputs)});
        set_body(kind, body, *source.bytes, stage);
    }
    declare(stage.outputs);
    stages_.push_back(std::move(stage));
    return description;
  }

  void set_body(const ModelKind& kind, const Message& body, const Bytes& file,
                graph::Stage& stage) const {
    if (kind.family == Family::classic) {
      if (kind.read == read_tree_regressor || kind.read == read_tree_classifier)
        count_tree_nodes(body, file);
      if (kind.read == read_suppression) declare_thresholds(body, stage);
      if (kind.read == read_dictionary_vectorizer) declare_keys(body, stage);
      stage.body = kind.read(body, stage);
    } else if (kind.family == Family::custom) {
      stage.body = read_custom_model(body, stage, options_);
    } else {
      stage.body = refusal(stage, kind.name, kind.refusal);
    }
  }

  void add_pipeline(const Message& pipeline, const Source& source, const Place& place) {
    const auto models = pipeline.messages(1, kMaxStages, "stages");
    const auto names = pipeline.texts(2);
    require(!models.empty(), "the pipeline has no stages");
    for (size_t i = 0; i < models.size(); ++i) {
      const std::string own = i < names.size() ? std::string(names[i]) : fmt::format("model{}", i);
      try {
        add(models[i], source,
            {place.name.empty() ? own : fmt::format("{}/{}", place.name, own), place.depth + 1});
      } catch (const ModelError& error) {
        rethrow_within(error, fmt::format("stage '{}'", own));
      }
    }
  }

  /// A link that can't be followed still lets the model be described.
  void add_linked(const Message& link, graph::Stage stage, const Source& source,
                  const Place& place) {
    std::string path;
    try {
      path = find_linked_model(link, source.path);
    } catch (const ModelError& error) {
      stage.body = refusal(stage, "linkedModel", error.what());
      return stages_.push_back(std::move(stage));
    }
    try {
      add_source(Source::at(path), {place.name, place.depth + 1});
    } catch (const ModelError& error) {
      rethrow_within(error, path);
    }
  }

  /// Stages are wired by name, so a name that a group of them uses privately would hide an outer
  /// feature from later stages. Such a feature is set aside before the group, and put back after.
  void add_group(const graph::Stage& group, FunctionRef<void()> add_stages) {
    const auto first = std::ssize(stages_);
    scopes_.emplace_back();
    declare(group.inputs);
    add_stages();
    scopes_.pop_back();
    if (scopes_.empty()) return;
    Scope hidden;
    for (const graph::Stage& stage : std::span(stages_).subspan(first)) {
      for (const FeatureDescription& output : stage.outputs) {
        if (const auto outer = scopes_.back().find(output.name); outer != scopes_.back().end()) {
          hidden.insert(*outer);
        }
      }
    }
    for (const FeatureDescription& output : group.outputs) hidden.erase(output.name);
    declare(group.outputs);
    if (hidden.empty()) return;
    graph::Stage aside{.name = group.name + " (features set aside)"};
    for (const auto& [name, feature] : hidden) {
      aside.inputs.push_back(feature);
      aside.outputs.push_back(feature);
      aside.outputs.back().name = fmt::format("{} (outside {})", name, group.name);
    }
    aside.body = classic::identity(aside);
    stages_.insert(stages_.begin() + first, aside);
    std::swap(aside.inputs, aside.outputs);
    aside.name = group.name + " (features put back)";
    stages_.push_back(std::move(aside));
  }

  void declare(const std::vector<FeatureDescription>& features) {
    if (scopes_.empty()) return;
    for (const FeatureDescription& feature : features) scopes_.back()[feature.name] = feature;
  }

  using Scope = std::map<std::string, FeatureDescription>;

  const Options& options_;
  std::vector<graph::Stage> stages_;
  std::vector<LayerDescription> layers_;
  std::vector<std::shared_ptr<Folder>> folders_;
  std::vector<Scope> scopes_;
  int64_t models_ = 0;
};

}  // namespace

graph::Definition read(const Source& source, const Options& options) {
  return Reader(options).read(source);
}

graph::Definition read(const std::filesystem::path& path, const Options& options) {
  try {
    return read(Source::at(path.string()), options);
  } catch (const ModelError& error) {
    rethrow_within(error, path.string());
  }
}

}  // namespace pippin::coreml
