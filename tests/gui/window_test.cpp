// GUI tests that send mouse and keyboard events to MainWindow and check the rendered pixels.
#include <QComboBox>
#include <QDialog>
#include <QFileDialog>
#include <QPlainTextEdit>
#include <QSpinBox>
#include <QSplitter>
#include <QTemporaryDir>
#include <algorithm>
#include <cmath>

#include "datasets/scan_source.h"
#include "gui/explorer_fixture.h"
#include "io/scan_io.h"
#include "ops/scan_conversion.h"
#include "ui/common/widgets/theme.h"
#include "ui/viewer/widgets/vtk_canvas.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

/// Calls `visitor(voxel, color)` for a regular grid of voxels in the slice of the view `view_name`, excluding voxels
/// near the crosshair.
template <class Visitor>
void for_each_sampled_pixel(ExplorerFixture& explorer, const char* view_name, int normal_axis, Visitor visitor) {
  const QImage image = explorer.grab_view(view_name);
  const Index3 cursor_voxel = explorer.window.get_view_state().get_cursor_voxel();
  for (int i = 3; i < 128; i += 5) {
    for (int j = 3; j < 128; j += 5) {
      Index3 voxel = cursor_voxel;
      voxel[(normal_axis + 1) % 3] = i;
      voxel[(normal_axis + 2) % 3] = j;
      if (std::abs(i - cursor_voxel[(normal_axis + 1) % 3]) < 2 ||
          std::abs(j - cursor_voxel[(normal_axis + 2) % 3]) < 2)
        continue;
      const QPointF position = explorer.find_child<SliceView>(view_name).map_box_to_widget({voxel, {1, 1, 1}}).center();
      visitor(voxel, image.pixel(static_cast<int>(position.x()), static_cast<int>(position.y())));
    }
  }
}

std::ptrdiff_t compute_voxel_offset(const Index3& voxel) {
  return Shape{128, 128, 128}.get_row_offset(voxel[0], voxel[1]) + voxel[2];
}

/// Returns the fraction of sampled pixels in the three views of `side` that match `expected_values` under that side's
/// intensity window.
double compute_matching_pixel_fraction(ExplorerFixture& explorer, Side side,
                                       const std::vector<float>& expected_values) {
  const ViewState& view_state = explorer.window.get_view_state();
  const Range intensity_window = view_state.get_intensity_window(view_state.get_stage(side));
  double pixel_count = 0;
  double match_count = 0;
  for (const AnatomicalPlane plane : {AnatomicalPlane::Axial, AnatomicalPlane::Coronal, AnatomicalPlane::Sagittal}) {
    const std::string view_name = (side == Side::A ? "A " : "B ") + get_plane_name(plane).toStdString();
    for_each_sampled_pixel(
        explorer, view_name.c_str(), SliceLayout(view_state.get_preview()->grid, plane).get_normal_axis(),
        [&](const Index3& voxel, QRgb color) {
          const double expected_gray =
              255 * std::clamp((expected_values[compute_voxel_offset(voxel)] - intensity_window.low) /
                                   (intensity_window.high - intensity_window.low),
                               0.0F, 1.0F);
          pixel_count += 1;
          match_count += std::abs(qGreen(color) - expected_gray) < 1.5 && qRed(color) == qBlue(color) ? 1 : 0;
        });
  }
  return match_count / pixel_count;
}

/// Applies the first `get_step_count(trace)` steps of the session's trace to the phantom, independently of the GUI.
template <class StepCountFunction>
std::vector<float> compute_reference_image(const ExplorerFixture& explorer, StepCountFunction get_step_count) {
  const PreviewRequest request = explorer.preview_controller.make_request();
  const Device device;
  Sample sample = to_sample(device, *request.scan, NormalizationMode::ZScore);
  const Trace trace =
      Pipeline(request.config, request.overrides).sample_trace({request.seed}, sample.shape, 1, sample.anatomy);
  trace.apply(0, get_step_count(trace), device, sample);
  return HostVoxels::download(device, sample).image;
}

}  // namespace

