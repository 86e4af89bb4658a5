#include <unistd.h>

#include <iostream>

#include "base/text.h"
#include "commands/commands.h"
#include "datasets/raw/raw_dataset.h"
#include "formats/json_file.h"
#include "io/file_formats.h"
#include "metrics/segmentation_metrics.h"

namespace augscope {
namespace {

struct EvaluateOptions {
  std::string prediction_path;
  std::string reference_path;
  std::string dataset_json_path;
  std::string device_name = "cpu";
  TextOutput output;
  int thread_count = 0;
  bool print_as_json = false;
  bool match_by_value = false;
  bool allow_default_spacing = false;
};

struct EvaluationCases {
  std::vector<EvaluationSummary::FilePair> file_pairs;
  std::vector<std::string> missing_case_ids;  ///< The reference cases that have no prediction.
};

using PathsByCaseId = std::map<std::string, std::vector<Path>>;

/// Returns the label map at `path`, or the label maps in the directory `path`.
PathsByCaseId list_label_maps(const Path& path) {
  if (!is_directory(path)) return {{get_scan_stem(path.filename()), {path}}};
  PathsByCaseId paths_by_case_id;
  std::vector<std::string> warnings;
  for (const std::string& file_name : list_scan_files(path, &warnings))
    paths_by_case_id[get_scan_stem(file_name)].push_back(path / file_name);
  print_warnings("augscope", warnings);
  return paths_by_case_id;
}

EvaluationCases find_evaluation_cases(const Path& prediction_path, const Path& reference_path) {
  for (const Path& path : {prediction_path, reference_path}) {
    if (!exists(path)) throw InputError(path.string() + ": No such file or directory");
  }
  if (!is_directory(prediction_path) && !is_directory(reference_path)) return {{{prediction_path, reference_path}}, {}};
  PathsByCaseId references = list_label_maps(reference_path);
  EvaluationCases cases;
  std::vector<std::string> errors;
  for (const auto& [case_id, prediction_paths] : list_label_maps(prediction_path)) {
    const auto reference_node = references.extract(case_id);
    if (!reference_node) {
      errors.push_back(fmt::format("{} has no reference in {}", case_id, reference_path.string()));
      continue;
    }
    for (const std::vector<Path>& paths : {prediction_paths, reference_node.mapped()}) {
      if (paths.size() > 1)
        errors.push_back(fmt::format("{} and {} have the same case name; remove or rename one of them",
                                     paths[0].string(), paths[1].string()));
    }
    cases.file_pairs.push_back({prediction_paths[0], reference_node.mapped()[0]});
  }
  if (cases.file_pairs.empty() && errors.empty()) errors.emplace_back("the directory contains no label maps");
  throw_if_errors(prediction_path, errors);
  if (is_directory(prediction_path))
    std::ranges::copy(std::views::keys(references), std::back_inserter(cases.missing_case_ids));
  return cases;
}

/// Returns the labels of the dataset.json that describes the label maps at `path`. That file is in their directory (for
/// predictions), in its parent (for a dataset), or in the model directory (for a fold's validation).
std::optional<LabelScheme> find_label_scheme(const Path& path) {
  const Path directory = canonical(is_directory(path) ? path : absolute(path).parent_path());
  std::vector candidate_directories{directory, directory.parent_path()};
  if (directory.parent_path().filename().string().starts_with("fold_"))
    candidate_directories.push_back(directory.parent_path().parent_path());
  for (const Path& candidate_directory : candidate_directories) {
    const Path json_path = candidate_directory / "dataset.json";
    if (!exists(json_path)) continue;
    // Scoring needs only names and values, so the constraints of training, such as consecutive values, do not apply.
    std::vector<std::string> errors;
    LabelScheme scheme =
        with_json_error_context(json_path, [&] { return LabelScheme::from_json(read_json(json_path), errors); });
    if (!scheme.structures.empty()) return scheme;
    print_warnings(json_path, {"the file is ignored: " + join(errors, "; ")});
  }
  return std::nullopt;
}

ClassMatching match_classes(const EvaluateOptions& options) {
  std::optional<LabelScheme> reference_scheme = find_label_scheme(options.reference_path);
  std::optional<LabelScheme> predicted_scheme = find_label_scheme(options.prediction_path);
  if (!options.dataset_json_path.empty()) {
    // --dataset defines the labels of each side, unless that side's dataset.json numbers the same names differently.
    const LabelScheme requested_scheme = LabelScheme::from_file(options.dataset_json_path);
    for (std::optional<LabelScheme>* scheme : {&reference_scheme, &predicted_scheme}) {
      if (!*scheme || options.match_by_value || !has_conflicting_numbering(**scheme, requested_scheme))
        *scheme = requested_scheme;
    }
  }
  if (reference_scheme && predicted_scheme)
    return ClassMatching::from_schemes(*reference_scheme, *predicted_scheme, options.match_by_value);
  ClassMatching matching =
      ClassMatching::from_scheme(reference_scheme.value_or(predicted_scheme.value_or(LabelScheme{})));
  if (!reference_scheme && matching.reference_ignore_label)
    matching.warnings.push_back(
        fmt::format("reference voxels with label {} are not scored, because it is the predictions' ignore label. If it "
                    "is a class of the reference, pass the reference's dataset.json with --dataset",
                    *matching.reference_ignore_label));
  return matching;
}

bool is_summary_file(const Path& path) {
  try {
    const Json json = read_json(path);
    return json.contains("foreground_mean") && json.contains("metric_per_case");
  } catch (const InputError&) {
    return false;
  }
}

/// Writes `summary_text` to the file of -o or, by default, to PREDICTED/summary.json, where it replaces an earlier
/// summary. The default file is skipped if PREDICTED is a file or is read-only.
void write_summary(const EvaluateOptions& options, const std::string& summary_text) {
  TextOutput output = options.output;
  if (output.path.empty()) {
    if (!is_directory(Path(options.prediction_path))) return;
    output.path = Path(options.prediction_path) / "summary.json";
    if (access(options.prediction_path.c_str(), W_OK) != 0) {
      if (exists(Path(output.path)) && !file_content_equals(output.path, summary_text))
        print_warnings(output.path, {"the file differs from this evaluation, and its directory is read-only"});
      return;
    }
    output.overwrite = output.overwrite || is_summary_file(output.path);
  }
  std::ignore = output.write_or_check_file(summary_text);
}

int run_evaluate_command(const EvaluateOptions& options) {
  const EvaluationCases cases = find_evaluation_cases(options.prediction_path, options.reference_path);
  EvaluationSummary evaluation = EvaluationSummary::evaluate_files(
      cases.file_pairs, match_classes(options), Device("cpu", options.thread_count).get_thread_count(),
      options.allow_default_spacing);
  print_warnings(options.prediction_path, evaluation.warnings);
  std::vector<std::string> lines = evaluation.format_lines();
  if (!cases.missing_case_ids.empty()) {
    const std::size_t reference_count = cases.missing_case_ids.size() + cases.file_pairs.size();
    print_warnings(
        options.reference_path,
        {fmt::format("{} of {} reference cases have no prediction and are skipped: {}", cases.missing_case_ids.size(),
                     reference_count, join_truncated(cases.missing_case_ids))});
    lines.back() += fmt::format(" (without the {} of {} reference cases that have no prediction)",
                                cases.missing_case_ids.size(), reference_count);
    evaluation.summary["missing_predictions"] = cases.missing_case_ids;
  }
  const std::string summary_text = dump_python_json(evaluation.summary);
  write_summary(options, summary_text);
  std::cout << (options.print_as_json ? summary_text : join(lines, "\n") + "\n");
  return kExitSuccess;
}

}  // namespace

void add_evaluate_command(const Command& program) {
  const auto options = std::make_shared<EvaluateOptions>();
  const Command command =
      program.add_subcommand("evaluate", "Evaluate label maps against references and write nnU-Net's summary.json");
  command.add_string_option("PREDICTED", options->prediction_path,
                            "A predicted label map, or a directory of label maps", Command::Requirement::Required);
  command.add_string_option("REFERENCE", options->reference_path,
                            "The reference label map, or a directory with matching case names",
                            Command::Requirement::Required);
  command.add_string_option(
      "--dataset", options->dataset_json_path,
      "The dataset.json that defines the labels (default: those found with PREDICTED and REFERENCE)");
  add_match_by_value_option(command, options->match_by_value);
  command.add_flag("--allow-default-spacing", options->allow_default_spacing,
                   "Pair a file that has no orientation and a spacing of 1 mm with a file of any spacing");
  command.add_flag("--json", options->print_as_json, "Print the complete summary as JSON");
  command.add_string_option("-o,--output", options->output.path,
                            "Output file for the summary (default: PREDICTED/summary.json)");
  command.add_flag("--overwrite", options->output.overwrite,
                   "Replace an existing output file; an earlier PREDICTED/summary.json is always replaced");
  command.add_device_options(options->device_name, options->thread_count);
  command.set_action([options] { return run_evaluate_command(*options); });
}

}  // namespace augscope
