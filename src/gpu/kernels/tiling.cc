// The ways to cut a product, and what each is estimated to cost.

#include <cmath>

#include "gpu/kernels/product.h"
#include "ops/moments.h"

namespace pippin::gpu {
namespace {

// The permutation repeats every 64 granules.
constexpr int64_t kSheetAlignment = 64;

Sheet sheet_of(int64_t rows, int64_t granules) {
  const int64_t width = lanes_for(granules, 8);
  return {width, round_up(rows, 8) * width};
}

// Whether an operand's granules can be copied without passing through registers.
bool copies_plainly(const Generator& generator, const Group& group, const Product& product,
                    int operand) {
  const auto any = [](const char* name, int64_t size) { return Index(name, 0, size - 1); };
  const Index batch = any("batch", product.batches);
  const bool across = operand == 1 && product.right_across;
  const int64_t length = across ? product.columns : product.depth;
  const Index first = any("first", ceil_div(length, product.granule())) * product.granule();
  std::vector<Located> elements;
  for (int64_t lane = 0; lane < product.granule(); ++lane) {
    const Index own = confine(first + lane, length);
    const Index k = across ? any("k", product.depth) : own;
    elements.push_back(
        operand == 0
            ? product.left_at({batch, any("y", product.height), any("x", product.width), k})
            : Located{product.right_at({batch, k, across ? own : any("column", product.columns)})});
  }
  return plain_granule(generator, product, group.head->inputs[operand], elements).has_value();
}

struct Traits {
  bool with_moments;
  bool plain_left;
  bool plain_right;
};

// The constants, in clocks, are fitted to 2,900 timed tilings on an H200. The best by this estimate
// was on average within 5% of the best timed.
double estimate(const Target& target, const Product& product, const Tiling& tiling,
                const Traits& traits) {
  constexpr double kStart = 2300;
  constexpr double kTrip = 1280;  // To memory and back.
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const Tiling::Choice& choice = tiling.choice;
  const int64_t left = tiling.patch_height * tiling.patch_width * choice.granules;
  const int64_t right = tiling.steps * choice.columns;
  const double results = real(64 * choice.warpgroups * choice.blocks * choice.columns);
  const double multiplying = real(tiling.steps / 2 * choice.warpgroups * choice.blocks) *
                             multiplication_clocks(target, product, tiling);

  // A stage's loads: how long a thread is at them, and how long they occupy the multiprocessor.
  double issuing = 0;
  double loading = 0;
  for (const auto& [granules, plain] :
       {std::pair(left, traits.plain_left), {product.weights ? 0 : right, traits.plain_right}}) {
    const int64_t turns = ceil_div(granules, tiling.threads);
    issuing += real(turns) * ((plain ? 2 : 36) + (turns > kUnrolledTurns ? 52 : 0));
    loading += real(granules) * (plain ? 0.42 : 1.8);
  }

  // One group by itself.
  const int64_t ahead = tiling.stages_ahead();
  // A stage has a barrier and fences, and without a lag it waits for its last sums.
  const double step = (choice.lag > 0 ? 200 : 500) + std::max(multiplying, real(tiling.steps) * 14);
  const double merging =
      choice.splits > 1 ? 420 + 125 * real(choice.splits) + 0.8 * real(tiling.inbox_size()) : 0;
  const double load = issuing + (traits.plain_left && traits.plain_right ? 0 : kTrip);
  const double alone =
      kStart + real(ahead) * (load + step) +
      real(tiling.stages - ahead) * std::max({step + issuing, load, kTrip / real(ahead)}) +
      2 * results / tiling.threads + merging;

  // All groups, by each thing that may limit them. These overlap in part.
  const double stages = real(tiling.stages);
  const double groups = real(tiling.groups(product)) / target.units_for(choice.splits);
  const double idle = tiling.resident == 1 && choice.lag == 0 ? 240 : 0;
  const double turns = std::ceil(groups);
  const double bytes =
      stages * 16 * real(left * (choice.granules == 1 ? 2 : 1) + right) + results * 2;
  const double clocks = std::hypot(std::hypot(turns * stages * (multiplying * 0.95 + idle),
                                              turns * (stages * loading + results * 0.42)),
                                   groups * bytes / 51, std::ceil(turns / tiling.resident) * alone);
  return (clocks - kStart) / target.clock;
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
  stages = ceil_div(product.depth, choice.granules * product.granule() * choice.splits);
  choice.slots = std::min(choice.slots, stages);
  run = lanes_for(choice.columns / 4, product.granule());
  if (product.right_across && run < 8) run = 2;  // See `Tile::swap_runs`.

  // Pixels past the result's ends are not loaded; what their sums become is never stored.
  patch_height = (std::min(height, product.height) - 1) * rows.stride + rows.span();
  patch_width = (std::min(width, product.width) - 1) * taps.stride + taps.span();
  phase_pitch = width + (taps.span() - 1) / taps.stride;
  row_pitch = phase_pitch * taps.stride;
  left = sheet_of(((height - 1) * rows.stride + rows.span()) * row_pitch, choice.granules);
  octet_pitch = (block_height == 1 ? 8 : row_pitch * rows.stride) * left.width;
  steps = round_up(rows.size * taps.size * choice.granules, 2);
  right = product.right_across ? sheet_of(steps * product.granule(), choice.columns / 8)
                               : sheet_of(choice.columns, product.weights ? 1 : choice.granules);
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
  // After the slots come a barrier for each, and then the inbox with its own.
  const int64_t granules = tiling.choice.slots * (tiling.slot_size + 1) + 1 + tiling.inbox_size();
  return std::max(granules * kVectorBytes, with_moments ? moments : 0);
}

std::vector<Tiling> tilings_of(const Generator& generator, const Group& group,
                               const Product& product) {
  const Target& target = generator.target();
  const Traits traits{gathers_moments(generator, group, product),
                      copies_plainly(generator, group, product, 0),
                      product.weights || copies_plainly(generator, group, product, 1)};
  const int64_t granules = ceil_div(product.depth, product.granule());
  const bool has_taps = product.window[0].size * product.window[1].size > 1;
  std::vector<Tiling> result;
  const auto add_pipelines = [&](Tiling::Choice choice) {
    for (const auto& [slots, lag] : {std::pair(2, 0), {3, 0}, {4, 0}, {4, 1}, {6, 0}, {6, 1}}) {
      if (lag > 0 && !(product.halves && target.has_warpgroups())) continue;
      choice.slots = slots;
      choice.lag = lag;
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
      if (slots >= tiling.stages || !target.has_tensor_cores()) break;
    }
  };
  for (Tiling::Choice choice : shapes_for(target, product)) {
    const int64_t tiles = Tiling(product, choice).groups(product);
    for (choice.splits = 1; choice.splits <= kLargestCluster; choice.splits *= 2) {
      for (choice.granules = has_taps ? 1 : 2; choice.granules <= 32; choice.granules *= 2) {
        add_pipelines(choice);
        if (choice.granules * choice.splits >= granules) break;
      }
      // Splitting the depth serves only to fill the device.
      if (!target.has_clusters() || traits.with_moments || tiles * choice.splits > target.units ||
          granules < 8 * choice.splits) {
        break;
      }
    }
  }
  return result;
}

}  // namespace pippin::gpu
