#include "classic/suppression.h"

#include "base/fail.h"

namespace pippin::classic {
namespace {

struct Candidate {
  int64_t index = 0;
  int64_t label = 0;
  double confidence = 0;
  const double* box = nullptr;
};

double shared_area(const double* a, const double* b) {
  double area = 1;
  for (const int axis : {0, 1}) {
    const double high = std::min(a[axis] + a[axis + 2] / 2, b[axis] + b[axis + 2] / 2);
    const double low = std::max(a[axis] - a[axis + 2] / 2, b[axis] - b[axis + 2] / 2);
    area *= std::max(high - low, 0.0);
  }
  return area;
}

bool overlap(const double* a, const double* b, double threshold) {
  const double both = shared_area(a, b);
  return both > threshold * (shared_area(a, a) + shared_area(b, b) - both);
}

/// How many boxes the outputs may hold.
SizeRange declared_count(const std::vector<FeatureDescription>& outputs) {
  for (const FeatureDescription& output : outputs) {
    if (!output.ranges.empty()) return output.ranges[0];
  }
  for (const FeatureDescription& output : outputs) {
    if (output.shape && output.shape->rank() == 2 && (*output.shape)[0] > 0) {
      return {(*output.shape)[0], (*output.shape)[0]};
    }
  }
  return {};
}

class Suppressor {
 public:
  Suppressor(const Suppression& model, const graph::Stage& stage)
      : model_(model),
        confidences_(numeric(stage.inputs, model.confidence_input, 0)),
        boxes_(numeric(stage.inputs, model.coordinates_input, 1)),
        iou_threshold_(find_feature(stage.inputs, model.iou_threshold_input)),
        confidence_threshold_(find_feature(stage.inputs, model.confidence_threshold_input)),
        kept_confidences_(numeric(stage.outputs, model.confidence_output, 0)),
        kept_boxes_(numeric(stage.outputs, model.coordinates_output, 1)),
        count_(declared_count(stage.outputs)) {
    require(stage.outputs.size() == 2 && kept_boxes_ != kept_confidences_,
            "it needs one output for confidences and one for coordinates");
    std::ranges::for_each(stage.inputs, expect_numeric);
  }

  void operator()(int64_t rows, Inputs inputs, std::span<Column> outputs) const {
    const Matrix confidences(inputs[confidences_]);
    const Matrix boxes(inputs[boxes_]);
    const int64_t count = boxes.width() / 4;
    const int64_t classes =
        count > 0 ? confidences.width() / count : confidences.array().shape.end()[-1];
    require<InputError>(
        count * 4 == boxes.width() && count * classes == confidences.width() && classes > 0,
        "non-maximum suppression takes (N, classes) and (N, 4), but got {} and {} values",
        confidences.width(), boxes.width());
    require(count_.min * classes <= kMaxWidth, "its output is past the limit of {} values",
            kMaxWidth);
    for (Column& output : outputs) output = std::vector<Feature>();
    for (int64_t row = 0; row < rows; ++row) {
      const auto threshold = [&](std::optional<size_t> input, double fallback) {
        if (!input || inputs[*input] == nullptr) return fallback;
        const Matrix given(inputs[*input]);
        require<InputError>(given.width() == 1, "a threshold must be one number");
        return given[row][0];
      };
      const auto kept = suppress(confidences[row], boxes[row], classes,
                                 threshold(confidence_threshold_, model_.confidence_threshold),
                                 threshold(iou_threshold_, model_.iou_threshold));
      append(kept, confidences[row], classes, outputs[kept_confidences_]);
      append(kept, boxes[row], 4, outputs[kept_boxes_]);
    }
  }

 private:
  static size_t numeric(const std::vector<FeatureDescription>& features, std::string_view name,
                        size_t fallback) {
    const auto index = name.empty() ? fallback : find_feature(features, name);
    require(index && *index < features.size(), "it has no feature '{}'", name);
    expect_kind(features[*index], {FeatureKind::array});
    return *index;
  }

  std::vector<Candidate> suppress(std::span<const double> confidences,
                                  std::span<const double> boxes, int64_t classes, double least,
                                  double iou) const {
    std::vector<Candidate> candidates;
    for (int64_t i = 0; i * 4 < std::ssize(boxes); ++i) {
      const auto own = confidences.subspan(i * classes, classes);
      const auto best = std::ranges::max_element(own);
      if (*best >= least) {
        candidates.push_back({i, model_.per_class ? best - own.begin() : 0, *best, &boxes[i * 4]});
      }
    }
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::confidence);
    std::vector<Candidate> kept;
    for (const Candidate& next : candidates) {
      if (std::ssize(kept) == count_.max) break;
      const auto hides = [&](const Candidate& other) {
        return other.label == next.label && overlap(other.box, next.box, iou);
      };
      if (std::ranges::none_of(kept, hides)) kept.push_back(next);
    }
    return kept;
  }

  void append(std::span<const Candidate> kept, std::span<const double> values, int64_t width,
              Column& output) const {
    const Matrix result(std::max(std::ssize(kept), count_.min), width);
    for (int64_t i = 0; i < std::ssize(kept); ++i) {
      std::ranges::copy(values.subspan(kept[i].index * width, width), result[i].begin());
    }
    std::get<std::vector<Feature>>(output).emplace_back(result.array());
  }

  Suppression model_;
  size_t confidences_;
  size_t boxes_;
  std::optional<size_t> iou_threshold_;
  std::optional<size_t> confidence_threshold_;
  size_t kept_confidences_;
  size_t kept_boxes_;
  SizeRange count_;
};

}  // namespace

Procedure non_maximum_suppression(const Suppression& model, const graph::Stage& stage) {
  return make_procedure("non-maximum suppression", 0, Suppressor(model, stage));
}

}  // namespace pippin::classic
