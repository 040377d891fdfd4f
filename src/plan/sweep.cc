#include "plan/sweep.h"

#include "base/arithmetic.h"

namespace pippin::plan {

Sweep::Sweep(const Chain& chain, const Box& tile, std::span<Place> places)
    : chain_(chain), places_(places.first(chain.links.size())) {
  for (Place& place : places_) place.needed = false;
  places_.back().total = tile;
  places_.back().needed = true;
  for (auto index = std::ssize(places_) - 1; index >= 0; --index) {
    const Link& link = chain.links[index];
    Place& place = places_[index];
    if (!place.needed) continue;
    for (int axis = 0; axis < place.total.rank(); ++axis) {
      const int64_t align = link.traits().align[axis];
      if (align == 1) continue;
      place.total.begin[axis] = place.total.begin[axis] / align * align;
      place.total.end[axis] =
          std::min(round_up(place.total.end[axis], align), link.output->shape[axis]);
    }
    place.done = place.total.begin[link.axis];
    for (int input = 0; input < std::ssize(link.sources); ++input) {
      if (link.sources[input] == kNone) continue;
      const std::optional<Box> part = need(link, input, place.total);
      if (!part) continue;
      Place& source = places_[link.sources[input]];
      source.total = source.needed ? hull(source.total, *part) : *part;
      source.needed = true;
    }
  }
}

int64_t Sweep::first_needed(int link) const {
  const int axis = chain_.links[link].axis;
  int64_t first = places_[link].done;
  for (const auto [index, input] : chain_.links[link].readers) {
    const Link& reader = chain_.links[index];
    const Place& place = places_[index];
    if (!place.needed) continue;
    Box rest = place.total;
    if (rest.rank() > 0) rest.begin[reader.axis] = place.done;
    const std::optional<Box> part = rest.empty() ? std::nullopt : need(reader, input, rest);
    if (part) first = std::min(first, part->begin[axis]);
  }
  return first;
}

int64_t Sweep::next_stop(int index, int64_t end) const {
  const Link& link = chain_.links[index];
  const Place& place = places_[index];
  const int64_t grain = link.traits().grain[link.axis];
  const int64_t missing = round_up(end - place.done, link.traits().align[link.axis]);
  int64_t rows = std::min(round_up(missing, grain), link.chunk);
  // A short first piece makes all later ones end just where the reader needs them to.
  const bool is_first =
      place.done == place.total.begin[link.axis] && place.total.size(link.axis) > grain;
  if (is_first && end < place.total.end[link.axis] && missing % grain != 0) rows = missing % grain;
  return std::min(place.done + rows, place.total.end[link.axis]);
}

}  // namespace pippin::plan
