// One seeded run of the pipeline on one scan, with every intermediate stage retained for display.
#pragma once

#include "analysis/anatomy_warnings.h"
#include "ui/pipeline/models/preview_request.h"
#include "ui/pipeline/models/stage_image.h"

namespace augscope {

struct Preview {
  PreviewRequest request;
  Grid grid;  ///< The scan's grid or, with a patch source, the patch's grid.
  Trace trace;
  std::vector<ChannelStatusList> statuses;  ///< The channel statuses of each step of `trace`.
  std::vector<double> step_times_ms;        ///< Run time of each step; a cached step keeps its original time.
  std::vector<StageImage> stages;
  std::vector<AnatomyWarning> anatomy_warnings;  ///< Warnings about the config on this scan, for any draw.
  std::vector<int> removed_labels;               ///< The labels of which this draw removes all voxels.
  std::map<int, double> occluded_fractions;      ///< Per label, the fraction of voxels that the crop removed.
  Index3 focus_voxel{};
  std::string device_name;
  std::string device_description;
  int computed_step_count = 0;  ///< Number of transforms that were not served from the cache.

  /// Converts `voxel` on `grid` to the index (i, j, k) in the scan's file or, with a patch source, in the patch.
  [[nodiscard]] Index3 to_file_voxel(const Index3& voxel) const;
  /// Returns the element of to_file_voxel() that varies along array axis `axis` of `grid`.
  [[nodiscard]] int to_file_slice_index(const Index3& voxel, int axis) const;
};

/// Computes previews incrementally, starting at the first step that differs from the previous request. Not thread-safe.
class PreviewEngine {
 public:
  /// If the stages of a preview exceed `memory_budget_bytes`, the stages that are not visible are subsampled.
  explicit PreviewEngine(double memory_budget_bytes = 1.5e9) : memory_budget_bytes_(memory_budget_bytes) {}

  /// `check_cancelled` is called before each step and may throw to abort. Throws InputError if the config is
  /// incompatible with the scan.
  [[nodiscard]] std::shared_ptr<const Preview> compute_preview(const PreviewRequest& request,
                                                               const std::function<void()>& check_cancelled);

 private:
  struct CachedStep {
    std::string cache_key;         ///< Encodes the settings and sampled parameters of the step.
    std::optional<Sample> sample;  ///< The step's output; nullopt if released to meet the memory budget.
    ChannelStatusList statuses;
    StageImage image;
    double elapsed_ms = 0;
  };

  void invalidate_stale_steps(const PreviewRequest& request, const std::vector<std::string>& cache_keys);
  void run_steps(Preview& preview, const std::vector<std::string>& cache_keys,
                 const std::function<void()>& check_cancelled);
  void collect_stages(Preview& preview) const;

  double memory_budget_bytes_;
  PreviewRequest previous_request_;
  std::vector<CachedStep> cached_steps_;  ///< The pipeline input, followed by one entry per trace step.
  std::optional<Index3> focus_voxel_;
  std::string warnings_cache_key_;
  std::vector<AnatomyWarning> anatomy_warnings_;
};

}  // namespace augscope
