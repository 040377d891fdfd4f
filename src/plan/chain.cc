#include "plan/chain.h"

#include <cmath>
#include <map>
#include <set>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/hash.h"
#include "plan/sweep.h"

namespace pippin::plan {
namespace {

class ChainBuilder {
 public:
  ChainBuilder(const Dataflow& flow, const std::vector<bool>& stored)
      : flow_(flow), stored_(stored) {}

  std::optional<Chain> build(int id) && {
    const Job& job = flow_.jobs[id];
    const int output = job.outputs.front();
    const Tensor& tensor = flow_.tensors[output];
    const int made = add(job);
    if (job.moments != kNone) {
      chain_.moments = made;
      chain_.writes.push_back(job.moments);
    }
    if (stored_[output] && tensor.narrowing != kNone) {
      link_of_[output] = made;
      add(flow_.jobs[tensor.narrowing]);
    }
    if (entered_ > kMaxLinks) return std::nullopt;

    Link& last = chain_.links.back();
    last.windowed = !stored_[output];
    if (stored_[output]) {
      chain_.writes.insert(chain_.writes.end(), last.job->outputs.begin(), last.job->outputs.end());
    }
    std::ranges::sort(chain_.reads);
    chain_.reads.erase(std::unique(chain_.reads.begin(), chain_.reads.end()), chain_.reads.end());
    return std::move(chain_);
  }

 private:
  int add(const Job& job) {
    if (++entered_ > kMaxLinks) return kNone;
    Link link{.job = &job, .output = &flow_.tensors[job.outputs.front()]};
    for (const Access& input : job.inputs) link.sources.push_back(source_of(input.tensor()));
    source_of(job.packed);
    const auto index = static_cast<int>(chain_.links.size());
    for (int input = 0; input < std::ssize(link.sources); ++input) {
      if (link.sources[input] != kNone)
        chain_.links[link.sources[input]].readers.push_back({index, input});
    }
    chain_.links.push_back(std::move(link));
    return index;
  }

  int source_of(int id) {
    if (id == kNone) return kNone;
    if (const auto known = link_of_.find(id); known != link_of_.end()) return known->second;
    const Tensor& tensor = flow_.tensors[id];
    if (stored_[id] && tensor.widening == kNone) {
      if (tensor.home != Tensor::Home::weights) chain_.reads.push_back(id);
      return kNone;
    }
    const int link = add(flow_.jobs[stored_[id] ? tensor.widening : tensor.producer]);
    link_of_[id] = link;
    return link;
  }

