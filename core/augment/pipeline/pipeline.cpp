#include "pipeline/pipeline.h"

#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "ops/geometry.h"

namespace augscope {

/// Samples the trace of one sample. Each random stream is keyed by name, so a transform's values do not depend on which
/// other transforms were sampled.
class Pipeline::TraceSampler {
 public:
  TraceSampler(const Pipeline& pipeline, SampleKey sample_key, Shape patch_shape, int channel_count,
               const Anatomy& anatomy)
      : config_(*pipeline.config_),
        overrides_(pipeline.overrides_),
        batch_rng_(Random(sample_key.seed).derive_stream(sample_key.step).derive_stream("batch")),
        sample_rng_(Random(sample_key.seed).derive_stream(sample_key.step).derive_stream(sample_key.sample_index)),
        patch_shape_(patch_shape),
        channel_count_(channel_count),
        trace_{sample_key, config_.hash, anatomy} {
    trace_.anatomy.label_pairs = pipeline.get_label_pairs(anatomy);
  }

  Trace sample_trace() && {
    const std::vector<const Stage*> stages = shuffle_stages();
    for (std::size_t stage_index = 0; stage_index < stages.size(); ++stage_index) {
      add_stage(*stages[stage_index]);
      if (stage_index + 1 == config_.layout.gpu_begin_index) trace_.gpu_begin_index = trace_.steps.size();
      if (stage_index + 1 == config_.layout.shared_end_index) trace_.shared_end_index = trace_.steps.size();
    }
    return std::move(trace_);
  }

 private:
  [[nodiscard]] SamplingContext make_sampling_context(std::string_view stream_name, bool is_batch_shared) const {
    return {sample_rng_.derive_stream(stream_name),
            batch_rng_.derive_stream(stream_name),
            sample_rng_,
            is_batch_shared,
            patch_shape_,
            channel_count_,
            trace_.anatomy};
  }

  [[nodiscard]] Random make_bernoulli_rng(std::string_view stream_name, bool is_batch_shared) const {
    return (is_batch_shared ? batch_rng_ : sample_rng_).derive_stream(stream_name).derive_stream("coins");
  }

  [[nodiscard]] std::vector<const Stage*> shuffle_stages() const {
    std::vector<const Stage*> stages;
    stages.reserve(config_.layout.stages.size());
    for (const Stage& stage : config_.layout.stages) stages.push_back(&stage);
    for (const Group group : config_.pipeline.shuffled_groups) {
      std::vector<std::size_t> stage_indices;
      for (std::size_t stage_index = config_.layout.gpu_begin_index; stage_index < stages.size(); ++stage_index) {
        if (stages[stage_index]->kind != Stage::Kind::Single) continue;
        const TransformDescriptor& descriptor =
            *config_.transforms[stages[stage_index]->transform_indices[0]].descriptor;
        if (descriptor.group == group && !descriptor.probability_options.is_excluded_from_buckets)
          stage_indices.push_back(stage_index);
      }
      std::vector<std::size_t> shuffled_indices = stage_indices;
      batch_rng_.derive_stream("shuffle").derive_stream(get_group_name(group)).shuffle(shuffled_indices);
      for (std::size_t i = 0; i < stage_indices.size(); ++i)
        stages[stage_indices[i]] = &config_.layout.stages[shuffled_indices[i]];
    }
    return stages;
  }

