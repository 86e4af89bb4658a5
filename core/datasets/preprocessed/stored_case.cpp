#include "datasets/preprocessed/stored_case.h"

#include <cstring>
#include <set>

#include "base/file_handle.h"
#include "base/text.h"
#include "formats/json_file.h"
#include "formats/npy.h"
#include "formats/zip.h"

namespace augscope {
namespace {

/// The property that marks a case whose file has no orientation. nnU-Net's readers record their default instead.
constexpr const char* kUnknownOrientationKey = "augscope_orientation_unknown";

std::unique_ptr<ArrayFile> open_case_array(const Path& directory, const std::string& case_id, bool is_label_array) {
  for (const char* extension : {".b2nd", ".npy"}) {
    if (const Path path = directory / fmt::format("{}{}{}", case_id, is_label_array ? "_seg" : "", extension);
        exists(path))
      return ArrayFile::open(path, "");
  }
  return ArrayFile::open(directory / (case_id + ".npz"), is_label_array ? "seg" : "data");
}

const PickleNode& get_case_property(const Pickle& pickle, std::string_view key) {
  const PickleNode* value = pickle.get_root().find(key);
  if (value == nullptr) throw InputError(fmt::format("missing property {}", quote_text(key)));
  return *value;
}

std::string format_array_shape(Shape shape) { return format_dimensions(Index3{shape.d, shape.h, shape.w}); }

Json to_numpy_matrix(const Affine& affine) {
  std::string bytes(view_as_bytes(affine.rows.data(), 3));
  append_value(bytes, 0.0, 0.0, 0.0, 1.0);
  return python::encode_array({"f8", {4, 4}, false, bytes});
}

/// Adds the `properties` that nnU-Net's image readers store in order to write predictions with the scan's geometry.
void add_geometry_properties(const CropGeometry& crop_geometry, const Plans& plans, Json& properties) {
  const Grid& file_grid = crop_geometry.source_grid;
  const ImageReader reader = plans.get_reader();
  const Grid grid = reader.compute_array_grid(file_grid);
  if (grid.space_code == 0) properties[kUnknownOrientationKey] = true;
  Vector spacing{};
  for (int axis = 0; axis < 3; ++axis) spacing[plans.transpose_forward[axis]] = crop_geometry.get_spacing()[axis];
  properties["spacing"] = spacing;
  if (reader.library == ImageReader::Library::Nibabel) {
    properties["nibabel_stuff"] = {{"original_affine", to_numpy_matrix(reader.compute_stored_grid(file_grid).affine)},
                                   {"reoriented_affine", to_numpy_matrix(grid.affine)}};
    return;
  }
  const Affine lps_affine = Affine::make_lps_to_ras() * grid.affine;
  std::vector<double> direction_cosines;
  for (int element_index = 0; element_index < 9; ++element_index)
    direction_cosines.push_back(lps_affine.rows[element_index / 3][element_index % 3] /
                                grid.get_spacing()[element_index % 3]);
  properties["sitk_stuff"] = {{"spacing", python::encode_tuple(grid.get_file_spacing())},
                              {"origin", python::encode_tuple(lps_affine.get_column(3))},
                              {"direction", python::encode_tuple(direction_cosines)},
                              {"original_orientation", reader.compute_orientation_code(file_grid)}};
}

/// Returns the grid of the array that nnU-Net's reader returned, before transpose_forward, from a case's `properties`.
/// Only its directions and `space_code` are set.
Grid parse_reader_grid(const PickleNode& properties) {
  if (properties.find(kUnknownOrientationKey) != nullptr) return {.space_code = 0};
  Grid grid;
  if (const PickleNode* sitk_properties = properties.find("sitk_stuff")) {
    const Json geometry = sitk_properties->to_json();
    const Json& lps_cosines = geometry.at("direction");
    const int dimension_count = lps_cosines.size() == 16 ? 4 : 3;
    if (lps_cosines.size() < 9) return {.space_code = 0};
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j < 3; ++j)
        grid.affine.rows[i][j] = (i < 2 ? -1 : 1) * lps_cosines.at(i * dimension_count + j).get<double>();
    }
    if (geometry.value("original_orientation", Json()) == "unknown") grid.space_code = 0;
    return grid;
  }
  const PickleNode* nibabel_properties = properties.find("nibabel_stuff");
  if (nibabel_properties == nullptr) return {.space_code = 0};
  const PickleNode* affine_node = nibabel_properties->find("reoriented_affine");
  if (affine_node == nullptr) affine_node = nibabel_properties->find("original_affine");
  const std::optional<PickleNode::Array> matrix = affine_node != nullptr ? affine_node->to_array() : std::nullopt;
  std::array<double, 16> elements{};
  if (!matrix || matrix->dtype != "f8" || matrix->data.size() != sizeof(elements))
    throw InputError("nibabel_stuff must contain a 4 x 4 float64 affine");
  std::memcpy(elements.data(), matrix->data.data(), sizeof(elements));
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) grid.affine.rows[i][j] = elements[matrix->fortran_order ? 4 * j + i : 4 * i + j];
  }
  return grid;
}

