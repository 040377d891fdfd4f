#include "cpu/moments.h"

#include <cstring>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "cpu/conv.h"
#include "cpu/simd/rows.h"

namespace pippin::cpu {
namespace {

// A tally is one array of doubles for each of these, by picture and channel.
enum Figure : uint8_t { kCount, kMean, kSquares, kFigures };

}  // namespace

int64_t Moments::tally_bytes() const {
  return round_up(kFigures * pictures_ * channels_ * int64_t{sizeof(double)}, kCacheLine);
}

double Moments::cycles(const Box& box) const { return 0.25 * static_cast<double>(box.elements()); }

void Moments::start(std::byte* tally) const { std::memset(tally, 0, tally_bytes()); }

void Moments::add(const ArrayView& picture, const Box& box, std::byte* tally) const {
  const Pixels pixels(picture);
  const int64_t size = pictures_ * channels_;
  const int64_t lines = pixels.row_stride == box.size(3) * pixels.pixel_stride ? box.size(2) : 1;
  for (int64_t n = box.begin[0]; n < box.end[0]; ++n) {
    double* counts = reinterpret_cast<double*>(tally) + n * channels_ + box.begin[1];
    simd::Tally running{*counts, counts + kMean * size, counts + kSquares * size};
    for (int64_t y = box.begin[2]; y < box.end[2]; y += lines) {
      simd::add_pixels(pixels.at(n, y, box.begin[3], box.begin[1]), lines * box.size(3),
                       pixels.pixel_stride, box.size(1), running);
    }
    std::fill_n(counts, box.size(1), running.count);
  }
}

void Moments::finish(const std::byte* tallies, int64_t count, const ArrayView& result) const {
  const int64_t size = pictures_ * channels_;
  const int64_t stride = tally_bytes() / int64_t{sizeof(double)};
  for (int64_t n = 0; n < pictures_; ++n) {
    for (int64_t c = 0; c < channels_; ++c) {
      const double* first = reinterpret_cast<const double*>(tallies) + n * channels_ + c;
      const double* last = first + count * stride;
      double pixels = 0;
      double sum = 0;
      for (const double* tally = first; tally != last; tally += stride) {
        pixels += tally[kCount];
        sum += tally[kCount] * tally[kMean * size];
      }
      const double mean = sum / pixels;
      double squares = 0;
      for (const double* tally = first; tally != last; tally += stride) {
        const double distance = tally[kMean * size] - mean;
        squares += tally[kSquares * size] + tally[kCount] * distance * distance;
      }
      float* out = static_cast<float*>(result.data) + n * result.strides[0] + c * result.strides[1];
      out[0] = static_cast<float>(mean);
      out[result.strides[2]] = static_cast<float>(squares / pixels);
    }
  }
}

}  // namespace pippin::cpu
