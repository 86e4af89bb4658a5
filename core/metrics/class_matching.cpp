#include "metrics/class_matching.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace augscope {
namespace {

using ScoredClass = ClassMatching::ScoredClass;
using Structure = LabelScheme::Structure;
using LabelListMember = std::vector<int> ScoredClass::*;

/// Returns `name` in lower case, with underscores for spaces and hyphens.
std::string normalize_class_name(const std::string& name) {
  std::string normalized_name = to_lower_case(name);
  std::ranges::replace_if(normalized_name, [](char character) { return character == ' ' || character == '-'; }, '_');
  return normalized_name;
}

/// Returns the structure of `scheme` that is named `name`, else the only one with that normalized name, else null.
const Structure* find_structure(const LabelScheme& scheme, const std::string& name) {
  if (const auto match = std::ranges::find(scheme.structures, name, &Structure::name); match != scheme.structures.end())
    return &*match;
  const auto has_equivalent_name = [normalized_name = normalize_class_name(name)](const Structure& structure) {
    return normalize_class_name(structure.name) == normalized_name;
  };
  return std::ranges::count_if(scheme.structures, has_equivalent_name) == 1
             ? &*std::ranges::find_if(scheme.structures, has_equivalent_name)
             : nullptr;
}

/// Returns the structure of `other_scheme` that corresponds one-to-one to `structure` of `scheme`, or null.
const Structure* find_counterpart(const Structure& structure, const LabelScheme& scheme,
                                  const LabelScheme& other_scheme) {
  const Structure* counterpart = find_structure(other_scheme, structure.name);
  return counterpart != nullptr && find_structure(scheme, counterpart->name) == &structure ? counterpart : nullptr;
}

std::vector<std::string> list_unmatched_names(const LabelScheme& scheme, const LabelScheme& other_scheme) {
  std::vector<std::string> quoted_names;
  for (const Structure& structure : scheme.structures) {
    if (find_counterpart(structure, scheme, other_scheme) == nullptr)
      quoted_names.push_back(quote_text(structure.name));
  }
  return quoted_names;
}

bool has_only_generated_names(const LabelScheme& scheme) {
  const Json generated_labels = LabelScheme::make_numbered_labels(scheme.max_label);
  return std::ranges::all_of(scheme.structures, [&](const Structure& structure) {
    return generated_labels.value(structure.name, -1) == structure.label_values[0];
  });
}

bool contains_label(const std::vector<int>& labels, int label) { return std::ranges::count(labels, label) > 0; }

bool is_label_used(const std::vector<ScoredClass>& classes, LabelListMember label_list, int label) {
  return std::ranges::any_of(
      classes, [&](const ScoredClass& scored_class) { return contains_label(scored_class.*label_list, label); });
}

/// Appends `scored_class` to `classes`. If its key is taken, the key becomes the smallest unused positive integer.
void append_with_unique_key(std::vector<ScoredClass>& classes, ScoredClass scored_class) {
  for (int key_number = 1; std::ranges::count(classes, scored_class.key, &ScoredClass::key) > 0; ++key_number)
    scored_class.key = std::to_string(key_number);
  classes.push_back(std::move(scored_class));
}

}  // namespace

ClassMatching ClassMatching::from_scheme(const LabelScheme& scheme) {
  ClassMatching matching{.reference_ignore_label = scheme.ignore_label, .predicted_ignore_label = scheme.ignore_label};
  for (const Structure& structure : scheme.structures)
    matching.classes.push_back(
        {structure.name, structure.format_key(), structure.label_values, structure.label_values});
  return matching;
}

ClassMatching ClassMatching::from_schemes(const LabelScheme& reference_scheme, const LabelScheme& predicted_scheme,
                                          bool match_by_value) {
  ClassMatching matching{.reference_ignore_label = reference_scheme.ignore_label,
                         .predicted_ignore_label = predicted_scheme.ignore_label};
  const bool has_reference_names = !has_only_generated_names(reference_scheme);
  if (match_by_value || !has_reference_names || has_only_generated_names(predicted_scheme)) {
    matching.classes = from_scheme(has_reference_names ? reference_scheme : predicted_scheme).classes;
    return matching;
  }
  const std::vector<std::string> reference_only_names = list_unmatched_names(reference_scheme, predicted_scheme);
  const std::vector<std::string> predicted_only_names = list_unmatched_names(predicted_scheme, reference_scheme);
  if (!reference_only_names.empty() && !predicted_only_names.empty())
    throw InputError(fmt::format(
        "cannot match the classes by name: only the reference declares {}, and only the prediction declares {}. Use "
        "the "
        "same names in both dataset.json files or, if equal label values are the same class, add --match-by-value",
        join_truncated(reference_only_names), join_truncated(predicted_only_names)));
  if (!reference_only_names.empty() || !predicted_only_names.empty())
    matching.warnings.push_back(
        fmt::format("only the {} declares {}; the mean includes every class",
                    predicted_only_names.empty() ? "reference" : "prediction",
                    join_truncated(predicted_only_names.empty() ? reference_only_names : predicted_only_names)));

  // If the numberings agree, a class that one scheme lacks has the same label values on both sides.
  const bool is_renumbered = has_conflicting_numbering(reference_scheme, predicted_scheme);
  const auto get_implied_labels = [&](const Structure& structure) {
    return is_renumbered ? std::vector<int>{} : structure.label_values;
  };
  for (const Structure& structure : reference_scheme.structures) {
    const Structure* counterpart = find_counterpart(structure, reference_scheme, predicted_scheme);
    matching.classes.push_back({structure.name, structure.format_key(), structure.label_values,
                                counterpart != nullptr ? counterpart->label_values : get_implied_labels(structure)});
  }
  for (const Structure& structure : predicted_scheme.structures) {
    if (find_counterpart(structure, predicted_scheme, reference_scheme) == nullptr)
      append_with_unique_key(matching.classes, {structure.name, structure.format_key(), get_implied_labels(structure),
                                                structure.label_values});
  }
  return matching;
}

