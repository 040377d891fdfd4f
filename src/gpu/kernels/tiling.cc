// The ways to cut a product, and what each is estimated to cost.

#include <cmath>

#include "base/arithmetic.h"
#include "gpu/kernels/product.h"
#include "ops/moments.h"

namespace pippin::gpu {
namespace {

// The permutation repeats every 64 granules.
constexpr int64_t kSheetAlignment = 64;

Sheet sheet_of(int64_t rows, int64_t granules) {
  const int64_t width = std::min<int64_t>(granules, 8);
  return {width, round_up(rows, 8) * width};
}

// Whether an operand's granules can be copied without passing through registers.
bool copies_plainly(const Generator& generator, const Group& group, const Product& product,
                    int operand) {
  const auto any = [](const char* name, int64_t size) { return Index(name, 0, size - 1); };
  const Index batch = any("batch", product.batches);
  const Index first = any("k", ceil_div(product.depth, product.granule())) * product.granule();
  std::vector<Located> elements;
  for (int64_t lane = 0; lane < product.granule(); ++lane) {
    const Index k = confine(first + lane, product.depth);
    elements.push_back(
        operand == 0
            ? product.left_at({batch, any("y", product.height), any("x", product.width), k})
            : Located{product.right_at({batch, k, any("column", product.columns)})});
  }
  return plain_granule(generator, product, group.head->inputs[operand], elements).has_value();
}

// Instructions per granule brought into shared memory.
double loading_work(bool plain, bool along_depth) { return plain ? 6 : along_depth ? 50 : 70; }

struct Traits {
  bool with_moments;
  double left_work;
  double right_work;
};

// Fitted to timings of many tilings on an H100 (bench/gpu_tilings.cc).
double estimate(const Target& target, const Product& product, const Tiling& tiling,
                const Traits& traits) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const Tiling::Choice& choice = tiling.choice;
  const double stages = real(tiling.stages);
  const double left = real(tiling.patch_height * tiling.patch_width * choice.granules);
  const double right = real(tiling.steps * choice.columns);
  const double results = real(64 * choice.warpgroups * choice.blocks * choice.columns);

  // Clocks of one group, on each part of a multiprocessor.
  const double multiplying = stages * real(tiling.steps / 2 * choice.warpgroups * choice.blocks) *
                             multiplication_clocks(target, product, tiling);
  const double loading = stages * (left * traits.left_work + right * traits.right_work) / 128;
  const double storing = results * (traits.with_moments ? 12 : 8) / 128;
  const double bytes = stages * 16 * (left * (choice.granules == 1 ? 2 : 1) + right) + results * 2;

  const double groups = real(tiling.groups(product));
  const double turns = std::ceil(groups / target.units);
  const double trip = 700;
  const double exposed =
      traits.left_work > 6 ? trip : trip / real(std::max<int64_t>(choice.slots - 1, 1));
  const double alone =
      2 * trip + storing * 2 +
      std::max({multiplying + stages * 150, loading * 2 + (stages - 1) * exposed, bytes / 50});
  const double busy = std::max({turns * multiplying, turns * (loading + storing),
                                turns * bytes / 50, groups * bytes / (28.0 * target.units)});
  const double waiting = std::ceil(turns / tiling.resident) * alone;
  return (std::max(busy, waiting) + 0.3 * std::min(busy, waiting)) / target.clock;
}

std::vector<int64_t> column_choices(const Target& target, int64_t columns) {
  std::vector<int64_t> result;
  for (const int64_t choice : {8, 16, 24, 32, 48, 64, 96, 128, 192, 256}) {
    if (choice > 32 && target.api == Api::opencl) break;
    result.push_back(choice);
    if (choice >= columns) break;
  }
  return result;
}

// The shapes of tile whose sums fit the registers.
std::vector<Tiling::Choice> shapes_for(const Target& target, const Product& product) {
  std::vector<Tiling::Choice> result;
  const bool tensor_cores = product.halves && target.has_tensor_cores();
  const int64_t most_sums = tensor_cores ? 128 : target.api == Api::cuda ? 64 : 32;
  for (int64_t warpgroups = 1; warpgroups * 128 <= std::min(target.max_threads, 512);
       ++warpgroups) {
    for (const int64_t blocks : {1, 2, 4}) {
      for (int64_t across = 1; across <= warpgroups * blocks; ++across) {
        if (warpgroups * blocks % across != 0) continue;
        if (product.height == 1 && across != warpgroups * blocks) continue;
        for (const int64_t columns : column_choices(target, product.columns)) {
          if (blocks * columns / 2 > (warpgroups == 4 ? most_sums / 2 : most_sums)) continue;
          result.push_back({warpgroups, blocks, across, columns});
        }
      }
    }
  }
  return result;
}

}  // namespace

