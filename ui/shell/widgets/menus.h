#pragma once

#include "ui/common/widgets/shared_actions.h"

namespace augscope {

class MainWindow;

/// Populates the menu bar of `window`, which owns the returned actions.
SharedActions build_menus(MainWindow& window);

}  // namespace augscope
