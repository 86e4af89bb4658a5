#include <iostream>
#include <mutex>
#include <regex>
#include <set>

#include "analysis/anatomy_warnings.h"
#include "base/error.h"
#include "base/text.h"
#include "commands/commands.h"
#include "datasets/sampling/preprocessed_case.h"
#include "datasets/scan_source.h"
#include "datasets/training_orientation.h"
#include "io/file_formats.h"
#include "io/scan_io.h"
#include "labels/label_pairs.h"
#include "ops/label_counts.h"
#include "ops/scan_conversion.h"
#include "pipeline/batch.h"

namespace augscope {
namespace {

struct AugmentOptions {
  std::string image_path;
  std::string labels_path;
  std::string config_path_or_preset;
  std::string output_directory;
  std::string normalization_name;
  std::string plans_path;
  std::string configuration_name = Plans::kDefaultConfigurationName;
  std::string output_format = "nii.gz";
  std::string device_name = "auto";
  std::vector<std::string> skipped_transforms;
  std::vector<std::string> forced_transforms;
  std::vector<int> patch_shape;
  std::uint64_t seed = 0;
  std::uint64_t first_step = 0;
  int sample_count = 0;
  int batch_size = 0;
  int thread_count = 0;
  bool allow_degenerate = false;
  bool reorient = false;
  bool write_stages = false;
  bool dry_run = false;
  bool overwrite = false;

  [[nodiscard]] SampleKey get_sample_key(int sample_index) const {
    return {seed, first_step + sample_index / batch_size, sample_index % batch_size};
  }
  [[nodiscard]] Path get_sample_directory(int sample_index) const {
    return Path(output_directory) / fmt::format("{:03}", sample_index);
  }
};

/// The scan as the pipeline receives it, and what is needed to write the results.
struct AugmentInput {
  Scan scan;
  Anatomy anatomy;
  std::optional<LabelScheme> label_scheme;
  std::optional<PreprocessedCase> preprocessed_case;  ///< Set with --plans.
  std::optional<Grid> stored_grid;                    ///< The grid of the input file; set with --reorient.

  [[nodiscard]] Scan make_output_scan(const Device& device, const Sample& sample) const {
    Scan output_scan = to_scan(device, sample, scan.image.grid);
    if (stored_grid) return restore_axis_order(std::move(output_scan), *stored_grid);
    return restore_ignore_label(std::move(output_scan),
                                preprocessed_case && label_scheme ? label_scheme->ignore_label : std::nullopt);
  }
};

AugmentInput read_input(const AugmentOptions& options, int thread_count) {
  AugmentInput input{read_scan(options.image_path, options.labels_path)};
  if (!options.plans_path.empty())
    input.label_scheme = PreprocessedCase::read_adjacent_label_scheme(options.plans_path);
  if (!input.label_scheme) input.label_scheme = find_label_scheme(options.labels_path, input.scan.image.warnings);
  if (!options.plans_path.empty()) {
    Plans plans = Plans::read(options.plans_path, options.configuration_name);
    load_training_orientation(plans, Path(options.plans_path).parent_path());
    input.preprocessed_case.emplace(std::move(input.scan), std::move(plans), input.label_scheme, thread_count,
                                    options.allow_degenerate);
    input.scan = input.preprocessed_case->get_scan();
    input.anatomy = input.preprocessed_case->get_anatomy();
    return input;
  }
  if (options.reorient) {
    input.stored_grid = input.scan.image.grid;
    input.scan = reorient_to_ras(std::move(input.scan));
  }
  input.anatomy = Anatomy::from_grid(input.scan.image.grid,
                                     input.label_scheme ? find_label_pairs(*input.label_scheme) : LabelPairs{});
  return input;
}

Overrides make_overrides(const AugmentOptions& options) {
  Overrides overrides;
  for (const std::string& transform_name : options.skipped_transforms) overrides[transform_name] = Override::Skip;
  for (const std::string& transform_name : options.forced_transforms) {
    if (std::ranges::count(options.skipped_transforms, transform_name) > 0)
      throw UsageError(quote_text(transform_name) + " is passed to both --skip and --force");
    overrides[transform_name] = Override::Force;
  }
  return overrides;
}

/// Returns the files in `directory` whose names match the output files of a sample.
std::set<Path> list_sample_files(const Path& directory) {
  static const std::regex volume_stem_pattern(R"(image|labels|reference|[0-9]{2}_\w+)");
  std::set<Path> files;
  std::error_code ignored_error;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored_error)) {
    const std::string file_name = entry.path().filename().string();
    const bool is_volume = std::ranges::count(list_output_extensions(), get_scan_extension(file_name)) > 0 &&
                           std::regex_match(get_scan_stem(file_name), volume_stem_pattern);
    if (is_volume || file_name == "trace.json") files.insert(entry);
  }
  return files;
}