/// Returns the reorientation that a case's `properties` record, if it turns `file_grid` into the stored array's
/// directions. In arrays of release fe6b0d3 it can differ from ImageReader's, for example if the two forms conflict.
std::optional<AxisPermutation> find_recorded_reorientation(const PickleNode& properties, const Grid& file_grid) {
  const PickleNode* sitk_properties = properties.find("sitk_stuff");
  const Json code =
      sitk_properties != nullptr ? sitk_properties->to_json().value("original_orientation", Json()) : Json();
  if (!code.is_string() || properties.find(kUnknownOrientationKey) != nullptr) return std::nullopt;
  const AxisPermutation permutation = code == "unknown"
                                          ? AxisPermutation::to_ras(file_grid)
                                          : AxisPermutation::from_directions(parse_orientation_code(code));
  const Affine directions = permutation(file_grid).affine.normalize_columns();
  const Affine stored_directions = parse_reader_grid(properties).affine;
  const auto has_stored_direction = [&](int axis) {
    return compute_norm(directions.get_column(axis) - stored_directions.get_column(axis)) < 1e-4;
  };
  return std::ranges::all_of(Index3{0, 1, 2}, has_stored_direction) ? std::optional(permutation) : std::nullopt;
}

}  // namespace

StoredCase::StoredCase(const Path& directory, const std::string& case_id, const LabelScheme& label_scheme)
    : properties_path_(directory / (case_id + ".pkl")),
      label_scheme_(label_scheme),
      image_array_(open_case_array(directory, case_id, false)),
      label_array_(open_case_array(directory, case_id, true)) {
  if (image_array_->get_dtype() != "f4")
    throw InputError(fmt::format("the image array has dtype {}; expected f4 (float32)", image_array_->get_dtype()));
  if (label_array_->get_dtype() != "i1" && label_array_->get_dtype() != "i2")
    throw InputError(
        fmt::format("the label array has dtype {}; expected i1 (int8) or i2 (int16)", label_array_->get_dtype()));
  if (label_array_->get_shape() != image_array_->get_shape())
    throw InputError(fmt::format("the label array has shape {}, but the image array has shape {}",
                                 format_array_shape(label_array_->get_shape()),
                                 format_array_shape(image_array_->get_shape())));
  if (label_array_->get_channel_count() != 1)
    throw InputError(fmt::format("the label array has {} channels; expected 1", label_array_->get_channel_count()));
}

std::vector<std::string> StoredCase::list_case_ids(const Path& directory) {
  const std::vector<std::string> file_names = list_directory(directory);
  std::set<std::string> case_ids;
  for (const Path file_name : file_names) {
    const std::string case_id = file_name.stem();
    if (file_name.extension() == ".npz" ||
        (file_name.extension() != ".pkl" &&
         std::ranges::binary_search(file_names, fmt::format("{}_seg{}", case_id, file_name.extension().string()))))
      case_ids.insert(case_id);
  }
  return {case_ids.begin(), case_ids.end()};
}

