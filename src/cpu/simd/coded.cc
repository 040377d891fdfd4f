#include "cpu/simd/coded.h"

#include <algorithm>
#include <cstdlib>

#include "base/half.h"
#include "cpu/simd/multiply.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/coded.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {
namespace {

using Form = CodedPanel::Form;

constexpr int kMaxVectors = Unit{"", kLanes, kRegisters}.max_vectors();

// Each reader gives the weights of one vector of columns, for the `kStep` rows that lie together.
struct Floats {
  static constexpr int kStep = 4;
  static constexpr int kStepBytes = kStep * 4;

  HWY_INLINE Vector read(const std::byte* step, int64_t stride, int vector, int row) const {
    return load(reinterpret_cast<const float*>(step) + row * stride + vector * kLanes);
  }
};

struct Halves {
  static constexpr int kStep = 4;
  static constexpr int kStepBytes = kStep * 2;

  HWY_INLINE Vector read(const std::byte* step, int64_t stride, int vector, int row) const {
    const std::byte* from = step + (row * stride + vector * kLanes) * 2;
#if HWY_TARGET == HWY_SSE4 || HWY_TARGET >= HWY_EMU128
    std::array<float, kLanes> lanes;
    for (int i = 0; i < kLanes; ++i)
      lanes[i] = half_to_float(reinterpret_cast<const uint16_t*>(from)[i]);
    return load(lanes.data());
#else
    const hn::Rebind<hwy::float16_t, Tag> halves;
    return hn::PromoteTo(Tag(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
#endif
  }
};

struct Pairs {
  static constexpr int kStep = 4;
  static constexpr int kStepBytes = kStep * 2;

  HWY_INLINE Vector read(const std::byte* step, int64_t stride, int vector, int row) const {
    return unpaired(Floats().read(step, stride, vector, row / 2), row % 2 == 1);
  }
};

template <int Bits>
struct Fields {
  static constexpr int kStep = 32 / Bits;
  static constexpr int kStepBytes = 4;
  static constexpr int32_t kMask = (1 << Bits) - 1;

  static HWY_INLINE Words words(const std::byte* step, int vector) {
    return hn::LoadU(WordTag(), reinterpret_cast<const int32_t*>(step) + vector * kLanes);
  }
  static HWY_INLINE Words field(Words words, int row) {
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag>(), words);
    const Words shifted = hn::BitCast(WordTag(), hn::ShiftRightSame(bits, row * Bits));
    return row == kStep - 1 ? shifted : hn::And(shifted, hn::Set(WordTag(), kMask));
  }
};

template <int Bits>
struct Linear : Fields<Bits> {
  static constexpr bool kScaled = true;

  HWY_INLINE Vector read(const std::byte* step, int64_t /*stride*/, int vector, int row) const {
    return hn::ConvertTo(Tag(), this->field(this->words(step, vector), row));
  }
};

template <int Bits>
struct Table : Fields<Bits> {
  const float* tables;

  HWY_INLINE Vector read(const std::byte* step, int64_t /*stride*/, int vector, int row) const {
    const Words index = this->field(this->words(step, vector), row);
    const auto lane = hn::IndicesFromVec(Tag(), hn::And(index, hn::Set(WordTag(), kLanes - 1)));
    const float* table = tables + vector * kMaxTableEntries;
    Vector result = hn::TableLookupLanes(load(table), lane);
    PIPPIN_UNROLL for (int first = kLanes; first < (1 << Bits); first += kLanes) {
      const auto is_here = hn::RebindMask(Tag(), index > hn::Set(WordTag(), first - 1));
      result = hn::IfThenElse(is_here, hn::TableLookupLanes(load(table + first), lane), result);
    }
    return result;
  }
};

template <class Reader>
constexpr bool kIsLinear = requires {
  Reader::kScaled;
};

template <class Action>
HWY_INLINE void with_reader(const CodedPanel& panel, const Action& action) {
  if (panel.form == Form::floats) return action(Floats());
  if (panel.form == Form::halves) return action(Halves());
  if (panel.form == Form::bfloat16) return action(Pairs());
  if (panel.form == Form::table) {
    return panel.bits == 2 ? action(Table<2>{{}, panel.tables})
                           : action(Table<4>{{}, panel.tables});
  }
  if (panel.bits == 8) return action(Linear<8>());
  panel.bits == 2 ? action(Linear<2>()) : action(Linear<4>());
}

template <class Reader>
void expand_rows(const CodedPanel panel, const Reader reader, int64_t first, int64_t count,
                 float* to) {
  const int64_t stride = panel.stride;
  const int64_t step_bytes = Reader::kStepBytes * stride;
  for (int64_t done = 0; done < count; done += Reader::kStep) {
    const auto* step =
        static_cast<const std::byte*>(panel.codes) + (first + done) / Reader::kStep * step_bytes;
    const float* block = nullptr;
    if constexpr (kIsLinear<Reader>) {
      const auto [blocks, place] = std::div(first + done, panel.block_depth);
      step += blocks * 2 * stride * int64_t{sizeof(float)};
      block = reinterpret_cast<const float*>(step + (panel.block_depth - place) / Reader::kStep *
                                                        step_bytes);
    }
    for (int vector = 0; vector * kLanes < stride; ++vector) {
      PIPPIN_UNROLL for (int row = 0; row < Reader::kStep; ++row) {
        if (done + row >= count) break;
        Vector weights = reader.read(step, stride, vector, row);
        if constexpr (kIsLinear<Reader>) {
          weights = hn::MulAdd(weights, load(block + vector * kLanes),
                               load(block + stride + vector * kLanes));
        }
        store(weights, to + (done + row) * stride + vector * kLanes);
      }
    }
  }
}

// Several sums for each vector, or every step would wait for the one before it.
template <int Vectors, class Reader>
HWY_INLINE void add_rows(const Reader& reader, const std::byte* step, const float* x, int64_t count,
                         bool first, float* totals) {
  constexpr int kSums = Vectors >= 3 ? 2 : 4;
  constexpr int64_t kStride = int64_t{Vectors} * kLanes;
  constexpr int64_t kBytes = Reader::kStepBytes * kStride;
  std::array<std::array<Vector, Vectors>, kSums> sums;
  PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) {
    PIPPIN_UNROLL for (int sum = 0; sum < kSums; ++sum) sums[sum][j] =
        sum > 0 || first ? zero() : load(totals + j * kLanes);
  }
  const auto add_row = [&](int row, int sum) HWY_ATTR {
    PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) {
      sums[sum][j] = hn::MulAdd(splat(x[row]), reader.read(step, kStride, j, row), sums[sum][j]);
    }
  };
  for (; count >= Reader::kStep; count -= Reader::kStep, x += Reader::kStep, step += kBytes) {
    PIPPIN_UNROLL for (int line = 0; line < kBytes; line += 64)
        __builtin_prefetch(step + kPrefetchBytes + line);
    PIPPIN_UNROLL for (int row = 0; row < Reader::kStep; ++row) add_row(row, row % kSums);
  }
  // A table's codes fill their words.
  if constexpr (Reader::kStepBytes > 4) {
    for (int row = 0; row < count; ++row) add_row(row, 0);
  }
  PIPPIN_UNROLL for (int j = 0; j < Vectors; ++j) {
    PIPPIN_UNROLL for (int sum = 1; sum < kSums; ++sum) sums[0][j] += sums[sum][j];
    store(sums[0][j], totals + j * kLanes);
  }
}

