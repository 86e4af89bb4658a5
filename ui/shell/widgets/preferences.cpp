#include "ui/shell/widgets/preferences.h"

#include <QSplitter>

namespace augscope {

Preferences::Preferences(const QString& settings_path)
    : settings_(settings_path.isEmpty() ? nullptr : std::make_unique<QSettings>(settings_path, QSettings::IniFormat)) {}

void Preferences::set_value(const QString& key, const QVariant& value) {
  if (settings_) {
    settings_->setValue(key, value);
  } else {
    in_memory_values_[key] = value;
  }
}

theme::ColorScheme Preferences::get_color_scheme() const {
  return get_value(QStringLiteral("theme")).toString() == u"light" ? theme::ColorScheme::Light
                                                                   : theme::ColorScheme::Dark;
}

void Preferences::set_color_scheme(theme::ColorScheme scheme) {
  set_value(QStringLiteral("theme"),
            scheme == theme::ColorScheme::Light ? QStringLiteral("light") : QStringLiteral("dark"));
}

QStringList Preferences::get_recent_files() const { return get_value(QStringLiteral("recent")).toStringList(); }

void Preferences::add_recent_file(const QString& path) {
  QStringList paths = get_recent_files();
  paths.removeAll(path);
  paths.prepend(path);
  set_value(QStringLiteral("recent"), paths.mid(0, 12));
}

void Preferences::save_layout(const QMainWindow& window) {
  set_value(QStringLiteral("layout/window"), window.saveGeometry());
  for (const QSplitter* splitter : window.centralWidget()->findChildren<QSplitter*>())
    set_value(QStringLiteral("layout/") + splitter->objectName(), splitter->saveState());
}

void Preferences::restore_layout(QMainWindow& window) const {
  window.restoreGeometry(get_value(QStringLiteral("layout/window")).toByteArray());
  for (QSplitter* splitter : window.centralWidget()->findChildren<QSplitter*>())
    splitter->restoreState(get_value(QStringLiteral("layout/") + splitter->objectName()).toByteArray());
}

}  // namespace augscope
