// One 3D configuration of an nnU-Net plans file.
#pragma once

#include "base/files.h"
#include "config/params.h"
#include "image/image_reader.h"
#include "image/resampling.h"

namespace augscope {

struct Architecture {
  struct Level {
    int feature_count;
    Index3 kernel_size;
    Index3 stride;
    int encoder_depth;  ///< Number of encoder convolutions or residual blocks.
    int decoder_depth;  ///< Number of decoder convolutions; 0 at the last level.
  };
  bool is_residual = false;
  std::vector<Level> levels;
};

struct ChannelNormalization {
  enum class Scheme : std::uint8_t { ZScore, Ct, None, Rescale, Rgb };
  static constexpr std::array<const char*, 5> kSchemeNames{"ZScoreNormalization", "CTNormalization", "NoNormalization",
                                                           "RescaleTo01Normalization", "RGBTo01Normalization"};
  Scheme scheme = Scheme::ZScore;
  bool use_mask = false;  ///< If true, only the voxels inside the nonzero mask are normalized.
  /// The intensity clipping range. This range, `mean` and `standard_deviation` are dataset statistics that only
  /// Scheme::Ct uses.
  Range clip_range;
  double mean = 0;
  double standard_deviation = 1;

  [[nodiscard]] bool is_masked() const { return use_mask && scheme == Scheme::ZScore; }
  /// Returns the subtrahend and the divisor for a channel whose normalized voxels have the statistics `moments`.
  [[nodiscard]] std::pair<double, double> compute_center_and_scale(const kernels::Moments& moments) const;

  /// Returns the normalization scheme that `channel_name` selects in dataset.json.
  [[nodiscard]] static Scheme get_scheme_for_channel(const std::string& channel_name);
};

struct Plans {
  static constexpr const char* kDefaultName = "nnUNetPlans";
  static constexpr const char* kDefaultConfigurationName = "3d_fullres";

  Json document;
  Json resolved_configuration;  ///< The configuration merged with its inherited keys.
  std::string name;
  std::string configuration_name;
  std::string data_identifier;
  std::string reader_name;
  Index3 transpose_forward{};
  Vector spacing{};
  Shape patch_size;
  int batch_size = 2;
  bool batch_dice = false;
  std::vector<ChannelNormalization> channel_normalizations;
  Interpolation image_interpolation;
  Interpolation label_interpolation;
  Interpolation logit_interpolation;
  Architecture architecture;
  /// The Grid::get_orientation_code() of the training files, such as "LPS". If it is set and the reader does not
  /// reorient, oriented scans are permuted to it. It is not part of the plans file or of get_preprocessing_settings().
  std::optional<std::string> training_orientation;

  /// Reads the configuration `configuration_name` from the plans file at `path`. Throws InputError, prefixed with
  /// `path`, if the plans are corrupt or require an unsupported feature.
  [[nodiscard]] static Plans read(const Path& path, const std::string& configuration_name = kDefaultConfigurationName);
  [[nodiscard]] static Plans from_json(Json document,
                                       const std::string& configuration_name = kDefaultConfigurationName);

  [[nodiscard]] ImageReader get_reader() const { return ImageReader::from_name(reader_name); }
  [[nodiscard]] bool should_reorient() const { return get_reader().should_reorient; }
  /// Returns the permutation from the array axes of the file grid `grid` to the network axes.
  [[nodiscard]] AxisPermutation compute_axis_permutation(const Grid& grid) const;
  /// Returns all settings that affect the preprocessing output.
  [[nodiscard]] Json get_preprocessing_settings() const;
};

}  // namespace augscope