Tiling::Tiling(const Product& product, const Choice& chosen) : choice(chosen) {
  const auto& [rows, taps] = product.window;
  threads = static_cast<int>(128 * choice.warpgroups);
  block_height = product.height == 1 ? 1 : 8;
  block_width = 64 / block_height;
  height = choice.warpgroups * choice.blocks / choice.blocks_across * block_height;
  width = choice.blocks_across * block_width;
  tiles_down = ceil_div(product.height, height);
  tiles_across = ceil_div(product.width, width);
  tiles_columns = ceil_div(product.columns, choice.columns);
  stages = ceil_div(product.depth, choice.granules * product.granule());
  choice.slots = std::min(choice.slots, stages);
  run = lanes_for(choice.columns / 4, product.granule());

  // Pixels past the result's ends are not loaded; what their sums become is never stored.
  patch_height = (std::min(height, product.height) - 1) * rows.stride + rows.span();
  patch_width = (std::min(width, product.width) - 1) * taps.stride + taps.span();
  phase_pitch = width + (taps.span() - 1) / taps.stride;
  row_pitch = phase_pitch * taps.stride;
  left = sheet_of(((height - 1) * rows.stride + rows.span()) * row_pitch, choice.granules);
  octet_pitch = (block_height == 1 ? 8 : row_pitch * rows.stride) * left.width;
  steps = round_up(rows.size * taps.size * choice.granules, 2);
  right = sheet_of(choice.columns, product.weights ? 1 : choice.granules);
  left_size = round_up(left.at<int64_t>(0, choice.granules), kSheetAlignment);
  slot_size = left_size + round_up(steps * choice.columns, kSheetAlignment);
}

std::vector<TapStep> steps_of(const Product& product, const Tiling& tiling) {
  const auto& [rows, taps] = product.window;
  std::vector<TapStep> steps;
  for (int64_t granule = 0; granule < tiling.choice.granules; ++granule) {
    for (int64_t row = 0; row < rows.size; ++row) {
      for (int64_t tap = 0; tap < taps.size; ++tap) {
        const int64_t x = tap * taps.dilation;
        const int64_t pixel = row * rows.dilation * tiling.row_pitch +
                              x % taps.stride * tiling.phase_pitch + x / taps.stride;
        steps.push_back({tiling.left.at(pixel, granule), row, tap, granule});
      }
    }
  }
  std::ranges::sort(steps, {}, &TapStep::offset);
  return steps;
}

bool gathers_moments(const Generator& generator, const Group& group, const Product& product) {
  const auto keeps_axes = [](const Node* node) { return node->op->name() == "pointwise"; };
  const auto is_moments = [](const Node* node) { return node->as<ops::Moments>() != nullptr; };
  // Sums of squares lose digits to a large mean, but fewer than float16 has lost already.
  return product.channels != 0 && product.halves &&
         std::ranges::all_of(group.epilogue, keeps_axes) &&
         std::ranges::any_of(generator.fusion().readers(group.result()), is_moments);
}

int64_t shared_bytes_of(const Tiling& tiling, bool with_moments) {
  const int64_t moments = tiling.threads / 4 * (2 * tiling.choice.columns + 1) * 4;
  // After the slots, each has a granule for the barrier of its bulk copies.
  return std::max(tiling.choice.slots * (tiling.slot_size + 1) * kVectorBytes,
                  with_moments ? moments : 0);
}

std::vector<Tiling> tilings_of(const Generator& generator, const Group& group,
                               const Product& product) {
  const Target& target = generator.target();
  const Traits traits{
      gathers_moments(generator, group, product),
      loading_work(copies_plainly(generator, group, product, 0), product.left_along_depth),
      loading_work(product.weights || copies_plainly(generator, group, product, 1),
                   product.right_along_depth)};
  const int64_t granules = ceil_div(product.depth, product.granule());
  const bool has_taps = product.window[0].size * product.window[1].size > 1;
  std::vector<Tiling> result;
  for (Tiling::Choice choice : shapes_for(target, product)) {
    for (const int64_t per_stage : {1, 2, 4, 8, 16, 32}) {
      if (per_stage == 1 && !has_taps) continue;
      choice.granules = per_stage;
      for (const int64_t slots : {2, 3, 4, 6}) {
        choice.slots = slots;
        Tiling tiling(product, choice);
        const int64_t bytes = shared_bytes_of(tiling, traits.with_moments);
        if (bytes > target.shared_bytes) break;
        const int64_t registers = choice.blocks * choice.columns / 2 + 56;
        tiling.resident = static_cast<int>(
            std::clamp<int64_t>(std::min((target.shared_bytes + 1024) / (bytes + 1024),
                                         65536 / (registers * tiling.threads)),
                                1, 1024 / tiling.threads));
        tiling.seconds = estimate(target, product, tiling, traits);
        result.push_back(tiling);
        if (tiling.stages > slots) {
          tiling.choice.early = false;
          tiling.seconds *= 1.01;
          result.push_back(tiling);
        }
        if (slots >= tiling.stages || !target.has_tensor_cores()) break;
      }
      if (per_stage >= granules) break;
    }
  }
  return result;
}

}  // namespace pippin::gpu
