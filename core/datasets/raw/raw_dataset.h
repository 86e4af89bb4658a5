// An unprocessed dataset: an nnU-Net raw directory or a SmaugLab data list.
#pragma once

#include "base/files.h"
#include "base/json.h"
#include "image/volume.h"
#include "io/file_formats.h"

namespace augscope {

struct RawCase {
  std::string id;
  std::vector<Path> image_paths;  ///< The image files, which are concatenated along the channel axis.
  Path label_path;                ///< The label map file. Empty for an inference case.
  /// For a data list, the ID in the files of the first release, which depends on the preceding entries. Otherwise
  /// empty.
  std::string positional_id;

  /// Returns `image_paths` followed by `label_path`.
  [[nodiscard]] std::vector<Path> list_files() const;
  /// Reads the images and labels. Throws InputError if a file is invalid or the files do not share one grid.
  [[nodiscard]] Scan read_scan() const;
  /// Reads the images and labels as read_scan() does, and sets `labels_have_image_geometry` to true if the label file
  /// has one channel, and the axis order and geometry of the image.
  [[nodiscard]] Scan read_scan(bool& labels_have_image_geometry) const;
};

struct RawDataset {
  std::string name;  ///< The dataset name, such as Dataset004_Hippocampus.
  Path source_path;
  Json dataset_json;           ///< The content of dataset.json. For a data list, it has no labels or channel names.
  std::vector<RawCase> cases;  ///< The training cases, sorted by case ID.
  Json splits;                 ///< The content of splits_final.json. Null if the dataset defines no splits.
  std::vector<std::string> errors;  ///< Validation errors in `dataset_json` and the file layout.
  std::vector<std::string> warnings;

  /// Returns true if `path` is a raw dataset directory, its dataset.json, or a data list.
  [[nodiscard]] static bool is_raw_dataset(const Path& path);
  /// Lists the cases without reading any scan. Throws InputError only if `path` cannot be parsed as a dataset; other
  /// errors are stored in `errors`.
  [[nodiscard]] static RawDataset open(const Path& path);

  [[nodiscard]] bool is_data_list() const { return !dataset_json.contains("labels"); }
  [[nodiscard]] std::string get_file_extension() const { return dataset_json.value("file_ending", ".nii.gz"); }
  [[nodiscard]] std::vector<std::string> list_case_ids() const;
  /// Sets the ID of cases[i] of a data list to case_ids[i], also in `splits`, and sorts the cases again.
  void rename_cases(const std::vector<std::string>& case_ids);
};

/// Prefixes `base_name` with "Dataset000_" unless it has a dataset ID, which nnU-Net requires for lookup.
[[nodiscard]] std::string make_dataset_name(const std::string& base_name);
/// Returns the channel names in index order. Throws InputError unless the indices are consecutive from 0.
[[nodiscard]] std::vector<std::string> parse_channel_names(const Json& dataset_json);
/// Returns the value of overwrite_image_reader_writer, or an empty string if it is missing or "None".
[[nodiscard]] std::string get_requested_reader_name(const Json& dataset_json);

/// Returns the sorted names of the scan files in `directory`. Unless `warnings` is null, appends a message that names
/// the other entries, except for text files and the data files of scans.
[[nodiscard]] std::vector<std::string> list_scan_files(const Path& directory, std::vector<std::string>* warnings);

/// Groups the files `<case>_<4-digit channel><extension>` in `directory` into cases. If `allow_missing_suffix` is true,
/// a scan without a channel suffix is a separate case. A case with missing or duplicate channels is omitted, with a
/// message in `errors`. Entries that may be scans in an unsupported format are reported in `warnings`, unless it is
/// null.
[[nodiscard]] std::vector<RawCase> find_raw_cases(const Path& directory, int channel_count, bool allow_missing_suffix,
                                                  std::vector<std::string>& errors,
                                                  std::vector<std::string>* warnings = nullptr);

/// Throws InputError with one line per element of `errors`, unless `errors` is empty.
void throw_if_errors(const Path& source_path, const std::vector<std::string>& errors);

}  // namespace augscope
