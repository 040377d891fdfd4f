#pragma once

#include <string>
#include <vector>

#include "fit.h"
#include "pippin/options.h"
#include "tables/reader.h"

namespace pippin::cli {

/// The flags of every command, as typed or parsed.
struct Arguments {
  std::string model;
  Options options;
  std::vector<std::string> inputs;   ///< [NAME=]FILE
  std::vector<std::string> outputs;  ///< [NAME=]FILE
  std::vector<std::string> shapes;   ///< [NAME=]1,3,224,224
  PictureOptions pictures;
  TableOptions tables;
  bool json = false;

  int top = 5;  ///< run: how many labels to print.

  bool all_layers = false;  ///< inspect
  std::string html;         ///< explain

  double seconds = 2;  ///< bench
  int runs = 0;
  bool profile = false;
  std::string trace;

  std::vector<std::string> expected;  ///< check: [NAME=]FILE
  std::optional<double> tolerance;
  uint64_t seed = 0;
};

// Each returns the exit status.
int run(const Arguments& arguments);
int inspect(const Arguments& arguments);
int explain(const Arguments& arguments);
int bench(const Arguments& arguments);
int check(const Arguments& arguments);
int devices(const Arguments& arguments);

}  // namespace pippin::cli
