#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "pippin/custom.h"

namespace pippin {

enum class ComputeUnits : uint8_t { automatic, cpu, gpu };

/// `full` never computes in less than the model declares; `fast` may.
enum class Precision : uint8_t { full, fast };

/// As a `memory_budget`: the smallest that the model can run in.
inline constexpr int64_t kSmallestBudget = -1;

struct Options {
  ComputeUnits compute_units = ComputeUnits::automatic;
  Precision precision = Precision::full;
  std::optional<int64_t> memory_budget;  ///< Bytes. Default: what is free to this process.
  std::optional<int> threads;            ///< Default: the cores this process may use.
  CustomLayers custom_layers;
  /// The GPU to use, as `devices()` names it: "cuda:0", "opencl:1". Default: the variable
  /// PIPPIN_GPU, else the first usable GPU.
  std::string gpu;
  /// Layers that run on a given device whatever `compute_units` says, by name or else by kind.
  std::map<std::string, ComputeUnits, std::less<>> pins;
  std::string function_name;  ///< Of a multifunction model. Default: the one that it names.
};

}  // namespace pippin
