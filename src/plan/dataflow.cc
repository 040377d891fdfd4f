#include "plan/dataflow.h"

#include <map>

#include "base/fail.h"
#include "ops/moments.h"
#include "ops/pointwise.h"
#include "ops/reshape.h"
#include "ops/slice.h"
#include "ops/transpose.h"
#include "plan/flow_builder.h"
#include "plan/wishes.h"

namespace pippin::plan {
namespace {

using graph::Node;
using graph::ValueId;

bool is_idle_cast(const graph::Graph& graph, const Node& node) {
  const auto* op = node.as<ops::Pointwise>();
  return op != nullptr && op->is_cast() && node.inputs.size() == 1 &&
         graph.shape(node.inputs[0]) == graph.shape(node.outputs[0]);
}

class Lowering {
 public:
  Lowering(const graph::Graph& graph, const Thrift& thrift, Precision precision)
      : graph_(graph),
        thrift_(thrift),
        precision_(precision),
        builder_(thrift.economy),
        accesses_(graph.values.size()) {}

  Dataflow run() && {
    choose_kernels();
    wishes_ = layout_wishes(graph_, kernels_);
    flow_.imports.assign(graph_.inputs.size(), kNone);
    for (int port = 0; port < std::ssize(graph_.inputs); ++port)
      ports_[graph_.inputs[port].value] = port;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      kernels_[i] ? add_kernel_node(graph_.nodes[i], kernels_[i]) : add_free_node(graph_.nodes[i]);
    }
    for (int port = 0; port < std::ssize(graph_.outputs); ++port) add_export(port);
    flow_.ordinary_jobs = static_cast<int>(flow_.jobs.size());
    if (thrift_.narrow_storage) builder_.allow_narrow_storage();
    return std::move(flow_);
  }

 private:
  cpu::Site site_of(const Node& node) const { return {graph_, node, thrift_.economy, precision_}; }

  void choose_kernels() {
    std::string problems;
    for (const Node& node : graph_.nodes) {
      kernels_.emplace_back();
      if (needs_no_kernel(graph_, node)) continue;
      try {
        kernels_.back() = cpu::make_kernel(site_of(node));
      } catch (const UnsupportedError& error) {
        problems += fmt::format("\n  layer {}: {}", fmt::join(node.layers, ", "), error.what());
      }
    }
    require<UnsupportedError>(problems.empty(), "the model can't run on the CPU:{}", problems);
  }

  // An input is brought in just before its first use.
  Access add_import(ValueId value) {
    const int port = ports_.at(value);
    const graph::Type& type = graph_.type(value);
    const DType dtype = graph::held_as(type.dtype);
    const Order usual = port_order(graph_, graph_.inputs[port]);
    const int from = builder_.add_tensor(dtype, type.shape, usual, Tensor::Home::input, port);
    const int to = builder_.add_tensor(dtype, type.shape, wishes_[value].value_or(usual));
    if (type.shape.elements() == 0) return builder_.all_of(from);
    flow_.imports[port] = builder_.add_copy(builder_.all_of(from), to);
    mark_port_copy(graph_.inputs[port], builder_.all_of(to));
    return builder_.all_of(to);
  }

  void add_export(int port) {
    const ValueId value = graph_.outputs[port].value;
    const graph::Type& type = graph_.type(value);
    if (type.shape.elements() == 0) return;
    const Access from = access_of(value);
    // The order only tells how to cut the work: the caller's strides are known at run time.
    const int to =
        builder_.add_tensor(graph::held_as(type.dtype), type.shape,
                            order_of(type.shape, from.strides()), Tensor::Home::output, port);
    builder_.add_copy(from, to);
    mark_port_copy(graph_.outputs[port], from);
  }

  void mark_port_copy(const graph::Port& port, const Access& inside) {
    flow_.jobs.back().usually_skipped =
        !port.picture && has_inner(inside.shape(), inside.strides(), ops::Axes().set());
  }

  // `order` is how to lay out a constant.
  Access access_of(ValueId value, const ops::Axes& inner = {}, std::optional<Order> order = {}) {
    const int rank = graph_.shape(value).rank();
    if (const std::optional<graph::Constant>& constant = graph_.values[value].constant) {
      if (!order || order->rank() != rank || inner.any()) order = order_with_inner(rank, inner);
      return builder_.constant_access(*constant, *order);
    }
    if (!accesses_[value]) accesses_[value] = add_import(value);
    const Access& access = *accesses_[value];
    if (has_inner(access.shape(), access.strides(), inner)) return access;
    const auto [place, is_new] = relaid_.try_emplace({value, inner.to_ulong()});
    if (is_new) place->second = builder_.relaid(access, order_with_inner(rank, inner));
    return place->second;
  }

