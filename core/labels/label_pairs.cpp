#include "labels/label_pairs.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "formats/json_file.h"

namespace augscope {
namespace {

/// The words for left and right, in order of precedence.
constexpr std::array<std::array<std::string_view, 2>, 4> kSideWords{
    {{"left", "right"}, {"lh", "rh"}, {"lt", "rt"}, {"l", "r"}}};

/// Splits `name` into lower-case words at separators, at camelCase boundaries and after a number. Digits stay with the
/// preceding letters, so that the vertebra L1 does not name a side.
std::vector<std::string> split_name_words(std::string_view name) {
  const auto is_in_range = [&](std::size_t i, char first, char last) {
    return i < name.size() && name[i] >= first && name[i] <= last;
  };
  std::vector<std::string> words(1);
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool is_upper = is_in_range(i, 'A', 'Z');
    const bool is_letter = is_upper || is_in_range(i, 'a', 'z') || static_cast<unsigned char>(name[i]) > 127;
    const bool is_separator = !is_letter && !is_in_range(i, '0', '9');
    const bool begins_word = (is_letter && is_in_range(i - 1, '0', '9')) ||
                             (is_upper && (is_in_range(i - 1, 'a', 'z') || is_in_range(i + 1, 'a', 'z')));
    if ((is_separator || begins_word) && !words.back().empty()) words.emplace_back();
    if (!is_separator) words.back() += to_lower_case(name.substr(i, 1));
  }
  return words;
}

/// Returns the concatenated `words` without `side_word`, or std::nullopt if they do not contain it. The words left and
/// right also count as part of a longer word, as in "leftkidney".
std::optional<std::string> remove_side_word(std::vector<std::string> words, std::string_view side_word) {
  const bool is_separate_word = std::erase(words, side_word) > 0;
  std::string remainder = join(words, "");
  if (is_separate_word) return remainder;
  const std::size_t offset = side_word.size() > 2 ? remainder.find(side_word) : std::string::npos;
  if (offset == std::string::npos) return std::nullopt;
  return remainder.erase(offset, side_word.size());
}

/// Returns the index of each structure's counterpart on the other side, or its own index if it has none.
std::vector<int> match_opposite_structures(const std::vector<LabelScheme::Structure>& structures) {
  std::vector<int> opposite_indices(structures.size());
  std::iota(opposite_indices.begin(), opposite_indices.end(), 0);
  const auto is_matched = [&](int structure_index) { return opposite_indices[structure_index] != structure_index; };
  // The candidates accumulate, so that a pair may mix two spellings.
  std::map<std::string, std::array<std::vector<int>, 2>> candidates_by_remainder;
  for (const auto& side_words : kSideWords) {
    for (int structure_index = 0; structure_index < std::ssize(structures); ++structure_index) {
      for (int side = 0; side < 2; ++side) {
        if (const auto remainder =
                remove_side_word(split_name_words(structures[structure_index].name), side_words[side]))
          candidates_by_remainder[*remainder][side].push_back(structure_index);
      }
    }
    for (auto& [remainder, candidates] : candidates_by_remainder) {
      for (std::vector<int>& side_candidates : candidates) std::erase_if(side_candidates, is_matched);
      if (candidates[0].size() == 1 && candidates[1].size() == 1)
        std::swap(opposite_indices[candidates[0][0]], opposite_indices[candidates[1][0]]);
    }
  }
  return opposite_indices;
}

bool has_side_word(std::string_view name) {
  return std::ranges::any_of(split_name_words(name), [](const std::string& word) {
    return word.starts_with("left") || word.starts_with("right") ||
           std::ranges::any_of(kSideWords,
                               [&](const auto& side_words) { return std::ranges::count(side_words, word); });
  });
}

std::optional<Path> find_dataset_json(const Path& label_path) {
  std::error_code ignored_error;
  for (const Path& path : {absolute(label_path).lexically_normal(), weakly_canonical(label_path, ignored_error)}) {
    const Path directory = path.parent_path();
    const bool is_label_directory =
        directory.filename().string().starts_with("labels") || directory.filename() == "gt_segmentations";
    for (const Path& dataset_directory : {directory, is_label_directory ? directory.parent_path() : directory}) {
      if (is_regular_file(dataset_directory / "dataset.json", ignored_error)) return dataset_directory / "dataset.json";
    }
  }
  return std::nullopt;
}

}  // namespace

LabelPairs find_label_pairs(const LabelScheme& label_scheme) {
  const std::vector<int> opposite_indices = match_opposite_structures(label_scheme.structures);
  std::map<int, std::set<int>> structures_by_label;
  for (int structure_index = 0; structure_index < std::ssize(label_scheme.structures); ++structure_index) {
    for (const int label : label_scheme.structures[structure_index].label_values) {
      if (label > 0) structures_by_label[label].insert(structure_index);
    }
  }
  // No region distinguishes the labels of one group, so two opposite groups are paired in ascending order.
  std::map<std::set<int>, std::vector<int>> label_groups;
  for (const auto& [label, structure_indices] : structures_by_label) label_groups[structure_indices].push_back(label);
  LabelPairs label_pairs;
  for (const auto& [structure_indices, labels] : label_groups) {
    std::set<int> opposite_structures;
    for (const int structure_index : structure_indices) opposite_structures.insert(opposite_indices[structure_index]);
    const auto opposite_group = label_groups.find(opposite_structures);
    if (opposite_group == label_groups.end() || opposite_group->second.size() != labels.size() ||
        !(structure_indices < opposite_structures))
      continue;
    for (std::size_t i = 0; i < labels.size(); ++i)
      label_pairs.emplace_back(std::minmax(labels[i], opposite_group->second[i]));
  }
  std::ranges::sort(label_pairs);
  return label_pairs;
}

std::vector<std::string> list_unpaired_names(const LabelScheme& label_scheme, const LabelPairs& label_pairs) {
  std::vector<std::string> names;
  const auto is_unpaired = [&](int label) { return label > 0 && find_paired_label(label_pairs, label) == label; };
  for (const LabelScheme::Structure& structure : label_scheme.structures) {
    if (has_side_word(structure.name) && std::ranges::any_of(structure.label_values, is_unpaired))
      names.push_back(structure.name);
  }
  return names;
}

std::optional<LabelScheme> find_label_scheme(const Path& label_path, std::vector<std::string>& warnings) {
  const std::optional<Path> json_path = label_path.empty() ? std::nullopt : find_dataset_json(label_path);
  if (!json_path) return std::nullopt;
  try {
    return with_json_error_context(*json_path, [&] {
      Json labels = Json::object();
      // The Decathlon and nnU-Net 1 map each value to its name, and name value 0 freely.
      const Json stored_labels = read_json(*json_path).at("labels");
      const bool is_keyed_by_value = stored_labels.contains("0") && !stored_labels.contains("background");
      for (const auto& [key, value] : stored_labels.items()) {
        if (is_keyed_by_value) {
          labels[key == "0" ? "background" : value.template get<std::string>()] = key;
        } else {
          labels[key] = value;
        }
      }
      // The names are usable even if nnU-Net would reject the labels, for example because of a gap in their values.
      std::vector<std::string> errors;
      LabelScheme label_scheme = LabelScheme::from_json({{"labels", labels}}, errors);
      if (label_scheme.structures.empty()) throw InputError(join(errors, "; "));
      return label_scheme;
    });
  } catch (const InputError& error) {
    warnings.push_back(fmt::format("the label names are unknown: {}", error.what()));
    return std::nullopt;
  }
}

}  // namespace augscope
