#include "ops/functions.h"

#include <algorithm>
#include <array>

namespace pippin::ops {
namespace {

struct Facts {
  std::string_view name;
  int arity;
};

#define PIPPIN_FACTS(name, arity, formula) Facts{#name, arity},
constexpr std::array kFacts{PIPPIN_FLOAT_FUNCTIONS(PIPPIN_FACTS)};
#undef PIPPIN_FACTS

#define PIPPIN_LIST(name, formula) Function::name,
constexpr std::array kOnIntegers{PIPPIN_INTEGER_FUNCTIONS(PIPPIN_LIST)};
#undef PIPPIN_LIST

}  // namespace

std::string_view name_of(Function function) {
  return kFacts.at(static_cast<size_t>(function)).name;
}
int arity_of(Function function) { return kFacts.at(static_cast<size_t>(function)).arity; }
bool takes_integers(Function function) {
  return std::ranges::find(kOnIntegers, function) != kOnIntegers.end();
}

}  // namespace pippin::ops
