// Tests that each sample keeps its own anatomy from the stored case to the batch, and that the visible region moves
// with the voxels.
#include <QTemporaryDir>
#include <set>

#include "datasets/sampling/batch_source.h"
#include "ops/scan_conversion.h"
#include "support/qt.h"
#include "training/batch_loader.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

constexpr Shape kShape{8, 10, 12};

/// Returns a RAS scan with label 1 in the left half and label 2 in the right half, or with label 1 everywhere.
Scan make_sided_scan(bool has_right_label = true) {
  Scan scan{{.grid = {kShape}, .voxels = Device().allocate<float>(kShape.size())},
            {Device().allocate<Label>(kShape.size()), has_right_label ? std::vector{0, 1, 2} : std::vector{0, 1}}};
  for (int i = 0; i < kShape.get_voxel_count(); ++i) {
    scan.image.voxels.get()[i] = static_cast<float>(1 + i);
    scan.labels.voxels.get()[i] = has_right_label && i % kShape.w >= kShape.w / 2 ? 2 : 1;
  }
  return scan;
}

Index3 unravel_index(int voxel_index, Shape shape) {
  return {voxel_index / (shape.h * shape.w), voxel_index / shape.w % shape.h, voxel_index % shape.w};
}

bool is_in_box(const Box& box, const Index3& index) {
  return std::ranges::all_of(Index3{0, 1, 2}, [&](int axis) {
    return index[axis] >= box.start[axis] && index[axis] < box.start[axis] + box.size[axis];
  });
}

/// Returns the mean index of `label` along `axis`.
double compute_mean_index(const Sample& sample, Label label, int axis) {
  double index_sum = 0;
  int voxel_count = 0;
  for (int i = 0; i < sample.shape.get_voxel_count(); ++i) {
    if (sample.labels.voxels.get()[i] != label) continue;
    index_sum += unravel_index(i, sample.shape)[axis];
    ++voxel_count;
  }
  return index_sum / voxel_count;
}

}  // namespace

class AnatomyTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void test_visible_region_moves_with_voxels_data() {
    QTest::addColumn<QString>("blocks");
    QTest::addColumn<bool>("has_mask");
    const QString flip = R"("RandomFlipTransformGPU": {"flip_axis": [0, 1, 2]})";
    const QString affine = R"("RandomAffineGPU": {"p": 1, "degrees": 40, "translate": [0.3, 0.3, 0.3]})";
    const QString shift = R"("RandomFOVExtensionGPU": {"p": 1, "shift": 0.9, "layers": 1})";
    QTest::newRow("flip") << flip << false;
    QTest::newRow("shift") << shift << false;
    QTest::newRow("affine") << affine << true;
    QTest::newRow("flip, affine") << flip + "," + affine << true;
    QTest::newRow("affine, flip, shift") << affine + "," + flip + "," + shift << true;
  }

  /// Every input voxel has label 1, so the output's label 1 is exactly what the crop kept.
  void test_visible_region_moves_with_voxels() {
    const QFETCH(QString, blocks);
    const QFETCH(bool, has_mask);
    const Pipeline pipeline(make_config(Json::parse(
        R"({"pipeline": {"order": "config", "same_on_batch": false},
            "GPU": {"RandomCropTransformGPU": {"crop": [0.2, 0.6]},)" +
        blocks.toStdString() + "}}")));
    const Sample input = to_sample(Device(), make_sided_scan(false), NormalizationMode::None);
    const Batch output = run_batch(pipeline, Device(), Batch::from_samples(Device(), std::vector(8, input)), {});
    int visible_count = 0;
    std::ptrdiff_t box_voxel_count = 0;
    for (int sample_index = 0; sample_index < output.size; ++sample_index) {
      const Sample sample = output.get_sample(sample_index);
      QCOMPARE(sample.visibility_mask != nullptr, has_mask);
      for (int i = 0; i < kShape.get_voxel_count(); ++i) {
        const bool is_inside = is_in_box(output.kept[sample_index].value_or(Box{}), unravel_index(i, kShape));
        const bool is_visible = has_mask ? sample.visibility_mask.get()[i] == 1 : is_inside;
        QCOMPARE(is_visible, sample.labels.voxels.get()[i] == 1);
        QVERIFY(is_inside || !is_visible);
        visible_count += is_visible ? 1 : 0;
        box_voxel_count += is_inside ? 1 : 0;
      }
    }
    QCOMPARE_GT(visible_count, 0);
    QCOMPARE_LT(box_voxel_count, output.size * kShape.size() / 2);
  }

  void test_two_left_right_flips_cancel() {
    const Pipeline pipeline(make_config(Json::parse(R"({"pipeline": {"label_pairs": [[1, 2]]},
      "CPU": {"SpatialCustomTransform": {"flip": true, "flip_axis": "LR"}},
      "GPU": {"RandomFlipTransformGPU": {"flip_axis": "LR"}}})")));
    std::set<Label> output_labels;
    for (std::uint64_t step = 0; step < 12; ++step) {
      Sample sample = to_sample(Device(), make_sided_scan(false), NormalizationMode::None);
      const Trace trace = pipeline.sample_trace({0, step}, kShape, 1, sample.anatomy);
      trace.apply(0, trace.steps.size(), Device(), sample);
      const Label label = *sample.labels.voxels;
      output_labels.insert(label);
      QCOMPARE(label == 1, *sample.channels[0].voxels == 1);
      QCOMPARE(find_paired_label(trace.find_exchanged_pairs(trace.steps.size()), 1), label);
      QVERIFY(std::ranges::binary_search(sample.labels.values, label));
    }
    QCOMPARE(output_labels.size(), 2);
  }

  void test_split_run_with_exchange_matches_full_run() {
    const Pipeline pipeline(make_config(Json::parse(R"({"pipeline": {"label_pairs": [[1, 2]], "same_on_batch": false},
      "GPU": {"RandomFlipTransformGPU": {"p": 0.5, "flip_axis": "LR"}, "RandomSynthSegGPU": {},
              "RandomPaletteGPU": {"p": 0.5}, "RandomRedistributeSegGPU": {}}})")));
    const Sample sample = to_sample(Device(), make_sided_scan(false), NormalizationMode::ZScore);
    const Batch input = Batch::from_samples(Device(), std::vector(8, sample));
    const Batch full_output = run_batch(pipeline, Device(), input, {});
    const Batch shared_output = run_batch(pipeline, Device(), input, {}, {.include_gpu_remainder = false});
    const Batch split_output = run_batch(pipeline, Device(), shared_output, {}, {.include_shared_geometry = false});
    for (int sample_index = 0; sample_index < input.size; ++sample_index)
      QVERIFY(HostVoxels::download(Device(), split_output.get_sample(sample_index)) ==
              HostVoxels::download(Device(), full_output.get_sample(sample_index)));
  }

  void test_loader_keeps_orientation_of_each_case_data() {
    QTest::addColumn<QString>("reader_name");
    QTest::addColumn<QStringList>("expected_codes");
    // The files' array axes are SAR and LSP, and transpose_forward is [1, 2, 0].
    QTest::newRow("SimpleITKIO") << "SimpleITKIO" << QStringList{"ARS", "SPL"};
    QTest::newRow("NibabelIO") << "NibabelIO" << QStringList{"ARS", "SPL"};
    QTest::newRow("SimpleITKIOWithReorient") << "SimpleITKIOWithReorient" << QStringList{"ARS", "ARS"};
  }

  void test_loader_keeps_orientation_of_each_case() {
    const QFETCH(QString, reader_name);
    const QFETCH(QStringList, expected_codes);
    const QTemporaryDir directory;
    Dataset dataset{
        .directory = directory.path().toStdString(),
        .label_scheme = LabelScheme::from_json({{"labels", {{"background", 0}, {"left", 1}, {"right", 2}}}}),
        .plans = Plans::read(AUGSCOPE_SOURCE_DIR
                             "/tests/released/fixtures/fe6b0d3/preprocessed/Dataset001_Spheres/nnUNetPlans.json"),
        .case_ids = {"0", "1"}};
    dataset.plans.reader_name = reader_name.toStdString();
    dataset.plans.transpose_forward = {1, 2, 0};
    dataset.plans.spacing = {1, 1, 1};
    dataset.plans.patch_size = {16, 16, 16};
    create_directory_tree(dataset.get_array_directory());
    const std::array scans{make_sided_scan(), AxisPermutation{{2, 0, 1}, {true, false, true}}(make_sided_scan())};
    for (const int case_index : {0, 1})
      StoredCase::write(dataset.get_array_directory(), dataset.case_ids[case_index],
                        preprocess_scan(scans[case_index], dataset.plans, 1), dataset.plans, dataset.label_scheme,
                        true);

    const Pipeline pipeline(make_config(Json::parse(R"({"CPU": {"MirrorTransform": {"allowed_axes": ["LR"]}},
      "GPU": {"RandomFlipTransformGPU": {"flip_axis": "LR"}}})")));
    constexpr int kBatchSize = 8;
    const BatchSource batch_source(dataset, dataset.case_ids, kBatchSize, &pipeline);
    const Batch output =
        run_batch(pipeline, Device(), BatchLoader(batch_source, Device(), {}, kBatchSize, 1, 0).get_next_batch(), {});
    const std::vector<std::string> case_ids = batch_source.get_batch_case_ids(0, 0);
    QCOMPARE(std::set(case_ids.begin(), case_ids.end()).size(), 2);
    for (int sample_index = 0; sample_index < kBatchSize; ++sample_index) {
      const Sample sample = output.get_sample(sample_index);
      const QString& codes = expected_codes[std::stoi(case_ids[sample_index])];
      QCOMPARE(sample.anatomy.get_axis_codes(), codes.toStdString());
      const int axis = codes == "ARS" ? 1 : 2;
      const double index_difference = compute_mean_index(sample, 2, axis) - compute_mean_index(sample, 1, axis);
      QCOMPARE_GT(codes == "ARS" ? index_difference : -index_difference, 0);
    }
  }
};

QTEST_APPLESS_MAIN(AnatomyTest)
#include "anatomy_test.moc"
