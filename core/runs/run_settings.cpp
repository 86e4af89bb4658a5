#include "runs/run_settings.h"

#include <cmath>

namespace augscope {

Json RunSettings::to_json() const {
  return {{"fold", fold},
          {"epochs", epoch_count},
          {"steps-per-epoch", steps_per_epoch},
          {"val-steps", validation_step_count},
          {"batch-size", batch_size},
          {"seed", seed}};
}

RunSettings RunSettings::from_json(const Json& json) {
  return {json.at("fold"),      json.at("epochs"),     json.at("steps-per-epoch"),
          json.at("val-steps"), json.at("batch-size"), json.at("seed")};
}

double RunSettings::compute_learning_rate(std::size_t epoch_index) const {
  return 0.01 * std::pow(1 - static_cast<double>(epoch_index) / epoch_count, 0.9);
}

std::string resolve_precision_name(const std::string& precision_name, bool is_gpu) {
  if (precision_name != "auto") return precision_name;
  return is_gpu ? "float16" : "float32";
}

}  // namespace augscope
