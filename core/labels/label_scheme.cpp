#include "labels/label_scheme.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/json_file.h"

namespace augscope {
namespace {

/// Accepts 1, 1.0 and "1" as equivalent, as nnU-Net does. Returns std::nullopt for an invalid label value.
std::optional<int> parse_label_value(const Json& value) {
  const std::string text = value.is_string() ? value.get<std::string>() : dump_json(value);
  double number = -1;
  const bool is_fully_parsed =
      std::from_chars(text.data(), text.data() + text.size(), number).ptr == text.data() + text.size();
  if (!is_fully_parsed || !(number >= 0 && number < limits::kMaxRegions) || number != static_cast<int>(number))
    return std::nullopt;
  return static_cast<int>(number);
}

std::optional<std::vector<int>> parse_label_values(const Json& value) {
  std::vector<int> values;
  for (const Json& label_json : value.is_array() ? value : Json::array({value})) {
    const std::optional<int> label = parse_label_value(label_json);
    if (!label) return std::nullopt;
    values.push_back(*label);
  }
  return values.empty() ? std::nullopt : std::optional(values);
}

void read_regions(const Json& dataset_json, LabelScheme& scheme, std::vector<std::string>& errors) {
  scheme.region_output_labels =
      parse_label_values(dataset_json.value("regions_class_order", Json())).value_or(std::vector<int>{});
  if (scheme.region_output_labels.size() == scheme.structures.size()) return;
  errors.push_back(fmt::format("regions_class_order must list one output label for each of the {} regions, got {}",
                               scheme.structures.size(), dump_json(dataset_json.value("regions_class_order", Json()))));
}

}  // namespace

std::string LabelScheme::Structure::format_key() const {
  return is_list ? fmt::format("({}{}", join(label_values), label_values.size() == 1 ? ",)" : ")")
                 : fmt::format("{}", label_values[0]);
}

LabelScheme LabelScheme::from_json(const Json& dataset_json, std::vector<std::string>& errors) {
  LabelScheme scheme;
  const Json labels = dataset_json.value("labels", Json());
  if (!labels.is_object() || parse_label_value(labels.value("background", Json())) != 0) {
    errors.emplace_back(R"(labels must be an object that maps names to values and includes "background": 0)");
    return scheme;
  }
  scheme.label_entry_count = static_cast<int>(labels.size());
  std::set<int> used_labels{0};
  for (const auto& [name, value] : labels.items()) {
    const std::optional<std::vector<int>> values = parse_label_values(value);
    if (!values) {
      errors.push_back(fmt::format("label {} must be an integer in [0, {}) or a list of such integers, got {}",
                                   quote_text(name), limits::kMaxRegions, dump_json(value)));
    } else if (name == "ignore") {
      scheme.ignore_label = values->front();
    } else if (std::ranges::max(*values) > 0) {
      scheme.structures.push_back({name, *values, value.is_array()});
      used_labels.insert(values->begin(), values->end());
    }
  }
  scheme.max_label = *used_labels.rbegin();
  if (scheme.structures.empty()) errors.emplace_back("labels must define at least one foreground label");
  std::vector<int> missing_labels;
  for (int value = 1; value < scheme.max_label; ++value) {
    if (!used_labels.contains(value)) missing_labels.push_back(value);
  }
  if (!missing_labels.empty())
    errors.push_back(fmt::format("label values must be consecutive from 0 to {}; missing: {}", scheme.max_label,
                                 join_truncated(missing_labels)));
  if (scheme.ignore_label && scheme.ignore_label != scheme.max_label + 1)
    errors.push_back(fmt::format("the ignore label must be {} (the largest other label plus 1), got {}",
                                 scheme.max_label + 1, *scheme.ignore_label));

  if (std::ranges::any_of(scheme.structures,
                          [](const Structure& structure) { return structure.label_values.size() > 1; })) {
    read_regions(dataset_json, scheme, errors);
    return scheme;
  }
  std::ranges::stable_sort(scheme.structures, {}, &Structure::label_values);
  const auto duplicates = std::ranges::unique(scheme.structures, {}, &Structure::label_values);
  scheme.structures.erase(duplicates.begin(), duplicates.end());
  for (Structure& structure : scheme.structures) structure.is_list = false;
  return scheme;
}

LabelScheme LabelScheme::from_json(const Json& dataset_json) {
  std::vector<std::string> errors;
  LabelScheme scheme = from_json(dataset_json, errors);
  if (!errors.empty()) throw InputError(join(errors, "; "));
  return scheme;
}

LabelScheme LabelScheme::from_file(const Path& path) {
  return with_json_error_context(path, [&] { return from_json(read_json(path)); });
}

void LabelScheme::check_region_order() const {
  if (!has_regions()) return;
  std::map<int, std::vector<std::string>> region_names_by_label;
  std::map<int, int> output_by_label;
  for (std::size_t region_index = 0; region_index < structures.size(); ++region_index) {
    for (const int label : structures[region_index].label_values) {
      region_names_by_label[label].push_back(quote_text(structures[region_index].name));
      output_by_label[label] = region_output_labels[region_index];
    }
  }
  for (const auto& [label, output_label] : output_by_label) {
    // Labels that belong to the same regions are interchangeable.
    if (region_names_by_label[label] == region_names_by_label[output_label]) continue;
    throw InputError(fmt::format(
        "regions_class_order [{}] writes the voxels of label {} (in {}) as label {} (in {}). Later regions overwrite "
        "earlier ones: list each region in labels before the regions inside it, do not sort the keys, and give each "
        "region a label that no later region contains",
        join(region_output_labels), label, join_truncated(region_names_by_label[label]), output_label,
        region_names_by_label[output_label].empty() ? "no region"
                                                    : join_truncated(region_names_by_label[output_label])));
  }
}

Json LabelScheme::make_numbered_labels(int max_label) {
  Json labels{{"background", 0}};
  for (int value = 1; value <= max_label; ++value) labels[fmt::format("label_{}", value)] = value;
  return labels;
}

}  // namespace augscope
