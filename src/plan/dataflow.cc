#include "plan/dataflow.h"

#include <map>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/fail.h"
#include "base/hash.h"
#include "cpu/copy.h"
#include "cpu/decode.h"
#include "graph/coded.h"
#include "ops/moments.h"
#include "ops/pointwise.h"
#include "ops/reshape.h"
#include "ops/slice.h"
#include "ops/transpose.h"

namespace pippin::plan {
namespace {

using graph::Node;
using graph::ValueId;

// Smaller tensors would save less than their copies' windows take.
constexpr int64_t kNarrowingBytes = 256 << 10;

constexpr int64_t kLatePackingBytes = 3 << 20;
constexpr double kLatePackingRatio = 120;

// Runs another kernel's `pack` as a step.
class Packer final : public cpu::Kernel {
 public:
  explicit Packer(std::shared_ptr<const cpu::Kernel> kernel)
      : Kernel({.name = "weight packing",
                .align = {kernel->traits().packed_bytes},
                .grain = {kernel->traits().packed_bytes}}),
        kernel_(std::move(kernel)) {}

  void run(const cpu::Call& call) const override {
    kernel_->pack(call.inputs, static_cast<std::byte*>(call.outputs[0].data));
  }
  double cycles(const Box& box) const override { return 0.3 * static_cast<double>(box.elements()); }

 private:
  std::shared_ptr<const cpu::Kernel> kernel_;
};

bool is_idle_cast(const graph::Graph& graph, const Node& node) {
  const auto* op = node.as<ops::Pointwise>();
  return op != nullptr && op->terms.size() == 1 && node.inputs.size() == 1 &&
         op->terms.front().kind == ops::Term::Kind::input &&
         graph.shape(node.inputs[0]) == graph.shape(node.outputs[0]);
}

// The order of a view's input that gives its output this order. `axes` is as `rearranged` has it.
Order order_behind(const Order& order, const Shape& axes, int rank) {
  Order result;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(axes, axis) == 0) result.push_back(axis);
  }
  for (const int64_t axis : order) {
    if (axes[static_cast<int>(axis)] >= 0) result.push_back(axes[static_cast<int>(axis)]);
  }
  return result;
}

class Lowering {
 public:
  Lowering(const graph::Graph& graph, const Thrift& thrift)
      : graph_(graph),
        thrift_(thrift),
        wishes_(graph.values.size()),
        accesses_(graph.values.size()) {}

  Dataflow run() && {
    choose_kernels();
    gather_wishes();
    flow_.imports.assign(graph_.inputs.size(), kNone);
    for (int port = 0; port < std::ssize(graph_.inputs); ++port)
      ports_[graph_.inputs[port].value] = port;
    for (node_ = 0; node_ < std::ssize(graph_.nodes); ++node_) {
      kernels_[node_] ? add_kernel_node(graph_.nodes[node_]) : add_free_node(graph_.nodes[node_]);
    }
    node_ = kNone;
    for (int port = 0; port < std::ssize(graph_.outputs); ++port) add_export(port);
    flow_.ordinary_jobs = static_cast<int>(flow_.jobs.size());
    if (thrift_.narrow_storage) allow_narrow_storage();
    return std::move(flow_);
  }

 private:
  void choose_kernels() {
    std::string problems;
    for (const Node& node : graph_.nodes) {
      kernels_.emplace_back();
      if (needs_no_kernel(graph_, node)) continue;
      try {
        kernels_.back() = cpu::make_kernel({graph_, node, thrift_.economy});
      } catch (const UnsupportedError& error) {
        problems += fmt::format("\n  layer {}: {}", fmt::join(node.layers, ", "), error.what());
      }
    }
    require<UnsupportedError>(problems.empty(), "the model can't run on the CPU:{}", problems);
  }

