#include "gpu/kernels/tile.h"

#include "base/arithmetic.h"
#include "gpu/kernels/rules.h"

namespace pippin::gpu {

std::optional<Generator::Place> plain_granule(const Generator& generator, const Product& product,
                                              ValueId operand,
                                              const std::vector<Located>& elements) {
  auto first = generator.locate(operand, elements[0].point);
  const int64_t size = product.granule();
  if (!first || std::ssize(elements) != size || first->array.element != product.element() ||
      first->offset.alignment() % size != 0 || first->offset.constant() % size != 0) {
    return {};
  }
  for (int64_t lane = 1; lane < size; ++lane) {
    const Index distance = generator.locate(operand, elements[lane].point)->offset - first->offset;
    if (!distance.is_constant() || distance.constant() != lane ||
        elements[lane].inside.text() != elements[0].inside.text()) {
      return {};
    }
  }
  return first;
}

Tile::Tile(Access& access, const Node& node, const Product& product, const Tiling& tiling,
           std::string name, int64_t start)
    : access_(access),
      code_(access.code),
      node_(node),
      product_(product),
      tiling_(tiling),
      choice_(tiling.choice),
      name_(std::move(name)),
      start_(start) {
  // The shuffle shows the compiler that a warp agrees on it.
  const char* uniform = code_.target().api == Api::cuda && choice_.warpgroups > 1
                            ? "__shfl_sync(~0u, thread / 128, 0)"
                            : "thread / 128";
  warpgroup_ = Index(code_.let("idx", uniform), 0, choice_.warpgroups - 1);
}

// Where one of this warpgroup's blocks begins in the tile.
std::pair<Index, Index> Tile::corner_of(int64_t block) const {
  const Index number = warpgroup_ * choice_.blocks + block;
  return {number / choice_.blocks_across * tiling_.block_height,
          number % choice_.blocks_across * tiling_.block_width};
}

Multiplication Tile::multiplication(const Index& slot) const {
  Multiplication work{.right = start_of(slot) + tiling_.left_size};
  for (int64_t block = 0; block < choice_.blocks; ++block) {
    const auto [y, x] = corner_of(block);
    work.sums.push_back(sums_of(block));
    work.blocks.push_back(start_of(slot) +
                          (y * (product_.window[0].stride * tiling_.row_pitch) + x) *
                              tiling_.left.width);
  }
  return work;
}

void Tile::for_each_item(int64_t count, FunctionRef<void(const Index&, const Condition&)> body) {
  const int64_t unrolled = code_.target().api == Api::cuda ? kUnrolledTurns : 1;
  code_.repeat(
      ceil_div(count, tiling_.threads), unrolled,
      [&](const Index& turn) {
        const Index item = turn * tiling_.threads + code_.thread();
        body(item, less(item, count));
      },
      4);
}

// Which of `rows` rows, and which of their granules, an item is.
std::pair<Index, Index> Tile::split_item(const Index& item, int64_t rows, bool along_depth) const {
  if (along_depth) return {confine(item / choice_.granules, rows), item % choice_.granules};
  return {item % rows, confine(item / rows, choice_.granules)};
}

std::vector<Located> Tile::granule_at(const Index& stage, const Index& granule,
                                      FunctionRef<Located(const Index&)> at) const {
  std::vector<Located> elements;
  for (int64_t lane = 0; lane < product_.granule(); ++lane) {
    const Index k = (stage * choice_.granules + granule) * product_.granule() + lane;
    elements.push_back(at(confine(k, product_.depth)));
    elements.back().inside = elements.back().inside && less(k, product_.depth);
  }
  return elements;
}

// Brings granules to their `targets` in shared memory; elements that don't exist are zeros.
void Tile::bring(ValueId value, const std::vector<Located>& elements,
                 const std::vector<std::string>& targets, const Condition& wanted) {
  if (const auto place = plain_granule(access_.generator, product_, value, elements)) {
    code_.line("if ({}) COPY_GRANULE({}, {}, {});", wanted.text(), targets[0],
               code_.address(place->array, place->offset), elements[0].inside.text());
    return;
  }
  Points points;
  for (const Located& element : elements) points.push_back(element.point);

  Lanes values = access_.read(value, points);
  const auto size = static_cast<size_t>(product_.granule());
  for (size_t first = 0; first < values.size(); first += size) {
    const Condition& inside = elements[first].inside;
    const bool whole = std::ranges::all_of(
        std::span(elements).subspan(first, size),
        [&](const Located& other) { return other.inside.text() == inside.text(); });
    for (size_t i = first; !whole && i < first + size; ++i) {
      values[i] = code_.select(elements[i].inside, values[i], literal(0));
    }
    const std::string granule = code_.let(
        "uint4", Code::packed(product_.element(), std::span(values).subspan(first, size)));
    code_.line("if ({}) shared[{}] = ({}) ? {} : make_uint4(0, 0, 0, 0);", wanted.text(),
               targets[first / size], whole ? inside.text() : "1", granule);
  }
}

void Tile::load_left(const Index& stage, const Index& slot) {
  const int64_t pixels = tiling_.patch_height * tiling_.patch_width;
  const int64_t stride = product_.window[1].stride;
  for_each_item(pixels * choice_.granules, [&](const Index& item, const Condition& exists) {
    const auto [pixel, granule] = split_item(item, pixels, product_.left_along_depth);
    const Index y = code_.let(pixel / tiling_.patch_width);
    const Index x = code_.let(pixel % tiling_.patch_width);
    const Index top = down * (tiling_.height * product_.window[0].stride) + y;
    const Index left = across * (tiling_.width * stride) + x;
    const auto elements = granule_at(stage, granule, [&](const Index& k) {
      return product_.left_at({batch, top, left, k});
    });
    const Index row = y * tiling_.row_pitch + x % stride * tiling_.phase_pitch + x / stride;
    // Were the rows past the end copied from the last one, all groups would queue for its lines.
    const Condition needed = less(left, (product_.width - 1) * stride + product_.window[1].span());
    bring(node_.inputs[0], elements,
          {tiling_.left.permuted(start_of(slot) + tiling_.left.at(row.recombined(), granule))},
          exists && needed);
  });
}

void Tile::load_across(const Index& stage, const Index& slot) {
  const int64_t size = product_.granule();
  const int64_t rows = choice_.granules * size;
  const int64_t granules = choice_.columns / size;
  for_each_item(rows * granules, [&](const Index& item, const Condition& exists) {
    const Index row = confine(item / granules, rows);
    const Index k = stage * rows + row;
    std::vector<Located> elements;
    for (int64_t lane = 0; lane < size; ++lane) {
      const Index column = along * choice_.columns + item % granules * size + lane;
      elements.push_back({product_.right_at({batch, confine(k, product_.depth),
                                             confine(column, product_.columns)}),
                          less(k, product_.depth)});
    }
    const Index target =
        start_of(slot) + tiling_.left_size + tiling_.right.at(row, item % granules);
    bring(node_.inputs[1], elements, {tiling_.right.permuted(target)}, exists);
  });
}

void Tile::load_right(const Index& stage, const Index& slot) {
  if (product_.right_across) return load_across(stage, slot);
  const Index base = start_of(slot) + tiling_.left_size;
  // Across the depth, a thread takes several columns so that it can load vectors, and transposes.
  const int64_t run = product_.right_along_depth ? 1 : lanes_for(product_.columns, 4);
  const int64_t runs = choice_.columns / run;
  for_each_item(runs * choice_.granules, [&](const Index& item, const Condition& exists) {
    const auto [row, granule] = split_item(item, runs, product_.right_along_depth);
    std::vector<Located> elements;
    std::vector<std::string> targets;
    for (int64_t i = 0; i < run; ++i) {
      const Index column = row * run + i;
      const Index source = confine(along * choice_.columns + column, product_.columns);
      for (Located& element : granule_at(stage, granule, [&](const Index& k) {
             return Located{product_.right_at({batch, k, source})};
           })) {
        elements.push_back(std::move(element));
      }
      targets.push_back(
          tiling_.right.permuted(base + tiling_.right.at(tiling_.position_of(column), granule)));
    }
    const Condition needed = less(along * choice_.columns + row * run, product_.columns);
    bring(node_.inputs[1], elements, targets, exists && needed);
  });
}

Located Tile::result_of(int64_t block, int64_t sum) {
  const Index thread = code_.thread();
  const Index octet = thread / 32 % 4 * 2 + sum / 2 % 2;
  const auto [top, left] = corner_of(block);
  const bool square = tiling_.block_height > 1;
  const Index y = code_.let(down * tiling_.height + top + (square ? octet : 0));
  const Index x =
      code_.let(across * tiling_.width + left + (square ? 0 : octet * 8) + thread / 4 % 8);
  const Index column =
      along * choice_.columns + tiling_.column_of(thread % 4, sum / 4 * 2 + sum % 2);
  Located result = product_.result_at({batch, code_.let(confine(y, product_.height)),
                                       code_.let(confine(x, product_.width)),
                                       confine(column, product_.columns)});
  result.inside = result.inside && less(y, product_.height) && less(x, product_.width) &&
                  less(column, product_.columns);
  return result;
}

void Tile::start_sums(const Condition& biased) {
  Points points;
  for (int64_t sum = 0; sum < choice_.columns / 2; ++sum) points.push_back(result_of(0, sum).point);
  std::vector<std::string> biases;
  for (const Scalar& bias : read_biases(access_, node_, points)) {
    biases.push_back(code_.select(biased, bias, literal(0)).text);
  }
  for (int64_t block = 0; block < choice_.blocks; ++block) {
    code_.line("float {}[] = {{{}}};", sums_of(block), fmt::join(biases, ", "));
  }
  if (node_.inputs.size() > 2) swap_runs();
}

// Four threads transpose four pairs each, in two rounds.
void Tile::swap_runs() {
  if (!product_.right_across || tiling_.run == 2) return;
  const int64_t count = choice_.columns / 2;
  for (const int64_t bit : {1, 2}) {
    for (int64_t i = 0; i < choice_.blocks * count; ++i) {
      if ((i / 4 & bit) != 0) continue;
      code_.line(
          "{{ const float got = __shfl_xor_sync(~0u, thread & {0} ? {1} : {2}, {0}); "
          "if (thread & {0}) {1} = got; else {2} = got; }}",
          bit, sum(i / count, i % count), sum(i / count, i % count + 4 * bit));
    }
  }
}

Tile::Results Tile::results(int64_t block, int64_t first, int64_t count) {
  Results results;
  for (int64_t i = first; i < first + count; ++i) {
    const Located result = result_of(block, i);
    results.points.push_back(result.point);
    results.conditions.push_back(result.inside);
    results.values.push_back({sum(block, i)});
  }
  results.values = finish_product(access_, node_, results.points, results.values);
  return results;
}

}  // namespace pippin::gpu
