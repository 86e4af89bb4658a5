// Status bar with the voxel readout and, for long-running jobs, a progress bar and a cancel button.
#pragma once

#include <QStatusBar>

#include "ui/common/models/worker.h"
#include "ui/viewer/models/view_state.h"

namespace augscope {

/// Adds the status widgets to `status_bar`. `opengl_error` is empty if OpenGL is available.
void populate_status_bar(QStatusBar& status_bar, ViewState& view_state, JobTracker& job_tracker,
                         const QString& opengl_error);

}  // namespace augscope
