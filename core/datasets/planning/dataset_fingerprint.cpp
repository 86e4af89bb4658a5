#include "datasets/planning/dataset_fingerprint.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/parallel_jobs.h"
#include "base/text.h"
#include "datasets/percentile.h"
#include "datasets/planning/intensity_pool.h"
#include "datasets/preprocessed/cropping.h"
#include "datasets/voxel_digest.h"
#include "image/image_reader.h"
#include "labels/label_scheme.h"

namespace augscope {
namespace {

constexpr std::uint32_t kIntensitySampleCount = 100'000'000;
constexpr std::uint32_t kIntensitySamplingSeed = 1234;

struct CaseProperties {
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  std::string orientation_code;  ///< The axis codes, such as "RAS". Empty if the case could not be read.
  int channel_count = 0;
  std::vector<int> label_values;
  Shape shape;
  Vector spacing{};
  Box crop_box;
  std::vector<IntensityPool> intensity_pools;
  std::string voxel_digest;
};

void compute_case_fingerprint(const Scan& scan, std::optional<int> ignore_label, std::uint32_t sample_count,
                              CaseProperties& properties) {
  const Shape shape = scan.image.grid.shape;
  properties.spacing = scan.image.grid.get_array_spacing();
  const auto [start, size] = properties.crop_box = compute_nonzero_box(scan.image);
  NumpyRandom rng(kIntensitySamplingSeed);
  for (int channel = 0; channel < scan.image.channel_count; ++channel) {
    std::vector<float> foreground_intensities;
    for (int row_index = 0; row_index < size[0] * size[1]; ++row_index) {
      const std::ptrdiff_t row_offset =
          shape.get_row_offset(start[0] + row_index / size[1], start[1] + row_index % size[1]) + start[2];
      for (std::ptrdiff_t i = row_offset; i < row_offset + size[2]; ++i) {
        if (const int label = scan.labels.voxels.get()[i]; label > 0 && label != ignore_label)
          foreground_intensities.push_back(scan.image.voxels.get()[channel * shape.size() + i]);
      }
    }
    properties.intensity_pools.emplace_back().sample_values(foreground_intensities, sample_count, rng);
  }
}

CaseProperties analyze_case(const RawCase& raw_case, const DatasetFingerprint::Options& options,
                            std::optional<int> ignore_label, std::uint32_t sample_count) {
  CaseProperties properties;
  for (const Path& file_path : raw_case.list_files()) {
    if (!exists(file_path)) properties.errors.push_back(fmt::format("{} is missing", file_path.string()));
  }
  if (!properties.errors.empty()) return properties;
  try {
    Scan scan = raw_case.read_scan();
    properties = {
        {}, scan.image.warnings, scan.image.grid.get_orientation_code(), scan.image.channel_count, scan.labels.values};
    if (scan.image.moments.is_constant() && !options.allow_degenerate)
      properties.errors.push_back(
          fmt::format("{}: the image is constant. Remove the case, or add --allow-degenerate", scan.image.name));
    properties.shape = scan.image.grid.shape;
    if (!options.should_compute_fingerprint) return properties;
    properties.voxel_digest = compute_voxel_digest(scan.image);
    scan = with_error_context(raw_case.image_paths[0], [&] {
      return ImageReader::from_name(options.reader_name).convert_scan(std::move(scan));
    });
    compute_case_fingerprint(scan, ignore_label, sample_count, properties);
  } catch (const Error& error) {
    properties.errors.emplace_back(error.what());
  }
  return properties;
}

std::vector<CaseProperties> analyze_cases(const std::vector<RawCase>& cases, const DatasetFingerprint::Options& options,
                                          std::optional<int> ignore_label) {
  const auto sample_count = static_cast<std::uint32_t>(kIntensitySampleCount / cases.size());
  std::vector<CaseProperties> case_properties(cases.size());
  // Analyze the largest file first, serially, to estimate how many cases fit in memory concurrently.
  const auto get_image_file_size = [](const RawCase& raw_case) {
    return is_regular_file(raw_case.image_paths[0]) ? file_size(raw_case.image_paths[0]) : 0;
  };
  const auto largest_case_index =
      static_cast<std::size_t>(std::ranges::max_element(cases, {}, get_image_file_size) - cases.begin());
  const CaseProperties& largest_case_properties = case_properties[largest_case_index] =
      analyze_case(cases[largest_case_index], options, ignore_label, sample_count);
  run_jobs("Checking", cases.size(), options.thread_count,
           16.0 * (largest_case_properties.channel_count + 1) * largest_case_properties.shape.get_voxel_count(),
           [&](std::size_t case_index, int /*thread_count*/) {
             if (case_index != largest_case_index)
               case_properties[case_index] = analyze_case(cases[case_index], options, ignore_label, sample_count);
             if (options.case_callback) options.case_callback();
           });
  return case_properties;
}

Json make_fingerprint_json(std::vector<CaseProperties>& case_properties) {
  Json fingerprint;
  std::vector<double> relative_sizes;
  std::vector<IntensityPool> channel_pools(case_properties[0].channel_count);
  for (CaseProperties& properties : case_properties) {
    fingerprint["spacings"].push_back(properties.spacing);
    fingerprint["shapes_after_crop"].push_back(properties.crop_box.size);
    relative_sizes.push_back(1.0 * properties.crop_box.size[0] * properties.crop_box.size[1] *
                             properties.crop_box.size[2] / properties.shape.get_voxel_count());
    for (std::size_t channel = 0; channel < channel_pools.size(); ++channel)
      channel_pools[channel].merge(std::move(properties.intensity_pools[channel]));
  }
  for (std::size_t channel = 0; channel < channel_pools.size(); ++channel)
    fingerprint["foreground_intensity_properties_per_channel"][fmt::format("{}", channel)] =
        channel_pools[channel].compute_statistics();
  fingerprint["median_relative_size_after_cropping"] = compute_percentile(relative_sizes, 50);
  return fingerprint;
}

}  // namespace

DatasetFingerprint DatasetFingerprint::from_cases(const RawDataset& dataset, const std::vector<RawCase>& cases,
                                                  const Options& options) {
  DatasetFingerprint dataset_fingerprint{dataset.errors, dataset.warnings};
  if (cases.empty()) return dataset_fingerprint;
  std::vector<std::string> scheme_errors;
  const LabelScheme scheme = LabelScheme::from_json(dataset.dataset_json, scheme_errors);
  std::vector<CaseProperties> case_properties = analyze_cases(cases, options, scheme.ignore_label);
  if (!dataset.is_data_list())
    dataset_fingerprint.channel_count = static_cast<int>(parse_channel_names(dataset.dataset_json).size());
  std::set<int> observed_labels;
  std::map<std::string, int> orientation_counts;
  std::map<std::string, std::vector<std::string>> case_ids_by_warning;
  for (std::size_t case_index = 0; case_index < cases.size(); ++case_index) {
    const CaseProperties& properties = case_properties[case_index];
    const std::string& case_id = cases[case_index].id;
    dataset_fingerprint.errors.insert(dataset_fingerprint.errors.end(), properties.errors.begin(),
                                      properties.errors.end());
    for (const std::string& warning : properties.warnings) case_ids_by_warning[warning].push_back(case_id);
    if (properties.orientation_code.empty()) continue;
    ++orientation_counts[properties.orientation_code];
    if (options.should_compute_fingerprint) dataset_fingerprint.voxel_digest_by_case[case_id] = properties.voxel_digest;
    dataset_fingerprint.max_element_count = std::max(
        dataset_fingerprint.max_element_count, 1.0 * properties.channel_count * properties.shape.get_voxel_count());
    if (dataset_fingerprint.channel_count == 0) dataset_fingerprint.channel_count = properties.channel_count;
    if (properties.channel_count != dataset_fingerprint.channel_count)
      dataset_fingerprint.errors.push_back(fmt::format("{} has {} channels, expected {}", case_id,
                                                       properties.channel_count, dataset_fingerprint.channel_count));
    std::vector<int> undeclared_labels;
    std::ranges::copy_if(properties.label_values, std::back_inserter(undeclared_labels), [&](int label) {
      return label < 0 || (scheme.max_label > 0 && label > scheme.max_label && label != scheme.ignore_label);
    });
    if (!undeclared_labels.empty())
      dataset_fingerprint.errors.push_back(fmt::format("{} has labels that dataset.json does not declare: {}", case_id,
                                                       join_truncated(undeclared_labels)));
    observed_labels.insert(properties.label_values.begin(), properties.label_values.end());
  }
  for (const auto& [warning, case_ids] : case_ids_by_warning)
    dataset_fingerprint.warnings.push_back(fmt::format("{}: {}", join_truncated(case_ids), warning));
  if (!dataset_fingerprint.errors.empty()) return dataset_fingerprint;
  if (scheme.ignore_label) observed_labels.erase(*scheme.ignore_label);
  dataset_fingerprint.max_label = *observed_labels.rbegin();
  if (!options.should_compute_fingerprint) return dataset_fingerprint;

  if (dataset_fingerprint.max_label == 0)
    dataset_fingerprint.errors.emplace_back("no case contains a foreground label");
  std::vector<int> missing_labels;
  for (int label = 1; label <= (dataset.is_data_list() ? dataset_fingerprint.max_label : scheme.max_label); ++label) {
    if (!observed_labels.contains(label)) missing_labels.push_back(label);
  }
  if (!missing_labels.empty())
    dataset_fingerprint.warnings.push_back(fmt::format(
        "the network has output channels for labels that occur in no case: {}", join_truncated(missing_labels)));
  dataset_fingerprint.fingerprint_json = make_fingerprint_json(case_properties);
  dataset_fingerprint.fingerprint_json["image_reader_writer"] = options.reader_name;
  dataset_fingerprint.fingerprint_json["orientations"] = orientation_counts;
  return dataset_fingerprint;
}

}  // namespace augscope
