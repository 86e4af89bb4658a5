// Qt model that loads and holds the open audit report.
#pragma once

#include "analysis/audit/report.h"
#include "ui/common/models/worker.h"

namespace augscope {

class AuditModel : public QObject {
  Q_OBJECT

 public:
  explicit AuditModel(JobTracker& job_tracker) : worker_(job_tracker) {}

  /// Reads the report at `path`, which is audit.json or its parent directory, on a worker thread. On an error, emits
  /// JobTracker::job_failed and keeps the current report.
  void open_report(const Path& path);
  /// Returns the open report, or null if no report is open.
  [[nodiscard]] const std::shared_ptr<const AuditReport>& get_report() const { return report_; }

 Q_SIGNALS:
  /// Emitted after a report is loaded. `path` is the absolute path of its audit.json.
  void report_opened(const QString& path);

 private:
  std::shared_ptr<const AuditReport> report_;
  Worker worker_;
};

}  // namespace augscope
