// The appearance shifts that an audit applies to a model's input. Each strength of a shift is an augmentation config.
#pragma once

#include "pipeline/config.h"

namespace augscope {

struct Shift {
  enum class Kind : std::uint8_t {
    Clean,
    Appearance,
    Normalization,
    LabelDriven,  ///< Synthesizes intensities from the labels, which leaks the ground truth.
  };
  /// Returns the transform's config parameters for a `strength` in (0, 1].
  using ParameterFactory = std::function<Json(double strength)>;

  std::string name;
  Kind kind = Kind::Clean;
  std::string transform_name;
  ParameterFactory make_parameters;
  bool is_graded = true;                 ///< If false, the shift is evaluated only at strength 1.
  bool changes_intensity_scale = false;  ///< If true, the input's mean and standard deviation are not restored.
  std::string enable_key;                ///< Config key that enables the sub-transform of a composite transform.

  /// Returns all shifts. Index 0 is the clean (unshifted) condition.
  [[nodiscard]] static const std::vector<Shift>& get_all_shifts();

  [[nodiscard]] std::vector<double> list_strengths(int level_count) const;
  /// Returns a config that applies the transform with probability 1 to every channel it supports.
  [[nodiscard]] Json make_config(double strength, int channel_count) const;
  /// Returns whether `training_config` applies this shift's operation with nonzero probability, in the CPU or GPU
  /// section.
  [[nodiscard]] bool is_enabled_in(const Config& training_config) const;
};

NLOHMANN_JSON_SERIALIZE_ENUM(Shift::Kind, {{Shift::Kind::Clean, "clean"},
                                           {Shift::Kind::Appearance, "appearance"},
                                           {Shift::Kind::Normalization, "normalization"},
                                           {Shift::Kind::LabelDriven, "label-driven"}})

}  // namespace augscope
