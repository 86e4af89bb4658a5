#include "runs/non_finite_step_record.h"

#include "base/text.h"
#include "formats/json_file.h"
#include "ops/scan_conversion.h"

namespace augscope {

NonFiniteStepRecord NonFiniteStepRecord::open(const Path& path) {
  const Path directory = weakly_canonical(path);
  NonFiniteStepRecord record{{exists(directory / "fault.json") ? directory.parent_path() : directory}};
  if (!exists(record.get_record_path()))
    throw InputError(fmt::format("{}: no record of a non-finite step: {} does not exist", path.string(),
                                 record.get_record_path().string()));
  return with_json_error_context(record.get_record_path(), [&] {
    const Json json = read_json(record.get_record_path());
    return NonFiniteStepRecord{record.run_directory, json.at("seed"),    json.at("step"),
                               json.at("cases"),     json.at("verdict"), json.at("precision")};
  });
}

void NonFiniteStepRecord::save(const BatchSource& batch_source, const Pipeline& pipeline, Shape patch_shape) const {
  Json json{{"version", kVersion}, {"seed", seed},     {"step", step},
            {"cases", case_ids},   {"verdict", cause}, {"precision", precision_name}};
  Json traces = Json::array();
  for (int sample_index = 0; sample_index < std::ssize(case_ids); ++sample_index) {
    const Sample sample = batch_source.sample_patch({seed, step, sample_index});
    StoredCase::write_npz(run_directory.get_non_finite_directory() / fmt::format("sample_{}.npz", sample_index),
                          to_scan(Device(), sample, {}));
    traces.push_back(pipeline
                         .sample_trace({seed, step, sample_index}, patch_shape,
                                       static_cast<int>(sample.channels.size()), sample.anatomy)
                         .to_json());
    json["samples"].push_back({{"origin", sample.origin},
                               {"labels", sample.labels.values},
                               {"masked_channels", *sample.masked_channels},
                               {"anatomy", anatomy_to_json(sample.anatomy)}});
  }
  write_json(run_directory.get_non_finite_directory() / "traces.json", traces);
  write_json(get_record_path(), json);
}

Sample NonFiniteStepRecord::load_patch(int sample_index) const {
  const LabelScheme empty_scheme;
  Sample patch =
      StoredCase(run_directory.get_non_finite_directory(), fmt::format("sample_{}", sample_index), empty_scheme)
          .read_full_sample();
  with_json_error_context(get_record_path(), [&] {
    const Json metadata = read_json(get_record_path()).at("samples").at(sample_index);
    patch.origin = metadata.at("origin");
    patch.labels.values = metadata.at("labels").get<std::vector<int>>();
    patch.masked_channels = metadata.at("masked_channels").get<std::vector<int>>();
    if (metadata.contains("anatomy")) patch.anatomy = parse_anatomy(metadata["anatomy"]);
  });
  const auto [min_label, max_label] =
      std::minmax_element(patch.labels.voxels.get(), patch.labels.voxels.get() + patch.shape.size());
  const std::string error_prefix = fmt::format("{}: samples[{}]", get_record_path().string(), sample_index);
  if (patch.labels.values.empty() || *min_label < patch.labels.values.front() ||
      *max_label > patch.labels.values.back())
    throw InputError(fmt::format("{}.labels is [{}], but the saved patch has labels from {} to {}", error_prefix,
                                 join(patch.labels.values), *min_label, *max_label));
  for (const int channel : *patch.masked_channels) {
    if (channel < 0 || channel >= std::ssize(patch.channels))
      throw InputError(fmt::format("{}.masked_channels contains {}, outside the saved patch's range [0, {})",
                                   error_prefix, channel, patch.channels.size()));
  }
  return patch;
}

}  // namespace augscope