class WindowTest : public WindowTestBase {
  Q_OBJECT

 private Q_SLOTS:

  void test_window_reports_renderer_and_device() {
    const ExplorerFixture explorer;
    QCOMPARE(explorer.get_text("renderer").contains("software"), qEnvironmentVariableIsSet("EXPECT_SOFTWARE"));
    QCOMPARE(explorer.find_child<QComboBox>("device").currentText(), "CPU");
  }

  void test_views_display_shared_stage() {
    ExplorerFixture explorer;
    explorer.press_key(Qt::Key_S);
    explorer.click_checkbox("RandomAffineGPU", TransformList::kForceColumn);
    const auto shared_image =
        compute_reference_image(explorer, [](const Trace& trace) { return trace.shared_end_index; });
    const auto input_image = compute_reference_image(explorer, [](const Trace& /*trace*/) { return 0; });
    QCOMPARE_GT(compute_matching_pixel_fraction(explorer, Side::A, shared_image), 0.99);
    QCOMPARE_LT(compute_matching_pixel_fraction(explorer, Side::A, input_image), 0.5);
    explorer.click_stage("Input", Qt::RightButton);
    QCOMPARE_GT(compute_matching_pixel_fraction(explorer, Side::A, input_image), 0.99);
  }

  void test_occlusion_is_black_hatched_and_outlined() {
    ExplorerFixture explorer;
    explorer.press_key(Qt::Key_S);
    explorer.click_checkbox("RandomCropTransformGPU", TransformList::kForceColumn);
    explorer.click_stage("Crop");
    const Box crop_box = explorer.window.get_view_state().get_stage(Side::B).visible_box.value_or(Box{});
    int outside_count = 0;
    int nonblack_outside_count = 0;
    int nonblack_inside_count = 0;
    int hatched_count = 0;
    for_each_sampled_pixel(explorer, "B Axial", 0, [&](const Index3& voxel, QRgb color) {
      const auto compute_axis_distance = [&](int axis) {
        return std::max(crop_box.start[axis] - voxel[axis],
                        voxel[axis] + 1 - crop_box.start[axis] - crop_box.size[axis]);
      };
      const int distance = std::max(compute_axis_distance(1), compute_axis_distance(2));
      outside_count += distance > 1 ? 1 : 0;
      if (std::abs(distance) > 1)
        (distance > 0 ? nonblack_outside_count : nonblack_inside_count) += qBlue(color) > 10 ? 1 : 0;
      hatched_count += distance > 1 && qRed(color) > 50 ? 1 : 0;
    });
    QVERIFY(outside_count > 40 && nonblack_inside_count > 100);
    QCOMPARE(nonblack_outside_count, 0);
    QVERIFY(hatched_count > 0 && hatched_count < outside_count / 2);
    const Sample& sample_a = explorer.get_displayed_sample(Side::A);
    const auto count_label_voxels = [](const Sample& sample) {
      return static_cast<double>(
          std::count(sample.labels.voxels.get(), sample.labels.voxels.get() + sample.shape.size(), 1));
    };
    QCOMPARE(explorer.find_child<QTreeWidget>("labels").topLevelItem(0)->text(4),
             QStringLiteral("%1 %").arg(qRound(100 - 100 * count_label_voxels(explorer.get_displayed_sample(Side::B)) /
                                                         count_label_voxels(sample_a))));
    const QRectF outline_rect = explorer.find_child<SliceView>("B Axial").map_box_to_widget(crop_box);
    const QPoint edge_point = QPointF(outline_rect.left() + 20, outline_rect.top() - 0.5).toPoint();
    QCOMPARE(explorer.grab_view("B Axial").pixel(edge_point), theme::kCropBoxColor);
    QCOMPARE_NE(explorer.grab_view("A Axial").pixel(edge_point), theme::kCropBoxColor);
  }

