#include "gpu/kernels/product.h"

#include "base/arithmetic.h"
#include "gpu/kernels/rules.h"

namespace pippin::gpu {
namespace {

class ProductWriter {
 public:
  ProductWriter(Generator& generator, const Group& group, const Product& product,
                const Tiling& tiling)
      : group_(group),
        product_(product),
        tiling_(tiling),
        choice_(tiling.choice),
        code_(generator.target(), tiling.groups(product), tiling.threads),
        access_(generator, code_),
        with_moments_(gathers_moments(generator, group, product)),
        bulk_(product.weights && generator.target().has_bulk_copies()) {
    // Groups that run together share a patch.
    const Point place = unflatten(code_.group(), {product.batches, tiling.tiles_down,
                                                  tiling.tiles_across, tiling.tiles_columns});
    batch_ = code_.let(place[0]);
    tile_y_ = code_.let(place[1]);
    tile_x_ = code_.let(place[2]);
    tile_column_ = code_.let(place[3]);
    // The shuffle shows the compiler that a warp agrees on it.
    const char* uniform = code_.target().api == Api::cuda && choice_.warpgroups > 1
                              ? "__shfl_sync(~0u, thread / 128, 0)"
                              : "thread / 128";
    warpgroup_ = Index(code_.let("idx", uniform), 0, choice_.warpgroups - 1);
    if (product.weights) {
      weights_ = packed_weights(generator, *generator.graph().values[operand(1)].constant, product,
                                tiling);
    }
  }

  Kernel write() {
    define_copies(code_);
    code_.use_shared(shared_bytes_of(tiling_, with_moments_));
    code_.want_resident(tiling_.resident);
    const int64_t ahead = tiling_.stages_ahead();
    if (weights_) begin_weights(ahead);
    code_.await_inputs();
    code_.repeat(ahead, 1, [&](const Index& stage) {
      load_operands({stage, stage});
      code_.line("COMMIT_COPIES();");
    });
    start_sums();
    code_.repeat(tiling_.stages, 1, [&](const Index& stage) {
      const Index slot = code_.let(stage % choice_.slots);
      code_.line("AWAIT_COPIES({});", ahead - 1);
      code_.line("BARRIER();");
      const Condition refills = less(stage + ahead, tiling_.stages);
      const Refill next{{code_.let(stage + ahead).text(), 0, tiling_.stages - 1},
                        code_.let((stage + ahead) % choice_.slots)};
      if (weights_) code_.when(refills, [&] { load_weights(next); });
      if (bulk_)
        code_.line("AWAIT_BULK({}, {});", barrier_of(slot), (stage / choice_.slots % 2).text());
      const Multiplication work = multiplication(slot);
      multiply(code_, product_, tiling_, work);
      code_.when(refills, [&] { load_operands(next); });
      code_.line("COMMIT_COPIES();");
      await_multiplication(code_, product_, work);
    });
    store_results();
    Kernel kernel = code_.finish(std::string(group_.head->op->name()), tiling_.seconds);
    kernel.detail = fmt::format("{} tiles {}x{}x{}, {} threads, {} of {} stages",
                                to_string(product_.element()), tiling_.height, tiling_.width,
                                choice_.columns, tiling_.threads, choice_.slots, tiling_.stages);
    return kernel;
  }

 private:
  // A stage on its way into a slot.
  struct Refill {
    Index stage;
    Index slot;
  };

  ValueId operand(int index) const { return group_.head->inputs[index]; }
  static std::string sums_of(int64_t block) { return fmt::format("sums{}", block); }

  // Where one of this warpgroup's blocks begins in the tile.
  std::pair<Index, Index> corner_of(int64_t block) const {
    const Index number = warpgroup_ * choice_.blocks + block;
    return {number / choice_.blocks_across * tiling_.block_height,
            number % choice_.blocks_across * tiling_.block_width};
  }

  Multiplication multiplication(const Index& slot) const {
    Multiplication work{.right = slot * tiling_.slot_size + tiling_.left_size};
    for (int64_t block = 0; block < choice_.blocks; ++block) {
      const auto [y, x] = corner_of(block);
      work.sums.push_back(sums_of(block));
      work.blocks.push_back(slot * tiling_.slot_size +
                            (y * (product_.window[0].stride * tiling_.row_pitch) + x) *
                                tiling_.left.width);
    }
    return work;
  }

