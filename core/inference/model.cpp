#include "inference/model.h"

#include "base/system_resources.h"
#include "base/text.h"
#include "datasets/training_orientation.h"
#include "formats/json_file.h"
#include "formats/sha256.h"
#include "nn/network.h"
#include "runs/run_directory.h"

namespace augscope {
namespace {

constexpr double kGiB = 1 << 30;

double get_default_logit_memory_bytes(const Device& device) {
  return device.is_cuda() ? 4 * kGiB : std::min(8 * kGiB, 0.4 * get_available_memory_bytes());
}

/// Returns the network's output channel of each region of `scheme`, given the dataset.json that the network was trained
/// with. Returns an empty list if the order of the regions is unchanged, or if their names have changed.
std::vector<std::int64_t> find_region_channels(const LabelScheme& scheme, const Json& training_dataset_json) {
  if (!scheme.has_regions()) return {};
  std::vector<std::string> ignored_errors;
  const std::vector<LabelScheme::Structure> trained_regions =
      LabelScheme::from_json(training_dataset_json, ignored_errors).structures;
  std::vector<std::int64_t> channels;
  for (const LabelScheme::Structure& region : scheme.structures) {
    const auto match = std::ranges::find(trained_regions, region.name, &LabelScheme::Structure::name);
    if (match == trained_regions.end()) return {};
    channels.push_back(match - trained_regions.begin());
  }
  if (std::ranges::is_sorted(channels)) channels.clear();
  return channels;
}

void check_model_region_order(const LabelScheme& scheme) {
  try {
    scheme.check_region_order();
  } catch (const InputError& error) {
    throw InputError(fmt::format(
        "{}. Correct this file; the model needs no retraining, because its outputs are matched to the regions by name",
        error.what()));
  }
}

}  // namespace

Model::Model(const ModelOptions& options, Device device)
    : device_(std::move(device)),
      logit_memory_bytes_(options.logit_memory_bytes > 0 ? options.logit_memory_bytes
                                                         : get_default_logit_memory_bytes(device_)),
      precision_name_(options.precision_name),
      allow_degenerate_(options.allow_degenerate) {
  const FoldSelection selection = FoldSelection::from_options(options);
  directory_ = selection.model_directory;
  warnings_ = selection.warnings;
  dataset_json_ = read_json(directory_ / "dataset.json");
  with_json_error_context(directory_ / "dataset.json", [this] {
    scheme_ = LabelScheme::from_json(dataset_json_);
    check_model_region_order(scheme_);
  });
  configure_torch(device_);
  if (options.use_mirroring) mirror_axes_ = {0, 1, 2};
  for (const std::string& fold_name : selection.folds) load_fold(fold_name, options.checkpoint_name);
  if (!plans_.should_reorient()) set_training_orientation(options.training_orientation);
}

Model::Model(Plans plans, LabelScheme scheme, std::shared_ptr<const Network> network, std::vector<int> mirror_axes,
             Device device)
    : device_(std::move(device)),
      logit_memory_bytes_(get_default_logit_memory_bytes(device_)),
      plans_(std::move(plans)),
      scheme_(std::move(scheme)),
      mirror_axes_(std::move(mirror_axes)),
      folds_{{.network = std::move(network)}} {}

void Model::load_fold(const std::string& fold_name, const std::string& checkpoint_name) {
  const Path checkpoint_path = RunDirectory{directory_ / ("fold_" + fold_name)}.get_checkpoint_path(checkpoint_name);
  const TorchFile checkpoint_file(checkpoint_path);
  const Json init_arguments =
      with_json_error_context(checkpoint_path, [&] { return checkpoint_file.get_field("init_args"); });
  const std::string configuration_name =
      with_json_error_context(checkpoint_path, [&] { return init_arguments.at("configuration").get<std::string>(); });
  plans_ = Plans::read(directory_ / "plans.json", configuration_name);
  const auto network = device_.with_memory_context(
      [&] {
        return std::make_shared<Network>(plans_, scheme_.get_output_count(), device_,
                                         parse_precision(precision_name_, device_));
      },
      [&] {
        return fmt::format("while loading {}. Free the GPU of other processes, or use --device cpu",
                           checkpoint_path.string());
      });
  with_json_error_context(checkpoint_path, [&] {
    network->get_parameters().load(checkpoint_file);
    const Json allowed_mirror_axes = checkpoint_file.get_field("inference_allowed_mirroring_axes");
    std::erase_if(mirror_axes_, [&](int axis) { return std::ranges::count(allowed_mirror_axes, Json(axis)) == 0; });
    folds_.push_back({fold_name, checkpoint_file.compute_checksum(), network,
                      find_region_channels(scheme_, init_arguments.value("dataset_json", Json::object()))});
  });
}

void Model::set_training_orientation(const std::string& requested_orientation) {
  if (requested_orientation.empty()) {
    load_training_orientation(plans_, directory_);
  } else {
    plans_.training_orientation = requested_orientation;
  }
  if (!plans_.training_orientation)
    warnings_.push_back(fmt::format(
        "the model's reader, {}, does not reorient, and no training orientation is recorded, so each scan is predicted "
        "in its stored axis order. Name the orientation of the training scans with --training-orientation",
        plans_.reader_name));
}

std::vector<std::string> Model::get_folds() const {
  std::vector<std::string> fold_names;
  for (const Fold& fold : folds_) fold_names.push_back(fold.name);
  return fold_names;
}

Json Model::get_identity() const {
  std::vector<std::uint32_t> checkpoint_checksums;
  for (const Fold& fold : folds_) checkpoint_checksums.push_back(fold.checkpoint_checksum);
  return {{"folds", get_folds()},
          {"checkpoints", checkpoint_checksums},
          {"mirror_axes", mirror_axes_},
          {"preprocessing", plans_.get_preprocessing_settings()}};
}

std::string Model::compute_digest() const {
  Json settings = Json::array(
      {get_identity(), plans_.resolved_configuration.at("patch_size"), plans_.resolved_configuration.at("architecture"),
       plans_.logit_interpolation.order, plans_.logit_interpolation.force_separate_z.has_value(),
       plans_.logit_interpolation.force_separate_z.value_or(false), plans_.training_orientation.value_or(""),
       precision_name_, scheme_.region_output_labels});
  for (const Fold& fold : folds_) settings.push_back(fold.region_channels);
  return compute_sha256(dump_json(settings)).substr(0, 16);
}

Model Model::select_folds(const std::vector<std::string>& folds) const {
  Model ensemble = *this;
  std::erase_if(ensemble.folds_, [&](const Fold& fold) { return std::ranges::count(folds, fold.name) == 0; });
  return ensemble;
}

PreprocessResult Model::preprocess_input(Scan scan, int thread_count) const {
  return preprocess_scan(std::move(scan), plans_, thread_count, allow_degenerate_);
}

Scan Model::predict_labels(const Sample& input, const CropGeometry& crop_geometry,
                           const std::function<void()>& check_cancellation) const {
  Labels labels = predict_labels(input,
                                 VolumeResizer(input.shape, crop_geometry.get_crop_shape(), plans_.spacing,
                                               crop_geometry.get_spacing(), plans_.logit_interpolation),
                                 check_cancellation);
  labels.voxels = crop_geometry.restore_labels(labels.voxels.get());
  return {{.grid = crop_geometry.source_grid}, labels};
}

}  // namespace augscope
