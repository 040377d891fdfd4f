// Running sums.

#include "base/arithmetic.h"
#include "gpu/kernels/rules.h"

namespace pippin::gpu {
namespace {

using ops::Function;

// One level of a scan: the values (A, N, B) that it reads, and what it does with their running
// sums.
struct Scanned {
  Shape shape;
  Scalar zero;
  FunctionRef<Lanes(Access&, const Points&)> read;
  FunctionRef<void(Access&, const Points&, const Lanes&, const std::vector<Condition>&)> write;
};

// A thread takes a chunk. It starts from the sum of the chunks before, which is a shorter scan.
void add_scan(Generator& generator, const Scanned& level, Kernels& kernels) {
  const Shape& shape = level.shape;
  // Where a long row can't move in vectors, neighbouring threads should at least stay close.
  const int64_t length = shape[2] == 1 && shape[1] % 4 != 0 && shape.elements() > 500'000 ? 4 : 16;
  const Shape chunks{shape[0], ceil_div(shape[1], length), shape[2]};
  const auto sum_up = [&](Access& access, const Point& chunk, Scalar sum, bool writes) {
    Points points;
    std::vector<Condition> inside;
    for (int64_t i = 0; i < std::min(length, shape[1]); ++i) {
      points.push_back({chunk[0], confine(chunk[1] * length + i, shape[1]), chunk[2]});
      inside.push_back(less(chunk[1] * length + i, shape[1]));
    }
    Lanes sums = level.read(access, points);
    for (Scalar& value : sums) value = sum = access.code.call(Function::add, {sum, value});
    if (writes) level.write(access, points, sums, inside);
    return sum;
  };
  const auto for_each_chunk = [&](const Shape& which,
                                  FunctionRef<void(Access&, const Point&)> body) {
    kernels.push_back(for_each_item(
        generator, "scan", which.elements(), 0,
        [&](Access& access, const Index& item) { body(access, unflatten(item, which)); }));
  };
  if (chunks[1] == 1) {
    return for_each_chunk(chunks, [&](Access& access, const Point& chunk) {
      sum_up(access, chunk, level.zero, true);
    });
  }

  // No chunk comes after the last, which alone may be short.
  const Shape whole{chunks[0], chunks[1] - 1, chunks[2]};
  const Array totals =
      generator.scratch(level.zero.integer ? DType::int32 : DType::float32, whole.elements());
  const auto load = [&](Access& access, const Points& points) {
    return access.code.load(totals, offsets_of(points, dense_strides(whole)));
  };
  const auto store = [&](Access& access, const Points& points, const Lanes& values,
                         const std::vector<Condition>& inside) {
    access.code.store(totals, offsets_of(points, dense_strides(whole)), values, inside);
  };
  for_each_chunk(whole, [&](Access& access, const Point& chunk) {
    store(access, {chunk}, {sum_up(access, chunk, level.zero, false)}, {true});
  });
  add_scan(generator, {whole, level.zero, load, store}, kernels);
  for_each_chunk(chunks, [&](Access& access, const Point& chunk) {
    const Scalar before = load(access, {{chunk[0], confine(chunk[1] - 1, whole[1]), chunk[2]}})[0];
    sum_up(access, chunk, access.code.select(less(chunk[1], 1), level.zero, before), true);
  });
}

}  // namespace

Kernels generate_scan(Generator& generator, const Group& group) {
  const ValueId x = group.head->inputs[0];
  const auto& [dtype, shape] = generator.graph().type(x);
  const auto read = [&](Access& access, const Points& points) { return access.read(x, points); };
  const auto write = [&](Access& access, const Points& points, const Lanes& sums,
                         const std::vector<Condition>& inside) {
    access.write(group, points, sums, inside);
  };
  Kernels kernels;
  add_scan(generator, {shape, literal(0, is_integer(dtype)), read, write}, kernels);
  return kernels;
}

}  // namespace pippin::gpu
