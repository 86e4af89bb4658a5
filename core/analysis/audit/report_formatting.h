// Formats an audit report as CSV, as charts and as a summary table.
#pragma once

#include "analysis/audit/report.h"
#include "metrics/chart.h"

namespace augscope {

/// Formats `report` as CSV, with one row per shift, strength and model. A name that a spreadsheet would parse as a
/// formula is prefixed with an apostrophe.
[[nodiscard]] std::string to_csv(const AuditReport& report);
/// Plots Dice against strength in percent, with one series per model that starts at the model's clean score.
[[nodiscard]] Chart make_shift_chart(const AuditReport& report, const AuditReport::ShiftResult& shift);
/// Returns a header row followed by one row per model.
[[nodiscard]] std::vector<std::vector<std::string>> make_summary_table(const AuditReport& report);

/// Formats `dice` with three decimals, such as "0.873", or as "-" for NaN.
[[nodiscard]] std::string format_score(double dice);
/// Formats `interval` as the mean difference followed by its bounds, such as "+0.120 (+0.100 to +0.140)".
[[nodiscard]] std::string format_interval(const PairedInterval& interval);

}  // namespace augscope
