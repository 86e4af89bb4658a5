// 3D view of stage B: a volume rendering with label surfaces and the crop box.
#pragma once

#include <QWidget>

#include "ui/common/models/worker.h"
#include "ui/viewer/models/view_state.h"

namespace augscope {

/// Creates the 3D view. Requires OpenGL; the view updates only while it is visible.
[[nodiscard]] QWidget* make_volume_view(ViewState& view_state, JobTracker& job_tracker, QWidget* parent);

}  // namespace augscope
