#include "analysis/audit/report_formatting.h"

#include <cmath>
#include <iomanip>

#include "base/text.h"

namespace augscope {
namespace {

std::string format_csv_text(const std::string& text) {
  const std::size_t first_non_space_offset = text.find_first_not_of(" \t\r\n");
  const bool is_formula = first_non_space_offset != std::string::npos &&
                          std::string_view("=+-@").find(text[first_non_space_offset]) != std::string::npos;
  return (std::ostringstream() << std::quoted(is_formula ? "'" + text : text, '"', '"')).str();
}

std::string format_csv_number(double value) { return std::isnan(value) ? "" : fmt::format("{:.5f}", value); }

}  // namespace

std::string to_csv(const AuditReport& report) {
  std::string csv_text = "shift,kind,strength,model,seen,dice,versus_first,low,high,worst_case,worst_dice\n";
  for (const AuditReport::ShiftResult& shift_result : report.shifts) {
    for (const AuditReport::Level& level : shift_result.levels) {
      for (std::size_t model_index = 0; model_index < report.models.size(); ++model_index) {
        const AuditReport::CaseScores& scores = level.model_scores[model_index];
        const PairedInterval interval =
            model_index > 0 ? compare_with_baseline(level, model_index) : PairedInterval{NAN, NAN, NAN};
        const std::optional<bool> seen_in_training = shift_result.seen_in_training[model_index];
        const std::vector<std::string> cells{format_csv_text(shift_result.name),
                                             Json(shift_result.kind),
                                             fmt::format("{:g}", level.strength),
                                             format_csv_text(report.models[model_index].name),
                                             !seen_in_training   ? ""
                                             : *seen_in_training ? "yes"
                                                                 : "no",
                                             format_csv_number(scores.compute_mean_dice()),
                                             format_csv_number(interval.mean_difference),
                                             format_csv_number(interval.lower_bound),
                                             format_csv_number(interval.upper_bound),
                                             format_csv_text(report.cases[scores.find_min_dice_case_index()].name),
                                             format_csv_number(scores.dice_by_case[scores.find_min_dice_case_index()])};
        csv_text += join(cells, ",") + "\n";
      }
    }
  }
  return csv_text;
}

Chart make_shift_chart(const AuditReport& report, const AuditReport::ShiftResult& shift) {
  const char* title_suffix = shift.kind == Shift::Kind::LabelDriven                         ? " (label-driven)"
                             : shift.kind != Shift::Kind::Clean && !shift.is_in_aggregate() ? " (skipped)"
                                                                                            : "";
  Chart chart{fmt::format("Dice: {}{}", shift.name, title_suffix), "strength, %", {}, AxisTicks{0, 0.2, 6}};
  for (std::size_t model_index = 0; model_index < report.models.size(); ++model_index) {
    Series& series = chart.series.emplace_back(
        Series{report.models[model_index].name,
               {{0, report.get_clean_scores().model_scores[model_index].compute_mean_dice()}}});
    for (const AuditReport::Level& level : shift.levels)
      series.points.emplace_back(100 * level.strength, level.model_scores[model_index].compute_mean_dice());
  }
  return chart;
}

std::vector<std::vector<std::string>> make_summary_table(const AuditReport& report) {
  const AuditReport::Level shifted_scores = report.compute_shifted_scores();
  const std::optional<AuditReport::Level> unseen_scores = report.compute_unseen_scores();
  std::vector<std::vector<std::string>> rows{{"Model", "Clean", "Shifted", "Unseen", "Weakest"}};
  if (report.models.size() > 1) rows[0].emplace_back("Shifted, against the first (95 %)");
  for (std::size_t model_index = 0; model_index < report.models.size(); ++model_index) {
    const auto [shift_result, level] = report.find_min_dice_shift(model_index);
    rows.push_back({report.models[model_index].name,
                    format_score(report.get_clean_scores().model_scores[model_index].compute_mean_dice()),
                    format_score(shifted_scores.model_scores[model_index].compute_mean_dice()),
                    format_score(unseen_scores ? unseen_scores->model_scores[model_index].compute_mean_dice() : NAN),
                    shift_result != nullptr
                        ? fmt::format("{} {}", format_score(level->model_scores[model_index].compute_mean_dice()),
                                      shift_result->name)
                        : "-"});
    if (model_index > 0) rows.back().push_back(format_interval(compare_with_baseline(shifted_scores, model_index)));
  }
  return rows;
}

std::string format_score(double dice) { return std::isnan(dice) ? "-" : fmt::format("{:.3f}", dice); }

std::string format_interval(const PairedInterval& interval) {
  const auto format_signed_score = [](double value) { return (value >= 0 ? "+" : "") + format_score(value); };
  return format_signed_score(interval.mean_difference) +
         (std::isnan(interval.lower_bound) ? ""
                                           : fmt::format(" ({} to {})", format_signed_score(interval.lower_bound),
                                                         format_signed_score(interval.upper_bound)));
}

}  // namespace augscope
