#include "ui/shell/widgets/shortcuts_dialog.h"

#include <QDialog>
#include <QMenuBar>

#include "ui/common/widgets/widget_helpers.h"

namespace augscope {

void show_shortcuts_dialog(QMainWindow& window) {
  auto* dialog = new QDialog(&window);
  dialog->setObjectName(QStringLiteral("shortcuts"));
  dialog->setWindowTitle(QObject::tr("Shortcuts"));
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  QTreeWidget* shortcut_table = create_table(dialog, "keys", {QObject::tr("Action"), QObject::tr("Key")}, 0);
  for (const QAction* menu_action : window.menuBar()->actions()) {
    for (const QAction* action : menu_action->menu()->actions()) {
      if (!action->shortcut().isEmpty())
        new QTreeWidgetItem(shortcut_table, {action->text().remove(u'&').remove(u'…'),
                                             action->shortcut().toString(QKeySequence::NativeText)});
    }
  }
  QTreeWidget* mouse_table = create_table(dialog, "mouse", {QObject::tr("Action"), QObject::tr("Mouse or key")}, 0);
  for (const auto& [description, gesture] : {std::pair{"Move the crosshair and the wipe", "Left button"},
                                             {"Change the slice", "Wheel"},
                                             {"Zoom", "Right drag, Ctrl+wheel"},
                                             {"Pan", "Middle drag"},
                                             {"Maximize a plane", "Double click"},
                                             {"Show a stage as B", "Click in the strip"},
                                             {"Show a stage as A", "Right click in the strip"},
                                             {"Go to a transform in the config", "Click in the list"},
                                             {"Complete a name, key or value", "Ctrl+Space"},
                                             {"Show help for a key", "Hover over the key"}})
    new QTreeWidgetItem(mouse_table, {QObject::tr(description), QObject::tr(gesture)});
  dialog->setLayout(create_row_layout({shortcut_table, mouse_table}));
  dialog->resize(740, 600);
  dialog->show();
}

}  // namespace augscope