void StoredCase::write_npz(const Path& path, const Scan& scan) {
  const Shape shape = scan.image.grid.shape;
  const auto make_extents = [&](int channel_count) {
    const std::array dimensions{channel_count, shape.d, shape.h, shape.w};
    return std::vector<std::size_t>(dimensions.begin(), dimensions.end());
  };
  ZipWriter zip_writer;
  zip_writer.add_member("data.npy", NpyView::format_header("f4", make_extents(scan.image.channel_count)),
                        view_as_bytes(scan.image.voxels.get(), scan.image.size()));
  const Label* labels = scan.labels.voxels.get();
  const bool fits_int8 = scan.labels.values.back() <= 127;
  const std::string int8_labels(labels, labels + (fits_int8 ? shape.size() : 0));
  zip_writer.add_member("seg.npy", NpyView::format_header(fits_int8 ? "i1" : "i2", make_extents(1)),
                        fits_int8 ? int8_labels : view_as_bytes(labels, shape.size()));
  write_file(path, zip_writer.finalize_archive());
}

void StoredCase::write(const Path& directory, const std::string& case_id, const PreprocessResult& preprocess_result,
                       const Plans& plans, const LabelScheme& label_scheme, bool use_npz) {
  const auto& [scan, crop_geometry] = preprocess_result;
  for (const char* unpacked_suffix : {".npy", "_seg.npy"})
    std::filesystem::remove(directory / (case_id + unpacked_suffix));
  const Shape uncropped_shape = crop_geometry.axis_permutation(crop_geometry.source_grid.shape);
  Json properties{
      {"shape_before_cropping", python::encode_tuple({uncropped_shape.d, uncropped_shape.h, uncropped_shape.w})},
      {"shape_after_cropping_and_before_resampling", python::encode_tuple(crop_geometry.crop_box.size)},
      {"class_locations",
       serialize_class_locations(sample_class_locations(scan.labels.voxels.get(), scan.image.grid.shape, label_scheme),
                                 label_scheme)}};
  for (int axis = 0; axis < 3; ++axis)
    properties["bbox_used_for_cropping"].push_back(
        {crop_geometry.crop_box.start[axis], crop_geometry.crop_box.start[axis] + crop_geometry.crop_box.size[axis]});
  add_geometry_properties(crop_geometry, plans, properties);
  write_file(directory / (case_id + ".pkl"), {python::serialize_pickle(properties, 3)});
  if (use_npz) {
    write_npz(directory / (case_id + ".npz"), scan);
    return;
  }
  write_blosc(directory / (case_id + "_seg.b2nd"), "i2", 1, scan.image.grid.shape, scan.labels.voxels.get());
  write_blosc(directory / (case_id + ".b2nd"), "f4", scan.image.channel_count, scan.image.grid.shape,
              scan.image.voxels.get());
}

void StoredCase::remove_files(const Path& directory, const std::string& case_id) {
  for (const char* file_suffix : {".npz", ".b2nd", "_seg.b2nd", ".pkl", ".npy", "_seg.npy"})
    std::filesystem::remove(directory / (case_id + file_suffix));
}

Buffer<Label> StoredCase::read_labels(const Box& box) const {
  const std::ptrdiff_t voxel_count = Shape{box.size[0], box.size[1], get_shape().w}.size();
  Buffer<Label> labels = Device().allocate<Label>(voxel_count);
  if (label_array_->get_dtype() == "i2") {
    label_array_->read_rows(0, box, reinterpret_cast<char*>(labels.get()));
  } else {
    const auto int8_labels = Device().allocate<std::int8_t>(voxel_count);
    label_array_->read_rows(0, box, reinterpret_cast<char*>(int8_labels.get()));
    std::copy_n(int8_labels.get(), voxel_count, labels.get());
  }
  return labels;
}

