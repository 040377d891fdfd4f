#pragma once

#include <cstdint>

#include "ops/activation.h"

namespace pippin::cpu::simd {

/// The vector unit that the routines of this folder run on.
struct Unit {
  const char* name;
  int lanes;
  int registers;

  /// The widest panel of the multiply tile, in vectors.
  constexpr int max_vectors() const { return registers >= 32 ? 4 : 3; }
  /// The most rows of a tile this many vectors wide. More than 12 would run out of pointers.
  constexpr int tile_rows(int vectors) const {
    const int fitting = (registers - vectors - 1) / vectors;
    const int limit = registers >= 32 ? (vectors >= 3 ? 24 / vectors : 12) : 8;
    return fitting < limit ? fitting : limit;
  }
};

Unit unit();

/// Whether products of bfloat16 pairs are to be used where the precision allows: on processors that
/// are faster with them, or as `PIPPIN_BFLOAT16` says.
bool multiplies_pairs();

/// c = activation(a @ b + bias + addend) for one panel of b. Strides are between rows.
struct Product {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;  ///< At most `max_vectors()`. b is read in whole vectors.

  const float* a = nullptr;
  int64_t a_stride = 0;
  const float* b = nullptr;
  int64_t b_stride = 0;
  float* c = nullptr;
  int64_t c_stride = 0;

  const float* bias = nullptr;
  const float* addend = nullptr;  ///< May be c itself.
  int64_t addend_stride = 0;
  ops::Activation activation;
  /// The elements of a and b are pairs, as in bfloat16.h, and `depth` counts those.
  bool pairs = false;

  /// The panel that the next call reads; it is fetched into cache meanwhile.
  const void* upcoming = nullptr;
  int64_t upcoming_row_bytes = 0;

  /// The product is repeated with a, b, c and `upcoming` this many elements further each time.
  int64_t batch = 1;
  int64_t a_step = 0;
  int64_t b_step = 0;
  int64_t c_step = 0;
};

void multiply(const Product& product);

/// Makes columns [first, last) of c's one row from their sums, which it reads in whole vectors.
void finish_row(const Product& product, int64_t first, int64_t last, const float* sums);

}  // namespace pippin::cpu::simd
