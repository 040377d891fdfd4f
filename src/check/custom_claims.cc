#include "check/custom_claims.h"

#include <fmt/format.h>

#include <utility>

#include "check/difference.h"
#include "runtime/views.h"

namespace pippin::checking {
namespace {

using custom::Custom;
using graph::Box;

constexpr double kTolerance = 1e-4;
constexpr int kLargestHaloTried = 64;

/// Uneven cuts, so that none falls on the end of a row or on a period of the layer's by chance.
std::vector<int64_t> cuts_of(int64_t size) {
  std::vector<int64_t> cuts = {0, std::min(size / 3 | 1, size), size - size / 4, size};
  std::ranges::sort(cuts);
  cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
  return cuts;
}

std::vector<Box> tiles_of(const Shape& shape) {
  std::vector<Box> tiles = {Box::whole(shape)};
  for (int axis = std::max(shape.rank() - 2, 0); axis < shape.rank(); ++axis) {
    const std::vector<int64_t> cuts = cuts_of(shape[axis]);
    for (const Box& tile : std::exchange(tiles, {})) {
      for (size_t i = 1; i < cuts.size(); ++i)
        tiles.push_back(tile.with(axis, cuts[i - 1], cuts[i]));
    }
  }
  return tiles;
}

std::vector<Tensor> run_in_tiles(const Custom& op, std::span<const Tensor> inputs) {
  const Shape whole = op.results.front().shape;
  const Shape shape = op.code.pointwise ? Shape{whole.elements()} : whole;
  std::vector<Tensor> outputs(op.results.begin(), op.results.end());
  for (const Box& tile : tiles_of(shape)) {
    const Box window = op.window(tile);
    const auto piece_of = [&](const graph::Type& type) {
      return Tensor({type.dtype, window.shape()});
    };
    std::vector<Tensor> read(inputs.begin(), inputs.end());
    for (int i = 0; i < op.data_inputs; ++i) {
      read[i] = piece_of(inputs[i].type());
      copy_array(block_of(inputs[i].reshaped(shape).view(), window.shape(), window.begin),
                 read[i].view());
    }
    std::vector<Tensor> made;
    for (const graph::Type& type : op.results) made.push_back(piece_of(type));
    op.reference(read, made);

    Shape inside = tile.begin;
    for (int axis = 0; axis < shape.rank(); ++axis) inside[axis] -= window.begin[axis];
    for (size_t i = 0; i < made.size(); ++i) {
      copy_array(block_of(made[i].view(), tile.shape(), inside),
                 block_of(outputs[i].reshaped(shape).view(), tile.shape(), tile.begin));
    }
  }
  return outputs;
}

Spots wrong_in(const Tensor& tiled, const Tensor& whole) {
  return differences(tiled, whole, kTolerance * peak_of(whole));
}

std::string halo_advice(Custom op, std::span<const Tensor> inputs, std::span<const Tensor> whole) {
  const Shape& shape = whole.front().shape();
  // A halo near the tensor's size shows the layer everything, and so proves nothing.
  const int64_t longest = std::max(shape[shape.rank() - 1], shape[shape.rank() - 2]);
  while (++*op.code.halo <= std::min<int64_t>(longest / 2, kLargestHaloTried)) {
    const auto same = [](const Tensor& a, const Tensor& b) { return !wrong_in(a, b); };
    if (std::ranges::equal(run_in_tiles(op, inputs), whole, same))
      return fmt::format("A halo of {} gives the right result.", *op.code.halo);
  }
  return "It depends on the whole tensor or on positions in it: declare no halo.";
}

}  // namespace

std::optional<Finding> find_false_claim(const Custom& op, std::span<const Tensor> inputs,
                                        std::span<const Tensor> whole) {
  if (!op.code.pointwise && !op.code.halo) return std::nullopt;
  const std::vector<Tensor> tiled = run_in_tiles(op, inputs);
  for (size_t i = 0; i < tiled.size(); ++i) {
    const Spots spots = wrong_in(tiled[i], whole[i]);
    if (!spots) continue;
    const bool pointwise = op.code.pointwise;
    return make_finding(
        op.layer.name, "cpu",
        {pointwise ? Fault::not_pointwise : Fault::halo_too_small,
         fmt::format("{} claims {}, but gives another result when run in pieces",
                     op.layer.class_name,
                     pointwise ? "to be pointwise" : fmt::format("a halo of {}", *op.code.halo)),
         pointwise ? "It reads other elements or uses their positions: declare a halo, or nothing."
                   : halo_advice(op, inputs, whole),
         spots, &tiled[i], &whole[i]});
  }
  return std::nullopt;
}

}  // namespace pippin::checking
