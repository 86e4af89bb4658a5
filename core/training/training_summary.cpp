#include "training/training_summary.h"

#include "analysis/anatomy_warnings.h"
#include "base/error.h"
#include "base/text.h"
#include "datasets/sampling/batch_source.h"
#include "image/label_alignment.h"
#include "io/scan_io.h"

namespace augscope {
namespace {

/// Reads the label file of `case_id`, with the channel count of the plans. The result has no labels if the file is
/// unreadable.
Scan read_reference_scan(const Dataset& dataset, const std::string& case_id) {
  Scan scan;
  try {
    scan.image = read_volume(dataset.get_reference_path(case_id));
    scan.labels = align_label_map(scan.image, scan.image);
  } catch (const Error&) {
    scan = {};
  }
  scan.image.channel_count = static_cast<int>(dataset.plans.channel_normalizations.size());
  return scan;
}

}  // namespace

void log_augmentation_summary(const Dataset& dataset, const std::string& case_id, const Pipeline& pipeline,
                              RunLog& log) {
  const Anatomy anatomy = BatchSource(dataset, {case_id}, 1, &pipeline).read_anatomy(case_id);
  // Array axis 2 - i of the default Grid runs along world axis i.
  const auto get_axis_name = [&](int axis) {
    return Grid{}.get_anatomical_axis_name(2 - anatomy.directions[axis].world_axis);
  };
  if (!anatomy.is_orientation_assumed)
    log.log_info(fmt::format("Array axes: 0 {}, 1 {}, 2 {}", get_axis_name(0), get_axis_name(1), get_axis_name(2)));
  const LabelPairs label_pairs = pipeline.get_label_pairs(anatomy);
  for (int transform_index = 0; transform_index < std::ssize(pipeline.get_config().transforms); ++transform_index) {
    const ConfiguredTransform& configured_transform = pipeline.get_config().transforms[transform_index];
    if (configured_transform.transform.flip_axes.empty() || !pipeline.can_apply(transform_index)) continue;
    std::vector<std::string> axis_names;
    for (const FlipAxis axis : configured_transform.transform.flip_axes)
      axis_names.push_back(get_axis_name(axis.to_array_axis(anatomy)));
    const bool exchanges_labels = !label_pairs.empty() && pipeline.can_flip_left_right(transform_index, anatomy);
    log.log_info(
        fmt::format("{} flips {}{}", configured_transform.descriptor->name, join(axis_names),
                    exchanges_labels ? "; an L–R flip exchanges labels " + format_label_pairs(label_pairs) : ""));
  }
  log.log_warnings(format_anatomy_warnings(check_anatomy(pipeline, read_reference_scan(dataset, case_id),
                                                         dataset.plans.patch_size, anatomy, dataset.label_scheme)));
}

}  // namespace augscope
