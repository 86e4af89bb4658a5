#include "datasets/scan_source.h"

#include <future>

#include "datasets/phantom/spine_phantom.h"
#include "image/label_alignment.h"
#include "io/scan_io.h"

namespace augscope {

Scan read_scan(const Path& image_path, const Path& label_path) {
  std::future<Volume> label_map_future =
      std::async(label_path.empty() ? std::launch::deferred : std::launch::async, read_volume, label_path);
  Scan scan = image_path == kPhantomName && !is_regular_file(image_path) ? make_spine_phantom()
                                                                         : Scan{read_volume(image_path), {}};
  if (!label_path.empty()) scan.labels = align_label_map(scan.image, label_map_future.get());
  return scan;
}

}  // namespace augscope
