// A product's constant operand, in the order that its kernel reads.

#include "base/half.h"
#include "base/hash.h"
#include "gpu/kernels/product.h"

namespace pippin::gpu {
namespace {

// Lays the weights out as (set, tile of columns, stage, step, position, depth in the granule): each
// stage is then one plain copy.
template <class T, class Narrow>
void pack(const Product& product, const Tiling& tiling, const float* source, T* target,
          Narrow narrow) {
  const Product::Weights& weights = *product.weights;
  const int64_t columns = tiling.choice.columns;
  constexpr int64_t kGranule = kVectorBytes / sizeof(T);
  const int64_t stage_size = tiling.steps * columns * kGranule;
  std::fill_n(target, weights.sets * tiling.tiles_columns * tiling.stages * stage_size, T{});
  std::vector<int64_t> depths(product.depth);
  for (int64_t k = 0; k < product.depth; ++k) depths[k] = weights.depth_offset(k);
  const std::vector<TapStep> steps = steps_of(product, tiling);
  std::vector<int64_t> offsets(steps.size());

  for (int64_t set = 0; set < weights.sets; ++set) {
    for (int64_t column = 0; column < product.columns; ++column) {
      for (size_t i = 0; i < steps.size(); ++i) {
        offsets[i] = weights.offset(set, steps[i].row, steps[i].tap, column);
      }
      T* stage = target +
                 (set * tiling.tiles_columns + column / columns) * tiling.stages * stage_size +
                 tiling.position_of(column % columns) * kGranule;
      for (int64_t first = 0; first < product.depth;
           first += tiling.choice.granules * kGranule, stage += stage_size) {
        for (int64_t i = 0; i < std::ssize(steps); ++i) {
          const int64_t k = first + steps[i].granule * kGranule;
          if (offsets[i] < 0) continue;
          std::array<float, kGranule> values{};
          for (int64_t lane = 0; lane < std::min(kGranule, product.depth - k); ++lane) {
            values[lane] = source[offsets[i] + depths[k + lane]];
          }
          std::ranges::transform(values, stage + i * columns * kGranule, narrow);
        }
      }
    }
  }
}

}  // namespace

Array packed_weights(Generator& generator, const graph::Constant& constant, const Product& product,
                     const Tiling& tiling) {
  const int64_t size = product.weights->sets * tiling.tiles_columns * tiling.stages * tiling.steps *
                       tiling.choice.columns * product.granule();
  uint64_t key = hash_of(constant.key(), hash_bytes(product.weights->recipe), product.halves,
                         tiling.choice.columns, size);
  for (const TapStep& step : steps_of(product, tiling)) {
    key = hash_of(key, step.row, step.tap, step.granule);
  }
  return generator.weights(product.element(), size, key, [=](std::byte* bytes) {
    const graph::Tensor tensor = constant.read();
    const float* source = tensor.floats().data();
    if (product.halves) {
      pack(product, tiling, source, reinterpret_cast<uint16_t*>(bytes),
           [](float value) { return float_to_half(value); });
    } else {
      pack(product, tiling, source, reinterpret_cast<float*>(bytes), std::identity());
    }
  });
}

}  // namespace pippin::gpu
