// GUI tests of axis orders, file formats, label pairs and the occluded region, on small scans.
#include <QCheckBox>
#include <QFileDialog>
#include <QProcess>
#include <QScrollArea>
#include <QSpinBox>

#include "gui/explorer_fixture.h"
#include "image/axis_permutation.h"
#include "io/scan_io.h"
#include "ui/editor/widgets/config_editor.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

constexpr Shape kScanShape{12, 20, 24};
/// Maps the RAS scan to a sagittal file, whose axes point to P, I and R.
constexpr AxisPermutation kSagittalPermutation{{2, 0, 1}, {false, true, true}};
constexpr const char* kFlipConfig = R"({"GPU": {"RandomFlipTransformGPU": {"flip_axis": ["LR"]}}})";

/// Returns a RAS scan with slices of 2 mm and positive intensities. Label 1 has 100 voxels on the patient's left, and
/// label 2 has 80 voxels on the right.
Scan make_paired_scan() {
  Scan scan{{.grid = {kScanShape, Affine::make_translation({-7, 3, 5}) * Affine::make_scaling({1, 1, 2})},
             .voxels = Device().allocate<float>(kScanShape.size())},
            {Device().allocate<Label>(kScanShape.size()), {0, 1, 2}}};
  for (int i = 0; i < kScanShape.get_voxel_count(); ++i) {
    const int x = i % kScanShape.w;
    const int y = i / kScanShape.w % kScanShape.h;
    const int z = i / kScanShape.w / kScanShape.h;
    const bool is_labeled_row = z >= 4 && z < 8 && y >= 6 && y < 11;
    scan.image.voxels.get()[i] = 100.5F + static_cast<float>(x * x + 7 * y + 3 * z);
    scan.labels.voxels.get()[i] = static_cast<Label>(!is_labeled_row     ? 0
                                                     : x >= 3 && x < 8   ? 1
                                                     : x >= 17 && x < 21 ? 2
                                                                         : 0);
  }
  return scan;
}

/// A temporary directory with the scan of make_paired_scan(), as scan.nii and labelsTr/scan.nii.
struct ScanFiles {
  explicit ScanFiles(const AxisPermutation& permutation = {}) {
    const Scan scan = permutation(make_paired_scan());
    create_directory_tree(labels_path.parent_path());
    write_image(image_path, scan.image, 1);
    write_labels(labels_path, scan, 1);
  }

  void write_label_names() const {
    write_file(directory / "dataset.json", {R"({"labels": {"background": 0, "left_kidney": 1, "right_kidney": 2}})"});
  }

  QTemporaryDir temporary_directory;
  Path directory = temporary_directory.path().toStdString();
  Path image_path = directory / "scan.nii";
  Path labels_path = directory / "labelsTr/scan.nii";
};

struct AnatomyFixture : ExplorerFixture {
  AnatomyFixture(const ScanFiles& files, const std::string& config_text)
      : ExplorerFixture(files.image_path, files.labels_path), config_path(files.directory / "config.json") {
    write_file(config_path, {config_text});
    drop_files({config_path});
  }

  [[nodiscard]] QString get_caption(const char* transform_name) const {
    return get_transform_row(transform_name).text(TransformList::kSampledValuesColumn);
  }
  [[nodiscard]] int count_label_voxels(int label) {
    return window.get_view_state().get_stage(Side::B).label_voxel_counts.at(label);
  }
  [[nodiscard]] qsizetype count_diagnostics() const {
    return find_child<ConfigEditor>("editor").extraSelections().size();
  }

  void click_field_checkbox(const char* field_name, const char* checkbox_name) const {
    auto* checkbox = find_child<QWidget>(field_name).findChild<QCheckBox*>(QLatin1StringView(checkbox_name));
    QTest::mouseClick(checkbox, Qt::LeftButton, {}, {6, checkbox->height() / 2});
    wait_until_idle();
  }

  Path config_path;
};

}  // namespace

class ScansTest : public WindowTestBase {
  Q_OBJECT

