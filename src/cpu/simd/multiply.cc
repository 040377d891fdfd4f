#include "cpu/simd/multiply.h"

#include <sys/auxv.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/multiply.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr Unit kUnit{"", kLanes, kRegisters};
constexpr int kMaxColumns = kUnit.max_vectors() * kLanes;
constexpr int kMaxRows = kUnit.tile_rows(1);

// sum + a * b. For pairs it adds both products, by an instruction that Highway lacks.
template <bool Pairs>
HWY_INLINE Vector add_product(Vector a, Vector b, Vector sum) {
  if constexpr (!Pairs) return hn::MulAdd(a, b, sum);
#if HWY_TARGET == HWY_AVX3
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_NEON
  asm(".arch_extension bf16\n\tbfdot %0.4s, %1.8h, %2.8h" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
#else
  for (const bool second : {false, true})
    sum = hn::MulAdd(unpaired(a, second), unpaired(b, second), sum);
#endif
  return sum;
}

// Tiles of one height, one below the other.
struct Stack {
  const float* a;
  const float* b;
  float* c;
  const float* addend;
  int64_t tiles;
  const char* upcoming;
  int64_t upcoming_step;  // Bytes per step of the depth.
};

template <int Rows, int Vectors>
using Sums = std::array<std::array<Vector, Vectors>, Rows>;

template <int Rows, int Vectors>
HWY_INLINE void finish_tile(const Product& p, const float* addend, Sums<Rows, Vectors>& sums) {
  if (addend != nullptr) {
    PIPPIN_UNROLL for (int i = 0; i < Rows; ++i) {
      PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) {
        sums[i][j] += load(addend + i * p.addend_stride + j * kLanes);
      }
    }
  }
  if (p.activation.is_identity()) return;
  const ops::Activation activation = p.activation;
  PIPPIN_UNROLL for (int i = 0; i < Rows; ++i) activate(sums[i], activation);
}

template <bool Pairs, int Rows, int Vectors>
HWY_NOINLINE void multiply_tiles(const Product& p, Stack& stack) {
  const int64_t a_stride = p.a_stride;
  const int64_t b_stride = p.b_stride;
  const int64_t upcoming_step = stack.upcoming_step;
  const char* upcoming = stack.upcoming;
  const bool plain = stack.addend == nullptr && p.activation.is_identity();
  for (int64_t tile = 0; tile < stack.tiles; ++tile) {
    Sums<Rows, Vectors> sums;
    PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) {
      const Vector bias = p.bias != nullptr ? load(p.bias + j * kLanes) : zero();
      PIPPIN_UNROLL for (int i = 0; i < Rows; ++i) sums[i][j] = bias;
    }

    const float* a = stack.a;
    const float* b = stack.b;
    _Pragma("GCC unroll 2") for (const float* end = a + p.depth; a != end; ++a, b += b_stride) {
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += upcoming_step;
      std::array<Vector, Vectors> row;
      PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) row[j] = load(b + j * kLanes);
      PIPPIN_UNROLL for (int i = 0; i < Rows; ++i) {
        const Vector factor = splat(a[i * a_stride]);
        PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) {
          sums[i][j] = add_product<Pairs>(factor, row[j], sums[i][j]);
        }
      }
    }

    if (!plain) finish_tile<Rows, Vectors>(p, stack.addend, sums);
    float* c = stack.c;
    const int64_t c_stride = p.c_stride;
    PIPPIN_UNROLL for (int i = 0; i < Rows; ++i, c += c_stride) {
      PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) store(sums[i][j], c + j * kLanes);
    }
    stack.a += Rows * a_stride;
    stack.c = c;
    if (stack.addend != nullptr) stack.addend += Rows * p.addend_stride;
  }
  stack.upcoming = upcoming;
}

using TileFunction = void (*)(const Product&, Stack&);

template <bool Pairs, int Vectors = kUnit.max_vectors(), int Rows = kUnit.tile_rows(Vectors)>
TileFunction tile_function(int64_t vectors, int64_t rows) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return tile_function<Pairs, Vectors - 1>(vectors, rows);
  }
  if constexpr (Rows > 1) {
    if (rows < Rows) return tile_function<Pairs, Vectors, Rows - 1>(vectors, rows);
  }
  return multiply_tiles<Pairs, Rows, Vectors>;
}

