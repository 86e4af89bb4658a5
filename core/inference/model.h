// A trained nnU-Net model: a directory with plans.json and one or more folds. This header must not include LibTorch.
#pragma once

#include "datasets/preprocessed/preprocessing.h"
#include "inference/model_directory.h"
#include "labels/label_scheme.h"
#include "pipeline/batch.h"

namespace augscope {

class Network;

class Model {
 public:
  /// Loads the model in `options.directory`. Throws InputError, with the path in the message, if a model file is
  /// missing, corrupt or describes an unsupported architecture, or if FoldSelection rejects `options`.
  Model(const ModelOptions& options, Device device);
  /// Wraps a single `network` that is already on `device`. get_directory() returns an empty path.
  Model(Plans plans, LabelScheme scheme, std::shared_ptr<const Network> network, std::vector<int> mirror_axes,
        Device device);

  [[nodiscard]] const Path& get_directory() const { return directory_; }
  [[nodiscard]] const Plans& get_plans() const { return plans_; }
  [[nodiscard]] const Json& get_dataset_json() const { return dataset_json_; }
  [[nodiscard]] const LabelScheme& get_label_scheme() const { return scheme_; }
  [[nodiscard]] std::vector<std::string> get_folds() const;
  [[nodiscard]] const std::vector<int>& get_mirror_axes() const { return mirror_axes_; }
  /// Returns messages about unused folds and an unknown training orientation.
  [[nodiscard]] const std::vector<std::string>& get_warnings() const { return warnings_; }
  /// Returns the folds, checkpoint checksums, mirror axes and preprocessing settings.
  [[nodiscard]] Json get_identity() const;
  /// Returns a hash of get_identity() and of all other plans, labels and options that determine the predictions.
  [[nodiscard]] std::string compute_digest() const;
  /// Returns the ensemble of `folds`, a subset of get_folds(), which shares its networks with this model.
  [[nodiscard]] Model select_folds(const std::vector<std::string>& folds) const;

  /// Preprocesses `scan` with the model's plans. Throws InputError if the scan is incompatible or degenerate.
  [[nodiscard]] PreprocessResult preprocess_input(Scan scan, int thread_count) const;

  /// Runs sliding-window inference on the preprocessed `input`, which is in host memory. `resizer` resamples the logits
  /// to the output shape. `check_cancellation` is called between windows and may throw to cancel. Throws GpuMemoryError
  /// if the GPU runs out of memory.
  [[nodiscard]] Labels predict_labels(const Sample& input, const VolumeResizer& resizer,
                                      const std::function<void()>& check_cancellation) const;
  /// Predicts labels and restores them to the source grid in `crop_geometry`. The returned Scan has no image voxels.
  [[nodiscard]] Scan predict_labels(const Sample& input, const CropGeometry& crop_geometry,
                                    const std::function<void()>& check_cancellation) const;

 private:
  class SlidingWindowPredictor;
  struct Fold {
    std::string name;
    std::uint32_t checkpoint_checksum = 0;
    std::shared_ptr<const Network> network;
    /// The network's output channel of each region in `scheme_`. Empty if region i is channel i.
    std::vector<std::int64_t> region_channels;
  };

  void load_fold(const std::string& fold_name, const std::string& checkpoint_name);
  void set_training_orientation(const std::string& requested_orientation);

  Path directory_;
  Device device_;
  double logit_memory_bytes_;
  Plans plans_;
  Json dataset_json_;
  LabelScheme scheme_;
  std::string precision_name_;
  bool allow_degenerate_ = false;
  std::vector<int> mirror_axes_;
  std::vector<Fold> folds_;
  std::vector<std::string> warnings_;
};

}  // namespace augscope
