#pragma once

#include "plan/chain.h"

namespace pippin::plan {

/// Walks one tile of a chain: each link makes just the rows that its readers ask for next. The
/// planner's dry run and the real run take the same walk, so windows sized by one suit the other.
class Sweep {
 public:
  struct Place {
    Box total;  ///< All that the link makes for this tile.
    bool needed;
    int64_t done;  ///< Along its axis.
  };

  /// `places` has room for each link.
  Sweep(const Chain& chain, const Box& tile, std::span<Place> places);

  const Place& place(int link) const { return places_[link]; }

  /// The part of a link's output that a box of its reader needs; null if none.
  std::optional<Box> need(const Link& reader, int input, const Box& box) const {
    const Box region = reader.job->region(input, box);
    if (region.empty()) return std::nullopt;
    return reader.job->inputs[input].tensor_box(region);
  }

  /// The first row that a link has made, or will make, and that is still to be read.
  int64_t first_needed(int link) const;

  /// Calls `make(link, box)` for each piece, when all that it reads is there.
  template <class Make>
  void run(const Make& make) {
    const int last = static_cast<int>(chain_.links.size()) - 1;
    if (chain_.shape().rank() == 0) {
      for (int link = 0; link < last; ++link) finish(link, make);
      return make(last, places_[last].total);
    }
    finish(last, make);
  }

 private:
  template <class Make>
  void finish(int link, const Make& make) {
    if (places_[link].needed) advance(link, places_[link].total.end[chain_.links[link].axis], make);
  }

  template <class Make>
  void advance(int index, int64_t end, const Make& make) {
    const Link& link = chain_.links[index];
    Place& place = places_[index];
    while (place.done < end) {
      const Box box = place.total.with(link.axis, place.done, next_stop(index, end));
      for (int input = 0; input < std::ssize(link.sources); ++input) {
        const int source = link.sources[input];
        if (source == kNone) continue;
        if (const std::optional<Box> part = need(link, input, box)) {
          advance(source, part->end[chain_.links[source].axis], make);
        }
      }
      make(index, box);
      place.done = box.end[link.axis];
    }
  }

  int64_t next_stop(int index, int64_t end) const;

  const Chain& chain_;
  std::span<Place> places_;
};

}  // namespace pippin::plan
