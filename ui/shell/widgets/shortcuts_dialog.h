#pragma once

#include <QMainWindow>

namespace augscope {

/// Shows a non-modal dialog that lists the menu shortcuts of `window`, the editor shortcuts and the mouse bindings.
void show_shortcuts_dialog(QMainWindow& window);

}  // namespace augscope
