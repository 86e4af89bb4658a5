// Groups of cases that must not be divided between training and validation.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace augscope {

/// Disjoint lists of case IDs.
using CaseGroups = std::vector<std::vector<std::string>>;

/// Returns the BIDS subject entity in `case_id`, such as "sub-01" for "site_sub-01_T2w", or an empty string.
[[nodiscard]] std::string find_bids_subject(const std::string& case_id);

[[nodiscard]] CaseGroups make_singleton_groups(const std::vector<std::string>& case_ids);

/// Returns the connected components of the cases in `image_key_by_case`, where an edge is an equal BIDS subject or an
/// equal image key. Each group is sorted, and the groups are sorted by their first case.
[[nodiscard]] CaseGroups group_related_cases(const std::map<std::string, std::string>& image_key_by_case);

}  // namespace augscope
