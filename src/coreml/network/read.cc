#include "coreml/network/read.h"

#include "coreml/description.h"
#include "coreml/network/lowering.h"
#include "coreml/network/weights.h"

namespace pippin::coreml::network {
namespace {

/// Whether it is a `permute` or a `reshape` that trades the axis of steps for others.
bool moves_steps(const Statement& layer) {
  if (layer.field != 300 && layer.field != 310) return false;
  const Ints values = layer.params.integers(1);
  return values.size() == 4 && (layer.field == 300 || values[0] != 0);
}

/// Maps a network's features to its tensors and back.
class Network {
 public:
  Network(const Message& message, Block block, const Source& source, Options options,
          graph::Stage stage)
      : block_(std::move(block)),
        preprocessing_(message.messages(2)),
        rank5_arrays_(!message.flag(5)),
        rank5_pictures_(!message.flag(6)),
        labels_(read_labels(message)),
        file_(source.bytes),
        options_(std::move(options)),
        stage_(std::move(stage)) {
    if (labels_ != nullptr) scores_ = find_scores(message.text(200));
  }

  graph::Network body(std::shared_ptr<const Network> self) const {
    return {.lower = [self = std::move(self)](const auto& shapes) { return self->lower(shapes); },
            .labels = labels_,
            .score_port = labels_ != nullptr ? std::string(kScorePort) : "",
            .takes_leading_axes = rank5_arrays_};
  }

  /// Whether it may run only with some number of steps, which no model declares.
  bool needs_steps() const {
    if (!rank5_arrays_ || stage_.inputs.empty() || std::ranges::none_of(block_, moves_steps))
      return false;
    graph::Specialization one_step;
    for (const FeatureDescription& input : stage_.inputs) {
      if (input.kind != FeatureKind::array || !input.shape) return false;
      one_step.shapes.push_back(*input.shape);
    }
    try {
      lower(one_step);
      return false;
    } catch (const ModelError& error) {
      return dynamic_cast<const UnsupportedError*>(&error) == nullptr;
    }
  }

 private:
  static constexpr std::string_view kScorePort = "<scores>";

  std::string_view find_scores(std::string_view named) const {
    if (!named.empty()) return named;
    std::string_view last;
    for (const Statement& layer : block_) {
      for (const std::string_view output : layer.outputs) {
        if (output == stage_.probability_output) return output;
      }
      if (!layer.outputs.empty()) last = layer.outputs.front();
    }
    return last;
  }

  graph::Graph lower(const graph::Specialization& specialization) const {
    graph::Builder b(specialization.decided);
    Lowering lowering(b, *file_, options_);
    for (size_t i = 0; i < stage_.inputs.size(); ++i) {
      const FeatureDescription& input = stage_.inputs[i];
      try {
        add_input(b, lowering, input, specialization.shapes[i]);
      } catch (const ModelError& error) {
        rethrow_within(error, fmt::format("input '{}'", input.name));
      }
    }
    lowering.run(block_);
    b.begin_layer({});
    for (const FeatureDescription& output : stage_.outputs) {
      const bool from_scores = labels_ != nullptr && (output.name == stage_.label_output ||
                                                      output.kind == FeatureKind::dictionary);
      if (from_scores) continue;
      const bool picture = output.kind == FeatureKind::image;
      b.output(output.name,
               picture ? picture_output(b, lowering, output) : array_output(b, lowering, output),
               picture);
    }
    if (labels_ != nullptr) b.output(std::string(kScorePort), scores(b, lowering));
    return std::move(b).finish();
  }

  void add_input(graph::Builder& b, Lowering& lowering, const FeatureDescription& input,
                 const Shape& shape) const {
    if (input.kind == FeatureKind::image) {
      const graph::Type type{DType::float32, {1, channels_of(input.color), shape[0], shape[1]}};
      return lowering.define(input.name, preprocess(b, input, b.input(input.name, type, true)),
                             rank5_pictures_);
    }
    require<UnsupportedError>(input.kind <= FeatureKind::real,
                              "a neural network takes only arrays, pictures and numbers");
    const DType dtype = is_integer(input.dtype) ? DType::int32 : DType::float32;
    const ValueId x = b.input(input.name, {dtype, shape});
    if (!rank5_arrays_) return lowering.define(input.name, x, false);
    // A vector comes as (C), (batch, C) or (steps, batch, C), unless it comes as (..., C, 1, 1).
    const bool is_vector = input.shape && input.shape->rank() == 1 && shape.rank() > 0 &&
                           shape.rank() <= 3 && (shape.end()[-1] != 1 || (*input.shape)[0] == 1);
    Ints sizes(shape.begin(), shape.end());
    if (is_vector || shape.rank() == 1) sizes.insert(sizes.end(), {1, 1});
    require(sizes.size() <= 5, "it has more than 5 axes");
    sizes.insert(sizes.begin(), 5 - sizes.size(), 1);
    const bool folded = sizes[0] == 1;
    lowering.define(input.name, ops::reshape(b, x, Shape(std::span(sizes).subspan(folded ? 1 : 0))),
                    folded);
  }

