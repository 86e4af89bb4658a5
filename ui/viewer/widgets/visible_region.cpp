#include "ui/viewer/widgets/visible_region.h"

#include <QBitmap>
#include <QtMath>

namespace augscope {

QRegion map_visible_region(const StageImage& stage, const SliceLayout& layout, int slice_index,
                           const QTransform& view_transform) {
  const QRectF stage_rect = view_transform.mapRect(layout.to_screen_rect(stage.box));
  const QImage mask_image =
      layout.render_visibility(stage, slice_index, qCeil(std::max(stage_rect.width(), stage_rect.height())));
  if (mask_image.isNull()) return {};
  return QTransform::fromTranslate(stage_rect.left(), stage_rect.top())
      .scale(stage_rect.width() / mask_image.width(), stage_rect.height() / mask_image.height())
      .map(QRegion(QBitmap::fromImage(mask_image, Qt::ThresholdDither)));
}

QRegion compute_region_outline(const QRegion& region, int width_pixels) {
  QRegion dilated_region;
  for (const int offset : {-width_pixels, width_pixels})
    dilated_region += region.translated(offset, 0) + region.translated(0, offset);
  return dilated_region - region;
}

}  // namespace augscope
