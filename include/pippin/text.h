#pragma once

#include <string>
#include <string_view>

#include "pippin/description.h"
#include "pippin/options.h"

namespace pippin {

// The parsers ignore letter case and throw `InputError` saying what they take.

/// Bytes from "96MB", "1.5 GiB" or "4096"; "min" gives `kSmallestBudget`. MB is 10^6, MiB 2^20.
PIPPIN_API int64_t parse_memory_budget(std::string_view text);
/// From "auto", "cpu" or "gpu".
PIPPIN_API ComputeUnits parse_compute_units(std::string_view text);
/// From "full" or "fast".
PIPPIN_API Precision parse_precision(std::string_view text);

/// As in "96.0 MB".
PIPPIN_API std::string format_bytes(int64_t bytes);

/// As in "12.3 ms".
PIPPIN_API std::string format_seconds(double seconds);

/// What a feature holds, as in "float32 array (1, 3, 16..64)" or "RGB picture 480x640".
PIPPIN_API std::string describe(const FeatureDescription& feature);

/// Text from a model made safe for a terminal: control characters and broken UTF-8 are escaped.
PIPPIN_API std::string printable(std::string_view text);

/// The library's version, as in "0.1.0".
PIPPIN_API std::string_view version();

}  // namespace pippin
