#include "cpu/simd/functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/functions.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {
namespace {

#undef PIPPIN_FLOAT_LOOP
#define PIPPIN_FLOAT_LOOP(name, arity, formula)                                        \
  void floats_##name(const float* as, const float* bs, const float* cs, float* result, \
                     int64_t count) {                                                  \
    for_each_vector(count, [=](int64_t i) PIPPIN_INLINED {                             \
      [[maybe_unused]] const Floats a = load(as + i);                                  \
      [[maybe_unused]] const Floats b = (arity) > 1 ? load(bs + i) : zero();           \
      [[maybe_unused]] const Floats c = (arity) > 2 ? load(cs + i) : zero();           \
      store(Floats(formula).v, result + i);                                            \
    });                                                                                \
  }
PIPPIN_FLOAT_FUNCTIONS(PIPPIN_FLOAT_LOOP)

#undef PIPPIN_INTEGER_LOOP
#define PIPPIN_INTEGER_LOOP(name, formula)                                      \
  void integers_##name(const int32_t* as, const int32_t* bs, const int32_t* cs, \
                       int32_t* HWY_RESTRICT result, int64_t count) {           \
    for (int64_t i = 0; i < count; ++i) {                                       \
      [[maybe_unused]] const int64_t a = as[i];                                 \
      [[maybe_unused]] const int64_t b = bs[i];                                 \
      [[maybe_unused]] const int64_t c = cs[i];                                 \
      result[i] = static_cast<int32_t>(formula);                                \
    }                                                                           \
  }
PIPPIN_INTEGER_FUNCTIONS(PIPPIN_INTEGER_LOOP)

}  // namespace

ArrayFunction<float> on_floats(ops::Function function) {
  switch (function) {
#define PIPPIN_CASE(name, arity, formula) \
  case ops::Function::name:               \
    return floats_##name;
    PIPPIN_FLOAT_FUNCTIONS(PIPPIN_CASE)
#undef PIPPIN_CASE
  }
  return nullptr;
}

ArrayFunction<int32_t> on_integers(ops::Function function) {
  switch (function) {
#define PIPPIN_CASE(name, formula) \
  case ops::Function::name:        \
    return integers_##name;
    PIPPIN_INTEGER_FUNCTIONS(PIPPIN_CASE)
#undef PIPPIN_CASE
    default:
      return nullptr;
  }
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::cpu::simd {

HWY_EXPORT(on_floats);
HWY_EXPORT(on_integers);

ArrayFunction<float> on_floats(ops::Function function) {
  return HWY_DYNAMIC_DISPATCH(on_floats)(function);
}
ArrayFunction<int32_t> on_integers(ops::Function function) {
  return HWY_DYNAMIC_DISPATCH(on_integers)(function);
}

}  // namespace pippin::cpu::simd
#endif
