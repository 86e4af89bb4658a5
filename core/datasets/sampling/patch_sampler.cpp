#include "datasets/sampling/patch_sampler.h"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "ops/geometry.h"
#include "ops/scan_conversion.h"

namespace augscope {
namespace {

constexpr double kForegroundFraction = 0.33;
constexpr double kMinScale = 0.85;

Shape add_rotation_margin(Shape patch_shape) {
  const double angle_radians = std::numbers::pi / (is_anisotropic_patch(patch_shape) ? 2 : 6);
  Shape padded_shape;
  for (int axis = 0; axis < 3; ++axis) {
    const double projected_extent = patch_shape[axis] * std::cos(angle_radians);
    padded_shape[axis] = static_cast<int>(
        std::max({1.0 * patch_shape[axis], projected_extent + patch_shape[(axis + 1) % 3] * std::sin(angle_radians),
                  std::abs(projected_extent - patch_shape[(axis + 2) % 3] * std::sin(angle_radians))}) /
        kMinScale);
  }
  if (is_anisotropic_patch(patch_shape)) padded_shape.d = patch_shape.d;
  return padded_shape;
}

/// Returns an undeclared value of `labels`, which must contain one. Ignored voxels are already mapped to kIgnoreLabel,
/// so that value is returned only if no other value is undeclared.
Label find_undeclared_label(std::span<const Label> labels, Label max_label) {
  const auto match =
      std::ranges::find_if(labels, [&](Label label) { return label < kIgnoreLabel || label > max_label; });
  return match != labels.end() ? *match : kIgnoreLabel;
}

}  // namespace

CaseInMemory::CaseInMemory(Scan scan, const LabelScheme& label_scheme) : scan_(std::move(scan)) {
  if (scan_.labels) class_locations_ = sample_class_locations(scan_.labels.voxels.get(), get_shape(), label_scheme);
}

Sample CaseInMemory::read(const Box& /*box*/) const { return to_sample(Device(), scan_, NormalizationMode::None); }

PatchSampler::PatchSampler(const Plans& plans, LabelScheme label_scheme, int batch_size, Mode mode)
    : label_scheme_(std::move(label_scheme)),
      mode_(mode),
      patch_shape_(plans.patch_size),
      crop_shape_(mode == Mode::Training ? add_rotation_margin(patch_shape_) : patch_shape_),
      first_foreground_sample_index_(static_cast<int>(std::rint(batch_size * (1 - kForegroundFraction)))),
      channel_count_(plans.channel_normalizations.size()) {
  for (int channel = 0; channel < std::ssize(plans.channel_normalizations); ++channel) {
    if (plans.channel_normalizations[channel].use_mask) masked_channels_.push_back(channel);
  }
}

Random PatchSampler::make_rng(SampleKey sample_key) const {
  return Random(sample_key.seed)
      .derive_stream(sample_key.step)
      .derive_stream(sample_key.sample_index)
      .derive_stream(mode_ == Mode::Training ? "training patch" : "validation patch");
}

int PatchSampler::sample_case_index(SampleKey sample_key, std::size_t case_count) const {
  return make_rng(sample_key).derive_stream("case").sample_integer(0, static_cast<int>(case_count) - 1);
}

Index3 PatchSampler::sample_patch_origin(const CaseArrays& case_arrays, SampleKey sample_key) const {
  Random rng = make_rng(sample_key).derive_stream("corner");
  const bool force_foreground = sample_key.sample_index >= first_foreground_sample_index_;
  std::vector<ClassLocations> candidate_locations = force_foreground || label_scheme_.ignore_label
                                                        ? case_arrays.get_class_locations()
                                                        : std::vector<ClassLocations>{};
  std::erase_if(candidate_locations, [](const ClassLocations& locations) { return locations.size() == 0; });
  const bool use_structure =
      force_foreground && std::ranges::count(candidate_locations, false, &ClassLocations::is_annotated_set) > 0;
  std::erase_if(candidate_locations,
                [&](const ClassLocations& locations) { return locations.is_annotated_set == use_structure; });
  std::optional<Index3> center_voxel;
  if (!candidate_locations.empty()) {
    const ClassLocations selected_locations = rng.sample_element(candidate_locations);
    center_voxel = selected_locations.get_voxel_index(rng.sample_integer(0, selected_locations.size() - 1));
  }
  Index3 patch_origin{};
  for (int axis = 0; axis < 3; ++axis) {
    const int axis_size = case_arrays.get_shape()[axis];
    const int margin_voxels = (crop_shape_[axis] - std::min(patch_shape_[axis], axis_size) + 1) / 2;
    patch_origin[axis] =
        center_voxel
            ? std::max(-margin_voxels, std::clamp((*center_voxel)[axis], 0, axis_size - 1) - crop_shape_[axis] / 2)
            : rng.sample_integer(-margin_voxels, axis_size + margin_voxels - crop_shape_[axis]);
  }
  return patch_origin;
}

Sample PatchSampler::sample_patch(const CaseArrays& case_arrays, SampleKey sample_key, bool center_only) const {
  const Shape output_shape = center_only ? patch_shape_ : crop_shape_;
  Index3 patch_origin = sample_patch_origin(case_arrays, sample_key);
  Box read_box;
  for (int axis = 0; axis < 3; ++axis) {
    patch_origin[axis] += crop_shape_[axis] / 2 - output_shape[axis] / 2;
    read_box.start[axis] = std::clamp(patch_origin[axis], 0, case_arrays.get_shape()[axis] - 1);
    read_box.size[axis] = std::max(
        1, std::min(patch_origin[axis] + output_shape[axis], case_arrays.get_shape()[axis]) - read_box.start[axis]);
  }
  Sample sample = case_arrays.read(read_box);
  if (sample.channels.size() != channel_count_)
    throw InputError(
        fmt::format("the image has {} channels, but the plans expect {}", sample.channels.size(), channel_count_));
  const Device device;
  const Labels input_labels = std::exchange(sample.labels, {});
  const Shape input_shape = sample.shape;
  const Index3 crop_offset{patch_origin[0] - sample.origin[0], patch_origin[1] - sample.origin[1],
                           patch_origin[2] - sample.origin[2]};
  augscope::crop_or_pad(device, sample, crop_offset, output_shape);
  if (!input_labels) return sample;

  sample.labels.voxels = copy_box(device, input_labels.voxels.get(), input_shape, output_shape,
                                  {{{crop_offset[0]}, {crop_offset[1]}, {crop_offset[2]}}}, {BorderMode::Fill, -1.0});
  const auto max_label = static_cast<Label>(label_scheme_.max_label);
  const auto ignore_label = static_cast<Label>(label_scheme_.ignore_label.value_or(std::numeric_limits<Label>::min()));
  int has_undeclared_label = 0;
  std::for_each_n(sample.labels.voxels.get(), output_shape.size(), [&](Label& label) {
    has_undeclared_label |=
        static_cast<int>(label != ignore_label) & (static_cast<int>(label < -1) | static_cast<int>(label > max_label));
    label = label == ignore_label ? kIgnoreLabel : label;
  });
  if (has_undeclared_label != 0)
    throw InputError(fmt::format(
        "label value {} is outside the range [0, {}] declared in dataset.json",
        find_undeclared_label({sample.labels.voxels.get(), static_cast<std::size_t>(output_shape.size())}, max_label),
        max_label));
  const int min_label = label_scheme_.ignore_label ? kIgnoreLabel : -1;
  sample.labels.values.resize(max_label + 1 - min_label);
  std::iota(sample.labels.values.begin(), sample.labels.values.end(), min_label);
  sample.masked_channels = masked_channels_;
  return sample;
}

Anatomy make_network_anatomy(const Grid& reader_grid, const Plans& plans) {
  // The array of a reorienting reader is RAS by that reader's rule for oblique axes, which may differ from Grid's.
  const Anatomy reader_anatomy = plans.should_reorient() ? Anatomy{} : Anatomy::from_grid(reader_grid);
  Anatomy anatomy{.spacing = plans.spacing, .is_orientation_assumed = reader_grid.space_code == 0};
  for (int axis = 0; axis < 3; ++axis)
    anatomy.directions[axis] = reader_anatomy.directions[plans.transpose_forward[axis]];
  return anatomy;
}

Scan restore_ignore_label(Scan scan, std::optional<int> ignore_label) {
  if (!scan.labels || !ignore_label) return scan;
  const std::ptrdiff_t voxel_count = scan.image.grid.shape.size();
  const Buffer<Label> patch_labels = std::exchange(scan.labels.voxels, Device().allocate<Label>(voxel_count));
  std::replace_copy(patch_labels.get(), patch_labels.get() + voxel_count, scan.labels.voxels.get(), kIgnoreLabel,
                    static_cast<Label>(*ignore_label));
  std::erase(scan.labels.values, kIgnoreLabel);
  scan.labels.add_value(*ignore_label);
  return scan;
}

}  // namespace augscope
