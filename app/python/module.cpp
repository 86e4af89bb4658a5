// The augscope._core extension module. It takes the addresses of tensors that the caller keeps alive and returns DLPack
// capsules, so it does not depend on PyTorch's Python ABI.
#include <ATen/DLConvertor.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cmath>
#include <ranges>

#include "base/error.h"
#include "base/limits.h"
#include "base/progress.h"
#include "base/text.h"
#include "compute/tensor_view.h"
#include "image/label_values.h"
#include "labels/label_pairs.h"
#include "pipeline/batch.h"

namespace py = pybind11;

namespace augscope {
namespace {

/// A non-owning view of a contiguous batch passed from Python. `labels_address` is 0 if there are no labels.
struct BatchView {
  std::uintptr_t image_address;
  std::uintptr_t labels_address;
  bool has_float_labels;  ///< True if the labels are float32 on the CPU instead of int16.
  std::array<int, 5> shape;
  std::vector<int> label_values;  ///< The distinct label values. On the CPU, they are recomputed.
  std::string device_name;
  int thread_count;
};

template <class T>
Buffer<T> borrow_buffer(std::uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return address != 0 ? Buffer<T>(reinterpret_cast<T*>(address), [](T* /*values*/) {}) : nullptr;
}

Batch make_borrowed_batch(const BatchView& batch_view, const Device& device) {
  const auto [batch_size, channel_count, depth, height, width] = batch_view.shape;
  const auto make_shape_error = [&](std::string_view cause) {
    return InputError(fmt::format("image shape {} {}", join(batch_view.shape, " x "), cause));
  };
  if (std::ranges::min(batch_view.shape) < 1) throw make_shape_error("has an empty axis");
  if (std::max({depth, height, width}) > limits::kMaxAxisLength)
    throw make_shape_error(fmt::format("exceeds the limit of {} voxels per axis", limits::kMaxAxisLength));
  if (1.0 * batch_size * channel_count * depth * height * width > limits::kMaxVoxels)
    throw make_shape_error(fmt::format("exceeds the limit of {} voxels", limits::kMaxVoxels));
  Batch batch{batch_size,
              channel_count,
              {depth, height, width},
              borrow_buffer<float>(batch_view.image_address),
              {borrow_buffer<Label>(batch_view.labels_address), batch_view.label_values}};
  if (batch_view.has_float_labels) {
    batch.labels = convert_floats_to_labels(borrow_buffer<float>(batch_view.labels_address).get(),
                                            batch.shape.size() * batch_size, device.get_thread_count());
  } else if (batch.labels && !device.is_cuda()) {
    batch.labels.values =
        find_unique_labels(batch.labels.voxels.get(), batch.shape.size() * batch_size, device.get_thread_count());
  }
  batch.labels.add_value(0);
  if (batch.labels.values.front() < kIgnoreLabel)
    throw InputError(fmt::format("label value {} is outside the range [{}, {}]", batch.labels.values.front(),
                                 kIgnoreLabel, limits::kMaxLabel));
  if (batch.labels.values.size() > limits::kMaxRegions)
    throw InputError(fmt::format("labels has {} distinct values, which exceeds the limit of {}",
                                 batch.labels.values.size(), limits::kMaxRegions));
  return batch;
}

template <class T>
py::object to_dlpack_capsule(const Buffer<T>& values, const Batch& batch, int channel_count, const Device& device) {
  if (!values) return py::none();
  const at::Tensor tensor =
      view_as_tensor(device, values, {batch.size, channel_count, batch.shape.d, batch.shape.h, batch.shape.w});
  // A DLPack consumer renames the capsule and takes ownership, so free the tensor only if the name is unchanged.
  return py::capsule(at::toDLPack(tensor), "dltensor", [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor") == 0) return;
    auto* managed_tensor = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
    managed_tensor->deleter(managed_tensor);
  });
}

/// Returns the labels of `batch` in the dtype of the input labels.
py::object make_labels_capsule(const BatchView& batch_view, const Batch& batch, const Device& device) {
  if (!batch_view.has_float_labels) return to_dlpack_capsule(batch.labels.voxels, batch, 1, device);
  return to_dlpack_capsule(
      convert_labels_to_floats(batch.labels.voxels.get(), batch.shape.get_voxel_count() * batch.size,
                               device.get_thread_count()),
      batch, 1, device);
}

/// Returns (image, labels or None if unchanged, reference image, Batch::kept, Batch::kept_masks, seconds spent in C++).
py::tuple run_gpu_section(const Pipeline& pipeline, const BatchView& batch_view, const std::vector<Anatomy>& anatomies,
                          SampleKey first_sample_key, bool include_reference) {
  const Device device(batch_view.device_name, batch_view.thread_count);
  Batch input_batch;
  Batch reference_batch;
  Batch output_batch;
  double elapsed_seconds = 0;
  {
    const py::gil_scoped_release gil_release;
    input_batch = make_borrowed_batch(batch_view, device);
    input_batch.anatomies = anatomies;
    const Stopwatch stopwatch;
    if (include_reference)
      reference_batch = run_batch(pipeline, device, input_batch, first_sample_key, {.include_gpu_remainder = false});
    output_batch = run_batch(pipeline, device, include_reference ? reference_batch : input_batch, first_sample_key,
                             {.include_shared_geometry = !include_reference});
    elapsed_seconds = stopwatch.get_elapsed_seconds();
  }
  std::vector<std::optional<std::pair<Index3, Index3>>> visible_boxes;
  for (const std::optional<Box>& box : output_batch.kept)
    visible_boxes.push_back(box ? std::optional(std::pair(box->start, box->size)) : std::nullopt);
  std::vector<py::object> visibility_masks;
  visibility_masks.reserve(output_batch.kept_masks.size());
  for (const Buffer<Label>& mask : output_batch.kept_masks)
    visibility_masks.push_back(to_dlpack_capsule(mask, {.size = 1, .shape = output_batch.shape}, 1, device));
  return py::make_tuple(to_dlpack_capsule(output_batch.image, output_batch, output_batch.channels, device),
                        output_batch.labels.voxels != input_batch.labels.voxels
                            ? make_labels_capsule(batch_view, output_batch, device)
                            : py::none(),
                        to_dlpack_capsule(reference_batch.image, output_batch, output_batch.channels, device),
                        visible_boxes, visibility_masks, elapsed_seconds);
}

py::tuple run_cpu_section(const Pipeline& pipeline, const BatchView& batch_view, const Anatomy& anatomy,
                          SampleKey sample_key, const Index3& patch_shape, const std::vector<int>& masked_channels) {
  const Device device(batch_view.device_name, batch_view.thread_count);
  Batch output_batch;
  {
    const py::gil_scoped_release gil_release;
    Sample sample = make_borrowed_batch(batch_view, device).get_sample(0);
    const auto channel_count = static_cast<int>(sample.channels.size());
    if (std::ranges::min(patch_shape) < 1 ||
        1.0 * channel_count * patch_shape[0] * patch_shape[1] * patch_shape[2] > limits::kMaxVoxels) {
      throw InputError(fmt::format("patch=({}) must be positive and at most {} voxels over all channels",
                                   join(patch_shape), limits::kMaxVoxels));
    }
    for (const int channel : masked_channels) {
      if (channel < 0 || channel >= channel_count)
        throw InputError(fmt::format("masked_channels contains {}, outside [0, {})", channel, channel_count));
    }
    if (sample.labels) sample.masked_channels = masked_channels;
    const Trace trace =
        pipeline.sample_trace(sample_key, {patch_shape[0], patch_shape[1], patch_shape[2]}, channel_count, anatomy);
    trace.apply(0, trace.gpu_begin_index, device, sample);
    output_batch = Batch::from_samples(device, {sample});
  }
  return py::make_tuple(to_dlpack_capsule(output_batch.image, output_batch, output_batch.channels, device),
                        make_labels_capsule(batch_view, output_batch, device));
}

std::vector<std::string> format_pipeline_warnings(const Pipeline& pipeline) {
  std::vector<std::string> lines;
  for (const Diagnostic& warning : pipeline.get_config().warnings)
    lines.push_back(warning.format_with_location(pipeline.get_config().source_name));
  return lines;
}

bool can_flip_left_right(const Pipeline& pipeline, const Anatomy& anatomy) {
  return std::ranges::any_of(
      std::views::iota(0, static_cast<int>(pipeline.get_config().transforms.size())),
      [&](int transform_index) { return pipeline.can_flip_left_right(transform_index, anatomy); });
}

Anatomy make_anatomy(const std::string& axis_codes, const Vector& spacing, LabelPairs label_pairs) {
  Anatomy anatomy = Anatomy::from_axis_codes(axis_codes, spacing);
  anatomy.label_pairs = std::move(label_pairs);
  return anatomy;
}

/// Column i of `matrix` is the RAS displacement of one step along array axis i.
Anatomy make_anatomy_from_matrix(const std::array<Vector, 3>& matrix) {
  Grid grid;
  for (int row = 0; row < 3; ++row) grid.affine.rows[row] = {matrix[row][2], matrix[row][1], matrix[row][0], 0};
  if (const double determinant = grid.affine.compute_determinant(); !std::isnormal(determinant))
    throw InputError(fmt::format("affine must be finite and invertible, but its determinant is {}", determinant));
  return Anatomy::from_grid(grid);
}

/// Returns the left/right pairs of the `labels` of a dataset.json, and the names with a side but no counterpart.
std::pair<LabelPairs, std::vector<std::string>> match_label_names(const std::string& labels_json) {
  // The names are usable even if nnU-Net would reject the labels, for example because of a gap in their values.
  std::vector<std::string> errors;
  const LabelScheme label_scheme = LabelScheme::from_json({{"labels", Json::parse(labels_json)}}, errors);
  for (const std::string& error : errors) {
    if (error.find("must be an integer") != std::string::npos) throw InputError("label_names: " + error);
  }
  const LabelPairs label_pairs = find_label_pairs(label_scheme);
  return {label_pairs, list_unpaired_names(label_scheme, label_pairs)};
}

}  // namespace
}  // namespace augscope

