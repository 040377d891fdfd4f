#include "base/fail.h"
#include "cpu/factories.h"
#include "cpu/machine.h"

namespace pippin::cpu {
namespace {

struct Entry {
  std::string_view primitive;
  KernelPointer (*make)(const Site&);
};

// Reshape, slice and transpose are strides, and moments ride on another kernel: see src/plan.
constexpr auto kKernels = std::to_array<Entry>({
    {"concat", make_concat},       {"conv", make_depthwise_conv}, {"conv", make_direct_conv},
    {"conv", make_grouped_conv},   {"conv", make_narrow_conv},    {"conv", make_tap_conv},
    {"conv", make_winograd_conv},  {"custom", make_custom},       {"gather", make_gather},
    {"matmul", make_matmul},       {"normalize", make_normalize}, {"pad", make_pad},
    {"pointwise", make_pointwise}, {"pool", make_pool},           {"random", make_random},
    {"recurrent", make_recurrent}, {"reduce", make_reduce},       {"resize", make_resize},
    {"scan", make_scan},           {"scatter", make_scatter},     {"shuffle", make_shuffle},
    {"softmax", make_softmax},     {"sort", make_sort},           {"suppress", make_suppress},
});

}  // namespace

KernelPointer make_part(KernelPointer (*make)(const Site&), std::shared_ptr<const graph::Op> op,
                        std::vector<graph::Value> inputs, const Site& outer) {
  graph::Graph graph;
  graph::Node node{std::move(op)};
  for (graph::Value& input : inputs) node.inputs.push_back(graph.add(std::move(input)));
  node.outputs = {graph.add({node.op->infer(graph.types(node.inputs)).front()})};
  return make({graph, node, outer.economy, outer.precision});
}

double whole_cycles(const Kernel& kernel, const Site& site) {
  const int64_t read = kernel.traits().packed_axis == kNoAxis ? 0 : kernel.traits().packed_bytes;
  return overlapped(kernel.cycles(Box::whole(site.output().shape)),
                    static_cast<double>(read) / kMemoryBytesPerCycle);
}

KernelPointer better_of(KernelPointer a, KernelPointer b, const Site& site) {
  // Packed weights also take memory and time to load, so more of them must be clearly faster. The
  // largest would set the whole process's peak.
  constexpr double kCyclesPerByte = 0.08;
  constexpr double kCyclesPerExcessByte = 1;
  constexpr double kAmpleBytes = 18e6;
  const auto price = [&](const Kernel& kernel) {
    const auto bytes = static_cast<double>(kernel.traits().packed_bytes);
    return whole_cycles(kernel, site) + kCyclesPerByte * bytes +
           kCyclesPerExcessByte * std::max(bytes - kAmpleBytes, 0.0);
  };
  return !a || (b && price(*b) < price(*a)) ? std::move(b) : std::move(a);
}

KernelPointer make_kernel(const Site& site) {
  KernelPointer best;
  for (const Entry& entry : kKernels) {
    if (entry.primitive == site.node.op->name())
      best = better_of(std::move(best), entry.make(site), site);
  }
  require<UnsupportedError>(best != nullptr, "no CPU kernel takes this {}", site.node.op->name());
  return best;
}

}  // namespace pippin::cpu
