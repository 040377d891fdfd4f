// Layers that draw random numbers.

#include "coreml/network/layer.h"
#include "ops/build_random.h"

namespace pippin::coreml::network {
namespace {

int64_t seed(const Layer& l) { return l.params.integer(1); }

template <Sizes sizes, auto draw>
Outputs with_two_parameters(const Layer& l) {
  return draw(l.b, checked_shape(l.sizes(sizes, 0, 4)), seed(l), l.real(2), l.real(3));
}

template <Sizes sizes>
Outputs bernoulli(const Layer& l) {
  return ops::random_bernoulli(l.b, checked_shape(l.sizes(sizes, 0, 3)), seed(l), l.real(2));
}

Outputs categorical(const Layer& l) {
  ValueId logits = l.input();
  if (!l.params.flag(3)) {
    logits = ops::call(l.b, Function::log, {ops::add(l.b, logits, l.real(4, 1e-10))});
  }
  const ValueId weights = ops::softmax(l.b, ops::div(l.b, logits, l.real(5, 1)), -1);
  return ops::random_categorical(l.b, weights, l.size(2, "numSamples", 1), seed(l));
}

constexpr auto kExact = LayerKind::exact;
constexpr auto kNormal = ops::random_normal;
constexpr auto kUniform = ops::random_uniform;
constexpr LayerKind kKinds[] = {
    {1170, "randomNormalLike", kExact, with_two_parameters<Sizes::like, kNormal>},
    {1175, "randomNormalStatic", kExact, with_two_parameters<Sizes::fixed, kNormal>},
    {1180, "randomNormalDynamic", kExact, with_two_parameters<Sizes::dynamic, kNormal>},
    {1190, "randomUniformLike", kExact, with_two_parameters<Sizes::like, kUniform>},
    {1195, "randomUniformStatic", kExact, with_two_parameters<Sizes::fixed, kUniform>},
    {1200, "randomUniformDynamic", kExact, with_two_parameters<Sizes::dynamic, kUniform>},
    {1210, "randomBernoulliLike", kExact, bernoulli<Sizes::like>},
    {1215, "randomBernoulliStatic", kExact, bernoulli<Sizes::fixed>},
    {1220, "randomBernoulliDynamic", kExact, bernoulli<Sizes::dynamic>},
    {1230, "categoricalDistribution", kExact, categorical},
};

}  // namespace

std::span<const LayerKind> random_layers() { return kKinds; }

}  // namespace pippin::coreml::network
