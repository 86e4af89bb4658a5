#include "ui/common/widgets/widget_helpers.h"

#include <QEvent>
#include <QFileDialog>
#include <QHeaderView>

#include "base/text.h"

namespace augscope {
namespace {

class WheelEventFilter final : public QObject {
 public:
  using QObject::QObject;

  bool eventFilter(QObject* /*watched_object*/, QEvent* event) override {
    if (event->type() == QEvent::Wheel) event->ignore();
    return event->type() == QEvent::Wheel;
  }
};

void add_widgets_to_layout(QBoxLayout& layout, const QList<QWidget*>& widgets, const QWidget* stretch_widget) {
  for (QWidget* widget : widgets) {
    if (widget == nullptr) {
      layout.addStretch(1);
    } else {
      layout.addWidget(widget, widget == stretch_widget ? 1 : 0);
    }
  }
}

QFileDialog* create_file_dialog(QWidget* parent, const QString& title, const Path& initial_path,
                                const QString& name_filter, PathCallback callback) {
  auto* dialog = new QFileDialog(parent->window(), title, to_qstring(initial_path.parent_path()), name_filter);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  QObject::connect(dialog, &QFileDialog::fileSelected, parent,
                   [callback = std::move(callback)](const QString& file_path) { callback(file_path.toStdString()); });
  return dialog;
}

}  // namespace

QBoxLayout* create_row_layout(const QList<QWidget*>& widgets, QWidget* stretch_widget) {
  auto* row_layout = new QHBoxLayout;
  row_layout->setContentsMargins({});
  row_layout->setSpacing(4);
  add_widgets_to_layout(*row_layout, widgets, stretch_widget);
  return row_layout;
}

void set_column_layout(QWidget* parent, const QList<QWidget*>& widgets, QWidget* stretch_widget) {
  auto* column_layout = new QVBoxLayout(parent);
  column_layout->setContentsMargins({});
  column_layout->setSpacing(0);
  add_widgets_to_layout(*column_layout, widgets, stretch_widget);
}

QWidget* create_row_widget(QWidget* parent, const QList<QWidget*>& widgets, QWidget* stretch_widget) {
  auto* row_widget = new QWidget(parent);
  row_widget->setLayout(create_row_layout(widgets, stretch_widget));
  row_widget->layout()->setContentsMargins(4, 2, 4, 2);
  return row_widget;
}

QToolButton* create_tool_button(QWidget* parent, const char* icon_name, const QString& text, const QString& tooltip,
                                std::function<void()> callback) {
  auto* button = new QToolButton(parent);
  button->setObjectName(text.isEmpty() ? tooltip : text);
  button->setAccessibleName(button->objectName());
  if (icon_name != nullptr) button->setIcon(theme::create_icon(icon_name));
  button->setText(text);
  button->setToolTip(tooltip);
  button->setToolButtonStyle(text.isEmpty()         ? Qt::ToolButtonIconOnly
                             : icon_name == nullptr ? Qt::ToolButtonTextOnly
                                                    : Qt::ToolButtonTextBesideIcon);
  button->setAutoRaise(icon_name != nullptr);
  if (callback) QObject::connect(button, &QToolButton::clicked, parent, std::move(callback));
  return button;
}

QLabel* create_caption_label(QWidget* parent, const QString& text) {
  auto* label = new QLabel(text, parent);
  label->setForegroundRole(QPalette::PlaceholderText);
  label->setContentsMargins(4, 0, 0, 0);
  return label;
}

QWidget* create_empty_state_widget(QWidget* parent, const QString& text, const QList<QAction*>& actions) {
  auto* page = new QWidget(parent);
  QLabel* label = create_caption_label(page, text);
  label->setAlignment(Qt::AlignCenter);
  label->setContentsMargins(0, 0, 0, 10);
  QList<QWidget*> buttons{nullptr};
  for (QAction* action : actions) {
    QToolButton* button = create_tool_button(page, "play", QStringLiteral("…"), {}, {});
    button->setDefaultAction(action);
    button->setAutoRaise(false);
    buttons << button;
  }
  set_column_layout(page, {nullptr, label, create_row_widget(page, buttons << nullptr), nullptr}, nullptr);
  return page;
}

QSpinBox* create_spin_box(QWidget* parent, const char* object_name, int min_value, int max_value,
                          const QString& tooltip) {
  auto* spin_box = new QSpinBox(parent);
  spin_box->setObjectName(QLatin1StringView(object_name));
  spin_box->setRange(min_value, max_value);
  spin_box->setKeyboardTracking(false);
  spin_box->setToolTip(tooltip);
  return spin_box;
}

QComboBox* create_combo_box(QWidget* parent, const char* object_name, const QString& tooltip) {
  auto* combo_box = new QComboBox(parent);
  combo_box->setObjectName(QLatin1StringView(object_name));
  combo_box->setToolTip(tooltip);
  combo_box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
  combo_box->setMinimumContentsLength(8);
  combo_box->setMaxVisibleItems(25);
  return combo_box;
}

QTreeWidget* create_table(QWidget* parent, const char* object_name, const QStringList& header_labels,
                          int stretch_column) {
  auto* table = new QTreeWidget(parent);
  table->setObjectName(QLatin1StringView(object_name));
  table->setHeaderLabels(header_labels);
  table->setRootIsDecorated(false);
  table->setFrameShape(QFrame::NoFrame);
  table->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  table->setFocusPolicy(Qt::NoFocus);
  table->setSelectionMode(QAbstractItemView::NoSelection);
  table->header()->setStretchLastSection(false);
  table->header()->setMinimumSectionSize(20);
  table->header()->setSectionResizeMode(QHeaderView::ResizeToContents);
  table->header()->setSectionResizeMode(stretch_column, QHeaderView::Stretch);
  return table;
}

void ignore_wheel_events(QWidget* widget) { widget->installEventFilter(new WheelEventFilter(widget)); }

void show_open_dialog(QWidget* parent, const QString& title, const Path& initial_path, const QString& name_filter,
                      PathCallback callback) {
  QFileDialog* dialog = create_file_dialog(parent, title, initial_path, name_filter + QObject::tr(";;All files (*)"),
                                           std::move(callback));
  dialog->setFileMode(QFileDialog::ExistingFile);
  dialog->open();
}

void show_directory_dialog(QWidget* parent, const QString& title, const Path& initial_path, PathCallback callback) {
  QFileDialog* dialog = create_file_dialog(parent, title, initial_path, {}, std::move(callback));
  dialog->setFileMode(QFileDialog::Directory);
  dialog->setOption(QFileDialog::ShowDirsOnly);
  dialog->open();
}

void show_save_dialog(QWidget* parent, const QString& title, const Path& suggested_path,
                      const std::vector<std::string>& file_extensions, PathCallback callback) {
  QFileDialog* dialog = create_file_dialog(parent, title, suggested_path, to_qstring("*" + join(file_extensions, " *")),
                                           std::move(callback));
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setDefaultSuffix(to_qstring(file_extensions.at(0)));
  dialog->selectFile(to_qstring(suggested_path.filename()));
  dialog->open();
}

}  // namespace augscope
