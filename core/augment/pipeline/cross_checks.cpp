#include "pipeline/cross_checks.h"

#include "base/text.h"

namespace augscope {
namespace {

const JsonNode& get_transform_block(const JsonNode& root, const ConfiguredTransform& transform) {
  return *root.find(get_section_name(transform.descriptor->section))->find(transform.descriptor->name);
}

void check_transform_settings(const Config& config, int transform_index, const JsonNode& block,
                              DiagnosticList& diagnostics) {
  const ConfiguredTransform& transform = config.transforms[transform_index];
  const Stage& stage = config.layout.find_stage(transform_index);
  const auto warn_if_set = [&](const char* key, const Json& ignored_value, const std::string& message) {
    const JsonNode* node = block.find(key);
    if (node != nullptr && node->value != ignored_value)
      diagnostics.add_warning(node->span, fmt::format("{}.{} {}", block.key, key, message));
  };
  if (transform.p == 0) {
    if (!stage.select_one) return;
    diagnostics.add_warning(
        block.key_span, fmt::format("{} has p = 0 but is still selected with probability 1/{}, and no normalization is "
                                    "then applied. Remove the block to select only among the other normalizations",
                                    block.key, stage.transform_indices.size()));
    return;
  }
  if (config.has_batch_shared_parameters(transform_index)) {
    warn_if_set(
        "same_on_batch", true,
        "is overridden by pipeline.same_on_batch, which is true by default: parameters are sampled once per batch");
  } else if (transform.same_on_batch) {
    warn_if_set("same_on_batch", false, "has no effect inside a bucket while pipeline.same_on_batch is false");
  }
  if (stage.kind == Stage::Kind::Bucket) warn_if_set("p_batch", 1, "has no effect inside a bucket");
  if (config.pipeline.retain_stats && transform.descriptor->section == Section::Gpu) {
    warn_if_set("retain_stats", false, "is redundant inside pipeline.retain_stats");
  }
}

void check_consistency_loss(const Config& config, const JsonNode& root, DiagnosticList& diagnostics) {
  const TextSpan enabled_span = root.find("loss")->find("consistency")->find("enabled")->span;
  bool has_gpu_transform = false;
  bool has_geometric_transform = false;
  for (int transform_index = 0; transform_index < std::ssize(config.transforms); ++transform_index) {
    const ConfiguredTransform& transform = config.transforms[transform_index];
    const TransformDescriptor& descriptor = *transform.descriptor;
    const TextSpan name_span = get_transform_block(root, transform).key_span;
    const bool is_gpu_section = descriptor.section == Section::Gpu;
    const auto stage_index =
        static_cast<std::size_t>(&config.layout.find_stage(transform_index) - config.layout.stages.data());
    has_gpu_transform = has_gpu_transform || is_gpu_section;
    has_geometric_transform = has_geometric_transform || (descriptor.group == Group::Geo && transform.p > 0);
    if (descriptor.group == Group::Geo && stage_index >= config.layout.shared_end_index) {
      diagnostics.add_error(
          name_span,
          fmt::format(
              "{} is a geometric transform, so with loss.consistency it must precede every non-geometric GPU transform",
              descriptor.name));
    } else if (!is_gpu_section && transform.p > 0 && (descriptor.group == Group::Ta || descriptor.group == Group::Ge)) {
      diagnostics.add_warning(
          name_span,
          fmt::format("{} is in the CPU section, so it also modifies the reference image of the consistency loss",
                      descriptor.name));
    } else if (descriptor.group == Group::Occ && transform.p > 0 && !config.consistency.mask_occluded) {
      diagnostics.add_warning(name_span, fmt::format("{} (p = {:g}) occludes voxels that are visible in the reference "
                                                     "image, and loss.consistency.mask_occluded is false",
                                                     descriptor.name, transform.p));
    }
  }
  if (!has_gpu_transform) {
    diagnostics.add_error(enabled_span,
                          "loss.consistency requires transforms in the GPU section; without any, the reference and "
                          "augmented images are identical");
  } else if (!has_geometric_transform) {
    diagnostics.add_warning(enabled_span,
                            "no geometric transform is enabled, so the reference image of the consistency loss has no "
                            "geometric augmentation");
  }
}

}  // namespace

void run_cross_checks(const Config& config, const JsonNode& root, DiagnosticList& diagnostics) {
  for (int transform_index = 0; transform_index < std::ssize(config.transforms); ++transform_index)
    check_transform_settings(config, transform_index, get_transform_block(root, config.transforms[transform_index]),
                             diagnostics);
  if (config.consistency.enabled) check_consistency_loss(config, root, diagnostics);
}

}  // namespace augscope
