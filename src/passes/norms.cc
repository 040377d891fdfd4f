// Rules for norms. One over a whole picture becomes statistics, which can be gathered while the
// picture is made, and a scale and shift, which can be applied while it is read.

#include "ops/moments.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/slice.h"
#include "passes/calls.h"
#include "passes/rules.h"

namespace pippin::passes {
namespace {

using ops::Function;

constexpr ops::Axes kPictureAxes{0b1100};
constexpr DType kWide = DType::float32;

struct Statistics {
  ValueId mean = 0;
  ValueId variance = 0;
};

ValueId emit_slice(Editor& editor, ValueId x, const Shape& begin, const Shape& step,
                   const Shape& shape) {
  ops::Slice slice;
  slice.begin = begin;
  slice.step = step;
  slice.shape = shape;
  return editor.emit(slice, {x});
}

// Row 0 is the mean and row 1 the variance; the result is (N, C, 1, 1).
ValueId emit_moment(Editor& editor, ValueId moments, int64_t row) {
  const Shape shape = editor.shape(moments);
  return emit_slice(editor, moments, {0, 0, row, 0}, {1, 1, 1, 1}, {shape[0], shape[1], 1, 1});
}

Statistics emit_statistics(Editor& editor, ValueId x) {
  const ValueId moments = editor.emit(ops::Moments{}, {x});
  return {emit_moment(editor, moments, 0), emit_moment(editor, moments, 1)};
}

// Each channel gets the mean of its group.
ValueId emit_group_mean(Editor& editor, ValueId x, int64_t groups) {
  const Shape shape = editor.shape(x);
  const Shape grouped{shape[0], groups, shape[1] / groups};
  ops::Reduce reduce;
  reduce.kind = ops::Reduce::Kind::mean;
  reduce.axes.set(2);
  const ValueId mean = editor.emit(reduce, {editor.emit_reshape(x, grouped)});
  return editor.emit_reshape(emit_slice(editor, mean, {0, 0, 0}, {1, 1, 0}, grouped), shape);
}

ValueId emit_normalized(Editor& editor, ValueId x, const Statistics& statistics, float epsilon) {
  const Operand padded{
      emit_call(editor, Function::add, {{statistics.variance}, literal(epsilon)}, kWide)};
  const Operand scale{emit_call(editor, Function::rsqrt, {padded}, kWide)};
  const Operand offset{emit_call(editor, Function::neg, {{statistics.mean}}, kWide)};
  const Operand shift{emit_call(editor, Function::mul, {offset, scale}, kWide)};
  return emit_call(editor, Function::mul_add, {{x}, scale, shift}, editor.type(x).dtype);
}

// A smaller picture is normalized in cache, where two passes cost less than the extra steps.
bool is_picture(const Editor& editor, ValueId x) {
  const graph::Type type = editor.type(x);
  return is_float(type.dtype) && type.shape.rank() == 4 && type.shape.elements() > 0 &&
         type.shape[2] * type.shape[3] >= 16;
}

bool averages_picture(const Node& node, const Shape& shape) {
  if (const auto* reduce = node.as<ops::Reduce>()) {
    return reduce->kind == ops::Reduce::Kind::mean && reduce->axes == kPictureAxes;
  }
  const auto* pool = node.as<ops::Pool>();
  const auto covers = [](const ops::Window& window, int64_t size) {
    return window.size == size && window.dilation == 1 && window.pad_begin == 0 &&
           window.pad_end == 0;
  };
  return pool != nullptr && pool->kind == ops::Pool::Kind::average &&
         covers(pool->window[0], shape[2]) && covers(pool->window[1], shape[3]);
}

const Node* mean_that_makes(const Editor& editor, const Operand& operand) {
  const Node* node = operand.value ? editor.producer(*operand.value) : nullptr;
  const auto* reduce = node != nullptr ? node->as<ops::Reduce>() : nullptr;
  return reduce != nullptr && reduce->kind == ops::Reduce::Kind::mean ? node : nullptr;
}

// The call that makes an operand, whoever else reads it.
std::optional<Call> call_that_makes(const Editor& editor, const Operand& x, Function function) {
  const std::optional<Call> call = as_call(editor, x.value ? editor.producer(*x.value) : nullptr);
  return call && call->function == function ? call : std::nullopt;
}

}  // namespace

// Converters spell a norm as d / sqrt(mean(d * d) + epsilon), with d = x - mean(x).
std::optional<ValueId> find_normalize(Editor& editor, const Node& node) {
  const std::optional<Call> call = as_call(editor, &node);
  if (!call || (call->function != Function::div && call->function != Function::mul)) {
    return std::nullopt;
  }
  const Function root_function = call->function == Function::div ? Function::sqrt : Function::rsqrt;
  const std::optional<Call> centred = call_that_makes(editor, call->operands[0], Function::sub);
  const std::optional<Call> root = sole_call(editor, call->operands[1], root_function);
  const std::optional<Call> padded =
      root ? sole_call(editor, root->operands[0], Function::add) : std::nullopt;
  if (!centred || !padded || padded->operands[1].value) return std::nullopt;

  const Node* mean = mean_that_makes(editor, centred->operands[1]);
  const Node* variance = mean_that_makes(editor, padded->operands[0]);
  if (mean == nullptr || variance == nullptr) return std::nullopt;
  const std::optional<Call> square = call_that_makes(editor, {variance->inputs[0]}, Function::mul);
  if (!square || square->operands[0] != square->operands[1]) return std::nullopt;
  const std::optional<Call> squared = call_that_makes(editor, square->operands[0], Function::sub);

  ops::Normalize normalize;
  normalize.axes = mean->as<ops::Reduce>()->axes;
  normalize.epsilon = static_cast<float>(padded->operands[1].number);
  const ValueId x = mean->inputs.front();
  if (!squared || squared->operands != centred->operands || centred->operands[0].value != x ||
      variance->as<ops::Reduce>()->axes != normalize.axes ||
      editor.type(x) != editor.type(node.outputs.front())) {
    return std::nullopt;
  }
  return editor.emit(normalize, {x});
}

std::optional<ValueId> gather_moments(Editor& editor, const Node& node) {
  if (node.inputs.size() != 1 || !is_picture(editor, node.inputs.front())) return std::nullopt;
  const ValueId x = node.inputs.front();
  if (const auto* normalize = node.as<ops::Normalize>();
      normalize != nullptr && normalize->axes == kPictureAxes) {
    return emit_normalized(editor, x, emit_statistics(editor, x), normalize->epsilon);
  }
  if (!averages_picture(node, editor.shape(x))) return std::nullopt;
  const ValueId mean = emit_moment(editor, editor.emit(ops::Moments{}, {x}), 0);
  ops::Pointwise cast;
  cast.terms.emplace_back();
  cast.dtype = editor.type(x).dtype;
  return cast.dtype == kWide ? mean : editor.emit(cast, {mean});
}

// A group norm: reshape to (N, groups, ...), normalize all but those two axes, reshape back.
std::optional<ValueId> gather_group_moments(Editor& editor, const Node& node) {
  if (node.as<ops::Reshape>() == nullptr) return std::nullopt;
  const Node* middle = editor.sole_producer(node.inputs.front());
  const auto* normalize = middle != nullptr ? middle->as<ops::Normalize>() : nullptr;
  const Node* first = normalize != nullptr ? editor.producer(middle->inputs.front()) : nullptr;
  if (first == nullptr || first->as<ops::Reshape>() == nullptr) return std::nullopt;

  const ValueId x = first->inputs.front();
  const Shape shape = editor.shape(x);
  const Shape grouped = editor.shape(middle->inputs.front());
  if (!is_picture(editor, x) || shape != editor.shape(node.outputs.front()) || grouped.rank() < 3 ||
      grouped[0] != shape[0] || shape[1] % grouped[1] != 0 ||
      normalize->axes != ops::Axes((1U << grouped.rank()) - 4)) {
    return std::nullopt;
  }

  // A group's variance is the mean of its channels' variances plus the variance of their means.
  const Statistics channel = emit_statistics(editor, x);
  const ValueId mean = emit_group_mean(editor, channel.mean, grouped[1]);
  const Operand distance{emit_call(editor, Function::sub, {{channel.mean}, {mean}}, kWide)};
  const ValueId spread =
      emit_call(editor, Function::mul_add, {distance, distance, {channel.variance}}, kWide);
  const ValueId variance = emit_group_mean(editor, spread, grouped[1]);
  return emit_normalized(editor, x, {mean, variance}, normalize->epsilon);
}

}  // namespace pippin::passes
