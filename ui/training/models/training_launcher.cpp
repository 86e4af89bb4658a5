#include "ui/training/models/training_launcher.h"

#include <QCoreApplication>
#include <QProcess>
#include <QRegularExpression>

#include "base/text.h"
#include "datasets/preprocessed/dataset_preparation.h"
#include "ui/common/models/qstring_conversion.h"

namespace augscope {
namespace {

QStringList build_train_arguments(const TrainOptions& train_options) {
  QStringList arguments;
  for (const std::string& argument : train_options.to_arguments()) arguments << to_qstring(argument);
  return arguments;
}

}  // namespace

QString format_train_command(const TrainOptions& train_options) {
  static const QRegularExpression shell_safe_pattern(QStringLiteral(R"(\A(?!=)[A-Za-z0-9_./:=,+-]+\z)"));
  QString command_line = QStringLiteral("augscope");
  for (QString argument : build_train_arguments(train_options))
    command_line += u' ' + (shell_safe_pattern.match(argument).hasMatch()
                                ? argument
                                : u'\'' + argument.replace(u'\'', QStringLiteral("'\\''")) + u'\'');
  return command_line;
}

RunDirectory resolve_run_directory(const TrainOptions& train_options) {
  if (train_options.dataset_source.empty())
    throw InputError("Select a dataset, or enter \"phantom\" for the built-in dataset");
  const std::string dataset_name = resolve_dataset_name(train_options.dataset_source, train_options.plans_selection);
  if (RawDataset::is_raw_dataset(train_options.dataset_source))
    throw_if_errors(train_options.dataset_source, RawDataset::open(train_options.dataset_source).errors);
  if (train_options.output_directory.empty()) throw InputError("Select an output directory");
  check_writable(train_options.output_directory);
  if (!RunDirectory::is_valid_tag(train_options.tag))
    throw InputError(fmt::format(R"(The tag {} must not contain "/" or "__")", quote_text(train_options.tag)));
  RunDirectory run_directory = RunDirectory::from_run_options(
      absolute(Path(train_options.output_directory)), dataset_name, train_options.plans_selection,
      *load_config(RunDirectory::find_config(train_options.config_source)), train_options.tag,
      train_options.settings.fold);
  if (!train_options.resume && run_directory.find_resume_checkpoint())
    throw InputError(fmt::format("{} already contains a checkpoint: set another tag, or open that run to resume it",
                                 run_directory.path.string()));
  return run_directory;
}

Path get_console_log_path(const RunDirectory& run_directory) { return run_directory.path / "console.txt"; }

qint64 launch_training(const TrainOptions& train_options, const RunDirectory& run_directory) {
  create_directory_tree(run_directory.path);
  QProcess process;
  process.setProgram(QCoreApplication::applicationDirPath() + QStringLiteral("/augscope"));
  process.setArguments(build_train_arguments(train_options));
  // If the explorer runs in a task of srun or torchrun, the run must not wait for the other tasks or stop with them.
  QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
  for (const char* variable_name : {"WORLD_SIZE", "MASTER_ADDR", "SLURM_STEP_NUM_TASKS", "TORCHELASTIC_RUN_ID"})
    environment.remove(QLatin1StringView(variable_name));
  process.setProcessEnvironment(environment);
  process.setStandardInputFile(QProcess::nullDevice());
  process.setStandardOutputFile(QProcess::nullDevice());
  process.setStandardErrorFile(to_qstring(get_console_log_path(run_directory)), QIODevice::Append);
  qint64 pid = 0;
  if (!process.startDetached(&pid))
    throw EnvironmentError(
        fmt::format("cannot start {}: {}", process.program().toStdString(), process.errorString().toStdString()));
  return pid;
}

}  // namespace augscope
