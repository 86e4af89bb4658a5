// The progress and metrics of a training run. Every checkpoint stores the complete history.
#pragma once

#include <optional>
#include <set>

#include "labels/label_scheme.h"

namespace augscope {

inline constexpr const char* kSupervisedTermName = "supervised";

struct LossTermValue {
  std::string name;
  double value = 0;  ///< The term's value before multiplication by its weight.
};
/// Loss term values in the order of list_loss_terms(). In JSON, each term's name is a key of the enclosing object.
using LossTermValues = std::vector<LossTermValue>;

/// Returns the value of the term `term_name`, or NaN if `terms` has no term with that name.
[[nodiscard]] double find_loss_term_value(const LossTermValues& terms, std::string_view term_name);

/// The metrics of one epoch. A missing value is NaN in memory and null in JSON.
struct EpochMetrics {
  double learning_rate = 0;
  double loss = 0;
  LossTermValues loss_terms;
  double validation_loss = 0;
  std::vector<double> dice_by_structure;  ///< Dice of each structure over the validation patches.
  double mean_dice = 0;
  double ema_dice = 0;
  double end_timestamp = 0;  ///< End of the epoch, as Unix time in seconds.
  double duration_seconds = 0;
  double data_wait_seconds = 0;  ///< Time spent blocked on the batch loader.

  /// Returns one record of epochs.jsonl.
  [[nodiscard]] Json to_json(std::size_t epoch_index) const;
  [[nodiscard]] static EpochMetrics from_json(const Json& json);
};

/// Accumulators over the steps of the current epoch.
struct EpochSums {
  int finite_step_count = 0;
  int non_finite_step_count = 0;
  double loss = 0;
  LossTermValues loss_terms;
  double duration_seconds = 0;
  double data_wait_seconds = 0;

  /// Adds `value` to the sum for `term_name`. Appends the term to `loss_terms` if it is not present.
  void add_loss_term(const std::string& term_name, double value);
};

struct TrainingHistory {
  std::uint64_t next_step = 0;  ///< Index of the next step to run.
  std::vector<EpochMetrics> epochs;
  EpochSums epoch_sums;
  int non_finite_step_count = 0;
  double divergence_counter = 0;  ///< Increases by 1 per non-finite step; decreases by 0.1 per finite step.

  [[nodiscard]] Json to_json() const;
  [[nodiscard]] static TrainingHistory from_json(const Json& json);

  /// Computes the means in `epoch_metrics` from `epoch_sums`, appends `epoch_metrics` to `epochs`, and resets
  /// `epoch_sums`. The mean of a loss term that is not in `enabled_term_names` is NaN.
  void finish_epoch(EpochMetrics epoch_metrics, const std::set<std::string>& enabled_term_names);
  /// Returns the maximum `ema_dice` of the first `epoch_count` epochs, or nullopt if all are NaN.
  [[nodiscard]] std::optional<double> find_best_ema_dice(std::size_t epoch_count) const;
  /// Returns the metric series under nnU-Net's logger keys, for a checkpoint's "logging" entry.
  [[nodiscard]] Json to_nnunet_logging() const;
};

}  // namespace augscope
