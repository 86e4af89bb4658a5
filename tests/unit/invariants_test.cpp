// Tests invariants that hold for every registered transform.
#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "base/error.h"
#include "support/qt.h"

using namespace augscope;
using namespace augscope::testing;

class InvariantsTest : public QObject {
  Q_OBJECT

  static constexpr Shape kShape{24, 35, 41};
  const Device device_{"cpu", 1};
  const std::vector<TransformCase> cases_ = list_test_cases();

  [[nodiscard]] const TransformCase& get_current_case() const {
    QFETCH_GLOBAL(int, index);
    return cases_.at(index);
  }

  [[nodiscard]] HostVoxels run_transform(const Sample& input, std::uint64_t seed = 0) const {
    return HostVoxels::download(device_,
                                run_sample(Pipeline(make_config(get_current_case().config)), device_, input, {seed}));
  }

  [[nodiscard]] Json make_config_with_parameter(const std::string& key, const Json& value) const {
    Json config = get_current_case().config;
    config.front().front()[key] = value;
    return config;
  }

  [[nodiscard]] bool can_modify_labels() const {
    const TransformDescriptor& descriptor = *get_current_case().descriptor;
    return descriptor.group == Group::Geo || descriptor.group == Group::Occ || descriptor.name == "ShapeTransform";
  }