  void add_free_node(const Node& node) {
    const bool gathers = node.as<ops::Moments>() != nullptr;
    Access access = access_of(node.inputs[0]);
    int worker = flow_.tensors[access.tensor()].producer;
    if (gathers) {
      if (!access.is_plain() || worker == kNone || flow_.jobs[worker].moments != kNone ||
          flow_.jobs[worker].outputs != std::vector{access.tensor()} ||
          !has_inner(access.shape(), access.strides(), cpu::kChannelAxis)) {
        worker =
            flow_.tensors[builder_.relaid(access, order_with_inner(4, cpu::kChannelAxis)).tensor()]
                .producer;
      }
      const int moments =
          builder_.add_tensor(DType::float32, graph_.shape(node.outputs[0]), {0, 2, 3, 1});
      flow_.tensors[moments].producer = worker;
      flow_.tensors[moments].must_be_whole = true;
      flow_.jobs[worker].moments = moments;
      access = builder_.all_of(moments);
    } else if (const auto* slice = node.as<ops::Slice>()) {
      access = access.sliced(slice->begin, slice->step, slice->shape);
    } else if (const auto* transpose = node.as<ops::Transpose>()) {
      access = access.rearranged(transpose->order);
    } else if (const auto* reshape = node.as<ops::Reshape>()) {
      if (!access.reshaped(reshape->shape)) access = access_of(node.inputs[0], ops::Axes().set());
      access = access.reshaped(reshape->shape).value();
    }
    accesses_[node.outputs[0]] = access;
    if (worker == kNone) return;
    std::vector<std::string>& layers = flow_.jobs[worker].layers;
    layers.insert(layers.end(), node.layers.begin(), node.layers.end());
  }

  Order output_order(const Node& node, ValueId output, const cpu::Traits& traits) {
    const Shape& shape = graph_.shape(output);
    const std::optional<Order>& wish = wishes_[output];
    if (traits.output_inner.any()) {
      const bool grants = wish && has_inner(shape, strides_in(*wish, shape), traits.output_inner);
      return grants ? *wish : order_with_inner(shape.rank(), traits.output_inner);
    }
    for (const ValueId input : node.inputs) {
      const bool alike = traits.relays ? !wish && graph_.shape(input).rank() == shape.rank()
                                       : graph_.shape(input) == shape;
      if (alike && !graph_.values[input].constant)
        return order_of(shape, access_of(input).strides());
    }
    return wish.value_or(order_with_inner(shape.rank(), {}));
  }

  int add_packed(const Node& node, const SharedKernel& kernel) {
    const int packed = builder_.pack_at_load(site_of(node), kernel);
    if (packed != kNone) return packed;
    std::vector<Access> inputs;
    for (const int input : kernel->traits().packed_inputs) {
      const std::optional<graph::Constant>& constant = graph_.values[node.inputs[input]].constant;
      inputs.push_back(constant && thrift_.narrow_storage
                           ? builder_.narrow_constant_access(*constant)
                           : access_of(node.inputs[input], ops::Axes().set()));
    }
    return builder_.pack_in_step(kernel, std::move(inputs), node.layers);
  }

  void add_kernel_node(const Node& node, const SharedKernel& kernel) {
    Job job{.kernel = kernel,
            .op = node.op,
            .input_types = graph_.types(node.inputs),
            .layers = node.layers};
    const cpu::Traits& traits = job.kernel->traits();
    for (const ValueId output : node.outputs) {
      const graph::Type& type = graph_.type(output);
      job.outputs.push_back(builder_.add_tensor(graph::held_as(type.dtype), type.shape,
                                                output_order(node, output, traits)));
      accesses_[output] = builder_.all_of(job.outputs.back());
    }
    const Order order = flow_.tensors[job.outputs[0]].order;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Shape& shape = graph_.shape(node.inputs[i]);
      job.inputs.push_back(std::ranges::count(traits.packed_inputs, i) > 0
                               ? Access(kNone, shape, shape)
                               : access_of(node.inputs[i], traits.input_inner[i], order));
    }
    if (!traits.packed_inputs.empty()) job.packed = add_packed(node, kernel);
    builder_.add_job(std::move(job));
  }

  const graph::Graph& graph_;
  Thrift thrift_;
  Precision precision_;
  FlowBuilder builder_;
  Dataflow& flow_ = builder_.flow;
  std::vector<SharedKernel> kernels_;
  std::vector<std::optional<Order>> wishes_;
  std::vector<std::optional<Access>> accesses_;
  std::map<ValueId, int> ports_;
  std::map<std::pair<ValueId, uint64_t>, Access> relaid_;
};

}  // namespace

Box Job::region(int input, const Box& box) const {
  if (op) return op->region(input, box, input_types);
  return kernel->traits().relays ? box : Box::whole(inputs[input].shape());
}

bool needs_no_kernel(const graph::Graph& graph, const Node& node) {
  return node.as<ops::Reshape>() != nullptr || node.as<ops::Transpose>() != nullptr ||
         node.as<ops::Slice>() != nullptr || node.as<ops::Moments>() != nullptr ||
         is_idle_cast(graph, node);
}

Dataflow make_dataflow(const graph::Graph& graph, const Thrift& thrift, Precision precision) {
  return Lowering(graph, thrift, precision).run();
}

}  // namespace pippin::plan
