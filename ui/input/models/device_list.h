// The names of the available devices. They are queried on a worker thread, because initializing CUDA is slow.
#pragma once

#include <string>
#include <vector>

#include "ui/common/models/worker.h"

namespace augscope {

class DeviceList : public QObject {
  Q_OBJECT

 public:
  explicit DeviceList(JobTracker& job_tracker);

  /// Returns the device names. The list is empty until devices_changed() is emitted.
  [[nodiscard]] const std::vector<std::string>& get_device_names() const { return device_names_; }

 Q_SIGNALS:
  void devices_changed();

 private:
  std::vector<std::string> device_names_;
  Worker worker_;
};

}  // namespace augscope
