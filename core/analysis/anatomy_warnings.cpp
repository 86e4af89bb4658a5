#include "analysis/anatomy_warnings.h"

#include <cmath>
#include <set>

#include "base/text.h"
#include "labels/label_pairs.h"

namespace augscope {
namespace {

struct CentroidAccumulator {
  double voxel_count = 0;
  Vector coordinate_sums{};

  /// Returns the centroid in RAS millimeters.
  [[nodiscard]] Vector compute_centroid(const Grid& grid) const {
    return grid.affine(1 / voxel_count * coordinate_sums);
  }
  void add_voxel_run(int begin_x, int end_x, int y, int z) {
    const double run_length = end_x - begin_x;
    voxel_count += run_length;
    coordinate_sums = {coordinate_sums[0] + run_length * (begin_x + end_x - 1) / 2, coordinate_sums[1] + run_length * y,
                       coordinate_sums[2] + run_length * z};
  }
};

/// Returns one accumulator per positive label. Key 0 holds the union of all positive labels.
std::map<int, CentroidAccumulator> accumulate_label_centroids(const Scan& scan) {
  const Shape shape = scan.image.grid.shape;
  std::map<int, CentroidAccumulator> accumulators;
  for (int row = 0; row < shape.d * shape.h; ++row) {
    const Label* labels = scan.labels.voxels.get() + shape.get_row_offset(0, row);
    for (int run_begin = 0, run_end = 0; run_begin < shape.w; run_begin = run_end) {
      while (run_end < shape.w && labels[run_end] == labels[run_begin]) ++run_end;
      if (labels[run_begin] <= 0) continue;
      for (const int label : {0, int{labels[run_begin]}})
        accumulators[label].add_voxel_run(run_begin, run_end, row % shape.h, row / shape.h);
    }
  }
  return accumulators;
}

KeyPath get_block_path(const TransformDescriptor& descriptor) {
  return {std::string(get_section_name(descriptor.section)), descriptor.name};
}

/// Warns about labels that `descriptor`'s left-right flip moves to the other side without exchanging them.
void add_flip_warnings(const TransformDescriptor& descriptor, const Scan& scan, const Anatomy& anatomy,
                       const std::optional<LabelScheme>& label_scheme, std::vector<AnatomyWarning>& warnings) {
  const std::string prefix =
      fmt::format("{} mirrors array axis {} (L–R)", descriptor.name, anatomy.find_array_axis(kLeftRightWorldAxis));
  LabelPairs guessed_pairs = find_left_right_pairs(scan);
  std::erase_if(guessed_pairs, [&](const std::pair<int, int>& label_pair) {
    return std::ranges::any_of(std::array{label_pair.first, label_pair.second}, [&](int label) {
      return find_paired_label(anatomy.label_pairs, label) != label ||
             (label_scheme && label == label_scheme->ignore_label);
    });
  });
  LabelPairs proposed_pairs = anatomy.label_pairs;
  proposed_pairs.insert(proposed_pairs.end(), guessed_pairs.begin(), guessed_pairs.end());
  if (!guessed_pairs.empty()) {
    const std::string value_json = format_inline_json(proposed_pairs);
    warnings.push_back(
        {fmt::format("{}, but labels {} appear to be left/right pairs: their label values are not swapped", prefix,
                     format_label_pairs(guessed_pairs)),
         get_block_path(descriptor),
         QuickFix{"Set pipeline.label_pairs to " + value_json, {"pipeline", "label_pairs"}, value_json}});
  }
  std::vector<std::string> unpaired_names =
      label_scheme ? list_unpaired_names(*label_scheme, proposed_pairs) : std::vector<std::string>{};
  if (unpaired_names.empty()) return;
  std::ranges::transform(unpaired_names, unpaired_names.begin(), quote_text);
  warnings.push_back(
      {fmt::format("{}, but no label is the other side of {}. List the pairs in pipeline.label_pairs, or "
                   "do not flip this axis",
                   prefix, join_truncated(unpaired_names)),
       get_block_path(descriptor), std::nullopt});
}

void add_shear_warning(const TransformDescriptor& descriptor, const Vector& spacing,
                       const std::vector<int>& rotation_axes, std::vector<AnatomyWarning>& warnings) {
  for (const int axis : rotation_axes) {
    const auto [min_spacing, max_spacing] = std::minmax(spacing[(axis + 1) % 3], spacing[(axis + 2) % 3]);
    if (max_spacing <= 1.5 * min_spacing) continue;
    KeyPath key_path = get_block_path(descriptor);
    key_path.emplace_back("space");
    warnings.push_back({fmt::format("{} rotates in voxel coordinates, not millimeters: with axis spacings of {} and {} "
                                    "mm, this shears the anatomy",
                                    descriptor.name, format_number(min_spacing), format_number(max_spacing)),
                        get_block_path(descriptor), QuickFix{R"(Set "space": "physical")", key_path, R"("physical")"}});
    return;
  }
}

/// Returns whether the result of `transform` depends on which array axis is which anatomical axis.
bool depends_on_orientation(const Transform& transform, const LabelPairs& label_pairs) {
  return transform.space == Space::Physical || std::ranges::any_of(transform.flip_axes, [&](FlipAxis axis) {
           return axis.is_anatomical || !label_pairs.empty();
         });
}

}  // namespace

LabelPairs find_left_right_pairs(const Scan& scan) {
  const Grid& grid = scan.image.grid;
  if (scan.labels.values.size() < 3) return {};
  std::map<int, CentroidAccumulator> accumulators = accumulate_label_centroids(scan);
  if (accumulators.empty()) return {};
  const double midline_x = accumulators.extract(0).mapped().compute_centroid(grid)[0];
  std::multimap<double, std::pair<int, int>> pairs_by_asymmetry;
  for (auto first_entry = accumulators.begin(); first_entry != accumulators.end(); ++first_entry) {
    for (auto second_entry = std::next(first_entry); second_entry != accumulators.end(); ++second_entry) {
      const Vector first_centroid = first_entry->second.compute_centroid(grid);
      const Vector second_centroid = second_entry->second.compute_centroid(grid);
      const double asymmetry =
          compute_norm(Vector{2 * midline_x - first_centroid[0], first_centroid[1], first_centroid[2]} -
                       second_centroid) /
          std::abs(first_centroid[0] - second_centroid[0]);
      const auto [min_voxel_count, max_voxel_count] =
          std::minmax(first_entry->second.voxel_count, second_entry->second.voxel_count);
      if (asymmetry < 0.5 && min_voxel_count > 0.5 * max_voxel_count)
        pairs_by_asymmetry.emplace(asymmetry, std::pair(first_entry->first, second_entry->first));
    }
  }
  LabelPairs label_pairs;
  std::set<int> paired_labels;
  for (const auto& [asymmetry, label_pair] : pairs_by_asymmetry) {
    if (paired_labels.contains(label_pair.first) || paired_labels.contains(label_pair.second)) continue;
    paired_labels.insert({label_pair.first, label_pair.second});
    label_pairs.push_back(label_pair);
  }
  std::ranges::sort(label_pairs);
  return label_pairs;
}

std::vector<AnatomyWarning> check_anatomy(const Pipeline& pipeline, const Scan& scan, Shape patch_shape,
                                          const Anatomy& anatomy, const std::optional<LabelScheme>& label_scheme) {
  const Config& config = pipeline.get_config();
  std::vector<AnatomyWarning> warnings;
  for (std::string& message : pipeline.collect_warnings(scan.image.channel_count, scan.labels))
    warnings.push_back({std::move(message)});
  bool is_orientation_used = false;
  for (int transform_index = 0; transform_index < std::ssize(config.transforms); ++transform_index) {
    if (!pipeline.can_apply(transform_index)) continue;
    const TransformDescriptor& descriptor = *config.transforms[transform_index].descriptor;
    const Transform& transform = config.transforms[transform_index].transform;
    // A config that lists the pairs has decided which labels are not exchanged.
    if (!config.pipeline.label_pairs && pipeline.can_flip_left_right(transform_index, anatomy))
      add_flip_warnings(descriptor, scan, anatomy, label_scheme, warnings);
    if (transform.get_rotation_axes && transform.space == Space::Voxel)
      add_shear_warning(descriptor, anatomy.spacing, transform.get_rotation_axes(patch_shape), warnings);
    is_orientation_used = is_orientation_used || depends_on_orientation(transform, pipeline.get_label_pairs(anatomy));
  }
  if (anatomy.is_orientation_assumed && is_orientation_used)
    warnings.push_back({fmt::format("the scan has no orientation and counts as RAS: array axis {} is taken as L–R",
                                    anatomy.find_array_axis(kLeftRightWorldAxis))});
  return warnings;
}

std::vector<std::string> format_anatomy_warnings(const std::vector<AnatomyWarning>& warnings) {
  std::vector<std::string> lines;
  lines.reserve(warnings.size());
  for (const AnatomyWarning& warning : warnings)
    lines.push_back(warning.fix ? fmt::format("{}. {}", warning.message, warning.fix->title) : warning.message);
  return lines;
}

}  // namespace augscope
