#include "datasets/planning/case_groups.h"

#include <numeric>
#include <regex>

namespace augscope {

std::string find_bids_subject(const std::string& case_id) {
  static const std::regex subject_pattern("(?:^|[^A-Za-z0-9])(sub-[A-Za-z0-9][^_./]*)");
  std::smatch match;
  return std::regex_search(case_id, match, subject_pattern) ? match[1].str() : "";
}

CaseGroups make_singleton_groups(const std::vector<std::string>& case_ids) {
  CaseGroups groups;
  for (const std::string& case_id : case_ids) groups.push_back({case_id});
  return groups;
}

CaseGroups group_related_cases(const std::map<std::string, std::string>& image_key_by_case) {
  // A union-find forest over case indices, in which a root is the smallest index of its tree.
  std::vector<std::size_t> parent_indices(image_key_by_case.size());
  std::iota(parent_indices.begin(), parent_indices.end(), 0);
  const auto find_root = [&](std::size_t index) {
    while (parent_indices[index] != index) index = parent_indices[index] = parent_indices[parent_indices[index]];
    return index;
  };
  std::map<std::string, std::size_t> first_index_by_key;
  for (std::size_t case_index = 0; const auto& [case_id, image_key] : image_key_by_case) {
    for (const std::string& key : {find_bids_subject(case_id), image_key}) {
      if (key.empty()) continue;
      const auto [min_root, max_root] =
          std::minmax({find_root(first_index_by_key.emplace(key, case_index).first->second), find_root(case_index)});
      parent_indices[max_root] = min_root;
    }
    ++case_index;
  }
  CaseGroups groups(image_key_by_case.size());
  for (std::size_t case_index = 0; const auto& [case_id, image_key] : image_key_by_case)
    groups[find_root(case_index++)].push_back(case_id);
  std::erase_if(groups, [](const std::vector<std::string>& group) { return group.empty(); });
  return groups;
}

}  // namespace augscope
