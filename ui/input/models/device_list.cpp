#include "ui/input/models/device_list.h"

#include "compute/device.h"

namespace augscope {

DeviceList::DeviceList(JobTracker& job_tracker) : worker_(job_tracker, false) {
  worker_.enqueue_job([this](const Worker::JobContext& job_context) {
    job_context.post_result([this, device_names = Device::list_available()] {
      device_names_ = device_names;
      Q_EMIT devices_changed();
    });
  });
}

}  // namespace augscope
