#include "runs/training_history.h"

#include <algorithm>
#include <cmath>

#include "formats/json_fields.h"
#include "metrics/nan_mean.h"

namespace augscope {
namespace {

double read_number_or_nan(const Json& value) { return value.is_null() ? NAN : value.get<double>(); }

/// Returns `fields` with one key per element of `terms` inserted after `preceding_key`.
Json insert_loss_terms(const Json& fields, std::string_view preceding_key, const LossTermValues& terms) {
  Json json;
  for (const auto& [key, value] : fields.items()) {
    json[key] = value;
    if (key != preceding_key) continue;
    for (const LossTermValue& term : terms) json[term.name] = term.value;
  }
  return json;
}

/// Reads as a loss term every number or null in `json` whose key is not in `fixed_fields`, so that existing records
/// remain readable when a loss term is added.
LossTermValues read_loss_terms(const Json& json, const Json& fixed_fields) {
  LossTermValues terms;
  for (const auto& [key, value] : json.items()) {
    if (!fixed_fields.contains(key) && (value.is_number() || value.is_null()))
      terms.push_back({key, read_number_or_nan(value)});
  }
  return terms;
}

}  // namespace

double find_loss_term_value(const LossTermValues& terms, std::string_view term_name) {
  const auto term = std::ranges::find(terms, term_name, &LossTermValue::name);
  return term != terms.end() ? term->value : NAN;
}

void EpochSums::add_loss_term(const std::string& term_name, double value) {
  const auto term = std::ranges::find(loss_terms, term_name, &LossTermValue::name);
  (term != loss_terms.end() ? *term : loss_terms.emplace_back(LossTermValue{term_name})).value += value;
}

constexpr std::tuple kEpochSumsFields{
    std::pair{"finite", &EpochSums::finite_step_count}, std::pair{"faults", &EpochSums::non_finite_step_count},
    std::pair{"loss", &EpochSums::loss}, std::pair{"seconds", &EpochSums::duration_seconds},
    std::pair{"waiting", &EpochSums::data_wait_seconds}};

void to_json(Json& json, const EpochSums& sums) {
  Json fields;
  write_json_fields(fields, sums, kEpochSumsFields);
  json = insert_loss_terms(fields, "loss", sums.loss_terms);
}

void from_json(const Json& json, EpochSums& sums) {
  read_json_fields(json, sums, kEpochSumsFields);
  sums.loss_terms = read_loss_terms(json, Json(EpochSums{}));
}

constexpr std::array<std::pair<const char*, double EpochMetrics::*>, 8> kEpochFields{
    {{"lr", &EpochMetrics::learning_rate},
     {"train_loss", &EpochMetrics::loss},
     {"val_loss", &EpochMetrics::validation_loss},
     {"mean_dice", &EpochMetrics::mean_dice},
     {"ema_dice", &EpochMetrics::ema_dice},
     {"ended", &EpochMetrics::end_timestamp},
     {"seconds", &EpochMetrics::duration_seconds},
     {"waiting_seconds", &EpochMetrics::data_wait_seconds}}};

Json EpochMetrics::to_json(std::size_t epoch_index) const {
  Json json{{"epoch", epoch_index}};
  for (const auto& [key, member] : kEpochFields) json[key] = this->*member;
  json["dice"] = dice_by_structure;
  return insert_loss_terms(json, "train_loss", loss_terms);
}

EpochMetrics EpochMetrics::from_json(const Json& json) {
  EpochMetrics epoch_metrics;
  for (const auto& [key, member] : kEpochFields) epoch_metrics.*member = read_number_or_nan(json.at(key));
  epoch_metrics.loss_terms = read_loss_terms(json, EpochMetrics{}.to_json(0));
  for (const Json& value : json.at("dice")) epoch_metrics.dice_by_structure.push_back(read_number_or_nan(value));
  return epoch_metrics;
}

Json TrainingHistory::to_json() const {
  Json json{{"step", next_step},
            {"sums", epoch_sums},
            {"faults", non_finite_step_count},
            {"recent_faults", divergence_counter},
            {"epochs", Json::array()}};
  for (std::size_t epoch_index = 0; epoch_index < epochs.size(); ++epoch_index)
    json["epochs"].push_back(epochs[epoch_index].to_json(epoch_index));
  return json;
}

TrainingHistory TrainingHistory::from_json(const Json& json) {
  TrainingHistory history{json.at("step"), {}, json.at("sums"), json.at("faults"), json.value("recent_faults", 0.0)};
  for (const Json& epoch_json : json.at("epochs")) history.epochs.push_back(EpochMetrics::from_json(epoch_json));
  return history;
}

void TrainingHistory::finish_epoch(EpochMetrics epoch_metrics, const std::set<std::string>& enabled_term_names) {
  epoch_metrics.loss = epoch_sums.loss / epoch_sums.finite_step_count;
  LossTermValues zeroed_terms;
  for (const auto& [name, sum] : epoch_sums.loss_terms) {
    epoch_metrics.loss_terms.push_back(
        {name, enabled_term_names.contains(name) ? sum / epoch_sums.finite_step_count : NAN});
    zeroed_terms.push_back({name});
  }
  epoch_metrics.mean_dice = compute_nan_mean(epoch_metrics.dice_by_structure);
  const double previous_ema_dice = epochs.empty() ? NAN : epochs.back().ema_dice;
  epoch_metrics.ema_dice = std::isnan(previous_ema_dice) ? epoch_metrics.mean_dice
                           : std::isnan(epoch_metrics.mean_dice)
                               ? previous_ema_dice
                               : 0.9 * previous_ema_dice + 0.1 * epoch_metrics.mean_dice;
  epoch_metrics.duration_seconds = epoch_sums.duration_seconds;
  epoch_metrics.data_wait_seconds = epoch_sums.data_wait_seconds;
  epochs.push_back(std::move(epoch_metrics));
  epoch_sums = {.loss_terms = std::move(zeroed_terms)};
}

std::optional<double> TrainingHistory::find_best_ema_dice(std::size_t epoch_count) const {
  double best_dice = NAN;
  for (std::size_t epoch_index = 0; epoch_index < epoch_count; ++epoch_index)
    best_dice = std::fmax(best_dice, epochs[epoch_index].ema_dice);
  return std::isnan(best_dice) ? std::nullopt : std::optional(best_dice);
}

Json TrainingHistory::to_nnunet_logging() const {
  const auto collect_series = [this](const auto& projection) {
    Json series = Json::array();
    for (const EpochMetrics& epoch : epochs) series.push_back(std::invoke(projection, epoch));
    return series;
  };
  return {{"mean_fg_dice", collect_series(&EpochMetrics::mean_dice)},
          {"ema_fg_dice", collect_series(&EpochMetrics::ema_dice)},
          {"dice_per_class_or_region", collect_series(&EpochMetrics::dice_by_structure)},
          {"train_losses", collect_series(&EpochMetrics::loss)},
          {"val_losses", collect_series(&EpochMetrics::validation_loss)},
          {"lrs", collect_series(&EpochMetrics::learning_rate)},
          {"epoch_start_timestamps",
           collect_series([](const EpochMetrics& epoch) { return epoch.end_timestamp - epoch.duration_seconds; })},
          {"epoch_end_timestamps", collect_series(&EpochMetrics::end_timestamp)}};
}

}  // namespace augscope