  const Dataflow& flow_;
  const std::vector<bool>& stored_;
  Chain chain_;
  std::map<int, int> link_of_;
  int entered_ = 0;
};

// The axis of an input on which its region moves when a box moves along the reader's axis.
int moving_axis(const Link& reader, int input) {
  const Box whole = Box::whole(reader.output->shape);
  const Access& access = reader.job->inputs[input];
  const Box all = reader.job->region(input, whole);
  if (whole.rank() == 0 || all.empty()) return kNone;
  const int64_t size = whole.end[reader.axis];
  for (const int64_t row : {size / 2, int64_t{0}, size - 1}) {
    const Box part = reader.job->region(input, whole.with(reader.axis, row, row + 1));
    if (part.empty()) continue;
    const Box narrow = access.tensor_box(part);
    const Box wide = access.tensor_box(all);
    for (int axis = 0; axis < wide.rank(); ++axis) {
      if (narrow.size(axis) < wide.size(axis)) return axis;
    }
  }
  return kNone;
}

// Tiles with the same signature take the same walk along every link's axis.
uint64_t signature_of(const Chain& chain, const Sweep& sweep) {
  uint64_t hash = 0;
  for (int index = 0; index < std::ssize(chain.links); ++index) {
    const Link& link = chain.links[index];
    for (const auto [reader, input] : link.readers) {
      const Sweep::Place& place = sweep.place(reader);
      const std::optional<Box> part =
          place.needed ? sweep.need(chain.links[reader], input, place.total) : std::nullopt;
      hash = part ? hash_of(hash, part->begin[link.axis], part->end[link.axis]) : hash_of(hash, -1);
    }
  }
  const Box& tile = sweep.place(static_cast<int>(chain.links.size()) - 1).total;
  return hash_of(hash, tile.begin[chain.last().axis], tile.end[chain.last().axis]);
}

}  // namespace

int64_t Chain::tiles() const {
  int64_t count = 1;
  for (int axis = 0; axis < shape().rank(); ++axis)
    count *= ceil_div(shape()[axis], tiling.tile[axis]);
  return count;
}

Box Chain::tile(int64_t index) const {
  Box box = Box::whole(shape());
  for (int place = box.rank() - 1; place >= 0; --place) {
    const auto axis = static_cast<int>(last().output->order[place]);
    const int64_t size = tiling.tile[axis];
    if (size >= box.end[axis]) continue;
    const int64_t count = ceil_div(box.end[axis], size);
    box.begin[axis] = index % count * size;
    box.end[axis] = std::min(box.begin[axis] + size, box.end[axis]);
    index /= count;
  }
  return box;
}

std::optional<Chain> make_chain(const Dataflow& flow, int job, const std::vector<bool>& stored) {
  return ChainBuilder(flow, stored).build(job);
}

void set_axes(Chain& chain, int axis) {
  chain.links.back().axis = axis;
  for (auto link = chain.links.rbegin() + 1; link != chain.links.rend(); ++link) {
    link->axis = kNone;
    for (const auto [reader, input] : link->readers) {
      if (link->axis == kNone && chain.links[reader].moves)
        link->axis = moving_axis(chain.links[reader], input);
    }
    link->moves = link->axis != kNone;
    if (!link->moves) link->axis = 0;
  }
}

void set_chunks(Chain& chain, int64_t band) {
  chain.links.back().chunk = band;
  for (auto link = chain.links.rbegin() + 1; link != chain.links.rend(); ++link) {
    const int64_t size = link->output->shape[link->axis];
    int64_t rows = link->moves ? 1 : size;
    for (const Link::Reader& use : link->readers) {
      const Link& reader = chain.links[use.link];
      if (reader.output->shape.rank() == 0) continue;
      // Halos aside, sizes differ by strides: rounding the ratio keeps a chunk from outgrowing a
      // grain.
      const double ratio =
          static_cast<double>(size) / static_cast<double>(reader.output->shape[reader.axis]);
      const double stride = ratio >= 1 ? std::round(ratio) : 1 / std::round(1 / ratio);
      rows = std::max<int64_t>(rows, std::llround(stride * static_cast<double>(reader.chunk)));
    }
    link->chunk = round_up(std::min(rows, size), link->traits().grain[link->axis]);
  }
}

void size_windows(Chain& chain) {
  std::vector<Sweep::Place> places(chain.links.size());
  std::vector<Shape> calls;
  for (Link& link : chain.links) {
    link.window = Shape::filled(link.output->shape.rank(), 1);
    calls.push_back(link.window);
  }
  std::set<uint64_t> walked;
  const int last = static_cast<int>(chain.links.size()) - 1;
  for (int64_t tile = 0, tiles = last > 0 ? chain.tiles() : 1; tile < tiles; ++tile) {
    Sweep sweep(chain, chain.tile(tile), places);
    for (int index = 0; index <= last; ++index) {
      Link& link = chain.links[index];
      for (int axis = 0; places[index].needed && axis < link.window.rank(); ++axis) {
        const int64_t size = places[index].total.size(axis);
        calls[index][axis] =
            std::max(calls[index][axis], axis == link.axis ? std::min(size, link.chunk) : size);
        link.window[axis] = std::max(link.window[axis], calls[index][axis]);
      }
    }
    for (const int source : chain.last().sources) {
      if (source == kNone || !places[source].needed) continue;
      chain.tiles_share_nothing &= places[source].total.elements() == places[last].total.elements();
    }
    if (last == 0 || !walked.insert(signature_of(chain, sweep)).second) continue;
    sweep.run([&](int index, const Box& box) {
      Link& link = chain.links[index];
      if (!link.windowed) return;
      link.window[link.axis] =
          std::max(link.window[link.axis], box.end[link.axis] - sweep.first_needed(index));
    });
  }

  int64_t bytes = 0;
  int64_t scratch = 0;
  for (int index = 0; index <= last; ++index) {
    Link& link = chain.links[index];
    scratch = std::max(scratch, link.job->kernel->scratch_bytes(Box::whole(calls[index])));
    if (!link.windowed) continue;
    link.window_strides = strides_in(link.output->order, link.window);
    link.window_offset = bytes;
    bytes += round_up(link.window.elements() * graph::kHeldBytes, kCacheLine);
  }
  chain.scratch_offset = bytes;
  chain.workspace_bytes = bytes + round_up(scratch, kCacheLine);
  chain.sized = true;
}

Lead lead_over(const Dataflow& flow, const Chain& chain, int input) {
  using Extent = std::pair<int64_t, int64_t>;
  const auto include = [](Extent& extent, const Extent& part, DType dtype) {
    const auto size = static_cast<int64_t>(size_of(dtype));
    extent = {std::min(extent.first, part.first * size),
              std::max(extent.second, part.second * size)};
  };
  const Tensor& output = *chain.last().output;
  const Access all_output(kNone, output.shape, output.strides);
  const int64_t waves = ceil_div(chain.tiles(), chain.tiling.wave);
  std::vector<Extent> read(waves, {flow.tensors[input].bytes(), 0});
  std::vector<Extent> written(waves, {output.bytes(), 0});
  std::vector<Sweep::Place> places(chain.links.size());
  for (int64_t tile = 0; tile < chain.tiles(); ++tile) {
    const int64_t wave = tile / chain.tiling.wave;
    const Sweep sweep(chain, chain.tile(tile), places);
    include(written[wave], all_output.extent(places.back().total), output.dtype);
    for (size_t index = 0; index < places.size(); ++index) {
      const Job& job = *chain.links[index].job;
      if (job.packed == input) return {output.bytes(), flow.tensors[input].bytes()};
      for (int i = 0; places[index].needed && i < std::ssize(job.inputs); ++i) {
        if (job.inputs[i].tensor() != input) continue;
        const Box region = job.region(i, places[index].total);
        if (!region.empty())
          include(read[wave], job.inputs[i].extent(region), flow.tensors[input].dtype);
      }
    }
  }

  // A wave may write only where neither it nor a later wave reads.
  Lead lead;
  for (int64_t wave = waves - 1, lowest = INT64_MAX; wave >= 0; --wave) {
    lowest = std::min(lowest, read[wave].first);
    lead.forwards = std::max(lead.forwards, written[wave].second - lowest);
  }
  for (int64_t wave = 0, highest = 0; wave < waves; ++wave) {
    highest = std::max(highest, read[wave].second);
    lead.backwards = std::max(lead.backwards, highest - written[wave].first);
  }
  return {round_up(lead.forwards, kCacheLine), round_up(lead.backwards, kCacheLine)};
}

}  // namespace pippin::plan
