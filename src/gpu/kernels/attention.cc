// Attention in one kernel. A group of threads takes 64 queries through the keys a block at a time,
// keeping each query's largest score and its sum of weights so far, so the scores never reach
// memory.

#include <bit>
#include <cmath>

#include "gpu/kernels/rules.h"
#include "gpu/kernels/tile.h"

namespace pippin::gpu {
namespace {

constexpr int64_t kMaxDepth = 128;  // More would not fit the registers.

// The two products, cut for blocks of `keys`. Only their sizes matter here.
struct Blocks {
  Blocks(const Product& first, const Product& second, int64_t keys)
      : scores(first, {.columns = keys, .granules = granules_of(first)}),
        sums(second,
             {.columns = round_up(second.columns, 8), .granules = keys / second.granule()}) {}

  static int64_t granules_of(const Product& product) {
    const auto count = static_cast<uint64_t>(ceil_div(product.depth, product.granule()));
    return static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(count, 2)));
  }
  /// A float for each thread follows the two slots.
  int64_t exchange() const { return scores.slot_size + sums.slot_size; }
  int64_t bytes() const { return exchange() * kVectorBytes + int64_t{sums.threads} * 4; }

  Tiling scores;
  Tiling sums;
  int64_t resident = 1;
  double seconds = 0;
};

// With fewer keys, a thread's run of scores would not be a whole granule.
int64_t fewest_keys(const Product& product) { return 4 * product.granule(); }

// A group by itself waits for each of its steps; several on one unit hide each other's waits.
double estimate(const Target& target, const Product& first, const Product& second,
                const Blocks& blocks) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const auto& [scores, sums, resident, seconds] = blocks;
  const double keys = real(scores.choice.columns);
  const double multiplying = real(scores.steps / 2) * multiplication_clocks(target, first, scores) +
                             real(sums.steps / 2) * multiplication_clocks(target, second, sums);
  const double work = multiplying + 8 * keys;
  const int64_t turns = ceil_div(sums.groups(second), target.units);
  const double clocks = std::hypot(
      real(turns) * work, real(ceil_div(turns, resident)) * (800 + 8 * keys + multiplying));
  return real(sums.stages) * clocks / target.clock;
}

std::vector<Blocks> blocks_for(const Target& target, const Product& first, const Product& second) {
  const bool tensor_cores = first.halves && target.has_tensor_cores();
  std::vector<Blocks> result;
  for (int64_t keys = fewest_keys(first); keys <= (tensor_cores ? 128 : 32); keys *= 2) {
    Blocks blocks(first, second, keys);
    if (blocks.bytes() > target.shared_bytes) break;
    const int64_t registers = tensor_cores ? (keys + blocks.sums.choice.columns) / 2 + 56 : 255;
    blocks.resident = std::max<int64_t>(std::min(target.shared_bytes / (blocks.bytes() + 1024),
                                                 65536 / (registers * blocks.sums.threads)),
                                        1);
    blocks.seconds = estimate(target, first, second, blocks);
    result.push_back(blocks);
    if (keys >= first.columns) break;
  }
  return result;
}

// Leaves in a variable the `formula` of its values in the four threads that share a query.
void merge_quartet(Code& code, const Blocks& blocks, const Scalar& variable, const char* formula) {
  for (const int distance : {1, 2}) {
    std::string other = fmt::format("__shfl_xor_sync(~0u, {}, {})", variable.text, distance);
    if (code.target().api != Api::cuda) {
      const std::string cells = fmt::format("((LOCAL float*)(shared + {}))", blocks.exchange());
      code.line("BARRIER(); {}[thread] = {}; BARRIER();", cells, variable.text);
      other = fmt::format("{}[thread ^ {}]", cells, distance);
    }
    code.line("{} = {};", variable.text, fmt::format(fmt::runtime(formula), variable.text, other));
  }
}

}  // namespace

bool attention_fits(const Target& target, int64_t depth, int64_t columns, bool halves) {
  const Product first{.depth = depth, .halves = halves};
  const Product second{.columns = columns, .halves = halves};
  return std::max(depth, columns) <= kMaxDepth &&
         Blocks(first, second, fewest_keys(first)).bytes() <= target.shared_bytes;
}

