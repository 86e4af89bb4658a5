// Compares the fused training kernels with PyTorch's operators in float64. Runs on the default device: the CPU, a GPU,
// or the emulator if it is linked.
#include <ATen/ATen.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/sgd.h>

#include "nn/layers.h"
#include "support/qt.h"
#include "training/losses.h"
#include "training/optimizer.h"

using namespace augscope;

namespace {

using TensorFunction = std::function<Tensor(const TensorVector&)>;

constexpr std::array<std::int64_t, 3> kSpatialAxes{2, 3, 4};

const Device& get_device() {
  static const Device device("auto", 2);
  return device;
}

Tensor to_device(const Tensor& tensor) {
  return tensor.to(get_tensor_device(get_device()), tensor.dtype(), false, true);
}

/// Returns the relative tolerance for `dtype`: one ULP for the 16-bit types, or 2e-5 for float32, which covers the
/// error of sums and series approximations.
double get_tolerance(at::ScalarType dtype) {
  return dtype == at::kHalf ? 0x1p-10 : dtype == at::kBFloat16 ? 0x1p-7 : 2e-5;
}

/// Returns the maximum error relative to the maximum magnitude of `expected`, in multiples of the tolerance of
/// `actual`'s type.
double compute_normalized_error(const Tensor& actual, const Tensor& expected) {
  const Tensor difference = actual.detach().to(at::kCPU, at::kDouble) - expected.detach();
  const auto normalized_error = (difference.abs().max() / expected.abs().max()).item<double>();
  return std::isnan(normalized_error) ? HUGE_VAL : normalized_error / get_tolerance(actual.scalar_type());
}

/// Returns the maximum compute_normalized_error() over the output and the gradients with respect to each of `inputs`.
double compare_with_reference(const TensorVector& inputs, const TensorFunction& fused_function,
                              const TensorFunction& reference_function) {
  TensorVector actual_inputs;
  TensorVector expected_inputs;
  for (const Tensor& input : inputs) {
    actual_inputs.push_back(to_device(input).requires_grad_());
    expected_inputs.push_back(input.to(at::kDouble).requires_grad_());
  }
  const Tensor actual = fused_function(actual_inputs);
  const Tensor expected = reference_function(expected_inputs);
  // A loss is scaled, as in training, so that its float16 gradients are not subnormal.
  const Tensor output_gradient =
      (actual.dim() == 0 ? at::full({}, 512.0) : at::randn(actual.sizes())).to(actual.scalar_type());
  actual.backward(to_device(output_gradient));
  expected.backward(output_gradient.to(at::kDouble));
  double normalized_error = compute_normalized_error(actual, expected);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    normalized_error =
        std::max(normalized_error, compute_normalized_error(actual_inputs[i].grad(), expected_inputs[i].grad()));
  return normalized_error;
}

/// A reference implementation of nnU-Net's losses on one-hot targets. Region k contains the labels greater than k.
struct ReferenceLoss {
  int class_count;
  bool has_regions;
  bool has_ignore_label;
  bool batch_dice;

  [[nodiscard]] int get_max_label() const { return has_regions ? class_count : class_count - 1; }

  [[nodiscard]] Losses make_fused_losses(int batch_size) const {
    Json dataset_json{{"labels", {{"background", 0}}}};
    for (int label = 1; label <= get_max_label(); ++label) {
      Json& entry = dataset_json["labels"]["label " + std::to_string(label)];
      for (int member_label = label; has_regions && member_label <= get_max_label(); ++member_label)
        entry.push_back(member_label);
      if (has_regions) dataset_json["regions_class_order"].push_back(label);
      if (!has_regions) entry = label;
    }
    if (has_ignore_label) dataset_json["labels"]["ignore"] = get_max_label() + 1;
    return {LabelScheme::from_json(dataset_json), batch_dice, batch_size, {}, get_device()};
  }

  [[nodiscard]] Tensor apply_activation(const Tensor& logits) const {
    return has_regions ? logits.sigmoid() : logits.softmax(1);
  }

  [[nodiscard]] Tensor encode_one_hot(const Tensor& labels) const {
    const Tensor class_indices = at::arange(class_count).view({1, -1, 1, 1, 1});
    return (has_regions ? labels > class_indices : labels.clamp_min(0) == class_indices).to(at::kDouble);
  }

  [[nodiscard]] Tensor make_mask(const Tensor& labels) const {
    return has_ignore_label ? (labels != kIgnoreLabel).to(at::kDouble) : at::ones_like(labels, at::kDouble);
  }