std::vector<int> ClassMatching::add_undeclared_labels(const ConfusionMatrix& confusion_matrix) {
  const auto is_undeclared_in_reference = [this](int label) {
    return label > 0 && label != reference_ignore_label &&
           !is_label_used(classes, &ScoredClass::reference_labels, label);
  };
  const auto is_undeclared_in_prediction = [this](int label) {
    return label > 0 && label != predicted_ignore_label &&
           !is_label_used(classes, &ScoredClass::predicted_labels, label);
  };
  std::set<int> undeclared_labels;
  for (const auto& [label_pair, voxel_count] : confusion_matrix) {
    if (label_pair.first == reference_ignore_label) continue;
    if (is_undeclared_in_reference(label_pair.first)) undeclared_labels.insert(label_pair.first);
    if (is_undeclared_in_prediction(label_pair.second)) undeclared_labels.insert(label_pair.second);
  }
  for (const int label : undeclared_labels) {
    ScoredClass scored_class{fmt::format("label {}", label), std::to_string(label), {}, {}};
    if (is_undeclared_in_reference(label)) scored_class.reference_labels = {label};
    if (is_undeclared_in_prediction(label)) scored_class.predicted_labels = {label};
    append_with_unique_key(classes, std::move(scored_class));
  }
  return {undeclared_labels.begin(), undeclared_labels.end()};
}

Labels ClassMatching::renumber_reference_labels(const Labels& reference_labels, std::ptrdiff_t voxel_count) const {
  std::set<int> predicted_labels;
  for (const ScoredClass& scored_class : classes)
    predicted_labels.insert(scored_class.predicted_labels.begin(), scored_class.predicted_labels.end());
  int max_label =
      std::max(predicted_ignore_label.value_or(0), predicted_labels.empty() ? 0 : *predicted_labels.rbegin());
  const auto renumber_label = [&](int label) {
    if (label == reference_ignore_label) return predicted_ignore_label.value_or(kIgnoreLabel);
    if (label <= 0) return label;
    const auto is_equivalent = [&](int predicted_label) {
      return std::ranges::all_of(classes, [&](const ScoredClass& scored_class) {
        return contains_label(scored_class.reference_labels, label) ==
               contains_label(scored_class.predicted_labels, predicted_label);
      });
    };
    if (predicted_labels.contains(label) && is_equivalent(label)) return label;
    const auto match = std::ranges::find_if(predicted_labels, is_equivalent);
    return match != predicted_labels.end() ? *match : ++max_label;
  };
  Labels result{Device().allocate<Label>(voxel_count), {}};
  const int min_label = reference_labels.values.front();
  std::vector<Label> lookup_table(reference_labels.values.back() - min_label + 1);
  for (const int label : reference_labels.values) {
    lookup_table[label - min_label] = static_cast<Label>(renumber_label(label));
    result.add_value(lookup_table[label - min_label]);
  }
  std::transform(reference_labels.voxels.get(), reference_labels.voxels.get() + voxel_count, result.voxels.get(),
                 [&](Label label) { return lookup_table[label - min_label]; });
  return result;
}

Json ClassMatching::serialize_classes() const {
  Json json = Json::object();
  for (const ScoredClass& scored_class : classes)
    json[scored_class.key] = {{"name", scored_class.name},
                              {"reference_labels", scored_class.reference_labels},
                              {"predicted_labels", scored_class.predicted_labels}};
  return json;
}

Json ClassMatching::to_json() const {
  Json json{{"classes", serialize_classes()}};
  if (reference_ignore_label) json["reference_ignore_label"] = *reference_ignore_label;
  if (predicted_ignore_label) json["predicted_ignore_label"] = *predicted_ignore_label;
  return json;
}

ClassMatching ClassMatching::from_json(const Json& json) {
  ClassMatching matching;
  for (const auto& [key, class_json] : json.at("classes").items())
    matching.classes.push_back(
        {class_json.at("name"), key, class_json.at("reference_labels"), class_json.at("predicted_labels")});
  if (json.contains("reference_ignore_label"))
    matching.reference_ignore_label = json["reference_ignore_label"].get<int>();
  if (json.contains("predicted_ignore_label"))
    matching.predicted_ignore_label = json["predicted_ignore_label"].get<int>();
  return matching;
}

bool has_conflicting_numbering(const LabelScheme& a, const LabelScheme& b) {
  return std::ranges::any_of(a.structures, [&](const Structure& structure) {
    const Structure* counterpart = find_counterpart(structure, a, b);
    return counterpart != nullptr && !std::ranges::is_permutation(structure.label_values, counterpart->label_values);
  });
}

}  // namespace augscope
