#include "plan/flow_builder.h"

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/hash.h"
#include "cpu/copy.h"
#include "cpu/decode.h"
#include "graph/coded.h"

namespace pippin::plan {
namespace {

// Smaller tensors would save less than their copies' windows take.
constexpr int64_t kNarrowingBytes = 256 << 10;

// Packing before each use costs little more than fetching packed weights would, if they are large
// and the layer works with them for this many times as long.
constexpr int64_t kLatePackingBytes = 3 << 20;
constexpr double kLatePackingRatio = 120;

// Runs another kernel's `pack` as a step.
class Packer final : public cpu::Kernel {
 public:
  explicit Packer(SharedKernel kernel)
      : Kernel({.name = "weight packing",
                .align = {kernel->traits().packed_bytes},
                .grain = {kernel->traits().packed_bytes}}),
        kernel_(std::move(kernel)) {}

  void run(const cpu::Call& call) const override {
    kernel_->pack(call.inputs, static_cast<std::byte*>(call.outputs[0].data));
  }
  double cycles(const Box& box) const override { return 0.3 * static_cast<double>(box.elements()); }

 private:
  SharedKernel kernel_;
};

}  // namespace

int FlowBuilder::add_tensor(DType dtype, const Shape& shape, const Order& order, Tensor::Home home,
                            int index) {
  flow.tensors.push_back({.home = home,
                          .dtype = dtype,
                          .shape = shape,
                          .order = order,
                          .strides = strides_in(order, shape),
                          .must_be_whole = shape.rank() == 0,
                          .index = index});
  return static_cast<int>(flow.tensors.size()) - 1;
}

Access FlowBuilder::all_of(int tensor) const {
  return {tensor, flow.tensors[tensor].shape, flow.tensors[tensor].strides};
}

int FlowBuilder::add_job(Job job) {
  const auto id = static_cast<int>(flow.jobs.size());
  const bool alone = job.kernel->traits().takes_threads;
  for (const Access& input : job.inputs) {
    if (input.tensor() == kNone) continue;
    Tensor& tensor = flow.tensors[input.tensor()];
    if (tensor.readers.empty() || tensor.readers.back() != id) tensor.readers.push_back(id);
    tensor.must_be_whole |= alone || !input.follows_axes();
  }
  for (const int output : job.outputs) {
    flow.tensors[output].producer = id;
    flow.tensors[output].must_be_whole |= alone || job.outputs.size() > 1;
  }
  flow.jobs.push_back(std::move(job));
  return id;
}

int FlowBuilder::add_copy(const Access& from, int to) {
  return add_job({.kernel = cpu::make_copy(from.shape()), .inputs = {from}, .outputs = {to}});
}

Access FlowBuilder::relaid(const Access& from, const Order& order) {
  const int to = add_tensor(flow.tensors[from.tensor()].dtype, from.shape(), order);
  add_copy(from, to);
  return all_of(to);
}

int FlowBuilder::add_weights(DType dtype, const Shape& shape, const Order& order,
                             graph::Packing packing) {
  const auto [place, is_new] = weights_.try_emplace({packing.key, packing.bytes});
  if (is_new) {
    place->second = add_tensor(dtype, shape, order, Tensor::Home::weights,
                               static_cast<int>(flow.packings.size()));
    flow.weight_bytes += round_up(packing.bytes, kCacheLine);
    flow.packings.push_back(std::move(packing));
  }
  return place->second;
}

void FlowBuilder::count_reading(const graph::Constant& constant) {
  flow.largest_constant_bytes =
      std::max(flow.largest_constant_bytes, constant.type().shape.elements() * graph::kHeldBytes);
}

int FlowBuilder::add_packed_codes(const graph::Constant& constant, const SharedKernel& kernel) {
  const cpu::Traits& traits = kernel->traits();
  flow.largest_constant_bytes = std::max(flow.largest_constant_bytes, traits.packed_bytes);
  const uint64_t key = hash_of(traits.packed_key, hash_bytes(traits.name), constant.key());
  return add_weights(DType::uint8, {traits.packed_bytes}, {0},
                     {key, traits.packed_bytes, [kernel, coded = constant.coded()](std::byte* to) {
                        const graph::Tensor parameters =
                            coded->parameters ? coded->parameters() : graph::Tensor();
                        const ArrayView codes{const_cast<char*>(coded->codes.data()), DType::uint8};
                        kernel->pack(std::array{codes, parameters.view()}, to);
                        coded->release(coded->codes);
                      }});
}

// Each use decodes anew, so that nothing is held between two.
Access FlowBuilder::decoded(const graph::Constant& constant, const Order& order) {
  Job job{.kernel = cpu::make_decode(constant, economy_)};
  job.packed = add_packed_codes(constant, job.kernel);
  job.outputs = {add_tensor(DType::float32, constant.type().shape, order)};
  return all_of(flow.jobs[add_job(std::move(job))].outputs.front());
}

Access FlowBuilder::constant_access(const graph::Constant& constant, const Order& order) {
  if (cpu::is_decoded(constant, economy_)) return decoded(constant, order);
  return held(constant, graph::held_as(constant.type().dtype), order);
}

Access FlowBuilder::narrow_constant_access(const graph::Constant& constant) {
  const Order order = order_with_inner(constant.type().shape.rank(), {});
  if (cpu::is_decoded(constant, economy_)) return decoded(constant, order);
  const int wide = add_tensor(DType::float32, constant.type().shape, order);
  add_copy(held(constant, DType::float16, order), wide);
  return all_of(wide);
}

Access FlowBuilder::held(const graph::Constant& constant, DType dtype, const Order& order) {
  const Shape shape = constant.type().shape;
  const Shape strides = strides_in(order, shape);
  uint64_t key = hash_of(constant.key(), dtype);
  for (int axis = 0; axis < shape.rank(); ++axis) key = hash_of(key, shape[axis], strides[axis]);
  count_reading(constant);
  return all_of(add_weights(
      dtype, shape, order,
      {key, shape.elements() * static_cast<int64_t>(size_of(dtype)), [=](std::byte* to) {
         cpu::copy(constant.read().view(), {to, dtype, shape, strides});
       }}));
}

void FlowBuilder::allow_narrow_storage() {
  // Each narrow input adds a link to its reader's chain.
  const auto is_crowded = [&](int job) { return flow.jobs[job].inputs.size() > 16; };
  for (int id = 0, count = static_cast<int>(flow.tensors.size()); id < count; ++id) {
    const Tensor tensor = flow.tensors[id];
    if (tensor.home != Tensor::Home::arena || tensor.must_be_whole ||
        tensor.dtype != DType::float32 || tensor.bytes() < kNarrowingBytes ||
        tensor.producer == kNone || !flow.jobs[tensor.producer].op ||
        std::ranges::any_of(tensor.readers, is_crowded)) {
      continue;
    }
    const int narrow = add_tensor(DType::float16, tensor.shape, tensor.order);
    flow.tensors[narrow].wide = id;
    for (const auto& [from, to] : {std::pair(id, narrow), std::pair(narrow, id)}) {
      (to == id ? flow.tensors[id].widening : flow.tensors[id].narrowing) =
          static_cast<int>(flow.jobs.size());
      flow.jobs.push_back(
          {.kernel = cpu::make_copy(tensor.shape), .inputs = {all_of(from)}, .outputs = {to}});
    }
  }
}

int FlowBuilder::pack_at_load(const cpu::Site& site, const SharedKernel& kernel) {
  const cpu::Traits& traits = kernel->traits();
  if (traits.packs_codes)
    return add_packed_codes(*site.constant(traits.packed_inputs.front()), kernel);
  std::vector<graph::Constant> constants;
  int64_t plain_bytes = 0;
  uint64_t key = hash_of(traits.packed_key, hash_bytes(traits.name));
  for (const int input : traits.packed_inputs) {
    const graph::Constant* constant = site.constant(input);
    if (constant == nullptr || cpu::is_decoded(*constant, economy_)) return kNone;
    constants.push_back(*constant);
    plain_bytes += constant->type().shape.elements() * graph::kHeldBytes;
    key = hash_of(key, constant->key());
    for (const int64_t size : constant->type().shape) key = hash_of(key, size);
  }

  const bool packs_quickly =
      traits.packed_bytes >= kLatePackingBytes &&
      Packer(kernel).cycles(Box::whole({traits.packed_bytes})) * kLatePackingRatio <
          kernel->cycles(Box::whole(site.output().shape));
  if (traits.packed_bytes > 2 * plain_bytes && (packs_quickly || economy_ != cpu::Economy::none))
    return kNone;

  for (const graph::Constant& constant : constants) count_reading(constant);
  const auto fill = [constants, kernel](std::byte* to) {
    std::vector<graph::Tensor> tensors;
    std::vector<ArrayView> views;
    views.reserve(constants.size());
    for (const graph::Constant& constant : constants)
      views.push_back(tensors.emplace_back(constant.read()).view());
    kernel->pack(views, to);
  };
  return add_weights(DType::uint8, {traits.packed_bytes}, {0}, {key, traits.packed_bytes, fill});
}

int FlowBuilder::pack_in_step(const SharedKernel& kernel, std::vector<Access> inputs,
                              std::vector<std::string> layers) {
  const int packed = add_tensor(DType::uint8, {kernel->traits().packed_bytes}, {0});
  flow.tensors[packed].must_be_whole = true;
  for (const Access& input : inputs) flow.tensors[input.tensor()].must_be_whole = true;
  add_job({.kernel = std::make_shared<Packer>(kernel),
           .inputs = std::move(inputs),
           .outputs = {packed},
           .layers = std::move(layers)});
  return packed;
}

}  // namespace pippin::plan
