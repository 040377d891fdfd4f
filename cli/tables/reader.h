#pragma once

#include <functional>
#include <span>

#include "files/file.h"
#include "pippin/description.h"
#include "pippin/table.h"

namespace pippin::cli {

struct TableOptions {
  std::string decimal;   ///< "." or ","; empty to tell from the file.
  std::string encoding;  ///< As iconv names it; empty for UTF-8, or UTF-16 with its mark.
};

/// Some rows of a table, with the number that each has in its file.
struct Batch {
  Table table;
  std::vector<int64_t> row_numbers;
};

/// Gathers rows into batches of bounded size, so that memory doesn't grow with the file.
class Batcher {
 public:
  using Consumer = std::function<void(Batch&)>;

  Batcher(std::span<const FeatureDescription> inputs, Consumer consume);

  std::span<const FeatureDescription> inputs() const { return inputs_; }

  /// `row` has a value per input, and none for an optional one that is absent. They are moved from.
  void add(std::span<std::optional<Feature>> row, int64_t row_number);
  void flush();

 private:
  /// The values of one input. Only one of the lists is in use.
  struct Values {
    std::optional<Shape> shape;  ///< Of each row; empty for no array, and unset for no rows.
    std::vector<double> reals;
    std::vector<int64_t> integers;
    std::vector<std::string> strings;
    std::vector<Feature> others;
  };

  std::span<const FeatureDescription> inputs_;
  Consumer consume_;
  std::vector<Values> columns_;
  std::vector<int64_t> row_numbers_;
  int64_t bytes_ = 0;
};

/// Whether the name ends as that of a CSV, TSV, JSON or JSON Lines file does.
bool is_table_name(const std::string& path);
bool is_json_name(const std::string& path);

// These match columns to inputs by name, and ignore the others.
void read_csv(const InputFile& file, const TableOptions& options, Batcher& rows);
/// Reads objects, one after another or in a list.
void read_json_rows(const InputFile& file, Batcher& rows);

/// Finds names among a file's columns: exactly, else apart from letter case, spaces, `_` and `-`.
class ColumnIndex {
 public:
  explicit ColumnIndex(std::span<const std::string> columns);
  /// Throws `InputError` if several columns match.
  std::optional<size_t> find(const std::string& name) const;

 private:
  std::multimap<std::string, size_t> exact_;
  std::multimap<std::string, size_t> loose_;
};

}  // namespace pippin::cli
