#include "pippin/graph_builder.h"

#include "base/fail.h"
#include "custom/lower.h"
#include "ops/build.h"
#include "ops/build_indexing.h"
#include "ops/resize.h"
#include "ops/shuffle.h"
#include "runtime/checks.h"
#include "runtime/choose.h"
#include "runtime/loaded_model.h"
#include "runtime/views.h"

namespace pippin {
namespace {

using graph::Builder;
using graph::ValueId;
using Ids = std::vector<ValueId>;
using Ints = GraphBuilder::Ints;
using runtime::choose;

uint64_t next_graph_number() {
  static std::atomic<uint64_t> count{0};
  return ++count;
}

// A graph computes in at most 32 bits; its inputs may come wider all the same.
DType narrowed(DType dtype) {
  if (dtype == DType::float64) return DType::float32;
  return dtype == DType::int64 ? DType::int32 : dtype;
}

int64_t for_axis(const Ints& values, std::string_view what, int axis, int axes, int64_t fallback) {
  if (values.empty()) return fallback;
  require(values.size() == 1 || std::ssize(values) == axes, "{} {} for {} spatial axes",
          values.size(), what, axes);
  return values[values.size() == 1 ? 0 : axis];
}

// `size` is a pool's; a convolution has none.
std::vector<ops::Window> windows_for(const Value& x, const Ints& size, const Sliding& sliding) {
  std::vector<ops::Window> windows;
  const int axes = x.shape.rank() - 2;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t length = for_axis(size, "sizes", axis, axes, 1);
    const int64_t padding = for_axis(sliding.padding, "paddings", axis, axes, 0);
    windows.push_back({length, for_axis(sliding.strides, "strides", axis, axes, length),
                       for_axis(sliding.dilations, "dilations", axis, axes, 1), padding, padding});
  }
  return windows;
}

}  // namespace

struct GraphBuilder::Draft {
  Value value_of(ValueId id) const {
    return {builder.type(id).dtype, builder.shape(id), id, number};
  }

  ValueId id_of(const Value& value) const {
    require(value.graph == number && value.id >= 0 && value.id < std::ssize(builder.graph().values),
            "the value is not from this GraphBuilder");
    return value.id;
  }

  std::string tensor_name(ValueId id) const {
    const std::string& name = builder.graph().values[id].name;
    return name.empty() ? fmt::format("constant_{}", id) : name;
  }

  std::vector<Value> layer(LayerDescription layer, const std::vector<Value>& inputs,
                           FunctionRef<Ids(Builder&, const Ids&)> lower) {
    if (layer.name.empty())
      layer.name = fmt::format("{}_{}", layer.kind, description.layers.size());
    Ids ids;
    for (const Value& input : inputs)
      layer.inputs.push_back(tensor_name(ids.emplace_back(id_of(input))));
    builder.begin_layer(layer.name);
    try {
      ids = lower(builder, ids);
    } catch (const ModelError& error) {
      fail("{}: {}", layer.name, error.what());
    }
    std::vector<Value> results;
    for (const ValueId id : ids) {
      if (builder.graph().values[id].name.empty()) {
        builder.set_name(
            id, ids.size() == 1 ? layer.name : fmt::format("{}_{}", layer.name, results.size()));
      }
      layer.outputs.push_back(tensor_name(id));
      results.push_back(value_of(id));
    }
    description.layers.push_back(std::move(layer));
    return results;
  }

  Value add(std::string_view kind, const std::vector<Value>& inputs,
            FunctionRef<ValueId(Builder&, const Ids&)> lower) {
    return layer({.kind = std::string(kind)}, inputs,
                 [&](Builder& b, const Ids& in) { return Ids{lower(b, in)}; })
        .front();
  }

  Value shuffle(std::string_view kind, const Value& x, int64_t block, bool to_space) {
    ops::Shuffle op;
    op.block = block;
    op.to_space = to_space;
    return add(kind, {x}, [&](Builder& b, const Ids& in) { return b.add(op, in); });
  }

  const uint64_t number = next_graph_number();
  Builder builder;
  ModelDescription description{.kind = "graph"};
  /// For `check`. A model that kept its own would hold its weights twice.
  std::vector<std::shared_ptr<const graph::Definition>> built;
};

GraphBuilder::GraphBuilder() : draft_(std::make_unique<Draft>()) {}
GraphBuilder::GraphBuilder(GraphBuilder&&) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&&) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

Value GraphBuilder::input(const std::string& name, const Shape& shape, DType dtype) {
  auto& inputs = draft_->description.inputs;
  require(std::ranges::count(inputs, name, &FeatureDescription::name) == 0,
          "there is an input '{}' already", name);
  require(dtype != DType::float64 && dtype != DType::int64,
          "input '{}': a graph computes in at most 32 bits; an input of {} takes arrays of {} too",
          name, to_string(narrowed(dtype)), to_string(dtype));
  const ValueId id = draft_->builder.input(name, {dtype, shape});
  inputs.push_back({.name = name, .dtype = dtype, .shape = shape});
  return draft_->value_of(id);
}

