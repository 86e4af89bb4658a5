// SynthSeg (Billot et al., 2023): synthesizes an image from the labels, with a bias field, a gamma curve and a random
// resolution.
#include "base/text.h"
#include "kernels/field.h"
#include "kernels/pointwise.h"
#include "kernels/synthesis.h"
#include "ops/fields.h"
#include "ops/separable_filter.h"
#include "transforms/common_params.h"
#include "transforms/intensity_wrapper.h"
#include "transforms/registry.h"
#include "transforms/synthseg_classes.h"

namespace augscope {
namespace {

using FloatTriple = std::array<float, 3>;

/// The simulated acquisition resolution, in patch voxels.
struct SampledResolution {
  FloatTriple spacing;
  FloatTriple blur_sigmas;

  [[nodiscard]] SeparableFilter make_axis_filters(Shape shape) const {
    SeparableFilter axis_filters = make_gaussian_filters(shape, blur_sigmas);
    for (int axis = 0; axis < 3; ++axis) {
      const int axis_length = shape[axis];
      const int reduced_length = std::min(compute_scaled_length(axis_length, 1 / spacing[axis]), 64 * axis_length);
      if (reduced_length == axis_length) continue;
      const AxisFilter resampling_filter = AxisFilter::make_linear_align_corners(reduced_length, axis_length) *
                                           AxisFilter::make_nearest(axis_length, reduced_length);
      const std::optional<AxisFilter> blur_filter = axis_filters[axis];
      axis_filters[axis] = blur_filter ? resampling_filter * *blur_filter : resampling_filter;
    }
    return axis_filters;
  }
};

class ResolutionParams {
 public:
  ResolutionParams(Params& params, int channel_count)
      : is_enabled_(params.read_bool("apply_resolution", true, "Simulate a lower acquisition resolution.")),
        randomize_resolution_(
            params.read_bool("randomise_res", true, "Sample the resolution once per batch instead of using data_res.")),
        atlas_spacing_(params.read_float("atlas_res", types::make_number(0.01, 100), 1.0,
                                         "The voxel size of the input, to which the other resolutions are relative.")),
        max_isotropic_spacing_(params.read_float("max_res_iso", types::make_positive_number(100), 4.0,
                                                 "The maximum voxel size of an isotropic resolution.")),
        max_anisotropic_spacing_(
            params.read_float("max_res_aniso", types::make_positive_number(100), 8.0,
                              "The maximum voxel size along the low-resolution axis of an anisotropic resolution.")),
        spacing_(read_voxel_sizes(params, "data_res", channel_count,
                                  "A fixed voxel size per array axis, or one such list per channel.")),
        slice_thickness_(read_voxel_sizes(params, "thickness", channel_count,
                                          "The slice thickness for data_res. Null uses the values of data_res.")),
        sigma_jitter_(
            std::max(params.read_float("blur_range", types::make_number(0, 4), 1.03,
                                       "The maximum random factor by which each blur sigma is scaled up or down."),
                     1.0F)) {
    float max_spacing = randomize_resolution_ ? std::max(max_isotropic_spacing_, max_anisotropic_spacing_) : 0;
    for (int channel = 0; is_enabled_ && !randomize_resolution_ && channel < channel_count; ++channel)
      max_spacing = std::max(max_spacing, std::ranges::max(get_channel_voxel_sizes(spacing_, channel, {})));
    if (max_spacing > kMaxBlurSigma * atlas_spacing_)
      params.report_error("atlas_res", fmt::format("must be at least 1/{:g} of the maximum voxel size {:g}, got {:g}",
                                                   kMaxBlurSigma, max_spacing, atlas_spacing_));
  }

  [[nodiscard]] std::optional<SampledResolution> sample_parameters(Random rng, int channel_index) const {
    if (!is_enabled_) return std::nullopt;
    FloatTriple spacing =
        get_channel_voxel_sizes(spacing_, channel_index, {atlas_spacing_, atlas_spacing_, atlas_spacing_});
    FloatTriple slice_thickness = get_channel_voxel_sizes(slice_thickness_, channel_index, spacing);
    if (randomize_resolution_) {
      spacing.fill(atlas_spacing_);
      if (rng.sample_bernoulli(0.1)) {
        spacing.fill(rng.sample_uniform(atlas_spacing_, max_isotropic_spacing_));
      } else {
        const int axis = rng.sample_integer(0, 2);
        spacing[axis] = rng.sample_uniform(atlas_spacing_, max_anisotropic_spacing_);
      }
      if (rng.sample_bernoulli(0.05)) spacing.fill(atlas_spacing_);
      for (int axis = 0; axis < 3; ++axis) slice_thickness[axis] = rng.sample_uniform(atlas_spacing_, spacing[axis]);
    }
    SampledResolution sampled_resolution{};
    for (int axis = 0; axis < 3; ++axis) {
      const float blur_sigma = spacing[axis] == atlas_spacing_
                                   ? 0.5F
                                   : 0.75F * std::min(spacing[axis], slice_thickness[axis]) / atlas_spacing_;
      sampled_resolution.spacing[axis] = spacing[axis] / atlas_spacing_;
      sampled_resolution.blur_sigmas[axis] = blur_sigma * rng.sample_uniform(1 / sigma_jitter_, sigma_jitter_);
    }
    return sampled_resolution;
  }

