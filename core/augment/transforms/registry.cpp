#include "transforms/registry.h"

#include "base/error.h"

namespace augscope {
namespace {

constexpr std::string_view kTransformOrder[] = {
    // The CPU-section transforms, in execution order.
    "LaplaceConvTransform", "ScharrConvTransform", "Log1pTransform", "SqrtTransform", "SinTransform", "ExpTransform",
    "SigmoidTransform", "HistogramEqualTransform", "RedistributeTransform", "ShapeTransform", "ArtifactTransform",
    "SpatialCustomTransform", "SpatialTransform", "GaussianNoiseTransform", "GaussianBlurTransform",
    "MultiplicativeBrightnessTransform", "ContrastTransform", "SimulateLowResolutionTransform",
    "InvertedGammaTransform", "GammaTransform", "MirrorTransform", "ZscoreNormalization",
    // The GPU-section transforms, in execution order.
    "RandomFlipTransformGPU", "RandomAffineGPU", "RandomFOVExtensionGPU", "RandomSynthSegGPU", "RandomPaletteGPU",
    "PaletteSynthesisGPU", "RandomDomainTransferGPU", "RandomInverseGPU", "RandomHistogramEqualizationGPU",
    "RandomRedistributeSegGPU", "RandomScharrGPU", "RandomLaplaceGPU", "RandomUnsharpMaskGPU", "RandomRandConvGPU",
    "RandomGINGPU", "RandomClampGPU", "RandomGaussianNoiseGPU", "RandomGaussianBlurGPU", "RandomBrightnessGPU",
    "RandomGammaGPU", "RandomInvGammaGPU", "RandomContrastGPU", "RandomLog1pGPU", "RandomSqrtGPU", "RandomSinGPU",
    "RandomExpGPU", "RandomSigmoidGPU", "RandomLowResTransformGPU", "RandomAcqTransformGPU", "RandomCropTransformGPU",
    "RandomBiasFieldGPU", "ZscoreNormalizationGPU", "MinMaxNormalizationGPU", "PercentileNormalizationGPU",
    "RobustZscoreNormalizationGPU", "MaxScaleNormalizationGPU", "MeanScaleNormalizationGPU"};

TransformDescriptorList collect_transform_descriptors() {
  TransformDescriptorList descriptors;
  for (const auto make_descriptors :
       {make_affine_descriptors, make_artifact_descriptors, make_bias_field_descriptors, make_flip_and_crop_descriptors,
        make_curve_descriptors, make_domain_transfer_descriptors, make_filter_descriptors,
        make_fov_extension_descriptors, make_gin_descriptors, make_normalization_descriptors, make_palette_descriptors,
        make_pointwise_descriptors, make_redistribute_descriptors, make_resolution_descriptors,
        make_spatial_custom_descriptors, make_spatial_descriptors, make_synthseg_descriptors}) {
    std::ranges::move(make_descriptors(), std::back_inserter(descriptors));
  }
  if (!std::ranges::is_permutation(descriptors, kTransformOrder, {}, [](const TransformDescriptor& descriptor) {
        return std::string_view(descriptor.name);
      }))
    throw InternalError("kTransformOrder in registry.cpp does not match the names of the transform descriptors");
  std::ranges::stable_sort(descriptors, {}, [](const TransformDescriptor& descriptor) {
    return std::ranges::find(kTransformOrder, descriptor.name);
  });
  return descriptors;
}

}  // namespace

const TransformDescriptorList& get_transform_registry() {
  static const TransformDescriptorList descriptors = collect_transform_descriptors();
  return descriptors;
}

const TransformDescriptor* find_transform_descriptor(std::string_view transform_name) {
  const auto iterator = std::ranges::find(get_transform_registry(), transform_name, &TransformDescriptor::name);
  return iterator != get_transform_registry().end() ? &*iterator : nullptr;
}

std::vector<std::string> list_transform_names(Section section) {
  std::vector<std::string> names;
  for (const TransformDescriptor& descriptor : get_transform_registry()) {
    if (descriptor.section == section) names.push_back(descriptor.name);
  }
  return names;
}

int get_index_in_section(const TransformDescriptor& descriptor) {
  return static_cast<int>(
      &descriptor - &*std::ranges::find(get_transform_registry(), descriptor.section, &TransformDescriptor::section));
}

ValueType get_parameter_type(const TransformDescriptor& descriptor) {
  ParseContext parse_context;
  Params params(nullptr, descriptor.name, parse_context);
  std::ignore = ConfiguredTransform::from_params(descriptor, params);
  return params.get_declared_type();
}

}  // namespace augscope
