// The results of an audit and their serialization as audit.json.
#pragma once

#include "analysis/audit/shifts.h"
#include "inference/model_directory.h"
#include "metrics/class_matching.h"
#include "metrics/paired_interval.h"

namespace augscope {

struct AuditReport {
  static constexpr int kVersion = 1;
  static constexpr const char* kFileName = "audit.json";

  struct Case {
    std::string name;
    std::uint64_t step = 0;    ///< The SampleKey step used to sample this case's transforms.
    std::string files_digest;  ///< Result of compute_files_digest(). Empty if the report does not record it.
  };
  struct ModelInfo {
    std::string name;
    std::string directory;
    std::string checkpoint_name;
    std::vector<std::vector<std::string>> folds_by_case;  ///< The folds that predicted each case.
    bool use_mirroring = false;
    std::string training_orientation;  ///< The orientation that the scans were turned to, or an empty string.
    bool allow_degenerate = false;
    std::optional<ClassMatching> class_matching;                ///< If absent, equal label values are the same class.
    std::map<std::string, std::uint32_t> checkpoint_checksums;  ///< By fold. Empty if the report does not record them.

    /// Returns the options that load the ensemble which predicted the case at `case_index`.
    [[nodiscard]] ModelOptions get_model_options(std::size_t case_index) const;
  };
  /// One model's Dice per case, averaged over the structures. A case's value is NaN if neither its prediction nor its
  /// reference contains any structure.
  struct CaseScores {
    std::vector<double> dice_by_case;

    [[nodiscard]] double compute_mean_dice() const;
    [[nodiscard]] std::size_t find_min_dice_case_index() const;
  };
  struct Level {
    double strength = 0;
    Json config;
    bool is_applied = false;  ///< False if the transform was skipped in every case.
    std::vector<CaseScores> model_scores;
  };
  struct ShiftResult {
    std::string name;
    Shift::Kind kind = Shift::Kind::Clean;
    /// Whether each model's training config enables this shift; nullopt if the config is unavailable.
    std::vector<std::optional<bool>> seen_in_training;
    std::vector<Level> levels;

    /// Returns whether this shift contributes to compute_shifted_scores().
    [[nodiscard]] bool is_in_aggregate() const;
  };

  std::string dataset_path;
  std::uint64_t seed = 0;
  bool is_held_out = true;
  std::vector<Case> cases;
  std::vector<ModelInfo> models;
  std::vector<ShiftResult> shifts;  ///< The result of each shift; index 0 is the clean (unshifted) condition.
  std::vector<std::string> warnings;
  std::vector<std::string> errors;  ///< One message for each case that could not be scored.

  /// Reads an audit.json file. Throws InputError, with `path` in the message, if the report is invalid or incomplete.
  [[nodiscard]] static AuditReport read(const Path& path);
  [[nodiscard]] Json to_json() const;

  [[nodiscard]] const Level& get_clean_scores() const { return shifts[0].levels[0]; }
  /// Returns per-case Dice averaged over the strengths of each shift, and then over the shifts with is_in_aggregate().
  [[nodiscard]] Level compute_shifted_scores() const;
  /// Returns the per-case Dice of compute_shifted_scores(), restricted to shifts that no model was trained with.
  /// Returns nullopt if no shift meets that condition.
  [[nodiscard]] std::optional<Level> compute_unseen_scores() const;
  /// Returns the shift and level with the minimum mean Dice for `model_index` among the shifts with is_in_aggregate(),
  /// or null pointers if no shift is in the aggregate.
  [[nodiscard]] std::pair<const ShiftResult*, const Level*> find_min_dice_shift(std::size_t model_index) const;
};

/// Returns the paired Dice difference between the model at `model_index` and the first model.
[[nodiscard]] PairedInterval compare_with_baseline(const AuditReport::Level& level, std::size_t model_index);

}  // namespace augscope