  void add_stage(const Stage& stage) {
    const std::optional<RetainStats>& retain_stats = config_.pipeline.retain_stats;
    if (stage.kind == Stage::Kind::Single) {
      const int transform_index = stage.transform_indices[0];
      const ConfiguredTransform& configured_transform = config_.transforms[transform_index];
      const bool is_stage_enabled = batch_rng_.derive_stream(configured_transform.descriptor->name)
                                        .derive_stream("p_batch")
                                        .sample_bernoulli(configured_transform.p_batch);
      add_transform(transform_index, is_stage_enabled, config_.has_batch_shared_parameters(transform_index));
    } else if (stage.kind == Stage::Kind::Bucket) {
      add_bucket(stage);
    } else if (stage.kind == Stage::Kind::CropOrPad) {
      add_builtin_step(TraceStep::Role::CropOrPad, {Json::object(),
                                                    [patch_shape = patch_shape_](ApplyContext& context) {
                                                      center_crop_or_pad(context.device, context.sample, patch_shape);
                                                    },
                                                    true});
    } else if (retain_stats) {
      const SamplingContext sampling_context = make_sampling_context("retain_stats", config_.pipeline.same_on_batch);
      const bool is_snapshot = stage.kind == Stage::Kind::Snapshot;
      add_builtin_step(is_snapshot ? TraceStep::Role::Snapshot : TraceStep::Role::Restore,
                       is_snapshot ? retain_stats->make_snapshot_step(sampling_context)
                                   : retain_stats->make_restore_step(sampling_context));
    }
  }

  void add_bucket(const Stage& stage) {
    const bool is_batch_shared = config_.pipeline.same_on_batch;
    Random rng = make_bernoulli_rng(stage.bucket_name, is_batch_shared);
    const bool is_stage_enabled = rng.sample_bernoulli(stage.probability);
    std::vector<int> transform_indices = stage.transform_indices;
    if (stage.random_order) rng.shuffle(transform_indices);
    const auto forced_iterator = std::ranges::find(transform_indices, Override::Force,
                                                   [this](int transform_index) { return overrides_[transform_index]; });
    const int selected_index = !stage.select_one                            ? -1
                               : forced_iterator != transform_indices.end() ? *forced_iterator
                                                                            : rng.sample_element(transform_indices);
    for (const int transform_index : transform_indices)
      add_transform(transform_index, is_stage_enabled && (selected_index < 0 || transform_index == selected_index),
                    is_batch_shared);
  }

  void add_transform(int transform_index, bool is_stage_enabled, bool is_decision_shared) {
    const ConfiguredTransform& configured_transform = config_.transforms[transform_index];
    const std::string& transform_name = configured_transform.descriptor->name;
    const Override override_mode = overrides_[transform_index];
    const bool is_applied =
        override_mode == Override::Force ||
        (override_mode == Override::None && is_stage_enabled &&
         make_bernoulli_rng(transform_name, is_decision_shared).sample_bernoulli(configured_transform.p));
    trace_.steps.push_back({TraceStep::Role::Transform, transform_index, configured_transform.descriptor, is_applied,
                            is_applied ? configured_transform.transform.sample_parameters(make_sampling_context(
                                             transform_name, config_.has_batch_shared_parameters(transform_index)))
                                       : SampledTransform{}});
  }

  void add_builtin_step(TraceStep::Role role, SampledTransform sampled_transform) {
    trace_.steps.push_back({role, -1, nullptr, true, std::move(sampled_transform)});
  }

