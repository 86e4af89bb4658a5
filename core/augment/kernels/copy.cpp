#include "kernels/copy.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {
namespace {

AUG_DEVICE inline int get_source_index(const AxisMapping& axis_mapping, int target_index, int length,
                                       BorderMode border) {
  const int resolved_index = resolve_border_index(
      (axis_mapping.is_reversed ? axis_mapping.start_index - target_index : axis_mapping.start_index + target_index) -
          axis_mapping.valid_begin,
      minimum(axis_mapping.valid_end, length) - axis_mapping.valid_begin, border);
  return resolved_index < 0 ? -1 : axis_mapping.valid_begin + resolved_index;
}

}  // namespace

template <class T>
void CopyBox<T>::run(LaunchTarget launch_target) const {
  const AxisMapping x_mapping = axis_mappings[2];
  const int last_valid_index = minimum(x_mapping.valid_end, source_shape.w) - 1;
  const int begin = clip(
      x_mapping.is_reversed ? x_mapping.start_index - last_valid_index : x_mapping.valid_begin - x_mapping.start_index,
      0, target_shape.w);
  const int end = clip((x_mapping.is_reversed ? x_mapping.start_index - x_mapping.valid_begin
                                              : last_valid_index - x_mapping.start_index) +
                           1,
                       begin, target_shape.w);
  for_each_row(launch_target, target_shape, [*this, x_mapping, begin, end] AUG_DEVICE(Row row) {
    T* output_row = target + target_shape.get_row_offset(row.z, row.y);
    const auto fill_range = [&](int range_begin, int range_end) {
      row.for_each(range_begin, range_end, [output_row, pad_value = static_cast<T>(fill_value.get_value())](int x) {
        output_row[x] = pad_value;
      });
    };
    const int z = get_source_index(axis_mappings[0], row.z, source_shape.d, border);
    const int y = get_source_index(axis_mappings[1], row.y, source_shape.h, border);
    if (z < 0 || y < 0) {
      fill_range(0, target_shape.w);
      return;
    }
    const T* input_row = source + source_shape.get_row_offset(z, y);
    if (x_mapping.is_reversed) {
      row.for_each(begin, end, [=](int x) { output_row[x] = input_row[x_mapping.start_index - x]; });
    } else {
      row.for_each(begin, end, [=](int x) { output_row[x] = input_row[x_mapping.start_index + x]; });
    }
    if (end - begin == target_shape.w) return;
    const auto copy_border_voxel = [=, source_width = source_shape.w, border_mode = border](int x) {
      output_row[x] = input_row[get_source_index(x_mapping, x, source_width, border_mode)];
    };
    if (border == BorderMode::Fill) {
      fill_range(0, begin);
      fill_range(end, target_shape.w);
    } else {
      row.for_each(0, begin, copy_border_voxel);
      row.for_each(end, target_shape.w, copy_border_voxel);
    }
  });
}

template void CopyBox<float>::run(LaunchTarget) const;
template void CopyBox<Label>::run(LaunchTarget) const;

template <class T>
void ZeroOutsideMask<T>::run(LaunchTarget launch_target) const {
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) {
    const T value = source[i];
    target[i] = labels[i] == -1 ? T{0} : value;
  });
}

template void ZeroOutsideMask<float>::run(LaunchTarget) const;
template void ZeroOutsideMask<Label>::run(LaunchTarget) const;

void RemapLabels::run(LaunchTarget launch_target) const {
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) {
    const int label = labels[i];
    const int table_index = clip(label, 0, table_size - 1);
    const int remapped_label = table[table_index];
    labels[i] = static_cast<Label>(table_index == label ? remapped_label : label);
  });
}

void UpdateMinimum::run(LaunchTarget launch_target) const {
  run_once(launch_target, [*this] AUG_DEVICE() {
    *running_min = is_first_channel ? channel_moments->min : minimum(*running_min, channel_moments->min);
  });
}

void SwapCubes::run(LaunchTarget launch_target) const {
  const Shape cube_shape{edge_length, edge_length, edge_length};
  for (int pair_index = 0; pair_index < pair_count; ++pair_index) {
    // Both cubes are read before either is written. If they overlap, the write to the first cube takes precedence.
    for (int pass_index = 0; pass_index < 4; ++pass_index) {
      const std::ptrdiff_t cube_index = pass_index == 1 || pass_index == 2 ? 1 : 0;
      for_each_row(
          launch_target, cube_shape, [*this, cube_shape, pair_index, pass_index, cube_index] AUG_DEVICE(Row row) {
            const int* cube_origin = cube_origins + std::ptrdiff_t{6} * pair_index + 3 * cube_index;
            float* volume_row =
                data + shape.get_row_offset(cube_origin[0] + row.z, cube_origin[1] + row.y) + cube_origin[2];
            float* scratch_row =
                scratch_buffer + (pass_index % 2) * cube_shape.size() + cube_shape.get_row_offset(row.z, row.y);
            float* destination = pass_index < 2 ? scratch_row : volume_row;
            const float* source = pass_index < 2 ? volume_row : scratch_row;
            row.for_each([=](int x) { destination[x] = source[x]; });
          });
    }
  }
}

}  // namespace augscope::kernels