  // Shares `count` items out among the threads. The last turn may have items that don't exist.
  void for_each_item(int64_t count, FunctionRef<void(const Index&, const Condition&)> body) {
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
  std::pair<Index, Index> split_item(const Index& item, int64_t rows, bool along_depth) const {
    if (along_depth) return {confine(item / choice_.granules, rows), item % choice_.granules};
    return {item % rows, confine(item / rows, choice_.granules)};
  }

  std::vector<Located> granule_at(const Index& stage, const Index& granule,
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
  void bring(ValueId value, const std::vector<Located>& elements,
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

  void load_operands(const Refill& refill) {
    load_left(refill);
    if (!weights_) load_right(refill);
  }

  void load_left(const Refill& refill) {
    const int64_t pixels = tiling_.patch_height * tiling_.patch_width;
    const int64_t stride = product_.window[1].stride;
    for_each_item(pixels * choice_.granules, [&](const Index& item, const Condition& exists) {
      const auto [pixel, granule] = split_item(item, pixels, product_.left_along_depth);
      const Index y = code_.let(pixel / tiling_.patch_width);
      const Index x = code_.let(pixel % tiling_.patch_width);
      const Index top = tile_y_ * (tiling_.height * product_.window[0].stride) + y;
      const Index left = tile_x_ * (tiling_.width * stride) + x;
      const auto elements = granule_at(refill.stage, granule, [&](const Index& k) {
        return product_.left_at({batch_, top, left, k});
      });
      const Index row = y * tiling_.row_pitch + x % stride * tiling_.phase_pitch + x / stride;
      // Were the rows past the end copied from the last one, all groups would queue for its lines.
      const Condition needed =
          less(left, (product_.width - 1) * stride + product_.window[1].span());
      bring(operand(0), elements,
            {tiling_.left.permuted(refill.slot * tiling_.slot_size +
                                   tiling_.left.at(row.recombined(), granule))},
            exists && needed);
    });
  }

  int64_t stage_granules() const { return tiling_.steps * choice_.columns; }
  std::string weights_at(const Index& granule) {
    const Index tile = product_.weights->set_of(batch_) * tiling_.tiles_columns + tile_column_;
    return code_.address(
        *weights_, (tile * (tiling_.stages * stage_granules()) + granule) * product_.granule());
  }

  std::string barrier_of(const Index& slot) const {
    return (slot + choice_.slots * tiling_.slot_size).text();
  }

  // While the kernel before this one ends, the first stages' weights can come, and the others can
  // come as far as the cache.
  void begin_weights(int64_t stages) {
    code_.when(bulk_ ? less(code_.thread(), 1) : false, [&] {
      code_.repeat(choice_.slots, 1,
                   [&](const Index& slot) { code_.line("PREPARE_BULK({});", barrier_of(slot)); });
    });
    code_.repeat(stages, 1, [&](const Index& stage) { load_weights({stage, stage}); });
    if (!bulk_) return;
    const Index later = code_.thread() + stages;
    code_.when(less(later, tiling_.stages) && less(tile_y_ + tile_x_, 1), [&] {
      code_.line(R"(asm volatile("cp.async.bulk.prefetch.L2.global [%0], {};" :: "l"({}));)",
                 stage_granules() * kVectorBytes, weights_at(later * stage_granules()));
    });
  }

  void load_weights(const Refill& refill) {
    const Index base = refill.slot * tiling_.slot_size + tiling_.left_size;
    const Index first = refill.stage * stage_granules();
    if (bulk_) {
      code_.line("if ({}) COPY_BULK({}, {}, {}, {});", less(code_.thread(), 1).text(), base.text(),
                 weights_at(first), stage_granules() * kVectorBytes, barrier_of(refill.slot));
      return;
    }
    for_each_item(stage_granules(), [&](const Index& item, const Condition& exists) {
      code_.line("if ({}) COPY_GRANULE({}, {}, 1);", exists.text(), (base + item).text(),
                 weights_at(first + item));
    });
  }

  void load_right(const Refill& refill) {
    const Index base = refill.slot * tiling_.slot_size + tiling_.left_size;
    // Across the depth, a thread takes several columns so that it can load vectors, and transposes.
    const int64_t run = product_.right_along_depth ? 1 : lanes_for(product_.columns, 4);
    const int64_t runs = choice_.columns / run;
    for_each_item(runs * choice_.granules, [&](const Index& item, const Condition& exists) {
      const auto [row, granule] = split_item(item, runs, product_.right_along_depth);
      std::vector<Located> elements;
      std::vector<std::string> targets;
      for (int64_t i = 0; i < run; ++i) {
        const Index column = row * run + i;
        const Index source = confine(tile_column_ * choice_.columns + column, product_.columns);
        for (Located& element : granule_at(refill.stage, granule, [&](const Index& k) {
               return Located{product_.right_at({batch_, k, source})};
             })) {
          elements.push_back(std::move(element));
        }
        targets.push_back(
            tiling_.right.permuted(base + tiling_.right.at(tiling_.position_of(column), granule)));
      }
      const Condition needed = less(tile_column_ * choice_.columns + row * run, product_.columns);
      bring(operand(1), elements, targets, exists && needed);
    });
  }

  // The result that one of this thread's sums is.
  Located result_of(int64_t block, int64_t sum) {
    const Index thread = code_.thread();
    const Index octet = thread / 32 % 4 * 2 + sum / 2 % 2;
    const auto [top, left] = corner_of(block);
    const bool square = tiling_.block_height > 1;
    const Index y = code_.let(tile_y_ * tiling_.height + top + (square ? octet : 0));
    const Index x =
        code_.let(tile_x_ * tiling_.width + left + (square ? 0 : octet * 8) + thread / 4 % 8);
    const Index column =
        tile_column_ * choice_.columns + tiling_.column_of(thread % 4, sum / 4 * 2 + sum % 2);
    Located result = product_.result_at({batch_, code_.let(confine(y, product_.height)),
                                         code_.let(confine(x, product_.width)),
                                         confine(column, product_.columns)});
    result.inside = result.inside && less(y, product_.height) && less(x, product_.width) &&
                    less(column, product_.columns);
    return result;
  }

  void start_sums() {
    Points points;
    for (int64_t sum = 0; sum < choice_.columns / 2; ++sum) {
      points.push_back(result_of(0, sum).point);
    }
    std::vector<std::string> biases;
    for (const Scalar& bias : read_biases(access_, *group_.head, points)) {
      biases.push_back(bias.text);
    }
    for (int64_t block = 0; block < choice_.blocks; ++block) {
      code_.line("float {}[] = {{{}}};", sums_of(block), fmt::join(biases, ", "));
    }
  }

  void store_results() {
    Lanes moments(with_moments_ ? choice_.columns / 2 : 0);
    for (Scalar& moment : moments) moment = code_.variable(literal(0));
    // The loads of a batch are issued together; its size bounds the registers that they take.
    const int64_t count = choice_.columns / 2;
    const int64_t batch = 2 * tiling_.run * lanes_for(count / (2 * tiling_.run), 2);
    for (int64_t block = 0; block < choice_.blocks; ++block) {
      for (int64_t first = 0; first < count; first += batch) {
        Points points;
        Lanes values;
        std::vector<Condition> conditions;
        for (int64_t sum = first; sum < first + batch; ++sum) {
          const Located result = result_of(block, sum);
          points.push_back(result.point);
          conditions.push_back(result.inside);
          values.push_back({fmt::format("{}[{}]", sums_of(block), sum)});
        }
        values = finish_product(access_, *group_.head, points, values);
        values = access_.write(group_, points, values, conditions);
        for (int64_t i = 0; with_moments_ && i < batch; ++i) {
          const int64_t column = (first + i) / 4 * 2 + i % 2;
          code_.line("{0} += {2}; {1} += {2} * {2};", moments[2 * column].text,
                     moments[2 * column + 1].text,
                     code_.select(conditions[i], values[i], literal(0)).text);
        }
      }
    }
    if (with_moments_) store_moments(moments);
  }

  // `moments` has the sum and the sum of squares of each of this thread's columns.
  void store_moments(const Lanes& moments) {
    const int64_t columns = choice_.columns;
    const auto cell = [&](const Index& row, const Index& position) {
      return fmt::format("((LOCAL float*)shared)[{}]", (row * (2 * columns + 1) + position).text());
    };
    code_.line("BARRIER();");
    for (int64_t i = 0; i < std::ssize(moments); ++i) {
      const Index position = tiling_.column_of(code_.thread() % 4, i / 2) + i % 2 * columns;
      code_.line("{} = {};", cell(code_.thread() / 4, position), moments[i].text);
    }
    code_.line("BARRIER();");

    const int64_t channels = product_.channels;
    const Shape layout{
        product_.batches,     channels, product_.columns / channels, tiling_.tiles_down,
        tiling_.tiles_across, 2};
    const Array partial = access_.generator.scratch(DType::float32, layout.elements());
    access_.generator.partial_moments[group_.result()] = partial;
    for_each_item(2 * columns, [&](const Index& item, const Condition& exists) {
      const Index column = tile_column_ * columns + item % columns;
      code_.when(exists && less(column, product_.columns), [&] {
        const Scalar total = code_.variable(literal(0));
        code_.repeat(
            tiling_.threads / 4, 1,
            [&](const Index& row) { code_.line("{} += {};", total.text, cell(row, item)); }, 16);
        const Point point{batch_,  column % channels, column / channels,
                          tile_y_, tile_x_,           item / columns};
        code_.store(partial, {offset_of(point, dense_strides(layout))}, {total}, {true});
      });
    });
  }

  const Group& group_;
  const Product& product_;
  const Tiling& tiling_;
  const Tiling::Choice& choice_;
  Code code_;
  Access access_;
  bool with_moments_;
  bool bulk_;
  std::optional<Array> weights_;
  Index batch_, tile_y_, tile_x_, tile_column_, warpgroup_;
};

}  // namespace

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

Kernel generate_product(Generator& generator, const Group& group, const Product& product,
                        const Tiling& tiling) {
  return ProductWriter(generator, group, product, tiling).write();
}

}  // namespace pippin::gpu
