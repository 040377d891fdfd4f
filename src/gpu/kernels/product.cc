#include "gpu/kernels/product.h"

#include "gpu/kernels/tile.h"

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
        tile_(access_, *group.head, product, tiling, "sums"),
        with_moments_(gathers_moments(generator, group, product)),
        bulk_(product.weights && generator.target().has_clusters()) {
    // Groups that run together share a patch.
    const Point place =
        unflatten(code_.group(), {product.batches, tiling.tiles_down, tiling.tiles_across,
                                  tiling.tiles_columns, choice_.splits});
    tile_.batch = code_.let(place[0]);
    tile_.down = code_.let(place[1]);
    tile_.across = code_.let(place[2]);
    tile_.along = code_.let(place[3]);
    split_ = code_.let(place[4]);
    if (product.weights) {
      weights_ = packed_weights(
          generator, *generator.graph().values[group.head->inputs[1]].constant, product, tiling);
    }
  }

  Kernel write() {
    define_copies(code_);
    code_.use_shared(shared_bytes_of(tiling_, with_moments_));
    code_.want_resident(tiling_.resident);
    const int64_t ahead = tiling_.stages_ahead();
    if (choice_.splits > 1) open_inbox();
    if (weights_) begin_weights(ahead);
    code_.await_inputs();
    code_.repeat(ahead, 1, [&](const Index& stage) {
      load_operands(stage, stage);
      code_.line("COMMIT_COPIES();");
    });
    tile_.start_sums(less(split_, 1));
    code_.repeat(tiling_.stages, 1, [&](const Index& stage) {
      const Index slot = code_.let(stage % choice_.slots);
      code_.line("AWAIT_COPIES({});", ahead - 1);
      code_.line("BARRIER();");
      const Condition refills = less(stage + ahead, tiling_.stages);
      const Index next(code_.let(stage + ahead).text(), 0, tiling_.stages - 1);
      const Index free = code_.let((stage + ahead) % choice_.slots);
      if (weights_) code_.when(refills, [&] { load_weights(next, free); });
      if (bulk_)
        code_.line("AWAIT_BYTES({}, {});", barrier_of(slot), (stage / choice_.slots % 2).text());
      const Multiplication work = tile_.multiplication(slot);
      multiply(code_, product_, tiling_, work);
      code_.when(refills, [&] { load_operands(next, free); });
      code_.line("COMMIT_COPIES();");
      await_multiplication(code_, product_, work, choice_.lag);
    });
    if (choice_.lag > 0) await_multiplication(code_, product_, tile_.multiplication(0));
    tile_.swap_runs();
    if (choice_.splits > 1) send_parcels();
    store_results();
    Kernel kernel = code_.finish(std::string(group_.head->op->name()), tiling_.seconds);
    kernel.detail = fmt::format("{} tiles {}x{}x{}, {} threads, {} of {} stages",
                                to_string(product_.element()), tiling_.height, tiling_.width,
                                choice_.columns, tiling_.threads, choice_.slots, tiling_.stages);
    if (choice_.splits > 1) kernel.detail += fmt::format(", depth in {} parts", choice_.splits);
    return kernel;
  }

 private:
  void load_operands(const Index& stage, const Index& slot) {
    tile_.load_left(split_ * tiling_.stages + stage, slot);
    if (!weights_) tile_.load_right(split_ * tiling_.stages + stage, slot);
  }

  int64_t stage_granules() const { return tiling_.steps * choice_.columns; }
  std::string weights_at(const Index& granule) {
    const Index tile = product_.weights->set_of(tile_.batch) * tiling_.tiles_columns + tile_.along;
    return code_.address(
        *weights_,
        ((tile * choice_.splits + split_) * (tiling_.stages * stage_granules()) + granule) *
            product_.granule());
  }

  std::string barrier_of(const Index& slot) const {
    return (slot + choice_.slots * tiling_.slot_size).text();
  }

  // While the kernel before this one ends, the first stages' weights can come, and the others can
  // come as far as the cache.
  void begin_weights(int64_t stages) {
    code_.when(bulk_ ? less(code_.thread(), 1) : false, [&] {
      code_.repeat(choice_.slots, 1, [&](const Index& slot) {
        code_.line("PREPARE_BARRIER({});", barrier_of(slot));
      });
    });
    code_.repeat(stages, 1, [&](const Index& stage) { load_weights(stage, stage); });
    if (!bulk_) return;
    const Index later = code_.thread() + stages;
    code_.when(less(later, tiling_.stages) && less(tile_.down + tile_.across, 1), [&] {
      code_.line(R"(asm volatile("cp.async.bulk.prefetch.L2.global [%0], {};" :: "l"({}));)",
                 stage_granules() * kVectorBytes, weights_at(later * stage_granules()));
    });
  }

  void load_weights(const Index& stage, const Index& slot) {
    const Index base = tile_.start_of(slot) + tiling_.left_size;
    const Index first = stage * stage_granules();
    if (bulk_) {
      code_.line("if ({0}) {{ EXPECT_BYTES({4}, {3}); COPY_BULK({1}, {2}, {3}, {4}); }}",
                 less(code_.thread(), 1).text(), base.text(), weights_at(first),
                 stage_granules() * kVectorBytes, barrier_of(slot));
      return;
    }
    tile_.for_each_item(stage_granules(), [&](const Index& item, const Condition& exists) {
      code_.line("if ({}) COPY_GRANULE({}, {}, 1);", exists.text(), (base + item).text(),
                 weights_at(first + item));
    });
  }

  int64_t inbox_barrier() const { return choice_.slots * (tiling_.slot_size + 1); }
  // Where this thread's part of a parcel lands, from the group `distance` places after its owner.
  Index inbox_at(int64_t parcel, const Index& distance, int64_t granule) const {
    const Index place = distance + (parcel / choice_.splits * (choice_.splits - 1) - 1);
    return (place * (tiling_.run / 2) + granule) * tiling_.threads + code_.thread() +
           (inbox_barrier() + 1);
  }
  Condition owns(int64_t parcel) const { return within(split_ - parcel % choice_.splits, 1); }
  std::string sum_in(int64_t parcel, int64_t index) const {
    const int64_t sum = parcel * 2 * tiling_.run + index;
    return tile_.sum(sum / (choice_.columns / 2), sum % (choice_.columns / 2));
  }

  void open_inbox() {
    const Index owned = (Index(tiling_.parcels() + choice_.splits - 1) - split_) / choice_.splits;
    code_.use_clusters(choice_.splits);
    code_.line(
        "if (thread == 0) {{ PREPARE_BARRIER({0}); EXPECT_BYTES({0}, {1}); }}", inbox_barrier(),
        (owned * ((choice_.splits - 1) * tiling_.run / 2 * tiling_.threads * kVectorBytes)).text());
    code_.line("JOIN_CLUSTER();");
  }

  void send_parcels() {
    code_.line("MEET_CLUSTER();");
    for (int64_t parcel = 0; parcel < tiling_.parcels(); ++parcel) {
      const int64_t owner = parcel % choice_.splits;
      const Index distance = (split_ + (choice_.splits - owner)) % choice_.splits;
      for (int64_t i = 0; i < 2 * tiling_.run; i += 4) {
        code_.line("if (!({})) SEND_GRANULE({}, {}, {}, {}, {}, {}, {});", owns(parcel).text(),
                   owner, inbox_at(parcel, distance, i / 4).text(), sum_in(parcel, i),
                   sum_in(parcel, i + 1), sum_in(parcel, i + 2), sum_in(parcel, i + 3),
                   inbox_barrier());
      }
    }
    code_.line("AWAIT_BYTES({}, 0);", inbox_barrier());
  }

  void add_parcels(int64_t parcel) {
    code_.repeat(
        choice_.splits - 1, 1,
        [&](const Index& other) {
          for (int64_t i = 0; i < 2 * tiling_.run; i += 4) {
            const Lanes values = code_.load_shared(inbox_at(parcel, other + 1, i / 4) * 4, 4);
            for (int64_t j = 0; j < 4; ++j)
              code_.line("{} += {};", sum_in(parcel, i + j), values[j].text);
          }
        },
        kLargestCluster);
  }

  void store_results() {
    Lanes moments(with_moments_ ? choice_.columns / 2 : 0);
    for (Scalar& moment : moments) moment = code_.variable(literal(0));
    // The loads of a batch are issued together; its size bounds the registers that they take.
    const int64_t count = choice_.columns / 2;
    const int64_t batch =
        2 * tiling_.run * lanes_for(count / (2 * tiling_.run), choice_.splits > 1 ? 1 : 2);
    for (int64_t part = 0; part < choice_.blocks * count / batch; ++part) {
      code_.when(owns(part), [&] {
        const int64_t first = part * batch % count;
        add_parcels(part);
        const auto [points, sums, conditions] = tile_.results(part * batch / count, first, batch);
        const Lanes values = access_.write(group_, points, sums, conditions);
        for (int64_t i = 0; with_moments_ && i < batch; ++i) {
          const int64_t column = (first + i) / 4 * 2 + i % 2;
          code_.line("{0} += {2}; {1} += {2} * {2};", moments[2 * column].text,
                     moments[2 * column + 1].text,
                     code_.select(conditions[i], values[i], literal(0)).text);
        }
      });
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
    tile_.for_each_item(2 * columns, [&](const Index& item, const Condition& exists) {
      const Index column = tile_.along * columns + item % columns;
      code_.when(exists && less(column, product_.columns), [&] {
        const Scalar total = code_.variable(literal(0));
        code_.repeat(
            tiling_.threads / 4, 1,
            [&](const Index& row) { code_.line("{} += {};", total.text, cell(row, item)); }, 16);
        const Point point{tile_.batch, column % channels, column / channels,
                          tile_.down,  tile_.across,      item / columns};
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
  Tile tile_;
  Index split_;  // Which part of the depth this group takes.
  bool with_moments_;
  bool bulk_;
  std::optional<Array> weights_;
};

}  // namespace

Kernel generate_product(Generator& generator, const Group& group, const Product& product,
                        const Tiling& tiling) {
  return ProductWriter(generator, group, product, tiling).write();
}

}  // namespace pippin::gpu