/// Throws InputError if an input file would be replaced, or if an output file exists and --overwrite is not set. Then
/// deletes trace.json from each sample directory to be rewritten, which marks that directory as incomplete.
void prepare_output_directory(const AugmentOptions& options, int sample_count) {
  std::error_code ignored_error;
  for (int sample_index = 0; sample_index < sample_count; ++sample_index) {
    for (const Path& file_path : list_sample_files(options.get_sample_directory(sample_index))) {
      if (equivalent(file_path, options.image_path, ignored_error) ||
          equivalent(file_path, options.labels_path, ignored_error))
        throw InputError(file_path.string() + " is an input and would be overwritten: choose another --out");
      if (!options.overwrite)
        throw InputError(file_path.string() + " exists: add --overwrite, or choose another --out");
      check_replaceable(file_path);
    }
  }
  for (int sample_index = 0; sample_index < sample_count; ++sample_index)
    remove(options.get_sample_directory(sample_index) / "trace.json", ignored_error);
  if (!list_sample_files(options.get_sample_directory(sample_count)).empty())
    print_warnings(options.get_sample_directory(sample_count),
                   {"this and any later sample directories are from an earlier run and are not overwritten"});
}

/// Augments `sample` and writes it to `sample_directory`. trace.json is written last, so its presence marks the
/// directory as complete. Returns the input label values that are missing from the output.
std::vector<int> write_sample(const AugmentOptions& options, const Path& sample_directory, const Trace& trace,
                              const Device& device, Sample sample, const AugmentInput& input) {
  create_directory_tree(sample_directory);
  const LabelCounts input_label_counts = count_labels(device, sample);
  std::set<Path> stale_files = list_sample_files(sample_directory);
  const auto register_output_path = [&](const std::string& file_stem) {
    Path file_path = sample_directory / fmt::format("{}.{}", file_stem, options.output_format);
    stale_files.erase(file_path);
    return file_path;
  };
  const auto write_stage = [&](const std::string& file_stem) {
    write_image(register_output_path(file_stem), input.make_output_scan(device, sample).image,
                device.get_thread_count());
  };
  std::vector<ChannelStatusList> step_statuses;
  for (std::size_t step_index = 0, applied_count = 0; step_index < trace.steps.size(); ++step_index) {
    const TraceStep& step = trace.steps[step_index];
    step_statuses.push_back(download_statuses(device, trace.apply(step_index, device, sample)));
    if (!options.write_stages) continue;
    if (step.is_applied && (step.role == TraceStep::Role::Transform || step.role == TraceStep::Role::Restore)) {
      write_stage(fmt::format("{:02}_{}", ++applied_count, step.get_name()));
    }
    if (step_index + 1 == trace.shared_end_index) write_stage("reference");
  }
  const Scan output_scan = input.make_output_scan(device, sample);
  write_image(register_output_path("image"), output_scan.image, device.get_thread_count());
  if (sample.labels) write_labels(register_output_path("labels"), output_scan, device.get_thread_count());
  Json trace_json = trace.to_json(step_statuses);
  trace_json["input_normalization"] = options.normalization_name;
  const LabelCounts output_label_counts = count_labels(device, sample);
  std::map<int, std::array<int, 2>> voxel_counts_by_label;
  for (const auto& [label, voxel_count] : input_label_counts) voxel_counts_by_label[label][0] = voxel_count;
  for (const auto& [label, voxel_count] : output_label_counts) voxel_counts_by_label[label][1] = voxel_count;
  for (const auto& [label, voxel_counts] : voxel_counts_by_label)
    trace_json["label_voxels"][std::to_string(label)] = voxel_counts;
  for (const Path& file_path : stale_files) remove(file_path);
  write_file(sample_directory / "trace.json", {trace_json.dump(2), "\n"});
  return find_removed_labels(input_label_counts, output_label_counts, trace.find_exchanged_pairs(trace.steps.size()));
}

