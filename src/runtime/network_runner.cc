#include "runtime/network_runner.h"

#include <chrono>
#include <cmath>

#include "base/fail.h"
#include "base/hash.h"
#include "runtime/checks.h"
#include "runtime/views.h"

namespace pippin::runtime {
namespace {

using Role = graph::Port::Role;
using Strings = std::vector<std::string>;

ArrayView repeated(const void* element, DType dtype, const Shape& shape) {
  return {const_cast<void*>(element), dtype, shape, Shape::filled(shape.rank(), 0)};
}

// The same elements under another shape; the view is dense or repeats one element.
ArrayView reshaped(ArrayView view, const Shape& shape) {
  if (view.shape == shape) return view;
  if (!is_dense(view)) return repeated(view.data, view.dtype, shape);
  view.shape = shape;
  view.strides = dense_strides(shape);
  return view;
}

// The integers of an offset or extent port.
Shape read_sizes(const ArrayView& port) {
  Shape sizes;
  for (const int32_t size : std::span(static_cast<int32_t*>(port.data), port.shape.elements())) {
    sizes.push_back(size);
  }
  return sizes;
}

bool lies_within(const Shape& sizes, const Shape& begin, const Shape& bounds) {
  if (sizes.rank() != bounds.rank() || begin.rank() != bounds.rank()) return false;
  for (int axis = 0; axis < bounds.rank(); ++axis) {
    if (std::min(sizes[axis], begin[axis]) < 0 || begin[axis] + sizes[axis] > bounds[axis]) {
      return false;
    }
  }
  return true;
}

// The clock sets processes apart, forked ones too.
uint32_t next_seed() {
  static std::atomic<uint64_t> calls{0};
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  return static_cast<uint32_t>(hash_of(++calls, now));
}

// Adds each step's time to the step of `whole` that has its last layer. Those of `whole` end
// `totals`.
void add_seconds(const Plan& part, std::span<const double> seconds, const Plan& whole,
                 std::span<double> totals) {
  totals = totals.last(whole.steps.size());
  for (size_t i = 0; i < part.steps.size() && !totals.empty(); ++i) {
    const Strings& layers = part.steps[i].layers;
    size_t match = 0;
    while (match + 1 < totals.size() &&
           (layers.empty() || std::ranges::count(whole.steps[match].layers, layers.back()) == 0))
      ++match;
    totals[match] += seconds[i];
  }
}

template <class T>
T& hold(Feature& feature) {
  return std::holds_alternative<T>(feature) ? std::get<T>(feature) : feature.emplace<T>();
}

}  // namespace

Shape shape_for(const FeatureDescription& input, const graph::Network& network,
                const std::optional<Shape>& given, bool internal) {
  const bool is_array = input.kind == FeatureKind::array;
  if (!is_array && input.kind != FeatureKind::image) {
    if (!given || given->elements() == 1) return {1};
  } else if (!given) {
    if (const auto declared = input.shape ? input.shape : smallest_shape(input)) return *declared;
    fail<InputError>("input '{}' declares no shape, so it must be given", input.name);
  } else if (allows_shape(input, *given) ||
             (is_array && network.takes_leading_axes && allows_with_leading_axes(input, *given))) {
    return *given;
  } else if (is_array && input.shape && input.shape->elements() == given->elements() &&
             (internal || given->rank() == 0)) {
    return *input.shape;
  }
  const bool picture = input.kind == FeatureKind::image && given->rank() == 2;
  const std::string got = picture ? fmt::format("the size {}x{}", (*given)[1], (*given)[0])
                                  : "the shape " + given->to_string();
  refuse_input(input, std::string_view(got));
}

NetworkRunner::NetworkRunner(LoadedModel& model, const WiredStage& wired, const void* owner)
    : model_(model),
      wired_(wired),
      network_(*wired.network()),
      owner_(owner),
      inputs_(wired.inputs.size()) {
  specialization_.shapes.resize(inputs_.size());
  if (const auto* labels = std::get_if<Strings>(network_.labels.get())) {
    for (const std::string& label : *labels)
      longest_label_ = std::max(longest_label_, label.size());
  }
}

void NetworkRunner::run(const Call& call) {
  for (size_t i = 0; i < inputs_.size(); ++i) view_input(i, call);
  if (network_.round_to_bucket) network_.round_to_bucket(specialization_);
  if (!decisions_) {
    const PlanCache::Lease lease = model_.plans().lease(request(call), owner_);
    if (!lease.network().has_decisions) return execute(lease.network(), lease.workspace(), call);
    decisions_.emplace();
  }
  run_segments(call);
}

PlanCache::Request NetworkRunner::request(const Call& call) const {
  return {*wired_.stage, specialization_, wired_.options, call.control.progress};
}

void NetworkRunner::run_segments(const Call& call) {
  // The plan that callers see is the whole graph's, so segments' times go to its steps.
  Decisions::end(specialization_);
  const PlanCache::Compiled whole =
      call.step_seconds != nullptr ? model_.plans().compiled(request(call)) : nullptr;
  std::vector<double> seconds;
  Call part = call;
  if (whole) {
    call.step_seconds->resize(call.step_seconds->size() + whole->program->plan().steps.size());
    part.step_seconds = &seconds;
  }
  Decisions& decisions = decisions_.value();
  decisions.begin(specialization_);
  try {
    for (bool more = true; more; seconds.clear()) {
      const PlanCache::Lease lease = model_.plans().lease(request(call), owner_);
      const CompiledNetwork& segment = lease.network();
      decisions.bind(segment, lease.workspace());
      execute(segment, lease.workspace(), part);
      if (whole)
        add_seconds(segment.program->plan(), seconds, whole->program->plan(), *call.step_seconds);
      more = !segment.gives_outputs;
      if (more) decisions.advance(segment, lease.workspace(), specialization_);
    }
  } catch (const ModelError& error) {
    if (specialization_.decided.empty()) throw;
    fail<InputError>("with these inputs, {}", error.what());
  }
}

void NetworkRunner::execute(const CompiledNetwork& network, Workspace& workspace,
                            const Call& call) {
  bind_inputs(network, workspace, call);
  for (size_t i = 0; i < network.outputs.size(); ++i) {
    const PortBinding& port = network.outputs[i];
    if (port.staged || port.role == Role::carried) continue;
    workspace.outputs[i] = model_.output_pool().prepare(call.targets[port.index], port.type.shape);
  }
  plan::RunControl control = call.control;
  if (call.step_seconds != nullptr) {
    const size_t earlier = call.step_seconds->size();
    call.step_seconds->resize(earlier + network.program->plan().steps.size());
    control.step_seconds = std::span(*call.step_seconds).subspan(earlier);
  }
  workspace.executor->run(workspace.inputs, workspace.outputs, control);

  if (!workspace.staging.empty()) deliver_staged(network, workspace, call);
  if (network.score_port >= 0) classify(workspace.outputs[network.score_port], call);
}

void NetworkRunner::view_input(size_t index, const Call& call) {
  const FeatureDescription& input = wired_.stage->inputs[index];
  const int source = wired_.inputs[index];
  const Feature* feature = source == kAbsent ? nullptr : call.features[source];
  const bool internal = source >= std::ssize(model_.description().inputs);
  Shape& shape = specialization_.shapes[index];
  ArrayView& view = inputs_[index];

  if (feature == nullptr) {
    if (!input.optional) refuse_missing(input);
    shape = shape_for(input, network_, std::nullopt, internal);
    const bool picture = input.kind == FeatureKind::image;
    view = repeated(&input.default_value, DType::float64,
                    picture ? Shape{1, is_gray(input.color) ? 1 : 3, shape[0], shape[1]} : shape);
    return;
  }
  if (input.kind == FeatureKind::image) {
    const auto* image = std::get_if<Image>(feature);
    if (image == nullptr || (is_gray(input.color) && layout_of(image->format).step != 0)) {
      refuse_input(input, *feature);
    }
    shape = shape_for(input, network_, Shape{image->height, image->width}, internal);
    view = planes_of(*image, input.color);
    return;
  }
  const std::optional<ArrayView> numbers = numbers_of(*feature);
  if (!numbers) refuse_input(input, *feature);
  view = *numbers;
  shape = shape_for(input, network_, view.shape, internal);
  check_integers(input, view);
  if (view.shape != shape) view = reshaped(view, shape);
}

void NetworkRunner::bind_inputs(const CompiledNetwork& network, Workspace& workspace,
                                const Call& call) const {
  for (size_t i = 0; i < network.inputs.size(); ++i) {
    const PortBinding& port = network.inputs[i];
    ArrayView& view = workspace.inputs[i];
    if (port.role == Role::state) {
      plan::StateTensor& state = state_of(port, call);
      if (!workspace.executor->take_state(i, state)) view = state.host();
    } else if (port.role == Role::seed) {
      *static_cast<uint32_t*>(view.data) = next_seed();
    } else if (port.role == Role::feature && port.extent < 0) {
      view = reshaped(inputs_[i], port.type.shape);
    } else if (port.role == Role::feature) {
      const Shape& sizes = inputs_[i].shape;
      fill_array(view, 0);
      copy_array(inputs_[i], block_of(view, sizes));
      std::ranges::copy(sizes, static_cast<int32_t*>(workspace.inputs[port.extent].data));
    }
  }
}

// Outputs go first, so that a buffer that doesn't suit leaves the state as it was.
void NetworkRunner::deliver_staged(const CompiledNetwork& network, const Workspace& workspace,
                                   const Call& call) const {
  for (const Role role : {Role::feature, Role::state}) {
    for (size_t i = 0; i < network.outputs.size(); ++i) {
      const PortBinding& port = network.outputs[i];
      if (port.role != role || !port.staged || port.index < 0) continue;
      const Shape& bounds = port.type.shape;
      const Shape zeros = Shape::filled(bounds.rank(), 0);
      const Shape sizes = port.extent < 0 ? bounds : read_sizes(workspace.outputs[port.extent]);
      require<InputError>(lies_within(sizes, zeros, bounds),
                          "these inputs give a result of shape {}, past its bound {}", sizes,
                          bounds);
      const ArrayView block = block_of(workspace.outputs[i], sizes);
      if (role == Role::feature) {
        copy_array(block, model_.output_pool().prepare(call.targets[port.index], sizes));
        continue;
      }
      plan::StateTensor& state = state_of(port, call);
      const Shape begin = port.offset < 0 ? zeros : read_sizes(workspace.outputs[port.offset]);
      require<InputError>(lies_within(sizes, begin, state.shape()),
                          "state '{}' has the shape {}, which can't take {} at {}",
                          wired_.stage->states[port.index].name, state.shape(), sizes, begin);
      if (!workspace.executor->writes_block(i))
        copy_array(block, block_of(state.host(), sizes, begin));
    }
  }
  workspace.executor->write_blocks();
}

void NetworkRunner::classify(const ArrayView& scores, const Call& call) const {
  const graph::Stage& stage = *wired_.stage;
  const graph::Tensor values({scores.dtype, scores.shape}, scores.data, nullptr);
  const int64_t count = values.size();
  for (size_t i = 0; i < stage.outputs.size(); ++i) {
    Feature& feature = *call.targets[i].feature;
    if (stage.outputs[i].name == stage.label_output) {
      int64_t best = 0;
      for (int64_t label = 1; label < count; ++label) {
        if (values.get(label) > values.get(best) || std::isnan(values.get(best))) best = label;
      }
      if (const auto* names = std::get_if<Strings>(network_.labels.get())) {
        auto& label = hold<std::string>(feature);
        label.reserve(longest_label_);
        label = (*names)[best];
      } else {
        feature = std::get<std::vector<int64_t>>(*network_.labels)[best];
      }
    } else if (stage.outputs[i].name == stage.probability_output) {
      auto& probabilities = hold<Dictionary>(feature);
      probabilities.keys = network_.labels;
      probabilities.values.resize(count);
      for (int64_t label = 0; label < count; ++label)
        probabilities.values[label] = values.get(label);
    }
  }
}

plan::StateTensor& NetworkRunner::state_of(const PortBinding& port, const Call& call) const {
  const FeatureDescription& state = wired_.stage->states[port.index];
  require<InputError>(call.state != nullptr,
                      "the model has the state '{}': make one with make_state, and pass it",
                      state.name);
  const std::vector<FeatureDescription>& held = call.state->descriptions;
  const auto found = std::ranges::find(held, state.name, &FeatureDescription::name);
  require<InputError>(found != held.end() && found->shape == state.shape,
                      "the given state is another model's: it doesn't hold this one's '{}'",
                      state.name);
  return call.state->tensors[found - held.begin()];
}

}  // namespace pippin::runtime