  void test_normalization_name_and_output_are_displayed() {
    ExplorerFixture explorer;
    explorer.press_key(Qt::Key_S);
    explorer.click_checkbox("MinMaxNormalizationGPU", TransformList::kForceColumn);
    QCOMPARE(explorer.get_text("scheme"), "Min-max");
    QCOMPARE(explorer.get_stage_titles().back(), "Min-max");
    std::vector<float> expected_image =
        compute_reference_image(explorer, [](const Trace& trace) { return trace.steps.size() - 6; });
    const auto [min_value, max_value] = std::ranges::minmax(expected_image);
    for (float& value : expected_image) value = (value - min_value) / (max_value - min_value);
    QCOMPARE_GT(compute_matching_pixel_fraction(explorer, Side::B, expected_image), 0.95);

    explorer.press_key(Qt::Key_L);
    explorer.click_checkbox("RobustZscoreNormalizationGPU", TransformList::kForceColumn);
    QCOMPARE(explorer.get_text("scheme"), "Robust z-score");
    QCOMPARE_LT(compute_matching_pixel_fraction(explorer, Side::B, expected_image), 0.5);
    explorer.click_checkbox("RobustZscoreNormalizationGPU", TransformList::kNameColumn);
    QCOMPARE_NE(explorer.get_text("scheme"), "Robust z-score");
  }

  void test_override_toggle_changes_and_restores_image() {
    ExplorerFixture explorer;
    explorer.click_checkbox("RandomScharrGPU", TransformList::kForceColumn);
    const QImage forced_image = explorer.grab_view("B Sagittal");
    QVERIFY(explorer.get_stage_titles().contains("Scharr"));
    explorer.click_checkbox("RandomScharrGPU", TransformList::kNameColumn);
    QVERIFY(!explorer.get_stage_titles().contains("Scharr") && explorer.grab_view("B Sagittal") != forced_image);
    QCOMPARE(explorer.get_transform_row("RandomScharrGPU").text(TransformList::kSampledValuesColumn), "off");
    explorer.click_checkbox("RandomScharrGPU", TransformList::kForceColumn);
    QCOMPARE(explorer.grab_view("B Sagittal"), forced_image);
  }

  void test_same_seed_reproduces_image() {
    ExplorerFixture explorer;
    explorer.enter_text("seed", "41");
    const QImage initial_image = explorer.grab_view("B Axial");
    explorer.press_key(Qt::Key_N);
    QCOMPARE(explorer.find_child<QLineEdit>("seed").text(), "42");
    QVERIFY(explorer.grab_view("B Axial") != initial_image);
    explorer.enter_text("seed", "41");
    QCOMPARE(explorer.grab_view("B Axial"), initial_image);
  }

  void test_bracket_key_selects_previous_stage() {
    ExplorerFixture explorer;
    for (int expected_index = static_cast<int>(explorer.get_stage_titles().size()); expected_index-- > 0;
         explorer.press_key(Qt::Key_BracketLeft)) {
      QCOMPARE(explorer.window.get_view_state().get_stage_index(Side::B), expected_index);
    }
  }

  void test_label_overlay_tints_only_labeled_voxels() {
    ExplorerFixture explorer;
    int tinted_count = 0;
    int mismatch_count = 0;
    for_each_sampled_pixel(explorer, "A Axial", 0, [&](const Index3& voxel, QRgb color) {
      const bool is_colored = qRed(color) != qGreen(color) || qGreen(color) != qBlue(color);
      tinted_count += is_colored ? 1 : 0;
      mismatch_count +=
          is_colored != (explorer.get_displayed_sample(Side::A).labels.voxels.get()[compute_voxel_offset(voxel)] > 0)
              ? 1
              : 0;
    });
    QCOMPARE_GT(tinted_count, 20);
    QCOMPARE(mismatch_count, 0);
  }