 private Q_SLOTS:
  void test_preview_is_independent_of_axis_order_and_export_matches_augment() {
    // Numbered axes and the voxel space would act on other anatomy in another axis order.
    const std::string config_text = R"({"GPU": {"RandomFlipTransformGPU": {"flip_axis": [0]},
        "RandomAffineGPU": {"p": 1}, "RandomGaussianNoiseGPU": {"p": 1}, "RandomCropTransformGPU": {"crop": [0.6, 0.8]}}})";
    const ScanFiles ras_files;
    const ScanFiles sagittal_files(kSagittalPermutation);
    AnatomyFixture explorer(ras_files, config_text);
    const HostVoxels ras_voxels = HostVoxels::download(Device(), explorer.get_displayed_sample(Side::B));
    explorer.window.get_view_state().set_cursor_voxel({2, 5, 20});
    QVERIFY(explorer.get_text("readout").startsWith("voxel (20, 5, 2)     mm (13, 8, 9)"));

    explorer.drop_files({sagittal_files.labels_path, sagittal_files.image_path});
    QVERIFY(explorer.get_text("scan").contains("20 x 12 x 24, PIR, 1 x 2 x 1 mm"));
    QVERIFY(HostVoxels::download(Device(), explorer.get_displayed_sample(Side::B)) == ras_voxels);
    explorer.window.get_view_state().set_cursor_voxel({2, 5, 20});
    QVERIFY(explorer.get_text("readout").startsWith("voxel (14, 9, 20)     mm (13, 8, 9)"));

    const Path& directory = sagittal_files.directory;
    explorer.find_child<QAction>("Export stage B").trigger();
    explorer.submit_file_dialog(directory / "stage.nii");
    QCOMPARE(QProcess::execute(
                 QCoreApplication::applicationDirPath() + "/augscope",
                 {"augment", to_qstring(sagittal_files.image_path), "--labels", to_qstring(sagittal_files.labels_path),
                  "--config", to_qstring(explorer.config_path), "--out", to_qstring(directory), "--seed", "1",
                  "--device", "cpu", "--format", "nii", "--reorient"}),
             0);
    const std::string exported_bytes = read_file(directory / "stage.nii", 1 << 20);
    QVERIFY(exported_bytes == read_file(directory / "000/image.nii", 1 << 20));
    QVERIFY(read_file(directory / "stage_labels.nii", 1 << 20) == read_file(directory / "000/labels.nii", 1 << 20));
    // Bytes 252 to 327 of a NIfTI-1 header hold the qform, the sform and their codes.
    QVERIFY(exported_bytes.substr(252, 76) == read_file(sagittal_files.image_path, 1 << 20).substr(252, 76));

    explorer.press_key(Qt::Key_N);
    remove(directory / "stage.nii");
    explorer.find_child<QAction>("Export stage B").trigger();
    explorer.submit_file_dialog(directory / "stage.nii");
    QVERIFY(explorer.get_text("error text").contains("stage_labels.nii already exists") &&
            !exists(directory / "stage.nii"));
  }

  void test_scan_in_dataset_exchanges_labels_by_name() {
    const ScanFiles files(kSagittalPermutation);
    files.write_label_names();
    AnatomyFixture explorer(files, kFlipConfig);
    QCOMPARE(explorer.get_caption("RandomFlipTransformGPU"), "L–R, exchanges 1/2");
    QCOMPARE(explorer.count_label_voxels(1), 80);
    QCOMPARE(explorer.count_label_voxels(2), 100);
    QCOMPARE(explorer.find_child<QTreeWidget>("labels").topLevelItem(0)->text(0), "1 left_kidney");
    QCOMPARE(explorer.count_diagnostics(), 0);
  }

  void test_quick_fixes_remove_anatomy_warnings_and_are_undoable() {
    const std::string config_text = R"({
  "GPU": {
    "RandomFlipTransformGPU": {"flip_axis": ["LR"]},
    "RandomAffineGPU": {"p": 1, "degrees": 10}
  }
})";
    const ScanFiles files;
    AnatomyFixture explorer(files, config_text);
    QCOMPARE(explorer.count_diagnostics(), 2);
    QCOMPARE(explorer.get_caption("RandomFlipTransformGPU"), "L–R");
    explorer.save_screenshots("quick-fixes");
    explorer.click_button("line 4");
    QCOMPARE(explorer.find_child<ConfigEditor>("editor").textCursor().selectedText(), "\"RandomAffineGPU\"");
    explorer.click_button(R"(Set "space": "physical")");
    const QString physical_text = to_qstring(config_text).replace("10}", R"(10, "space": "physical"})");
    QCOMPARE(explorer.get_text("editor"), physical_text);
    QCOMPARE(explorer.count_diagnostics(), 1);
    explorer.click_button("Set pipeline.label_pairs to [[1, 2]]");
    QCOMPARE(explorer.get_caption("RandomFlipTransformGPU"), "L–R, exchanges 1/2");
    QVERIFY(explorer.find_child<QWidget>("problems").isHidden());
    QCOMPARE(explorer.get_text("warnings"), "");
    for (const auto& [expected_text, expected_count] : {std::pair{physical_text, 1}, {to_qstring(config_text), 2}}) {
      explorer.find_child<QAction>("Undo").trigger();
      explorer.wait_until_idle();
      QCOMPARE(explorer.get_text("editor"), expected_text);
      QCOMPARE(explorer.count_diagnostics(), expected_count);
    }
  }

  void test_form_edits_flip_axes_space_and_label_pairs() {
    const ScanFiles files;
    AnatomyFixture explorer(files, R"({"GPU": {"RandomFlipTransformGPU": {"flip_axis": 0}}})");
    const auto get_config_value = [&](const char* json_pointer) {
      return to_qstring(
          Json::parse(explorer.document.get_text()).value(Json::json_pointer(json_pointer), Json()).dump());
    };
    explorer.open_tab("config tabs", 1);
    explorer.click_field_checkbox("GPU.RandomFlipTransformGPU.flip_axis", "LR");
    QCOMPARE(get_config_value("/GPU/RandomFlipTransformGPU/flip_axis"), R"([0,"LR"])");
    explorer.click_field_checkbox("GPU.RandomFlipTransformGPU.flip_axis", "0");
    QCOMPARE(explorer.get_text("editor"), kFlipConfig);
    explorer.save_screenshots("form-flip");

    explorer.select_combo_item("block", "pipeline");
    explorer.select_combo_item("pair source", "Listed");
    QCOMPARE(explorer.count_label_voxels(1), 80);
    explorer.click_button("Add a pair");
    QSpinBox* last_spin_box = explorer.find_child<QWidget>("pipeline.label_pairs").findChildren<QSpinBox*>().back();
    last_spin_box->selectAll();
    QTest::keyClicks(last_spin_box, "17\r");
    QCOMPARE(get_config_value("/pipeline/label_pairs"), "[[1,2],[3,17]]");
    explorer.find_child<QWidget>("form").findChild<QScrollArea*>()->ensureWidgetVisible(last_spin_box);
    explorer.save_screenshots("form-pairs");
    explorer.click_button("Remove this pair");
    QCOMPARE(get_config_value("/pipeline/label_pairs"), "[[3,17]]");
    QCOMPARE(explorer.count_label_voxels(1), 100);
    explorer.select_combo_item("pair source", "None");
    QCOMPARE(get_config_value("/pipeline/label_pairs"), "[]");
    explorer.select_combo_item("pair source", "From label names");
    QCOMPARE(get_config_value("/pipeline/label_pairs"), "null");

    explorer.find_child<QAction>("Add RandomAffineGPU").trigger();
    explorer.wait_until_idle();
    QCOMPARE(get_config_value("/GPU/RandomAffineGPU/space"), R"("physical")");
    QTest::keyClick(explorer.find_child<QWidget>("GPU.RandomAffineGPU.space").findChild<QComboBox*>(), Qt::Key_Up);
    QCOMPARE(get_config_value("/GPU/RandomAffineGPU/space"), R"("voxel")");
  }

  void test_completion_offers_anatomical_keys_and_values() {
    const ScanFiles files;
    const AnatomyFixture explorer(files, R"({"GPU": {"RandomFlipTransformGPU": {"flip_axis": [2]},
        "RandomAffineGPU": {"space": "voxel"}}, "pipeline": {"same_on_batch": true}})");
    auto& editor = explorer.find_child<ConfigEditor>("editor");
    editor.setFocus();
    for (const auto& [selected_text, typed_text] :
         {std::pair{"2", "\"A"}, {"\"voxel\"", "\"ph"}, {"\"same_on_batch\": true", "\"label_p"}}) {
      editor.find_text(selected_text, false);
      QTest::keyClicks(&editor, typed_text);
      QVERIFY2(QApplication::activePopupWidget() != nullptr, typed_text);
      QTest::keyClick(QApplication::activePopupWidget(), Qt::Key_Return);
    }
    explorer.wait_until_idle();
    QCOMPARE(explorer.get_text("editor"), R"({"GPU": {"RandomFlipTransformGPU": {"flip_axis": ["AP"]},
        "RandomAffineGPU": {"space": "physical"}}, "pipeline": {"label_pairs": null}})");
    QVERIFY(explorer.get_text("config").startsWith("Valid"));
  }

  void test_hatch_follows_geometric_transform_after_crop_data() {
    QTest::addColumn<QString>("transform_text");
    QTest::newRow("flip") << R"("RandomFlipTransformGPU": {"flip_axis": ["LR"]})";
    QTest::newRow("rotation")
        << R"("RandomAffineGPU": {"p": 1, "degrees": [[0, 0], [0, 0], [35, 35]], "space": "physical"})";
  }

  void test_hatch_follows_geometric_transform_after_crop() {
    QFETCH(const QString, transform_text);
    const ScanFiles files;
    AnatomyFixture explorer(files, R"({"pipeline": {"order": "config", "label_pairs": []}, "GPU": {
        "RandomCropTransformGPU": {"crop": [0.6, 0.6], "pos": [0.3, 0.3], "pad_value": 0}, )" +
                                       transform_text.toStdString() + "}}");
    explorer.select_combo_item("normalize", "raw");
    explorer.press_key(Qt::Key_S);
    ViewState& view_state = explorer.window.get_view_state();
    view_state.set_cursor_voxel({4, 0, 0});
    explorer.save_screenshots(qPrintable(QStringLiteral("hatch-") + QTest::currentDataTag()));
    const QImage view_image = explorer.grab_view("B Axial");
    const Sample& sample = explorer.get_displayed_sample(Side::B);
    const auto is_intensity_positive = [&](int y, int x) {
      return sample.channels[0].data()[kScanShape.get_row_offset(4, y) + x] > 0;
    };
    // The crop writes 0 into a positive image, so a voxel's 3 x 3 neighborhood shows which side of the border it is on.
    std::array<int, 2> checked_counts{};
    for (int y = 1; y < kScanShape.h - 1; ++y) {
      for (int x = 1; x < kScanShape.w - 1; ++x) {
        int positive_count = 0;
        for (int i = 0; i < 9; ++i) positive_count += is_intensity_positive(y - 1 + i / 3, x - 1 + i % 3) ? 1 : 0;
        if (positive_count % 9 != 0) continue;
        const QRect voxel_rect =
            explorer.find_child<SliceView>("B Axial").map_box_to_widget({{4, y, x}, {1, 1, 1}}).toRect();
        bool is_hatched = false;
        for (int i = 0; i < voxel_rect.width() * voxel_rect.height(); ++i) {
          const QRgb color =
              view_image.pixel(voxel_rect.topLeft() + QPoint(i % voxel_rect.width(), i / voxel_rect.width()));
          is_hatched = is_hatched || qRed(color) != qBlue(color);
        }
        QVERIFY2(is_hatched == (positive_count == 0), qPrintable(QStringLiteral("voxel %1, %2").arg(x).arg(y)));
        ++checked_counts.at(positive_count / 9);
      }
    }
    QCOMPARE_GT(std::ranges::min(checked_counts), 40);
    if (!sample.visibility_mask) return;

    // The 3D view draws a mask as a translucent yellow surface.
    explorer.press_key(Qt::Key_4);
    explorer.save_screenshots("hatch-volume");
    const QImage volume_image = explorer.find_child<QWidget>("volume").grab().toImage();
    int yellow_count = 0;
    for (int i = 0; i < volume_image.width() * volume_image.height(); ++i) {
      const QRgb color = volume_image.pixel(i % volume_image.width(), i / volume_image.width());
      yellow_count += qRed(color) > qBlue(color) + 10 ? 1 : 0;
    }
    QCOMPARE_GT(yellow_count, 2000);
  }

  void test_drop_opens_header_and_data_files_as_one_scan() {
    const ScanFiles files;
    const Scan scan = make_paired_scan();
    write_file(files.directory / "voxels.raw",
               {{reinterpret_cast<const char*>(scan.image.voxels.get()), kScanShape.size() * sizeof(float)}});
    write_file(files.directory / "SCAN.MHD",
               {"ObjectType = Image\nNDims = 3\nDimSize = 24 20 12\nElementSpacing = 1 1 2\n"
                "ElementType = MET_FLOAT\nElementDataFile = voxels.raw\n"});
    // A NIfTI-1 pair differs from a single file in its magic string, at byte 344, and in vox_offset, at byte 108.
    std::string nifti_bytes = read_file(files.image_path, 1 << 20);
    write_file(files.directory / "pair.img", {nifti_bytes.substr(352)});
    write_file(files.directory / "pair.hdr",
               {nifti_bytes.replace(108, 4, 4, '\0').replace(344, 3, "ni1").substr(0, 348)});
    ExplorerFixture explorer(files.image_path);
    for (const std::vector<std::string>& file_names :
         {std::vector<std::string>{"pair.img", "pair.hdr"}, {"voxels.raw", "SCAN.MHD"}}) {
      explorer.drop_files({files.directory / file_names[0], files.directory / file_names[1]});
      QVERIFY2(explorer.get_text("scan").startsWith(to_qstring(file_names[1] + "\n24 x 20 x 12")),
               qPrintable(explorer.get_text("error text")));
    }
    explorer.find_child<QAction>("Open scan").trigger();
    const QString name_filter = explorer.window.findChild<QFileDialog*>()->nameFilters()[0];
    for (const char* pattern : {"*.hdr", "*.mhd", "*.nhdr", "*.MHD", "*.NII.GZ"})
      QVERIFY2(name_filter.contains(pattern), pattern);
    explorer.submit_file_dialog(files.directory / "pair.hdr");
    QVERIFY(explorer.get_text("scan").startsWith("pair.hdr"));
  }

  void test_frequencies_count_guard_skips_as_no_normalization() {
    const ScanFiles files;
    AnatomyFixture explorer(
        files, R"({"GPU": {"MinMaxNormalizationGPU": {}, "MeanScaleNormalizationGPU": {"stats_from": "all"}}})");
    const auto& table = explorer.find_child<QTreeWidget>("shares");
    const auto wait_for_counts = [&] {
      return QTest::qWaitFor([&] { return !explorer.window.get_normalization_frequencies().is_counting(); }, 60'000);
    };
    const auto get_cell_text = [&](const char* title, int column) {
      return table.findItems(title, Qt::MatchExactly).at(0)->text(column);
    };
    // The mean of a z-scored scan is 0, so the guard skips Mean scale whenever it is sampled.
    QVERIFY(wait_for_counts());
    explorer.save_screenshots("shares");
    QCOMPARE(get_cell_text("Mean scale", 1), "50 %");
    QCOMPARE(get_cell_text("Mean scale", 2), "0 %");
    QCOMPARE(get_cell_text("None", 2), get_cell_text("Mean scale", 3));
    QCOMPARE_GT(get_cell_text("None", 2).chopped(2).toDouble(), 20);
    explorer.select_combo_item("normalize", "raw");
    QVERIFY(wait_for_counts());
    QCOMPARE(get_cell_text("None", 2), "0 %");
    QCOMPARE_GT(get_cell_text("Mean scale", 2).chopped(2).toDouble(), 20);
  }
};

QTEST_MAIN(ScansTest)
#include "scans_test.moc"
