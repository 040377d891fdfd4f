#pragma once

#include "files/file.h"
#include "pippin/feature.h"

namespace pippin::cli {

/// Writes rows as CSV, TSV, JSON Lines or a JSON list, as the file's name says; as CSV if it says
/// nothing.
class TableWriter {
 public:
  TableWriter(OutputFile& file, std::vector<std::string> names);

  /// `row` has a value for each name.
  void add(const std::vector<Feature>& row);
  void finish();

 private:
  void add_json(const std::vector<Feature>& row);
  void add_cells(const std::vector<Feature>& row);
  void add_header(const std::vector<Feature>& row);
  void add_text(std::string_view text);

  OutputFile& file_;
  std::vector<std::string> names_;
  bool json_;
  bool listed_;
  char separator_;
  std::vector<Feature> first_row_;  ///< It decides the columns.
  std::string line_;
  int64_t rows_ = 0;
};

}  // namespace pippin::cli
