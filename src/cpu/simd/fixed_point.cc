#include "cpu/simd/fixed_point.h"

#include <algorithm>

#include "cpu/simd/multiply.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/fixed_point.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {
namespace {

using ShortTag = hn::Repartition<int16_t, Tag>;
using FieldTag = hn::Repartition<uint16_t, Tag>;

constexpr int kPiece = FixedPiece::kSize;
constexpr int kMaxVectors = Unit{"", kLanes, kRegisters}.max_vectors();
constexpr float kLargestDigit = 32767;
constexpr float kBase = 32768;

void fill_piece(const float* x, int64_t count, int digits, int half_word, FixedPiece& piece) {
  constexpr int kVectors = kPiece / kLanes;
  std::array<Vector, kVectors> rest;
  Vector largest = splat(0x1p-100F);
  Vector poison = zero();  // NaN if an element isn't finite.
  PIPPIN_UNROLL for (int i = 0; i < kVectors; ++i) {
    rest[i] = i * kLanes < count ? load_first(x + i * kLanes, count - i * kLanes) : zero();
    largest = hn::Max(largest, hn::Abs(rest[i]));
    poison = hn::MulAdd(rest[i], zero(), poison);
  }
  largest = hn::MaxOfLanes(Tag(), largest);
  piece.unit = hn::GetLane(largest) / kLargestDigit + sum_of(poison);

  Vector factor = splat(kLargestDigit) / largest;
  std::array<int32_t, kPiece + 8> whole{};
  piece.sum = 0;
  for (int digit = 0; digit < digits; ++digit, factor = splat(kBase)) {
    Vector sum = zero();
    PIPPIN_UNROLL for (int i = 0; i < kVectors; ++i) {
      const Words nearest = hn::NearestInt(rest[i] * factor);
      hn::StoreU(nearest, WordTag(), &whole[i * kLanes]);
      sum += hn::ConvertTo(Tag(), nearest);
      rest[i] = hn::MulSub(rest[i], factor, hn::ConvertTo(Tag(), nearest));
    }
    piece.sum += sum_of(sum) * piece.unit * (digit == 0 ? 1 : 1 / kBase);
    for (int i = 0; i < kPiece; ++i) {
      piece.digits[digit][i] = static_cast<int32_t>(
          (whole[i] & 0xFFFFU) | static_cast<uint32_t>(whole[i + half_word]) << 16);
    }
  }
}

// Adds to each of `sums` the products of a piece with `count` rows of codes, which it moves past.
template <int Bits, int Digits, size_t Vectors>
HWY_INLINE void add_piece(const FixedPiece& piece, int64_t count, const uint16_t*& codes,
                          std::array<Vector, Vectors>& sums) {
  constexpr int kCodes = 32 / Bits;
  // Where Highway wants them, `odd` takes half of the products.
  std::array<std::array<Words, Vectors>, Digits> even;
  PIPPIN_UNROLL for (auto& row : even) row.fill(hn::Zero(WordTag()));
  auto odd = even;
  for (int64_t row = 0; row < count; row += kCodes, codes += 2 * Vectors * kLanes) {
    PIPPIN_UNROLL for (size_t line = 0; line < 2 * Vectors * kLanes; line += 32)
        __builtin_prefetch(codes + kPrefetchBytes / 2 + line);
    PIPPIN_UNROLL for (int field = 0; field < kCodes / 2; ++field) {
      PIPPIN_UNROLL for (size_t j = 0; j < Vectors; ++j) {
        auto pairs =
            hn::ShiftRightSame(hn::LoadU(FieldTag(), codes + 2 * j * kLanes), field * Bits);
        if (field + 1 < kCodes / 2) pairs = hn::And(pairs, hn::Set(FieldTag(), (1 << Bits) - 1));
        PIPPIN_UNROLL for (int digit = 0; digit < Digits; ++digit) {
          const Words x = hn::Set(WordTag(), piece.digits[digit][row + field]);
          even[digit][j] = hn::ReorderWidenMulAccumulate(WordTag(), hn::BitCast(ShortTag(), pairs),
                                                         hn::BitCast(ShortTag(), x), even[digit][j],
                                                         odd[digit][j]);
        }
      }
    }
  }
  PIPPIN_UNROLL for (int digit = 0; digit < Digits; ++digit) {
    const Vector unit = splat(digit == 0 ? piece.unit : piece.unit / kBase);
    PIPPIN_UNROLL for (size_t j = 0; j < Vectors; ++j) {
      const Words total = hn::RearrangeToOddPlusEven(even[digit][j], odd[digit][j]);
      sums[j] = hn::MulAdd(hn::ConvertTo(Tag(), total), unit, sums[j]);
    }
  }
}

template <int Bits, int Digits, int Vectors = kMaxVectors>
void multiply_codes(const CodedPanel& panel, const FixedPiece* piece, float* to) {
  constexpr int64_t kStride = int64_t{Vectors} * kLanes;
  if constexpr (Vectors > 1) {
    if (panel.stride < kStride) return multiply_codes<Bits, Digits, Vectors - 1>(panel, piece, to);
  }
  const auto* codes = static_cast<const uint16_t*>(panel.codes);
  const float* block = panel.parameters;
  std::array<Vector, Vectors> totals;
  totals.fill(zero());
  for (int64_t top = 0; top < panel.depth; top += panel.block_depth, block += 2 * kStride) {
    std::array<Vector, Vectors> sums;
    sums.fill(zero());
    float x_sum = 0;
    for (int64_t rest = panel.block_depth; rest > 0; rest -= kPiece, ++piece) {
      add_piece<Bits, Digits>(*piece, std::min<int64_t>(rest, kPiece), codes, sums);
      x_sum += piece->sum;
    }
    PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) {
      __builtin_prefetch(block + 16 * kStride + 2 * j * kLanes);
      totals[j] += hn::MulAdd(sums[j], load(block + j * kLanes),
                              splat(x_sum) * load(block + kStride + j * kLanes));
    }
  }
  PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) store(totals[j], to + j * kLanes);
}

template <int Digits>
void multiply_digits(const CodedPanel& panel, const FixedPiece* x, float* sums) {
  if (panel.bits == 8) return multiply_codes<8, Digits>(panel, x, sums);
  panel.bits == 4 ? multiply_codes<4, Digits>(panel, x, sums)
                  : multiply_codes<2, Digits>(panel, x, sums);
}

}  // namespace

void to_fixed_point(const CodedPanel& panel, const float* x, int digits, FixedPiece* pieces) {
  for (int64_t top = 0; top < panel.depth; top += panel.block_depth) {
    for (int64_t done = 0; done < panel.block_depth; done += kPiece) {
      fill_piece(x + top + done, panel.block_depth - done, digits, 16 / panel.bits, *pieces++);
    }
  }
}

void multiply_fixed_row(const CodedPanel& panel, const FixedPiece* x, int digits, float* sums) {
  digits == 1 ? multiply_digits<1>(panel, x, sums) : multiply_digits<2>(panel, x, sums);
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::cpu::simd {

HWY_EXPORT(to_fixed_point);
HWY_EXPORT(multiply_fixed_row);

void to_fixed_point(const CodedPanel& panel, const float* x, int digits, FixedPiece* pieces) {
  HWY_DYNAMIC_DISPATCH(to_fixed_point)(panel, x, digits, pieces);
}
void multiply_fixed_row(const CodedPanel& panel, const FixedPiece* x, int digits, float* sums) {
  HWY_DYNAMIC_DISPATCH(multiply_fixed_row)(panel, x, digits, sums);
}

}  // namespace pippin::cpu::simd
#endif
