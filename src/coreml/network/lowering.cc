#include "coreml/network/lowering.h"

#include <cmath>
#include <set>

namespace pippin::coreml::network {
namespace {

constexpr uint32_t kConcat = 320;
constexpr uint32_t kCustom = 500;

void collect_outputs(const Statement& layer, std::set<std::string_view>& names) {
  names.insert(layer.outputs.begin(), layer.outputs.end());
  for (const Block& block : layer.blocks) {
    for (const Statement& inner : block) collect_outputs(inner, names);
  }
}

}  // namespace

void Lowering::define(std::string_view name, ValueId value, bool folded) {
  // These networks have no scalars.
  if (b_.shape(value).rank() == 0) value = ops::reshape(b_, value, {1});
  if (b_.graph().values[value].name.empty()) b_.set_name(value, std::string(name));
  blobs_[name] = {value, folded};
}

const Lowering::Blob& Lowering::blob(std::string_view name) const {
  const auto found = blobs_.find(name);
  require(found != blobs_.end(), "it reads '{}', which no input or earlier layer gives", name);
  return found->second;
}

std::optional<Shape> Lowering::shape_of(std::string_view name) const {
  const auto found = blobs_.find(name);
  if (found == blobs_.end() || found->second.failed) return std::nullopt;
  return shape_of(found->second);
}

Shape Lowering::shape_of(const Blob& blob) const {
  const Shape held = b_.shape(blob.value);
  return blob.folded ? with_trailing({1}, 0, {held.begin(), held.end()}) : held;
}

ValueId Lowering::value_as(std::string_view name, const Shape& shape) {
  return ops::reshape(b_, blob(name).value, shape);
}

void Lowering::run(const Block& network) {
  check_kinds(network, false);
  run_block(network);
  problems_.raise();
}

/// Finds what can't run whatever the shapes are, also in branches that aren't taken.
void Lowering::check_kinds(const Block& block, bool in_loop) {
  for (const Statement& layer : block) {
    if (layer.field == kBreak || layer.field == kContinue) {
      problems_.attempt(layer.name, layer.kind(), [&] { require(in_loop, "it is in no loop"); });
    } else if (!layer.blocks.empty()) {
      for (const Block& inner : layer.blocks) check_kinds(inner, in_loop || layer.field == kLoop);
    } else if (!can_run(layer)) {
      problems_.attempt(layer.name, layer.kind(), [&] {
        const LayerKind* kind = find_layer_kind(layer.field);
        require<UnsupportedError>(kind != nullptr, "this kind of layer is newer than pippin");
        kind->lower({b_, file_, options_, layer.name, layer.params});
      });
    }
  }
}

bool Lowering::can_run(const Statement& layer) const {
  if (layer.field == kCustom) return options_.custom_layers.contains(layer.params.text(10));
  return find_layer_kind(layer.field) != nullptr;
}

Lowering::Flow Lowering::run_block(const Block& block) {
  for (const Statement& layer : block) {
    if (layer.field == kBreak) return Flow::leave_loop;
    if (layer.field == kContinue) return Flow::repeat_loop;
    const bool starved = std::ranges::any_of(layer.inputs, [&](std::string_view name) {
      const auto found = blobs_.find(name);
      return found != blobs_.end() && found->second.failed;
    });
    if (starved || (layer.blocks.empty() && !can_run(layer))) {
      mark_failed(layer);
      continue;
    }
    b_.begin_layer(std::string(layer.name));
    Flow flow = Flow::next;
    const auto lower = [&] {
      try {
        if (layer.field == kBranch) {
          flow = run_branch(layer);
        } else if (layer.field == kLoop) {
          run_loop(layer);
        } else {
          run_layer(layer);
        }
      } catch (const ModelError&) {
        mark_failed(layer);
        // After a guess the shapes may be wrong; a real fault comes back once they are known.
        if (!b_.has_guessed()) throw;
      }
    };
    problems_.attempt(layer.name, layer.kind(), lower);
    if (flow != Flow::next) return flow;
  }
  return Flow::next;
}

void Lowering::mark_failed(const Statement& layer) {
  failed_ = true;
  for (const std::string_view name : layer.outputs) blobs_[name] = {.failed = true};
  for (const Block& block : layer.blocks) {
    for (const Statement& inner : block) mark_failed(inner);
  }
}

void Lowering::run_layer(const Statement& layer) {
  const LayerKind& kind = *find_layer_kind(layer.field);
  std::vector<Shape> shapes;
  bool foldable = kind.axes == LayerKind::batched;
  for (const std::string_view name : layer.inputs) {
    const Shape& shape = shapes.emplace_back(shape_of(blob(name)));
    foldable = foldable && (shape.rank() < 5 || (shape.rank() == 5 && shape[0] == 1));
  }
  const bool joins_steps = layer.field == kConcat && layer.params.flag(100);
  const bool fold = foldable && !joins_steps && !shapes.empty() && shapes.front().rank() == 5;

  Layer context{b_, file_, options_, layer.name, layer.params, {}, layer.outputs.size()};
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Shape& shape = shapes[i];
    const int skipped = fold && shape.rank() == 5 ? 1 : 0;
    context.inputs.push_back(
        value_as(layer.inputs[i], Shape(std::span(shape.begin() + skipped, shape.end()))));
  }
  const std::vector<ValueId> values = kind.lower(context).values;
  require(!layer.outputs.empty() && layer.outputs.size() <= values.size(),
          "it names {} outputs, but makes {}", layer.outputs.size(), values.size());
  for (size_t i = 0; i < layer.outputs.size(); ++i) define(layer.outputs[i], values[i], fold);
}