void GraphBuilder::output(const std::string& name, const Value& value) {
  auto& outputs = draft_->description.outputs;
  require(std::ranges::count(outputs, name, &FeatureDescription::name) == 0,
          "there is an output '{}' already", name);
  const Value made = draft_->value_of(draft_->id_of(value));
  draft_->builder.output(name, made.id);
  outputs.push_back({.name = name, .dtype = made.dtype, .shape = made.shape});
}

Value GraphBuilder::constant(const ArrayView& values) {
  runtime::check_memory("constant", Array{values, nullptr});
  runtime::check_integers({.name = "constant", .dtype = narrowed(values.dtype)}, values);
  const graph::Tensor tensor({narrowed(values.dtype), values.shape});
  copy_array(values, tensor.view());
  return draft_->value_of(draft_->builder.constant(graph::Constant(tensor)));
}

Value GraphBuilder::scalar(double value, DType dtype) {
  return draft_->value_of(draft_->builder.scalar(value, narrowed(dtype)));
}

Value GraphBuilder::apply(std::string_view function, const std::vector<Value>& operands) {
#define PIPPIN_NAME(name, arity, formula) #name,
  const auto chosen =
      choose<ops::Function>("the function", function, {PIPPIN_FLOAT_FUNCTIONS(PIPPIN_NAME)});
#undef PIPPIN_NAME
  return draft_->add(name_of(chosen), operands, [&](Builder& b, const Ids& in) {
    require(std::ssize(in) == arity_of(chosen), "it takes {} operands, not {}", arity_of(chosen),
            in.size());
    return ops::call(b, chosen, {in.begin(), in.end()});
  });
}

Value GraphBuilder::cast(const Value& x, DType dtype) {
  return draft_->add(
      "cast", {x}, [&](Builder& b, const Ids& in) { return ops::cast(b, in[0], narrowed(dtype)); });
}

Value GraphBuilder::matmul(const Value& a, const Value& b, bool transpose_a, bool transpose_b) {
  return draft_->add("matmul", {a, b}, [&](Builder& builder, const Ids& in) {
    return ops::matmul(builder, in[0], in[1], transpose_a, transpose_b);
  });
}

Value GraphBuilder::conv(const Value& x, const Value& weights, const std::optional<Value>& bias,
                         const Sliding& sliding, int64_t groups, bool transposed) {
  std::vector<Value> inputs{x, weights};
  if (bias) inputs.push_back(*bias);
  return draft_->add("conv", inputs, [&](Builder& b, const Ids& in) {
    return ops::conv(b, in[0], in[1], bias ? std::optional(in[2]) : std::nullopt,
                     windows_for(x, {}, sliding), groups, transposed);
  });
}

Value GraphBuilder::pool(std::string_view kind, const Value& x, const Ints& size,
                         const Sliding& sliding) {
  const auto chosen = choose<ops::Pool::Kind>("the kind of pool", kind, {"max", "average", "l2"});
  return draft_->add("pool", {x}, [&](Builder& b, const Ids& in) {
    return ops::pool(b, chosen, in[0], windows_for(x, size, sliding));
  });
}

Value GraphBuilder::resize(const Value& x, int64_t height, int64_t width, std::string_view mode) {
  ops::Resize op;
  op.linear = choose<bool>("the mode", mode, {"nearest", "linear"});
  return draft_->add("resize", {x}, [&](Builder& b, const Ids& in) {
    require(x.shape.rank() == 4 && std::min(height, width) > 0, "can't resize {} to {} by {}",
            x.shape, height, width);
    for (const int axis : {0, 1}) {
      const int64_t size = axis == 0 ? height : width;
      const double scale = double(x.shape[2 + axis]) / double(size);
      op.sampling[axis] = {size, scale, op.linear ? (scale - 1) / 2 : 0};
    }
    return b.add(op, in);
  });
}

Value GraphBuilder::pixel_shuffle(const Value& x, int64_t block) {
  return draft_->shuffle("pixel_shuffle", x, block, true);
}

Value GraphBuilder::pixel_unshuffle(const Value& x, int64_t block) {
  return draft_->shuffle("pixel_unshuffle", x, block, false);
}

Value GraphBuilder::reduce(std::string_view kind, const Value& x, const Ints& axes,
                           bool keep_dims) {
  const auto chosen = choose<ops::Reduce::Kind>(
      "the kind of reduction", kind, {"sum", "mean", "product", "max", "min", "argmax", "argmin"});
  return draft_->add("reduce", {x}, [&](Builder& b, const Ids& in) {
    return ops::reduce(b, chosen, in[0], axes, keep_dims);
  });
}

Value GraphBuilder::softmax(const Value& x, int64_t axis) {
  return draft_->add("softmax", {x},
                     [&](Builder& b, const Ids& in) { return ops::softmax(b, in[0], axis); });
}

