#include "kernels/fov_extension.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {
namespace {

/// Accesses the 3x3x3 neighborhoods of the voxels of one row in a class map padded by one voxel.
struct ClassNeighborhood {
  const Label* window_origin;
  std::ptrdiff_t slice_stride;
  std::ptrdiff_t row_stride;

  AUG_DEVICE ClassNeighborhood(const Label* padded_classes, Shape shape, Row row)
      : slice_stride(std::ptrdiff_t{shape.h + 2} * (shape.w + 2)), row_stride(shape.w + 2) {
    window_origin = padded_classes + row.z * slice_stride + row.y * row_stride;
  }
  [[nodiscard]] AUG_DEVICE Label get_center(int x) const { return window_origin[slice_stride + row_stride + x + 1]; }
  template <class Visitor>
  AUG_DEVICE void visit_neighbors(int x, Visitor visitor) const {
    AUG_UNROLL
    for (int k = 0; k < 9; ++k) {
      const Label* neighbor_row = window_origin + k / 3 * slice_stride + k % 3 * row_stride + x;
      visitor(neighbor_row[0]);
      visitor(neighbor_row[1]);
      visitor(neighbor_row[2]);
    }
  }
};

}  // namespace

void ComputeGapMask::run(LaunchTarget launch_target) const {
  for_each(launch_target, input.shape.get_voxel_count(), [*this] AUG_DEVICE(int i) {
    gap_mask[i] =
        static_cast<std::uint8_t>((is_first_channel ? 1 : gap_mask[i]) & (input.data[i] == pad_value ? 1 : 0));
  });
}

void ComputeForegroundMask::run(LaunchTarget launch_target) const {
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) { foreground_mask[i] = labels[i] > 0 ? 1 : 0; });
}

void MaskClassMap::run(LaunchTarget launch_target) const {
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) {
    output_classes[i] =
        static_cast<Label>((class_map != nullptr ? class_map[i] : 0) | (exclusion_mask[i] != 0 ? -1 : 0));
  });
}

void ModeFilter::run(LaunchTarget launch_target) const {
  for_each_row(launch_target, shape, [*this] AUG_DEVICE(Row row) {
    const ClassNeighborhood neighborhood(padded_classes, shape, row);
    Label* output_row = output_classes + shape.get_row_offset(row.z, row.y);
    Label* row_max_votes = max_vote_counts + shape.get_row_offset(row.z, row.y);
    row.for_each([=](int x) {
      output_row[x] = -1;
      row_max_votes[x] = neighborhood.get_center(x) < 0 ? Label{27} : Label{0};
    });
    for (Label candidate_class = 0; candidate_class < static_cast<Label>(class_count); ++candidate_class) {
      row.for_each([=](int x) {
        Label vote_count = 0;
        neighborhood.visit_neighbors(x, [&](Label neighbor_class) {
          vote_count = static_cast<Label>(vote_count + (neighbor_class == candidate_class ? 1 : 0));
        });
        const Label previous_class = output_row[x];
        output_row[x] = vote_count > row_max_votes[x] ? candidate_class : previous_class;
        row_max_votes[x] = maximum(row_max_votes[x], vote_count);
      });
    }
  });
}

void FillUnknownClasses::run(LaunchTarget launch_target) const {
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) {
    const auto candidate_class = static_cast<Label>(candidate_classes[i] | (gap_mask[i] != 0 ? 0 : -1));
    class_map[i] = class_map[i] < 0 ? candidate_class : class_map[i];
  });
}

void DilateClassMap::run(LaunchTarget launch_target) const {
  for_each_row(launch_target, shape, [*this] AUG_DEVICE(Row row) {
    row.for_each([neighborhood = ClassNeighborhood(padded_classes, shape, row),
                  output_row = output_classes + shape.get_row_offset(row.z, row.y)](int x) {
      Label max_class = -1;
      neighborhood.visit_neighbors(x, [&](Label neighbor_class) { max_class = maximum(max_class, neighbor_class); });
      output_row[x] = max_class;
    });
  });
}

void SynthesizeClassTexture::run(LaunchTarget launch_target) const {
  const int voxel_count = input.shape.get_voxel_count();
  reduce_region_moments(launch_target, voxel_count, class_count, class_moments, [*this] AUG_DEVICE() {
    return [data = input.data, classes = input_classes, normalizer = MinMaxNormalizer(*input.moments, 0, 1e-30F)](
               int i) { return RegionContribution{classes[i], normalizer(data[i])}; };
  });
  for_each(launch_target, class_count, [*this] AUG_DEVICE(int class_index) {
    const double intensity_range = double{input.moments->max} - input.moments->min;
    class_parameters[class_index] =
        class_moments[class_index].count > 0
            ? static_cast<float>(input.moments->min + intensity_range * class_moments[class_index].get_mean())
            : 0.0F;
    class_parameters[class_count + class_index] =
        static_cast<float>(intensity_range * sqrt(class_moments[class_index].get_variance()) /
                           maximum(texture.moments->get_stddev(1), 1e-6));
  });
  map_elements(launch_target, voxel_count, output, [*this] AUG_DEVICE(int i) {
    const int class_index = maximum<int>(class_map[i], 0);
    return class_parameters[class_index] + class_parameters[class_count + class_index] * texture.data[i];
  });
}

void FillGapVoxels::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    int has_classes = 0;
    for (int class_index = 0; class_index < class_count; ++class_index)
      has_classes |= class_moments[class_index].count > 0 ? 1 : 0;
    return [has_classes, data = input.data, fill_data = fill_values, mask_data = gap_mask](int i) {
      const float input_value = data[i];
      const float fill_value = fill_data[i];
      return (mask_data[i] & has_classes) != 0 ? fill_value : input_value;
    };
  });
}

}  // namespace augscope::kernels
