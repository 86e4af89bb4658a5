// Widget factories, layout helpers and file dialogs shared by the panels.
#pragma once

#include <QBoxLayout>
#include <QComboBox>
#include <QSpinBox>
#include <QToolButton>
#include <QTreeWidget>
#include <functional>

#include "ui/common/widgets/theme.h"

namespace augscope {

/// These functions lay out `widgets` in a row or column with narrow margins. A null entry adds a stretch item;
/// `stretch_widget` expands to fill the remaining space.
QBoxLayout* create_row_layout(const QList<QWidget*>& widgets, QWidget* stretch_widget = nullptr);
void set_column_layout(QWidget* parent, const QList<QWidget*>& widgets, QWidget* stretch_widget);
[[nodiscard]] QWidget* create_row_widget(QWidget* parent, const QList<QWidget*>& widgets,
                                         QWidget* stretch_widget = nullptr);

/// Creates a tool button whose object name is `text`, or `tooltip` if `text` is empty.
QToolButton* create_tool_button(QWidget* parent, const char* icon_name, const QString& text, const QString& tooltip,
                                std::function<void()> callback);
[[nodiscard]] QLabel* create_caption_label(QWidget* parent, const QString& text);
/// Creates the empty state of a page: the centered `text` and one button per entry of `actions`.
[[nodiscard]] QWidget* create_empty_state_widget(QWidget* parent, const QString& text, const QList<QAction*>& actions);
[[nodiscard]] QSpinBox* create_spin_box(QWidget* parent, const char* object_name, int min_value, int max_value,
                                        const QString& tooltip);
/// Creates a combo box whose width is independent of its longest item.
[[nodiscard]] QComboBox* create_combo_box(QWidget* parent, const char* object_name, const QString& tooltip);
/// Creates a flat read-only table. Column `stretch_column` expands to fill the remaining width.
[[nodiscard]] QTreeWidget* create_table(QWidget* parent, const char* object_name, const QStringList& header_labels,
                                        int stretch_column);

/// Forwards the wheel events of `widget` to its parent, so that scrolling a form does not change a value.
void ignore_wheel_events(QWidget* widget);

/// The `show_*_dialog` functions return immediately and later call `callback` with the selected path. The save dialog
/// prompts before overwriting a file, and appends the first of `file_extensions` to a name without an extension.
using PathCallback = std::function<void(const Path&)>;
void show_open_dialog(QWidget* parent, const QString& title, const Path& initial_path, const QString& name_filter,
                      PathCallback callback);
void show_directory_dialog(QWidget* parent, const QString& title, const Path& initial_path, PathCallback callback);
void show_save_dialog(QWidget* parent, const QString& title, const Path& suggested_path,
                      const std::vector<std::string>& file_extensions, PathCallback callback);

}  // namespace augscope