// Rows are shared out evenly, since a last tile of one or two rows would wait on its own sums.
void multiply_whole_vectors(const Product& p, int64_t vectors) {
  const int64_t max_rows = kUnit.tile_rows(static_cast<int>(vectors));
  const int64_t tiles = (p.rows + max_rows - 1) / max_rows;
  const int64_t short_rows = p.rows / tiles;
  const int64_t tall_tiles = p.rows - short_rows * tiles;
  const auto of_height = [&](int64_t rows) {
    return p.pairs ? tile_function<true>(vectors, rows) : tile_function<false>(vectors, rows);
  };
  const TileFunction tall = of_height(short_rows + 1);
  const TileFunction low = of_height(short_rows);
  const int64_t step = (p.upcoming_row_bytes + tiles - 1) / tiles;
  const auto* upcoming = static_cast<const char*>(p.upcoming != nullptr ? p.upcoming : p.b);

  for (int64_t i = 0; i < p.batch; ++i) {
    Stack stack{p.a + i * p.a_step,
                p.b + i * p.b_step,
                p.c + i * p.c_step,
                p.addend,
                tall_tiles,
                upcoming + i * p.b_step * int64_t{sizeof(float)},
                step};
    if (tall_tiles > 0) tall(p, stack);
    stack.tiles = tiles - tall_tiles;
    low(p, stack);
  }
}

void copy_rows(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  for (int64_t i = 0; i < rows; ++i, from += from_stride, to += to_stride) {
    for (int64_t j = 0; j < columns; j += kLanes) {
      store_first(load_first(from + j, columns - j), to + j, columns - j);
    }
  }
}

}  // namespace

Unit unit() { return {hwy::TargetName(HWY_TARGET), kLanes, kRegisters}; }

bool multiplies_pairs() {
  bool possible = true;
  bool faster = false;
#if HWY_TARGET == HWY_AVX3
  possible = __builtin_cpu_supports("avx512bf16");
  faster = __builtin_cpu_is("amd");  // Intel's instruction does no more than two multiply-adds.
#elif HWY_TARGET == HWY_NEON
  possible = faster = (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
#endif
  const char* order = std::getenv("PIPPIN_BFLOAT16");
  return possible && (order == nullptr ? faster : std::string_view(order) == "1");
}

void finish_row(const Product& p, int64_t first, int64_t last, const float* sums) {
  for (int64_t i = first; i < last; i += kLanes, sums += kLanes) {
    std::array<Vector, 1> sum{load(sums)};
    if (p.bias != nullptr) sum[0] += load_first(p.bias + i, last - i);
    if (p.addend != nullptr) sum[0] += load_first(p.addend + i, last - i);
    activate(sum, p.activation);
    store_first(sum[0], p.c + i, last - i);
  }
}

void multiply(const Product& p) {
  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  if (vectors * kLanes == p.columns) return multiply_whole_vectors(p, vectors);

  // A last vector that is not full must not reach c, so these rows go through a buffer.
  constexpr int64_t kBufferRows = 4 * kMaxRows;
  alignas(Vector) std::array<float, kBufferRows * kMaxColumns> buffer;
  Product part = p;
  part.batch = 1;
  part.c = buffer.data();
  std::array<float, kMaxColumns> bias{};
  if (p.bias != nullptr) std::copy_n(p.bias, p.columns, bias.begin());
  part.bias = bias.data();
  part.c_stride = part.addend_stride = kMaxColumns;
  part.addend = p.addend != nullptr ? buffer.data() : nullptr;
  for (int64_t i = 0; i < p.batch; ++i) {
    for (int64_t first = 0; first < p.rows; first += kBufferRows) {
      part.rows = std::min(kBufferRows, p.rows - first);
      part.a = p.a + i * p.a_step + first * p.a_stride;
      part.b = p.b + i * p.b_step;
      if (p.addend != nullptr) {
        std::fill_n(buffer.data(), part.rows * kMaxColumns, 0.0F);
        copy_rows(p.addend + first * p.addend_stride, p.addend_stride, buffer.data(), kMaxColumns,
                  part.rows, p.columns);
      }
      multiply_whole_vectors(part, vectors);
      copy_rows(buffer.data(), kMaxColumns, p.c + i * p.c_step + first * p.c_stride, p.c_stride,
                part.rows, p.columns);
    }
  }
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::cpu::simd {

HWY_EXPORT(unit);
HWY_EXPORT(multiplies_pairs);
HWY_EXPORT(multiply);
HWY_EXPORT(finish_row);

Unit unit() { return HWY_DYNAMIC_DISPATCH(unit)(); }
bool multiplies_pairs() { return HWY_DYNAMIC_DISPATCH(multiplies_pairs)(); }
void finish_row(const Product& product, int64_t first, int64_t last, const float* sums) {
  HWY_DYNAMIC_DISPATCH(finish_row)(product, first, last, sums);
}
void multiply(const Product& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }

}  // namespace pippin::cpu::simd
#endif
