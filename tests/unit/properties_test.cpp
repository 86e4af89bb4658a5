// Property-based tests: random valid configs applied to random samples. AUGSCOPE_TRIALS raises the trial count.
#include <QTest>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "support/cases.h"
#include "transforms/registry.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

/// Samples a number within the bounds of `type`, biased toward the bounds and covering several orders of magnitude.
/// Integers are biased toward small values, because they determine the run time.
double sample_bounded_number(const ValueType& type, Random& rng) {
  const double uniform_sample = rng.sample_unit_interval();
  const double min_value = type.is_min_exclusive ? std::max(1e-30, std::nextafter(type.min, type.max)) : type.min;
  if (type.kind == ValueType::Kind::Integer) {
    const double value = uniform_sample < 0.03 ? type.max
                         : uniform_sample < 0.06
                             ? min_value
                             : std::clamp(std::max(min_value, 0.0) + rng.sample_integer(0, 4), min_value, type.max);
    return type.must_be_odd && std::fmod(value, 2) == 0 ? value + 1 : value;
  }
  if (uniform_sample < 0.2) return uniform_sample < 0.1 ? min_value : type.max;
  if (type.max - min_value < 1e3 && uniform_sample < 0.8)
    return std::lerp(min_value, type.max, rng.sample_unit_interval());
  return std::clamp((rng.sample_bernoulli(0.3) ? -1 : 1) * std::pow(10.0, rng.sample_uniform(-3, 2)), min_value,
                    type.max);
}

Json sample_json_value(const ValueType& type, Random& rng) {
  using Kind = ValueType::Kind;
  Json value = type.kind == Kind::List ? Json::array() : Json::object();
  switch (type.kind) {
    case Kind::Boolean:
      return rng.sample_bernoulli(0.5);
    case Kind::Integer:
      return std::llround(sample_bounded_number(type, rng));
    case Kind::Number:
      return sample_bounded_number(type, rng);
    case Kind::Choice:
      return rng.sample_element(type.choices);
    case Kind::Union:
      return sample_json_value(rng.sample_element(type.subtypes), rng);
    case Kind::List:
      for (int remaining_count =
               rng.sample_integer(static_cast<int>(type.min), static_cast<int>(std::min(type.max, type.min + 2)));
           remaining_count > 0; --remaining_count)
        value.push_back(sample_json_value(type.subtypes[0], rng));
      if (type.order != ValueType::Order::Any) std::ranges::sort(value.get_ref<Json::array_t&>(), std::less());
      return value;
    case Kind::Object:
      for (const Parameter& field : type.fields) {
        if (field.is_required() || rng.sample_bernoulli(0.3)) value[field.name] = sample_json_value(field.type, rng);
      }
      return value;
    default:
      return nullptr;
  }
}

Sample make_random_sample(const Device& device, Random& rng) {
  Sample sample;
  for (int axis = 0; axis < 3; ++axis)
    sample.shape[axis] = rng.sample_bernoulli(0.2) ? 1 : rng.sample_integer(2, axis == 2 ? 37 : 12);
  for (int remaining_channel_count = rng.sample_integer(1, 3); remaining_channel_count > 0; --remaining_channel_count) {
    const auto amplitude = rng.sample_element<float>({1, 1, 1, 0, 1e-30F, 1e4F, 1e20F, 3e38F});
    const float offset = amplitude < 1e38F ? rng.sample_element<float>({0, 0, -3, 1e7F, 1e30F}) : 0;
    std::vector<float> voxels(sample.shape.size());
    for (float& voxel : voxels) voxel = offset + amplitude * rng.sample_uniform(-1, 1);
    sample.channels.push_back({sample.shape, device.upload(voxels), nullptr});
  }
  if (rng.sample_bernoulli(0.2)) return sample;
  const auto label_values =
      rng.sample_element<std::vector<int>>({{0}, {5}, {0, 1}, {-2, -1, 0, 1, 2}, {0, 3, 300, 32767}});
  std::vector<Label> labels(sample.shape.size(), static_cast<Label>(label_values[0]));
  for (std::size_t i = 1; i < labels.size(); ++i)
    labels[i] = rng.sample_bernoulli(0.2) ? static_cast<Label>(rng.sample_element(label_values)) : labels[i - 1];
  sample.labels = {device.upload(labels), label_values};
  sample.labels.add_value(0);
  return sample;
}

}  // namespace

