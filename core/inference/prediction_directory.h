// The output directory for predicted label maps. augscope_predict.json records the latest model. A journal records, for
// each label map, its model and the content of its input files and of itself.
#pragma once

#include "datasets/raw/raw_dataset.h"
#include "formats/file_identity.h"
#include "inference/model.h"
#include "inference/result_journal.h"

namespace augscope {

/// Returns the identities of the images of `raw_case` and of their data files, as a JSON array. A file whose inode
/// stamp equals that in `previous_identities`, an earlier result, is not read. Throws InputError if one is unreadable.
[[nodiscard]] Json identify_image_files(const RawCase& raw_case, const Json& previous_identities = Json::array());

class PredictionDirectory {
 public:
  struct PendingCase {
    RawCase raw_case;
    /// The content of the existing label map, if the prediction may replace it.
    std::optional<FileIdentity> replaceable_output;
  };

  /// Throws InputError, before modifying any file, if an output would replace an input image or, without `overwrite`, a
  /// file from another model or input. `model` must outlive this object.
  PredictionDirectory(Path path, const Model& model, const std::vector<RawCase>& cases, bool overwrite);

  /// Returns the cases that have no label map that the model predicted from their current content.
  [[nodiscard]] const std::vector<PendingCase>& get_pending_cases() const { return pending_cases_; }
  [[nodiscard]] std::size_t get_completed_count() const { return completed_count_; }
  [[nodiscard]] Path get_output_path(const RawCase& raw_case) const;
  /// Writes and records `prediction`, which was computed from the files with `input_identities`. An existing label map
  /// that is not replaceable is kept: returns true if it agrees with `prediction`, and false if it does not. Throws
  /// InputError if, since construction, another job has recorded a different model.
  [[nodiscard]] bool write_prediction(const PendingCase& pending_case, const Json& input_identities,
                                      const Scan& prediction, int thread_count) const;

 private:
  void check_inputs_preserved(const std::vector<RawCase>& cases) const;
  /// Adds `raw_case` to the pending cases, or returns the current journal entry of its completed label map.
  [[nodiscard]] std::optional<Json> classify_case(const RawCase& raw_case, bool has_same_model, bool overwrite);
  [[nodiscard]] Json make_journal_entry(const RawCase& raw_case, const Json& input_identities,
                                        const FileIdentity& output_identity) const;
  [[nodiscard]] Json read_record() const;
  void write_model_metadata(const Json& previous_record, const Path& input_directory, bool is_resuming) const;

  Path path_;
  const Model& model_;
  std::string model_digest_;
  Path record_path_;
  ResultJournal journal_;
  std::vector<PendingCase> pending_cases_;
  std::size_t completed_count_ = 0;
};

}  // namespace augscope
