// Finds out which cases of an audited dataset the folds of a model were trained on.
#pragma once

#include "analysis/audit/case_identity.h"
#include "inference/model.h"

namespace augscope {

/// How an audited case relates to a fold's training cases, from the weakest relation to the strongest.
enum class TrainingOverlap : std::uint8_t {
  None,
  ReusedName,      ///< A training case has its name and contrast, and other voxels, so it counts as a new subject.
  UnverifiedName,  ///< A training case has its name, and another contrast or unknown voxels.
  SameSubject,     ///< A training case has its BIDS subject, or its name and its label map.
  SameImage,
};

using OverlapByFold = std::map<std::string, TrainingOverlap>;

/// Returns the overlap of each of `cases` with the folds of `model`; a fold without overlap may be absent. The training
/// cases come from each fold's run.json, else from `splits_path` if it is not empty, else from the splits of the
/// preprocessed dataset. `contrast_name` is the name of the first channel of `cases`. Throws InputError if the training
/// cases are unknown.
[[nodiscard]] std::vector<OverlapByFold> find_training_overlaps(const Model& model, const Path& splits_path,
                                                                const std::vector<CaseIdentity>& cases,
                                                                const std::string& contrast_name, int thread_count);

}  // namespace augscope
