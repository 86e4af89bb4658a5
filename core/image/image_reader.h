// Reproduces how nnU-Net's image readers interpret a file: its spacing, its axis directions and its intensity offset.
#pragma once

#include "image/axis_permutation.h"

namespace augscope {

/// In all member functions, `file_grid` and `scan` are in the form that read_volume() returns. A file that the reader's
/// library cannot open, such as NIfTI-2 with SimpleITK, keeps the geometry of `file_grid`.
struct ImageReader {
  enum class Library : std::uint8_t { SimpleItk, Nibabel };

  Library library = Library::SimpleItk;
  bool should_reorient = false;  ///< If true, the reader permutes and flips the axes to RAS.

  /// Parses the `image_reader_writer` value of a plans file. Throws InputError if `reader_name` is not supported.
  [[nodiscard]] static ImageReader from_name(const std::string& reader_name);

  /// Returns the grid that the library assigns to the file, before reorientation. If the library ignores the file's
  /// length unit, the coordinates are in that unit.
  [[nodiscard]] Grid compute_stored_grid(const Grid& file_grid) const;
  /// Returns the axis codes that the library assigns to the file, also if the file has no orientation.
  [[nodiscard]] std::string compute_orientation_code(const Grid& file_grid) const;
  /// Returns the permutation from the file's array axes to the axes of the reader's array.
  [[nodiscard]] AxisPermutation compute_axis_permutation(const Grid& file_grid) const;
  /// Returns the grid of the reader's array. Its get_array_spacing() is nnU-Net's `spacing` property.
  [[nodiscard]] Grid compute_array_grid(const Grid& file_grid) const;
  /// Returns the cause and the remedy if the reader reorients the file unpredictably, or against its stated
  /// orientation.
  [[nodiscard]] std::optional<std::string> diagnose_reorientation(const Grid& file_grid) const;
  /// Returns `image` with the library's intensities, still on the file grid.
  [[nodiscard]] Volume convert_image(Volume image) const;
  /// Returns the reader's image and label arrays, on the grid of compute_array_grid().
  [[nodiscard]] Scan convert_scan(Scan scan) const;
};

/// Returns true if augscope and every ImageReader assign the same position to each voxel index of `a` and `b`.
[[nodiscard]] bool have_equal_geometry(const Grid& a, const Grid& b);

}  // namespace augscope