template <class Reader, int Vectors = kMaxVectors>
void multiply_vectors(std::span<const CodedPanel> panels, Reader reader, const float* x,
                      RowSums* sums) {
  constexpr int64_t kStride = int64_t{Vectors} * kLanes;
  constexpr int64_t kTurn = std::max(16, 4 * Reader::kStep);
  if constexpr (Vectors > 1) {
    if (panels[0].stride < kStride)
      return multiply_vectors<Reader, Vectors - 1>(panels, reader, x, sums);
  }
  const int64_t depth = panels[0].depth;
  for (int64_t top = 0; top < std::max<int64_t>(depth, 1); top += kTurn) {
    for (size_t i = 0; i < panels.size(); ++i) {
      if constexpr (requires { reader.tables; }) reader.tables = panels[i].tables;
      add_rows<Vectors>(reader,
                        static_cast<const std::byte*>(panels[i].codes) +
                            top / Reader::kStep * Reader::kStepBytes * kStride,
                        x + top, std::min(kTurn, depth - top), top == 0, sums[i].data());
    }
  }
}

}  // namespace

void expand(const CodedPanel& panel, int64_t first, int64_t count, float* to) {
  with_reader(panel, [&](auto reader) HWY_ATTR { expand_rows(panel, reader, first, count, to); });
}

void multiply_row(std::span<const CodedPanel> panels, const float* x, RowSums* sums) {
  with_reader(panels[0], [&]<class Reader>(Reader reader) HWY_ATTR {
    if constexpr (!kIsLinear<Reader>) multiply_vectors(panels, reader, x, sums);
  });
}

void dot_rows(const float* x, int64_t depth, const float* b, int64_t b_stride, int64_t count,
              float* sums) {
  constexpr int kRows = 4;
  for (int64_t top = 0; top < count; top += kRows) {
    std::array<const float*, kRows> rows;
    std::array<Vector, kRows> parts;
    PIPPIN_UNROLL for (int j = 0; j < kRows; ++j) {
      rows[j] = b + std::min(top + j, count - 1) * b_stride;
      parts[j] = zero();
    }
    for (int64_t i = 0; i < depth; i += kLanes) {
      const Vector factor = load_first(x + i, depth - i);
      PIPPIN_UNROLL for (int j = 0; j < kRows; ++j) {
        parts[j] = hn::MulAdd(factor, load_first(rows[j] + i, depth - i), parts[j]);
      }
    }
    PIPPIN_UNROLL for (int j = kRows - 1; j >= 0; --j) {
      sums[std::min(top + j, count - 1)] = sum_of(parts[j]);
    }
  }
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::cpu::simd {

HWY_EXPORT(expand);
HWY_EXPORT(dot_rows);
HWY_EXPORT(multiply_row);

void expand(const CodedPanel& panel, int64_t first, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(expand)(panel, first, count, to);
}
void dot_rows(const float* x, int64_t depth, const float* b, int64_t b_stride, int64_t count,
              float* sums) {
  HWY_DYNAMIC_DISPATCH(dot_rows)(x, depth, b, b_stride, count, sums);
}
void multiply_row(std::span<const CodedPanel> panels, const float* x, RowSums* sums) {
  HWY_DYNAMIC_DISPATCH(multiply_row)(panels, x, sums);
}

}  // namespace pippin::cpu::simd
#endif
