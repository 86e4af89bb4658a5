#include "datasets/planning/splits.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "datasets/numpy_random.h"

namespace augscope {
namespace {

using CaseIds = std::vector<std::string>;

constexpr std::uint32_t kSplitSeed = 12345;
constexpr std::size_t kFoldCount = 5;

/// Returns the permutation of `items` that NumPy's RandomState(seed).shuffle() gives.
template <class T>
std::vector<T> shuffle_items(std::vector<T> items, std::uint32_t seed) {
  NumpyRandom rng(seed);
  for (auto last_index = static_cast<std::uint32_t>(items.size()); last_index-- > 1;)
    std::swap(items[last_index], items[rng.sample_integer(last_index)]);
  return items;
}

CaseIds sort_case_ids(CaseIds case_ids) {
  std::ranges::sort(case_ids);
  return case_ids;
}

CaseIds list_grouped_cases(const CaseGroups& groups) {
  CaseIds case_ids;
  std::ranges::copy(groups | std::views::join, std::back_inserter(case_ids));
  return sort_case_ids(case_ids);
}

Split make_holdout_split(const CaseIds& case_ids, const CaseIds& validation_ids) {
  return {case_ids.size() == 1 ? case_ids : subtract_case_ids(case_ids, validation_ids), sort_case_ids(validation_ids)};
}

Json make_splits_json(const CaseIds& case_ids, std::vector<CaseIds> validation_sets) {
  while (!validation_sets.empty() && validation_sets.back().empty()) validation_sets.pop_back();
  Json splits = Json::array();
  for (const CaseIds& validation_ids : validation_sets) {
    const Split split = make_holdout_split(case_ids, validation_ids);
    splits.push_back({{"train", split.train_ids}, {"val", split.validation_ids}});
  }
  return splits;
}

/// Returns the validation cases of each fold. A case of `fold_by_case` keeps its fold, another case gets the fold of
/// its group, and a group without a fold goes to the smallest fold, in descending order of group size.
std::vector<CaseIds> assign_groups_to_folds(const CaseGroups& groups,
                                            const std::map<std::string, std::size_t>& fold_by_case) {
  std::vector<CaseIds> validation_sets(kFoldCount);
  CaseGroups unassigned_groups;
  for (const CaseIds& group : groups) {
    const auto assigned_case =
        std::ranges::find_if(group, [&](const std::string& case_id) { return fold_by_case.contains(case_id); });
    if (assigned_case == group.end()) {
      unassigned_groups.push_back(group);
      continue;
    }
    for (const std::string& case_id : group)
      validation_sets.at(fold_by_case.at(fold_by_case.contains(case_id) ? case_id : *assigned_case)).push_back(case_id);
  }
  unassigned_groups = shuffle_items(std::move(unassigned_groups), kSplitSeed);
  const auto get_case_count = [](const CaseIds& case_ids) { return case_ids.size(); };
  std::ranges::stable_sort(unassigned_groups, std::greater{}, get_case_count);
  for (const CaseIds& group : unassigned_groups)
    std::ranges::copy(group, std::back_inserter(*std::ranges::min_element(validation_sets, {}, get_case_count)));
  return validation_sets;
}

}  // namespace

CaseIds subtract_case_ids(const CaseIds& case_ids, const CaseIds& excluded_ids) {
  const std::set<std::string> excluded_set(excluded_ids.begin(), excluded_ids.end());
  CaseIds remaining_ids = sort_case_ids(case_ids);
  std::erase_if(remaining_ids, [&](const std::string& case_id) { return excluded_set.contains(case_id); });
  return remaining_ids;
}

CaseIds list_split_cases(const Json& splits) {
  std::set<std::string> case_ids;
  for (const Json& split : splits) {
    for (const char* subset_name : {"train", "val"}) case_ids.merge(split.at(subset_name).get<std::set<std::string>>());
  }
  return {case_ids.begin(), case_ids.end()};
}

Json make_default_splits(const CaseIds& case_ids) {
  const CaseIds shuffled_ids = shuffle_items(case_ids, kSplitSeed);
  const auto get_fold_begin = [&](std::size_t fold_index) {
    return shuffled_ids.begin() + static_cast<std::ptrdiff_t>(fold_index * (case_ids.size() / kFoldCount) +
                                                              std::min(fold_index, case_ids.size() % kFoldCount));
  };
  std::vector<CaseIds> validation_sets;
  for (std::size_t fold_index = 0; fold_index < kFoldCount; ++fold_index)
    validation_sets.emplace_back(get_fold_begin(fold_index), get_fold_begin(fold_index + 1));
  return make_splits_json(case_ids, validation_sets);
}

Json make_grouped_splits(const CaseGroups& groups, const Json& previous_splits) {
  const CaseIds case_ids = list_grouped_cases(groups);
  std::map<std::string, std::size_t> fold_by_case;
  for (std::size_t fold_index = 0; fold_index < previous_splits.size(); ++fold_index) {
    for (const std::string& case_id : previous_splits[fold_index].at("val").get<CaseIds>()) {
      if (std::ranges::binary_search(case_ids, case_id)) fold_by_case[case_id] = fold_index;
    }
  }
  if (fold_by_case.empty() && (groups.size() == case_ids.size() || groups.size() == 1))
    return make_default_splits(case_ids);
  const std::vector<CaseIds> validation_sets = assign_groups_to_folds(groups, fold_by_case);
  const bool has_single_fold = std::ranges::any_of(
      validation_sets, [&](const CaseIds& validation_ids) { return validation_ids.size() == case_ids.size(); });
  return has_single_fold ? make_grouped_splits(groups) : make_splits_json(case_ids, validation_sets);
}

Split make_seeded_split(CaseGroups groups, std::uint32_t fold_index) {
  const CaseIds case_ids = list_grouped_cases(groups);
  if (groups.size() == 1) groups = make_singleton_groups(case_ids);
  groups = shuffle_items(std::move(groups), kSplitSeed + fold_index);
  CaseIds validation_ids;
  do {
    std::ranges::copy(groups.back(), std::back_inserter(validation_ids));
    groups.pop_back();
  } while (groups.size() > 1 && case_ids.size() - validation_ids.size() > case_ids.size() * 4 / 5);
  return make_holdout_split(case_ids, validation_ids);
}

Split select_split(const Json& splits, const std::string& fold_name, const CaseIds& case_ids) {
  if (fold_name == "all") return {case_ids, case_ids, {"fold \"all\" uses the training cases for validation"}};
  if (case_ids.empty()) throw InputError("the dataset has no cases");
  const auto fold_index = static_cast<std::uint32_t>(std::stoul(fold_name));
  if (fold_index >= splits.size()) return make_seeded_split(make_singleton_groups(case_ids), fold_index);
  Split split{splits.at(fold_index).at("train").get<CaseIds>(), splits.at(fold_index).at("val").get<CaseIds>()};
  if (split.train_ids.empty() || split.validation_ids.empty())
    throw InputError(
        fmt::format("fold {} has {} training and {} validation cases; expected at least 1 of each. Select "
                    "another fold, or remove the file to generate new splits",
                    fold_name, split.train_ids.size(), split.validation_ids.size()));
  if (const CaseIds unknown_ids = subtract_case_ids(list_split_cases(Json::array({splits[fold_index]})), case_ids);
      !unknown_ids.empty())
    throw InputError(
        fmt::format("fold {} lists cases that are not in the dataset: {}", fold_name, join_truncated(unknown_ids)));
  return split;
}

}  // namespace augscope
