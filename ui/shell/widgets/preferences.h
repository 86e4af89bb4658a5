// Persistent explorer settings: window layout, color scheme and recent files.
#pragma once

#include <QMainWindow>
#include <QSettings>

#include "ui/common/widgets/theme.h"

namespace augscope {

class Preferences {
 public:
  /// If `settings_path` is empty, values are stored in memory only.
  explicit Preferences(const QString& settings_path = {});

  [[nodiscard]] theme::ColorScheme get_color_scheme() const;
  void set_color_scheme(theme::ColorScheme scheme);
  /// Returns up to 12 recently opened paths, most recent first.
  [[nodiscard]] QStringList get_recent_files() const;
  void add_recent_file(const QString& path);
  /// Saves the geometry of `window` and the state of each splitter, keyed by object name.
  void save_layout(const QMainWindow& window);
  void restore_layout(QMainWindow& window) const;

 private:
  [[nodiscard]] QVariant get_value(const QString& key) const {
    return settings_ ? settings_->value(key) : in_memory_values_.value(key);
  }
  void set_value(const QString& key, const QVariant& value);

  std::unique_ptr<QSettings> settings_;
  QVariantMap in_memory_values_;
};

}  // namespace augscope