  // Tells each value, from the outputs backwards, the layout that would suit its readers.
  void gather_wishes() {
    for (const graph::Port& port : graph_.outputs) wishes_[port.value] = port_order(port);
    for (auto i = std::ssize(graph_.nodes) - 1; i >= 0; --i) {
      const Node& node = graph_.nodes[i];
      const std::optional<Order> after = wishes_[node.outputs[0]];
      for (size_t j = 0; j < node.inputs.size(); ++j) {
        const Shape& shape = graph_.shape(node.inputs[j]);
        std::optional<Order>& wish = wishes_[node.inputs[j]];
        ops::Axes inner = node.as<ops::Moments>() != nullptr ? cpu::kChannelAxis : ops::Axes();
        if (kernels_[i]) inner = kernels_[i]->traits().input_inner[j];
        const std::optional<Shape> axes = rearrangement(node);
        if (inner.any() || (node.as<ops::Reshape>() != nullptr && !axes)) {
          wish = order_with_inner(shape.rank(), inner);
        } else if (!wish && after && axes) {
          wish = order_behind(*after, *axes, shape.rank());
        } else if (!wish && after && after->rank() == shape.rank() &&
                   (!kernels_[i] || kernels_[i]->traits().output_inner.none())) {
          wish = after;
        }
      }
    }
  }

  Order port_order(const graph::Port& port) const {
    return order_with_inner(graph_.shape(port.value).rank(),
                            port.picture ? cpu::kChannelAxis : ops::Axes());
  }

  std::optional<Shape> rearrangement(const Node& node) const {
    if (const auto* transpose = node.as<ops::Transpose>()) return transpose->order;
    const auto* reshape = node.as<ops::Reshape>();
    return reshape != nullptr ? unit_reshape_axes(graph_.shape(node.inputs[0]), reshape->shape)
                              : std::nullopt;
  }

  int add_tensor(DType dtype, const Shape& shape, const Order& order,
                 Tensor::Home home = Tensor::Home::arena, int index = kNone) {
    flow_.tensors.push_back({.home = home,
                             .dtype = dtype,
                             .shape = shape,
                             .order = order,
                             .strides = strides_in(order, shape),
                             .must_be_whole = shape.rank() == 0,
                             .index = index});
    return static_cast<int>(flow_.tensors.size()) - 1;
  }

  Access all_of(int tensor) const {
    return {tensor, flow_.tensors[tensor].shape, flow_.tensors[tensor].strides};
  }

  int add_job(Job job) {
    const auto id = static_cast<int>(flow_.jobs.size());
    for (const Access& input : job.inputs) {
      if (input.tensor() == kNone) continue;
      Tensor& tensor = flow_.tensors[input.tensor()];
      if (tensor.readers.empty() || tensor.readers.back() != id) tensor.readers.push_back(id);
      tensor.must_be_whole |= !input.follows_axes();
    }
    for (const int output : job.outputs) {
      flow_.tensors[output].producer = id;
      flow_.tensors[output].must_be_whole |= job.outputs.size() > 1;
    }
    job.node = node_;
    flow_.jobs.push_back(std::move(job));
    return id;
  }

  int add_copy(const Access& from, int to) {
    return add_job({.kernel = cpu::make_copy(from.shape()), .inputs = {from}, .outputs = {to}});
  }

  Access relaid(const Access& from, const Order& order) {
    const int to = add_tensor(flow_.tensors[from.tensor()].dtype, from.shape(), order);
    add_copy(from, to);
    return all_of(to);
  }

  int add_weights(DType dtype, const Shape& shape, const Order& order, graph::Packing packing) {
    const auto [place, is_new] = weights_.try_emplace({packing.key, packing.bytes});
    if (is_new) {
      place->second = add_tensor(dtype, shape, order, Tensor::Home::weights,
                                 static_cast<int>(flow_.packings.size()));
      flow_.weight_bytes += round_up(packing.bytes, kCacheLine);
      flow_.packings.push_back(std::move(packing));
    }
    return place->second;
  }

  void count_reading(const graph::Constant& constant) {
    flow_.largest_constant_bytes = std::max(flow_.largest_constant_bytes,
                                            constant.type().shape.elements() * graph::kHeldBytes);
  }

  int add_packed_codes(const graph::Constant& constant,
                       const std::shared_ptr<const cpu::Kernel>& kernel) {
    const cpu::Traits& traits = kernel->traits();
    flow_.largest_constant_bytes = std::max(flow_.largest_constant_bytes, traits.packed_bytes);
    const uint64_t key = hash_of(traits.packed_key, hash_bytes(traits.name), constant.key());
    return add_weights(
        DType::uint8, {traits.packed_bytes}, {0},
        {key, traits.packed_bytes, [kernel, coded = constant.coded()](std::byte* to) {
           const graph::Tensor parameters =
               coded->parameters ? coded->parameters() : graph::Tensor();
           const ArrayView codes{const_cast<char*>(coded->codes.data()), DType::uint8};
           kernel->pack(std::array{codes, parameters.view()}, to);
           coded->release(coded->codes);
         }});
  }

