#include "pipeline/layout.h"

#include <ranges>

#include "base/text.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

using Kind = Stage::Kind;
using Mode = PipelineSettings::Mode;

/// Assigns the transforms of one section to stages, preserving their order in Config::transforms.
class StageListBuilder {
 public:
  StageListBuilder(const std::vector<ConfiguredTransform>& transforms, Section section, std::vector<Stage>& stages)
      : transforms_(transforms), stages_(stages) {
    for (int transform_index = 0; transform_index < std::ssize(transforms); ++transform_index) {
      if (transforms[transform_index].descriptor->section == section) remaining_indices_.push_back(transform_index);
    }
  }

  template <class Predicate>
  std::vector<int> extract_transforms(Predicate predicate) {
    const auto matching_indices = std::ranges::stable_partition(
        remaining_indices_, [&](int transform_index) { return !predicate(*transforms_[transform_index].descriptor); });
    std::vector<int> transform_indices(matching_indices.begin(), matching_indices.end());
    remaining_indices_.erase(matching_indices.begin(), matching_indices.end());
    return transform_indices;
  }
  std::vector<int> extract_transforms(Group group) {
    return extract_transforms([group](const TransformDescriptor& descriptor) { return descriptor.group == group; });
  }
  std::vector<int> extract_remaining_transforms() { return std::exchange(remaining_indices_, {}); }

  void add_single_stages(const std::vector<int>& transform_indices) {
    for (const int transform_index : transform_indices) stages_.push_back({Kind::Single, {transform_index}});
  }

 private:
  const std::vector<ConfiguredTransform>& transforms_;
  std::vector<Stage>& stages_;
  std::vector<int> remaining_indices_;
};

void build_cpu_stages(const std::vector<ConfiguredTransform>& transforms, std::vector<Stage>& stages) {
  StageListBuilder builder(transforms, Section::Cpu, stages);
  builder.add_single_stages(builder.extract_remaining_transforms());
  // Insert a CropOrPad stage after SpatialTransform (at the registry position of SpatialTransform if the config omits
  // it), and another at the end of the section.
  const TransformDescriptor* spatial_descriptor = find_transform_descriptor("SpatialTransform");
  const auto get_descriptor = [&](const Stage& stage) { return transforms[stage.transform_indices[0]].descriptor; };
  auto insert_position = std::ranges::find(stages, spatial_descriptor, get_descriptor);
  insert_position =
      insert_position != stages.end() ? insert_position + 1 : std::ranges::find_if(stages, [&](const Stage& stage) {
        return get_descriptor(stage) > spatial_descriptor;
      });
  if (insert_position != stages.end()) stages.insert(insert_position, Stage{Kind::CropOrPad});
  stages.push_back({Kind::CropOrPad});
}

bool is_geometric_stage(const std::vector<ConfiguredTransform>& transforms, const Stage& stage) {
  return stage.kind == Kind::Single && transforms[stage.transform_indices[0]].descriptor->group == Group::Geo;
}

std::vector<Stage> build_gpu_stages(const std::vector<ConfiguredTransform>& transforms,
                                    const PipelineSettings& settings) {
  std::vector<Stage> stages;
  StageListBuilder builder(transforms, Section::Gpu, stages);
  const bool is_plain_sequence = settings.mode == Mode::Sequential && !settings.retain_stats;
  const auto normalization_count = std::ranges::count_if(
      transforms, [](const ConfiguredTransform& transform) { return transform.is_normalization_scheme(); });
  const std::vector<int> normalization_indices =
      is_plain_sequence && normalization_count < 2 ? std::vector<int>{} : builder.extract_transforms(Group::Norm);
  const std::vector<int> occlusion_indices =
      is_plain_sequence ? std::vector<int>{} : builder.extract_transforms(Group::Occ);

  if (settings.mode != Mode::Sequential) {
    const bool has_both_buckets = settings.mode == Mode::RandomOrder;
    builder.add_single_stages(builder.extract_transforms([has_both_buckets](const TransformDescriptor& descriptor) {
      return descriptor.group == Group::Geo ||
             (has_both_buckets && descriptor.probability_options.is_excluded_from_buckets);
    }));
    stages.push_back({Kind::Bucket, builder.extract_transforms(Group::Ta), "ta", settings.ta_bucket.probability,
                      has_both_buckets && settings.ta_bucket.random_order});
    if (has_both_buckets)
      stages.push_back({Kind::Bucket, builder.extract_transforms(Group::Ge), "ge", settings.ge_bucket.probability,
                        settings.ge_bucket.random_order});
  }
  builder.add_single_stages(builder.extract_remaining_transforms());
  if (settings.retain_stats) {
    const auto last_geometric_stage = std::ranges::find_if(
        std::views::reverse(stages), [&](const Stage& stage) { return is_geometric_stage(transforms, stage); });
    stages.insert(last_geometric_stage.base(), Stage{Kind::Snapshot});
    stages.push_back({Kind::Restore});
  }
  builder.add_single_stages(occlusion_indices);
  if (normalization_indices.size() >= 2) {
    stages.push_back({Kind::Bucket, normalization_indices, "norm", settings.norm_probability, false, true});
  } else {
    builder.add_single_stages(normalization_indices);
  }
  return stages;
}

}  // namespace

PipelineLayout PipelineLayout::from_transforms(const std::vector<ConfiguredTransform>& transforms,
                                               const PipelineSettings& settings) {
  PipelineLayout layout;
  build_cpu_stages(transforms, layout.stages);
  layout.gpu_begin_index = layout.stages.size();
  std::ranges::move(build_gpu_stages(transforms, settings), std::back_inserter(layout.stages));
  layout.shared_end_index = layout.gpu_begin_index;
  while (layout.shared_end_index < layout.stages.size() &&
         is_geometric_stage(transforms, layout.stages[layout.shared_end_index]))
    ++layout.shared_end_index;
  return layout;
}

const Stage& PipelineLayout::find_stage(int transform_index) const {
  return *std::ranges::find_if(stages, [transform_index](const Stage& stage) {
    return std::ranges::count(stage.transform_indices, transform_index) > 0;
  });
}

std::string PipelineLayout::describe_stages(const std::vector<ConfiguredTransform>& transforms) const {
  std::string text;
  for (std::size_t stage_index = 0; stage_index <= stages.size(); ++stage_index) {
    if (stage_index == shared_end_index) text += "-- shared geometric output --\n";
    if (stage_index == stages.size()) break;
    const Stage& stage = stages[stage_index];
    std::vector<std::string> transform_names(stage.transform_indices.size());
    std::ranges::transform(stage.transform_indices, transform_names.begin(),
                           [&](int transform_index) { return transforms[transform_index].descriptor->name; });
    if (stage.kind == Kind::Single)
      text += fmt::format("{}{}\n", stage_index < gpu_begin_index ? "CPU " : "", transform_names[0]);
    if (stage.kind == Kind::Snapshot) text += "snapshot statistics\n";
    if (stage.kind == Kind::Restore) text += "restore statistics\n";
    if (stage.kind == Kind::Bucket) {
      const char* order_description = stage.select_one ? "one of" : stage.random_order ? "shuffled" : "in order";
      text += fmt::format("bucket {}, p {:g}, {}: {}\n", stage.bucket_name, stage.probability, order_description,
                          join(transform_names, " "));
    }
  }
  return text;
}

}  // namespace augscope