  ValueId preprocess(graph::Builder& b, const FeatureDescription& input, ValueId x) const {
    for (const Message& step : preprocessing_) {
      if (!step.text(1).empty() && step.text(1) != input.name) continue;
      b.begin_layer(input.name + " (preprocessing)");
      if (const auto mean = step.find(11)) {
        x = ops::sub(b, x, b.constant(read_weights(*file_, mean->message(), b.shape(x))));
        continue;
      }
      const Message scaler = step.message(10);
      std::vector<double> biases{scaler.float32(22), scaler.float32(21), scaler.float32(20)};
      if (input.color == ColorSpace::bgr) std::ranges::reverse(biases);
      if (channels_of(input.color) == 1) biases = {scaler.float32(30)};
      const double scale = scaler.float32(10);
      if (scale != 0 && scale != 1) x = ops::mul(b, x, scale);
      if (std::ranges::count(biases, 0) < std::ssize(biases)) {
        x = ops::add(b, x, b.constant({DType::float32, {std::ssize(biases), 1, 1}}, biases));
      }
    }
    return x;
  }

  /// What the caller gets for a rank-5 tensor: a single step and sample loses those axes.
  static Shape array_shape(const FeatureDescription& output, const Shape& shape) {
    if (shape.rank() != 5 || shape[0] * shape[1] != 1) return shape;
    const bool flexible = !output.ranges.empty() || !output.shapes.empty();
    const int declared = output.shape ? output.shape->rank() : 0;
    if (output.shape && declared != 3 && !flexible &&
        output.shape->elements() == shape.elements()) {
      return *output.shape;
    }
    if (declared != 3 && shape[3] * shape[4] == 1) return {shape[2]};
    return {shape[2], shape[3], shape[4]};
  }

  /// Axes of size 1 come and go as the output declares.
  static Shape exact_shape(const FeatureDescription& output, const Shape& shape) {
    if (!output.shape || !output.ranges.empty() || !output.shapes.empty()) return shape;
    const auto long_axes = [](const Shape& sizes) {
      Ints result(sizes.begin(), sizes.end());
      std::erase(result, 1);
      return result;
    };
    return long_axes(*output.shape) == long_axes(shape) ? *output.shape : shape;
  }

  /// After a guess a tensor may be missing or misshapen; that part of the graph never runs.
  static ValueId placeholder(graph::Builder& b, const Shape& shape) {
    return ops::filled(b, {DType::float32, shape}, 0);
  }

  ValueId array_output(graph::Builder& b, Lowering& lowering,
                       const FeatureDescription& output) const {
    require<UnsupportedError>(
        output.kind <= FeatureKind::real,
        "output '{}': a neural network gives only arrays, pictures and numbers", output.name);
    const auto shape = lowering.shape_of(output.name);
    if (!shape && b.has_guessed()) return placeholder(b, {1});
    require(shape.has_value(), "no layer makes the output '{}'", output.name);
    return lowering.value_as(
        output.name, rank5_arrays_ ? array_shape(output, *shape) : exact_shape(output, *shape));
  }

  static ValueId picture_output(graph::Builder& b, Lowering& lowering,
                                const FeatureDescription& output) {
    const auto shape = lowering.shape_of(output.name);
    Shape picture{1, channels_of(output.color), 1, 1};
    if (shape) picture[3] = shape->end()[-1];
    if (shape && shape->rank() > 1) picture[2] = shape->end()[-2];
    const bool fits = shape && shape->elements() == picture.elements();
    if (!fits && b.has_guessed()) return placeholder(b, picture);
    require(shape.has_value(), "no layer makes the output '{}'", output.name);
    require(fits, "output '{}' is a picture of {} channel(s), but has shape {}", output.name,
            picture[1], *shape);
    return ops::cast(b, lowering.value_as(output.name, picture), DType::float32);
  }

  ValueId scores(graph::Builder& b, Lowering& lowering) const {
    const auto shape = lowering.shape_of(scores_);
    const int64_t count = std::visit([](const auto& all) { return std::ssize(all); }, *labels_);
    const bool fits = shape && shape->elements() == count;
    if (!fits && b.has_guessed()) return placeholder(b, {count});
    require(shape.has_value(), "no layer makes the classifier's scores '{}'", scores_);
    require(fits, "the classifier's output '{}' has {} value{} for {} labels", scores_,
            shape->elements(), shape->elements() == 1 ? "" : "s", count);
    return ops::cast(b, lowering.value_as(scores_, {count}), DType::float32);
  }

  Block block_;
  std::vector<Message> preprocessing_;
  bool rank5_arrays_;
  bool rank5_pictures_;
  std::shared_ptr<const Sequence> labels_;
  std::string_view scores_;
  std::shared_ptr<const Bytes> file_;
  Options options_;
  graph::Stage stage_;
};

}  // namespace

void read(const Message& network, const Source& source, const Options& options, graph::Stage& stage,
          std::vector<LayerDescription>& layers) {
  const auto self = std::make_shared<const Network>(
      network, read_block(network, *source.bytes, layers), source, options, stage);
  stage.body = self->body(self);
  // With no shape to plan for, the first prediction tells it.
  if (self->needs_steps()) stage.inputs.front().shape.reset();
}

}  // namespace pippin::coreml::network
