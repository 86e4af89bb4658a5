#include "ui/common/widgets/theme.h"

#include <QApplication>
#include <QFile>
#include <QIconEngine>
#include <QPainter>
#include <QProxyStyle>
#include <QStyleHints>
#include <QStyleOption>
#include <QSvgRenderer>

namespace augscope::theme {
namespace {

/// Draws a visible check box outline. Fusion's outline is a darker shade of the window color and is invisible with a
/// dark palette.
class CheckBoxOutlineStyle final : public QProxyStyle {
 public:
  CheckBoxOutlineStyle() : QProxyStyle(QStringLiteral("Fusion")) {}

  void drawPrimitive(PrimitiveElement element, const QStyleOption* option, QPainter* painter,
                     const QWidget* widget) const override {
    QProxyStyle::drawPrimitive(element, option, painter, widget);
    if (element != PE_IndicatorItemViewItemCheck && element != PE_IndicatorCheckBox) return;
    painter->save();
    painter->setPen(QColor(0x7B828E));
    painter->setBrush(Qt::NoBrush);
    painter->drawRect(option->rect.adjusted(0, 0, -1, -1));
    painter->restore();
  }
};

class ThemedIconEngine final : public QIconEngine {
 public:
  ThemedIconEngine(const char* icon_name, ColorRole role) : icon_name_(icon_name), color_role_(role) {}

  void paint(QPainter* painter, const QRect& bounds, QIcon::Mode mode, QIcon::State /*state*/) override {
    static const QByteArray svg_data = [] {
      QFile file(QStringLiteral(":/icons.svg"));
      return file.open(QIODevice::ReadOnly) ? file.readAll() : QByteArray();
    }();
    static std::map<QRgb, QSvgRenderer> renderers;
    const QColor color = mode == QIcon::Disabled ? QApplication::palette().color(QPalette::Disabled, QPalette::Text)
                                                 : get_color(color_role_);
    QSvgRenderer& renderer =
        renderers.try_emplace(color.rgb(), QByteArray(svg_data).replace("#000", color.name().toLatin1())).first->second;
    const QRectF element_bounds = renderer.boundsOnElement(icon_name_);
    const double scale = std::min(bounds.width(), bounds.height()) / 24.0;
    renderer.render(painter, icon_name_,
                    QRectF(QRectF(bounds).center() + scale * (element_bounds.topLeft() - QPointF(12, 12)),
                           scale * element_bounds.size()));
  }

  QPixmap pixmap(const QSize& size, QIcon::Mode mode, QIcon::State icon_state) override {
    QPixmap result(size);
    result.fill(Qt::transparent);
    QPainter painter(&result);
    paint(&painter, result.rect(), mode, icon_state);
    return result;
  }

  [[nodiscard]] QIconEngine* clone() const override { return new ThemedIconEngine(*this); }

 private:
  QString icon_name_;
  ColorRole color_role_;
};

QColor get_scheme_color(bool use_dark_scheme, ColorRole role) {
  constexpr std::array<QRgb, 10> kDarkColors{0xE4E7EC, 0x939BA8, 0x4CC38A, 0xF0A63E, 0xFF6B6B,
                                             0x7DB8FF, 0x8FD19E, 0xF2B872, 0x4DA3FF, 0xD68CFF};
  constexpr std::array<QRgb, 10> kLightColors{0x1C2128, 0x626B78, 0x14804F, 0xB25E00, 0xC92A2A,
                                              0x0B5CAD, 0x1A7F37, 0xA24E00, 0x2B86EB, 0xAE57E8};
  return {(use_dark_scheme ? kDarkColors : kLightColors).at(static_cast<std::size_t>(role))};
}

}  // namespace

void apply_color_scheme(ColorScheme scheme) {
  const bool use_dark_scheme = scheme == ColorScheme::Dark;
  if (dynamic_cast<CheckBoxOutlineStyle*>(QApplication::style()) == nullptr)
    QApplication::setStyle(new CheckBoxOutlineStyle);
  QApplication::styleHints()->setColorScheme(use_dark_scheme ? Qt::ColorScheme::Dark : Qt::ColorScheme::Light);
  QPalette palette(QColor(use_dark_scheme ? 0x323842 : 0xECEEF1),
                   QColor(use_dark_scheme ? kViewportSeparatorColor : 0xF0F2F5));
  palette.setColor(QPalette::Base, QColor(use_dark_scheme ? 0x181B20 : 0xFFFFFF));
  palette.setColor(QPalette::AlternateBase, QColor(use_dark_scheme ? 0x1F232A : 0xF3F5F8));
  palette.setColor(QPalette::Highlight, QColor(use_dark_scheme ? 0x2F5F9E : 0xB9D7FA));
  palette.setColor(QPalette::Accent, get_scheme_color(use_dark_scheme, ColorRole::SideA));
  palette.setColor(QPalette::ToolTipBase, palette.color(QPalette::Button));
  palette.setColor(QPalette::PlaceholderText, get_scheme_color(use_dark_scheme, ColorRole::Muted));
  for (const auto role :
       {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText, QPalette::HighlightedText}) {
    palette.setColor(role, get_scheme_color(use_dark_scheme, ColorRole::Text));
    palette.setColor(QPalette::Disabled, role, QColor(use_dark_scheme ? 0x6B7280 : 0xA3A9B3));
  }
  QApplication::setPalette(palette);
  QApplication::setWindowIcon(QIcon(QStringLiteral(":/augscope.svg")));
}

bool is_dark_theme() { return QApplication::palette().color(QPalette::Window).lightness() < 128; }

QColor get_color(ColorRole role) { return get_scheme_color(is_dark_theme(), role); }

QIcon create_icon(const char* icon_name, ColorRole role) { return QIcon(new ThemedIconEngine(icon_name, role)); }

void draw_badge(QPainter& painter, QPoint top_left, Side side) {
  const QRect bounds(top_left, QSize(18, 18));
  painter.save();
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(Qt::NoPen);
  painter.setBrush(get_side_color(side));
  painter.drawRoundedRect(bounds, 4, 4);
  QFont font = painter.font();
  font.setBold(true);
  painter.setFont(font);
  painter.setPen(QColor(kViewportBackgroundColor));
  painter.drawText(bounds, Qt::AlignCenter, side == Side::A ? QStringLiteral("A") : QStringLiteral("B"));
  painter.restore();
}

QString format_plain_tooltip(const QString& text) {
  return QStringLiteral("<p style='white-space:pre-wrap'>%1</p>").arg(text.toHtmlEscaped());
}

QLabel* create_plain_label(QWidget* parent, const char* object_name, bool is_muted) {
  auto* label = new QLabel(parent);
  label->setObjectName(QLatin1StringView(object_name));
  label->setTextFormat(Qt::PlainText);
  label->setMinimumWidth(1);
  if (is_muted) label->setForegroundRole(QPalette::PlaceholderText);
  return label;
}

}  // namespace augscope::theme
