#pragma once

#include <cstdint>
#include <string>

#include "base/json.h"

namespace augscope {

/// The settings that determine a run's weights, in addition to its config and dataset.
struct RunSettings {
  std::string fold = "0";
  int epoch_count = 1000;
  int steps_per_epoch = 250;
  int validation_step_count = 50;
  int batch_size = 0;  ///< Global batch size; 0 selects the batch size in the plans.
  std::uint64_t seed = 0;

  /// Serializes the settings. Each JSON key is the name of the corresponding option of `augscope train`.
  [[nodiscard]] Json to_json() const;
  [[nodiscard]] static RunSettings from_json(const Json& json);
  [[nodiscard]] std::uint64_t get_total_step_count() const { return std::uint64_t{1} * epoch_count * steps_per_epoch; }
  [[nodiscard]] double compute_learning_rate(std::size_t epoch_index) const;
};

/// Returns `precision_name`, or for "auto" the precision that it selects: float16 on a GPU and float32 on the CPU.
[[nodiscard]] std::string resolve_precision_name(const std::string& precision_name, bool is_gpu);

}  // namespace augscope
