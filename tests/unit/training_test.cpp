// Tests the losses and the convolution against reference implementations.
#include <ATen/ATen.h>

#include "datasets/planning/planner.h"
#include "datasets/sampling/patch_sampler.h"
#include "nn/layers.h"
#include "nn/winograd/winograd.h"
#include "support/qt.h"
#include "training/train_step.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

constexpr int kSampleCount = 2;
constexpr int kVoxelCount = 4 * 6 * 8;
constexpr Shape kPatchShape{16, 16, 16};

/// Returns the element at (sample_index, channel, voxel_index).
using TensorAccessor = std::function<double(int, int, int)>;

Json make_dataset_json(const std::string& labels_json = R"({"background": 0, "a": 1, "b": 2})") {
  return {{"channel_names", {{"0", "MRI"}}}, {"labels", Json::parse(labels_json)}, {"regions_class_order", {1, 2}}};
}

Plans make_test_plans(const std::string& planner_name, const Index3& shape, int case_count = 1,
                      const Vector& spacing = {1, 1, 1}, const Json& dataset_json = make_dataset_json()) {
  const Json fingerprint{{"spacings", std::vector(case_count, spacing)},
                         {"shapes_after_crop", std::vector(case_count, shape)},
                         {"median_relative_size_after_cropping", 1},
                         {"foreground_intensity_properties_per_channel", Json::object()}};
  return Plans::from_json(make_plans(planner_name, "Dataset001_Test", dataset_json, fingerprint, "SimpleITKIO"));
}

Tensor make_random_logits(int channel_count = 3) {
  return at::randn({kSampleCount, channel_count, 4, 6, 8}).requires_grad_();
}

TensorAccessor make_accessor(const Tensor& tensor) {
  return [values = to_host_vector(tensor), channel_count = tensor.size(1), voxel_count = tensor[0][0].numel()](
             int sample_index, int channel, int voxel_index) {
    return values[(sample_index * channel_count + channel) * voxel_count + voxel_index];
  };
}

TensorAccessor make_softmax_accessor(const Tensor& tensor) {
  return [logits = make_accessor(tensor)](int sample_index, int channel, int voxel_index) {
    return std::exp(logits(sample_index, channel, voxel_index)) /
           (std::exp(logits(sample_index, 0, voxel_index)) + std::exp(logits(sample_index, 1, voxel_index)) +
            std::exp(logits(sample_index, 2, voxel_index)));
  };
}

double compute_reference_dice_loss(const TensorAccessor& prediction, const TensorAccessor& target,
                                   const TensorAccessor& mask, int first_channel, int channel_count, bool batch_dice,
                                   int voxel_count = kVoxelCount) {
  double dice_sum = 0;
  for (int channel = first_channel; channel < channel_count; ++channel) {
    double intersection = 0;
    double denominator = 0;
    for (int sample_index = 0; sample_index < kSampleCount; ++sample_index) {
      if (!batch_dice) intersection = denominator = 0;
      for (int voxel_index = 0; voxel_index < voxel_count; ++voxel_index) {
        intersection += mask(sample_index, 0, voxel_index) * prediction(sample_index, channel, voxel_index) *
                        target(sample_index, channel, voxel_index);
        denominator += mask(sample_index, 0, voxel_index) *
                       (prediction(sample_index, channel, voxel_index) + target(sample_index, channel, voxel_index));
      }
      if (!batch_dice || sample_index == kSampleCount - 1) dice_sum += (2 * intersection + 1e-5) / (denominator + 1e-5);
    }
  }
  return -dice_sum / (channel_count - first_channel) / (batch_dice ? 1 : kSampleCount);
}

double get_unit_weight(int /*sample_index*/, int /*channel*/, int /*voxel_index*/) { return 1; }

Losses make_losses(const Json& dataset_json = make_dataset_json(), bool batch_dice = false) {
  return {LabelScheme::from_json(dataset_json), batch_dice, kSampleCount, {}, Device()};
}

