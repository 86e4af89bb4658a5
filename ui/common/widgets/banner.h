// Non-modal message bar above a panel. The panel's content remains visible and usable.
#pragma once

#include <QHBoxLayout>
#include <QPlainTextEdit>

#include "ui/common/widgets/theme.h"

namespace augscope {

class Banner : public QWidget {
  Q_OBJECT

 public:
  Banner(const char* object_name, theme::ColorRole color_role, QWidget* parent);

  /// Shows the banner and appends `message` unless it is already displayed. A hidden banner is cleared first.
  void append_message(const QString& message);
  void add_button(const QString& text, std::function<void()> callback);

 protected:
  void paintEvent(QPaintEvent* event) override;

  void resizeEvent(QResizeEvent* event) override;

 private:
  void update_height();
  theme::ColorRole color_role_;
  QHBoxLayout* layout_ = new QHBoxLayout(this);
  QPlainTextEdit* text_edit_ = new QPlainTextEdit(this);
};

}  // namespace augscope
