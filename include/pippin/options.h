#pragma once

#include <cstdint>
#include <optional>
#include <string>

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
  std::string function_name;  ///< Of a multifunction model. Default: the one that it names.
};

}  // namespace pippin