/// Queries the CPU itself, so that AUGSCOPE_ISA or a bug in get_instruction_set() cannot cause a skip.
bool has_avx2() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

Tensor apply_winograd_directly(const Tensor& input, const Tensor& weight) {
  const auto get_size = [](const Tensor& tensor, int axis) { return static_cast<int>(tensor.size(axis)); };
  const Shape shape{get_size(input, 2), get_size(input, 3), get_size(input, 4)};
  const Tensor output =
      at::empty({input.size(0), weight.size(0), shape.d, shape.h, shape.w}, at::kFloat, kChannelsLast);
  WinogradConvolution{get_size(input, 0), shape, get_size(input, 1), get_size(weight, 0), Device().get_thread_count()}
      .forward(input.contiguous(kChannelsLast).data_ptr<float>(), weight.contiguous(kChannelsLast).data_ptr<float>(),
               output.data_ptr<float>());
  return output;
}

Tensor get_consistency_loss(const TrainStep::ForwardOutputs& outputs) {
  return std::ranges::find(outputs.loss_terms, "consistency", &TrainStep::ComputedLossTerm::name)->value;
}

/// A small network with two supervised heads, and a pipeline that always applies an affine transform, an intensity
/// inversion and an occlusion.
struct TrainStepFixture {
  explicit TrainStepFixture(const Json& consistency_config)
      : pipeline(make_config({{"GPU",
                               {{"RandomAffineGPU", {{"p", 1}}},
                                {"RandomInverseGPU", {{"p", 1}}},
                                {"RandomCropTransformGPU", {{"p", 1}, {"crop", {0.5, 0.8}}}}}},
                              {"loss", {{"consistency", consistency_config}}}})),
        train_step(make_small_plans(), LabelScheme::from_json(make_dataset_json()), pipeline,
                   {kSampleCount, Device()}) {
    train_step.get_parameters().initialize(1);
  }

  static Plans make_small_plans() {
    Plans plans = make_test_plans("nnUNetPlans", {32, 32, 32});
    for (Architecture::Level& level : plans.architecture.levels) level.feature_count = 4;
    return plans;
  }

  Pipeline pipeline;
  TrainStep train_step;
  Batch batch = Batch::from_samples(
      Device(), {make_phantom_sample(Device(), kPatchShape), make_phantom_sample(Device(), kPatchShape, 1, 1)});
};

}  // namespace

#define COMPARE_NEAR(actual, expected) QCOMPARE_LT(std::abs((actual) - (expected)), 2e-6)

class TrainingTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void init() { at::manual_seed(0); }

  void test_plan_and_network_sizes_match_nnunet() {
    const Json binary_dataset_json = make_dataset_json(R"({"background": 0, "a": 1})");
    QVERIFY(make_test_plans("nnUNetPlans", {120, 512, 512}, 100, {3, 0.78, 0.78}, binary_dataset_json).patch_size ==
            Shape({48, 224, 192}));
    QVERIFY(make_test_plans("nnUNetResEncUNetMPlans", {120, 512, 512}, 100, {3, 0.78, 0.78}, binary_dataset_json)
                .patch_size == Shape({48, 192, 192}));
    for (const auto& [planner_name, expected_batch_size, expected_key_count, expected_tensor_count,
                      expected_parameter_count] :
         {std::tuple{"nnUNetPlans", 9, 188, 68, 5'603'177}, {"nnUNetResEncUNetMPlans", 58, 536, 149, 25'895'593}}) {
      const Plans plans = make_test_plans(planner_name, {36, 50, 35}, 260);
      QCOMPARE(plans.batch_size, expected_batch_size);
      const Network network(plans, 3, Device(), at::kFloat);
      std::int64_t key_count = 0;
      std::int64_t parameter_count = 0;
      for (const ParameterStore::ParameterEntry& entry : network.get_parameters().get_entries()) {
        key_count += std::ssize(entry.state_dict_keys);
        parameter_count += entry.value.numel();
      }
      QCOMPARE(key_count, expected_key_count);
      QCOMPARE(std::ssize(network.get_parameters().get_entries()), expected_tensor_count);
      QCOMPARE(parameter_count, expected_parameter_count);
    }
  }

  void test_initial_weights_depend_on_seed_and_fold() {
    const auto make_weights = [](std::uint64_t seed, std::string_view fold_name) {
      Network network(TrainStepFixture::make_small_plans(), 3, Device(), at::kFloat);
      network.get_parameters().initialize(seed, fold_name);
      return network.get_parameters().get_flat_tensor();
    };
    const std::vector<Tensor> weights{make_weights(0, "0"),   make_weights(0, "1"), make_weights(0, "2"),
                                      make_weights(0, "all"), make_weights(1, "0"), make_weights(1, "1")};
    QVERIFY(weights[1].equal(make_weights(0, "1")));
    for (std::size_t i = 0; i < weights.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) QVERIFY(!weights[i].equal(weights[j]));
    }
  }

  void test_visibility_mask_prefers_voxel_mask_to_its_bounding_box() {
    const Box box{{0, 0, 1}, {1, 1, 3}};
    const Batch batch{.size = 3,
                      .shape = {1, 1, 4},
                      .kept = {box, box, std::nullopt},
                      .kept_masks = {Device().upload<Label>({0, 1, 0, 1}), nullptr, nullptr}};
    QCOMPARE(to_host_vector(make_visibility_mask(batch, Device())),
             std::vector<double>({0, 1, 0, 1, 0, 1, 1, 1, 1, 1, 1, 1}));
  }

  void test_training_patch_includes_rotation_margin() {
    const LabelScheme label_scheme = LabelScheme::from_json(make_dataset_json());
    const CaseInMemory in_memory_case({{.grid = {{1, 1, 1}}, .voxels = Device().upload<float>({1})}, {}}, label_scheme);
    QVERIFY(PatchSampler(make_test_plans("nnUNetPlans", {36, 50, 35}), label_scheme, 2)
                .sample_patch(in_memory_case, {})
                .shape == Shape({73, 80, 64}));
    QVERIFY(PatchSampler(make_test_plans("nnUNetPlans", {128, 128, 128}), label_scheme, 2)
                .sample_patch(in_memory_case, {})
                .shape == Shape({205, 205, 205}));
  }

  void test_winograd_convolution_runs_and_matches_libtorch() {
    if (!has_avx2()) QSKIP("Winograd's convolution requires a CPU with AVX2 and FMA");
    for (const auto& [sample_count, input_channel_count, output_channel_count] : {std::tuple{1, 32, 64}, {3, 96, 32}}) {
      const Tensor input = at::randn({sample_count, input_channel_count, 9, 14, 19}).requires_grad_();
      const Tensor weight = at::randn({output_channel_count, input_channel_count, 3, 3, 3}).requires_grad_();
      const Tensor output_gradient = at::randn({sample_count, output_channel_count, 9, 14, 19});
      const auto run_backward = [&](const Tensor& output) {
        (output * output_gradient).sum().backward();
        return std::array{output, std::exchange(input.mutable_grad(), {}), std::exchange(weight.mutable_grad(), {})};
      };
      const auto actual = run_backward(apply_conv3d(Device(), input, weight, {1, 1, 1}));
      // Winograd's algorithm rounds differently than a direct convolution, so equal bits show that it ran.
      QVERIFY2(actual[0].equal(apply_winograd_directly(input, weight)),
               "apply_conv3d did not select Winograd's algorithm");
      const auto expected = run_backward(at::conv3d(input.to(at::kDouble), weight.to(at::kDouble), {}, 1, 1));
      for (int i = 0; i < 3; ++i)
        QCOMPARE_LT(((actual[i] - expected[i]).abs().max() / expected[i].abs().max()).item<double>(), 2e-5);
    }
  }

  void test_supervised_loss_sums_dice_and_cross_entropy_over_heads() {
    const std::vector<Tensor> head_logits{make_random_logits(), at::randn({kSampleCount, 3, 4, 3, 4})};
    const Tensor labels = at::randint(-2, 3, {kSampleCount, 1, 4, 6, 8}, at::kShort);
    for (const bool has_ignore_label : {false, true}) {
      double expected = 0;
      for (const int head_index : {0, 1}) {
        const auto get_label = [&, label_accessor = make_accessor(labels)](int sample_index, int voxel_index) {
          return label_accessor(
              sample_index, 0,
              head_index == 0 ? voxel_index
                              : voxel_index / 12 * 48 + (voxel_index / 4 % 3 * 2 + 1) * 8 + voxel_index % 4 * 2 + 1);
        };
        const TensorAccessor target = [&](int sample_index, int channel, int voxel_index) {
          return std::max(get_label(sample_index, voxel_index), 0.0) == channel;
        };
        const TensorAccessor mask = [&](int sample_index, int /*channel*/, int voxel_index) {
          return !has_ignore_label || get_label(sample_index, voxel_index) != kIgnoreLabel;
        };
        const TensorAccessor prediction = make_softmax_accessor(head_logits[head_index]);
        const int voxel_count = kVoxelCount / (head_index == 0 ? 1 : 4);
        double cross_entropy = 0;
        double valid_count = 0;
        for (int i = 0; i < kSampleCount * voxel_count; ++i) {
          cross_entropy -=
              mask(i / voxel_count, 0, i % voxel_count) *
              std::log(prediction(i / voxel_count,
                                  static_cast<int>(std::max(get_label(i / voxel_count, i % voxel_count), 0.0)),
                                  i % voxel_count));
          valid_count += mask(i / voxel_count, 0, i % voxel_count);
        }
        expected += (2 - head_index) / 3.0 *
                    (cross_entropy / valid_count +
                     compute_reference_dice_loss(prediction, target, mask, 1, 3, false, voxel_count));
      }
      const Losses losses =
          make_losses(has_ignore_label ? make_dataset_json(R"({"background": 0, "a": 1, "b": 2, "ignore": 3})")
                                       : make_dataset_json());
      COMPARE_NEAR(losses.compute_supervised_loss(head_logits, labels).item<double>(), expected);
    }
  }

  void test_region_loss_uses_sigmoid_and_masks_ignore_label() {
    const Tensor head_logits = make_random_logits(2);
    const Tensor labels = at::randint(-2, 3, {kSampleCount, 1, 4, 6, 8}, at::kShort);
    const TensorAccessor label_accessor = make_accessor(labels);
    const TensorAccessor prediction = [logits = make_accessor(head_logits)](int sample_index, int channel,
                                                                            int voxel_index) {
      return 1 / (1 + std::exp(-logits(sample_index, channel, voxel_index)));
    };
    const TensorAccessor target = [&](int sample_index, int channel, int voxel_index) {
      return label_accessor(sample_index, 0, voxel_index) > channel;
    };
    for (const bool has_ignore_label : {false, true}) {
      const TensorAccessor mask = [&](int sample_index, int /*channel*/, int voxel_index) {
        return !has_ignore_label || label_accessor(sample_index, 0, voxel_index) != kIgnoreLabel;
      };
      double cross_entropy = 0;
      double valid_count = 0;
      for (int i = 0; i < kSampleCount * 2 * kVoxelCount; ++i) {
        const auto get_value = [i](const TensorAccessor& accessor) {
          return accessor(i / kVoxelCount / 2, i / kVoxelCount % 2, i % kVoxelCount);
        };
        cross_entropy -=
            get_value(mask) * std::log(get_value(target) == 1 ? get_value(prediction) : 1 - get_value(prediction));
        valid_count += get_value(mask);
      }
      const Losses losses = make_losses(make_dataset_json(std::string(R"({"background": 0, "all": [1, 2], "b": 2)") +
                                                          (has_ignore_label ? R"(, "ignore": 3})" : "}")),
                                        true);
      COMPARE_NEAR(losses.compute_supervised_loss({head_logits}, labels).item<double>(),
                   cross_entropy / valid_count + compute_reference_dice_loss(prediction, target, mask, 0, 2, true));
    }
  }

  void test_consistency_loss_is_negative_soft_dice_of_predictions() {
    const Tensor augmented_logits = make_random_logits();
    const Tensor reference_logits = make_random_logits();
    const Tensor visibility_mask = at::randint(2, {kSampleCount, 1, 4, 6, 8}, at::kFloat);
    for (const bool batch_dice : {false, true}) {
      const Losses losses = make_losses(make_dataset_json(), batch_dice);
      COMPARE_NEAR(
          losses.compute_consistency_loss(augmented_logits, reference_logits, {}).item<double>(),
          compute_reference_dice_loss(make_softmax_accessor(augmented_logits), make_softmax_accessor(reference_logits),
                                      get_unit_weight, 1, 3, batch_dice));
      COMPARE_NEAR(
          losses.compute_consistency_loss(augmented_logits, reference_logits, visibility_mask).item<double>(),
          compute_reference_dice_loss(make_softmax_accessor(augmented_logits), make_softmax_accessor(reference_logits),
                                      make_accessor(visibility_mask), 1, 3, batch_dice));
    }
  }

  void test_consistency_loss_excludes_occluded_voxels() {
    const Losses losses = make_losses();
    const Tensor augmented_logits = make_random_logits();
    const Tensor reference_logits = make_random_logits();
    const auto compute_loss_and_gradient = [&](const Tensor& input_logits, const Tensor& mask) {
      const Tensor leaf_logits = input_logits.detach().requires_grad_();
      const Tensor loss = losses.compute_consistency_loss(leaf_logits, reference_logits, mask);
      loss.backward();
      return std::pair(loss.item<float>(), leaf_logits.grad());
    };
    const Tensor visibility_mask = at::ones({kSampleCount, 1, 4, 6, 8});
    QCOMPARE(compute_loss_and_gradient(augmented_logits, visibility_mask).first,
             compute_loss_and_gradient(augmented_logits, {}).first);
    QVERIFY(at::equal(compute_loss_and_gradient(augmented_logits, visibility_mask).second,
                      compute_loss_and_gradient(augmented_logits, {}).second));
    visibility_mask.narrow(3, 0, 2).zero_();
    QCOMPARE(compute_loss_and_gradient(augmented_logits + (1 - visibility_mask) * make_random_logits(), visibility_mask)
                 .first,
             compute_loss_and_gradient(augmented_logits, visibility_mask).first);
    QCOMPARE((compute_loss_and_gradient(augmented_logits, visibility_mask).second != 0).sum().item<int>(),
             3 * visibility_mask.sum().item<int>());
  }

  void test_consistency_loss_is_minimal_at_reference_argmax() {
    const Losses losses = make_losses();
    const Tensor one_hot_labels =
        at::one_hot(at::randint(3, {kSampleCount, 4, 6, 8}, at::kLong), 3).permute({0, 4, 1, 2, 3}).to(at::kFloat);
    const Tensor reference_logits = 3 * one_hot_labels + 0.2 * make_random_logits().detach();
    const Tensor optimized_logits = at::zeros_like(reference_logits).requires_grad_();
    for (int step = 0; step < 300; ++step) {
      losses.compute_consistency_loss(optimized_logits, reference_logits, {}).backward();
      optimized_logits.detach().sub_(optimized_logits.grad().sign(), 0.05);
      optimized_logits.mutable_grad().zero_();
    }
    QCOMPARE_LT((optimized_logits.softmax(1) - one_hot_labels).abs().max().item<double>(), 0.01);
    QCOMPARE_LT(losses.compute_consistency_loss(optimized_logits, reference_logits, {}).item<double>(),
                losses.compute_consistency_loss(reference_logits, reference_logits, {}).item<double>() - 0.02);
  }

  void test_total_loss_is_weighted_sum_of_enabled_terms() {
    for (const bool is_enabled : {false, true}) {
      const TrainStepFixture fixture({{"enabled", is_enabled}, {"weight", 0.25}});
      const TrainStep::ForwardOutputs outputs = fixture.train_step.forward(fixture.batch, {});
      QCOMPARE(std::ssize(outputs.loss_terms), is_enabled ? 2 : 1);
      double expected = 0;
      for (const TrainStep::ComputedLossTerm& term : outputs.loss_terms)
        expected += term.weight * term.value.item<double>();
      COMPARE_NEAR(outputs.total_loss.item<double>(), expected);
    }
  }

  void test_history_stores_disabled_term_as_zero_sum_and_null_mean() {
    const std::string sums_text =
        R"({"finite":2,"faults":0,"loss":3.0,"supervised":3.0,"consistency":0.0,"seconds":1.0,"waiting":0.0})";
    TrainingHistory history = TrainingHistory::from_json(
        {{"step", 2}, {"sums", Json::parse(sums_text)}, {"faults", 0}, {"epochs", Json::array()}});
    QCOMPARE(dump_json(history.to_json()["sums"]), sums_text);
    history.finish_epoch({}, {kSupervisedTermName});
    const std::string history_text = dump_json(history.to_json());
    QVERIFY(history_text.find(R"("train_loss":1.5,"supervised":1.5,"consistency":null,"val_loss")") !=
            std::string::npos);
    QVERIFY(history_text.find(R"("loss":0.0,"supervised":0.0,"consistency":0.0,"seconds")") != std::string::npos);
    QCOMPARE(dump_json(TrainingHistory::from_json(Json::parse(history_text)).to_json()), history_text);
  }

  void test_consistency_gradient_reaches_only_finest_head_and_attached_branches() {
    for (const bool detach_reference : {true, false}) {
      const TrainStepFixture fixture({{"enabled", true}, {"detach_reference", detach_reference}});
      const TrainStep::ForwardOutputs outputs = fixture.train_step.forward(fixture.batch, {});
      QCOMPARE(outputs.reference_logits.requires_grad(), !detach_reference);
      for (const Tensor& output : {outputs.head_logits[0], outputs.head_logits[1],
                                   detach_reference ? outputs.head_logits[0] : outputs.reference_logits})
        output.retain_grad();
      get_consistency_loss(outputs).backward();
      QCOMPARE_GT(outputs.head_logits[0].grad().abs().sum().item<double>(), 0.0);
      QVERIFY(!outputs.head_logits[1].grad().defined());
      QVERIFY(detach_reference || outputs.reference_logits.grad().abs().sum().item<double>() > 0);
    }
  }

  void test_reference_matches_shared_stage_and_mask_matches_sampled_box() {
    for (const bool mask_occluded : {true, false}) {
      const TrainStepFixture fixture({{"enabled", true}, {"mask_occluded", mask_occluded}});
      const TrainStep::ForwardOutputs outputs = fixture.train_step.forward(fixture.batch, {3, 4});
      const Trace trace = fixture.pipeline.sample_trace({3, 4, 1}, kPatchShape, 1);
      Sample sample = fixture.batch.get_sample(1);
      trace.apply(trace.gpu_begin_index, trace.shared_end_index, Device(), sample);
      QVERIFY(std::equal(sample.channels[0].data(), sample.channels[0].data() + kPatchShape.size(),
                         outputs.reference_image[1].data_ptr<float>()));
      trace.apply(trace.shared_end_index, trace.steps.size(), Device(), sample);
      QVERIFY(std::equal(sample.channels[0].data(), sample.channels[0].data() + kPatchShape.size(),
                         outputs.image[1].data_ptr<float>()));
      outputs.head_logits[0].retain_grad();
      get_consistency_loss(outputs).backward();
      const auto [start, size] = *sample.visible_box;
      QCOMPARE_LT(size[0] * size[1] * size[2], kPatchShape.get_voxel_count());
      QCOMPARE((outputs.head_logits[0].grad()[1] != 0).any(0).sum().item<int>(),
               mask_occluded ? size[0] * size[1] * size[2] : kPatchShape.get_voxel_count());
    }
  }
};

QTEST_GUILESS_MAIN(TrainingTest)
#include "training_test.moc"