Kernel generate_attention(Generator& generator, const Group& group) {
  const Target& target = generator.target();
  Product first = matrix_product(generator, *group.scores[0], false);
  first.right_across = false;  // A thread's scores must come in whole granules.
  const Product second = matrix_product(generator, *group.head, false);
  const std::vector<Blocks> options = blocks_for(target, first, second);
  const Blocks& blocks = generator.choose(options, &Blocks::seconds);
  const int64_t keys = blocks.scores.choice.columns;
  const int64_t own_sums = blocks.sums.choice.columns / 2;
  const int64_t groups = blocks.sums.groups(second);
  Code code(target, groups, blocks.sums.threads);
  Access access(generator, code);
  define_copies(code);
  code.use_shared(blocks.bytes());
  // Groups that start early crowd onto the first idle units. Taking more memory spreads them out.
  if (target.overlaps_launches() && blocks.sums.stages > 3) {
    code.use_shared(target.shared_bytes / (ceil_div(groups, target.units) + 1) + 1024);
  }
  Tile scores(access, *group.scores[0], first, blocks.scores, "scores");
  Tile sums(access, *group.head, second, blocks.sums, "sums", blocks.scores.slot_size);
  scores.batch = sums.batch = code.let(code.group() / blocks.sums.tiles_across);
  scores.across = sums.across = code.let(code.group() % blocks.sums.tiles_across);
  code.want_resident(static_cast<int>(blocks.resident));
  // A thread has two queries; sum i belongs to the first if i / 2 is even.
  const auto sum_of = [](int64_t query, int64_t column) {
    return column / 2 * 4 + query * 2 + column % 2;
  };

  code.await_inputs();
  scores.load_left(0, 0);
  scores.load_right(0, 0);
  code.line("COMMIT_COPIES();");
  sums.start_sums();
  const Lanes largest{code.variable(literal(-HUGE_VAL)), code.variable(literal(-HUGE_VAL))};
  const Lanes totals{code.variable(literal(0)), code.variable(literal(0))};
  code.repeat(blocks.sums.stages, 1, [&](const Index& block) {
    // The values come while the scores are made, and the next keys while the weights are.
    scores.along = block;
    scores.start_sums();
    code.line("AWAIT_COPIES(0); BARRIER();");
    multiply(code, first, blocks.scores, scores.multiplication(0));
    sums.load_right(block, 0);
    code.line("COMMIT_COPIES();");
    await_multiplication(code, first, scores.multiplication(0));
    const Condition goes_on = less(block + 1, blocks.sums.stages);
    if (!goes_on.never()) code.line("BARRIER();");
    code.when(goes_on, [&] {
      scores.along = Index(code.let(block + 1).text(), 0, blocks.sums.stages - 1);
      scores.load_right(0, 0);
      scores.along = block;
    });
    code.line("COMMIT_COPIES();");

    auto [points, values, conditions] = scores.results(0, 0, keys / 2);
    if (group.scores.size() > 2) {
      values =
          evaluate_pointwise(access, *group.scores[1], points, group.scores[0]->outputs[0], values);
    }
    for (Scalar& value : values) value = code.variable(value);
    code.when(within(block - first.columns / keys, 1),
              [&, &values = values, &conditions = conditions] {
                for (size_t i = 0; i < values.size(); ++i) {
                  code.line("if (!({})) {} = {};", conditions[i].text(), values[i].text,
                            literal(-HUGE_VAL).text);
                }
              });
    for (int64_t query = 0; query < 2; ++query) {
      Lanes weights;
      const Scalar top = code.variable(largest[query]);
      for (int64_t column = 0; column < keys / 4; ++column) {
        weights.push_back(values[sum_of(query, column)]);
        code.line("{0} = fmax({0}, {1});", top.text, weights.back().text);
      }
      merge_quartet(code, blocks, top, "fmax({}, {})");
      // While every key so far is masked, there is nothing to subtract.
      const Scalar shift = code.variable(
          {fmt::format("{0} == {1} ? 0.0f : {0}", top.text, literal(-HUGE_VAL).text)});
      const Scalar fade =
          code.variable({fmt::format("exp({} - {})", largest[query].text, shift.text)});
      code.line("{} = {}; {} *= {};", largest[query].text, top.text, totals[query].text, fade.text);
      for (int64_t column = 0; column < own_sums / 2; ++column) {
        code.line("{} *= {};", sums.sum(0, sum_of(query, column)), fade.text);
      }
      for (Scalar& weight : weights) {
        weight = code.variable({fmt::format("{}({} - {})", first.halves ? "rough_exp" : "exp",
                                            weight.text, shift.text)});
        code.line("{} += {};", totals[query].text, weight.text);
      }
      const Index row = code.thread() / 32 * 16 + query * 8 + code.thread() / 4 % 8;
      for (int64_t column = 0; column < keys / 4; column += first.granule()) {
        const Index granule = blocks.scores.column_of(code.thread() % 4, column) / first.granule();
        code.line(
            "shared[{}] = {};",
            blocks.sums.left.permuted(sums.start_of(0) + blocks.sums.left.at(row, granule)),
            Code::packed(first.element(), std::span(weights).subspan(column, first.granule())));
      }
    }
    code.line("AWAIT_COPIES(1); BARRIER();");
    multiply(code, second, blocks.sums, sums.multiplication(0));
    await_multiplication(code, second, sums.multiplication(0));
  });

  for (int64_t query = 0; query < 2; ++query) {
    merge_quartet(code, blocks, totals[query], "{} + {}");
    const Scalar scale = code.variable({"1.0f / " + totals[query].text});
    for (int64_t column = 0; column < own_sums / 2; ++column) {
      code.line("{} *= {};", sums.sum(0, sum_of(query, column)), scale.text);
    }
  }
  sums.swap_runs();
  const auto [points, values, conditions] = sums.results(0, 0, own_sums);
  access.write(group, points, values, conditions);

  Kernel kernel = code.finish("attention", blocks.seconds);
  kernel.detail = fmt::format("{} attention in blocks of {}x{}", to_string(first.element()),
                              blocks.sums.width, keys);
  return kernel;
}

}  // namespace pippin::gpu
