// Tests transform probabilities, buckets, shuffling, overrides, and the split between the shared geometric stage and
// the remaining GPU transforms.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/text.h"
#include "pipeline/presets.h"
#include "support/qt.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

constexpr Shape kShape{18, 22, 27};

Pipeline parse_pipeline(const char* config_text) { return Pipeline(make_config(Json::parse(config_text))); }

Json sample_trace_json(const Pipeline& pipeline, int step, int sample_index = 0, int channel_count = 1) {
  return pipeline.sample_trace({5, static_cast<std::uint64_t>(step), sample_index}, kShape, channel_count).to_json();
}

/// Returns the names of the applied transforms in execution order, separated by spaces.
std::string join_applied_names(const Json& trace) {
  std::vector<std::string> names;
  for (const Json& entry : trace["transforms"]) {
    if (entry["fired"] == true) names.push_back(entry["name"]);
  }
  return join(names, " ");
}

std::map<std::string, int> count_applied_sequences(const Pipeline& pipeline, int trial_count) {
  std::map<std::string, int> sequence_counts;
  for (int step = 0; step < trial_count; ++step)
    ++sequence_counts[join_applied_names(sample_trace_json(pipeline, step))];
  return sequence_counts;
}

/// Returns whether `observed_count` is within 3.5 standard deviations of the mean of Binomial(`trial_count`,
/// `probability`).
bool is_within_binomial_tolerance(int observed_count, int trial_count, double probability) {
  return std::abs(observed_count - trial_count * probability) <=
         3.5 * std::sqrt(trial_count * probability * (1 - probability));
}

/// Counts the batches, out of 40 batches of 6 samples, in which `projection` of the trace differs between samples.
template <class Projection>
int count_nonuniform_batches(const Pipeline& pipeline, Projection projection) {
  int nonuniform_count = 0;
  for (int step = 0; step < 40; ++step) {
    std::set<Json> distinct_values;
    for (int sample_index = 0; sample_index < 6; ++sample_index)
      distinct_values.insert(Json(projection(sample_trace_json(pipeline, step, sample_index))));
    nonuniform_count += distinct_values.size() > 1 ? 1 : 0;
  }
  return nonuniform_count;
}

}  // namespace

class PipelineTest : public QObject {
  Q_OBJECT

  static void verify_split_matches_full_run(Json config) {
    const Device device("cpu", 2);
    const Batch input =
        Batch::from_samples(device, {make_phantom_sample(device, kShape), make_phantom_sample(device, kShape, 1, 1)});
    for (const char* mode : {"sequential", "random_order", "random_order_ta"}) {
      config["pipeline"]["mode"] = mode;
      if (mode != std::string("sequential")) config["pipeline"].erase("shuffle");
      const Pipeline pipeline(make_config(config));
      for (std::uint64_t step = 0; step < 12; ++step) {
        const Batch full_output = run_batch(pipeline, device, input, {1, step});
        const Batch shared_output = run_batch(pipeline, device, input, {1, step}, {.include_gpu_remainder = false});
        const Batch split_output =
            run_batch(pipeline, device, shared_output, {1, step}, {.include_shared_geometry = false});
        for (const int sample_index : {0, 1})
          QVERIFY(HostVoxels::download(device, split_output.get_sample(sample_index)) ==
                  HostVoxels::download(device, full_output.get_sample(sample_index)));
      }
    }
  }

