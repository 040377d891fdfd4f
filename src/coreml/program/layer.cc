#include <cmath>
#include <numeric>
#include "coreml/program/call.h"
#include "ops/build_indexing.h"
#include "ops/rules.h"

namespace pippin::coreml::program {
namespace {

using namespace ops;
using F = ops::Function;
using Kind = Reduce::Kind;

Ints axes_from(int first, int rank) {
  Ints axes(std::max(rank - std::max(first, 0), 0));
  std::iota(axes.begin(), axes.end(), std::max(first, 0));
  return axes;
}

enum Padding : uint8_t { kValid, kCustom, kSame, kSameLower };

int padding_of(Call& c) { return c.choice("pad_type", {"valid", "custom", "same", "same_lower"}); }

// With custom padding only; "same" depends on the operation.
std::vector<Window> windows_of(Call& c, const Ints& sizes) {
  const size_t count = sizes.size();
  const Ints strides = c.ints("strides", Ints(count, 1));
  const Ints dilations = c.ints("dilations", Ints(count, 1));
  const Ints pads = padding_of(c) == kCustom ? c.ints("pad", Ints(2 * count)) : Ints(2 * count);
  require(std::ssize(sizes) == c.rank() - 2 && strides.size() == count &&
              dilations.size() == count && pads.size() == 2 * count,
          "the kernel, strides, dilations and padding don't all suit the shape {}", c.shape());
  std::vector<Window> windows;
  for (size_t i = 0; i < count; ++i)
    windows.push_back({sizes[i], strides[i], dilations[i], pads[2 * i], pads[2 * i + 1]});
  return windows;
}

std::vector<Window> sliding_windows_of(Call& c, const Ints& sizes) {
  std::vector<Window> windows = windows_of(c, sizes);
  const int padding = padding_of(c);
  for (int i = 0; i < std::ssize(windows); ++i) {
    const int64_t size = c.shape()[i + 2];
    if (padding >= kSame) {
      windows[i] = with_same_padding(windows[i], size, padding == kSameLower);
    } else if (c.flag("ceil_mode")) {
      windows[i] = with_ceil_mode(windows[i], size);
    }
  }
  return windows;
}

Ints kernel_of(Call& c) {
  const Shape weight = c.shape("weight");
  require(weight.rank() > 2, "the weights have the shape {}", weight);
  return {weight.begin() + 2, weight.end()};
}

ValueId convolve(Call& c, ValueId weight, std::optional<ValueId> bias) {
  return conv(c.b, c.tensor(), weight, bias, sliding_windows_of(c, kernel_of(c)),
              c.integer("groups", 1));
}

ValueId conv_quantized(Call& c) {
  const auto per_filter = [&](std::string_view name) {
    return along_axis(c.b, c.tensor(name), 0, c.rank("weight"));
  };
  const ValueId codes = c.tensor("weight");
  const ValueId weight =
      c.choice("quantization_type", {"linear", "lut"}) == 0
          ? call(c.b, F::mul_add, {codes, per_filter("quant_scale"), per_filter("quant_bias")})
          : gather(c.b, reshape(c.b, c.tensor("quant_scale"), {-1}), codes, 0);
  return convolve(
      c, weight,
      c.has("bias") ? std::optional(cast(c.b, c.tensor("bias"), c.dtype())) : std::nullopt);
}

ValueId conv_transpose(Call& c) {
  std::vector<Window> windows = windows_of(c, kernel_of(c));
  const Ints wanted = c.ints("output_shape", Ints());
  require(wanted.empty() || std::ssize(wanted) == c.rank(), "the output shape has {} axes",
          wanted.size());
  const int padding = padding_of(c);
  for (int i = 0; i < std::ssize(windows); ++i) {
    Window& window = windows[i];
    const int64_t size = c.shape()[i + 2];
    if (wanted.empty() && padding < kSame) continue;
    const int64_t whole = output_size({window.size, window.stride, window.dilation}, size, true);
    const int64_t excess = whole - (wanted.empty() ? size * window.stride : wanted[i + 2]);
    if (padding >= kSame)
      window.pad_begin = std::max<int64_t>(excess + (padding == kSameLower ? 1 : 0), 0) / 2;
    window.pad_end = excess - window.pad_begin;
  }
  return conv(c.b, c.tensor(), c.tensor("weight"), c.optional_tensor("bias"), windows,
              c.integer("groups", 1), true);
}

template <Pool::Kind kind>
ValueId pooling(Call& c) {
  const bool count_padding = kind == Pool::Kind::average && !c.flag("exclude_padding_from_average");
  return pool(c.b, kind, c.tensor(), sliding_windows_of(c, c.ints("kernel_sizes")), count_padding);
}

// "nchw,nwhu->nchu" with or without n, under any letters.
ValueId einsum(Call& c) {
  const std::vector<ValueId> values = c.tensors("values");
  const std::string equation = c.text("equation");
  std::string letters;
  std::string pattern;
  for (const char letter : equation) {
    if (letter == ' ') continue;
    if (letter >= 'a' && letters.find(letter) == std::string::npos) letters += letter;
    pattern += letter < 'a' ? letter : static_cast<char>('a' + letters.find(letter));
  }
  require<UnsupportedError>(
      values.size() == 2 && (pattern == "abcd,adce->abce" || pattern == "abc,cbd->abd"),
      "the equation '{}' is not like 'nchw,nwhu->nchu' or 'chw,whr->chr'", equation);
  return move_axis(
      c.b, matmul(c.b, move_axis(c.b, values[0], -2, -3), move_axis(c.b, values[1], -2, -3)), -3,
      -2);
}

ValueId attention(Call& c) {
  Builder& b = c.b;
  const Shape query = c.shape("query");
  const auto depth = static_cast<double>(query[axis_of(-1, query.rank())]);
  ValueId scores =
      matmul(b, mul(b, c.tensor("query"), 1 / std::sqrt(depth)), c.tensor("key"), false, true);
  if (const std::optional<ValueId> mask = c.optional_tensor("attn_mask")) {
    scores = b.type(*mask).dtype == DType::boolean ? call(b, F::select, {*mask, scores, -HUGE_VAL})
                                                   : add(b, scores, *mask);
  }
  if (c.value("key").padded.any())
    scores = c.lowering.bucket.value().masked(b, scores, b.shape(scores).rank() - 1, -HUGE_VAL);
  return matmul(b, softmax(b, scores, -1), c.tensor("value"));
}

// Applies gamma and beta, which lie along `axes`.
ValueId scale_and_shift(Call& c, ValueId x, const Ints& axes) {
  const Shape shape = collapsed(c.b.shape(x), ~axes_of(axes, c.rank()));
  if (c.has("gamma")) x = mul(c.b, x, reshape(c.b, c.tensor("gamma"), shape));
  return c.has("beta") ? add(c.b, x, reshape(c.b, c.tensor("beta"), shape)) : x;
}

ValueId batch_norm(Call& c) {
  Builder& b = c.b;
  ValueId scale =
      call(b, F::rsqrt,
           {add(b, cast(b, c.tensor("variance"), DType::float32), c.number("epsilon", 1e-5))});
  if (c.has("gamma")) scale = mul(b, scale, c.tensor("gamma"));
  const ValueId shift = sub(b, c.operand("beta", 0), mul(b, scale, c.tensor("mean")));
  return add(b, mul(b, c.tensor(), along_axis(b, scale, 1, c.rank())),
             along_axis(b, shift, 1, c.rank()));
}

ValueId layer_norm(Call& c) {
  const Ints axes = c.ints("axes", axes_from(0, c.rank()));
  return scale_and_shift(c, normalize(c.b, c.tensor(), axes, c.number("epsilon", 1e-5)), axes);
}

// Squares of float16 overflow long before their root does.
ValueId squares(Call& c) {
  return call(c.b, F::mul, {c.tensor(), c.tensor()},
              is_integer(c.dtype()) ? c.dtype() : DType::float32);
}

ValueId l2_norm(Call& c) {
  const ValueId sum = reduce(c.b, Kind::sum, squares(c), axes_from(c.rank() - 3, c.rank()), true);
  return mul(c.b, c.tensor(), call(c.b, F::rsqrt, {add(c.b, sum, c.number("epsilon", 1e-6))}));
}

Ints reduced_axes(Call& c) { return c.ints("axes", axes_from(0, c.rank())); }

ValueId reduced(Call& c, Kind kind, ValueId x) {
  return reduce(c.b, kind, x, reduced_axes(c), c.flag("keep_dims"));
}

template <Kind kind>
ValueId reduction(Call& c) {
  return reduced(c, kind, c.tensor());
}

template <Kind kind>
ValueId arg_reduction(Call& c) {
  return reduce(c.b, kind, c.tensor(), {c.integer("axis", -1)}, c.flag("keep_dims"));
}

}  // namespace

std::vector<Rule> layer_rules() {
  return {
      {"conv", [](Call& c) { return convolve(c, c.tensor("weight"), c.optional_tensor("bias")); }},
      {"conv_quantized", conv_quantized},
      {"conv_transpose", conv_transpose},
      {"avg_pool", pooling<Pool::Kind::average>},
      {"l2_pool", pooling<Pool::Kind::l2>},
      {"max_pool", pooling<Pool::Kind::max>},

      {"einsum", einsum},
      {"linear",
       [](Call& c) {
         return linear(c.b, c.tensor(), c.tensor("weight"), c.optional_tensor("bias"));
       }},
      {"matmul",
       [](Call& c) {
         return matmul(c.b, c.tensor(), c.tensor("y"), c.flag("transpose_x"),
                       c.flag("transpose_y"));
       }},
      {"scaled_dot_product_attention", attention},
      {"softmax", [](Call& c) { return softmax(c.b, c.tensor(), c.integer("axis", -1)); }},

      {"batch_norm", batch_norm},
      {"instance_norm",
       [](Call& c) {
         return scale_and_shift(
             c, normalize(c.b, c.tensor(), axes_from(2, c.rank()), c.number("epsilon", 1e-5)), {1});
       }},
      {"l2_norm", l2_norm},
      {"layer_norm", layer_norm},
      {"local_response_norm",
       [](Call& c) {
         return local_response_norm(c.b, c.tensor(), c.integer("size"), c.number("alpha", 1e-4),
                                    c.number("beta", 0.75), c.number("k", 1));
       }},

      {"reduce_argmax", arg_reduction<Kind::argmax>},
      {"reduce_argmin", arg_reduction<Kind::argmin>},
      {"reduce_l1_norm",
       [](Call& c) { return reduced(c, Kind::sum, call(c.b, F::abs, {c.tensor()})); }},
      {"reduce_l2_norm",
       [](Call& c) { return call(c.b, F::sqrt, {reduced(c, Kind::sum, squares(c))}); }},
      {"reduce_log_sum",
       [](Call& c) {
         return call(c.b, F::log, {reduced(c, Kind::sum, cast(c.b, c.tensor(), DType::float32))});
       }},
      {"reduce_log_sum_exp",
       [](Call& c) { return log_sum_exp(c.b, c.tensor(), reduced_axes(c), c.flag("keep_dims")); }},
      {"reduce_max", reduction<Kind::max>},
      {"reduce_mean", reduction<Kind::mean>},
      {"reduce_min", reduction<Kind::min>},
      {"reduce_prod", reduction<Kind::product>},
      {"reduce_sum", reduction<Kind::sum>},
      {"reduce_sum_square", [](Call& c) { return reduced(c, Kind::sum, squares(c)); }},
  };
}

}  // namespace pippin::coreml::program
