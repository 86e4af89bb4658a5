#include "ui/editor/widgets/config_form.h"

#include <QCheckBox>
#include <QMenu>

#include "base/text.h"
#include "transforms/registry.h"
#include "ui/common/widgets/widget_helpers.h"

namespace augscope {
namespace {

std::vector<KeyPath> list_block_paths(const JsonNode& root) {
  std::vector<KeyPath> block_paths;
  for (const JsonNode& section_node : root.children) {
    for (const JsonNode& block_node : section_node.children) {
      const TransformDescriptor* descriptor = find_transform_descriptor(block_node.key);
      if (descriptor != nullptr && get_section_name(descriptor->section) == section_node.key)
        block_paths.push_back({section_node.key, block_node.key});
    }
  }
  block_paths.insert(block_paths.end(), {KeyPath{"pipeline"}, KeyPath{"loss"}});
  return block_paths;
}

bool is_nested_block(const Parameter* parameter) {
  return std::ranges::count(list_alternatives(parameter->type), ValueType::Kind::Object, &ValueType::kind) == 1;
}

QString get_group_title(const TransformDescriptor& descriptor) {
  constexpr std::array kGroupTitles{"Geometry", "Occlusion", "Appearance, TA", "Appearance, GE", "Normalization"};
  return descriptor.section == Section::Cpu
             ? ConfigForm::tr("CPU section")
             : ConfigForm::tr(kGroupTitles.at(static_cast<std::size_t>(descriptor.group)));
}

}  // namespace

ConfigForm::ConfigForm(ConfigDocument& config, JobTracker& job_tracker, QWidget* parent)
    : QWidget(parent),
      config_(config),
      job_tracker_(job_tracker),
      block_combo_(create_combo_box(this, "block", tr("The block to edit"))),
      remove_button_(create_tool_button(this, "remove", {}, tr("Remove this transform"),
                                        [this] { config_.remove_key(KeyPath(current_block_path_)); })),
      toolbar_(create_row_widget(this, {block_combo_, make_add_button(), remove_button_}, block_combo_)),
      summary_label_(theme::create_plain_label(this, "summary", true)) {
  setObjectName(QStringLiteral("form"));
  summary_label_->setWordWrap(true);
  summary_label_->setContentsMargins(6, 2, 6, 4);
  scroll_area_->setWidgetResizable(true);
  scroll_area_->setFrameShape(QFrame::NoFrame);
  scroll_area_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  set_column_layout(this, {toolbar_, summary_label_, scroll_area_}, scroll_area_);
  connect(block_combo_, &QComboBox::activated, this,
          [this](int index) { show_block(KeyPath(block_paths_.at(index))); });
  connect(&config, &ConfigDocument::config_opened, this, [this] { is_stale_ = true; });
  connect(&config, &ConfigDocument::document_changed, this, &ConfigForm::refresh_form);
}

QWidget* ConfigForm::make_add_button() {
  QToolButton* button = create_tool_button(this, "add", tr("Add"), tr("Add a transform"), {});
  auto* menu = new QMenu(button);
  std::map<QString, QMenu*> group_menus;
  for (const TransformDescriptor& descriptor : get_transform_registry()) {
    QMenu*& group_menu = group_menus[get_group_title(descriptor)];
    if (group_menu == nullptr) (group_menu = menu->addMenu(get_group_title(descriptor)))->setToolTipsVisible(true);
    const KeyPath block_path{std::string(get_section_name(descriptor.section)), descriptor.name};
    QAction* action = group_menu->addAction(to_qstring(fmt::format("{}\t{}", descriptor.title, descriptor.name)), this,
                                            [this, &descriptor, block_path] {
                                              if (find_node(*config_.get_root_node(), block_path) == nullptr)
                                                config_.add_transform(descriptor);
                                              show_block(block_path);
                                            });
    action->setObjectName(to_qstring("Add " + descriptor.name));
    action->setToolTip(theme::format_plain_tooltip(to_qstring(descriptor.summary)));
  }
  button->setMenu(menu);
  button->setPopupMode(QToolButton::InstantPopup);
  return button;
}

void ConfigForm::show_block(const KeyPath& block_path) {
  is_stale_ = is_stale_ || block_path != current_block_path_;
  current_block_path_ = block_path;
  refresh_form();
}

void ConfigForm::showEvent(QShowEvent* /*event*/) {
  is_stale_ = true;
  refresh_form();
}

void ConfigForm::refresh_form() {
  if (!isVisible()) return;
  const JsonNode* root = config_.get_root_node();
  toolbar_->setEnabled(root != nullptr);
  scroll_area_->setEnabled(root != nullptr);
  if (root == nullptr) {
    summary_label_->setText(tr("The config is not a valid JSON object. Fix it in the Text tab to enable the form."));
    return;
  }
  if (const std::vector<KeyPath> block_paths = list_block_paths(*root);
      std::exchange(block_paths_, block_paths) != block_paths) {
    block_combo_->clear();
    for (const KeyPath& block_path : block_paths_)
      block_combo_->addItem(
          to_qstring(block_path.size() == 1
                         ? block_path[0]
                         : fmt::format("{} ({})", find_transform_descriptor(block_path[1])->title, block_path[1])));
  }
  if (std::ranges::count(block_paths_, current_block_path_) == 0) {
    current_block_path_ = block_paths_[0];
    is_stale_ = true;
  }
  block_combo_->setCurrentIndex(
      static_cast<int>(std::ranges::find(block_paths_, current_block_path_) - block_paths_.begin()));
  remove_button_->setEnabled(current_block_path_.size() == 2);
  summary_label_->setText(to_qstring(find_declaration(get_cached_config_type(), current_block_path_)->description));
  if (std::exchange(is_stale_, false)) rebuild_fields();
  for (const auto& callback : refresh_callbacks_) callback();
}

void ConfigForm::rebuild_fields() {
  refresh_callbacks_.clear();
  // Defer the deletion: a signal from one of the previous widgets may have triggered this rebuild.
  if (QWidget* previous_widget = scroll_area_->takeWidget()) previous_widget->deleteLater();
  auto* page = new QWidget;
  auto* column_layout = new QVBoxLayout(page);
  column_layout->setContentsMargins(6, 0, 2, 4);
  column_layout->setSpacing(3);
  add_fields(*column_layout, current_block_path_,
             find_declaration(get_cached_config_type(), current_block_path_)->type);
  column_layout->addStretch(1);
  scroll_area_->setWidget(page);
}

void ConfigForm::add_fields(QBoxLayout& column_layout, const KeyPath& block_path, const ValueType& type) {
  std::vector<const Parameter*> parameters;
  for (const Parameter& parameter : type.fields) parameters.push_back(&parameter);
  // A field below a nested block would appear to belong to that block.
  std::ranges::stable_partition(parameters, std::not_fn(is_nested_block));
  for (const Parameter* parameter : parameters) {
    KeyPath field_path = block_path;
    field_path.push_back(parameter->name);
    const std::vector<const ValueType*> alternative_types = list_alternatives(parameter->type);
    if (!is_nested_block(parameter)) {
      auto* field_row = new FieldRow(config_, job_tracker_, field_path, column_layout.parentWidget());
      column_layout.addWidget(field_row);
      refresh_callbacks_.emplace_back([field_row] { field_row->refresh_widgets(); });
      continue;
    }
    auto* header_checkbox = new QCheckBox(to_qstring(parameter->name));
    header_checkbox->setObjectName(to_qstring(join(field_path, ".")));
    header_checkbox->setToolTip(theme::format_plain_tooltip(to_qstring(parameter->description)));
    QFont bold_font = font();
    bold_font.setBold(true);
    header_checkbox->setFont(bold_font);
    column_layout.addSpacing(6);
    column_layout.addWidget(header_checkbox);
    connect(header_checkbox, &QCheckBox::clicked, this, [=, this](bool is_checked) {
      is_checked ? config_.set_json_value(field_path, format_inline_json(make_initial_value(*parameter)))
                 : config_.remove_key(field_path);
    });
    refresh_callbacks_.emplace_back([=, this] {
      header_checkbox->setChecked(find_node(*config_.get_root_node(), field_path) != nullptr &&
                                  find_node(*config_.get_root_node(), field_path)->value.is_object());
    });
    add_fields(column_layout, field_path,
               **std::ranges::find(alternative_types, ValueType::Kind::Object, &ValueType::kind));
    column_layout.addSpacing(6);
  }
}

}  // namespace augscope
