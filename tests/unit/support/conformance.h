#pragma once

#include "support/programs.h"

namespace pippin::test {

/// Seeded graphs of one primitive each, over its attributes and awkward sizes. Every device must
/// match the reference loops on them.
struct Family {
  const char* name;
  graph::ValueId (*add)(RandomBuilder& b, unsigned seed);

  graph::Graph make(unsigned seed) const;
};

std::span<const Family> conformance_families();

/// Names a test instance after its family.
inline std::string family_name(const testing::TestParamInfo<Family>& info) {
  return info.param.name;
}

/// A seeded network of picture operations with residual sums, skips, norms and changes of size.
graph::Graph random_network(unsigned seed, int64_t size, int layers);

}  // namespace pippin::test
