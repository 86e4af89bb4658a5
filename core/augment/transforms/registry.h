#pragma once

#include "transforms/transform.h"

namespace augscope {

/// Returns all transform descriptors in execution order: the CPU section, then the GPU section.
[[nodiscard]] const TransformDescriptorList& get_transform_registry();
/// Returns the descriptor registered as `transform_name`, or nullptr if the name is not registered.
[[nodiscard]] const TransformDescriptor* find_transform_descriptor(std::string_view transform_name);
[[nodiscard]] std::vector<std::string> list_transform_names(Section section);
/// Returns the zero-based index of `descriptor` within its section.
[[nodiscard]] int get_index_in_section(const TransformDescriptor& descriptor);
/// Returns the object type that declares the config parameters of `descriptor`.
[[nodiscard]] ValueType get_parameter_type(const TransformDescriptor& descriptor);

// Each transform source file defines one of the following descriptor factories.
TransformDescriptorList make_affine_descriptors();
TransformDescriptorList make_artifact_descriptors();
TransformDescriptorList make_bias_field_descriptors();
TransformDescriptorList make_flip_and_crop_descriptors();
TransformDescriptorList make_curve_descriptors();
TransformDescriptorList make_domain_transfer_descriptors();
TransformDescriptorList make_filter_descriptors();
TransformDescriptorList make_fov_extension_descriptors();
TransformDescriptorList make_gin_descriptors();
TransformDescriptorList make_normalization_descriptors();
TransformDescriptorList make_palette_descriptors();
TransformDescriptorList make_pointwise_descriptors();
TransformDescriptorList make_redistribute_descriptors();
TransformDescriptorList make_resolution_descriptors();
TransformDescriptorList make_spatial_custom_descriptors();
TransformDescriptorList make_spatial_descriptors();
TransformDescriptorList make_synthseg_descriptors();

}  // namespace augscope
