#pragma once

#include "coreml/classic/read.h"

namespace pippin::coreml {

enum class Family : uint8_t {
  pipeline,
  wrapped_pipeline,
  linked,
  network,
  program,
  classic,
  custom,
  refused,
};

struct ModelKind {
  uint32_t field;  ///< In `Model`.
  std::string_view name;
  Family family;
  ClassicReader* read = nullptr;
  std::string_view refusal;
};

inline constexpr uint32_t kProgramField = 502;

/// Throws `UnsupportedError` if the number is unknown.
const ModelKind& model_kind(uint32_t field);

}  // namespace pippin::coreml
