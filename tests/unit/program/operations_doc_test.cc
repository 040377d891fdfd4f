#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "coreml/network/layer.h"
#include "coreml/program/call.h"

namespace pippin::coreml {
namespace {

template <class Rows, class Name>
std::string row(std::string_view group, const Rows& rows, Name name) {
  std::vector<std::string_view> names;
  for (const auto& each : rows) names.push_back(each.*name);
  std::ranges::sort(names);
  return fmt::format("| {} | `{}` |\n", group, fmt::join(names, "` `"));
}

std::string render() {
  std::string text =
      "# Supported operations\n\n"
      "This page is generated from the lowering tables. To renew it, run `program_test` with\n"
      "`PIPPIN_WRITE_DOCS=1`.\n\n"
      "## ML Program\n\n"
      "Each is supported in every opset that has it, from iOS 15 to iOS 26.\n\n"
      "| group | operations |\n|---|---|\n";
  for (const program::RuleGroup& group : program::rule_groups())
    text += row(group.name, group.rules, &program::Rule::type);
  text += "\n## NeuralNetwork\n\n| group | layers |\n|---|---|\n";
  using namespace network;
  for (const auto& [group, kinds] :
       std::map<std::string_view, std::span<const LayerKind>>{{"elementwise", elementwise_layers()},
                                                              {"windows", window_layers()},
                                                              {"resampling", resampling_layers()},
                                                              {"dense", dense_layers()},
                                                              {"reductions", reduction_layers()},
                                                              {"layout", layout_layers()},
                                                              {"slicing", slicing_layers()},
                                                              {"indexing", indexing_layers()},
                                                              {"recurrent", recurrent_layers()},
                                                              {"random", random_layers()},
                                                              {"custom", custom_layers()}}) {
    text += row(group, kinds, &LayerKind::name);
  }
  return text + "| control | `branch` `loop` `loopBreak` `loopContinue` |\n";
}

TEST(OperationsPage, ListsWhatTheCodeLowers) {
  const std::filesystem::path page =
      std::filesystem::path(PIPPIN_SOURCE_DIR) / "docs/operations.md";
  if (std::getenv("PIPPIN_WRITE_DOCS") != nullptr) std::ofstream(page) << render();
  std::stringstream written;
  written << std::ifstream(page).rdbuf();
  EXPECT_EQ(written.str(), render());
}

}  // namespace
}  // namespace pippin::coreml
