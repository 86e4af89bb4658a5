#include "training/final_validation.h"

#include "base/bytes.h"
#include "base/interrupt.h"
#include "base/progress.h"
#include "base/text.h"
#include "formats/file_identity.h"
#include "formats/json_file.h"
#include "formats/zip.h"
#include "inference/model.h"
#include "inference/result_journal.h"
#include "io/file_formats.h"
#include "io/scan_io.h"
#include "metrics/segmentation_metrics.h"

namespace augscope {
namespace {

/// Returns the checksums of everything that a validation prediction is computed from, apart from the model.
Json identify_validation_input(const Sample& sample, const Path& reference_path) {
  Json checksums = Json::array({FileIdentity::from_file(reference_path).crc32});
  for (const auto& channel : sample.channels)
    checksums.push_back(compute_crc32(view_as_bytes(channel.data(), sample.shape.size())));
  return checksums;
}

}  // namespace

void validate_cases(const Dataset& dataset, const std::vector<std::string>& case_ids, const RunDirectory& run_directory,
                    const Device& device, const std::string& precision_name, const ProcessGroup& process_group,
                    RunLog& log) {
  std::vector<EvaluationSummary::FilePair> file_pairs;
  for (const std::string& case_id : case_ids) {
    file_pairs.push_back({run_directory.get_summary_path().parent_path() /
                              (case_id + get_output_extension(dataset.get_file_extension())),
                          dataset.get_reference_path(case_id)});
    if (has_scan_io() && exists(dataset.get_reference_path(case_id)) &&
        exists(dataset.get_array_directory() / (case_id + ".pkl")))
      continue;
    log.log_warnings({fmt::format("skipping the final validation: case {} requires {}, {}.pkl and a build with ITK",
                                  case_id, dataset.get_reference_path(case_id).string(), case_id)});
    return;
  }
  create_directory_tree(run_directory.get_summary_path().parent_path());
  const Model model({.directory = run_directory.path, .precision_name = precision_name}, device);
  const std::string model_digest = model.compute_digest();
  const ResultJournal journal(run_directory.get_summary_path().parent_path() / ".augscope_validation.jsonl");
  const auto predict_case = [&](std::size_t case_index) {
    const EvaluationSummary::FilePair& file_pair = file_pairs[case_index];
    const StoredCase stored_case = dataset.open_case(case_ids[case_index]);
    const Sample sample = stored_case.read_full_sample();
    const Json input_identity = identify_validation_input(sample, file_pair.reference_path);
    const auto make_identity = [&] {
      return Json::array({model_digest, input_identity, FileIdentity::from_file(file_pair.prediction_path).crc32});
    };
    const Json* entry = journal.find_entry(case_ids[case_index]);
    if (entry != nullptr && exists(file_pair.prediction_path) && entry->value("identity", Json()) == make_identity())
      return;
    const CropGeometry crop_geometry =
        *stored_case.read_crop_geometry(read_volume(file_pair.reference_path).grid, dataset.plans);
    write_labels(file_pair.prediction_path, model.predict_labels(sample, crop_geometry, throw_if_interrupted),
                 device.get_thread_count());
    journal.append_entry(case_ids[case_index], [&] { return Json{{"identity", make_identity()}}; });
  };
  const std::size_t world_size = process_group.get_environment().world_size;
  ProgressBar progress_bar(process_group.is_rank_zero() ? "Predicting the validation cases" : "",
                           (case_ids.size() + world_size - 1) / world_size);
  for (std::size_t first_case_index = 0; first_case_index < case_ids.size();
       first_case_index += world_size, progress_bar.advance()) {
    bool is_interrupted = false;
    try {
      const std::size_t case_index = first_case_index + process_group.get_environment().rank;
      if (case_index < case_ids.size())
        with_error_context("case " + case_ids[case_index], [&] { predict_case(case_index); });
    } catch (const InterruptedError&) {
      is_interrupted = true;
    }
    if (process_group.all_reduce_sum({is_interrupted ? 1.0 : 0.0})[0] > 0)
      throw InterruptedError("Interrupted by a signal while predicting the validation cases. Continue with --resume.");
  }
  if (!process_group.is_rank_zero()) return;
  const EvaluationSummary evaluation = EvaluationSummary::evaluate_files(
      file_pairs, ClassMatching::from_scheme(dataset.label_scheme), device.get_thread_count());
  write_json(run_directory.get_summary_path(), evaluation.summary);
  log.log_warnings(evaluation.warnings);
  for (const std::string& line : evaluation.format_lines()) log.log_info(line);
}

}  // namespace augscope
