#pragma once

#include "check/difference.h"
#include "check/subgraph.h"

namespace pippin::checking {

/// One layer of a model, as the reference loops ran it.
struct LayerRun {
  std::string name;
  Stretch nodes;
  Subgraph part;
  std::vector<Tensor> inputs;  ///< One per port of `part`.
  std::vector<Tensor> outputs;
};

/// Follows a flaw from the layer where it is born, since only one that reaches the caller does
/// harm.
class Trail {
 public:
  /// Says that `value` is flawed by what `origin` found.
  void mark(ValueId value, size_t origin) { marks_[value] = origin; }
  size_t begin(Finding finding) {
    origins_.push_back({std::move(finding)});
    return origins_.size() - 1;
  }
  /// The earliest origin among the flaws of `values`.
  std::optional<size_t> origin_of(std::span<const ValueId> values) const;
  Finding& finding(size_t origin) { return origins_[origin].finding; }
  void does_harm(size_t origin) { origins_[origin].harmful = true; }

  /// Harmful flaws become findings. The rest become one note, after the words `harmless`.
  void finish(const Graph& graph, std::string_view harmless, Report& report);

 private:
  struct Origin {
    Finding finding;
    bool harmful = false;
  };
  std::vector<Origin> origins_;
  std::map<ValueId, size_t> marks_;
};

}  // namespace pippin::checking
