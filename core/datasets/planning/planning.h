// Computes the plans of a raw dataset without writing any file.
#pragma once

#include "datasets/planning/dataset_fingerprint.h"
#include "datasets/preprocessed/dataset.h"

namespace augscope {

/// Returns the content of dataset.json. For a data list, the channels and labels come from `dataset_fingerprint`.
[[nodiscard]] Json make_dataset_json(const RawDataset& raw_dataset, const DatasetFingerprint& dataset_fingerprint);

/// Returns the reader of new plans: the one that `dataset_json` requests, or else one that reorients to RAS.
[[nodiscard]] std::string select_reader_name(const Json& dataset_json);

struct PlanningResult {
  DatasetFingerprint dataset_fingerprint;
  Plans plans;

  /// Reads every case and computes the fingerprint and plans. Throws InputError listing all dataset errors.
  [[nodiscard]] static PlanningResult from_raw_dataset(const RawDataset& raw_dataset,
                                                       const PlansSelection& plans_selection,
                                                       DatasetFingerprint::Options options);
  /// Computes the plans from `dataset_fingerprint`, which must describe all cases as select_reader_name() reads them.
  [[nodiscard]] static PlanningResult from_fingerprint(const RawDataset& raw_dataset,
                                                       const PlansSelection& plans_selection,
                                                       DatasetFingerprint dataset_fingerprint);
};

}  // namespace augscope
