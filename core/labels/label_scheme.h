// Label definitions of a dataset: disjoint classes or overlapping regions, and an optional ignore label.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/json.h"

namespace augscope {

struct LabelScheme {
  /// A class or region (union of labels) that is evaluated and sampled as foreground.
  struct Structure {
    std::string name;
    std::vector<int> label_values;
    /// True if dataset.json declares the labels as a list; nnU-Net then uses a tuple as the key.
    bool is_list = false;

    /// Returns the key used in summary.json, such as "1" or "(1, 2)".
    [[nodiscard]] std::string format_key() const;
  };

  /// The foreground regions in file order, or the foreground classes sorted by label value.
  std::vector<Structure> structures;
  std::vector<int> region_output_labels;  ///< The output label of each region. Empty if the dataset defines no regions.
  int max_label = 0;                      ///< Largest label value, excluding `ignore_label`.
  std::optional<int> ignore_label;
  int label_entry_count = 0;  ///< Number of entries under `labels` in dataset.json.

  /// Parses the labels in `dataset_json` and appends one message per validation error to `errors`.
  [[nodiscard]] static LabelScheme from_json(const Json& dataset_json, std::vector<std::string>& errors);
  /// Parses the labels in `dataset_json`. Throws InputError if the labels are invalid.
  [[nodiscard]] static LabelScheme from_json(const Json& dataset_json);
  /// Reads the labels from the dataset.json at `path`. Throws InputError if they are invalid.
  [[nodiscard]] static LabelScheme from_file(const Path& path);
  /// Returns a dataset.json `labels` object with generated names for classes 1 to `max_label`.
  [[nodiscard]] static Json make_numbered_labels(int max_label);

  /// Throws InputError if a perfect prediction of the regions, converted to labels with regions_class_order, has
  /// different regions than the ground truth.
  void check_region_order() const;

  [[nodiscard]] bool has_regions() const { return !region_output_labels.empty(); }
  [[nodiscard]] int get_output_count() const { return static_cast<int>(structures.size()) + (has_regions() ? 0 : 1); }
};

}  // namespace augscope
