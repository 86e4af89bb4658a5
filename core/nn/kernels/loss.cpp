#include "nn/kernels/loss.h"

#include "compute/launch/columns.h"

namespace augscope::kernels {
namespace {

constexpr double kDiceSmoothing = 1e-5;
constexpr double kMinDenominator = 1e-8;

/// Predicted probability of one class and its cross-entropy against `target_probability`.
struct Activation {
  float probability;
  float cross_entropy;

  AUG_DEVICE Activation(bool uses_sigmoid, float logit, float log_sum_exp, float target_probability = 0) {
    const float exp_value = fast_exp(uses_sigmoid ? -fabsf(logit) : logit - log_sum_exp);
    probability = uses_sigmoid ? (logit > 0 ? 1 : exp_value) / (1 + exp_value) : exp_value;
    cross_entropy = uses_sigmoid ? maximum(logit, 0.0F) - logit * target_probability + fast_log(1 + exp_value)
                                 : target_probability * (log_sum_exp - logit);
  }
};

/// Calls visitor(lane_index, column, logit) for every column of a row's packs. The logit of a column at or beyond
/// `class_count` is -infinity.
template <class T, class Visitor>
AUG_DEVICE void visit_logits(const T* logits, int class_count, Visitor visitor) {
  for (int first_column = 0; first_column < class_count; first_column += kPackSize) {
    const Pack<T> pack = load_pack(logits + first_column);
    AUG_LANES
    for (int k = 0; k < kPackSize; ++k)
      visitor(k, first_column + k, first_column + k < class_count ? to_float(pack.values[k]) : -kInfinity);
  }
}

AUG_DEVICE inline float sum_lanes(const float* lane_values) {
  return ((lane_values[0] + lane_values[4]) + (lane_values[1] + lane_values[5])) +
         ((lane_values[2] + lane_values[6]) + (lane_values[3] + lane_values[7]));
}

template <class T>
AUG_DEVICE float compute_log_sum_exp(const T* logits, int class_count) {
  float lane_maxima[kPackSize];
  AUG_LANES
  for (float& lane_value : lane_maxima) lane_value = -kInfinity;
  visit_logits(logits, class_count, [&](int lane_index, int /*column*/, float logit) {
    lane_maxima[lane_index] = maximum(lane_maxima[lane_index], logit);
  });
  float max_logit = lane_maxima[0];
  AUG_UNROLL
  for (const float lane_value : lane_maxima) max_logit = maximum(max_logit, lane_value);
  float sums[kPackSize] = {};
  visit_logits(logits, class_count,
               [&](int lane_index, int /*column*/, float logit) { sums[lane_index] += fast_exp(logit - max_logit); });
  return max_logit + fast_log(sum_lanes(sums));
}

template <class T>
AUG_DEVICE int find_argmax(const T* logits, int class_count) {
  int best_index = 0;
  for (int k = 1; k < class_count; ++k)
    best_index = to_float(logits[k]) > to_float(logits[best_index]) ? k : best_index;
  return best_index;
}

AUG_DEVICE inline int load_label(const LossOperands& operands, int row) {
  const Shape label_shape = operands.label_shape;
  const Shape head_shape = operands.head_shape;
  if (label_shape.get_voxel_count() == head_shape.get_voxel_count()) return operands.labels[row];
  const auto get_center_index = [](int index, int stride) { return index * stride + stride / 2; };
  const int line_index = row / head_shape.w;
  // The samples are concatenated along axis 0.
  return operands
      .labels[label_shape.get_row_offset(get_center_index(line_index / head_shape.h, label_shape.d / head_shape.d),
                                         get_center_index(line_index % head_shape.h, label_shape.h / head_shape.h)) +
              get_center_index(row % head_shape.w, label_shape.w / head_shape.w)];
}

template <class T, bool kHasSoftTarget>
AUG_DEVICE VoxelLossTerms compute_voxel_terms(const LossOperands& operands, int row, bool use_hard_predictions) {
  VoxelLossTerms voxel_loss_terms{0, 0, 1, 0};
  const T* logits = operands.logits.get_row<T>(row);
  if (!operands.uses_sigmoid) {
    voxel_loss_terms.normalizer = use_hard_predictions ? static_cast<float>(find_argmax(logits, operands.class_count))
                                                       : compute_log_sum_exp(logits, operands.class_count);
  }
  if constexpr (kHasSoftTarget) {
    if (!operands.uses_sigmoid)
      voxel_loss_terms.target = compute_log_sum_exp(operands.target_logits.get_row<T>(row), operands.class_count);
    if (operands.mask != nullptr) voxel_loss_terms.weight = operands.mask[row];
  } else {
    const int label = load_label(operands, row);
    voxel_loss_terms.target = static_cast<float>(clip(label, 0, operands.max_label));
    if (operands.has_ignore_label && label == operands.ignore_label) voxel_loss_terms.weight = 0;
  }
  return voxel_loss_terms;
}

template <bool kHasSoftTarget>
AUG_DEVICE float get_target_probability(const LossOperands& operands, const VoxelLossTerms& voxel_loss_terms,
                                        int column, float target_logit) {
  if constexpr (kHasSoftTarget) {
    return Activation(operands.uses_sigmoid, target_logit, voxel_loss_terms.target).probability;
  } else {
    return (operands.class_memberships +
            static_cast<std::ptrdiff_t>(voxel_loss_terms.target) * operands.shape.column_count)[column];
  }
}

template <bool kHasSoftTarget>
auto get_input_matrices(const LossOperands& operands) {
  if constexpr (kHasSoftTarget) {
    return InputMatrices<2>{{operands.logits, operands.target_logits}};
  } else {
    return InputMatrices<1>{{operands.logits}};
  }
}

template <class T, bool kHasSoftTarget>
void sum_loss_terms(LaunchTarget launch_target, const SumLossTerms& kernel) {
  const MatrixShape shape = kernel.operands.shape;
  for_each_task(launch_target, shape.sample_count * shape.row_count, [kernel] AUG_DEVICE(int row) {
    kernel.voxel_terms[row] = compute_voxel_terms<T, kHasSoftTarget>(kernel.operands, row, kernel.use_hard_predictions);
  });
  sum_columns<T, 4>(
      launch_target, shape, get_input_matrices<kHasSoftTarget>(kernel.operands),
      [kernel] AUG_DEVICE(int /*sample*/, int column) {
        return [&kernel, column](std::ptrdiff_t row, float logit, float target_logit) {
          const VoxelLossTerms voxel_loss_terms = kernel.voxel_terms[row];
          const bool uses_sigmoid = kernel.operands.uses_sigmoid;
          const float target_probability =
              get_target_probability<kHasSoftTarget>(kernel.operands, voxel_loss_terms, column, target_logit);
          const Activation activation(uses_sigmoid, logit, voxel_loss_terms.normalizer, target_probability);
          const float decision_margin =
              uses_sigmoid ? logit : 0.5F - fabsf(static_cast<float>(column) - voxel_loss_terms.normalizer);
          const float probability =
              kernel.use_hard_predictions ? (decision_margin > 0 ? 1.0F : 0.0F) : activation.probability;
          const float weight = voxel_loss_terms.weight;
          return SumTerms<4>{{weight * probability * target_probability, weight * (probability + target_probability),
                              weight * activation.cross_entropy, weight}};
        };
      },
      [kernel] AUG_DEVICE(int sample_index, int column, const double* sums) {
        kernel.sums[sample_index * kernel.operands.shape.column_count + column] = {sums[0], sums[1], sums[2], sums[3]};
      });
}

template <class T, bool kHasSoftTarget>
void write_loss_gradient(LaunchTarget launch_target, const LossGradient& kernel) {
  const MatrixShape shape = kernel.operands.shape;
  for_each_task(launch_target, shape.sample_count * shape.row_count, [kernel] AUG_DEVICE(int row) {
    const LossOperands& operands = kernel.operands;
    VoxelLossTerms voxel_loss_terms = compute_voxel_terms<T, kHasSoftTarget>(operands, row, false);
    if (!operands.uses_sigmoid) {
      const LossCoefficients* coefficients =
          kernel.coefficients + row / operands.shape.row_count * operands.shape.column_count;
      const T* target_logits = (kHasSoftTarget ? operands.target_logits : operands.logits).get_row<T>(row);
      float sums[kPackSize] = {};
      visit_logits(operands.logits.get_row<T>(row), operands.class_count, [&](int lane_index, int column, float logit) {
        const float target_logit = column < operands.class_count ? to_float(target_logits[column]) : -kInfinity;
        const float target_probability =
            get_target_probability<kHasSoftTarget>(operands, voxel_loss_terms, column, target_logit);
        sums[lane_index] += fast_exp(logit - voxel_loss_terms.normalizer) *
                            (coefficients[column].slope * target_probability + coefficients[column].offset);
      });
      voxel_loss_terms.mean_gradient = sum_lanes(sums);
    }
    kernel.voxel_terms[row] = voxel_loss_terms;
  });
  map_columns<T>(
      launch_target, shape, get_input_matrices<kHasSoftTarget>(kernel.operands), kernel.logits_gradient,
      [kernel] AUG_DEVICE(int sample_index, int column) {
        const LossCoefficients* sample_coefficients =
            kernel.coefficients + std::ptrdiff_t{sample_index} * kernel.operands.shape.column_count;
        return [&kernel, column, slope = sample_coefficients[column].slope, offset = sample_coefficients[column].offset,
                cross_entropy_weight = sample_coefficients->cross_entropy,
                upstream_gradient = *kernel.loss_gradient](std::ptrdiff_t row, float logit, float target_logit) {
          const VoxelLossTerms voxel_loss_terms = kernel.voxel_terms[row];
          const bool uses_sigmoid = kernel.operands.uses_sigmoid;
          const float target_probability =
              get_target_probability<kHasSoftTarget>(kernel.operands, voxel_loss_terms, column, target_logit);
          const float probability = Activation(uses_sigmoid, logit, voxel_loss_terms.normalizer).probability;
          const float probability_gradient = slope * target_probability + offset;
          const float dice_gradient =
              probability * (uses_sigmoid ? (1 - probability) * probability_gradient
                                          : probability_gradient - voxel_loss_terms.mean_gradient);
          const float gradient = upstream_gradient * voxel_loss_terms.weight *
                                 (dice_gradient + cross_entropy_weight * (probability - target_probability));
          return column < kernel.operands.class_count ? gradient : 0.0F;
        };
      });
}

}  // namespace

void SumLossTerms::run(LaunchTarget launch_target) const {
  dispatch_precision(operands.precision, [&](auto type_tag) {
    using T = decltype(type_tag);
    (operands.target_logits.data != nullptr ? sum_loss_terms<T, true> : sum_loss_terms<T, false>)(launch_target, *this);
  });
}

void LossGradient::run(LaunchTarget launch_target) const {
  dispatch_precision(operands.precision, [&](auto type_tag) {
    using T = decltype(type_tag);
    (operands.target_logits.data != nullptr ? write_loss_gradient<T, true>
                                            : write_loss_gradient<T, false>)(launch_target, *this);
  });
}

void FinishLoss::run(LaunchTarget launch_target) const {
  for_each_block(
      launch_target, 1, [*this] AUG_DEVICE(Block block, int /*task_index*/, NoSharedMemory& /*shared_memory*/) {
        const int first_dice_class = uses_sigmoid ? 0 : 1;
        const double dice_weight = weight / sample_count / (class_count - first_dice_class);
        const SumTriple totals = block.compute_sum(sample_count * column_count, [&](int i) {
          const int column = i % column_count;
          double numerator = kDiceSmoothing;
          double denominator = kDiceSmoothing;
          const int end = batch_dice ? sample_count * column_count : i + 1;
          for (int other_index = batch_dice ? column : i; other_index < end; other_index += column_count) {
            numerator += 2 * sums[other_index].intersection;
            denominator += sums[other_index].cardinality;
          }
          const bool is_dice_class = column >= first_dice_class && column < class_count;
          // With `batch_dice`, every sample contributes the same batch-level ratio, so the gradient scales by
          // `sample_count`.
          const double gradient_factor = dice_weight * (batch_dice ? sample_count : 1) / denominator;
          coefficients[i].slope = is_dice_class ? static_cast<float>(-2 * gradient_factor) : 0.0F;
          coefficients[i].offset = is_dice_class ? static_cast<float>(gradient_factor * numerator / denominator) : 0.0F;
          return SumTriple{is_dice_class ? numerator / denominator : 0,
                           column < class_count ? sums[i].cross_entropy : 0, column == 0 ? sums[i].weight : 0};
        });
        // Binary cross-entropy is averaged over the regions as well as the voxels.
        const double term_count = totals.third_sum * (uses_sigmoid ? class_count : 1);
        const double cross_entropy_weight =
            has_cross_entropy ? weight / maximum(term_count, double{kMinDenominator}) : 0;
        block.for_each(sample_count * column_count,
                       [&](int i) { coefficients[i].cross_entropy = static_cast<float>(cross_entropy_weight); });
        block.run_once([&] {
          *loss += static_cast<float>((has_cross_entropy ? cross_entropy_weight * totals.second_sum : 0) -
                                      dice_weight * totals.first_sum);
        });
      });
}

}  // namespace augscope::kernels