Sample StoredCase::read(const Box& box) const {
  Sample sample{
      {box.size[0], box.size[1], get_shape().w}, {}, {read_labels(box), {0}}, {box.start[0], box.start[1], 0}};
  for (int channel = 0; channel < image_array_->get_channel_count(); ++channel)
    image_array_->read_rows(
        channel, box,
        reinterpret_cast<char*>(
            sample.channels.emplace_back(ChannelBuffer::allocate(Device(), sample.shape)).voxels.get()));
  return sample;
}

std::vector<ClassLocations> StoredCase::get_class_locations() const {
  if (!exists(properties_path_))
    return sample_class_locations(read_labels({{}, {get_shape().d, get_shape().h, get_shape().w}}).get(), get_shape(),
                                  label_scheme_);
  const auto mapped_file = std::make_shared<const MappedFile>(properties_path_);
  return with_json_error_context(properties_path_, [&] {
    return parse_class_locations(get_case_property(Pickle(mapped_file->get_bytes()), "class_locations"), mapped_file);
  });
}

bool StoredCase::matches_plans_spacing(const Plans& plans) const {
  if (!exists(properties_path_)) return true;
  const MappedFile mapped_file(properties_path_);
  return with_json_error_context(properties_path_, [&] {
    const Pickle pickle(mapped_file.get_bytes());
    const auto spacing = get_case_property(pickle, "spacing").to_json().get<Vector>();
    const auto crop_shape =
        get_case_property(pickle, "shape_after_cropping_and_before_resampling").to_json().get<Vector>();
    return std::ranges::all_of(Index3{0, 1, 2}, [&](int axis) {
      return std::abs(crop_shape[axis] * spacing[plans.transpose_forward[axis]] / plans.spacing[axis] -
                      get_shape()[axis]) <= 1;
    });
  });
}

Anatomy StoredCase::read_anatomy(const Plans& plans) const {
  if (!exists(properties_path_)) return make_network_anatomy({.space_code = plans.should_reorient() ? 1 : 0}, plans);
  const MappedFile mapped_file(properties_path_);
  return with_json_error_context(properties_path_, [&] {
    return make_network_anatomy(parse_reader_grid(Pickle(mapped_file.get_bytes()).get_root()), plans);
  });
}

std::optional<CropGeometry> StoredCase::read_crop_geometry(const Grid& grid, const Plans& plans) const {
  if (!exists(properties_path_)) return std::nullopt;
  const MappedFile mapped_file(properties_path_);
  return with_json_error_context(properties_path_, [&] {
    const Pickle pickle(mapped_file.get_bytes());
    CropGeometry crop_geometry = CropGeometry::from_grid(grid, plans);
    if (const auto reorientation =
            plans.should_reorient() ? find_recorded_reorientation(pickle.get_root(), grid) : std::nullopt)
      crop_geometry.axis_permutation = reorientation->compose_with({plans.transpose_forward});
    const auto stored_spacing = get_case_property(pickle, "spacing").to_json().get<Vector>();
    const Shape uncropped_shape = crop_geometry.axis_permutation(grid.shape);
    const Json bounding_box = get_case_property(pickle, "bbox_used_for_cropping").to_json();
    for (int axis = 0; axis < 3; ++axis) {
      const auto [begin_index, end_index] = bounding_box.at(axis).get<std::array<int, 2>>();
      if (const Json stored_shape = get_case_property(pickle, "shape_before_cropping").to_json();
          stored_shape.at(axis) != uncropped_shape[axis])
        throw InputError(fmt::format("shape_before_cropping is {}, but the label file has shape {}",
                                     dump_json(stored_shape), format_array_shape(uncropped_shape)));
      if (begin_index < 0 || end_index <= begin_index || end_index > uncropped_shape[axis])
        throw InputError(fmt::format("bbox_used_for_cropping {} is empty or outside the label file shape {}",
                                     dump_json(bounding_box), format_array_shape(uncropped_shape)));
      crop_geometry.reader_spacing[axis] = stored_spacing[plans.transpose_forward[axis]];
      crop_geometry.crop_box.start[axis] = begin_index;
      crop_geometry.crop_box.size[axis] = end_index - begin_index;
    }
    return crop_geometry;
  });
}

}  // namespace augscope
