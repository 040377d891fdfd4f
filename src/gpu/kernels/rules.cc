#include "gpu/kernels/rules.h"

#include "base/fail.h"
#include "custom/op.h"

namespace pippin::gpu {
namespace {

struct Rule {
  std::string_view name;
  Role role;
  Lanes (*compute)(Access&, const Node&, const Points&);
  Kernels (*generate)(Generator&, const Group&) = generate_map;
};

constexpr std::array kRules{
    Rule{"reshape", Role::view, compute_view},
    Rule{"shuffle", Role::view, compute_view},
    Rule{"slice", Role::view, compute_view},
    Rule{"transpose", Role::view, compute_view},
    Rule{"concat", Role::element, compute_concat},
    Rule{"gather", Role::element, compute_gather},
    Rule{"pad", Role::element, compute_pad},
    Rule{"pointwise", Role::element, compute_pointwise},
    Rule{"random", Role::element, compute_random},
    Rule{"resize", Role::element, compute_resize},
    Rule{"scatter", Role::element, compute_scatter},
    Rule{"conv", Role::anchor, compute_conv, generate_conv},
    Rule{"matmul", Role::anchor, nullptr, generate_matmul},
    Rule{"moments", Role::anchor, nullptr, generate_moments},
    Rule{"normalize", Role::anchor, nullptr, generate_normalize},
    Rule{"pool", Role::anchor, compute_pool},
    Rule{"reduce", Role::anchor, nullptr, generate_reduce},
    Rule{"scan", Role::anchor, nullptr, generate_scan},
    Rule{"softmax", Role::anchor, nullptr, generate_softmax},
    Rule{"custom", Role::closed, nullptr, generate_custom},
    Rule{"recurrent", Role::closed, nullptr, generate_recurrent},
    Rule{"sort", Role::closed, nullptr, generate_sort},
    Rule{"suppress", Role::closed, nullptr, generate_suppress},
};

const Rule* rule_of(const Node& node) {
  const Rule* rule = std::ranges::find(kRules, node.op->name(), &Rule::name);
  require<UnsupportedError>(rule != kRules.end(), "no GPU code for {}", node.op->name());
  return rule;
}

}  // namespace

std::string obstacle(const Node& node) {
  const auto* custom = node.as<custom::Custom>();
  if (custom != nullptr && custom->code.gpu_body.empty() && !custom->code.gpu) {
    return fmt::format("no GPU code given for {}", custom->layer.class_name);
  }
  return {};
}

Role role_of(const Node& node) { return rule_of(node)->role; }

Lanes compute(Access& access, const Node& node, const Points& points) {
  return rule_of(node)->compute(access, node, points);
}

Kernels generate(Generator& generator, const Group& group) {
  return rule_of(*group.head)->generate(generator, group);
}

}  // namespace pippin::gpu