  void test_click_updates_cursor_in_all_views() {
    ExplorerFixture explorer;
    auto& axial_view = explorer.find_child<SliceView>("A Axial");
    const QImage initial_image = explorer.grab_view("B Sagittal");
    const int slice_index = explorer.window.get_view_state().get_cursor_voxel()[0];
    QTest::mouseClick(&axial_view, Qt::LeftButton, {},
                      axial_view.map_box_to_widget({{slice_index, 40, 30}, {1, 1, 1}}).center().toPoint());
    QVERIFY(explorer.get_text("readout").startsWith(QStringLiteral("voxel (30, 40, %1)").arg(slice_index)));
    QVERIFY(explorer.grab_view("B Sagittal") != initial_image);
  }

  void test_wipe_and_difference_modes_combine_both_stages() {
    ExplorerFixture explorer;
    explorer.enter_text("seed", "22");
    explorer.open_tab("scan tabs", 1);
    explorer.save_screenshots("stages");
    explorer.press_key(Qt::Key_2);
    explorer.save_screenshots("wipe");
    explorer.press_key(Qt::Key_S);
    explorer.click_stage("Equalize");
    const ViewState& view_state = explorer.window.get_view_state();
    const auto get_voxel_value = [&](Side side, const Index3& voxel) {
      return explorer.get_displayed_sample(side).channels[0].data()[compute_voxel_offset(voxel)];
    };
    int mismatch_count = 0;
    for_each_sampled_pixel(explorer, "B Axial", 0, [&](const Index3& voxel, QRgb color) {
      // The phantom's last axis points to the patient's right, which is displayed on the left.
      const Side side = voxel[2] > view_state.get_cursor_voxel()[2] ? Side::A : Side::B;
      const Range intensity_window = view_state.get_intensity_window(view_state.get_stage(side));
      mismatch_count +=
          std::abs(qGreen(color) - 255.0 * std::clamp((get_voxel_value(side, voxel) - intensity_window.low) /
                                                          (intensity_window.high - intensity_window.low),
                                                      0.0F, 1.0F)) > 1.5
              ? 1
              : 0;
    });
    QCOMPARE_LT(mismatch_count, 25);  // The A and B badges occlude some of the 576 sampled pixels.
    explorer.press_key(Qt::Key_3);
    explorer.save_screenshots("difference");
    int colored_count = 0;
    mismatch_count = 0;
    for_each_sampled_pixel(explorer, "B Axial", 0, [&](const Index3& voxel, QRgb color) {
      const float difference = get_voxel_value(Side::B, voxel) - get_voxel_value(Side::A, voxel);
      colored_count += std::abs(difference) > 0.1 ? 1 : 0;
      mismatch_count += std::abs(difference) > 0.1 && (difference > 0) != (qRed(color) > qBlue(color)) ? 1 : 0;
    });
    QVERIFY(colored_count > 100 && mismatch_count == 0);
  }

  void test_volume_view_renders_labels_and_crop_of_selected_stage() {
    ExplorerFixture explorer;
    explorer.enter_text("seed", "22");
    explorer.press_key(Qt::Key_4);
    if (qEnvironmentVariableIsSet("EXPECT_SOFTWARE")) {
      QVERIFY(explorer.get_text("no volume").contains("needs OpenGL"));
      return;
    }
    explorer.save_screenshots("volume");
    const auto count_pixels = [&](const auto& predicate) {
      const QImage image = explorer.find_child<QWidget>("volume").grab().toImage();
      int match_count = 0;
      for (int i = 0; i < image.width() * image.height(); ++i)
        match_count += predicate(image.pixelColor(i % image.width(), i / image.width())) ? 1 : 0;
      return match_count;
    };
    const auto is_crop_box_color = [](const QColor& color) { return color.rgb() == theme::kCropBoxColor; };
    const auto is_label_color = [](const QColor& color) {
      return color.red() > color.green() + 30 && color.green() == color.blue();
    };
    QVERIFY(count_pixels(is_crop_box_color) > 200 && count_pixels(is_label_color) > 500);
    explorer.click_stage("Input");
    QCOMPARE(count_pixels(is_crop_box_color), 0);
    explorer.press_key(Qt::Key_S);
    QCOMPARE(count_pixels(is_label_color), 0);
  }

