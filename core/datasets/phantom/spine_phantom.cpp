#include "datasets/phantom/spine_phantom.h"

#include <algorithm>
#include <optional>

#include "kernels/pointwise.h"
#include "ops/fields.h"
#include "ops/separable_filter.h"

namespace augscope {
namespace {

struct Tissue {
  float mean_intensity;     ///< Mean signal intensity, on a scale where cerebrospinal fluid is 1000.
  float texture_amplitude;  ///< Relative amplitude of the texture noise.
  Label label = 0;
};

constexpr Tissue kAir{0, 0};
constexpr Tissue kSkin{330, 0.1F};
constexpr Tissue kFat{720, 0.07F};
constexpr Tissue kMuscle{190, 0.14F};
constexpr Tissue kOrgan{300, 0.2F};
constexpr Tissue kKidney{480, 0.16F};
constexpr Tissue kLigament{110, 0.15F};
constexpr Tissue kMarrow{410, 0.13F, 1};
constexpr Tissue kCorticalBone{70, 0.1F, 1};
constexpr Tissue kAnnulus{150, 0.12F, 2};
constexpr Tissue kNucleus{640, 0.09F, 2};
constexpr Tissue kCerebrospinalFluid{1000, 0.02F, 3};
constexpr Tissue kWhiteMatter{340, 0.04F, 4};
constexpr Tissue kGrayMatter{440, 0.04F, 4};
constexpr Tissue kBlood{60, 0.3F, 5};

/// Returns the normalized radius of point (a, b): 1 on the boundary of the ellipse with the given semi-axes.
float compute_ellipse_radius(float a, float semi_axis_a, float b, float semi_axis_b) {
  return std::sqrt(a * a / (semi_axis_a * semi_axis_a) + b * b / (semi_axis_b * semi_axis_b));
}

/// Offsets in millimeters: `lateral_mm` from the midline, `anterior_mm` from the center of the spinal canal, and
/// `superior_mm` from the center of the nearest vertebra.
struct SpineCoordinates {
  float lateral_mm;
  float anterior_mm;
  float superior_mm;
};

std::optional<Tissue> find_vertebral_column_tissue(SpineCoordinates point) {
  const float axial_distance_mm = std::abs(point.superior_mm);
  const bool is_disc = axial_distance_mm > 10.5F;
  const float radius_scale = is_disc ? 1.04F - 0.004F * (14 - axial_distance_mm) * (14 - axial_distance_mm)
                                     : 0.88F + 0.001F * axial_distance_mm * axial_distance_mm;
  const float normalized_radius =
      compute_ellipse_radius(point.lateral_mm, 20, point.anterior_mm - 24, 15.5F) / radius_scale;
  if (normalized_radius > 1)
    return normalized_radius < 1.09F && point.anterior_mm > 20 ? std::optional(kLigament) : std::nullopt;
  if (is_disc)
    return compute_ellipse_radius(normalized_radius, 0.68F, 14 - axial_distance_mm, 2.7F) < 1 ? kNucleus : kAnnulus;
  return normalized_radius > 0.93F || axial_distance_mm > 9.5F ? kCorticalBone : kMarrow;
}

std::optional<Tissue> find_canal_tissue(SpineCoordinates point) {
  if (compute_ellipse_radius(point.lateral_mm, 5.2F, point.anterior_mm, 4) < 1) {
    return std::abs(std::abs(point.anterior_mm) - point.lateral_mm) < 1.1F && point.lateral_mm < 2.8F ? kGrayMatter
                                                                                                      : kWhiteMatter;
  }
  const float normalized_radius = compute_ellipse_radius(point.lateral_mm, 10.5F, point.anterior_mm, 8.2F);
  return normalized_radius < 1      ? std::optional(kCerebrospinalFluid)
         : normalized_radius < 1.1F ? std::optional(kLigament)
                                    : std::nullopt;
}

/// Returns the tissue at `point` if it is in the vertebral arch or its spinous or transverse processes.
std::optional<Tissue> find_arch_tissue(SpineCoordinates point) {
  const float ring_radius =
      compute_ellipse_radius(compute_ellipse_radius(point.lateral_mm, 14.5F, point.anterior_mm, 12.5F) - 1, 0.24F,
                             point.superior_mm - 1 - 0.25F * point.anterior_mm, 6.5F);
  const float spinous_radius = std::hypot(compute_ellipse_radius(point.lateral_mm, 3.4F, point.anterior_mm + 23, 14),
                                          (point.superior_mm - 0.22F * point.anterior_mm) / 6.5F);
  const float transverse_radius =
      std::hypot(compute_ellipse_radius(point.lateral_mm - 24, 13, point.anterior_mm + 0.25F * point.lateral_mm, 3.6F),
                 (point.superior_mm - 2) / 4.5F);
  const float min_radius = std::min({ring_radius, spinous_radius, transverse_radius});
  return min_radius > 1 ? std::nullopt : std::optional(min_radius > 0.8F ? kCorticalBone : kMarrow);
}

/// `coarse_noise` is a smooth noise value that perturbs the tissue boundaries and adds fat infiltration to muscle.
Tissue classify_soft_tissue(float x, float z, SpineCoordinates point, float coarse_noise) {
  const float body_radius =
      compute_ellipse_radius(x, 61, point.anterior_mm - 12, point.anterior_mm > 12 ? 58 : 60) + 0.004F * coarse_noise;
  if (body_radius > 1) return kAir;
  if (body_radius > 0.975F) return kSkin;
  if (body_radius > 0.86F) return kFat;
  if (const float aorta_radius = compute_ellipse_radius(x + 7, 8, point.anterior_mm - 50, 7.5F); aorta_radius < 1.2F)
    return aorta_radius < 1 ? kBlood : kMuscle;
  const float kidney_radius = std::hypot(compute_ellipse_radius(point.lateral_mm - 39, 10, point.anterior_mm - 27, 14),
                                         (z - (x > 0 ? 14.0F : 24.0F)) / 36);
  if (kidney_radius < 1) return kidney_radius + 0.1F * coarse_noise < 0.4F ? kFat : kKidney;
  const float erector_radius = compute_ellipse_radius(point.lateral_mm - 20, 21, point.anterior_mm + 18, 19);
  const float psoas_radius = compute_ellipse_radius(point.lateral_mm - 25, 7.5F - z / 30, point.anterior_mm - 12, 10);
  if (std::min(erector_radius, psoas_radius) + 0.02F * coarse_noise < 1)
    return coarse_noise > 1.25F ? Tissue{430, 0.2F} : kMuscle;
  if (point.lateral_mm < 2.5F && point.anterior_mm < -10) return kLigament;
  if (body_radius > 0.78F) return kMuscle;
  return point.anterior_mm > 42 && coarse_noise > -0.5F ? kOrgan : Tissue{620, 0.12F};
}

Tissue classify_tissue(float x, float y, float z, float coarse_noise) {
  constexpr float kVertebraPitchMm = 28;
  const float anterior_mm = y + 10 - 7 * std::cos(z / 38) + 4;
  // Tilt the discs to follow the curvature of the spine.
  const float axial_position_mm = z + 0.16F * std::sin(z / 38) * anterior_mm;
  const SpineCoordinates point{std::abs(x - 1.5F * std::sin(z / 30)), anterior_mm,
                               axial_position_mm - kVertebraPitchMm * std::round(axial_position_mm / kVertebraPitchMm)};
  if (const auto tissue = find_canal_tissue(point)) return *tissue;
  if (const auto tissue = find_vertebral_column_tissue(point)) return *tissue;
  if (const auto tissue = find_arch_tissue(point)) return *tissue;
  return classify_soft_tissue(x, z, point, coarse_noise);
}

}  // namespace

Scan make_spine_phantom(Shape shape) {
  constexpr float kExtentMm = 128;
  const Device device("cpu");
  const ChannelBuffer coarse_noise =
      generate_smooth_noise(device, shape, std::min(1.0F, 26.0F / static_cast<float>(shape.h)), 1, 1.5F);
  const ChannelBuffer fine_noise =
      generate_smooth_noise(device, shape, std::min(1.0F, 60.0F / static_cast<float>(shape.h)), 2);
  const ChannelBuffer noiseless_image = ChannelBuffer::allocate(device, shape);
  const Buffer<Label> labels = device.allocate<Label>(shape.size());
  const auto index_to_millimeters = [](int index, int axis_size) {
    return ((static_cast<float>(index) + 0.5F) / static_cast<float>(axis_size) - 0.5F) * kExtentMm;
  };
#pragma omp parallel for num_threads(device.get_thread_count())
  for (int k = 0; k < shape.d; ++k) {
    for (int j = 0; j < shape.h; ++j) {
      const float y = index_to_millimeters(j, shape.h);
      const float coil_gain = 1 - y / 400;
      for (int i = 0; i < shape.w; ++i) {
        const std::ptrdiff_t voxel_index = shape.get_row_offset(k, j) + i;
        const Tissue tissue = classify_tissue(index_to_millimeters(i, shape.w), y, index_to_millimeters(k, shape.d),
                                              coarse_noise.data()[voxel_index]);
        noiseless_image.voxels.get()[voxel_index] =
            coil_gain * tissue.mean_intensity *
            (1 + tissue.texture_amplitude *
                     (0.35F * coarse_noise.data()[voxel_index] + 0.8F * fine_noise.data()[voxel_index]));
        labels.get()[voxel_index] = tissue.label;
      }
    }
  }
  const ChannelBuffer image = apply_gaussian_blur(device, noiseless_image, 0.55F);
  device.run(kernels::AddGaussianNoise{image, image.as_output(), 3, 0, 9});
  kernels::Moments moments;
  device.run(kernels::AbsoluteDifference{image, {image.voxels.get(), &moments}, {}});

  const Vector spacing{kExtentMm / 1.0 / shape.w, kExtentMm / 1.0 / shape.h, kExtentMm / 1.0 / shape.d};
  const Affine affine = Affine::make_translation(0.5 * spacing - Vector{64, 64, 64}) * Affine::make_scaling(spacing);
  return {{"phantom", {shape, affine}, 1, image.voxels, moments, {}}, {labels, {0, 1, 2, 3, 4, 5}}};
}

}  // namespace augscope
