#pragma once

#include <QAction>

namespace augscope {

/// Menu actions that the toolbar and the pages also display.
struct SharedActions {
  QAction* open_scan_action = nullptr;
  QAction* open_dataset_action = nullptr;
  QAction* previous_case_action = nullptr;
  QAction* next_case_action = nullptr;
  QAction* previous_seed_action = nullptr;
  QAction* next_seed_action = nullptr;
  QAction* start_training_action = nullptr;
  QAction* open_run_action = nullptr;
  QAction* open_audit_action = nullptr;
  QList<QAction*> comparison_actions;
};

}  // namespace augscope