 private:
  static Json read_voxel_sizes(Params& params, const std::string& key, int channel_count, std::string description) {
    const ValueType triple_type = types::make_fixed_list(types::make_number(0.01, 100), 3);
    Json voxel_sizes = params.read_value(key, triple_type | types::make_list(triple_type, 1) | types::make_null(),
                                         nullptr, std::move(description));
    if (voxel_sizes.is_null() || !voxel_sizes[0].is_array() || std::ssize(voxel_sizes) == channel_count)
      return voxel_sizes;
    params.report_error(key, fmt::format("must have one row per channel (n_channels = {}), got {} rows", channel_count,
                                         voxel_sizes.size()));
    return nullptr;
  }

  static FloatTriple get_channel_voxel_sizes(const Json& voxel_sizes, int channel_index,
                                             const FloatTriple& default_value) {
    return voxel_sizes.is_null()
               ? default_value
               : (voxel_sizes[0].is_array() ? voxel_sizes[channel_index] : voxel_sizes).get<FloatTriple>();
  }

  bool is_enabled_;
  bool randomize_resolution_;
  float atlas_spacing_;
  float max_isotropic_spacing_;
  float max_anisotropic_spacing_;
  Json spacing_;
  Json slice_thickness_;
  float sigma_jitter_;
};

/// The sampled parameters for one synthetic image.
struct SampledSynthesis {
  std::uint64_t noise_rng_key;
  std::uint64_t bias_rng_key;
  float bias_strength;
  float gamma;  ///< The gamma exponent; 0 disables gamma correction.
  std::optional<SampledResolution> resolution;

  [[nodiscard]] Json to_json() const {
    Json json{{"bias", bias_strength}, {"gamma", gamma}, {"noise_key", noise_rng_key}, {"bias_key", bias_rng_key}};
    if (resolution) json.update({{"spacing", resolution->spacing}, {"sigma", resolution->blur_sigmas}});
    return json;
  }
};

class SynthSeg {
 public:
  explicit SynthSeg(Params& params)
      : channel_count_(params.read_int("n_channels", types::make_integer(1, 64), 1,
                                       "The number of synthesized images. Additional channels repeat the last image.")),
        class_params_(params),
        apply_bias_field_(params.read_bool("apply_bias_field", true, "Multiply by a smooth bias field.")),
        max_bias_strength_(params.read_float(
            "bias_field_std", types::make_number(0), 0.7,
            "The maximum bias field strength. The strength is sampled uniformly from [0, bias_field_std].")),
        bias_scale_(params.read_float("bias_scale", types::make_positive_number(1), 0.025,
                                      "The resolution of the bias field, in grid points per voxel along each axis.")),
        apply_intensity_augmentation_(
            params.read_bool("apply_intensity_augmentation", true, "Clip, normalize and apply a gamma curve.")),
        clip_max_(params.read_float("clip", types::make_number(0), 300.0,
                                    "Intensities are clipped to [0, clip]. 0 disables clipping.")),
        normalize_(params.read_bool(
            "normalise", true,
            "Rescale the synthesized image to [0, 1]. The intensity scale of the input is not restored.")),
        log_gamma_stddev_(params.read_float("gamma_std", types::make_number(0, 10), 0.5,
                                            "The standard deviation of the logarithm of gamma.")),
        resolution_params_(params, channel_count_),
        wrapper_(params, {.channel_selection = IntensityWrapperOptions::ChannelSelection::ListOrNull,
                          .has_mix = true,
                          .has_mix_in_out = false,
                          .rescale_for_regions = true}) {
    const ValueType any_value_type = types::make_number() | types::make_boolean() |
                                     types::make_list(types::make_number() | types::make_list(types::make_number())) |
                                     types::make_null();
    const Json ignored_defaults{
        {"output_labels", nullptr},    {"n_neutral_labels", nullptr}, {"flip_axis", 2},
        {"scaling_bounds", 0.2},       {"rotation_bounds", 15.0},     {"shearing_bounds", 0.012},
        {"translation_bounds", false}, {"nonlin_std", 4.0},           {"nonlin_scale", 0.04},
        {"svf_integration_steps", 7}};
    for (const auto& [key, default_value] : ignored_defaults.items()) {
      if (params.read_value(key, any_value_type, default_value, "No effect.") != default_value)
        params.report_warning(key, "has no effect: this transform does not modify the geometry or the labels");
    }
    for (const char* key : {"apply_affine", "apply_nonlinear", "flipping", "output_shape"}) {
      params.reject_key(key, "this transform does not modify the geometry; use the GEO transforms");
    }
  }

  [[nodiscard]] const IntensityWrapper& get_wrapper() const { return wrapper_; }

