// Selects the cases that an audit scores, and the folds that predict each.
#pragma once

#include "analysis/audit/audit.h"
#include "analysis/audit/case_identity.h"

namespace augscope {

struct CaseSelection {
  struct SelectedCase {
    CaseIdentity identity;
    std::size_t dataset_index = 0;
    std::vector<std::vector<std::string>> folds_by_model;  ///< The folds that were not trained on the case.
  };

  std::vector<SelectedCase> cases;
  std::vector<std::string> warnings;  ///< Names the cases whose selection or exclusion rests on their names.

  /// Selects up to `options.max_case_count` cases of `dataset` that each of `models` has a held-out fold for. Throws
  /// InputError if there is no such case or the training cases are unknown.
  [[nodiscard]] static CaseSelection from_dataset(const RawDataset& dataset, const std::vector<Model>& models,
                                                  const AuditOptions& options, int thread_count);
};

}  // namespace augscope
