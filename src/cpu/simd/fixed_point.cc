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
  std::array<int32_t, kPiece + kLanes * 2> whole;
  for (const int i : {kPiece, kPiece + kLanes})
    hn::StoreU(hn::Zero(WordTag()), WordTag(), &whole[i]);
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

template <int Vectors>
HWY_INLINE void prefetch_ahead(const float* words) {
  PIPPIN_UNROLL for (int i = 0; i < Vectors * kLanes; i += 16)
      __builtin_prefetch(words + kPrefetchBytes / 4 + i);
}

// The products of a piece with `count` rows of codes.
template <int Bits, int Digits, int Vectors>
HWY_INLINE std::array<Vector, Vectors> piece_sums(const FixedPiece& piece, int64_t count,
                                                  const float* words) {
  constexpr int kCodes = 32 / Bits;
  // Where Highway wants them, `odd` takes half of the products.
  std::array<Words, size_t{Digits} * Vectors> even;
  PIPPIN_UNROLL for (Words& sum : even) sum = hn::Zero(WordTag());
  auto odd = even;
  _Pragma("GCC unroll 1") for (int64_t row = 0; row < count;
                               row += kCodes, words += Vectors * kLanes) {
    prefetch_ahead<Vectors>(words);
    PIPPIN_UNROLL for (int field = 0; field < kCodes / 2; ++field) {
      PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) {
        auto pairs =
            hn::ShiftRightSame(hn::BitCast(FieldTag(), load(words + j * kLanes)), field * Bits);
        if (field + 1 < kCodes / 2) pairs = hn::And(pairs, hn::Set(FieldTag(), (1 << Bits) - 1));
        PIPPIN_UNROLL for (int digit = 0; digit < Digits; ++digit) {
          const Words x = hn::Set(WordTag(), piece.digits[digit][row + field]);
          const int i = digit * Vectors + j;
          even[i] = hn::ReorderWidenMulAccumulate(WordTag(), hn::BitCast(ShortTag(), pairs),
                                                  hn::BitCast(ShortTag(), x), even[i], odd[i]);
        }
      }
    }
  }
  const auto total = [&](int i) HWY_ATTR {
    return hn::ConvertTo(Tag(), hn::RearrangeToOddPlusEven(even[i], odd[i]));
  };
  std::array<Vector, Vectors> sums;
  PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) {
    sums[j] = total(j);
    if constexpr (Digits == 2) sums[j] = hn::MulAdd(total(Vectors + j), splat(1 / kBase), sums[j]);
  }
  return sums;
}

template <int Bits, int Digits, int Vectors = kMaxVectors>
void multiply_codes(std::span<const CodedPanel> panels, const FixedPiece* piece, RowSums* totals) {
  constexpr int64_t kStride = int64_t{Vectors} * kLanes;
  if constexpr (Vectors > 1) {
    if (panels[0].stride < kStride)
      return multiply_codes<Bits, Digits, Vectors - 1>(panels, piece, totals);
  }
  for (size_t i = 0; i < panels.size(); ++i) {
    PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) store(zero(), &totals[i][j * kLanes]);
  }
  const int64_t rows = panels[0].block_depth;
  const int64_t code_words = rows * Bits / 32 * kStride;
  for (int64_t top = 0, block = 0; top < panels[0].depth;
       top += rows, block += code_words + 2 * kStride) {
    for (int64_t done = 0; done < rows; done += kPiece, ++piece) {
      for (size_t i = 0; i < panels.size(); ++i) {
        const float* words = static_cast<const float*>(panels[i].codes) + block;
        const std::array<Vector, Vectors> sums = piece_sums<Bits, Digits, Vectors>(
            *piece, std::min<int64_t>(rows - done, kPiece), words + done * Bits / 32 * kStride);
        const float* scales = words + code_words;
        prefetch_ahead<2 * Vectors>(scales);
        PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) {
          float* total = &totals[i][j * kLanes];
          const Vector shifted =
              hn::MulAdd(splat(piece->sum), load(scales + kStride + j * kLanes), load(total));
          store(hn::MulAdd(sums[j] * splat(piece->unit), load(scales + j * kLanes), shifted),
                total);
        }
      }
    }
  }
}

template <int Digits>
void multiply_digits(std::span<const CodedPanel> panels, const FixedPiece* x, RowSums* sums) {
  if (panels[0].bits == 8) return multiply_codes<8, Digits>(panels, x, sums);
  panels[0].bits == 4 ? multiply_codes<4, Digits>(panels, x, sums)
                      : multiply_codes<2, Digits>(panels, x, sums);
}

}  // namespace

void to_fixed_point(const CodedPanel& panel, const float* x, int digits, FixedPiece* pieces) {
  for (int64_t top = 0; top < panel.depth; top += panel.block_depth) {
    for (int64_t done = 0; done < panel.block_depth; done += kPiece) {
      fill_piece(x + top + done, panel.block_depth - done, digits, 16 / panel.bits, *pieces++);
    }
  }
}

void multiply_fixed_row(std::span<const CodedPanel> panels, const FixedPiece* x, int digits,
                        RowSums* sums) {
  digits == 1 ? multiply_digits<1>(panels, x, sums) : multiply_digits<2>(panels, x, sums);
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
void multiply_fixed_row(std::span<const CodedPanel> panels, const FixedPiece* x, int digits,
                        RowSums* sums) {
  HWY_DYNAMIC_DISPATCH(multiply_fixed_row)(panels, x, digits, sums);
}

}  // namespace pippin::cpu::simd
#endif
