#include "datasets/phantom/phantom_dataset.h"

#include "base/file_handle.h"
#include "base/parallel_jobs.h"
#include "base/text.h"
#include "datasets/phantom/spine_phantom.h"
#include "formats/json_file.h"
#include "io/scan_io.h"
#include "ops/scan_conversion.h"
#include "pipeline/pipeline.h"

namespace augscope {
namespace {

constexpr int kCaseCount = 20;
constexpr Shape kCaseShape{32, 48, 40};
constexpr const char* kAugmentationConfig = R"({
  "CPU": {"SpatialTransform": {
    "random_crop": true, "patch_center_dist_from_border": [22, 30, 30], "p_rotation": 1, "p_scaling": 1,
    "scaling": [0.9, 1.1], "padding_mode_image": "border", "border_mode_seg": "border"}},
  "GPU": {"RandomGammaGPU": {"p": 1, "gamma_range": [0.8, 1.25]}, "RandomBiasFieldGPU": {"p": 1, "coefficients": 0.2}}
})";

}  // namespace

void write_phantom_dataset(const Path& directory, int thread_count) {
  if (exists(directory / "dataset.json")) return;
  for (const char* subdirectory : {"imagesTr", "labelsTr"}) create_directory_tree(directory / subdirectory);
  const FileLock lock(directory / ".lock", [] {});
  if (exists(directory / "dataset.json")) return;
  const Scan phantom = make_spine_phantom({64, 64, 64});
  const Pipeline pipeline(load_config({"phantoms", kAugmentationConfig, {}}));
  run_jobs("Generating phantoms", kCaseCount, thread_count, 0, [&](std::size_t case_index, int job_thread_count) {
    const Device device("cpu", job_thread_count);
    Sample sample = to_sample(device, phantom, NormalizationMode::None);
    const Trace trace = pipeline.sample_trace({case_index}, kCaseShape, 1);
    trace.apply(0, trace.steps.size(), device, sample);
    const Scan scan = to_scan(device, sample, phantom.image.grid);
    const std::string case_id = fmt::format("spine_{:02}", case_index);
    write_image(directory / "imagesTr" / (case_id + "_0000.nii.gz"), scan.image, job_thread_count);
    write_labels(directory / "labelsTr" / (case_id + ".nii.gz"), scan, job_thread_count);
  });
  write_json(directory / "dataset.json",
             {{"channel_names", {{"0", "T2"}}},
              {"labels", {{"background", 0}, {"vertebrae", 1}, {"discs", 2}, {"canal", 3}, {"cord", 4}, {"aorta", 5}}},
              {"numTraining", kCaseCount},
              {"file_ending", ".nii.gz"}});
}

}  // namespace augscope
