#include <future>
#include <iostream>

#include "base/interrupt.h"
#include "base/progress.h"
#include "base/text.h"
#include "commands/commands.h"
#include "datasets/raw/raw_dataset.h"
#include "inference/prediction_directory.h"
#include "io/file_formats.h"
#include "ops/scan_conversion.h"

namespace augscope {
namespace {

struct PredictOptions {
  std::string model_directory;
  std::string input_path;
  std::string output_directory;
  std::string device_name = "auto";
  ModelCliOptions model_options;
  int thread_count = 0;
  int memory_limit_mib = 0;
  bool overwrite = false;
};

struct LoadedCase {
  Json input_identities;
  PreprocessResult preprocessed_input;
};

/// Returns the case that contains the scan at `input_path`, with the files of its other channels.
RawCase find_single_case(const Path& input_path, int channel_count) {
  const Path scan_path = find_header_file(input_path);
  std::vector<std::string> ignored_errors;
  for (const RawCase& raw_case :
       find_raw_cases(absolute(scan_path).parent_path(), channel_count, true, ignored_errors)) {
    if (std::ranges::count(raw_case.image_paths, scan_path.filename(), &Path::filename) > 0) return raw_case;
  }
  constexpr std::string_view kFirstChannelSuffix = "_0000";
  std::string case_id = get_scan_stem(scan_path.filename());
  if (case_id.size() > kFirstChannelSuffix.size() && case_id.ends_with(kFirstChannelSuffix))
    case_id.resize(case_id.size() - kFirstChannelSuffix.size());
  return {.id = case_id, .image_paths = {scan_path}};
}

/// Returns at least one case. Appends a message to `errors` for each scan in a directory that forms no valid case.
std::vector<RawCase> find_input_cases(const Path& input_path, int channel_count, std::vector<std::string>& errors) {
  if (!exists(input_path)) throw InputError(input_path.string() + ": No such file or directory");
  if (!is_directory(input_path)) return {find_single_case(input_path, channel_count)};
  std::vector<std::string> warnings;
  std::vector<RawCase> cases = find_raw_cases(input_path, channel_count, true, errors, &warnings);
  print_warnings("augscope", warnings);
  if (cases.empty() && errors.empty()) errors.emplace_back("the directory contains no scans");
  if (cases.empty()) throw_if_errors(input_path, errors);
  return cases;
}

/// Predicts and writes the pending cases of `directory`. Returns one error message per failed case.
std::vector<std::string> predict_pending_cases(const Model& model, const PredictionDirectory& directory,
                                               int thread_count) {
  const std::vector<PredictionDirectory::PendingCase>& pending_cases = directory.get_pending_cases();
  const auto load_case_async = [&](std::size_t case_index) {
    return std::async(case_index < pending_cases.size() ? std::launch::async : std::launch::deferred, [&, case_index] {
      const RawCase& raw_case = pending_cases[case_index].raw_case;
      // The files are identified before they are read, so that a concurrent write invalidates the prediction.
      return LoadedCase{identify_image_files(raw_case),
                        model.preprocess_input(raw_case.read_scan(), case_index == 0 ? thread_count : 1)};
    });
  };
  std::vector<std::string> errors;
  std::future<LoadedCase> next_case_future = load_case_async(0);
  ProgressBar progress("Predicting", pending_cases.size());
  for (std::size_t case_index = 0; case_index < pending_cases.size(); ++case_index, progress.advance()) {
    const RawCase& raw_case = pending_cases[case_index].raw_case;
    const Path output_path = directory.get_output_path(raw_case);
    next_case_future.wait();
    std::future<LoadedCase> current_case_future = std::exchange(next_case_future, load_case_async(case_index + 1));
    Json input_identities;
    Scan prediction;
    try {
      const LoadedCase loaded_case = current_case_future.get();
      const auto& [scan, crop_geometry] = loaded_case.preprocessed_input;
      input_identities = loaded_case.input_identities;
      print_warnings(raw_case.id, scan.image.warnings);
      prediction =
          model.predict_labels(to_sample(Device(), scan, NormalizationMode::None), crop_geometry, throw_if_interrupted);
    } catch (const GpuMemoryError&) {
      throw;
    } catch (const Error& error) {
      errors.push_back(
          fmt::format("case {}: {}{}", raw_case.id, error.what(),
                      exists(output_path) ? fmt::format(". {} was not updated", output_path.string()) : ""));
      continue;
    }
    if (!directory.write_prediction(pending_cases[case_index], input_identities, prediction, thread_count))
      errors.push_back(fmt::format(
          "case {}: {} differs from the prediction and was kept, because it was modified or has another origin. Remove "
          "it, or add --overwrite",
          raw_case.id, output_path.string()));
  }
  return errors;
}

int run_predict_command(const PredictOptions& options) {
  install_interrupt_handlers();
  ModelOptions model_options = options.model_options.get_validated_selection();
  model_options.directory = options.model_directory;
  model_options.logit_memory_bytes = options.memory_limit_mib * 1048576.0;
  const Device device(options.device_name, options.thread_count);
  const Model model(model_options, device);
  print_warnings(options.model_directory, model.get_warnings());
  std::vector<std::string> errors;
  const std::vector<RawCase> cases =
      find_input_cases(options.input_path, static_cast<int>(model.get_plans().channel_normalizations.size()), errors);
  const std::size_t case_count = cases.size() + errors.size();
  const PredictionDirectory directory(options.output_directory, model, cases, options.overwrite);
  std::ranges::move(predict_pending_cases(model, directory, device.get_thread_count()), std::back_inserter(errors));
  const std::size_t completed_count = directory.get_completed_count();
  std::cerr << fmt::format(
      "Predicted {} of {} cases into {} with fold {} ({}){}.\n", case_count - completed_count - errors.size(),
      case_count, options.output_directory, join(model.get_folds()), device.get_description(),
      completed_count > 0 ? fmt::format(", and skipped {} already completed", completed_count) : "");
  throw_if_errors(options.input_path, errors);
  return kExitSuccess;
}

}  // namespace

void add_predict_command(const Command& program) {
  const auto options = std::make_shared<PredictOptions>();
  const Command command =
      program.add_subcommand("predict", "Segment scans with a model trained by augscope or nnU-Net");
  command.add_string_option("MODEL", options->model_directory,
                            "The model directory that contains plans.json, or a fold directory",
                            Command::Requirement::Required);
  command.add_string_option("INPUT", options->input_path,
                            "A scan, or a directory of scans named CASE_0000.nii.gz and so on by channel",
                            Command::Requirement::Required);
  command.add_string_option("-o,--out", options->output_directory, "Output directory for the label maps",
                            Command::Requirement::Required);
  options->model_options.add_options(command);
  command.add_integer_option(
      "--memory", options->memory_limit_mib, 1, 1 << 24,
      "Memory limit in MiB for the blended logits; a lower limit is slower (default: up to 8192, or 4096 on a GPU)");
  command.add_flag("--overwrite", options->overwrite,
                   "Predict completed cases again, and replace the results of other models");
  command.add_device_options(options->device_name, options->thread_count);

  command.set_action([options] { return run_predict_command(*options); });
}

}  // namespace augscope
