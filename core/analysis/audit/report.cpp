#include "analysis/audit/report.h"

#include <cmath>
#include <ranges>

#include "base/text.h"
#include "formats/json_fields.h"
#include "formats/json_file.h"
#include "metrics/nan_mean.h"

namespace augscope {

constexpr std::tuple kAuditCaseFields{std::pair{"name", &AuditReport::Case::name},
                                      std::pair{"step", &AuditReport::Case::step}};

void to_json(Json& json, const AuditReport::Case& audit_case) {
  write_json_fields(json, audit_case, kAuditCaseFields);
  json["files_digest"] = audit_case.files_digest;
}
void from_json(const Json& json, AuditReport::Case& audit_case) {
  read_json_fields(json, audit_case, kAuditCaseFields);
  audit_case.files_digest = json.value("files_digest", "");
}

constexpr std::tuple kModelInfoFields{std::pair{"name", &AuditReport::ModelInfo::name},
                                      std::pair{"folder", &AuditReport::ModelInfo::directory},
                                      std::pair{"checkpoint", &AuditReport::ModelInfo::checkpoint_name},
                                      std::pair{"folds", &AuditReport::ModelInfo::folds_by_case},
                                      std::pair{"mirroring", &AuditReport::ModelInfo::use_mirroring}};

void to_json(Json& json, const AuditReport::ModelInfo& model) {
  write_json_fields(json, model, kModelInfoFields);
  json["training_orientation"] = model.training_orientation;
  json["allow_degenerate"] = model.allow_degenerate;
  json["checkpoint_checksums"] = model.checkpoint_checksums;
  if (model.class_matching) json["labels"] = model.class_matching->to_json();
}
void from_json(const Json& json, AuditReport::ModelInfo& model) {
  read_json_fields(json, model, kModelInfoFields);
  model.training_orientation = json.value("training_orientation", "");
  model.allow_degenerate = json.value("allow_degenerate", false);
  if (json.contains("checkpoint_checksums")) json["checkpoint_checksums"].get_to(model.checkpoint_checksums);
  if (json.contains("labels")) model.class_matching = ClassMatching::from_json(json["labels"]);
}

namespace {

using AuditLevel = AuditReport::Level;
using AuditShiftResult = AuditReport::ShiftResult;

AuditLevel average_levels(const std::vector<AuditLevel>& levels) {
  AuditLevel mean_level{.is_applied = true, .model_scores = levels[0].model_scores};
  for (std::size_t model_index = 0; model_index < mean_level.model_scores.size(); ++model_index) {
    for (std::size_t case_index = 0; double& score : mean_level.model_scores[model_index].dice_by_case) {
      std::vector<double> scores;
      for (const AuditLevel& level : levels) scores.push_back(level.model_scores[model_index].dice_by_case[case_index]);
      score = compute_nan_mean(scores);
      ++case_index;
    }
  }
  return mean_level;
}

template <class Predicate>
std::optional<AuditLevel> average_shifts(const std::vector<AuditShiftResult>& shift_results, Predicate predicate) {
  std::vector<AuditLevel> mean_levels;
  for (const AuditShiftResult& shift_result : shift_results) {
    if (shift_result.is_in_aggregate() && predicate(shift_result))
      mean_levels.push_back(average_levels(shift_result.levels));
  }
  return mean_levels.empty() ? std::nullopt : std::optional(average_levels(mean_levels));
}

Json serialize_scores(const AuditLevel& level, const std::vector<AuditReport::Case>& cases) {
  Json result = Json::array();
  for (const AuditReport::CaseScores& scores : level.model_scores) {
    const PairedInterval interval = compare_with_baseline(level, result.size());
    const Json comparison_json{
        {"difference", interval.mean_difference}, {"low", interval.lower_bound}, {"high", interval.upper_bound}};
    result.push_back({{"dice", scores.compute_mean_dice()},
                      {"versus_first", result.empty() ? Json() : comparison_json},
                      {"worst_case", cases[scores.find_min_dice_case_index()].name},
                      {"cases", scores.dice_by_case}});
  }
  return result;
}

AuditShiftResult parse_shift_result(const Json& json, const AuditReport& report) {
  AuditShiftResult shift_result{json.at("name"), json.at("kind"), {}, {}};
  for (const Json& seen_in_training : json.at("seen"))
    shift_result.seen_in_training.push_back(seen_in_training.is_null() ? std::nullopt
                                                                       : std::optional(seen_in_training.get<bool>()));
  bool is_complete = shift_result.seen_in_training.size() == report.models.size() && !json.at("levels").empty();
  for (const Json& level_json : json.at("levels")) {
    AuditLevel& level = shift_result.levels.emplace_back(
        AuditLevel{level_json.at("strength"), level_json.at("config"), level_json.at("applied"), {}});
    for (const Json& scores_json : level_json.at("models")) {
      std::vector<double>& dice_by_case = level.model_scores.emplace_back().dice_by_case;
      for (const Json& score_json : scores_json.at("cases"))
        dice_by_case.push_back(score_json.is_null() ? NAN : score_json.get<double>());
      is_complete = is_complete && dice_by_case.size() == report.cases.size();
    }
    is_complete = is_complete && level.model_scores.size() == report.models.size();
  }
  if (!is_complete)
    throw InputError(
        fmt::format("shift {} is incomplete: expected at least one level, with scores for {} models and {} cases",
                    quote_text(shift_result.name), report.models.size(), report.cases.size()));
  return shift_result;
}

}  // namespace

ModelOptions AuditReport::ModelInfo::get_model_options(std::size_t case_index) const {
  return {.directory = directory,
          .folds = folds_by_case.at(case_index),
          .checkpoint_name = checkpoint_name,
          .use_mirroring = use_mirroring,
          .training_orientation = training_orientation,
          .allow_degenerate = allow_degenerate};
}

double AuditReport::CaseScores::compute_mean_dice() const { return compute_nan_mean(dice_by_case); }

std::size_t AuditReport::CaseScores::find_min_dice_case_index() const {
  return std::ranges::min_element(dice_by_case, {}, [](double score) { return std::fmin(score, 2); }) -
         dice_by_case.begin();
}

bool AuditReport::ShiftResult::is_in_aggregate() const {
  return (kind == Shift::Kind::Appearance || kind == Shift::Kind::Normalization) &&
         std::ranges::any_of(levels, &Level::is_applied);
}

AuditLevel AuditReport::compute_shifted_scores() const {
  const Level nan_scores{.model_scores =
                             std::vector(models.size(), CaseScores{std::vector<double>(cases.size(), NAN)})};
  return average_shifts(shifts, [](const ShiftResult& /*shift_result*/) { return true; }).value_or(nan_scores);
}

std::optional<AuditLevel> AuditReport::compute_unseen_scores() const {
  return average_shifts(shifts, [](const ShiftResult& shift_result) {
    return std::ranges::count(shift_result.seen_in_training, false) == std::ssize(shift_result.seen_in_training);
  });
}

std::pair<const AuditShiftResult*, const AuditLevel*> AuditReport::find_min_dice_shift(std::size_t model_index) const {
  std::pair<const ShiftResult*, const Level*> min_dice_shift{};
  for (const ShiftResult& shift_result : shifts | std::views::filter(&ShiftResult::is_in_aggregate)) {
    for (const Level& level : shift_result.levels) {
      if (min_dice_shift.second == nullptr || level.model_scores[model_index].compute_mean_dice() <
                                                  min_dice_shift.second->model_scores[model_index].compute_mean_dice())
        min_dice_shift = {&shift_result, &level};
    }
  }
  return min_dice_shift;
}

PairedInterval compare_with_baseline(const AuditLevel& level, std::size_t model_index) {
  return PairedInterval::from_samples(level.model_scores[model_index].dice_by_case, level.model_scores[0].dice_by_case);
}

Json AuditReport::to_json() const {
  const std::optional<Level> unseen_scores = compute_unseen_scores();
  Json json{{"version", kVersion},
            {"dataset", dataset_path},
            {"seed", seed},
            {"held_out", is_held_out},
            {"warnings", warnings},
            {"errors", errors},
            {"cases", cases},
            {"models", models},
            {"summary",
             {{"clean", serialize_scores(get_clean_scores(), cases)},
              {"shifted", serialize_scores(compute_shifted_scores(), cases)},
              {"unseen", unseen_scores ? serialize_scores(*unseen_scores, cases) : Json()}}}};
  for (const ShiftResult& shift_result : shifts) {
    Json& shift_json = json["shifts"].emplace_back(Json{
        {"name", shift_result.name}, {"kind", shift_result.kind}, {"in_headline", shift_result.is_in_aggregate()}});
    for (const std::optional<bool> seen_in_training : shift_result.seen_in_training)
      shift_json["seen"].push_back(seen_in_training ? Json(*seen_in_training) : Json());
    for (const Level& level : shift_result.levels)
      shift_json["levels"].push_back({{"strength", level.strength},
                                      {"config", level.config},
                                      {"applied", level.is_applied},
                                      {"models", serialize_scores(level, cases)}});
  }
  return json;
}

AuditReport AuditReport::read(const Path& path) {
  return with_json_error_context(path, [&] {
    const Json json = read_json(path);
    if (json.at("version") > kVersion)
      throw InputError(fmt::format("audit report version {} is not supported (maximum: {}); upgrade augscope",
                                   dump_json(json.at("version")), kVersion));
    AuditReport report{json.at("dataset"), json.at("seed"),   json.at("held_out"),
                       json.at("cases"),   json.at("models"), {}};
    report.warnings = json.value("warnings", std::vector<std::string>{});
    report.errors = json.value("errors", std::vector<std::string>{});
    for (const Json& shift_json : json.at("shifts")) report.shifts.push_back(parse_shift_result(shift_json, report));
    if (report.cases.empty() || report.models.empty() || report.shifts.empty())
      throw InputError(fmt::format("expected at least one case, model and shift, got {} cases, {} models and {} shifts",
                                   report.cases.size(), report.models.size(), report.shifts.size()));
    for (const ModelInfo& model : report.models) {
      if (model.folds_by_case.size() != report.cases.size())
        throw InputError(fmt::format("\"folds\" of model {} has {} entries, expected one for each of {} cases",
                                     quote_text(model.name), model.folds_by_case.size(), report.cases.size()));
    }
    return report;
  });
}

}  // namespace augscope