  // Each use decodes anew, so that nothing is held between two.
  Access decoded(const graph::Constant& constant, const Order& order) {
    Job job{.kernel = cpu::make_decode(constant, thrift_.economy)};
    job.packed = add_packed_codes(constant, job.kernel);
    job.outputs = {add_tensor(DType::float32, constant.type().shape, order)};
    return all_of(flow_.jobs[add_job(std::move(job))].outputs.front());
  }

  Access constant_access(const graph::Constant& constant, const Order& order) {
    if (cpu::is_decoded(constant, thrift_.economy)) return decoded(constant, order);
    const Shape shape = constant.type().shape;
    const DType dtype = graph::held_as(constant.type().dtype);
    const Shape strides = strides_in(order, shape);
    uint64_t key = hash_of(constant.key(), dtype);
    for (int axis = 0; axis < shape.rank(); ++axis) key = hash_of(key, shape[axis], strides[axis]);
    count_reading(constant);
    return all_of(add_weights(dtype, shape, order,
                              {key, shape.elements() * graph::kHeldBytes, [=](std::byte* to) {
                                 cpu::copy(constant.read().view(), {to, dtype, shape, strides});
                               }}));
  }

  // An input is brought in just before its first use.
  Access add_import(ValueId value) {
    const int port = ports_.at(value);
    const graph::Type& type = graph_.type(value);
    const DType dtype = graph::held_as(type.dtype);
    const Order usual = port_order(graph_.inputs[port]);
    const int from = add_tensor(dtype, type.shape, usual, Tensor::Home::input, port);
    const int to = add_tensor(dtype, type.shape, wishes_[value].value_or(usual));
    if (type.shape.elements() == 0) return all_of(from);
    flow_.imports[port] = add_copy(all_of(from), to);
    mark_port_copy(graph_.inputs[port], all_of(to));
    return all_of(to);
  }

