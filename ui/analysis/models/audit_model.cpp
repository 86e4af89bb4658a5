#include "ui/analysis/models/audit_model.h"

#include "ui/common/models/qstring_conversion.h"

namespace augscope {

void AuditModel::open_report(const Path& path) {
  worker_.enqueue_job([=, this](const Worker::JobContext& job_context) {
    const Path report_path = is_directory(path) ? path / AuditReport::kFileName : path;
    job_context.post_result([=, this, report = std::make_shared<const AuditReport>(AuditReport::read(report_path))] {
      report_ = report;
      Q_EMIT report_opened(to_qstring(absolute(report_path)));
    });
  });
}

}  // namespace augscope
