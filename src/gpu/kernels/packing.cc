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
  std::fill_n(target, weights.sets * tiling.tiles_columns * tiling.all_stages() * stage_size, T{});
  const int64_t depth = product.depth / weights.pixels;
  std::vector<int64_t> depths(depth);
  for (int64_t k = 0; k < depth; ++k) depths[k] = weights.depth_offset(k);
  const std::vector<TapStep> steps = steps_of(product, tiling);

  for (int64_t line = 0; line < weights.sets * product.columns; ++line) {
    const int64_t set = line / product.columns;
    const int64_t column = line % product.columns;
    T* first = target +
               (set * tiling.tiles_columns + column / columns) * tiling.all_stages() * stage_size +
               tiling.position_of(column % columns) * kGranule;
    for (const TapStep& step : steps) {
      for (int64_t pixel = 0; pixel < weights.pixels; ++pixel) {
        const int64_t offset =
            weights.offset(set, step.row, step.tap * weights.pixels + pixel, column);
        T* granule = first + pixel * depth;
        for (int64_t k = step.granule * kGranule; offset >= 0 && k < depth;
             k += tiling.choice.granules * kGranule, granule += stage_size) {
          const int64_t count = std::min(kGranule, depth - k);
          std::array<float, kGranule> values{};
          for (int64_t lane = 0; lane < count; ++lane)
            values[lane] = source[offset + depths[k + lane]];
          std::array<T, kGranule> narrowed{};
          std::ranges::transform(values, narrowed.begin(), narrow);
          std::copy_n(narrowed.begin(), count, granule);
        }
      }
      first += columns * kGranule;
    }
  }
}

}  // namespace

Array packed_weights(Generator& generator, const graph::Constant& constant, const Product& product,
                     const Tiling& tiling) {
  const int64_t size = product.weights->sets * tiling.tiles_columns * tiling.all_stages() *
                       tiling.steps * tiling.choice.columns * product.granule();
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
