#include "pippin/dtype.h"

#include <array>

namespace pippin {
namespace {

struct Facts {
  std::string_view name;
  size_t size;
};

constexpr std::array<Facts, 10> kFacts{{{"float16", 2},
                                        {"float32", 4},
                                        {"float64", 8},
                                        {"int8", 1},
                                        {"uint8", 1},
                                        {"int16", 2},
                                        {"uint16", 2},
                                        {"int32", 4},
                                        {"int64", 8},
                                        {"bool", 1}}};

}  // namespace

size_t size_of(DType type) { return kFacts.at(static_cast<size_t>(type)).size; }
std::string_view to_string(DType type) { return kFacts.at(static_cast<size_t>(type)).name; }

}  // namespace pippin
