// The classes to score when a reference and a prediction may declare different labels.
#pragma once

#include <map>

#include "image/labels.h"
#include "labels/label_scheme.h"

namespace augscope {

/// Maps (reference label, predicted label) to a voxel count.
using ConfusionMatrix = std::map<std::pair<int, int>, std::int64_t>;

struct ClassMatching {
  /// A class or region, and its label values in the reference and in the prediction. Either list may be empty.
  struct ScoredClass {
    std::string name;
    std::string key;  ///< The key in summary.json, such as "1" or "(1, 2)".
    std::vector<int> reference_labels;
    std::vector<int> predicted_labels;
  };

  std::vector<ScoredClass> classes;
  std::optional<int> reference_ignore_label;  ///< Voxels with this reference label are not scored.
  std::optional<int> predicted_ignore_label;  ///< In a prediction, this label counts as background.
  std::vector<std::string> warnings;          ///< Describes the classes that only one side declares.

  /// Returns the classes of `scheme`, with equal label values in the reference and the prediction.
  [[nodiscard]] static ClassMatching from_scheme(const LabelScheme& scheme);
  /// Returns the union of the classes of both schemes, matched by name. If `match_by_value` is true, or a scheme has
  /// only generated names, equal label values are matched instead. Throws InputError if both schemes have unmatched
  /// names, which could be synonyms.
  [[nodiscard]] static ClassMatching from_schemes(const LabelScheme& reference_scheme,
                                                  const LabelScheme& predicted_scheme, bool match_by_value);

  /// Adds a class for each foreground label in `confusion_matrix` that belongs to no class. Returns those labels.
  std::vector<int> add_undeclared_labels(const ConfusionMatrix& confusion_matrix);
  /// Returns `reference_labels`, which has `voxel_count` voxels in host memory, in the prediction's numbering. A label
  /// without an equivalent gets an unused value, and the ignore label becomes `predicted_ignore_label` or kIgnoreLabel.
  [[nodiscard]] Labels renumber_reference_labels(const Labels& reference_labels, std::ptrdiff_t voxel_count) const;
  /// Returns the name and the label values of each class, by key.
  [[nodiscard]] Json serialize_classes() const;
  [[nodiscard]] Json to_json() const;
  /// Throws Json::exception for a missing or mistyped key.
  [[nodiscard]] static ClassMatching from_json(const Json& json);
};

/// Returns true if both schemes declare a class with the same name and different label values.
[[nodiscard]] bool has_conflicting_numbering(const LabelScheme& a, const LabelScheme& b);

}  // namespace augscope
