#include "coreml/program/read.h"

#include <bit>
#include <mutex>
#include <set>
#include "coreml/program/call.h"
#include "coreml/program/patch.h"

namespace pippin::coreml::program {
namespace {

using graph::Port;
using graph::Specialization;

constexpr std::string_view kScorePort = "classify:scores";

int version_of(const std::string& opset) {
  for (int version = 5; version <= 9; ++version) {
    // iOS went from 18 to 26.
    const int ios = version == 9 ? 26 : version + 10;
    if (opset == fmt::format("CoreML{}", version) || opset == fmt::format("ios{}", ios)) return ios;
  }
  fail<UnsupportedError>(
      "the opset '{}' is unknown; pippin has CoreML5 (iOS 15) to CoreML9 (iOS 26)", opset);
}

// Visits every operation, in order, with the names that are defined where it stands.
using Names = std::set<std::string_view>;
void walk(const Block& block, Names& names, FunctionRef<void(const Operation&)> visit) {
  for (const Variable& input : block.inputs) names.insert(input.name);
  for (const Operation& operation : block.operations) {
    for (const auto& [parameter, bindings] : operation.inputs) {
      for (const Binding& binding : bindings) {
        require(binding.literal || names.contains(binding.name),
                "layer '{}' ({}) reads '{}', which nothing before it makes", operation.name,
                operation.type, binding.name);
      }
    }
    visit(operation);
    for (const Block& inner : operation.blocks) walk(inner, names, visit);
    for (const Variable& output : operation.outputs) names.insert(output.name);
  }
}

LayerDescription describe(const Operation& operation, const Names& constants) {
  LayerDescription layer{operation.name, operation.type};
  for (const auto& [parameter, bindings] : operation.inputs) {
    for (const Binding& binding : bindings) {
      if (!binding.literal && !constants.contains(binding.name))
        layer.inputs.push_back(binding.name);
    }
  }
  for (const Variable& output : operation.outputs) layer.outputs.push_back(output.name);
  return layer;
}

std::shared_ptr<const Sequence> labels_of(const Operation& classify) {
  const auto found = classify.inputs.find("classes");
  require(found != classify.inputs.end() && found->second.size() == 1 && found->second[0].literal,
          "layer '{}' (classify) has no list of classes", classify.name);
  const Literal& classes = *found->second[0].literal;
  return classes.is_text() ? std::make_shared<Sequence>(classes.strings)
                           : std::make_shared<Sequence>(classes.integers);
}

/// The input axis that a bucket covers, and the bucket's sizes.
struct BucketAxis {
  size_t input = 0;
  int axis = 0;
  int64_t smallest = 0;
  int64_t largest = 0;
};

// A function with all that lowering it needs.
class Program {
 public:
  Program(Function function, const graph::Stage& stage, CustomLayers custom_layers)
      : function_(std::move(function)),
        inputs_(stage.inputs),
        outputs_(stage.outputs),
        states_(stage.states),
        custom_layers_(std::move(custom_layers)) {}

  const Block& body() const { return function_.body; }
  void note_unknown(const Operation& operation) { unknown_.push_back(&operation); }

  graph::Graph lower(const Specialization& specialization) {
    const std::optional<BucketAxis> bucket = bucket_for(specialization);
    const bool rounded =
        bucket && specialization.shapes[bucket->input][bucket->axis] == bucket->largest;
    return lower(specialization, rounded ? bucket : std::nullopt);
  }

  void round_to_bucket(Specialization& specialization) {
    if (const auto bucket = bucket_for(specialization))
      specialization.shapes[bucket->input][bucket->axis] = bucket->largest;
  }