  void add_export(int port) {
    const ValueId value = graph_.outputs[port].value;
    const graph::Type& type = graph_.type(value);
    flow_.exports.push_back(kNone);
    if (type.shape.elements() == 0) return;
    const Access from = access_of(value);
    // The order only tells how to cut the work: the caller's strides are known at run time.
    const int to = add_tensor(graph::held_as(type.dtype), type.shape,
                              order_of(type.shape, from.strides()), Tensor::Home::output, port);
    flow_.exports.back() = add_copy(from, to);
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
      return constant_access(*constant, *order);
    }
    if (!accesses_[value]) accesses_[value] = add_import(value);
    const Access& access = *accesses_[value];
    if (has_inner(access.shape(), access.strides(), inner)) return access;
    const auto [place, is_new] = relaid_.try_emplace({value, inner.to_ulong()});
    if (is_new) place->second = relaid(access, order_with_inner(rank, inner));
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
            flow_.tensors[relaid(access, order_with_inner(4, cpu::kChannelAxis)).tensor()].producer;
      }
      const int moments = add_tensor(DType::float32, graph_.shape(node.outputs[0]), {0, 2, 3, 1});
      flow_.tensors[moments].producer = worker;
      flow_.tensors[moments].must_be_whole = true;
      flow_.jobs[worker].moments = moments;
      access = all_of(moments);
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

  int add_packed(const Node& node, const std::shared_ptr<const cpu::Kernel>& kernel) {
    const cpu::Traits& traits = kernel->traits();
    if (traits.packs_codes) {
      return add_packed_codes(
          graph_.values[node.inputs[traits.packed_inputs.front()]].constant.value(), kernel);
    }
    std::vector<graph::Constant> constants;
    int64_t plain_bytes = 0;
    uint64_t key = hash_of(traits.packed_key, hash_bytes(traits.name));
    for (const int input : traits.packed_inputs) {
      const std::optional<graph::Constant>& constant = graph_.values[node.inputs[input]].constant;
      if (!constant || cpu::is_decoded(*constant, thrift_.economy)) continue;
      constants.push_back(*constant);
      count_reading(*constant);
      plain_bytes += constant->type().shape.elements() * graph::kHeldBytes;
      key = hash_of(key, constant->key());
      for (const int64_t size : constant->type().shape) key = hash_of(key, size);
    }

    // Packing before each use costs little more than fetching the packed weights would, if the
    // layer then works with them for long.
    const Packer packer(kernel);
    const bool is_cheap = traits.packed_bytes >= kLatePackingBytes &&
                          packer.cycles(Box::whole({traits.packed_bytes})) * kLatePackingRatio <
                              kernel->cycles(Box::whole(graph_.shape(node.outputs[0])));
    const bool late = traits.packed_bytes > 2 * plain_bytes &&
                      (is_cheap || thrift_.economy != cpu::Economy::none);
    if (constants.size() == traits.packed_inputs.size() && !late) {
      return add_weights(DType::uint8, {traits.packed_bytes}, {0},
                         {key, traits.packed_bytes, [=](std::byte* to) {
                            std::vector<graph::Tensor> tensors;
                            std::vector<ArrayView> views;
                            for (const graph::Constant& constant : constants) {
                              views.push_back(tensors.emplace_back(constant.read()).view());
                            }
                            kernel->pack(views, to);
                          }});
    }
    Job job{.kernel = std::make_shared<Packer>(kernel), .layers = node.layers};
    for (const int input : traits.packed_inputs) {
      job.inputs.push_back(access_of(node.inputs[input], ops::Axes().set()));
      flow_.tensors[job.inputs.back().tensor()].must_be_whole = true;
    }
    const int packed = add_tensor(DType::uint8, {traits.packed_bytes}, {0});
    flow_.tensors[packed].must_be_whole = true;
    job.outputs = {packed};
    add_job(std::move(job));
    return packed;
  }

  void add_kernel_node(const Node& node) {
    Job job{.kernel = kernels_[node_],
            .op = node.op,
            .input_types = graph_.types(node.inputs),
            .layers = node.layers};
    const cpu::Traits& traits = job.kernel->traits();
    for (const ValueId output : node.outputs) {
      const graph::Type& type = graph_.type(output);
      job.outputs.push_back(
          add_tensor(graph::held_as(type.dtype), type.shape, output_order(node, output, traits)));
      accesses_[output] = all_of(job.outputs.back());
    }
    const Order order = flow_.tensors[job.outputs[0]].order;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Shape& shape = graph_.shape(node.inputs[i]);
      job.inputs.push_back(std::ranges::count(traits.packed_inputs, i) > 0
                               ? Access(kNone, shape, shape)
                               : access_of(node.inputs[i], traits.input_inner[i], order));
    }
    if (!traits.packed_inputs.empty()) job.packed = add_packed(node, job.kernel);
    add_job(std::move(job));
  }

  void allow_narrow_storage() {
    // Each narrow input adds a link to its reader's chain.
    const auto is_crowded = [&](int job) { return flow_.jobs[job].inputs.size() > 16; };
    for (int id = 0, count = static_cast<int>(flow_.tensors.size()); id < count; ++id) {
      const Tensor tensor = flow_.tensors[id];
      if (tensor.home != Tensor::Home::arena || tensor.must_be_whole ||
          tensor.dtype != DType::float32 || tensor.bytes() < kNarrowingBytes ||
          tensor.producer == kNone || !flow_.jobs[tensor.producer].op ||
          std::ranges::any_of(tensor.readers, is_crowded)) {
        continue;
      }
      const int narrow = add_tensor(DType::float16, tensor.shape, tensor.order);
      flow_.tensors[narrow].wide = id;
      for (const auto& [from, to] : {std::pair(id, narrow), std::pair(narrow, id)}) {
        (to == id ? flow_.tensors[id].widening : flow_.tensors[id].narrowing) =
            static_cast<int>(flow_.jobs.size());
        flow_.jobs.push_back(
            {.kernel = cpu::make_copy(tensor.shape), .inputs = {all_of(from)}, .outputs = {to}});
      }
    }
  }

  const graph::Graph& graph_;
  Thrift thrift_;
  Dataflow flow_;
  int node_ = kNone;
  std::vector<std::shared_ptr<const cpu::Kernel>> kernels_;
  std::vector<std::optional<Order>> wishes_;
  std::vector<std::optional<Access>> accesses_;
  std::map<ValueId, int> ports_;
  std::map<std::pair<ValueId, uint64_t>, Access> relaid_;
  std::map<std::pair<uint64_t, int64_t>, int> weights_;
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

Dataflow make_dataflow(const graph::Graph& graph, const Thrift& thrift) {
  return Lowering(graph, thrift).run();
}

}  // namespace pippin::plan
