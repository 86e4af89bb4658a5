// Training and validation splits of each fold (splits_final.json).
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "datasets/planning/case_groups.h"

namespace augscope {

struct Split {
  std::vector<std::string> train_ids;
  std::vector<std::string> validation_ids;
  std::vector<std::string> warnings;
};

/// Returns the elements of `case_ids` that are not in `excluded_ids`, sorted.
[[nodiscard]] std::vector<std::string> subtract_case_ids(const std::vector<std::string>& case_ids,
                                                         const std::vector<std::string>& excluded_ids);
/// Returns the sorted IDs of the cases in any fold of `splits`. Throws Json::exception if `splits` is malformed.
[[nodiscard]] std::vector<std::string> list_split_cases(const Json& splits);

/// Returns nnU-Net's default 5-fold split of the sorted `case_ids`, or one fold per case if there are fewer than five.
[[nodiscard]] Json make_default_splits(const std::vector<std::string>& case_ids);

/// Returns a cross-validation with up to five folds that divides no group. A case in `previous_splits`, an earlier
/// result, keeps its fold. Without such cases, returns make_default_splits() if each group has one case or there is
/// only one group.
[[nodiscard]] Json make_grouped_splits(const CaseGroups& groups, const Json& previous_splits = Json::array());

/// Returns the 80:20 split for a `fold_index` outside splits_final.json. It divides no group unless there is only one,
/// and equals nnU-Net's if each group has one case. `groups` must not be empty.
[[nodiscard]] Split make_seeded_split(CaseGroups groups, std::uint32_t fold_index);

/// Returns the split for `fold_name`, which is a fold index or "all". An index outside `splits` selects a seeded 80:20
/// split, as in nnU-Net. Throws InputError if the fold contains a case that is not in the sorted `case_ids`.
[[nodiscard]] Split select_split(const Json& splits, const std::string& fold_name,
                                 const std::vector<std::string>& case_ids);

}  // namespace augscope
