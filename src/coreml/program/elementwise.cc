#include <cmath>
#include "coreml/program/call.h"

namespace pippin::coreml::program {
namespace {

using namespace ops;
using F = ops::Function;

template <F function>
ValueId unary(Call& c) {
  return call(c.b, function, {c.tensor()});
}

// Rounding leaves an integer as it is.
template <F function>
ValueId rounding(Call& c) {
  const ValueId x = c.tensor();
  return is_integer(c.b.type(x).dtype) ? x : call(c.b, function, {x});
}

ValueId combine(Call& c, F function, std::string_view first, std::string_view second) {
  // A constant scalar becomes a literal, which passes can fuse. One side stays a tensor, for its
  // type.
  const Operand y = c.operand(second);
  return call(c.b, function, {y.value ? c.operand(first) : c.tensor(first), y}, c.dtype());
}

template <F function>
ValueId binary(Call& c) {
  return combine(c, function, "x", "y");
}

template <F function>
ValueId swapped(Call& c) {
  return combine(c, function, "y", "x");
}

ValueId with_epsilon(Call& c, double otherwise) {
  const double epsilon = c.number("epsilon", otherwise);
  return epsilon == 0 ? c.tensor() : add(c.b, c.tensor(), epsilon);
}

ValueId integer_power(Builder& b, ValueId base, ValueId exponent) {
  // Past five bits of the exponent only 0, 1 and -1 don't overflow, and they keep their parity.
  const ValueId parity = call(b, F::mod, {exponent, 2.0});
  exponent = call(b, F::min, {call(b, F::abs, {exponent}), add(b, parity, 30.0)});
  ValueId result = b.scalar(1, DType::int32);
  for (int bit = 0; bit < 5; ++bit) {
    result = call(b, F::select, {call(b, F::mod, {exponent, 2.0}), mul(b, result, base), result});
    exponent = div(b, exponent, 2.0);
    base = mul(b, base, base);
  }
  return result;
}

ValueId power(Call& c) {
  const ValueId x = c.tensor();
  const Operand y = c.operand("y");
  if (!y.value && y.literal == 2) return mul(c.b, x, x);
  if (!y.value && y.literal == 3) return mul(c.b, mul(c.b, x, x), x);
  if (!is_integer(c.dtype())) return call(c.b, F::pow, {x, y}, c.dtype());
  const ValueId result = integer_power(c.b, x, c.tensor("y"));
  return call(c.b, F::select,
              {call(c.b, F::less, {c.tensor("y"), 0.0}), div(c.b, 1.0, result), result});
}

ValueId gelu(Call& c) {
  const int mode = c.choice("mode", {"exact", "tanh_approximation", "sigmoid_approximation"});
  if (mode == 2) return call(c.b, F::swish, {c.tensor(), 1.702});
  return call(c.b, mode == 0 ? F::gelu : F::gelu_tanh, {c.tensor()});
}

ValueId per_channel(Call& c, std::string_view name) {
  return along_axis(c.b, c.tensor(name), 1, c.rank());
}

// The scale or zero point, ready to broadcast over `input`.
Operand quantization(Call& c, std::string_view name) {
  const Operand operand = c.operand(name, 0);
  if (!operand.value) return operand;
  return along_axis(c.b, *operand.value, c.integer("axis", 0), c.rank("input"));
}

ValueId quantize(Call& c) {
  const double low = c.dtype() == DType::int8 ? -128 : 0;
  const ValueId steps =
      call(c.b, F::round_even,
           {call(c.b, F::div, {c.tensor("input"), quantization(c, "scale")}, DType::float32)});
  return call(c.b, F::clip, {add(c.b, steps, quantization(c, "zero_point")), low, low + 255},
              c.dtype());
}

ValueId dequantize(Call& c) {
  const ValueId steps =
      call(c.b, F::sub, {c.tensor("input"), quantization(c, "zero_point")}, c.dtype());
  return mul(c.b, steps, quantization(c, "scale"));
}

// Keeps the low bits of int32 values, as NumPy does.
ValueId wrap(Builder& b, ValueId x, DType dtype) {
  const double count = std::ldexp(1, 8 * static_cast<int>(size_of(dtype)));
  if (dtype == DType::uint8 || dtype == DType::uint16) return call(b, F::mod, {x, count});
  return sub(b, call(b, F::mod, {add(b, x, count / 2), count}), count / 2);
}

Values convert(Call& c) {
  // The cast to the declared type follows every operation.
  const Value& x = c.value("x");
  if (x.read_as && is_float(c.dtype())) return {x};
  if (is_integer(c.dtype()) && size_of(c.dtype()) < sizeof(int32_t)) {
    const ValueId wide = cast(c.b, c.tensor(), DType::int32);
    Value result = wrap(c.b, wide, c.dtype());
    if (size_of(c.dtype()) == sizeof(int16_t)) result.unwrapped = wide;
    return {result};
  }
  Value result = cast(c.b, c.tensor(), c.dtype());
  for (const ValueId element : x.elements) result.elements.push_back(cast(c.b, element, c.dtype()));
  return {result};
}

}  // namespace

std::vector<Rule> elementwise_rules() {
  return {
      {"abs", unary<F::abs>},
      {"acos", unary<F::acos>},
      {"asin", unary<F::asin>},
      {"atan", unary<F::atan>},
      {"atanh", unary<F::atanh>},
      {"cast", convert},
      {"ceil", rounding<F::ceil>},
      {"clip",
       [](Call& c) {
         return call(c.b, F::clip, {c.tensor(), c.operand("alpha"), c.operand("beta")});
       }},
      {"cos", unary<F::cos>},
      {"cosh", unary<F::cosh>},
      {"erf", unary<F::erf>},
      {"exp", unary<F::exp>},
      {"exp2",
       [](Call& c) {
         return call(c.b, F::pow, {2.0, c.tensor()});
       }},
      {"floor", rounding<F::floor>},
      {"inverse", [](Call& c) { return div(c.b, 1.0, with_epsilon(c, 1e-4)); }},
      {"log", [](Call& c) { return call(c.b, F::log, {with_epsilon(c, 1e-45)}); }},
      {"logical_not",
       [](Call& c) {
         return call(c.b, F::equal, {c.tensor(), 0.0});
       }},
      {"round", rounding<F::round_even>},
      {"rsqrt", [](Call& c) { return call(c.b, F::rsqrt, {with_epsilon(c, 1e-12)}); }},
      {"sign", unary<F::sign>},
      {"sin", unary<F::sin>},
      {"sinh", unary<F::sinh>},
      {"sqrt", unary<F::sqrt>},
      {"square", [](Call& c) { return mul(c.b, c.tensor(), c.tensor()); }},
      {"tan", unary<F::tan>},
      {"tanh", unary<F::tanh>},
      {"threshold", [](Call& c) { return combine(c, F::max, "x", "alpha"); }},

      {"add", binary<F::add>},
      {"equal", binary<F::equal>},
      {"floor_div", binary<F::floor_div>},
      {"greater", swapped<F::less>},
      {"greater_equal", swapped<F::less_equal>},
      {"less", binary<F::less>},
      {"less_equal", binary<F::less_equal>},
      {"logical_and", binary<F::mul>},
      {"logical_or", binary<F::max>},
      {"logical_xor", binary<F::not_equal>},
      {"maximum", binary<F::max>},
      {"minimum", binary<F::min>},
      {"mod", binary<F::mod>},
      {"mul", binary<F::mul>},
      {"not_equal", binary<F::not_equal>},
      {"pow", power},
      {"real_div", binary<F::div>},
      {"select",
       [](Call& c) {
         return call(c.b, F::select, {c.tensor("cond"), c.operand("a"), c.operand("b")}, c.dtype());
       }},
      {"sub", binary<F::sub>},

      {"clamped_relu",
       [](Call& c) {
         return call(c.b, F::min, {combine(c, F::leaky_relu, "x", "alpha"), c.operand("beta")});
       }},
      {"elu", [](Call& c) { return combine(c, F::elu, "x", "alpha"); }},
      {"gelu", gelu},
      {"leaky_relu",
       [](Call& c) {
         return call(c.b, F::leaky_relu, {c.tensor(), c.operand("alpha", 0.01)});
       }},
      {"linear_activation",
       [](Call& c) {
         return call(c.b, F::mul_add, {c.tensor(), c.operand("alpha"), c.operand("beta", 0)});
       }},
      {"prelu",
       [](Call& c) {
         return call(c.b, F::leaky_relu, {c.tensor(), per_channel(c, "alpha")});
       }},
      {"relu", unary<F::relu>},
      {"relu6",
       [](Call& c) {
         return call(c.b, F::clip, {c.tensor(), 0.0, 6.0});
       }},
      {"scaled_tanh",
       [](Call& c) {
         return mul(c.b, call(c.b, F::tanh, {mul(c.b, c.tensor(), c.operand("beta", 1))}),
                    c.operand("alpha", 1));
       }},
      {"sigmoid", unary<F::sigmoid>},
      {"sigmoid_hard",
       [](Call& c) {
         const ValueId line =
             call(c.b, F::mul_add, {c.tensor(), c.operand("alpha", 0.2), c.operand("beta", 0.5)});
         return call(c.b, F::clip, {line, 0.0, 1.0});
       }},
      {"silu",
       [](Call& c) {
         return call(c.b, F::swish, {c.tensor(), 1.0});
       }},
      {"softplus", unary<F::softplus>},
      {"softplus_parametric",
       [](Call& c) {
         const ValueId inner = mul(c.b, c.tensor(), per_channel(c, "beta"));
         return mul(c.b, call(c.b, F::softplus, {inner}), per_channel(c, "alpha"));
       }},
      {"softsign", unary<F::softsign>},
      {"thresholded_relu",
       [](Call& c) {
         const ValueId under = call(c.b, F::less, {c.tensor(), c.operand("alpha", 1)});
         return call(c.b, F::select, {under, 0.0, c.tensor()});
       }},

      {"dequantize", dequantize},
      {"quantize", quantize},
  };
}

}  // namespace pippin::coreml::program