int run_augment_command(AugmentOptions& options) {
  if (!options.plans_path.empty() && (!options.patch_shape.empty() || !options.normalization_name.empty()))
    throw UsageError("--plans cannot be combined with --patch or --normalize: the plans define both");
  if (!options.plans_path.empty() && options.reorient)
    throw UsageError("--plans cannot be combined with --reorient: the plans define the axis order");
  if (options.dry_run && (!options.output_directory.empty() || options.write_stages))
    throw UsageError("--dry-run writes no files and cannot be combined with --out or --stages");
  if (!options.dry_run && options.output_directory.empty()) throw UsageError("--out is required without --dry-run");
  const Overrides overrides = make_overrides(options);
  const Device device(options.device_name, options.thread_count);
  const Pipeline pipeline(load_config_and_print_warnings(options.config_path_or_preset), overrides);
  const AugmentInput input = read_input(options, device.get_thread_count());
  const Scan& scan = input.scan;
  const std::optional<PreprocessedCase>& preprocessed_case = input.preprocessed_case;
  if (preprocessed_case && input.label_scheme) pipeline.check_max_label(input.label_scheme->max_label);
  if (options.normalization_name.empty()) options.normalization_name = preprocessed_case ? "plans" : "zscore";
  if (options.batch_size == 0) options.batch_size = preprocessed_case ? preprocessed_case->get_plans().batch_size : 1;
  const Volume& image = scan.image;
  print_warnings(image.name, image.warnings);

  const Shape patch_shape = preprocessed_case ? preprocessed_case->get_plans().patch_size
                            : options.patch_shape.empty()
                                ? image.grid.shape
                                : Shape{options.patch_shape[0], options.patch_shape[1], options.patch_shape[2]};
  check_volume_size("the patch", patch_shape.d, patch_shape.h, patch_shape.w, image.channel_count);

  print_warnings(options.config_path_or_preset, format_anatomy_warnings(check_anatomy(
                                                    pipeline, scan, patch_shape, input.anatomy, input.label_scheme)));
  const int sample_count = options.sample_count > 0 ? options.sample_count : options.batch_size;
  const auto sample_trace = [&](int sample_index) {
    return pipeline.sample_trace(options.get_sample_key(sample_index), patch_shape, image.channel_count, input.anatomy);
  };
  if (options.dry_run) {
    for (int sample_index = 0; sample_index < sample_count; ++sample_index)
      print_json(sample_trace(sample_index).to_json(), -1);
    return kExitSuccess;
  }
  std::ignore = sample_trace(0);  // Rejects a config incompatible with the scan before any file is modified.
  prepare_output_directory(options, sample_count);
  const NormalizationMode normalization_mode = options.normalization_name == "zscore" ? NormalizationMode::ZScore
                                               : options.normalization_name == "ct"   ? NormalizationMode::Ct
                                                                                      : NormalizationMode::None;
  std::mutex mutex;
  std::map<int, int> removal_count_by_label;
  const auto write_samples = [&] {
    const Sample full_sample = preprocessed_case ? Sample{} : to_sample(device, scan, normalization_mode);
    for_each_sample(device, sample_count, image.grid.shape, [&](int sample_index, const Device& worker_device) {
      const Sample input_sample =
          preprocessed_case
              ? preprocessed_case->sample_patch(worker_device, options.get_sample_key(sample_index), options.batch_size)
              : full_sample;
      const std::vector<int> removed_labels =
          write_sample(options, options.get_sample_directory(sample_index), sample_trace(sample_index), worker_device,
                       input_sample, input);
      const std::scoped_lock lock(mutex);
      for (const int label : removed_labels) ++removal_count_by_label[label];
    });
  };
  device.with_memory_context(write_samples, [&] {
    return fmt::format("while augmenting {}. Free the GPU of other processes, or use a smaller --patch or --device cpu",
                       describe_batch(1, image.channel_count, patch_shape));
  });
  std::vector<std::string> removal_descriptions;
  removal_descriptions.reserve(removal_count_by_label.size());
  for (const auto& [label, removal_count] : removal_count_by_label)
    removal_descriptions.push_back(fmt::format("{} (in {} of {} samples)", label, removal_count, sample_count));
  if (!removal_descriptions.empty())
    print_warnings(options.output_directory, {"labels removed by augmentation: " + join(removal_descriptions)});
  std::cerr << "Wrote " << sample_count << (sample_count == 1 ? " sample" : " samples") << " to "
            << options.output_directory << " (" << device.get_description() << "). The scan was "
            << (preprocessed_case                                 ? "preprocessed and cropped according to the plans"
                : normalization_mode == NormalizationMode::ZScore ? "z-scored"
                : normalization_mode == NormalizationMode::Ct     ? "normalized as CT"
                                                                  : "not normalized")
            << (preprocessed_case ? ".\n" : " and not resampled.\n");
  return kExitSuccess;
}

}  // namespace

