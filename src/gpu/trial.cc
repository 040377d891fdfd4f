#include "gpu/trial.h"

#include <cstring>

#include "base/fail.h"
#include "gpu/driver/open.h"
#include "gpu/schedule.h"

namespace pippin::gpu {
namespace {

using custom::kGuardElements;
using graph::kHeldBytes;
using graph::Tensor;

// A graph of the layer alone. Its values are its inputs, then its outputs.
graph::Graph graph_of(const custom::Custom& op, std::span<const graph::Type> inputs) {
  graph::Graph graph;
  graph::Node node{std::make_shared<custom::Custom>(op)};
  const auto add = [&](const graph::Type& type) {
    return graph.add({{graph::held_as(type.dtype), type.shape}});
  };
  for (const graph::Type& type : inputs) {
    graph.inputs.push_back({{}, node.inputs.emplace_back(add(type))});
  }
  for (const graph::Type& type : op.results) {
    graph.outputs.push_back({{}, node.outputs.emplace_back(add(type))});
  }
  graph.nodes.push_back(std::move(node));
  return graph;
}

// A tensor on the device, with guards on both sides. Reads past an input's ends then hurt nothing.
class Guarded {
 public:
  Guarded(Context& context, Queue& queue, const graph::Type& type, uint32_t fill,
          const Tensor* content)
      : type_(type),
        fill_(fill),
        words_(type.shape.elements() + 2 * kGuardElements, fill),
        memory_(context.allocate(std::ssize(words_) * kHeldBytes)),
        exposed_(context.expose(address(), bytes())) {
    if (content != nullptr) std::memcpy(&words_[kGuardElements], content->view().data, bytes());
    queue.upload({memory_.get()}, words_.data(), std::ssize(words_) * kHeldBytes);
    queue.finish();
  }

  Address address() const { return {memory_.get(), kGuardElements * kHeldBytes}; }
  ArrayView view() const {
    return {exposed_.get(), graph::held_as(type_.dtype), type_.shape, dense_strides(type_.shape),
            Device::gpu};
  }

  Tensor read(Queue& queue) {
    queue.download(words_.data(), {memory_.get()}, std::ssize(words_) * kHeldBytes);
    queue.finish();
    Tensor result(type_);
    std::memcpy(result.view().data, &words_[kGuardElements], bytes());
    return result;
  }

  /// As of the last `read`.
  std::vector<int64_t> stray_writes() const {
    std::vector<int64_t> offsets;
    for (const int64_t begin : {-kGuardElements, type_.shape.elements()}) {
      for (int64_t i = begin; i < begin + kGuardElements; ++i) {
        if (words_[kGuardElements + i] != fill_) offsets.push_back(i);
      }
    }
    return offsets;
  }

 private:
  int64_t bytes() const { return type_.shape.elements() * kHeldBytes; }

  graph::Type type_;
  uint32_t fill_;
  std::vector<uint32_t> words_;
  Handle memory_;
  Handle exposed_;
};

}  // namespace

custom::TrialRunner trial_runner(const custom::Custom& op, std::span<const graph::Type> inputs,
                                 const Options& options) {
  Context& context = open_device(options.gpu);
  const Kernel body = make_schedule(graph_of(op, inputs), context.target(), options.precision)
                          .tasks.at(0)
                          .kernels.back();
  Handle compiled;
  try {
    if (!op.code.gpu_body.empty()) compiled = context.compile(body.source, body.name, 0);
  } catch (const DeviceError& error) {
    fail<DeviceError>("the GPU code of layer '{}' ({}) doesn't compile for {}:\n{}", op.layer.name,
                      op.layer.class_name, context.description().id, error.what());
  }
  return [op, &context, body, compiled](std::span<const Tensor> given, uint32_t fill) {
    std::vector<Guarded> tensors;
    const std::unique_ptr<Queue> queue = context.make_queue();
    for (const Tensor& input : given) {
      tensors.emplace_back(context, *queue, input.type(), fill, &input);
    }
    for (const graph::Type& type : op.results) {
      tensors.emplace_back(context, *queue, type, fill, nullptr);
    }
    if (compiled) {
      Launch launch{compiled.get(), body.groups, body.threads};
      for (const int id : body.arrays) launch.buffers.push_back(tensors[id].address());
      queue->launch(launch);
    } else {
      std::vector<ArrayView> views(tensors.size());
      std::ranges::transform(tensors, views.begin(), &Guarded::view);
      queue->with_stream([&](void* stream) {
        op.code.gpu(std::span(views).first(given.size()), std::span(views).subspan(given.size()),
                    op.layer, stream);
      });
    }
    custom::Trial trial;
    for (size_t i = 0; i < tensors.size(); ++i) {
      (i < given.size() ? trial.inputs : trial.outputs).push_back(tensors[i].read(*queue));
      if (i >= given.size()) trial.stray_writes.push_back(tensors[i].stray_writes());
    }
    return trial;
  };
}

void try_custom_layers(const graph::Graph& graph, const Options& options) {
  for (const graph::Node& node : graph.nodes) {
    const auto* op = node.as<custom::Custom>();
    if (op == nullptr) continue;
    const std::vector<graph::Type> types = graph.types(node.inputs);
    std::vector<Tensor> weights;
    for (const ValueId input : std::span(node.inputs).subspan(op->data_inputs)) {
      weights.push_back(graph.values[input].constant.value().read());
    }
    custom::require_agreement(*op, trial_runner(*op, types, options),
                              open_device(options.gpu).description().id,
                              std::span(types).first(op->data_inputs), weights);
  }
}

}  // namespace pippin::gpu