  void test_normalization_panel_distinguishes_per_batch_and_per_sample_schemes() {
    ExplorerFixture explorer;
    explorer.find_child<QSpinBox>("batch").setValue(8);
    explorer.open_tab("normalization tabs", 1);
    const auto& sample_table = explorer.find_child<QTreeWidget>("samples");
    const auto collect_scheme_names = [&] {
      QSet<QString> scheme_names;
      for (int row = 0; row < sample_table.topLevelItemCount(); ++row)
        scheme_names << sample_table.topLevelItem(row)->text(1);
      return scheme_names;
    };
    QCOMPARE(collect_scheme_names(), QSet{explorer.get_text("scheme")});
    explorer.document.set_json_value({"pipeline", "same_on_batch"}, "false");
    explorer.wait_until_idle();
    QCOMPARE_GT(collect_scheme_names().size(), 2);
    explorer.save_screenshots("samples");
    const QTreeWidgetItem* third_row = sample_table.topLevelItem(2);
    const QString expected_text = third_row->text(1) + third_row->text(2);
    QTest::mouseClick(sample_table.viewport(), Qt::LeftButton, {}, sample_table.visualItemRect(third_row).center());
    explorer.wait_until_idle();
    QCOMPARE(explorer.find_child<QSpinBox>("sample").value(), 2);
    QCOMPARE(explorer.get_text("scheme") + explorer.get_text("measured"), expected_text);
  }

  void test_normalization_panel_reports_skip_reason() {
    const QTemporaryDir directory;
    const Path constant_image_path = directory.filePath("flat.nii").toStdString();
    write_image(constant_image_path, {.grid = {{4, 4, 4}}, .voxels = Device().upload(std::vector(64, 3.0F))}, 1);
    write_file(constant_image_path.string() + ".json", {R"({"GPU": {"MinMaxNormalizationGPU": {}}})"});
    ExplorerFixture explorer;
    explorer.drop_files({constant_image_path, constant_image_path.string() + ".json"});
    QCOMPARE(explorer.get_text("scheme"), "None");
    QCOMPARE(explorer.get_text("measured"), "Min-max was sampled but skipped: the patch is constant");
  }

  void test_gallery_opens_cells_sweeps_parameter_and_exports() {
    const QTemporaryDir directory;
    ExplorerFixture explorer;
    explorer.open_tab("pages", MainWindow::kGalleryPage);
    explorer.save_screenshots("gallery");
    auto& gallery_list = explorer.find_child<QListWidget>("gallery");
    const auto open_cell = [&](int cell_index) {
      QTest::mouseClick(gallery_list.viewport(), Qt::LeftButton, {},
                        gallery_list.visualItemRect(gallery_list.item(cell_index)).center());
      explorer.wait_until_idle();
    };
    QCOMPARE(gallery_list.count(), 24);
    explorer.click_button("Export");
    explorer.submit_file_dialog(directory.filePath("sheet").toStdString());
    QCOMPARE(QImage(directory.filePath("sheet.png")).width(), 6 * 264 + 8);
    open_cell(5);
    QCOMPARE(explorer.preview_controller.get_preview()->trace.sample_key.seed, 6);
    QVERIFY(explorer.find_child<SliceView>("B Axial").isVisible());

    explorer.open_tab("pages", MainWindow::kGalleryPage);
    explorer.find_child<QSpinBox>("count").setValue(4);
    explorer.select_combo_item("varied", "RandomGammaGPU.gamma_range");
    explorer.enter_text("from", "0.5");
    explorer.enter_text("to", "2");
    explorer.save_screenshots("sweep");
    open_cell(2);
    QCOMPARE(explorer.get_transform_row("RandomGammaGPU").text(TransformList::kSampledValuesColumn), "γ 1.5");

    explorer.find_child<QAction>("Export stage B").trigger();
    explorer.submit_file_dialog(directory.filePath("stage.nii.gz").toStdString());
    const Scan exported_scan = read_scan(directory.filePath("stage.nii.gz").toStdString(),
                                         directory.filePath("stage_labels.nii.gz").toStdString());
    QVERIFY(HostVoxels::download(Device(), to_sample(Device(), exported_scan, NormalizationMode::None)) ==
            HostVoxels::download(Device(), explorer.get_displayed_sample(Side::B)));
  }

