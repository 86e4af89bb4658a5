#include "metrics/segmentation_metrics.h"

#include "base/error.h"
#include "base/parallel_jobs.h"
#include "base/text.h"
#include "image/label_alignment.h"
#include "io/scan_io.h"
#include "metrics/nan_mean.h"

namespace augscope {
namespace {

struct CaseComparison {
  ConfusionMatrix confusion_matrix;
  std::vector<std::string> warnings;
};

/// Throws InputError if one of the volumes has no orientation, so that they are paired by voxel index, and their
/// spacings differ.
void check_unoriented_spacing(const Volume& reference, const Volume& prediction) {
  constexpr double kRelativeSpacingTolerance = 0.01;
  if (reference.grid.space_code != 0 && prediction.grid.space_code != 0) return;
  if (!std::ranges::equal(reference.grid.get_spacing(), prediction.grid.get_spacing(),
                          [](double a, double b) { return std::abs(a - b) <= kRelativeSpacingTolerance * a; }))
    throw InputError(
        fmt::format("{} has a spacing of {} mm, but {} has {} mm. If one file has no geometry and its voxels "
                    "correspond to those of "
                    "the other, add --allow-default-spacing",
                    prediction.name, format_dimensions(prediction.grid.get_spacing()), reference.name,
                    format_dimensions(reference.grid.get_spacing())));
}

CaseComparison compare_label_files(const EvaluationSummary::FilePair& file_pair, bool allow_default_spacing) {
  Volume reference_volume = read_volume(file_pair.reference_path);
  // align_label_map() appends the label map's warnings to those of the image.
  std::vector<std::string> warnings = std::exchange(reference_volume.warnings, {});
  for (std::string& warning : warnings) warning.insert(0, "reference: ");
  const Labels reference_labels = align_label_map(reference_volume, reference_volume);
  reference_volume.voxels = nullptr;
  reference_volume.warnings = std::move(warnings);
  const Volume predicted_volume = read_volume(file_pair.prediction_path);
  const Labels predicted_labels = align_label_map(reference_volume, predicted_volume);
  if (!allow_default_spacing) check_unoriented_spacing(reference_volume, predicted_volume);
  return {compute_confusion_matrix(reference_labels.voxels.get(), predicted_labels.voxels.get(),
                                   reference_volume.grid.shape.size()),
          std::move(reference_volume.warnings)};
}

/// Returns the mean of each metric over `metric_tables`, ignoring NaN.
Json compute_metric_means(const std::vector<const Json*>& metric_tables) {
  Json means = Json::object();
  for (const char* metric_name : {"Dice", "FN", "FP", "IoU", "TN", "TP", "n_pred", "n_ref"}) {
    std::vector<double> values;
    for (const Json* metric_table : metric_tables) values.push_back(metric_table->at(metric_name));
    means[metric_name] = compute_nan_mean(values);
  }
  return means;
}

}  // namespace

ConfusionMatrix compute_confusion_matrix(const Label* reference_labels, const Label* predicted_labels,
                                         std::ptrdiff_t voxel_count) {
  ConfusionMatrix confusion_matrix;
  for (std::ptrdiff_t run_begin = 0, run_end = 0; run_begin < voxel_count; run_begin = run_end) {
    while (run_end < voxel_count && reference_labels[run_end] == reference_labels[run_begin] &&
           predicted_labels[run_end] == predicted_labels[run_begin])
      ++run_end;
    confusion_matrix[{reference_labels[run_begin], predicted_labels[run_begin]}] += run_end - run_begin;
  }
  return confusion_matrix;
}

Json compute_metrics(const ConfusionMatrix& confusion_matrix, const ClassMatching& matching) {
  Json metrics = Json::object();
  for (const ClassMatching::ScoredClass& scored_class : matching.classes) {
    std::array<std::int64_t, 4> confusion_counts{};
    for (const auto& [label_pair, voxel_count] : confusion_matrix) {
      const bool is_in_reference = std::ranges::count(scored_class.reference_labels, label_pair.first) > 0;
      const bool is_predicted = std::ranges::count(scored_class.predicted_labels, label_pair.second) > 0;
      if (label_pair.first != matching.reference_ignore_label)
        confusion_counts[(is_in_reference ? 2 : 0) + (is_predicted ? 1 : 0)] += voxel_count;
    }
    const auto [true_negative_count, false_positive_count, false_negative_count, true_positive_count] =
        confusion_counts;
    const auto compute_ratio = [](std::int64_t numerator, std::int64_t denominator) {
      return denominator > 0 ? static_cast<double>(numerator) / static_cast<double>(denominator) : NAN;
    };
    metrics[scored_class.key] = {
        {"Dice",
         compute_ratio(2 * true_positive_count, 2 * true_positive_count + false_positive_count + false_negative_count)},
        {"FN", false_negative_count},
        {"FP", false_positive_count},
        {"IoU", compute_ratio(true_positive_count, true_positive_count + false_positive_count + false_negative_count)},
        {"TN", true_negative_count},
        {"TP", true_positive_count},
        {"n_pred", true_positive_count + false_positive_count},
        {"n_ref", true_positive_count + false_negative_count}};
  }
  return metrics;
}

Json compute_metrics(const ConfusionMatrix& confusion_matrix, const LabelScheme& scheme) {
  return compute_metrics(confusion_matrix, ClassMatching::from_scheme(scheme));
}

double compute_mean_dice(const ConfusionMatrix& confusion_matrix, ClassMatching matching) {
  matching.add_undeclared_labels(confusion_matrix);
  std::vector<double> dice_scores;
  for (const Json& metrics : compute_metrics(confusion_matrix, matching)) dice_scores.push_back(metrics["Dice"]);
  return compute_nan_mean(dice_scores);
}

double compute_mean_dice(const ConfusionMatrix& confusion_matrix, const LabelScheme& scheme) {
  return compute_mean_dice(confusion_matrix, ClassMatching::from_scheme(scheme));
}

EvaluationSummary EvaluationSummary::evaluate_files(const std::vector<FilePair>& file_pairs, ClassMatching matching,
                                                    int thread_count, bool allow_default_spacing) {
  std::vector<CaseComparison> comparisons(file_pairs.size());
  std::vector<std::string> error_messages(file_pairs.size());
  constexpr double kCaseMemoryBytes = 2e9;
  run_jobs("Scoring", file_pairs.size(), thread_count, kCaseMemoryBytes,
           [&](std::size_t pair_index, int /*thread_count*/) {
             try {
               comparisons[pair_index] = compare_label_files(file_pairs[pair_index], allow_default_spacing);
             } catch (const Error& error) {
               error_messages[pair_index] = error.what();
             }
           });
  std::erase(error_messages, "");
  if (!error_messages.empty()) throw InputError(join(error_messages, "\n"));

  EvaluationSummary evaluation{.warnings = matching.warnings};
  ConfusionMatrix total_confusion_matrix;
  std::map<std::string, std::vector<std::string>> file_names_by_warning;
  for (std::size_t pair_index = 0; pair_index < file_pairs.size(); ++pair_index) {
    for (const auto& [label_pair, voxel_count] : comparisons[pair_index].confusion_matrix)
      total_confusion_matrix[label_pair] += voxel_count;
    for (const std::string& warning : comparisons[pair_index].warnings)
      file_names_by_warning[warning].push_back(file_pairs[pair_index].prediction_path.filename());
  }
  for (const auto& [warning, file_names] : file_names_by_warning)
    evaluation.warnings.push_back(fmt::format("{}: {}", join_truncated(file_names), warning));
  const bool has_declared_classes = !matching.classes.empty();
  if (const std::vector<int> undeclared_labels = matching.add_undeclared_labels(total_confusion_matrix);
      has_declared_classes && !undeclared_labels.empty())
    evaluation.warnings.push_back(fmt::format("labels that dataset.json does not declare are scored as classes: {}",
                                              join_truncated(undeclared_labels)));

  Json case_results = Json::array();
  for (std::size_t pair_index = 0; pair_index < file_pairs.size(); ++pair_index) {
    case_results.push_back({{"metrics", compute_metrics(comparisons[pair_index].confusion_matrix, matching)},
                            {"prediction_file", file_pairs[pair_index].prediction_path.string()},
                            {"reference_file", file_pairs[pair_index].reference_path.string()}});
  }
  Json structure_means = Json::object();
  for (const ClassMatching::ScoredClass& scored_class : matching.classes) {
    std::vector<const Json*> metric_tables;
    for (const Json& case_result : case_results) metric_tables.push_back(&case_result["metrics"][scored_class.key]);
    structure_means[scored_class.key] = compute_metric_means(metric_tables);
  }
  std::vector<const Json*> present_structure_metrics;
  for (const Json& metric_table : structure_means) {
    if (!std::isnan(metric_table["Dice"].get<double>())) present_structure_metrics.push_back(&metric_table);
  }
  evaluation.summary = {{"foreground_mean", compute_metric_means(present_structure_metrics)},
                        {"mean", structure_means},
                        {"metric_per_case", case_results},
                        {"classes", matching.serialize_classes()}};
  return evaluation;
}

std::vector<std::string> EvaluationSummary::format_lines() const {
  std::vector<std::string> lines;
  for (const auto& [key, class_json] : summary["classes"].items())
    lines.push_back(fmt::format("Dice of {}: {}", class_json["name"].get<std::string>(),
                                format_dice(summary["mean"][key]["Dice"])));
  lines.push_back(fmt::format("Mean Dice over {} cases: {}", summary["metric_per_case"].size(),
                              format_dice(summary["foreground_mean"]["Dice"])));
  return lines;
}

std::string format_dice(double dice) { return std::isnan(dice) ? "not present" : fmt::format("{:.4f}", dice); }

}  // namespace augscope
