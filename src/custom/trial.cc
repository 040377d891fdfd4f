#include "custom/trial.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "base/fail.h"
#include "check/difference.h"

namespace pippin::custom {
namespace {

using checking::Evidence;
using checking::Spots;
using checking::spots_where;

// A NaN that no arithmetic makes, and a number: what is unwritten keeps both.
constexpr uint32_t kPoison = 0x7FC5A5A5;
constexpr uint32_t kLitter = std::bit_cast<uint32_t>(-12345.678F);

// As shares of the largest value. A GPU's exp and sums differ from the CPU's in the last digits,
// and atomic sums also from run to run.
constexpr double kTolerance = 2e-4;
constexpr double kSteadiness = 1e-5;

std::span<uint32_t> bits_of(const Tensor& tensor) {
  return {static_cast<uint32_t*>(tensor.view().data), static_cast<size_t>(tensor.size())};
}

/// A tensor between two guard bands, all set to `fill`.
Tensor guarded(const Type& type, uint32_t fill) {
  auto block =
      std::make_shared<Tensor>(Type{type.dtype, {type.shape.elements() + 2 * kGuardElements}});
  std::ranges::fill(bits_of(*block), fill);
  return {type, bits_of(*block).data() + kGuardElements, block};
}

std::vector<int64_t> stray_writes(const Tensor& tensor, uint32_t fill) {
  std::vector<int64_t> offsets;
  for (const int64_t first : {tensor.size(), -kGuardElements}) {
    for (int64_t offset = first; offset < first + kGuardElements; ++offset) {
      if (bits_of(tensor).data()[offset] != fill) offsets.push_back(offset);
    }
  }
  return offsets;
}

/// Says how `actual` relates to `expected`, where that points to a usual mistake.
std::string likely_cause(const Tensor& actual, const Tensor& expected, const Tensor& input) {
  const double allowed = kTolerance * checking::peak_of(expected);
  const double allowed_above = kTolerance * checking::peak_of(actual);
  const auto always = [&](auto test) {
    return !spots_where(actual, [&](int64_t i) { return !test(i); });
  };
  if (spots_where(actual, [&](int64_t i) {
        return std::isnan(actual.get(i)) && !std::isnan(expected.get(i));
      })) {
    return "The GPU code gives NaN where the CPU code doesn't: look for a read past an input, an "
           "uninitialized variable, or exp() overflowing into inf / inf.";
  }
  if (input.size() == actual.size()) {
    if (always([&](int64_t i) {
          return std::abs(expected.get(i) * input.get(i) - actual.get(i)) <= allowed_above;
        })) {
      return "The two compute different functions: the GPU's result is the CPU's times the input.";
    }
    if (always([&](int64_t i) {
          return std::abs(actual.get(i) * input.get(i) - expected.get(i)) <= allowed;
        })) {
      return "The two compute different functions: the CPU's result is the GPU's times the input.";
    }
  }
  return "The two compute different functions, or index their tensors differently.";
}

class Diagnosis {
 public:
  Diagnosis(const Custom& op, const TrialRunner& run, const std::string& device,
            std::span<const Tensor> inputs)
      : op_(op),
        device_(device),
        inputs_(inputs),
        poisoned_(run(inputs, kPoison)),
        littered_(run(inputs, kLitter)),
        repeated_(run(inputs, kLitter)),
        run_(run) {}

  std::optional<Finding> first_fault(std::span<const Tensor> expected) const {
    for (const auto test : {&Diagnosis::strays, &Diagnosis::unwritten}) {
      for (size_t i = 0; i < op_.results.size(); ++i) {
        if (auto finding = (this->*test)(i)) return finding;
      }
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (auto finding = changed_input(i)) return finding;
    }
    for (size_t i = 0; i < op_.results.size(); ++i) {
      if (auto finding = unsteady(i)) return finding;
      if (auto finding = expected.empty() ? std::nullopt : disagrees(i, expected[i]))
        return finding;
    }
    return std::nullopt;
  }

 private:
  std::optional<Finding> report(Evidence evidence) const {
    if (!evidence.spots) return std::nullopt;
    evidence.what = fmt::format("the code of {} {}", op_.layer.class_name, evidence.what);
    return checking::make_finding(op_.layer.name, device_, evidence);
  }

  std::optional<Finding> strays(size_t i) const {
    const auto& offsets = std::max(littered_.stray_writes[i], poisoned_.stray_writes[i],
                                   [](auto& a, auto& b) { return a.size() < b.size(); });
    if (offsets.empty()) return std::nullopt;
    auto finding = report(
        {Fault::out_of_bounds,
         fmt::format("writes {} elements outside output {}, which has {}; the first at offset {}",
                     offsets.size(), i, littered_.outputs[i].size(), offsets.front()),
         "A loop bound or an index is off, or the shape rule gives too small a shape.",
         {std::ssize(offsets)}});
    finding->index = {offsets.front()};
    return finding;
  }

  std::optional<Finding> unwritten(size_t i) const {
    const Tensor& output = poisoned_.outputs[i];
    const auto first = bits_of(output);
    const auto second = bits_of(littered_.outputs[i]);
    // Code that adds to its output keeps the NaN too, and where it adds little, also the number.
    const auto added_to = [&](int64_t at) { return first[at] == kPoison && second[at] != kLitter; };
    if (spots_where(output, added_to)) return std::nullopt;
    return report(
        {Fault::unwritten, fmt::format("leaves output {} unwritten", i),
         device_ == "cpu" ? "A loop covers only a part of it, or the result goes to a new array: "
                            "in Python, write outputs[0][...] = result."
                          : "The launch, or a condition in the code, covers only a part of it.",
         spots_where(output,
                     [&](int64_t at) { return first[at] == kPoison && second[at] == kLitter; }),
         &output});
  }

