#pragma once

#include <cstdint>
#include <string_view>

// The pointwise functions. The reference loop, the SIMD code and the GPU code all expand these
// rows.
//
// X(name, arity, formula) gives the result from `a`, `b` and `c`. A formula is valid C++, CUDA and
// OpenCL C, and uses only float literals, + - * /, comparisons as the first argument of
// `pick(condition, yes, no)`, and these of C's functions: fabs floor ceil rint sqrt exp log tanh
// erf pow sin cos tan asin acos atan sinh cosh asinh acosh atanh copysign. Booleans are 0 and 1.
// clang-format off
#define PIPPIN_FLOAT_FUNCTIONS(X)                                                                  \
  X(add, 2, a + b)                                                                                 \
  X(sub, 2, a - b)                                                                                 \
  X(mul, 2, a * b)                                                                                 \
  X(div, 2, a / b)                                                                                 \
  X(mul_add, 3, a * b + c)                                                                         \
  X(floor_div, 2, floor(a / b))                                                                    \
  X(mod, 2, a - b * floor(a / b))                                                                  \
  X(pow, 2, pow(a, b))                                                                             \
  X(max, 2, pick(a < b, b, pick(b == b, a, b)))                                                    \
  X(min, 2, pick(b < a, b, pick(b == b, a, b)))                                                    \
  X(clip, 3, pick(a < b, b, pick(c < a, c, a)))                                                    \
  X(neg, 1, -a)                                                                                    \
  X(abs, 1, fabs(a))                                                                               \
  X(sign, 1, pick(a > 0.0f, 1.0f, pick(a < 0.0f, -1.0f, a)))                                       \
  X(floor, 1, floor(a))                                                                            \
  X(ceil, 1, ceil(a))                                                                              \
  X(round_even, 1, rint(a))                                                                        \
  X(round, 1, copysign(floor(fabs(a)) + pick(fabs(a) - floor(fabs(a)) >= 0.5f, 1.0f, 0.0f), a))    \
  X(sqrt, 1, sqrt(a))                                                                              \
  X(rsqrt, 1, 1.0f / sqrt(a))                                                                      \
  X(exp, 1, exp(a))                                                                                \
  X(log, 1, log(a))                                                                                \
  X(erf, 1, erf(a))                                                                                \
  X(sin, 1, sin(a))                                                                                \
  X(cos, 1, cos(a))                                                                                \
  X(tan, 1, tan(a))                                                                                \
  X(asin, 1, asin(a))                                                                              \
  X(acos, 1, acos(a))                                                                              \
  X(atan, 1, atan(a))                                                                              \
  X(sinh, 1, sinh(a))                                                                              \
  X(cosh, 1, cosh(a))                                                                              \
  X(tanh, 1, tanh(a))                                                                              \
  X(asinh, 1, asinh(a))                                                                            \
  X(acosh, 1, acosh(a))                                                                            \
  X(atanh, 1, atanh(a))                                                                            \
  X(relu, 1, pick(a < 0.0f, 0.0f, a))                                                              \
  X(leaky_relu, 2, pick(a < 0.0f, a * b, a))                                                       \
  X(elu, 2, pick(a < 0.0f, b * (exp(a) - 1.0f), a))                                                \
  X(sigmoid, 1, 1.0f / (1.0f + exp(-a)))                                                           \
  X(swish, 2, a / (1.0f + exp(-b * a)))                                                            \
  X(softplus, 1, pick(a < 0.0f, 0.0f, a) + log(1.0f + exp(-fabs(a))))                              \
  X(softsign, 1, a / (1.0f + fabs(a)))                                                             \
  X(gelu, 1, 0.5f * a * (1.0f + erf(a * 0.70710678f)))                                             \
  X(gelu_tanh, 1, a / (1.0f + exp(a * (-1.59576912f - 0.07135481f * a * a))))                      \
  X(equal, 2, pick(a == b, 1.0f, 0.0f))                                                            \
  X(not_equal, 2, pick(a == b, 0.0f, 1.0f))                                                        \
  X(less, 2, pick(a < b, 1.0f, 0.0f))                                                              \
  X(less_equal, 2, pick(a <= b, 1.0f, 0.0f))                                                       \
  X(select, 3, pick(a == 0.0f, c, b))

// X(name, formula) for those of the above that also take integers. `a`, `b` and `c` are 64 bits wide,
// so nothing overflows before the result is cut to 32. Dividing by zero gives 0.
#define PIPPIN_INTEGER_FUNCTIONS(X)                                                                \
  X(add, a + b)                                                                                    \
  X(sub, a - b)                                                                                    \
  X(mul, a * b)                                                                                    \
  X(div, b == 0 ? 0 : a / b)                                                                       \
  X(floor_div, b == 0 ? 0 : (a - (a % b + b) % b) / b)                                             \
  X(mod, b == 0 ? 0 : (a % b + b) % b)                                                             \
  X(max, a < b ? b : a)                                                                            \
  X(min, b < a ? b : a)                                                                            \
  X(clip, a < b ? b : c < a ? c : a)                                                               \
  X(neg, -a)                                                                                       \
  X(abs, a < 0 ? -a : a)                                                                           \
  X(sign, a < 0 ? -1 : a > 0 ? 1 : 0)                                                              \
  X(equal, a == b ? 1 : 0)                                                                         \
  X(not_equal, a == b ? 0 : 1)                                                                     \
  X(less, a < b ? 1 : 0)                                                                           \
  X(less_equal, a <= b ? 1 : 0)                                                                    \
  X(select, a == 0 ? c : b)
// clang-format on

namespace pippin::ops {

enum class Function : uint8_t {
#define PIPPIN_ENUMERATOR(name, arity, formula) name,
  PIPPIN_FLOAT_FUNCTIONS(PIPPIN_ENUMERATOR)
#undef PIPPIN_ENUMERATOR
};

std::string_view name_of(Function function);
int arity_of(Function function);
bool takes_integers(Function function);

}  // namespace pippin::ops