  const Config& config_;
  const std::vector<Override>& overrides_;
  Random batch_rng_;
  Random sample_rng_;
  Shape patch_shape_;
  int channel_count_;
  Trace trace_;
};

Pipeline::Pipeline(std::shared_ptr<const Config> config, const Overrides& overrides)
    : config_(std::move(config)), overrides_(config_->transforms.size(), Override::None) {
  std::vector<std::string> forced_normalizations;
  for (const auto& [transform_name, override_mode] : overrides) {
    const int transform_index = config_->get_transform_index(transform_name);
    overrides_[transform_index] = override_mode;
    if (override_mode == Override::Force && config_->transforms[transform_index].is_normalization_scheme())
      forced_normalizations.push_back(transform_name);
  }
  if (forced_normalizations.size() > 1)
    throw InputError(
        fmt::format("at most one normalization can be forced, got {}", join(forced_normalizations, " and ")));
}

Trace Pipeline::sample_trace(SampleKey sample_key, Shape patch_shape, int channel_count, const Anatomy& anatomy) const {
  check_channels(channel_count);
  return TraceSampler(*this, sample_key, patch_shape, channel_count, anatomy).sample_trace();
}

bool Pipeline::can_flip_left_right(int transform_index, const Anatomy& anatomy) const {
  return can_apply(transform_index) &&
         std::ranges::any_of(config_->transforms[transform_index].transform.flip_axes, [&](FlipAxis axis) {
           return axis.to_array_axis(anatomy) == anatomy.find_array_axis(kLeftRightWorldAxis);
         });
}

void Pipeline::check_max_label(int max_label) const {
  for (const auto& [first_label, second_label] : get_label_pairs({})) {
    if (std::max(first_label, second_label) > max_label)
      throw InputError(fmt::format("{}: pipeline.label_pairs contains {}, but the dataset's classes are 1 to {}",
                                   config_->source_name, std::max(first_label, second_label), max_label));
  }
}

bool Pipeline::can_apply(int transform_index) const {
  return overrides_[transform_index] == Override::Force ||
         (overrides_[transform_index] == Override::None && config_->compute_apply_probability(transform_index) > 0);
}

void Pipeline::check_channels(int channel_count) const {
  const auto check_channel_indices = [&](const std::vector<int>& channel_indices, std::string_view block_name,
                                         std::string_view key) {
    if (channel_indices.empty() || std::ranges::max(channel_indices) < channel_count) return;
    throw InputError(
        fmt::format("{}: {}.{} contains channel index {}, but the image has {}", config_->source_name, block_name, key,
                    std::ranges::max(channel_indices),
                    channel_count == 1 ? "only channel 0" : fmt::format("channels 0 to {}", channel_count - 1)));
  };
  for (int transform_index = 0; transform_index < std::ssize(overrides_); ++transform_index) {
    const ConfiguredTransform& configured_transform = config_->transforms[transform_index];
    if (configured_transform.transform.modified_channels && can_apply(transform_index))
      check_channel_indices(*configured_transform.transform.modified_channels, configured_transform.descriptor->name,
                            configured_transform.transform.channels_config_key);
  }
  if (const std::optional<RetainStats>& retain_stats = config_->pipeline.retain_stats)
    check_channel_indices(retain_stats->get_channel_indices(), "pipeline.retain_stats", "apply_to_channel");
}

std::vector<std::string> Pipeline::collect_warnings(int channel_count, const Labels& labels) const {
  std::vector<std::string> warnings;
  std::vector<int> unaugmented_channels(channel_count);
  std::iota(unaugmented_channels.begin(), unaugmented_channels.end(), 0);
  for (int transform_index = 0; transform_index < std::ssize(overrides_); ++transform_index) {
    if (!can_apply(transform_index)) continue;
    const Transform& transform = config_->transforms[transform_index].transform;
    const std::string& transform_name = config_->transforms[transform_index].descriptor->name;
    if (transform.modified_channels)
      std::erase_if(unaugmented_channels,
                    [&](int channel) { return std::ranges::count(*transform.modified_channels, channel) > 0; });
    if (labels && transform.max_label && labels.values.back() > *transform.max_label) {
      warnings.push_back(
          fmt::format("{} has curves for labels 0 to {} only, but the maximum label is {}; intensities of higher "
                      "labels are unchanged",
                      transform_name, *transform.max_label, labels.values.back()));
    }
    if (transform.second_channel_is_labels && channel_count == 2) {
      warnings.push_back(fmt::format(
          "{} treats channel 1 as a label map; if that channel is an image, set second_channel_is_labels to false",
          transform_name));
    }
  }
  if (!unaugmented_channels.empty() && std::ssize(unaugmented_channels) < channel_count) {
    warnings.push_back(
        fmt::format("the contrast of channel{} {} is never augmented; extend apply_to_channel, whose default is [0]",
                    unaugmented_channels.size() > 1 ? "s" : "", join(unaugmented_channels)));
  }
  return warnings;
}

}  // namespace augscope