  std::optional<Finding> changed_input(size_t i) const {
    const Tensor& after = littered_.inputs[i];
    const auto now = bits_of(after);
    const auto before = bits_of(inputs_[i]);
    return report({Fault::input_changed, fmt::format("changes input {}", i),
                   "Other layers and the caller may still need it: write only to the outputs.",
                   spots_where(after, [&](int64_t at) { return now[at] != before[at]; }), &after,
                   &inputs_[i]});
  }

  std::optional<Finding> unsteady(size_t i) const {
    const Tensor& usual = littered_.outputs[i];
    const double allowed = kSteadiness * checking::peak_of(usual);
    const auto compare = [&](Fault fault, const Tensor& actual, const Tensor& expected,
                             std::string what, std::string cause) {
      return report({fault, std::move(what), std::move(cause),
                     checking::differences(actual, expected, allowed), &actual, &expected});
    };
    const char* state = "It keeps state between calls, reads uninitialized memory, or has a race.";
    if (auto finding = compare(Fault::unsteady, repeated_.outputs[i], usual,
                               "gives another result when it runs again", state))
      return finding;
    // A first run that differs may be due to the fill, or to being the first.
    if (!checking::differences(poisoned_.outputs[i], usual, allowed)) return std::nullopt;
    if (checking::differences(run_(inputs_, kPoison).outputs[i], poisoned_.outputs[i], allowed)) {
      return compare(Fault::unsteady, usual, poisoned_.outputs[i],
                     "gives another result after its first run", state);
    }
    return compare(
        Fault::stale_read, poisoned_.outputs[i], usual,
        fmt::format("gives an output {} that depends on what the buffers held before", i),
        "It adds to an output without clearing it, or reads past the end of an input.");
  }

  std::optional<Finding> disagrees(size_t i, const Tensor& expected) const {
    const Tensor& actual = littered_.outputs[i];
    const Spots spots = checking::differences(
        actual, expected, expected.holds_integers() ? 0 : kTolerance * checking::peak_of(expected));
    if (!spots) return std::nullopt;
    return report({Fault::mismatch, fmt::format("disagrees with its CPU code on output {}", i),
                   likely_cause(actual, expected, inputs_.front()), spots, &actual, &expected});
  }

  const Custom& op_;
  const std::string& device_;
  std::span<const Tensor> inputs_;
  Trial poisoned_;
  Trial littered_;
  Trial repeated_;
  const TrialRunner& run_;
};

Tensor seeded(const Type& type, std::mt19937& random, float low, float high) {
  Tensor tensor(type);
  std::uniform_real_distribution<float> values(low, high);
  // Integers may be indices, and 0 and 1 are the likeliest to be valid ones.
  for (int64_t i = 0, size = tensor.size(); i < size; ++i)
    tensor.set(i, is_float(type.dtype) ? values(random) : static_cast<float>(random() % 2));
  return tensor;
}

}  // namespace

TrialRunner cpu_runner(const Custom& op) {
  return [&op](std::span<const Tensor> inputs, uint32_t fill) {
    Trial trial;
    for (const Tensor& input : inputs) {
      std::ranges::copy(bits_of(input),
                        bits_of(trial.inputs.emplace_back(guarded(input.type(), fill))).begin());
    }
    for (const Type& type : op.results) trial.outputs.push_back(guarded(type, fill));
    op.reference(trial.inputs, trial.outputs);
    for (const Tensor& output : trial.outputs)
      trial.stray_writes.push_back(stray_writes(output, fill));
    return trial;
  };
}

std::optional<Finding> find_fault(const Custom& op, const TrialRunner& run,
                                  const std::string& device, std::span<const Tensor> inputs,
                                  std::span<const Tensor> expected) {
  return Diagnosis(op, run, device, inputs).first_fault(expected);
}

std::optional<Finding> find_disagreement(const Custom& op, const TrialRunner& run,
                                         const std::string& device,
                                         std::span<const Type> data_inputs,
                                         std::span<const Tensor> weights) {
  std::mt19937 random(1);
  // Both signs, then positive values, which a layer with a logarithm or a root needs to show much.
  for (const float low : {-4.0F, 0.05F}) {
    std::vector<Tensor> inputs;
    for (const Type& type : data_inputs)
      inputs.push_back(seeded(type, random, low, low < 0 ? 4 : 1));
    inputs.insert(inputs.end(), weights.begin(), weights.end());
    std::optional<Finding> finding =
        find_fault(op, run, device, inputs, cpu_runner(op)(inputs, kPoison).outputs);
    if (!finding) continue;
    // The CPU code may be the one at fault.
    return find_fault(op, cpu_runner(op), "cpu", inputs, {}).value_or(*finding);
  }
  return std::nullopt;
}

void require_agreement(const Custom& op, const TrialRunner& run, const std::string& device,
                       std::span<const Type> data_inputs, std::span<const Tensor> weights) {
  if (const auto finding = find_disagreement(op, run, device, data_inputs, weights))
    throw DeviceError(finding->message);
}

}  // namespace pippin::custom