PYBIND11_MODULE(_core, module) {
  using namespace augscope;
  module.attr("version") = AUGSCOPE_VERSION;
  // Python callers also get InputError for a tensor on a GPU that this build cannot use.
  py::register_exception<Error>(module, "InputError", PyExc_ValueError);
  py::register_exception<GpuMemoryError>(module, "GpuMemoryError",
                                         py::module_::import("torch").attr("OutOfMemoryError"));
  module.def("find_config", [](const std::string& path_or_preset) {
    const ConfigText config_text = ConfigText::find(path_or_preset);
    return py::make_tuple(py::bytes(config_text.text), absolute(config_text.base_directory / ".").string());
  });
  module.def("check_label_pairs", check_label_pairs);
  module.def("check_region_order", [](const std::string& dataset_json) {
    std::vector<std::string> errors;  // nnU-Net has validated the labels by its own rules.
    const LabelScheme label_scheme = LabelScheme::from_json(Json::parse(dataset_json), errors);
    if (errors.empty()) label_scheme.check_region_order();
  });
  module.def("match_label_names", match_label_names);
  py::class_<Anatomy>(module, "Anatomy")
      .def(py::init(&make_anatomy))
      .def_static("from_matrix", make_anatomy_from_matrix)
      .def_readonly("spacing", &Anatomy::spacing)
      .def("get_axis_codes", &Anatomy::get_axis_codes);
  py::class_<BatchView>(module, "BatchView")
      .def(py::init<std::uintptr_t, std::uintptr_t, bool, std::array<int, 5>, std::vector<int>, std::string, int>());
  py::class_<SampleKey>(module, "SampleKey").def(py::init<std::uint64_t, std::uint64_t, int>());
  py::class_<Pipeline>(module, "Pipeline")
      .def(py::init(
          [](const std::string& source_name, const std::string& config_json, const std::string& base_directory) {
            return Pipeline(load_config({source_name, config_json, base_directory}));
          }))
      .def("get_hash", [](const Pipeline& pipeline) { return pipeline.get_config().hash; })
      .def("get_bank_digest", [](const Pipeline& pipeline) { return pipeline.get_config().bank_digest; })
      .def("get_label_pairs", [](const Pipeline& pipeline) { return pipeline.get_config().pipeline.label_pairs; })
      .def("check_max_label", &Pipeline::check_max_label)
      .def("can_flip_left_right", can_flip_left_right)
      .def("get_resolved_config",
           [](const Pipeline& pipeline) { return dump_json(pipeline.get_config().resolved_values); })
      .def("collect_warnings", format_pipeline_warnings)
      .def("sample_trace",
           [](const Pipeline& pipeline, SampleKey sample_key, const Index3& shape, int channel_count,
              const Anatomy& anatomy) {
             return dump_json(
                 pipeline.sample_trace(sample_key, {shape[0], shape[1], shape[2]}, channel_count, anatomy).to_json());
           })
      .def("run_gpu_section", run_gpu_section)
      .def("run_cpu_section", run_cpu_section);
}
