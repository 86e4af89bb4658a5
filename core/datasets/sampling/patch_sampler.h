// Samples training and validation patches with nnU-Net's algorithm. All random streams are derived from the SampleKey.
#pragma once

#include "base/sample_key.h"
#include "datasets/preprocessed/preprocessing.h"
#include "datasets/sampling/class_locations.h"
#include "ops/random.h"
#include "ops/sample.h"

namespace augscope {

/// Read access to a preprocessed case, stored in a file or in memory.
class CaseArrays {
 public:
  virtual ~CaseArrays() = default;

  [[nodiscard]] virtual Shape get_shape() const = 0;
  /// Returns a sample that contains at least `box`, which must be non-empty and within the case. The sample's `origin`
  /// is its offset in the case.
  [[nodiscard]] virtual Sample read(const Box& box) const = 0;
  [[nodiscard]] virtual std::vector<ClassLocations> get_class_locations() const = 0;
};

class CaseInMemory final : public CaseArrays {
 public:
  CaseInMemory(Scan scan, const LabelScheme& label_scheme);

  [[nodiscard]] Shape get_shape() const override { return scan_.image.grid.shape; }
  [[nodiscard]] Sample read(const Box& box) const override;
  [[nodiscard]] std::vector<ClassLocations> get_class_locations() const override { return class_locations_; }

 private:
  Scan scan_;
  std::vector<ClassLocations> class_locations_;
};

class PatchSampler {
 public:
  enum class Mode : std::uint8_t { Training, Validation };

  PatchSampler(const Plans& plans, LabelScheme label_scheme, int batch_size, Mode mode = Mode::Training);

  /// Returns the case index in [0, `case_count`) for `sample_key`.
  [[nodiscard]] int sample_case_index(SampleKey sample_key, std::size_t case_count) const;
  /// Returns a patch in host memory. In training mode it includes a margin for the rotation in the CPU section;
  /// `center_only` omits that margin.
  /// Throws InputError if the case has an undeclared label or its channel count differs from the plans.
  [[nodiscard]] Sample sample_patch(const CaseArrays& case_arrays, SampleKey sample_key,
                                    bool center_only = false) const;

 private:
  [[nodiscard]] Random make_rng(SampleKey sample_key) const;
  [[nodiscard]] Index3 sample_patch_origin(const CaseArrays& case_arrays, SampleKey sample_key) const;

  LabelScheme label_scheme_;
  Mode mode_;
  Shape patch_shape_;
  Shape crop_shape_;
  int first_foreground_sample_index_;
  std::size_t channel_count_;
  std::vector<int> masked_channels_;
};

/// Returns the anatomy, without label pairs, of a case preprocessed with `plans`. `reader_grid` gives the directions of
/// its axes before transpose_forward.
[[nodiscard]] Anatomy make_network_anatomy(const Grid& reader_grid, const Plans& plans);

/// Returns `scan` with kIgnoreLabel, which PatchSampler writes, replaced by the dataset's `ignore_label`. Call it
/// before writing the labels of a patch to a file.
[[nodiscard]] Scan restore_ignore_label(Scan scan, std::optional<int> ignore_label);

}  // namespace augscope
