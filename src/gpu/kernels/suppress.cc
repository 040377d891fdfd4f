// Non-maximum suppression.

#include "ops/suppress.h"

#include "base/arithmetic.h"
#include "gpu/kernels/rules.h"

namespace pippin::gpu {

// A group of threads takes one batch. In each round it keeps the first box left, and strikes out
// those that overlap it.
Kernels generate_suppress(Generator& generator, const Group& group) {
  const Node& node = *group.head;
  const int64_t count = node.as<ops::Suppress>()->count;
  const Shape& shape = generator.graph().shape(node.inputs[1]);
  const int64_t size = shape[1];
  const int threads = 128;
  Code code(generator.target(), shape[0], threads);
  Access access(generator, code);
  const Index batch = code.group();
  const Array classes = generator.scratch(DType::int32, shape.elements());
  const auto class_of = [&](const Index& box) {
    return "*" + code.address(classes, batch * size + box);
  };
  const auto for_each_box = [&](FunctionRef<void(const Index&)> body) {
    code.repeat(ceil_div(size, threads), 1, [&](const Index& turn) {
      const Index box = turn * threads + code.thread();
      code.when(less(box, size), [&] { body(box); });
    });
  };
  const auto shared_area = [&](const Index& a, const Index& b) {
    const auto end = [&](const Index& box, int side) {
      return access.read_one(node.inputs[0], {batch, side, box}).text;
    };
    const auto extent = [&](int axis) {
      return fmt::format("fmax(fmin({}, {}) - fmax({}, {}), 0.0f)", end(a, axis + 2),
                         end(b, axis + 2), end(a, axis), end(b, axis));
    };
    return code.let("float", extent(0) + " * " + extent(1));
  };

  code.await_inputs();
  for_each_box([&](const Index& box) {
    code.store(classes, {batch * size + box}, {access.read_one(node.inputs[1], {batch, box})},
               {true});
  });
  code.line("idx next = 0;");
  code.repeat(count, 1, [&](const Index& round) {
    code.line("BARRIER();");
    code.line("while (next < {} && {}[next] < 0) ++next;", size,
              code.address(classes, batch * size));
    const Index kept(code.let("idx", "next++"), 0, INT32_MAX);
    const Condition found = less(kept, size);
    const Scalar position{fmt::format("(int){}", kept.text()), true};
    access.write(group, {{batch, round}}, {code.select(found, position, literal(-1, true))},
                 {less(code.thread(), 1)});
    code.when(found, [&] {
      for_each_box([&](const Index& box) {
        const Condition rival(fmt::format("{} > {} && {} == {}", box.text(), kept.text(),
                                          class_of(box), class_of(kept)));
        code.when(rival, [&] {
          code.line("if ({0} > {1} * ({2} + {3} - {0})) {4} = -1;", shared_area(kept, box),
                    access.read_one(node.inputs[2], {0}).text, shared_area(kept, kept),
                    shared_area(box, box), class_of(box));
        });
      });
    });
  });
  return {code.finish("suppress",
                      generator.target().serial_seconds(count * (8 + size / threads) + size))};
}

}  // namespace pippin::gpu
