#pragma once

#include <string>
#include <vector>

#include "pippin/description.h"
#include "pippin/feature.h"
#include "pippin/options.h"

namespace pippin {

enum class Fault : uint8_t {
  mismatch,          ///< A device's result is not the reference's.
  nan,               ///< A NaN is born here, and reaches an output.
  infinity,          ///< Likewise an infinity.
  unwritten,         ///< A custom layer left some of its output as it was.
  out_of_bounds,     ///< It wrote outside its output.
  input_changed,     ///< It wrote to an input.
  not_pointwise,     ///< It claims to be pointwise, and is not.
  halo_too_small,    ///< It reads further than its halo.
  unsteady,          ///< The result changes from run to run.
  stale_read,        ///< The result depends on what the buffers held before.
  float16_overflow,  ///< In true float16, a value here passes 65504.
  float16_accuracy,  ///< In true float16, the result here is far from right.
  failure,           ///< The layer's code doesn't compile, or raised an error.
  unexpected,        ///< An output is not the one that the caller expected.
};

/// As in "not_pointwise".
PIPPIN_API std::string_view to_string(Fault fault);

struct Finding {
  Fault fault = Fault::mismatch;
  std::string layer;   ///< The model's own name for it.
  std::string device;  ///< "cpu", or a GPU's id.
  Shape index;         ///< Of the first bad element.
  double actual = 0;
  double expected = 0;
  int64_t count = 0;    ///< How many elements are bad.
  std::string message;  ///< All of the above in words, with the likely cause.
};

/// An output beside the caller's own reference.
struct Comparison {
  std::string output;
  double largest_error = 0;
  double psnr = 0;  ///< In dB, against 255 for a picture and else the largest expected magnitude.
};

struct PIPPIN_API Report {
  std::vector<Finding> findings;
  std::vector<Comparison> comparisons;
  std::vector<std::string> devices;  ///< Those that were tried.
  std::vector<std::string> notes;    ///< What is harmless, and what could not be tried.

  bool ok() const { return findings.empty(); }
  std::string to_string() const;
  std::string to_json() const;
};

struct CheckOptions {
  Features expected;  ///< The caller's own reference for some outputs.
  /// The error allowed against `expected`, as a share of its largest magnitude. Default: 0.001,
  /// 0.02 where float16 is involved, and two levels for a picture.
  std::optional<double> tolerance;
  Shapes shapes;  ///< Of inputs that are seeded.
  uint64_t seed = 0;
};

/// Runs a model step by step on each usable device beside the reference loops, and names each layer
/// that goes wrong. Inputs that are left out are seeded. It also takes a model that `load` refuses
/// for a custom layer's GPU code.
PIPPIN_API Report check(const std::string& path, const Options& options = {},
                        const Features& inputs = {}, const CheckOptions& extras = {});

/// `given`, and seeded values for the required inputs that it lacks: pixels, floats from 0 to 1,
/// and integers that are 0 or 1.
PIPPIN_API Features with_seeded_inputs(const ModelDescription& model, Features given = {},
                                       const Shapes& shapes = {}, uint64_t seed = 0);

}  // namespace pippin