Value GraphBuilder::normalize(const Value& x, const Ints& axes, double epsilon) {
  return draft_->add("normalize", {x}, [&](Builder& b, const Ids& in) {
    return ops::normalize(b, in[0], axes, epsilon);
  });
}

Value GraphBuilder::cumsum(const Value& x, int64_t axis) {
  return draft_->add("cumsum", {x},
                     [&](Builder& b, const Ids& in) { return ops::cumsum(b, in[0], axis); });
}

Value GraphBuilder::argsort(const Value& x, int64_t axis, bool descending) {
  return draft_->add("argsort", {x}, [&](Builder& b, const Ids& in) {
    return ops::argsort(b, in[0], axis, descending);
  });
}

Value GraphBuilder::reshape(const Value& x, const Shape& shape) {
  return draft_->add("reshape", {x},
                     [&](Builder& b, const Ids& in) { return ops::reshape(b, in[0], shape); });
}

Value GraphBuilder::transpose(const Value& x, const Ints& order) {
  return draft_->add("transpose", {x},
                     [&](Builder& b, const Ids& in) { return ops::transpose(b, in[0], order); });
}

Value GraphBuilder::slice(const Value& x, int64_t axis, std::optional<int64_t> begin,
                          std::optional<int64_t> end, int64_t step) {
  return draft_->add("slice", {x}, [&](Builder& b, const Ids& in) {
    std::vector<ops::Range> ranges(ops::axis_of(axis, x.shape.rank()));
    ranges.push_back({begin, end, step});
    return ops::slice(b, in[0], ranges);
  });
}

Value GraphBuilder::concat(const std::vector<Value>& parts, int64_t axis) {
  return draft_->add("concat", parts,
                     [&](Builder& b, const Ids& in) { return ops::concat(b, in, axis); });
}

Value GraphBuilder::pad(const Value& x, const Shape& before, const Shape& after,
                        std::string_view mode, double value) {
  const auto chosen =
      choose<ops::Pad::Mode>("the mode", mode, {"constant", "reflect", "replicate"});
  return draft_->add("pad", {x}, [&](Builder& b, const Ids& in) {
    return ops::pad(b, in[0], before, after, chosen, value);
  });
}

Value GraphBuilder::gather(const Value& x, const Value& indices, int64_t axis) {
  return draft_->add("gather", {x, indices},
                     [&](Builder& b, const Ids& in) { return ops::gather(b, in[0], in[1], axis); });
}

Value GraphBuilder::scatter(const Value& x, const Value& indices, const Value& updates,
                            int64_t axis, std::string_view mode) {
  const auto chosen = choose<ops::Scatter::Mode>(
      "the mode", mode, {"update", "add", "sub", "mul", "div", "max", "min"});
  return draft_->add("scatter", {x, indices, updates}, [&](Builder& b, const Ids& in) {
    return ops::scatter(b, chosen, in[0], in[1], in[2], axis);
  });
}

std::vector<Value> GraphBuilder::custom(const CustomLayer& code, const LayerInfo& layer,
                                        const std::vector<Value>& inputs,
                                        const std::vector<Value>& weights) {
  custom::Use use{.layer = layer};
  if (layer.class_name.empty()) use.layer.class_name = "custom";
  if (layer.name.empty()) {
    use.layer.name = fmt::format("{}_{}", use.layer.class_name, draft_->description.layers.size());
  }
  return draft_->layer({use.layer.name, "custom"}, inputs, [&](Builder& b, const Ids& in) {
    require(layer.output_count >= 1, "it needs at least one output");
    for (const Value& weight : weights) {
      require(b.is_constant(use.weights.emplace_back(draft_->id_of(weight))),
              "its weights must be constants");
    }
    use.inputs = in;
    const bool half = !inputs.empty() && inputs[0].dtype == DType::float16;
    use.outputs.assign(layer.output_count, {half ? DType::float16 : DType::float32});
    const CustomLayers layers{{use.layer.class_name, code}};
    return custom::lower(b, use, &layers);
  });
}

Model GraphBuilder::build(const Options& options) {
  const ModelDescription& description = draft_->description;
  require(!description.outputs.empty(), "the graph has no output");
  graph::Network network;
  network.lower = [graph = draft_->builder.graph()](const graph::Specialization&) { return graph; };
  graph::Definition definition{.description = description};
  definition.stages.push_back({.name = "graph",
                               .inputs = description.inputs,
                               .outputs = description.outputs,
                               .body = std::move(network)});
  const auto model = std::make_shared<runtime::LoadedModel>(definition, options);
  const std::weak_ptr kept =
      draft_->built.emplace_back(std::make_shared<const graph::Definition>(std::move(definition)));
  const auto read = [kept] {
    const auto held = kept.lock();
    require(held != nullptr, "this needs the GraphBuilder that made the model, which is gone");
    return *held;
  };
  model->origin = {read, options};
  return Model(model);
}

}  // namespace pippin
