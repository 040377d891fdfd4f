#include "cpu/moments.h"

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "cpu/conv.h"
#include "cpu/simd/rows.h"

namespace pippin::cpu {

// Some channels of some pictures: where they begin and end, then three arrays by picture and
// channel.
class Moments::Tally {
 public:
  struct Range {
    int64_t first_picture;
    int64_t pictures;
    int64_t first_channel;
    int64_t channels;
  };

  static int64_t bytes(int64_t pictures, int64_t channels) {
    return kCacheLine + round_up(3 * pictures * channels * int64_t{sizeof(double)}, kCacheLine);
  }

  explicit Tally(std::byte* memory)
      : range(*reinterpret_cast<Range*>(memory)),
        figures_(reinterpret_cast<double*>(memory + kCacheLine)) {}

  void start(const Box& box) const {
    range = {box.begin[0], box.size(0), box.begin[1], box.size(1)};
    std::fill_n(figures_, 3 * size(), 0.0);
  }

  double* counts(int64_t picture, int64_t channel) const {
    return figures_ + (picture - range.first_picture) * range.channels + channel -
           range.first_channel;
  }
  simd::Tally at(int64_t picture, int64_t channel) const {
    double* count = counts(picture, channel);
    return {*count, count + size(), count + 2 * size()};
  }

  Range& range;

 private:
  int64_t size() const { return range.pictures * range.channels; }

  double* figures_;
};

Moments::Moments(const Shape& picture, const Shape& tile, int64_t tiles)
    : picture_(picture),
      tiles_(tiles),
      tile_bytes_(Tally::bytes(std::min(tile[0], picture[0]), std::min(tile[1], picture[1]))) {}

// The tally after the last tile's is for the whole picture.
int64_t Moments::bytes() const {
  return tiles_ * tile_bytes_ + Tally::bytes(picture_[0], picture_[1]);
}

Moments::Tally Moments::tally(std::byte* memory, int64_t tile) const {
  return Tally(memory + tile * tile_bytes_);
}

double Moments::cycles(const Box& tile) const {
  return static_cast<double>(tile.size(0) * tile.size(1)) *
         (12 + 0.25 * static_cast<double>(tile.size(2) * tile.size(3)));
}

void Moments::start(std::byte* memory, int64_t tile, const Box& box) const {
  tally(memory, tile).start(box);
}

void Moments::add(std::byte* memory, int64_t tile, const ArrayView& picture, const Box& box) const {
  const Tally own = tally(memory, tile);
  const Pixels pixels(picture);
  const int64_t lines = pixels.row_stride == box.size(3) * pixels.pixel_stride ? box.size(2) : 1;
  for (int64_t n = box.begin[0]; n < box.end[0]; ++n) {
    simd::Tally running = own.at(n, box.begin[1]);
    for (int64_t y = box.begin[2]; y < box.end[2]; y += lines) {
      simd::add_pixels(pixels.at(n, y, box.begin[3], box.begin[1]), lines * box.size(3),
                       pixels.pixel_stride, box.size(1), running);
    }
    std::fill_n(own.counts(n, box.begin[1]), box.size(1), running.count);
  }
}

void Moments::finish(std::byte* memory, const ArrayView& result) const {
  const Tally total = tally(memory, tiles_);
  total.start(Box::whole(picture_));
  for (int64_t tile = 0; tile < tiles_; ++tile) {
    const Tally part = tally(memory, tile);
    const auto [first_picture, pictures, channel, channels] = part.range;
    for (int64_t n = first_picture; n < first_picture + pictures; ++n) {
      simd::Tally running = total.at(n, channel);
      simd::add_tally(part.at(n, channel), channels, running);
      std::fill_n(total.counts(n, channel), channels, running.count);
    }
  }
  for (int64_t n = 0; n < picture_[0]; ++n) {
    const simd::Tally all = total.at(n, 0);
    const double share = 1 / all.count;
    for (int64_t c = 0; c < picture_[1]; ++c) {
      float* out = static_cast<float*>(result.data) + n * result.strides[0] + c * result.strides[1];
      out[0] = static_cast<float>(all.means[c]);
      out[result.strides[2]] = static_cast<float>(all.squares[c] * share);
    }
  }
}

}  // namespace pippin::cpu