  /// Returns the intersection and the cardinality, with shape 2 x samples x scored classes.
  [[nodiscard]] Tensor compute_overlap_sums(const Tensor& prediction, const Tensor& target, const Tensor& mask) const {
    return at::stack({(prediction * target * mask).sum(kSpatialAxes), ((prediction + target) * mask).sum(kSpatialAxes)})
        .slice(2, has_regions ? 0 : 1);
  }

  [[nodiscard]] Tensor compute_dice_loss(const Tensor& prediction, const Tensor& target, const Tensor& mask) const {
    const Tensor overlap_sums = batch_dice ? compute_overlap_sums(prediction, target, mask).sum(1)
                                           : compute_overlap_sums(prediction, target, mask);
    return -((2 * overlap_sums[0] + 1e-5) / (overlap_sums[1] + 1e-5)).mean();
  }

  [[nodiscard]] Tensor compute_head_loss(const Tensor& logits, const Tensor& full_resolution_labels) const {
    const Tensor labels =
        at::_upsample_nearest_exact3d(full_resolution_labels.to(at::kFloat), logits.sizes().slice(2)).to(at::kLong);
    const Tensor mask = make_mask(labels);
    const Tensor voxel_cross_entropies =
        has_regions
            ? at::binary_cross_entropy_with_logits(logits, encode_one_hot(labels), {}, {}, at::Reduction::None)
            : at::cross_entropy_loss(logits, labels.clamp_min(0).squeeze(1), {}, at::Reduction::None).unsqueeze(1);
    const Tensor cross_entropy =
        has_ignore_label ? (voxel_cross_entropies * mask).sum() / (mask.sum() * voxel_cross_entropies.size(1))
                         : voxel_cross_entropies.mean();
    return cross_entropy + compute_dice_loss(apply_activation(logits), encode_one_hot(labels), mask);
  }
};

std::vector<ReferenceLoss> list_reference_losses() {
  std::vector<ReferenceLoss> losses;
  for (const int class_count : {3, 8, 19}) {
    for (unsigned option_bits = 0; option_bits < 8; ++option_bits)
      losses.push_back({class_count, (option_bits & 1U) != 0, (option_bits & 2U) != 0, (option_bits & 4U) != 0});
  }
  return losses;
}

Tensor make_logits(int class_count, at::ScalarType dtype, std::int64_t height = 6, std::int64_t width = 10) {
  return (3 * at::randn({3, class_count, 5, height, width})).to(dtype);
}

/// A model with one trainable and one frozen parameter, both initialized to 1.
struct SmallModel {
  explicit SmallModel(std::int64_t element_count) {
    parameters.declare_parameter({{"trained"}, {element_count}, ParameterStore::Initializer::One, true});
    parameters.declare_parameter({{"unused"}, {1}, ParameterStore::Initializer::One, false});
    parameters.allocate(get_tensor_device(get_device()));
    parameters.initialize(0);
  }

  /// Runs an optimizer step on the loss dot(weights, `gradient`) + `loss_offset`. Returns true if the step failed.
  bool run_step(Optimizer& optimizer, const Tensor& gradient, double loss_offset = 0) const {
    const Tensor loss = (parameters[0] * to_device(gradient)).sum() + loss_offset;
    optimizer.backward(loss, {});
    return optimizer.update_parameters(loss, 0.01).item<float>() != 0;
  }

  ParameterStore parameters;
};

Json get_scaler_state(const Optimizer& optimizer) {
  CheckpointWriter writer;
  Json checkpoint;
  optimizer.save_state(writer, 0.01, checkpoint);
  return checkpoint["grad_scaler_state"];
}

}  // namespace

class FusedKernelsTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void init() { at::manual_seed(0); }

  void test_float16_and_bfloat16_conversions_match_pytorch() {
    for (std::uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
      const auto half_bits = static_cast<std::uint16_t>(bits);
      const float expected = c10::Half(half_bits, c10::Half::from_bits());
      const float actual = kernels::to_float(kernels::Float16{half_bits});
      QVERIFY(actual == expected || (std::isnan(actual) && std::isnan(expected)));
      // The test values cover every exponent, with mantissas at and adjacent to the rounding ties of float16 and
      // bfloat16.
      for (const std::uint32_t low_bits :
           {0x0U, 0xFFFU, 0x1000U, 0x1001U, 0x3000U, 0x7FFFU, 0x8000U, 0x8001U, 0xF000U}) {
        const auto value = std::bit_cast<float>(bits << 16U | low_bits);
        kernels::Float16 float16_value{};
        kernels::BFloat16 bfloat16_value{};
        kernels::store_float(value, float16_value);
        kernels::store_float(value, bfloat16_value);
        QVERIFY(std::isnan(value) ? std::isnan(kernels::to_float(float16_value))
                                  : float16_value.bits == c10::Half(value).x);
        QVERIFY(std::isnan(value) ? std::isnan(kernels::to_float(bfloat16_value))
                                  : bfloat16_value.bits == c10::BFloat16(value).x);
      }
    }
  }

  void test_instance_norm_matches_pytorch() {
    // The shapes cover a channel count that is not a multiple of kPackSize, multiple row chunks, and multiple column
    // tiles.
    const std::vector<std::vector<std::int64_t>> shapes{{2, 19, 5, 9, 13}, {2, 32, 9, 10, 11}, {3, 520, 2, 3, 3}};
    for (const at::ScalarType dtype : {at::kFloat, at::kHalf, at::kBFloat16}) {
      for (const std::vector<std::int64_t>& shape : shapes) {
        const double negative_slope = shape[1] == 32 ? 1.0 : 0.01;
        const double normalized_error = compare_with_reference(
            {(at::randn(shape) * 3 + 40).to(dtype), at::randn({shape[1]}), at::randn({shape[1]})},
            [=](const TensorVector& inputs) {
              return apply_instance_norm_leaky_relu(get_device(), inputs[0], inputs[1], inputs[2], negative_slope);
            },
            [=](const TensorVector& inputs) {
              return at::leaky_relu(at::instance_norm(inputs[0], inputs[1], inputs[2], {}, {}, true, 0.1, 1e-5, false),
                                    negative_slope);
            });
        QCOMPARE_LT(normalized_error, 1.0);
      }
    }
  }

  void test_concatenation_matches_pytorch() {
    for (const at::ScalarType dtype : {at::kFloat, at::kHalf, at::kBFloat16}) {
      for (const std::int64_t channel_count : {5, 16}) {
        const double normalized_error = compare_with_reference(
            {at::randn({2, channel_count, 3, 9, 11}).to(dtype), at::randn({channel_count}),
             at::randn({2, 8, 3, 9, 11}).to(dtype)},
            [](const TensorVector& inputs) {
              return concatenate_with_bias(get_device(), inputs[0], inputs[1], inputs[2]);
            },
            [](const TensorVector& inputs) {
              return at::cat({inputs[0] + inputs[1].view({-1, 1, 1, 1}), inputs[2]}, 1);
            });
        QCOMPARE_LT(normalized_error, 1.0);
      }
    }
  }

  void test_supervised_loss_matches_pytorch() {
    for (const at::ScalarType dtype : {at::kFloat, at::kHalf, at::kBFloat16}) {
      for (const ReferenceLoss& reference_loss : list_reference_losses()) {
        const Tensor labels =
            at::randint(kIgnoreLabel, reference_loss.get_max_label() + 1, {3, 1, 5, 6, 10}, at::kShort);
        const double normalized_error = compare_with_reference(
            {make_logits(reference_loss.class_count, dtype), make_logits(reference_loss.class_count, dtype, 3, 5)},
            [&](const TensorVector& head_logits) {
              return reference_loss.make_fused_losses(3).compute_supervised_loss(head_logits, to_device(labels));
            },
            [&](const TensorVector& head_logits) {
              return (2 * reference_loss.compute_head_loss(head_logits[0], labels) +
                      reference_loss.compute_head_loss(head_logits[1], labels)) /
                     3;
            });
        QCOMPARE_LT(normalized_error, 1.0);
      }
    }
  }

  void test_consistency_term_matches_pytorch() {
    for (const at::ScalarType dtype : {at::kFloat, at::kHalf, at::kBFloat16}) {
      for (const ReferenceLoss& reference_loss : list_reference_losses()) {
        const bool is_masked = reference_loss.has_ignore_label;
        const Tensor mask = at::randint(is_masked ? 0 : 1, 2, {3, 1, 5, 6, 10}, at::kFloat);
        const double normalized_error = compare_with_reference(
            {make_logits(reference_loss.class_count, dtype), make_logits(reference_loss.class_count, dtype)},
            [&](const TensorVector& inputs) {
              return reference_loss.make_fused_losses(3).compute_consistency_loss(
                  inputs[0], inputs[1], is_masked ? to_device(mask) : Tensor());
            },
            [&](const TensorVector& inputs) {
              return reference_loss.compute_dice_loss(reference_loss.apply_activation(inputs[0]),
                                                      reference_loss.apply_activation(inputs[1]), mask);
            });
        QCOMPARE_LT(normalized_error, 1.0);
      }
    }
  }

  void test_validation_counts_match_pytorch() {
    for (const ReferenceLoss& reference_loss : list_reference_losses()) {
      const Tensor labels = at::randint(kIgnoreLabel, reference_loss.get_max_label() + 1, {3, 1, 5, 6, 10}, at::kShort);
      const Tensor logits = make_logits(reference_loss.class_count, at::kHalf);
      const Tensor prediction = reference_loss.has_regions ? (logits > 0).to(at::kDouble)
                                                           : reference_loss.encode_one_hot(logits.argmax(1, true));
      const Tensor expected =
          reference_loss
              .compute_overlap_sums(prediction, reference_loss.encode_one_hot(labels), reference_loss.make_mask(labels))
              .sum(1);
      QVERIFY(at::equal(
          reference_loss.make_fused_losses(3).compute_overlap_counts(to_device(logits), to_device(labels)).cpu(),
          expected));
    }
  }

  void test_non_finite_logit_gives_non_finite_loss() {
    for (const ReferenceLoss& reference_loss : list_reference_losses()) {
      for (const float value : {kNaN, kInfinity}) {
        const Tensor logits = make_logits(reference_loss.class_count, at::kFloat);
        logits[2][0][4][5][9] = value;
        const Tensor labels = at::zeros({3, 1, 5, 6, 10}, at::kShort);
        QVERIFY(!reference_loss.make_fused_losses(3)
                     .compute_supervised_loss({to_device(logits)}, to_device(labels))
                     .isfinite()
                     .item<bool>());
      }
    }
  }

  void test_optimizer_matches_pytorch() {
    constexpr std::int64_t kElementCount = 5003;
    SmallModel model(kElementCount);
    Optimizer optimizer(model.parameters, get_device(), true);
    const Tensor expected = at::ones({kElementCount}, at::kDouble).requires_grad_();
    torch::optim::SGD reference_optimizer(
        {expected}, torch::optim::SGDOptions(0.01).momentum(0.99).nesterov(true).weight_decay(3e-5));
    // The gradient norms are about 7, 700 and 2; the clipping threshold is 12.
    for (const double magnitude : {0.1, 10.0, 0.03}) {
      const Tensor gradient = magnitude * at::randn({kElementCount});
      QVERIFY(!model.run_step(optimizer, gradient));
      expected.mutable_grad() = gradient.to(at::kDouble);
      torch::nn::utils::clip_grad_norm_(expected, 12);
      reference_optimizer.step();
      QCOMPARE_LT((model.parameters[0].cpu() - expected).abs().max().item<double>(), 5e-7);
    }
    QCOMPARE(model.parameters[1].item<double>(), 1.0);
  }

  void test_non_finite_step_leaves_weights_unchanged() {
    for (const bool use_loss_scaling : {false, true}) {
      SmallModel model(2);
      Optimizer optimizer(model.parameters, get_device(), use_loss_scaling);
      QVERIFY(model.run_step(optimizer, at::ones({2}), kNaN));
      // This loss is finite, and its gradient overflows only when multiplied by the loss scale.
      if (use_loss_scaling) QVERIFY(!model.run_step(optimizer, at::tensor({1e36F, 1.0F})));
      // This loss is finite, but its gradient is infinite: the step fails unless loss scaling is enabled.
      const Tensor loss = (model.parameters[0] - 1).sqrt().sum();
      optimizer.backward(loss, {});
      QCOMPARE(optimizer.update_parameters(loss, 0.01).item<float>(), use_loss_scaling ? 0.0F : 1.0F);
      QVERIFY(at::equal(model.parameters[0].cpu(), at::ones({2})));
      if (use_loss_scaling) QCOMPARE(get_scaler_state(optimizer)["scale"].get<double>(), 65536.0 / 4);
      // The skipped steps left the momentum buffer at 0, so the next update equals a first SGD step.
      QVERIFY(!model.run_step(optimizer, at::ones({2})));
      QCOMPARE_LT(std::abs(model.parameters[0][0].item<double>() - (1 - 0.01 * 1.99 * (1 + 3e-5))), 1e-7);
    }
  }

  void test_loss_scale_doubles_after_2000_steps() {
    SmallModel model(1);
    Optimizer optimizer(model.parameters, get_device(), true);
    for (int step = 0; step < 1999; ++step) model.run_step(optimizer, at::zeros({1}));
    QCOMPARE(get_scaler_state(optimizer)["scale"].get<double>(), 65536.0);
    model.run_step(optimizer, at::zeros({1}));
    QCOMPARE(get_scaler_state(optimizer)["scale"].get<double>(), 131072.0);
  }
};

QTEST_GUILESS_MAIN(FusedKernelsTest)
#include "fused_kernels_test.moc"