ValueId Lowering::number(std::string_view name) {
  const Blob& source = blob(name);
  if (source.failed) return ops::filled(b_, {DType::float32, {1}}, 1);
  require(b_.shape(source.value).elements() == 1, "'{}' must be one number, but has shape {}", name,
          b_.shape(source.value));
  return ops::cast(b_, value_as(name, {1}), DType::float32);
}

ValueId Lowering::truth_of(std::string_view name) {
  return ops::call(b_, ops::Function::less,
                   {1e-6, ops::call(b_, ops::Function::abs, {number(name)})});
}

Lowering::Flow Lowering::run_branch(const Statement& layer) {
  require(layer.inputs.size() == 1, "it takes 1 input, but has {}", layer.inputs.size());
  const double guess = 1;
  const bool holds = b_.decide(truth_of(layer.inputs[0]), {&guess, 1}).get(0) != 0;
  return run_block(layer.blocks[holds ? 0 : 1]);
}

void Lowering::run_loop(const Statement& layer) {
  ops::Loop loop(b_);
  for (ValueId left = most_turns(layer);; left = ops::sub(b_, left, 1.0)) {
    const ValueId condition = goes_on(layer, left);
    if (loop.should_repeat(condition)) return repeat_turn(layer, loop, condition, left);
    if (b_.decide(condition, {}).get(0) == 0) return;
    // Past a guess or a fault, one turn is enough to look at the body.
    if (run_block(layer.blocks[1]) == Flow::leave_loop || failed_ || b_.has_guessed()) return;
  }
}

ValueId Lowering::most_turns(const Statement& loop) {
  if (!loop.inputs.empty()) return number(loop.inputs[0]);
  const auto most = static_cast<double>(static_cast<uint64_t>(loop.params.integer(1)));
  const bool unbounded = most == 0 && !loop.params.text(2).empty();
  return ops::filled(b_, {DType::float32, {1}}, unbounded ? INFINITY : most);
}

ValueId Lowering::goes_on(const Statement& loop, ValueId turns_left) {
  run_block(loop.blocks[0]);
  const ValueId within = ops::call(b_, ops::Function::less_equal, {1.0, turns_left});
  const std::string_view condition = loop.params.text(2);
  return condition.empty() ? within : ops::mul(b_, within, truth_of(condition));
}

// Any tensor that the loop writes may be read by its next turn, or after it.
void Lowering::repeat_turn(const Statement& layer, ops::Loop& loop, ValueId condition,
                           ValueId turns_left) {
  std::set<std::string_view> names;
  collect_outputs(layer, names);
  const auto variables = [&] {
    ops::Loop::Variables values{turns_left};
    for (const std::string_view name : names) {
      const std::optional<Shape> shape = shape_of(name);
      values.push_back(shape ? std::optional(value_as(name, *shape)) : std::nullopt);
    }
    return values;
  };
  ops::Loop::Variables current = variables();
  const bool taken = loop.enter(condition, current);
  auto next = current.begin();
  turns_left = next->value();
  for (const std::string_view name : names) {
    if (const std::optional<ValueId> value = *++next) define(name, *value, false);
  }
  if (!taken || run_block(layer.blocks[1]) == Flow::leave_loop) return;
  turns_left = ops::sub(b_, turns_left, 1.0);
  condition = goes_on(layer, turns_left);
  loop.repeat(condition, variables());
}

}  // namespace pippin::coreml::network
