// One case of a preprocessed directory in nnU-Net's layout: an image array, a label array and a properties pickle.
#pragma once

#include "datasets/preprocessed/array_file.h"
#include "datasets/sampling/patch_sampler.h"

namespace augscope {

class StoredCase final : public CaseArrays {
 public:
  /// Opens the arrays of `case_id` in `directory`. Throws InputError if they are missing or corrupt. `label_scheme`
  /// must outlive this object.
  StoredCase(const Path& directory, const std::string& case_id, const LabelScheme& label_scheme);

  /// Returns the sorted IDs of the cases in `directory`.
  [[nodiscard]] static std::vector<std::string> list_case_ids(const Path& directory);
  /// Writes a .pkl file and either two .b2nd files or, if `use_npz` is true, one uncompressed .npz file.
  static void write(const Path& directory, const std::string& case_id, const PreprocessResult& preprocess_result,
                    const Plans& plans, const LabelScheme& label_scheme, bool use_npz);
  static void write_npz(const Path& path, const Scan& scan);
  /// Deletes the files of `case_id` in all storage formats.
  static void remove_files(const Path& directory, const std::string& case_id);

  [[nodiscard]] Shape get_shape() const override { return image_array_->get_shape(); }
  [[nodiscard]] Sample read(const Box& box) const override;
  [[nodiscard]] Sample read_full_sample() const { return read({{}, {get_shape().d, get_shape().h, get_shape().w}}); }
  /// Reads the class locations from the pickle, or recomputes them from the labels if the pickle is missing.
  [[nodiscard]] std::vector<ClassLocations> get_class_locations() const override;
  /// Returns the crop geometry relative to `grid`, the grid of the raw files, or std::nullopt if the pickle is missing.
  [[nodiscard]] std::optional<CropGeometry> read_crop_geometry(const Grid& grid, const Plans& plans) const;
  /// Returns true if the array shape matches the source shape in the pickle resampled to `plans.spacing`, or if the
  /// pickle is missing.
  [[nodiscard]] bool matches_plans_spacing(const Plans& plans) const;
  /// Returns the anatomy of the arrays, without label pairs. If the pickle is missing or has no orientation, the case
  /// counts as a RAS file.
  [[nodiscard]] Anatomy read_anatomy(const Plans& plans) const;

 private:
  [[nodiscard]] Buffer<Label> read_labels(const Box& box) const;

  Path properties_path_;
  const LabelScheme& label_scheme_;
  std::unique_ptr<ArrayFile> image_array_;
  std::unique_ptr<ArrayFile> label_array_;
};

}  // namespace augscope
