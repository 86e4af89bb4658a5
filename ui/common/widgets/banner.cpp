#include "ui/common/widgets/banner.h"

#include <QPainter>
#include <QPushButton>

namespace augscope {

Banner::Banner(const char* object_name, theme::ColorRole color_role, QWidget* parent)
    : QWidget(parent), color_role_(color_role) {
  setObjectName(QLatin1StringView(object_name));
  text_edit_->setObjectName(objectName() + QStringLiteral(" text"));
  text_edit_->setReadOnly(true);
  text_edit_->setFrameShape(QFrame::NoFrame);
  text_edit_->setFocusPolicy(Qt::ClickFocus);
  text_edit_->viewport()->setAutoFillBackground(false);
  layout_->setContentsMargins(8, 3, 4, 3);
  layout_->addWidget(text_edit_, 1);
  setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed);
  hide();
}

void Banner::append_message(const QString& message) {
  if (isHidden()) text_edit_->clear();
  show();
  if (!text_edit_->toPlainText().contains(message)) text_edit_->appendPlainText(message);
  text_edit_->moveCursor(QTextCursor::Start);
  update_height();
}

void Banner::update_height() {
  const int line_height = fontMetrics().lineSpacing();
  const QRect text_bounds = fontMetrics().boundingRect(QRect(0, 0, text_edit_->width() - 16, 0), Qt::TextWrapAnywhere,
                                                       text_edit_->toPlainText());
  text_edit_->setFixedHeight(std::clamp(text_bounds.height() + (text_bounds.height() > line_height ? line_height : 0),
                                        line_height, 6 * line_height) +
                             12);
}

void Banner::resizeEvent(QResizeEvent* /*event*/) { update_height(); }

void Banner::add_button(const QString& text, std::function<void()> callback) {
  auto* button = new QPushButton(text, this);
  button->setObjectName(text);
  connect(button, &QPushButton::clicked, this, [this, callback = std::move(callback)] {
    hide();
    if (callback) callback();
  });
  layout_->addWidget(button, 0, Qt::AlignTop);
}

void Banner::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  QColor color = theme::get_color(color_role_);
  painter.fillRect(QRect(0, 0, 3, height()), color);
  color.setAlpha(45);
  painter.fillRect(rect(), color);
}

}  // namespace augscope
