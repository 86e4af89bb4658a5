#include "ui/pipeline/models/preview.h"

#include <set>

#include "base/progress.h"
#include "base/text.h"
#include "ops/geometry.h"
#include "ops/label_counts.h"
#include "ui/pipeline/models/captions.h"

namespace augscope {
namespace {

constexpr double kSubsampledVoxelCount = 1e6;

bool is_stage(const TraceStep& step) {
  return step.is_applied && (step.role == TraceStep::Role::Transform || step.role == TraceStep::Role::Restore);
}

/// Returns a cache key for the input (index 0) and for each step. For a fixed SampleKey, a step's output depends on its
/// settings, its sampled parameters, the bank and the patch shape.
std::vector<std::string> make_step_cache_keys(const PreviewRequest& request, const Trace& trace) {
  const Json& resolved_config = request.config->resolved_values;
  const Shape patch_shape = request.get_patch_shape();
  std::vector<std::string> cache_keys{""};
  for (const TraceStep& step : trace.steps) {
    const bool is_section_start =
        cache_keys.size() - 1 == trace.gpu_begin_index || cache_keys.size() - 1 == trace.shared_end_index;
    const Json& settings =
        step.descriptor != nullptr
            ? resolved_config[std::string(get_section_name(step.descriptor->section))][step.get_name()]
            : resolved_config["pipeline"];
    cache_keys.push_back(fmt::format(
        "{:d}{}", is_section_start,
        step.is_applied
            ? fmt::format("{}{:d}{}{}{}{},{},{}", step.get_name(), request.config->uses_later_dialect,
                          request.config->bank_digest, dump_json(settings),
                          dump_json(step.sampled_transform.parameters), patch_shape.d, patch_shape.h, patch_shape.w)
            : ""));
  }
  return cache_keys;
}

/// Returns the ID of each stage of `trace`, paired with its index in the step cache.
std::vector<std::pair<std::string, std::size_t>> list_stage_indices(const Trace& trace) {
  std::vector<std::pair<std::string, std::size_t>> stage_indices{{StageImage::kInputId, 0}};
  for (std::size_t step_index = 0; step_index < trace.steps.size(); ++step_index) {
    if (is_stage(trace.steps[step_index]))
      stage_indices.emplace_back(trace.steps[step_index].get_name(), step_index + 1);
    if (step_index + 1 == trace.shared_end_index) stage_indices.emplace_back(StageImage::kSharedId, step_index + 1);
  }
  return stage_indices;
}

/// Returns the cache indices of the visible stages, which are kept at full resolution.
std::set<std::size_t> find_visible_step_indices(const PreviewRequest& request, const Trace& trace) {
  const auto stage_indices = list_stage_indices(trace);
  const auto find_step_index = [&](const std::string& stage_id, std::size_t default_index) {
    const auto match = std::ranges::find(stage_indices, stage_id, &std::pair<std::string, std::size_t>::first);
    return match != stage_indices.end() ? match->second : default_index;
  };
  return {find_step_index(request.visible_stage_ids[0], trace.shared_end_index),
          find_step_index(request.visible_stage_ids[1], stage_indices.back().second)};
}

/// Returns the permutation from the array axes of the scan's file to those of the preview.
AxisPermutation get_file_permutation(const PreviewRequest& request) {
  return request.patch_source || !request.metadata.stored_grid
             ? AxisPermutation{}
             : AxisPermutation::from_grids(*request.metadata.stored_grid, request.scan->image.grid);
}

}  // namespace

int Preview::to_file_slice_index(const Index3& voxel, int axis) const {
  return get_file_permutation(request).is_reversed[axis] ? grid.shape[axis] - 1 - voxel[axis] : voxel[axis];
}

Index3 Preview::to_file_voxel(const Index3& voxel) const {
  Index3 file_voxel{};
  for (int axis = 0; axis < 3; ++axis)
    file_voxel[2 - get_file_permutation(request).source_axes[axis]] = to_file_slice_index(voxel, axis);
  return file_voxel;
}

void PreviewEngine::invalidate_stale_steps(const PreviewRequest& request, const std::vector<std::string>& cache_keys) {
  const auto tie_input_fields = [](const PreviewRequest& preview_request) {
    return std::tie(preview_request.scan, preview_request.patch_source, preview_request.normalization_mode,
                    preview_request.device_name);
  };
  const auto tie_sample_key_fields = [](const PreviewRequest& preview_request) {
    return std::tie(preview_request.seed, preview_request.step, preview_request.sample_index,
                    preview_request.batch_size);
  };
  std::size_t valid_step_count = tie_sample_key_fields(request) == tie_sample_key_fields(previous_request_)
                                     ? cached_steps_.size()
                                 : request.patch_source ? 0
                                                        : 1;
  if (tie_input_fields(request) != tie_input_fields(previous_request_)) valid_step_count = 0;
  if (valid_step_count == 0) focus_voxel_.reset();
  valid_step_count = std::min(
      valid_step_count,
      static_cast<std::size_t>(std::ranges::mismatch(cached_steps_, cache_keys, {}, &CachedStep::cache_key).in1 -
                               cached_steps_.begin()));
  cached_steps_.resize(valid_step_count);
  if (request.scan != previous_request_.scan) warnings_cache_key_.clear();
  previous_request_ = request;
}

void PreviewEngine::run_steps(Preview& preview, const std::vector<std::string>& cache_keys,
                              const std::function<void()>& check_cancelled) {
  const PreviewRequest& request = preview.request;
  const Trace& trace = preview.trace;
  const Device device(request.device_name, request.thread_count);
  const double stage_size_bytes =
      static_cast<double>(request.get_patch_shape().size()) * (4.0 * request.scan->image.channel_count + 1);
  const bool is_over_budget =
      stage_size_bytes * static_cast<double>(list_stage_indices(trace).size()) > memory_budget_bytes_;
  const std::set<std::size_t> visible_indices = find_visible_step_indices(request, trace);
  const auto release_step = [&](std::size_t cache_index) {
    if (!is_over_budget || visible_indices.contains(cache_index)) return;
    cached_steps_[cache_index].sample.reset();
    cached_steps_[cache_index].image = cached_steps_[cache_index].image.make_subsampled(kSubsampledVoxelCount);
  };

  // Recompute each missing step from the nearest preceding step whose full-resolution sample is cached.
  for (std::size_t target_index = 0; target_index < cache_keys.size(); ++target_index) {
    if (target_index < cached_steps_.size() &&
        (cached_steps_[target_index].sample || !visible_indices.contains(target_index)))
      continue;
    std::size_t cache_index = target_index;
    while (cache_index > 0 && !cached_steps_[cache_index - 1].sample) --cache_index;
    for (; cache_index <= target_index; ++cache_index) {
      check_cancelled();
      CachedStep cached_step{cache_keys[cache_index],
                             cache_index == 0 ? request.make_input(device) : cached_steps_[cache_index - 1].sample};
      if (cache_index > 0) {
        const Stopwatch stopwatch;
        cached_step.statuses = download_statuses(device, trace.apply(cache_index - 1, device, *cached_step.sample));
        device.synchronize();
        cached_step.elapsed_ms = 1000 * stopwatch.get_elapsed_seconds();
        cached_step.image = StageImage::from_sample(device, *cached_step.sample, *cached_steps_[cache_index - 1].sample,
                                                    &cached_steps_[cache_index - 1].image);
        preview.computed_step_count +=
            trace.steps[cache_index - 1].is_applied && trace.steps[cache_index - 1].descriptor != nullptr ? 1 : 0;
      } else {
        cached_step.image = StageImage::from_sample(device, *cached_step.sample);
      }
      (cache_index < cached_steps_.size() ? cached_steps_[cache_index] : cached_steps_.emplace_back()) =
          std::move(cached_step);
      for (std::size_t other_index = 0; other_index < cached_steps_.size(); ++other_index) {
        if (other_index != cache_index) release_step(other_index);
      }
    }
  }
  for (std::size_t cache_index = 0; cache_index < cached_steps_.size(); ++cache_index) release_step(cache_index);
}

void PreviewEngine::collect_stages(Preview& preview) const {
  const PreviewRequest& request = preview.request;
  const Trace& trace = preview.trace;
  const Index3 origin = request.patch_source ? cached_steps_[trace.gpu_begin_index].image.box.start : Index3{};
  preview.grid = request.patch_source ? request.scan->image.grid.make_subgrid(origin, request.get_patch_shape())
                                      : request.scan->image.grid;
  for (std::size_t cache_index = 1; cache_index < cached_steps_.size(); ++cache_index) {
    preview.statuses.push_back(cached_steps_[cache_index].statuses);
    preview.step_times_ms.push_back(cached_steps_[cache_index].elapsed_ms);
  }
  for (const auto& [stage_id, cache_index] : list_stage_indices(trace)) {
    StageImage& stage = preview.stages.emplace_back(cached_steps_[cache_index].image);
    stage.shift_origin(origin);
    stage.id = stage_id;
    if (stage_id == StageImage::kInputId || stage_id == StageImage::kSharedId) {
      stage.title = cache_index == 0 ? "Input" : "Shared";
      stage.detail_text = cache_index > 0        ? "geometric output"
                          : request.patch_source ? "data loader patch"
                                                 : describe_normalization(request.normalization_mode);
      continue;
    }
    const TraceStep& step = trace.steps[cache_index - 1];
    stage.title = get_step_title(step);
    stage.detail_text = format_step_caption(step, cached_steps_[cache_index].statuses, preview.grid);
    if (step.descriptor == nullptr || step.descriptor->group != Group::Occ) continue;
    for (const auto& [label, voxel_count] : cached_steps_[cache_index - 1].image.label_voxel_counts)
      preview.occluded_fractions[label] =
          1 - (stage.label_voxel_counts.contains(label) ? stage.label_voxel_counts.at(label) : 0) / (1.0 * voxel_count);
  }
}

std::shared_ptr<const Preview> PreviewEngine::compute_preview(const PreviewRequest& request,
                                                              const std::function<void()>& check_cancelled) {
  const Device device(request.device_name, request.thread_count);
  const auto preview = std::make_shared<Preview>(Preview{.request = request,
                                                         .trace = request.sample_trace(),
                                                         .device_name = device.get_name(),
                                                         .device_description = device.get_description()});
  const std::vector<std::string> cache_keys = make_step_cache_keys(request, preview->trace);
  invalidate_stale_steps(request, cache_keys);
  const auto describe_remedy = [&] {
    cached_steps_.clear();  // Frees GPU memory for the next request.
    return request.describe_memory_remedy();
  };
  device.with_memory_context([&] { run_steps(*preview, cache_keys, check_cancelled); }, describe_remedy);
  collect_stages(*preview);

  const StageImage& base_stage = *std::ranges::find(
      preview->stages, request.patch_source ? StageImage::kSharedId : StageImage::kInputId, &StageImage::id);
  if (!focus_voxel_) focus_voxel_ = base_stage.find_focus_voxel();
  preview->focus_voxel = *focus_voxel_;
  // Cache the anatomy warnings: computing them reads every label voxel, and an override rarely changes them.
  const Pipeline pipeline(request.config, request.overrides);
  std::string warnings_key = fmt::format("{}{}{:d}", request.config->hash, request.config->bank_digest,
                                         is_anisotropic_patch(request.get_patch_shape()));
  for (int transform_index = 0; transform_index < std::ssize(request.config->transforms); ++transform_index)
    warnings_key += pipeline.can_apply(transform_index) ? '1' : '0';
  if (std::exchange(warnings_cache_key_, warnings_key) != warnings_key)
    anatomy_warnings_ = check_anatomy(pipeline, *request.scan, request.get_patch_shape(), request.metadata.anatomy,
                                      request.metadata.label_scheme);
  preview->anatomy_warnings = anatomy_warnings_;
  const Trace& trace = preview->trace;
  const std::size_t base_index = request.patch_source ? trace.gpu_begin_index : 0;
  // Each left-right flip exchanges the same pairs, so two of them cancel.
  const bool are_pairs_exchanged =
      trace.find_exchanged_pairs(base_index) != trace.find_exchanged_pairs(trace.steps.size());
  preview->removed_labels = find_removed_labels(cached_steps_[base_index].image.label_voxel_counts,
                                                cached_steps_.back().image.label_voxel_counts,
                                                are_pairs_exchanged ? trace.anatomy.label_pairs : LabelPairs{});
  return preview;
}

}  // namespace augscope
