#include "nn/kernels/prediction.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {
namespace {

template <class T>
void blend_window(LaunchTarget launch_target, const BlendWindow& kernel) {
  for_each_row(launch_target, kernel.overlap_shape, [kernel] AUG_DEVICE(Row row) {
    const auto to_patch_index = [&](int axis, int index) {
      return kernel.overlap_origin[axis] + index - kernel.window_origin[axis];
    };
    const auto to_source_index = [&](int axis, int index) {
      return kernel.is_mirrored[axis] ? kernel.patch_shape[axis] - 1 - to_patch_index(axis, index)
                                      : to_patch_index(axis, index);
    };
    const int class_count = kernel.ring_buffer.class_count;
    const T* source = kernel.logits.get_row<T>(
        kernel.patch_shape.get_row_offset(to_source_index(0, row.z), to_source_index(1, row.y)) +
        to_source_index(2, 0));
    const std::ptrdiff_t source_step = kernel.is_mirrored[2] ? -kernel.logits.row_stride : kernel.logits.row_stride;
    float* target = kernel.ring_buffer.get_row(kernel.overlap_origin[0] + row.z, kernel.overlap_origin[1] + row.y) +
                    std::ptrdiff_t{kernel.overlap_origin[2]} * class_count;
    const float row_weight = kernel.weights[0][to_patch_index(0, row.z)] * kernel.weights[1][to_patch_index(1, row.y)];
    row.for_each_channel(class_count, [=, weights = kernel.weights[2] + to_patch_index(2, 0)](int x, int class_index) {
      (target + std::ptrdiff_t{x} * class_count)[class_index] +=
          row_weight * weights[x] * to_float((source + x * source_step)[class_index]);
    });
  });
}

/// Returns `condition ? a : b` for 32-bit values using bit masks. GCC compiles chained conditionals to branches, which
/// prevents vectorization.
template <class T>
AUG_DEVICE T select_bits(bool condition, T a, T b) {
  const int mask = -static_cast<int>(condition);
  return bit_cast<T>((bit_cast<int>(a) & mask) | (bit_cast<int>(b) & ~mask));
}

/// Logit pointers and trilinear weights of the eight ring buffer voxels around one output voxel.
struct LogitNeighborhood {
  const float* logits[8];
  float weights[8];
};

struct ArgmaxResult {
  int class_index;
  float score;
  bool is_finite;  ///< True if all logits are finite.
};

/// Returns the lowest class index with the maximum score. The score of a class is its interpolated logit; the score of
/// a region is its index + 1 if that logit is positive, and 0 otherwise. Lane k processes the classes with index %
/// kPackSize == k.
AUG_DEVICE inline ArgmaxResult find_argmax_class(const LogitNeighborhood& neighborhood, int class_count,
                                                 bool has_regions) {
  const int region_count = has_regions ? class_count : 0;
  float scores[kPackSize];
  int indices[kPackSize] = {};
  float nan_accumulators[kPackSize] = {};  // Each element is 0, or NaN once its lane has read a non-finite logit.
  AUG_UNROLL
  for (float& score : scores) score = -kInfinity;
  for (int first_class = 0; first_class < class_count; first_class += kPackSize) {
    float logits[kPackSize];
    AUG_LANES
    for (int k = 0; k < kPackSize; ++k) {
      const auto get_weighted_logit = [&](int tap) {
        return neighborhood.weights[tap] * (neighborhood.logits[tap] + first_class)[k];
      };
      logits[k] = ((get_weighted_logit(0) + get_weighted_logit(1)) + (get_weighted_logit(2) + get_weighted_logit(3))) +
                  ((get_weighted_logit(4) + get_weighted_logit(5)) + (get_weighted_logit(6) + get_weighted_logit(7)));
    }
    AUG_LANES
    for (int k = 0; k < kPackSize; ++k) {
      const int class_index = first_class + k;
      const float logit = logits[k];
      const float region_score = select_bits(logit > 0, static_cast<float>(class_index + 1), 0.0F);
      const float score = select_bits(class_index < class_count,
                                      select_bits(class_index < region_count, region_score, logit), -kInfinity);
      nan_accumulators[k] += select_bits(class_index < class_count, 0 * logit, 0.0F);
      indices[k] = select_bits(score > scores[k], class_index, indices[k]);
      scores[k] = select_bits(score > scores[k], score, scores[k]);
    }
  }
  ArgmaxResult argmax{0, -kInfinity, true};
  AUG_UNROLL
  for (int k = 0; k < kPackSize; ++k) {
    const bool is_new_maximum =
        scores[k] > argmax.score || (scores[k] == argmax.score && indices[k] < argmax.class_index);
    argmax = {is_new_maximum ? indices[k] : argmax.class_index, maximum(argmax.score, scores[k]),
              argmax.is_finite && nan_accumulators[k] == 0};
  }
  return argmax;
}

}  // namespace

void BlendWindow::run(LaunchTarget launch_target) const {
  dispatch_precision(precision, [&](auto type_tag) { blend_window<decltype(type_tag)>(launch_target, *this); });
}

void ResampleToLabels::run(LaunchTarget launch_target) const {
  for_each_row(launch_target, Shape{slice_count, row_count, label_shape.w}, [*this] AUG_DEVICE(Row row) {
    const LinearTaps z_taps = taps[0][first_slice + row.z];
    const LinearTaps y_taps = taps[1][first_row + row.y];
    const float* logit_rows[4];
    float row_weights[4];
    AUG_UNROLL
    for (int tap = 0; tap < 4; ++tap) {
      logit_rows[tap] = ring_buffer.get_row(z_taps.indices[tap / 2], y_taps.indices[tap % 2]);
      row_weights[tap] = z_taps.weights[tap / 2] * y_taps.weights[tap % 2];
    }
    Label* target = labels + label_shape.get_row_offset(first_slice + row.z, first_row + row.y);
    row.for_each([&](int x) {
      const LinearTaps x_taps = taps[2][x];
      LogitNeighborhood neighborhood;
      AUG_UNROLL
      for (int tap = 0; tap < 8; ++tap) {
        neighborhood.logits[tap] =
            logit_rows[tap / 2] + std::ptrdiff_t{x_taps.indices[tap % 2]} * ring_buffer.class_count;
        neighborhood.weights[tap] = row_weights[tap / 2] * x_taps.weights[tap % 2];
      }
      const ArgmaxResult argmax = find_argmax_class(neighborhood, ring_buffer.class_count, region_labels != nullptr);
      const int label = region_labels == nullptr ? argmax.class_index
                        : argmax.score > 0       ? region_labels[argmax.class_index]
                                                 : 0;
      target[x] = static_cast<Label>(label);
      if (!argmax.is_finite) fetch_min(*is_finite, 0);
    });
  });
}

}  // namespace augscope::kernels