 private:
  // A decoding step has every ranged axis at its least but the one that grows.
  std::optional<BucketAxis> growing_axis(const Specialization& specialization) const {
    // Attention over this much padding costs little beside reading the weights.
    constexpr int64_t kFirstBucket = 128;
    std::optional<BucketAxis> found;
    for (size_t input = 0; input < inputs_.size() && !states_.empty(); ++input) {
      const std::vector<SizeRange>& ranges = inputs_[input].ranges;
      for (int axis = 0; axis < std::ssize(ranges) && inputs_[input].kind == FeatureKind::array;
           ++axis) {
        const int64_t size = specialization.shapes[input][axis];
        const int64_t least = std::max<int64_t>(ranges[axis].min, 1);
        if (size <= least) continue;
        if (found) return {};
        const auto power = std::max(
            static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size))), kFirstBucket);
        found = {input, axis, std::max(least, power == kFirstBucket ? 0 : power / 2) + 1,
                 std::min(power, ranges[axis].max.value_or(power))};
      }
    }
    return found;
  }

  // The first use of a bucket tries whether the function can be lowered for it.
  std::optional<BucketAxis> bucket_for(const Specialization& specialization) {
    const std::optional<BucketAxis> bucket = growing_axis(specialization);
    if (!bucket || bucket->smallest >= bucket->largest) return {};
    const std::scoped_lock lock(mutex_);
    const auto [verdict, untried] =
        fits_.try_emplace({bucket->input, bucket->axis, bucket->largest}, false);
    if (untried) {
      Specialization largest{specialization.shapes};
      largest.shapes[bucket->input][bucket->axis] = bucket->largest;
      try {
        verdict->second = lower(largest, bucket).decisions.empty();
      } catch (const Bucket::Unfit&) {
        return {};
      } catch (const ModelError&) {
        return {};
      }
    }
    return verdict->second ? bucket : std::nullopt;
  }

  const Variable& parameter(const std::string& name) const {
    const auto found = std::ranges::find(body().inputs, name, &Variable::name);
    require(found != body().inputs.end(), "the program has no input '{}'", name);
    require<UnsupportedError>(found->element != nullptr, "input '{}' has no type that pippin knows",
                              name);
    return *found;
  }

  Value add_input(graph::Builder& b, const FeatureDescription& input, const Shape& shape) const {
    const Variable& declared = parameter(input.name);
    const DType dtype = declared.element->dtype;
    if (input.kind == FeatureKind::image) {
      const bool gray = input.color == ColorSpace::gray || input.color == ColorSpace::gray_float16;
      const graph::Type type{is_float(dtype) ? dtype : DType::float32,
                             {1, gray ? 1 : 3, shape[0], shape[1]}};
      return ops::cast(b, b.input(input.name, type, true), dtype);
    }
    const ValueId port = b.input(input.name, {dtype, shape});
    // An array has at least one axis, so a scalar is described as (1).
    return declared.shape == Shape{} ? ops::reshape(b, port, {}) : port;
  }

  void add_outputs(Lowering& lowering, const std::vector<std::optional<Value>>& results) const {
    graph::Builder& b = lowering.b;
    for (const FeatureDescription& output : outputs_) {
      if (output.kind != FeatureKind::array && output.kind != FeatureKind::image) continue;
      const auto name = std::ranges::find(body().outputs, output.name);
      require(name != body().outputs.end(), "the program has no output '{}'", output.name);
      const std::optional<Value>& result = results[name - body().outputs.begin()];
      require(result || lowering.stopped, "nothing makes the output '{}'", output.name);
      const bool picture = output.kind == FeatureKind::image;
      fit_if(!result || result->padded.none());
      ValueId value =
          result ? lowering.tensor(*result) : ops::filled(b, {DType::float32, {1, 1, 1, 1}}, 0);
      if (b.shape(value).rank() == 0) value = ops::reshape(b, value, {1});
      b.output(output.name, picture ? ops::cast(b, value, DType::float32) : value, picture);
    }
    if (lowering.scores) b.output(std::string(kScorePort), *lowering.scores);
  }

  graph::Graph lower(const Specialization& specialization,
                     const std::optional<BucketAxis>& bucket) const {
    graph::Builder b(specialization.decided);
    Lowering lowering(b, version_of(function_.opset), custom_layers_);
    for (const Operation* operation : unknown_) {
      lowering.problems.attempt(operation->name, operation->type, [] {
        fail<UnsupportedError>("pippin doesn't know this operation");
      });
    }
    std::map<std::string_view, Value> given;
    for (size_t i = 0; i < inputs_.size(); ++i)
      given[inputs_[i].name] = add_input(b, inputs_[i], specialization.shapes[i]);
    for (const FeatureDescription& state : states_) {
      const Variable& declared = parameter(state.name);
      lowering.states[state.name] = b.input(
          state.name, {declared.element->dtype, state.shape.value_or(Shape{})}, Port::Role::state);
      lowering.states[state.name].read_as = declared.element->dtype;
      given[state.name].state = state.name;
    }
    if (bucket) {
      const std::string& name = inputs_[bucket->input].name;
      lowering.bucket.emplace(b, name, specialization.shapes[bucket->input], bucket->axis,
                              bucket->smallest);
      given[name].padded.set(bucket->axis);
    }
    Values arguments;
    for (const Variable& input : body().inputs) {
      require(given.contains(input.name), "the model doesn't describe the program's input '{}'",
              input.name);
      arguments.push_back(given[input.name]);
    }
    const std::vector<std::optional<Value>> results = lowering.run(body(), std::move(arguments));
    lowering.problems.raise();
    add_outputs(lowering, results);
    for (const auto& [name, after] : lowering.states) write_back(b, std::string(name), after);
    return std::move(b).finish();
  }

  Function function_;
  std::vector<FeatureDescription> inputs_;
  std::vector<FeatureDescription> outputs_;
  std::vector<FeatureDescription> states_;
  CustomLayers custom_layers_;
  std::vector<const Operation*> unknown_;
  std::mutex mutex_;
  std::map<std::tuple<size_t, int, int64_t>, bool> fits_;
};

}  // namespace

void read(const Message& program, const Source& source, std::string_view function,
          const Options& options, graph::Stage& stage, std::vector<LayerDescription>& layers) {
  const auto shared = std::make_shared<Program>(
      source.compiled ? parse_text(source, function) : parse_proto(program, source, function),
      stage, options.custom_layers);
  graph::Network network;
  Names names;
  Names constants;
  walk(shared->body(), names, [&](const Operation& operation) {
    if (operation.type != "const") {
      layers.push_back(describe(operation, constants));
    } else if (!operation.outputs.empty()) {
      constants.insert(operation.outputs[0].name);
    }
    if (find_rule(operation.type) == nullptr) shared->note_unknown(operation);
    if (operation.type == "classify") {
      network.labels = labels_of(operation);
      network.score_port = kScorePort;
    }
  });
  network.lower = [shared](const Specialization& specialization) {
    return shared->lower(specialization);
  };
  if (!stage.states.empty()) {
    network.round_to_bucket = [shared](Specialization& specialization) {
      shared->round_to_bucket(specialization);
    };
  }
  stage.body = std::move(network);
}

}  // namespace pippin::coreml::program
