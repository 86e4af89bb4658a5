#include "training/losses.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros.h>

namespace augscope {
namespace {

using kernels::LossOperands;

Shape get_spatial_shape(const Tensor& tensor) {
  return {static_cast<int>(tensor.size(2)), static_cast<int>(tensor.size(3)), static_cast<int>(tensor.size(4))};
}

Buffer<kernels::VoxelLossTerms> allocate_voxel_loss_terms(const Device& device, kernels::MatrixShape shape) {
  return device.allocate<kernels::VoxelLossTerms>(std::ptrdiff_t{shape.sample_count} * shape.row_count);
}

/// Returns the records of `sample_index` in `table`, which has shape samples x columns x the fields of Record.
template <class Record>
Record* get_records(const Tensor& table, int sample_index) {
  return static_cast<Record*>(table.data_ptr()) + sample_index * table.size(1);
}

}  // namespace

Losses::Losses(const LabelScheme& scheme, bool use_batch_dice, int global_batch_size, ProcessGroup process_group,
               Device device)
    : common_operands_{.class_count = scheme.get_output_count(),
                       .uses_sigmoid = scheme.has_regions(),
                       .max_label = scheme.max_label,
                       .has_ignore_label = scheme.ignore_label.has_value(),
                       .ignore_label = kIgnoreLabel},
      use_batch_dice_(use_batch_dice),
      global_batch_size_(global_batch_size),
      process_group_(std::move(process_group)),
      device_(std::move(device)) {
  const int column_count =
      (scheme.get_output_count() + kernels::kPackSize - 1) / kernels::kPackSize * kernels::kPackSize;
  std::vector<float> label_memberships(static_cast<std::size_t>(scheme.max_label + 1) * column_count);
  int column_index = 0;
  if (!scheme.has_regions()) label_memberships[column_index++] = 1;
  for (const LabelScheme::Structure& structure : scheme.structures) {
    for (const int label : structure.label_values) label_memberships[label * column_count + column_index] = 1;
    ++column_index;
  }
  label_memberships_ = device_.upload(label_memberships);
  common_operands_.class_memberships = label_memberships_.get();
}

LossOperands Losses::make_logit_operands(const Tensor& logits) const {
  LossOperands operands = common_operands_;
  operands.precision = get_precision(logits);
  operands.shape = get_matrix_shape(logits);
  operands.logits = get_matrix(logits);
  return operands;
}

LossOperands Losses::make_supervised_operands(const Tensor& logits, const Tensor& labels) const {
  LossOperands operands = make_logit_operands(logits);
  operands.labels = labels.data_ptr<Label>();
  operands.label_shape = get_spatial_shape(labels);
  operands.head_shape = get_spatial_shape(logits);
  return operands;
}

LossOperands Losses::make_consistency_operands(const Tensor& logits, const Tensor& target_logits,
                                               const Tensor& mask) const {
  LossOperands operands = make_logit_operands(logits);
  operands.target_logits = get_matrix(target_logits);
  operands.mask = mask.defined() ? mask.data_ptr<float>() : nullptr;
  return operands;
}

Tensor Losses::sum_terms(const Operands& terms, bool use_hard_predictions) const {
  const Tensor sums = at::zeros({std::ssize(terms), global_batch_size_, terms[0].shape.column_count, 4},
                                at::dtype<double>().device(get_tensor_device(device_)));
  const int first_sample_index = process_group_.get_environment().get_first_sample_index(global_batch_size_);
  for (int term_index = 0; const LossOperands& term : terms) {
    device_.run(kernels::SumLossTerms{term, use_hard_predictions,
                                      get_records<kernels::LossSums>(sums[term_index++], first_sample_index),
                                      allocate_voxel_loss_terms(device_, term.shape).get()});
  }
  process_group_.all_reduce_sum(sums);
  return sums;
}

std::pair<Tensor, Tensor> Losses::evaluate_terms(const Operands& terms) const {
  const Tensor sums = sum_terms(terms, false);
  const Tensor loss = at::zeros({}, sums.options().dtype(at::kFloat));
  const Tensor coefficients = at::empty({sums.size(0), sums.size(1), sums.size(2), 3}, loss.options());
  // The weight halves with each lower-resolution head, and the weights sum to 1.
  double weight = 1 / (1 - std::pow(0.5, terms.size()));
  for (int term_index = 0; const LossOperands& term : terms) {
    weight /= 2;
    device_.run(
        kernels::FinishLoss{.sums = get_records<kernels::LossSums>(sums[term_index], 0),
                            .sample_count = global_batch_size_,
                            .column_count = term.shape.column_count,
                            .class_count = term.class_count,
                            .uses_sigmoid = term.uses_sigmoid,
                            .has_cross_entropy = term.labels != nullptr,
                            .batch_dice = use_batch_dice_,
                            .weight = weight,
                            .loss = loss.data_ptr<float>(),
                            .coefficients = get_records<kernels::LossCoefficients>(coefficients[term_index], 0)});
    ++term_index;
  }
  return {loss, coefficients};
}

Tensor Losses::compute_gradient(const LossOperands& term, const Tensor& logits, const Tensor& coefficients,
                                const Tensor& loss_gradient) const {
  const Tensor gradient = at::empty_like(logits);
  device_.run(kernels::LossGradient{
      term,
      get_records<kernels::LossCoefficients>(
          coefficients, process_group_.get_environment().get_first_sample_index(global_batch_size_)),
      loss_gradient.data_ptr<float>(), get_matrix(gradient), allocate_voxel_loss_terms(device_, term.shape).get()});
  return gradient;
}

Tensor Losses::compute_supervised_loss(const std::vector<Tensor>& head_logits, const Tensor& labels) const {
  TensorVector logits;
  for (const Tensor& head : head_logits) logits.push_back(pad_to_pack_multiple(head, 1));
  return apply_differentiable(logits, [&] {
    TensorVector saved_tensors = logits;
    saved_tensors.push_back(labels.contiguous());
    Operands terms;
    for (const Tensor& head : logits) terms.push_back(make_supervised_operands(head, saved_tensors.back()));
    const auto [loss, coefficients] = evaluate_terms(terms);
    return ForwardResult{
        loss, saved_tensors, [*this, terms, coefficients](const TensorVector& operands, const Tensor& gradient) {
          TensorVector gradients;
          for (int term_index = 0; term_index < std::ssize(terms); ++term_index)
            gradients.push_back(
                compute_gradient(terms[term_index], operands[term_index], coefficients[term_index], gradient));
          return gradients;
        }};
  });
}

Tensor Losses::compute_consistency_loss(const Tensor& augmented_logits, const Tensor& reference_logits,
                                        const Tensor& visibility_mask) const {
  const TensorVector logits{pad_to_pack_multiple(augmented_logits, 1), pad_to_pack_multiple(reference_logits, 1)};
  return apply_differentiable(logits, [&] {
    const Tensor mask = visibility_mask.defined() ? visibility_mask.contiguous() : visibility_mask;
    // Dice is symmetric, so the gradient for `reference_logits` is the gradient of the term with its operands swapped.
    const Operands terms{make_consistency_operands(logits[0], logits[1], mask),
                         make_consistency_operands(logits[1], logits[0], mask)};
    const std::array needs_gradient{logits[0].requires_grad(), logits[1].requires_grad()};
    const auto [loss, coefficients] = evaluate_terms({terms[0]});
    return ForwardResult{
        loss,
        {logits[0], logits[1], mask},
        [*this, terms, coefficients, needs_gradient](const TensorVector& operands, const Tensor& gradient) {
          TensorVector gradients(2);
          for (int term_index = 0; term_index < 2; ++term_index) {
            if (needs_gradient[term_index])
              gradients[term_index] =
                  compute_gradient(terms[term_index], operands[term_index], coefficients[0], gradient);
          }
          return gradients;
        }};
  });
}

Tensor Losses::compute_overlap_counts(const Tensor& logits, const Tensor& labels) const {
  const Tensor padded_logits = pad_to_pack_multiple(logits, 1);
  const Tensor label_map = labels.contiguous();
  const Tensor sums = sum_terms({make_supervised_operands(padded_logits, label_map)}, true)[0].sum(0);
  return sums.slice(0, common_operands_.uses_sigmoid ? 0 : 1, common_operands_.class_count).slice(1, 0, 2).t();
}

}  // namespace augscope
