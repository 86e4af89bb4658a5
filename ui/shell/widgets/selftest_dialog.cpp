#include "ui/shell/widgets/selftest_dialog.h"

#include <QApplication>
#include <QClipboard>
#include <QDialog>
#include <QDialogButtonBox>
#include <QFontDatabase>
#include <QLabel>
#include <QPlainTextEdit>
#include <QProcess>
#include <QPushButton>
#include <QVBoxLayout>

#include "ui/common/models/qstring_conversion.h"

namespace augscope {
namespace {

class SelftestDialog : public QDialog {
 public:
  SelftestDialog(QWidget& parent, const std::string& device_name)
      : QDialog(&parent), status_label_(new QLabel(this)), report_edit_(new QPlainTextEdit(this)) {
    setObjectName(QStringLiteral("selftest"));
    setWindowTitle(tr("Self-test"));
    setAttribute(Qt::WA_DeleteOnClose);
    status_label_->setObjectName(QStringLiteral("status"));
    status_label_->setTextFormat(Qt::PlainText);
    status_label_->setWordWrap(true);
    report_edit_->setObjectName(QStringLiteral("report"));
    report_edit_->setReadOnly(true);
    report_edit_->setLineWrapMode(QPlainTextEdit::NoWrap);
    report_edit_->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));
    auto* button_box = new QDialogButtonBox(QDialogButtonBox::Close, this);
    connect(button_box, &QDialogButtonBox::rejected, this, &QDialog::close);
    connect(button_box->addButton(tr("Copy report"), QDialogButtonBox::ActionRole), &QPushButton::clicked, this,
            [this] { QApplication::clipboard()->setText(report_edit_->toPlainText()); });
    auto* layout = new QVBoxLayout(this);
    layout->addWidget(status_label_);
    layout->addWidget(report_edit_);
    layout->addWidget(button_box);
    resize(900, 560);
    start_process(device_name);
  }

  ~SelftestDialog() override {
    process_.disconnect(this);
    process_.kill();
    process_.waitForFinished();
  }

 private:
  void start_process(const std::string& device_name) {
    status_label_->setText(tr("Comparing every transform, a training step and a prediction with one CPU thread…"));
    process_.setProcessChannelMode(QProcess::MergedChannels);
    connect(&process_, &QProcess::readyRead, this, [this] {
      while (process_.canReadLine()) report_edit_->appendPlainText(QString::fromUtf8(process_.readLine().chopped(1)));
    });
    connect(&process_, &QProcess::errorOccurred, this,
            [this] { status_label_->setText(tr("Failed: %1: %2").arg(process_.program(), process_.errorString())); });
    connect(&process_, &QProcess::finished, this, [this](int exit_code, QProcess::ExitStatus exit_status) {
      if (exit_status != QProcess::NormalExit) return;
      const QString last_line = report_edit_->toPlainText().section(u'\n', -1);
      status_label_->setText((exit_code == 0 ? tr("Passed: %1") : tr("Failed: %1")).arg(last_line));
    });
    process_.start(QCoreApplication::applicationDirPath() + QStringLiteral("/augscope"),
                   {QStringLiteral("selftest"), QStringLiteral("--device"), to_qstring(device_name)});
  }

  QLabel* status_label_;
  QPlainTextEdit* report_edit_;
  QProcess process_;
};

}  // namespace

void show_selftest_dialog(QWidget& parent, const std::string& device_name) {
  (new SelftestDialog(parent, device_name))->show();
}

}  // namespace augscope