  void verify_invariants(const Sample& input) const {
    const HostVoxels input_voxels = HostVoxels::download(device_, input);
    std::set<Label> allowed_labels(input_voxels.labels.begin(), input_voxels.labels.end());
    allowed_labels.insert(0);
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      const HostVoxels output_voxels = run_transform(input, seed);
      QCOMPARE(output_voxels.image.size(), input_voxels.image.size());
      QVERIFY(std::ranges::all_of(output_voxels.image, [](float value) { return std::abs(value) < 1e6; }));
      QVERIFY(std::ranges::all_of(output_voxels.labels, [&](Label label) { return allowed_labels.contains(label); }));
      QVERIFY(can_modify_labels() || output_voxels.labels == input_voxels.labels);
      QVERIFY2(HostVoxels::download(device_, input) == input_voxels, "the transform modified its input buffers");
    }
  }

  /// Returns the InputError message of sampling a trace of `config` for `channel_count` channels, or an empty string.
  [[nodiscard]] static std::string find_channel_error(const Config& config, int channel_count) {
    const Pipeline pipeline(std::make_shared<const Config>(config));
    try {
      std::ignore = pipeline.sample_trace({}, kShape, channel_count);
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  }

 private Q_SLOTS:
  void initTestCase_data() {
    QTest::addColumn<int>("index");
    for (int case_index = 0; case_index < std::ssize(cases_); ++case_index)
      QTest::newRow(cases_[case_index].title.c_str()) << case_index;
  }

  void test_transform_changes_image() {
    const Sample input = make_phantom_sample(device_, kShape, 1, 1);
    QVERIFY(run_transform(input, 0).image != HostVoxels::download(device_, input).image ||
            run_transform(input, 1).image != HostVoxels::download(device_, input).image);
  }

  void test_cached_moments_match_recomputed_moments() {
    Sample sample = make_phantom_sample(device_, kShape, 3);
    const Trace trace = Pipeline(make_config(get_current_case().config)).sample_trace({}, kShape, 3);
    for (std::size_t step_index = 0; step_index < trace.steps.size(); ++step_index) {
      trace.apply(step_index, device_, sample);
      for (ChannelBuffer channel : sample.channels) {
        const kernels::Moments cached_moments = *channel.ensure_moments(device_).moments;
        const kernels::Moments recomputed_moments =
            *ChannelBuffer{channel.shape, channel.voxels, nullptr}.ensure_moments(device_).moments;
        QVERIFY(cached_moments.min == recomputed_moments.min && cached_moments.max == recomputed_moments.max &&
                cached_moments.count == recomputed_moments.count);
        QCOMPARE_LE(std::abs(cached_moments.get_mean() - recomputed_moments.get_mean()) +
                        std::abs(cached_moments.get_stddev() - recomputed_moments.get_stddev()),
                    1e-6 * recomputed_moments.get_max_abs());
      }
    }
  }

  void test_invariants_hold_for_multiple_channels() { verify_invariants(make_phantom_sample(device_, kShape, 3)); }

  void test_invariants_hold_for_constant_patch() {
    for (const float value : {0.0F, -2.709F}) {
      Sample input = make_phantom_sample(device_, kShape);
      input.channels = {{kShape, device_.upload(std::vector(kShape.size(), value)), nullptr}};
      verify_invariants(input);
    }
  }

  void test_invariants_hold_for_degenerate_label_maps() {
    Sample input = make_phantom_sample(device_, kShape);
    input.labels = {};
    verify_invariants(input);
    for (const auto [fill_label, first_label] : {std::pair<Label, Label>{0, 0}, {3, 3}, {0, 3}, {3, 0}, {-1, -1}}) {
      std::vector labels(kShape.size(), fill_label);
      labels[0] = first_label;
      input.labels = {device_.upload(labels), {0}};
      for (const int value : {fill_label, first_label}) input.labels.add_value(value);
      verify_invariants(input);
    }
  }

  void test_invariants_hold_for_minimal_shapes() {
    for (const Shape shape : {Shape{1, 1, 1}, {2, 2, 2}, {1, 9, 3}, {5, 1, 17}, {3, 4, 1}}) {
      verify_invariants(make_phantom_sample(device_, shape));
    }
  }

  void test_output_is_independent_of_thread_count() {
    const Sample input = make_phantom_sample(device_, kShape, 3);
    const Device multithreaded_device("cpu", 3);
    QVERIFY(run_transform(input) ==
            HostVoxels::download(multithreaded_device, run_sample(Pipeline(make_config(get_current_case().config)),
                                                                  multithreaded_device, input)));
  }

  void test_batch_output_matches_per_sample_output() {
    Json config = get_current_case().descriptor->probability_options.is_always_applied
                      ? get_current_case().config
                      : make_config_with_parameter("p", 0.6);
    config["pipeline"] = {{"same_on_batch", false}};
    const Pipeline pipeline(make_config(config));
    std::vector<Sample> samples;
    samples.reserve(5);
    for (int phantom_variant = 0; phantom_variant < 5; ++phantom_variant)
      samples.push_back(make_phantom_sample(device_, kShape, 1, phantom_variant));
    const Batch batch = run_batch(pipeline, Device("cpu", 2), Batch::from_samples(device_, samples), {7, 3},
                                  {.include_cpu_section = true});
    for (int sample_index = 0; sample_index < batch.size; ++sample_index) {
      const HostVoxels actual = HostVoxels::download(device_, batch.get_sample(sample_index));
      QVERIFY(actual == HostVoxels::download(
                            device_, run_sample(pipeline, device_, samples[sample_index], {7, 3, sample_index})));
      const bool is_applied =
          std::ranges::any_of(pipeline.sample_trace({7, 3, sample_index}, kShape, 1).steps,
                              [](const TraceStep& step) { return step.descriptor != nullptr && step.is_applied; });
      QVERIFY(is_applied || actual == HostVoxels::download(device_, samples[sample_index]));
    }
  }

  void test_keepdim_does_not_affect_output() {
    const Sample input = make_phantom_sample(device_, kShape);
    const ConfigCheckResult validation_result = check_config(
        {"test",
         make_config_with_parameter("keepdim", !get_current_case().descriptor->probability_options.default_keepdim)
             .dump(),
         {}});
    QCOMPARE(validation_result.config != nullptr, get_current_case().descriptor->section == Section::Gpu);
    QVERIFY(!validation_result.config ||
            run_transform(input) ==
                HostVoxels::download(device_, run_sample(Pipeline(validation_result.config), device_, input)));
  }

  void test_out_of_range_channel_is_rejected() {
    const TransformDescriptor& descriptor = *get_current_case().descriptor;
    const ConfigCheckResult validation_result =
        check_config({"test", make_config_with_parameter("apply_to_channel", {0, 2}).dump(), {}});
    const Json default_values = make_config(get_current_case().config)->resolved_values;
    const bool has_channel_key =
        default_values.at(get_section_name(descriptor.section)).at(descriptor.name).contains("apply_to_channel");
    QCOMPARE(validation_result.config != nullptr, has_channel_key);
    if (!has_channel_key) QSKIP("the transform has no apply_to_channel");

    Config config = *validation_result.config;
    QVERIFY(find_channel_error(config, 2).ends_with(
        descriptor.name + ".apply_to_channel contains channel index 2, but the image has channels 0 to 1"));
    QCOMPARE(find_channel_error(config, 3), "");
    // Injected bug: the transform does not declare its channels. No other error may satisfy the assertion above.
    config.transforms[0].transform.modified_channels.reset();
    QCOMPARE(find_channel_error(config, 2), "");
  }

  void test_undeclared_channels_are_unchanged() {
    const auto config = make_config(get_current_case().config);
    const std::optional<std::vector<int>>& modified_channels = config->transforms[0].transform.modified_channels;
    if (!modified_channels) QSKIP("the transform modifies all channels");
    const Sample input = make_phantom_sample(device_, kShape, 3);
    const Sample output = run_sample(Pipeline(config), device_, input);
    for (int channel = 0; channel < 3; ++channel) {
      QVERIFY(std::ranges::count(*modified_channels, channel) > 0 ||
              std::ranges::equal(std::span(output.channels[channel].data(), kShape.size()),
                                 std::span(input.channels[channel].data(), kShape.size())));
    }
  }
};

QTEST_APPLESS_MAIN(InvariantsTest)
#include "invariants_test.moc"