 private Q_SLOTS:
  void test_normalization_selection_rate_is_p_over_n() {
    const char* config_text = R"({"GPU": {"ZscoreNormalizationGPU": {"p": 1}, "MinMaxNormalizationGPU": {"p": 0.25},
      "PercentileNormalizationGPU": {"p": 1}, "RobustZscoreNormalizationGPU": {"p": 0.5},
      "MaxScaleNormalizationGPU": {"p": 0}, "MeanScaleNormalizationGPU": {"p": 0.75}}})";
    for (const auto& [trial_count, norm_probability] : {std::pair{400, 1.0}, {12000, 0.6}}) {
      Json config = Json::parse(config_text);
      config["pipeline"]["random_choose"]["norm_probability"] = norm_probability;
      std::map<std::string, int> sequence_counts = count_applied_sequences(Pipeline(make_config(config)), trial_count);
      for (const auto& [transform_name, block] : config["GPU"].items())
        QVERIFY2(is_within_binomial_tolerance(sequence_counts[transform_name], trial_count,
                                              norm_probability * block["p"].get<double>() / 6),
                 transform_name.c_str());
      QVERIFY(is_within_binomial_tolerance(sequence_counts[""], trial_count, 1 - norm_probability * 3.5 / 6));
      QCOMPARE(sequence_counts.size(), 7);
    }
  }

  void test_single_normalization_keeps_order_and_ignores_norm_probability() {
    const Pipeline pipeline = parse_pipeline(R"({"GPU": {"MinMaxNormalizationGPU": {}, "RandomGammaGPU": {}},
      "pipeline": {"order": "config", "random_choose": {"norm_probability": 0}}})");
    QCOMPARE(count_applied_sequences(pipeline, 20)["MinMaxNormalizationGPU RandomGammaGPU"], 20);
  }

  void test_transform_selection_follows_pipeline_same_on_batch() {
    for (const char* gpu_section_text : {R"({"RandomGammaGPU": {"p": 0.5, "same_on_batch": false}})",
                                         R"({"MinMaxNormalizationGPU": {}, "MaxScaleNormalizationGPU": {}})"}) {
      Json config{{"GPU", Json::parse(gpu_section_text)}};
      QCOMPARE(count_nonuniform_batches(Pipeline(make_config(config)), join_applied_names), 0);
      config["pipeline"]["same_on_batch"] = false;
      QCOMPARE_GT(count_nonuniform_batches(Pipeline(make_config(config)), join_applied_names), 33);
    }
    QCOMPARE_GT(
        count_nonuniform_batches(parse_pipeline(R"({"GPU": {"RandomFOVExtensionGPU": {}}})"), join_applied_names), 33);
  }

  void test_p_batch_is_sampled_once_per_batch() {
    const Pipeline pipeline =
        parse_pipeline(R"({"GPU": {"RandomGammaGPU": {"p_batch": 0.3}}, "pipeline": {"same_on_batch": false}})");
    QCOMPARE(count_nonuniform_batches(pipeline, join_applied_names), 0);
    QVERIFY(is_within_binomial_tolerance(count_applied_sequences(pipeline, 1000)["RandomGammaGPU"], 1000, 0.3));
  }

  void test_same_on_batch_shares_kernels_but_not_mix_weights() {
    for (const char* transform_name : {"RandomGaussianBlurGPU", "RandomUnsharpMaskGPU", "RandomRandConvGPU"}) {
      for (const bool same_on_batch : {true, false}) {
        const Pipeline pipeline(make_config(
            {{"GPU", {{transform_name, {{"mix_prob", 1}}}}}, {"pipeline", {{"same_on_batch", same_on_batch}}}}));
        const auto get_channel_params = [](const Json& trace) {
          return trace["transforms"][0]["params"]["channels"][0];
        };
        const auto get_kernel_params = [&](const Json& trace) {
          return get_channel_params(trace).value("sigma", get_channel_params(trace).value("weights", Json()));
        };
        QCOMPARE(count_nonuniform_batches(pipeline, get_kernel_params), same_on_batch ? 0 : 40);
        QCOMPARE(
            count_nonuniform_batches(pipeline, [&](const Json& trace) { return get_channel_params(trace)["mix"]; }),
            40);
      }
    }
  }

  void test_bucket_samples_each_p_once_and_shuffles_uniformly() {
    auto sequence_counts = count_applied_sequences(
        parse_pipeline(R"({"GPU": {"RandomSinGPU": {"p": 0.5}, "RandomExpGPU": {"p": 1}, "RandomSqrtGPU": {"p": 0}},
      "pipeline": {"mode": "random_order", "random_choose": {"ta_probability": 0.8}}})"),
        4000);
    QCOMPARE(sequence_counts.size(), 4);
    QVERIFY(is_within_binomial_tolerance(sequence_counts[""], 4000, 0.2));
    QVERIFY(is_within_binomial_tolerance(sequence_counts["RandomExpGPU"], 4000, 0.4));
    QVERIFY(is_within_binomial_tolerance(sequence_counts["RandomSinGPU RandomExpGPU"], 4000, 0.2));
    QVERIFY(is_within_binomial_tolerance(sequence_counts["RandomExpGPU RandomSinGPU"], 4000, 0.2));
  }

  void test_random_order_ta_does_not_shuffle() {
    const Pipeline pipeline = parse_pipeline(R"({"GPU": {"RandomExpGPU": {}, "RandomGammaGPU": {}, "RandomSinGPU": {}},
      "pipeline": {"mode": "random_order_ta"}})");
    QCOMPARE(count_applied_sequences(pipeline, 30)["RandomSinGPU RandomExpGPU RandomGammaGPU"], 30);
  }

  void test_shuffle_permutes_within_each_group() {
    const Pipeline pipeline =
        parse_pipeline(R"({"GPU": {"RandomInverseGPU": {}, "RandomGammaGPU": {}, "RandomSinGPU": {},
      "RandomLowResTransformGPU": {}, "RandomAcqTransformGPU": {}}, "pipeline": {"shuffle": ["TA", "GE"], "same_on_batch": false}})");
    std::map<std::string, int> sequence_counts = count_applied_sequences(pipeline, 800);
    for (const auto& [first_name, third_name] : {std::pair{"Inverse", "Sin"}, {"Sin", "Inverse"}}) {
      for (const auto& [second_name, last_name] : {std::pair{"Gamma", "AcqTransform"}, {"AcqTransform", "Gamma"}}) {
        const std::string expected_sequence =
            fmt::format("Random{}GPU Random{}GPU Random{}GPU RandomLowResTransformGPU Random{}GPU", first_name,
                        second_name, third_name, last_name);
        QVERIFY2(is_within_binomial_tolerance(sequence_counts[expected_sequence], 800, 0.25),
                 expected_sequence.c_str());
      }
    }
    QCOMPARE(count_nonuniform_batches(pipeline, join_applied_names), 0);
  }

  void test_override_does_not_affect_other_transforms() {
    for (const std::string& preset_name : list_preset_names()) {
      const auto config = load_config(ConfigText::find(preset_name));
      for (const ConfiguredTransform& transform : config->transforms) {
        for (const Override override_mode : {Override::Skip, Override::Force}) {
          for (int step = 0; step < 5; ++step) {
            const Json baseline_steps = sample_trace_json(Pipeline(config), step)["transforms"];
            const Json overridden_steps =
                sample_trace_json(Pipeline(config, {{transform.descriptor->name, override_mode}}), step)["transforms"];
            for (std::size_t i = 0; i < baseline_steps.size(); ++i) {
              if (baseline_steps[i]["name"] == transform.descriptor->name) {
                QVERIFY(overridden_steps[i]["fired"] == (override_mode == Override::Force));
              } else if (override_mode == Override::Force && transform.is_normalization_scheme() &&
                         baseline_steps[i]["group"] == "NORM") {
                QVERIFY(overridden_steps[i]["fired"] == false);
              } else {
                QCOMPARE(overridden_steps[i].dump(), baseline_steps[i].dump());
              }
            }
          }
        }
      }
    }
  }

  void test_mix_and_region_options_do_not_affect_sampled_weights() {
    const auto sample_weights = [](const char* config_text) {
      return sample_trace_json(parse_pipeline(config_text), 0)["transforms"][0]["params"]["channels"][0]["weights"]
          .dump();
    };
    QCOMPARE(sample_weights(R"({"GPU": {"RandomRandConvGPU": {}}})"),
             sample_weights(R"({"GPU": {"RandomRandConvGPU": {"mix_prob": 1, "in_seg": 1, "seg_unit": "label"}}})"));
  }

  void test_shared_stage_excludes_crop() {
    const Device device;
    const Batch input = Batch::from_samples(device, {make_phantom_sample(device, kShape)});
    for (const char* mode : {"sequential", "random_order", "random_order_ta"}) {
      const Pipeline pipeline(
          make_config({{"GPU", {{"RandomCropTransformGPU", {{"crop", {0.5, 0.5}}}}}}, {"pipeline", {{"mode", mode}}}}));
      QVERIFY(HostVoxels::download(
                  device, run_batch(pipeline, device, input, {}, {.include_gpu_remainder = false}).get_sample(0)) ==
              HostVoxels::download(device, input.get_sample(0)));
      QVERIFY(HostVoxels::download(device, run_batch(pipeline, device, input, {}).get_sample(0)) !=
              HostVoxels::download(device, input.get_sample(0)));
    }
  }

  void test_split_run_is_bit_identical_for_presets() {
    for (const auto& [name, config_text] : get_presets()) verify_split_matches_full_run(Json::parse(config_text));
  }

  void test_split_run_is_bit_identical_for_smauglab_configs() {
    REQUIRE_DATA(directory, "smauglab-configs");
    for (const auto& entry : std::filesystem::directory_iterator(directory)) {
      if (entry.path().extension() == ".json")
        verify_split_matches_full_run(Json::parse(ConfigText::find(entry.path()).text));
    }
  }
};

QTEST_APPLESS_MAIN(PipelineTest)
#include "pipeline_test.moc"
