#include "ops/conv.h"

#include "base/arithmetic.h"
#include "ops/rules.h"

namespace pippin::ops {
namespace {

constexpr int64_t kMaxPhases = 1 << 16;

// The positions `i` in [0, count) for which `i * stride + shift` lies in [0, size).
std::pair<int64_t, int64_t> inside(int64_t count, int64_t stride, int64_t shift, int64_t size) {
  return {std::max<int64_t>(ceil_div(-shift, stride), 0),
          std::min(ceil_div(size - shift, stride), count)};
}

// Adds what one input channel gives to one output channel.
void add_channel(const Conv& op, const float* x, const Shape& in, const float* kernel, double* sums,
                 const Shape& out) {
  const auto& [rows, columns] = op.window;
  // The window slides over the fine picture, one stride per cell of the coarse one.
  const Shape& coarse = op.transposed ? in : out;
  const Shape& fine = op.transposed ? out : in;
  for (int64_t ky = 0; ky < rows.size; ++ky) {
    const int64_t down = ky * rows.dilation - rows.pad_begin;
    const auto [top, bottom] = inside(coarse[2], rows.stride, down, fine[2]);
    for (int64_t kx = 0; kx < columns.size; ++kx) {
      const int64_t across = kx * columns.dilation - columns.pad_begin;
      const auto [left, right] = inside(coarse[3], columns.stride, across, fine[3]);
      const double weight = kernel[ky * columns.size + kx];
      const int64_t step = columns.stride;
      for (int64_t y = top; y < bottom; ++y) {
        const int64_t near = y * coarse[3];
        const int64_t far = (y * rows.stride + down) * fine[3] + across;
        if (op.transposed) {
          for (int64_t i = left; i < right; ++i) sums[far + i * step] += weight * x[near + i];
        } else {
          for (int64_t i = left; i < right; ++i) sums[near + i] += weight * x[far + i * step];
        }
      }
    }
  }
}

}  // namespace

std::string Conv::attributes() const {
  return fmt::format("rows {}, columns {}, groups {}, transposed {}, activation {} {} {}",
                     describe(window[0]), describe(window[1]), groups, transposed, activation.slope,
                     activation.min, activation.max);
}

std::vector<Type> Conv::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 3, 4);
  expect_floats(inputs);
  expect_rank(inputs[0], 4);
  expect_rank(inputs[1], 4);
  const Shape& x = inputs[0].shape;
  const Shape& weights = inputs[1].shape;
  require(groups >= 1 && groups <= x[1] && weights[0] % groups == 0 &&
              x[1] == (transposed ? weights[0] : weights[1] * groups),
          "weights of shape {} in {} groups don't suit an input of {} channels", weights, groups,
          x[1]);
  require(weights[2] == window[0].size && weights[3] == window[1].size,
          "weights of shape {} don't suit a {}x{} window", weights, window[0].size, window[1].size);
  const Shape shape{x[0], transposed ? weights[1] * groups : weights[0],
                    output_size(window[0], x[2], transposed),
                    output_size(window[1], x[3], transposed)};
  // Each place within a stride has its own taps, which a kernel lists.
  require<UnsupportedError>(!transposed || window[0].stride * window[1].stride <= kMaxPhases,
                            "the strides {}x{} are past the limit of {} pixels", window[0].stride,
                            window[1].stride, kMaxPhases);
  require(inputs[2].shape == Shape{shape[1]}, "expected {} biases, got the shape {}", shape[1],
          inputs[2].shape);
  require(inputs.size() < 4 || inputs[3].shape == shape, "expected an addend of shape {}", shape);
  return {{inputs[0].dtype, shape}};
}

Box Conv::region(int index, const Box& output, std::span<const Type> inputs) const {
  if (index == 3) return output;
  const Shape& shape = inputs[index].shape;
  if (index > 0) return Box::whole(shape);
  const int64_t made = inputs[2].shape[0] / groups;
  const int64_t read = shape[1] / groups;
  Box box = output.with(1, output.begin[1] / made * read, ceil_div(output.end[1], made) * read);
  for (const int axis : {2, 3})
    box = window_region(box, axis, window[axis - 2], shape[axis], transposed);
  return box;
}

void Conv::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const Shape& in = inputs[0].shape();
  const Shape& out = outputs[0].shape();
  const int64_t read = in[1] / groups;
  const int64_t made = out[1] / groups;
  const int64_t taps = window[0].size * window[1].size;
  std::vector<double> sums(out[2] * out[3]);
  int64_t done = 0;
  for (int64_t n = 0; n < out[0]; ++n) {
    for (int64_t o = 0; o < out[1]; ++o) {
      std::ranges::fill(sums, inputs[2].get(o));
      for (int64_t i = 0; i < read; ++i) {
        const int64_t c = o / made * read + i;
        const int64_t kernel = transposed ? c * made + o % made : o * read + i;
        add_channel(*this, &inputs[0].floats()[(n * in[1] + c) * in[2] * in[3]], in,
                    &inputs[1].floats()[kernel * taps], sums.data(), out);
      }
      for (const double sum : sums) {
        outputs[0].set(done, activation(inputs.size() > 3 ? sum + inputs[3].get(done) : sum));
        ++done;
      }
    }
  }
}

}  // namespace pippin::ops