  void test_shortcuts_select_next_case_and_toggle_preprocessing() {
    REQUIRE_DATA(directory, "hippocampus");
    ExplorerFixture explorer;
    explorer.drop_files({directory});
    const QString first_case_id = explorer.find_child<QComboBox>("case").currentText();
    explorer.press_key(Qt::Key_PageDown);
    const QString second_case_id = explorer.find_child<QComboBox>("case").currentText();
    QVERIFY(first_case_id != second_case_id && explorer.get_text("scan").startsWith(second_case_id));
    QVERIFY(explorer.get_displayed_sample(Side::B).shape == (Shape{40, 56, 40}));
    QCOMPARE(explorer.find_child<QTreeWidget>("labels").topLevelItem(1)->text(0), "2 Posterior");
    QCOMPARE_LE(explorer.window.minimumSizeHint().width(), 1366);
    QCOMPARE_LE(explorer.window.minimumSizeHint().height(), 700);
    explorer.save_screenshots("dataset");
    explorer.press_key(Qt::Key_T);
    QVERIFY(explorer.get_displayed_sample(Side::B).shape ==
            read_volume(directory / "imagesTr" / (second_case_id.toStdString() + "_0000.nii.gz")).grid.shape);
  }

  void test_layout_theme_and_recent_files_persist() {
    REQUIRE_DATA(scan_path, "volumes/spine-t2/image.nii.gz");
    const QTemporaryDir directory;
    for (const bool is_first_launch : {true, false}) {
      Session session({});
      MainWindow window(session, Preferences(directory.filePath("explorer.ini")));
      window.show();
      auto* main_splitter = window.findChild<QSplitter*>("columns");
      if (is_first_launch) {
        main_splitter->setSizes({0, 900, 400});
        window.get_preferences().set_color_scheme(theme::ColorScheme::Light);
        session.get_input_model().open_scan(scan_path);
        QTRY_VERIFY(!session.get_job_tracker().is_busy());
        window.close();
      }
      QCOMPARE(main_splitter->sizes()[0], 0);
      QCOMPARE(window.get_preferences().get_color_scheme(), theme::ColorScheme::Light);
      QVERIFY(window.get_preferences().get_recent_files().value(0).endsWith("spine-t2/image.nii.gz"));
    }
  }

  void test_shortcuts_dialog_lists_menu_shortcuts() {
    ExplorerFixture explorer;
    explorer.press_key(Qt::Key_F1);
    QCOMPARE(explorer.find_child<QTreeWidget>("keys").findItems("Next case", Qt::MatchExactly).at(0)->text(1),
             "PgDown");
    explorer.save_screenshots("shortcuts", &explorer.find_child<QWidget>("shortcuts"));
  }

  void test_patch_size_crops_scan() {
    ExplorerFixture explorer;
    explorer.enter_text("patch", "32, 48, 64");
    QVERIFY(explorer.get_displayed_sample(Side::B).shape == (Shape{32, 48, 64}));
    const QRectF image_rect = explorer.find_child<SliceView>("B Axial").get_image_rect();
    QCOMPARE(image_rect.width() / image_rect.height(), 64.0 / 48);
  }

