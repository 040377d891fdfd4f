#include "pippin/model.h"

#include "base/fail.h"
#include "coreml/read.h"
#include "runtime/checks.h"
#include "runtime/runner.h"
#include "runtime/views.h"

namespace pippin {

Model::Model(std::shared_ptr<runtime::LoadedModel> model) : model_(std::move(model)) {}

const ModelDescription& Model::description() const { return model_->description(); }

Plan Model::plan(const Shapes& shapes) const {
  std::vector<std::optional<Shape>> by_input(description().inputs.size());
  for (const auto& [name, shape] : shapes) {
    runtime::dense_bytes(DType::uint8, shape);
    by_input[runtime::index_of(description().inputs, name, "input")] = shape;
  }
  return model_->plan(std::move(by_input));
}

Plan Model::plan_for(const Features& inputs) const {
  Shapes shapes;
  for (const auto& [name, feature] : inputs) {
    if (const auto* image = std::get_if<Image>(&feature)) {
      shapes[name] = {image->height, image->width};
    } else if (const std::optional<ArrayView> numbers = runtime::numbers_of(feature)) {
      shapes[name] = numbers->shape;
    }
  }
  return plan(shapes);
}

Features Model::predict(const Features& inputs, Features outputs,
                        const PredictOptions& options) const {
  model_->with_runner([&](runtime::Runner& runner) { runner.predict(inputs, outputs, options); });
  return outputs;
}

State Model::make_state() const {
  return State(std::make_shared<runtime::StateBuffers>(description().states));
}

Model load(const std::filesystem::path& path, const Options& options) {
  graph::Definition definition = coreml::read(path, options);
  try {
    auto model = std::make_shared<runtime::LoadedModel>(std::move(definition), options);
    model->origin = runtime::origin_of(path, options);
    return Model(std::move(model));
  } catch (const UnsupportedError& error) {
    fail<UnsupportedError>("{}: {}", path.string(), error.what());
  } catch (const ModelError& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

Inspection inspect(const std::filesystem::path& path, const Options& options) {
  graph::Definition definition = coreml::read(path, options);
  Inspection result{std::move(definition.description), {}};
  for (const graph::Stage& stage : definition.stages) {
    const auto* network = std::get_if<graph::Network>(&stage.body);
    if (network == nullptr) continue;
    try {
      runtime::at_declared_shapes(stage, [&](const auto& shapes) { network->lower(shapes); });
    } catch (const ModelError& error) {
      result.problems.emplace_back(error.what());
    }
  }
  return result;
}

}  // namespace pippin