  [[nodiscard]] static SampledTransform sample_parameters(const std::shared_ptr<const SynthSeg>& synthseg,
                                                          const SamplingContext& sampling_context) {
    const SampledClasses sampled_classes = synthseg->class_params_.sample_parameters(sampling_context);
    const std::vector<ChannelWrapper> wrappers = synthseg->wrapper_.sample_parameters(sampling_context);
    const float bias_strength =
        synthseg->apply_bias_field_
            ? sampling_context.sample_rng.derive_stream("bias").sample_uniform(0, synthseg->max_bias_strength_)
            : 0;
    std::vector<SampledSynthesis> sampled_syntheses;
    Json trace_json = sampled_classes.to_json();
    for (const ChannelWrapper& wrapper : wrappers) {
      const int image_index = std::min(static_cast<int>(sampled_syntheses.size()), synthseg->channel_count_ - 1);
      Random sample_rng = sampling_context.sample_rng.derive_stream(image_index);
      sampled_syntheses.push_back(
          {sample_rng.sample_key(), sample_rng.sample_key(), bias_strength,
           synthseg->apply_intensity_augmentation_ && synthseg->log_gamma_stddev_ > 0
               ? std::exp(synthseg->log_gamma_stddev_ * sample_rng.sample_normal())
               : 0,
           synthseg->resolution_params_.sample_parameters(
               sampling_context.batch_rng.derive_stream("resolution").derive_stream(image_index), image_index)});
      trace_json["channels"].push_back(wrapper.to_json(sampled_syntheses.back().to_json()));
    }
    return {trace_json, [=](ApplyContext& context) {
              if (!context.sample.labels) {
                context.record_missing_labels();
                return;
              }
              const auto gaussians =
                  synthseg->class_params_.sample_gaussians(context, sampled_classes, synthseg->channel_count_);
              for (int channel_list_index = 0; channel_list_index < std::ssize(wrappers); ++channel_list_index) {
                synthseg->synthesize_channel(context, wrappers[channel_list_index],
                                             sampled_syntheses[channel_list_index], gaussians,
                                             std::min(channel_list_index, synthseg->channel_count_ - 1));
              }
            }};
  }

 private:
  void synthesize_channel(ApplyContext& context, const ChannelWrapper& wrapper,
                          const SampledSynthesis& sampled_synthesis, const SynthSegClasses::RegionGaussians& gaussians,
                          int image_index) const {
    const Device& device = context.device;
    const Shape shape = context.sample.shape;
    const ChannelBuffer synthetic_image = context.allocate_channel();
    context.run_kernel(kernels::SampleClassIntensities{
        gaussians.regions.index_map.get(), shape.get_voxel_count(), synthetic_image.as_output(),
        device.upload(gaussians.means[image_index]).get(), device.upload(gaussians.stddevs[image_index]).get(),
        sampled_synthesis.noise_rng_key});
    if (sampled_synthesis.bias_strength > 0)
      context.run_kernel(kernels::ApplyBiasField{
          synthetic_image, synthetic_image.as_output(),
          generate_smooth_noise(device, shape, bias_scale_, sampled_synthesis.bias_rng_key).data(),
          sampled_synthesis.bias_strength});
    if (apply_intensity_augmentation_)
      context.run_kernel(kernels::ClipAndApplyGamma{synthetic_image,
                                                    {synthetic_image.voxels.get()},
                                                    clip_max_ > 0 ? 0 : -kInfinity,
                                                    clip_max_ > 0 ? clip_max_ : kInfinity,
                                                    normalize_,
                                                    sampled_synthesis.gamma});
    const ChannelBuffer output = context.acquire_output_channel(wrapper.channel_index);
    apply_separable_filter(
        device, synthetic_image,
        sampled_synthesis.resolution ? sampled_synthesis.resolution->make_axis_filters(shape) : SeparableFilter{},
        wrapper.make_mixed_output(output, context.get_input_channel(wrapper.channel_index)));
    wrapper.commit_output(context, output);
  }

  int channel_count_;
  SynthSegClasses class_params_;
  bool apply_bias_field_;
  float max_bias_strength_;
  float bias_scale_;
  bool apply_intensity_augmentation_;
  float clip_max_;
  bool normalize_;
  float log_gamma_stddev_;
  ResolutionParams resolution_params_;
  IntensityWrapper wrapper_;
};

Transform make_synthseg_transform(Params& params) {
  const auto synthseg = std::make_shared<const SynthSeg>(params);
  return {[synthseg](const SamplingContext& sampling_context) {
            return SynthSeg::sample_parameters(synthseg, sampling_context);
          },
          synthseg->get_wrapper().get_channel_indices()};
}

}  // namespace

TransformDescriptorList make_synthseg_descriptors() {
  return {{"RandomSynthSegGPU",
           Section::Gpu,
           Group::Ta,
           "synthseg",
           "SynthSeg",
           "Replaces the image with one synthesized from the labels, in [0, 1]. An unlabeled patch becomes noise "
           "unless em_label_completion is true.",
           make_synthseg_transform,
           {.default_probability = 0.5}}};
}

}  // namespace augscope
