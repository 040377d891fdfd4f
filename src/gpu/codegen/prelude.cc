#include "gpu/codegen/prelude.h"

#include <fmt/format.h>

#include <vector>

namespace pippin::gpu {
namespace {

constexpr std::string_view kCuda = R"(typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
#define GLOBAL
#define LOCAL
#define CONSTANT __constant__
#define INLINE static __device__ __forceinline__
#define BARRIER() __syncthreads()
#define as_float __uint_as_float
#define as_uint __float_as_uint
#define to_integer __float2int_rz
INLINE float rough_exp(float value) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(value * 1.44269504f));
  return value;
}
INLINE float reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}
INLINE float low_half(uint word) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((ushort)word));
  return value;
}
INLINE float high_half(uint word) {
  float value;
  asm("{.reg .b16 a, b; mov.b32 {a, b}, %1; cvt.f32.f16 %0, b;}" : "=f"(value) : "r"(word));
  return value;
}
INLINE uint pack_halves(float low, float high) {
  uint word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
  asm("{.reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
      : "=r"(word) : "f"(low), "f"(high));
#endif
  return word;
}
)";

constexpr std::string_view kOpenCl = R"(#define GLOBAL __global
#define LOCAL __local
#define CONSTANT __constant
#define INLINE static inline
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define make_uint2(a, b) (uint2)(a, b)
#define make_uint4(a, b, c, d) (uint4)(a, b, c, d)
#define rough_exp exp
#define reciprocal(value) (1.0f / (value))
INLINE int to_integer(float value) {
  if (value >= 2147483648.0f) return 2147483647;
  return value == value ? (int)fmax(value, -2147483648.0f) : 0;
}
INLINE float low_half(uint word) {
  const ushort bits = (ushort)word;
  return vload_half(0, (const half*)&bits);
}
INLINE float high_half(uint word) { return low_half(word >> 16); }
INLINE uint pack_halves(float low, float high) {
  uint word;
  vstore_half2_rte((float2)(low, high), 0, (half*)&word);
  return word;
}
)";

constexpr std::string_view kCommon = R"(#define DIV(a, b) ((idx)((uidx)(a) / (b)))
#define MOD(a, b) ((idx)((uidx)(a) % (b)))
#define MIN(a, b) min((idx)(a), (idx)(b))
#define MAX(a, b) max((idx)(a), (idx)(b))
#define ABS(a) ((idx)abs((idx)(a)))
#define pick(condition, yes, no) ((condition) ? (yes) : (no))
INLINE uchar to_pixel(float value) { return (uchar)rint(fmin(fmax(value, 0.0f), 255.0f)); }
)";

// The next kernel may start its constant work as soon as this one has its inputs.
constexpr std::string_view kOverlapped = R"(#define AWAIT_INPUTS() \
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory")
)";

std::string_view formula_of(ops::Function function, bool integer) {
#define PIPPIN_INTEGER(name, formula) \
  if (integer && function == ops::Function::name) return #formula;
#define PIPPIN_FLOAT(name, arity, formula) \
  if (function == ops::Function::name) return #formula;
  PIPPIN_INTEGER_FUNCTIONS(PIPPIN_INTEGER)
  PIPPIN_FLOAT_FUNCTIONS(PIPPIN_FLOAT)
#undef PIPPIN_INTEGER
#undef PIPPIN_FLOAT
  return {};
}

}  // namespace

std::string prelude(const Target& target) {
  return fmt::format("{}{}{}", target.api == Api::cuda ? kCuda : kOpenCl, kCommon,
                     target.overlaps_launches() ? kOverlapped : "#define AWAIT_INPUTS()\n");
}

std::string definition_of(ops::Function function, bool integer) {
  std::vector<std::string> parameters(ops::arity_of(function));
  for (size_t i = 0; i < parameters.size(); ++i) {
    parameters[i] = fmt::format("{} {}", integer ? "long" : "float", "abc"[i]);
  }
  // The sigmoids divide by a sum of at least 1. The device's own reciprocal and exponential then
  // leave them within a few ulps of 1, at a third of the instructions.
  std::string formula(formula_of(function, integer));
  constexpr std::string_view kSigmoid = "/ (1.0f + exp(";
  if (const size_t at = formula.find(kSigmoid); at != std::string::npos) {
    formula.replace(at, kSigmoid.size(), "* reciprocal(1.0f + rough_exp(");
  }
  return fmt::format("INLINE {0} {0}_{1}({2}) {{ return ({0})({3}); }}", integer ? "int" : "float",
                     ops::name_of(function), fmt::join(parameters, ", "), formula);
}

}  // namespace pippin::gpu