  void test_drag_and_drop_opens_every_scan_with_paper_config() {
    REQUIRE_DATA(volumes_directory, "volumes");
    ExplorerFixture explorer;
    explorer.drop_files(
        {volumes_directory / "../smauglab-configs/transform_params_one-sequence-to-segment-them-all.json"});
    QVERIFY(explorer.get_text("config").contains("c69b9872"));
    int scan_count = 0;
    for (const auto& directory_entry : std::filesystem::directory_iterator(volumes_directory)) {
      if (!exists(directory_entry.path() / "image.nii.gz")) continue;
      std::vector<Path> file_paths{std::filesystem::directory_iterator(directory_entry), {}};
      std::ranges::sort(file_paths, {}, [](const Path& file_path) { return file_path.filename() != "image.nii.gz"; });
      file_paths.resize(std::min<std::size_t>(file_paths.size(), 2));
      explorer.drop_files({file_paths.rbegin(), file_paths.rend()});
      explorer.press_key(Qt::Key_N);
      QVERIFY2(explorer.find_child<QWidget>("error").isHidden(),
               qPrintable(explorer.find_child<QPlainTextEdit>("error text").toPlainText()));
      QCOMPARE(explorer.preview_controller.get_preview()->request.scan->image.name, file_paths[0].string());
      QCOMPARE(explorer.get_text("scan").contains("No labels"), file_paths.size() == 1);
      const QImage image =
          explorer.grab_view("B Axial").copy(explorer.find_child<SliceView>("B Axial").get_image_rect().toRect());
      QSet<QRgb> distinct_colors;
      for (int i = 0; i < image.width() * image.height(); ++i)
        distinct_colors << image.pixel(i % image.width(), i / image.width());
      QCOMPARE_GT(distinct_colors.size(), 100);
      ++scan_count;
    }
    QCOMPARE(scan_count, 10);
  }

  void test_file_menu_opens_scan_and_labels() {
    REQUIRE_DATA(directory, "volumes/spine-t2");
    ExplorerFixture explorer;
    for (const auto& [action_name, file_name] :
         {std::pair{"Open scan", "image.nii.gz"}, {"Open labels", "levels.nii.gz"}}) {
      explorer.find_child<QAction>(action_name).trigger();
      explorer.submit_file_dialog(directory / file_name);
    }
    QVERIFY(explorer.get_text("scan").contains("60 x 55 x 52, PSR") && explorer.get_text("scan").contains("4 labels"));
  }

  void test_error_is_displayed_as_plain_text_and_preserves_preview() {
    const QTemporaryDir directory;
    const Path config_path = Path(directory.path().toStdString()) / "<b>user.json";
    write_file(config_path, {R"({"GPU": {"<i>Gamma": {}}})"});
    ExplorerFixture explorer;
    const auto initial_preview = explorer.preview_controller.get_preview();
    explorer.drop_files({config_path});
    QVERIFY(explorer.find_child<QWidget>("error").isVisible());
    QVERIFY(explorer.find_child<QPlainTextEdit>("error text")
                .toPlainText()
                .contains("<b>user.json:1:10: error: unknown transform \"<i>Gamma\""));
    QVERIFY(explorer.preview_controller.get_preview() == initial_preview);
  }

  void test_help_menu_runs_selftest() {
    ExplorerFixture explorer;
    explorer.find_child<QAction>("Self-test").trigger();
    auto& dialog = explorer.find_child<QDialog>("selftest");
    const auto* status_label = dialog.findChild<QLabel*>("status");
    QTRY_VERIFY_WITH_TIMEOUT(!status_label->text().startsWith("Comparing"), 300'000);
    QVERIFY2(status_label->text().startsWith("Passed: "), qPrintable(status_label->text()));
    QVERIFY(dialog.findChild<QPlainTextEdit*>("report")->toPlainText().contains("training: plain U-Net, float32"));
    explorer.save_screenshots("selftest", &dialog);
    // Closing the dialog terminates a running self-test.
    explorer.find_child<QAction>("Self-test").trigger();
    for (QDialog* open_dialog : explorer.window.findChildren<QDialog*>("selftest")) open_dialog->close();
    QTRY_VERIFY(explorer.window.findChild<QDialog*>("selftest") == nullptr);
  }
};

QTEST_MAIN(WindowTest)
#include "window_test.moc"
