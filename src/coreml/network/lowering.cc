#include "coreml/network/lowering.h"

#include <cmath>

namespace pippin::coreml::network {
namespace {

constexpr uint32_t kConcat = 320;
constexpr uint32_t kCustom = 500;

bool is_true(double condition) { return std::abs(condition) > 1e-6; }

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
    if (loop_depth_ > 0) ++unrolled_;
    const bool starved = std::ranges::any_of(layer.inputs, [&](std::string_view name) {
      const auto found = blobs_.find(name);
      return found != blobs_.end() && found->second.failed;
    });
    if (starved || (layer.blocks.empty() && !can_run(layer))) {
      mark_failed(layer);
      continue;
    }
    if (loop_depth_ == 0) carried_.clear();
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

double Lowering::number(std::string_view name, double guess) {
  const Blob& source = blob(name);
  if (source.failed) return guess;
  require(b_.shape(source.value).elements() == 1, "'{}' must be one number, but has shape {}", name,
          b_.shape(source.value));
  std::vector<ValueId> kept;
  for (const std::string_view carried : carried_) {
    if (!blob(carried).failed) kept.push_back(blob(carried).value);
  }
  return b_.decide(source.value, {&guess, 1}, std::move(kept)).get(0);
}

void Lowering::carry(const Block& block) {
  for (const Statement& layer : block) {
    for (const std::string_view name : layer.outputs) {
      if (blobs_.contains(name)) carried_.push_back(name);
    }
    for (const Block& inner : layer.blocks) carry(inner);
  }
}

Lowering::Flow Lowering::run_branch(const Statement& layer) {
  require(layer.inputs.size() == 1, "it takes 1 input, but has {}", layer.inputs.size());
  return run_block(layer.blocks[is_true(number(layer.inputs[0], 1)) ? 0 : 1]);
}

void Lowering::run_loop(const Statement& layer) {
  const std::string_view condition = layer.params.text(2);
  double limit = static_cast<double>(static_cast<uint64_t>(layer.params.integer(1)));
  if (!layer.inputs.empty()) {
    limit = std::trunc(number(layer.inputs[0], 1));
  } else if (limit == 0 && !condition.empty()) {
    limit = INFINITY;
  }
  if (loop_depth_ == 0) carry(layer.blocks[1]);
  const auto within_loop = [&](const Block& block) {
    ++loop_depth_;
    const Flow flow = run_block(block);
    --loop_depth_;
    return flow;
  };
  for (int64_t turn = 0;; ++turn) {
    require<UnsupportedError>(++unrolled_ <= kMaxUnrolledLayers,
                              "the model's loops run past the limit of {} layers",
                              kMaxUnrolledLayers);
    within_loop(layer.blocks[0]);
    if (!(static_cast<double>(turn) < limit)) return;
    if (!condition.empty() && !is_true(number(condition, 1))) return;
    // Past a guess or a fault, one turn is enough to look at the body.
    if (within_loop(layer.blocks[1]) == Flow::leave_loop || failed_ || b_.has_guessed()) return;
  }
}

}  // namespace pippin::coreml::network