void add_augment_command(const Command& program) {
  const auto options = std::make_shared<AugmentOptions>();
  const Command command = program.add_subcommand(
      "augment", "Write augmented copies of a scan, each with a trace of the sampled parameters");
  command.add_string_option("IMAGE", options->image_path, "A " + describe_file_formats() + " file, or `phantom`",
                            Command::Requirement::Required);
  command.add_string_option("--labels", options->labels_path, "Label map of the image");
  command.add_string_option("--config", options->config_path_or_preset, "A config file or a preset name",
                            Command::Requirement::Required);
  command.add_string_option("--out", options->output_directory,
                            "Output directory for the samples 000/, 001/ and so on");
  command.add_integer_option("--seed", options->seed, "Random seed (default: 0)");
  command.add_integer_option("--count", options->sample_count, 1, 10'000'000, "Number of samples (default: one batch)");
  command.add_integer_option(
      "--batch", options->batch_size, 1, 65536,
      "Number of consecutive samples that share per-batch random values (default: 1, or from --plans)");
  command.add_integer_option("--step", options->first_step, "Step index of the first batch (default: 0)");
  command.add_integer_list_option("--patch", options->patch_shape, 3, 1,
                                  "D,H,W of the patch that the CPU section crops (default: the full scan)");
  command.add_choice_option("--normalize", options->normalization_name, {"zscore", "ct", "none"},
                            "Intensity normalization applied before the pipeline (default: zscore)");
  command.add_flag(
      "--reorient", options->reorient,
      "Run the pipeline in RAS axis order, as the explorer does, and write the result in the input's order");
  command.add_string_option("--plans", options->plans_path,
                            "An nnU-Net plans file: use the trainer's axes, spacing, normalization and patches");
  command.add_string_option("--configuration", options->configuration_name,
                            "Name of a 3D configuration in the plans (default: 3d_fullres)");
  command.add_flag("--allow-degenerate", options->allow_degenerate,
                   "Accept a scan whose size or intensities do not fit --plans");
  command.add_string_list_option("--skip", options->skipped_transforms, "Never apply this transform; may be repeated");
  command.add_string_list_option("--force", options->forced_transforms, "Always apply this transform; may be repeated");
  command.add_flag("--stages", options->write_stages,
                   "Also write the shared geometric output and the image after each transform");
  command.add_flag("--dry-run", options->dry_run, "Only sample the parameters, and print one JSON trace per line");
  std::vector<std::string> format_names;
  for (const std::string& extension : list_output_extensions()) format_names.push_back(extension.substr(1));
  command.add_choice_option("--format", options->output_format, format_names, "File format of the output volumes");
  command.add_flag("--overwrite", options->overwrite, "Replace existing samples in the output directory");
  command.add_device_options(options->device_name, options->thread_count);
  command.set_action([options] { return run_augment_command(*options); });
}

}  // namespace augscope