class PropertiesTest : public QObject {
  Q_OBJECT

  const std::vector<TransformCase> cases_ = list_test_cases();
  const ValueType config_type_ = make_config_type();

  /// Combines one to three valid transform blocks, then applies random parameter changes that keep the config valid.
  [[nodiscard]] Json make_random_config(Random& rng) const {
    Json config = Json::object();
    const auto try_update_config = [&](const Json& config_patch) {
      Json candidate_config = config;
      candidate_config.update(config_patch, true);
      if (check_config({"test", candidate_config.dump(), {}}).config) config = candidate_config;
    };
    for (int remaining_block_count = rng.sample_integer(1, 3); remaining_block_count > 0; --remaining_block_count) {
      const TransformCase& transform_case = cases_[rng.sample_integer(0, static_cast<int>(cases_.size()) - 1)];
      try_update_config(transform_case.config);
      const std::vector<Parameter> fields = get_parameter_type(*transform_case.descriptor).fields;
      for (int remaining_key_count = rng.sample_integer(0, 6); remaining_key_count > 0; --remaining_key_count) {
        const Parameter field = rng.sample_element(fields);
        try_update_config({{get_section_name(transform_case.descriptor->section),
                            {{transform_case.descriptor->name, {{field.name, sample_json_value(field.type, rng)}}}}}});
      }
    }
    if (rng.sample_bernoulli(0.4))
      try_update_config(
          {{"pipeline",
            sample_json_value(std::ranges::find(config_type_.fields, "pipeline", &Parameter::name)->type, rng)}});
    return config;
  }

 private Q_SLOTS:
  void test_random_configs_preserve_invariants() {
    const Device device("cpu", 1);
    const int trial_count = std::max(1500, qEnvironmentVariableIntValue("AUGSCOPE_TRIALS"));
    int rejected_count = 0;
    QStringList failures;
    for (std::uint64_t trial_index = 0; std::cmp_less(trial_index, trial_count); ++trial_index) {
      Random rng = Random(2027).derive_stream(trial_index);
      const Json config = make_random_config(rng);
      const Sample input = make_random_sample(device, rng);
      const HostVoxels input_voxels = HostVoxels::download(device, input);
      std::set<int> allowed_labels(input.labels.values.begin(), input.labels.values.end());
      allowed_labels.insert({0, config.value(Json::json_pointer("/CPU/SpatialTransform/padding_value_seg"), 0)});
      try {
        const HostVoxels output_voxels =
            HostVoxels::download(device, run_sample(Pipeline(make_config(config)), device, input, {trial_index}));
        const char* violation_message =
            !std::ranges::all_of(output_voxels.image, [](float value) { return std::isfinite(value); })
                ? "non-finite output voxel"
            : !std::ranges::all_of(output_voxels.labels, [&](int label) { return allowed_labels.contains(label); })
                ? "output label absent from the input"
            : HostVoxels::download(device, input) != input_voxels ? "input buffers modified"
                                                                  : nullptr;
        if (violation_message != nullptr)
          failures << QString::fromStdString(
              fmt::format("trial {}, {}: {}", trial_index, violation_message, config.dump()));
      } catch (const InputError&) {
        ++rejected_count;  // The config refers to a channel or class that the sample does not have.
      }
    }
    for (const QString& failure : failures) qWarning("%s", qPrintable(failure));
    QVERIFY(failures.isEmpty());
    QCOMPARE_LT(rejected_count, trial_count / 4);
  }
};

QTEST_APPLESS_MAIN(PropertiesTest)
#include "properties_test.moc"
