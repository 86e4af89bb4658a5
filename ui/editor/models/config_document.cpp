#include "ui/editor/models/config_document.h"

#include <QTextCursor>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "config/completion.h"
#include "pipeline/migrate.h"
#include "transforms/registry.h"
#include "ui/common/models/qstring_conversion.h"
#include "ui/editor/models/parameter_field.h"

namespace augscope {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

const ValueType& get_cached_config_type() {
  static const ValueType config_type = make_config_type();
  return config_type;
}

ConfigDocument::ConfigDocument(JobTracker& job_tracker)
    : job_tracker_(job_tracker), read_worker_(job_tracker), validation_worker_(job_tracker, false) {
  // Debounce: an external save emits several events, between which the file may be empty or missing.
  debounce_timer_.setSingleShot(true);
  debounce_timer_.setInterval(100);
  connect(&file_watcher_, &QFileSystemWatcher::fileChanged, &debounce_timer_, qOverload<>(&QTimer::start));
  connect(&debounce_timer_, &QTimer::timeout, this, &ConfigDocument::handle_file_changed);
  connect(&text_document_, &QTextDocument::contentsChanged, this, &ConfigDocument::handle_text_changed);
  connect(&text_document_, &QTextDocument::modificationChanged, this, &ConfigDocument::document_changed);
}

void ConfigDocument::open_config(const std::string& path_or_preset) {
  read_worker_.enqueue_job([=, this, discarded_text = text_](const Worker::JobContext& job_context) {
    const ConfigText config_text = ConfigText::find(path_or_preset);
    const Path path = is_regular_file(Path(config_text.source)) ? absolute(Path(config_text.source)) : Path();
    job_context.post_result([=, this] { open_text(config_text, path, discarded_text); });
  });
}

bool ConfigDocument::open_copy(const ConfigText& config_text, const std::string& discarded_text) {
  return open_text(config_text, {}, discarded_text);
}

void ConfigDocument::reload_config() {
  if (path_.empty()) {
    open_copy({source_name_, saved_bytes_, base_directory_}, text_);
  } else {
    open_config(path_);
  }
}

bool ConfigDocument::open_text(const ConfigText& config_text, const Path& path, const std::string& discarded_text) {
  if (is_modified() && text_ != discarded_text) {
    Q_EMIT job_tracker_.job_failed(
        tr("Did not open %1: the current config was edited while loading").arg(to_qstring(config_text.source)));
    return false;
  }
  replace_content(config_text, path);
  start_validation(true);
  return true;
}

void ConfigDocument::replace_content(const ConfigText& config_text, const Path& path) {
  source_name_ = config_text.source;
  path_ = path;
  base_directory_ = config_text.base_directory;
  saved_bytes_ = config_text.text;
  has_conflict_ = false;
  if (!file_watcher_.files().isEmpty()) file_watcher_.removePaths(file_watcher_.files());
  if (!path_.empty()) file_watcher_.addPath(to_qstring(path_));
  text_document_.setPlainText(
      to_qstring(saved_bytes_.substr(saved_bytes_.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0)));
  text_document_.setModified(false);
  Q_EMIT config_opened();
  Q_EMIT document_changed();
}

void ConfigDocument::handle_text_changed() {
  // toPlainText() would also convert non-breaking spaces to regular spaces.
  std::string current_text = text_document_.toRawText().replace(QChar::ParagraphSeparator, u'\n').toStdString();
  if (current_text == text_) return;
  text_ = std::move(current_text);
  DiagnosticList ignored_diagnostics;
  root_node_ = text_.size() <= limits::kMaxConfigBytes ? parse_json_document(text_, ignored_diagnostics) : std::nullopt;
  if (root_node_ && !root_node_->value.is_object()) root_node_.reset();
  start_validation(false);
  Q_EMIT document_changed();
}

void ConfigDocument::start_validation(bool report_errors) {
  is_validating_ = true;
  validation_worker_.replace_jobs(
      [this, report_errors, config_text = make_snapshot()](const Worker::JobContext& job_context) {
        if (config_text.text.size() > limits::kMaxConfigBytes)
          throw InputError(
              fmt::format("the config has {} bytes, which exceeds the limit of 1 MiB", config_text.text.size()));
        job_context.post_result([this, result = check_config(config_text)] {
          validation_result_ = result;
          is_validating_ = false;
          Q_EMIT validation_finished();
        });
        if (report_errors) std::ignore = load_config(config_text);
      });
}

void ConfigDocument::reload_changed_bank() {
  if (is_validating_ || !validation_result_.config || validation_result_.config->bank_digest.empty()) return;
  validation_worker_.replace_jobs(
      [this, config_text = make_snapshot(),
       bank_digest = validation_result_.config->bank_digest](const Worker::JobContext& job_context) {
        const ConfigCheckResult result = check_config(config_text);
        if (result.config && result.config->bank_digest == bank_digest) return;
        job_context.post_result([this, result] {
          validation_result_ = result;
          Q_EMIT validation_finished();
        });
      });
}

std::optional<std::string> ConfigDocument::try_read_file() const {
  try {
    return read_file(path_, limits::kMaxConfigBytes);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void ConfigDocument::handle_file_changed() {
  const std::optional<std::string> file_content = try_read_file();
  if (!file_content) {
    // QFileSystemWatcher cannot watch a deleted file, so poll until it is recreated.
    if (!path_.empty() && file_watcher_.files().isEmpty()) debounce_timer_.start();
    return;
  }
  if (file_watcher_.files().isEmpty()) file_watcher_.addPath(to_qstring(path_));
  if (*file_content == saved_bytes_) return;
  if (is_modified()) {
    has_conflict_ = true;
    Q_EMIT document_changed();
  } else {
    replace_content({source_name_, *file_content, base_directory_}, path_);
    start_validation(false);
  }
}

void ConfigDocument::keep_local_changes() {
  saved_bytes_ = try_read_file().value_or(saved_bytes_);
  has_conflict_ = false;
  // Toggle the modified flag so that no state on the undo stack counts as saved.
  text_document_.setModified(false);
  text_document_.setModified(true);
  Q_EMIT document_changed();
}

bool ConfigDocument::save_config(const Path& destination_path) {
  const Path target_path = destination_path.empty() ? path_ : absolute(destination_path);
  QString text = to_qstring(text_);
  if (saved_bytes_.find("\r\n") != std::string::npos) text.replace(u'\n', QStringLiteral("\r\n"));
  const std::string file_content =
      !is_modified()
          ? saved_bytes_
          : fmt::format("{}{}", saved_bytes_.starts_with(kByteOrderMark) ? kByteOrderMark : "", text.toStdString());
  try {
    if (destination_path.empty() && try_read_file().value_or(saved_bytes_) != saved_bytes_) {
      has_conflict_ = true;
      Q_EMIT document_changed();
      throw InputError(fmt::format(
          "{} was modified by another program: click Keep my edits, then save again to overwrite it", path_.string()));
    }
    write_file(target_path, {file_content}, true);
  } catch (const Error& error) {
    Q_EMIT job_tracker_.job_failed(to_qstring(error.what()));
    return false;
  }
  saved_bytes_ = file_content;
  has_conflict_ = false;
  if (!file_watcher_.files().isEmpty()) file_watcher_.removePaths(file_watcher_.files());
  file_watcher_.addPath(to_qstring(target_path));
  if (std::exchange(path_, target_path) != target_path) {
    source_name_ = target_path;
    base_directory_ = target_path.parent_path();
    start_validation(false);
  }
  text_document_.setModified(false);
  Q_EMIT document_changed();
  return true;
}

int ConfigDocument::to_character_position(std::size_t byte_offset) const {
  return static_cast<int>(to_qstring(text_.substr(0, byte_offset)).size());
}

std::size_t ConfigDocument::to_byte_offset(int character_position) const {
  return to_qstring(text_).left(character_position).toUtf8().size();
}

bool ConfigDocument::is_auglab_format() const { return root_node_ && is_auglab_config(*root_node_); }

void ConfigDocument::apply_edit(const TextEdit& edit, bool merge_undo) {
  if (edit.apply_to(text_) == text_) return;
  QTextCursor cursor(&text_document_);
  cursor.setPosition(to_character_position(edit.span.begin));
  cursor.setPosition(to_character_position(edit.span.end), QTextCursor::KeepAnchor);
  if (merge_undo) {
    cursor.joinPreviousEditBlock();
  } else {
    cursor.beginEditBlock();
  }
  cursor.insertText(to_qstring(edit.replacement_text));
  cursor.endEditBlock();
}

void ConfigDocument::set_json_value(const KeyPath& key_path, const std::string& json_text, bool merge_undo) {
  if (root_node_) apply_edit(make_set_value_edit(text_, *root_node_, key_path, json_text), merge_undo);
}

void ConfigDocument::remove_key(const KeyPath& key_path) {
  if (root_node_) apply_edit(make_remove_member_edit(*root_node_, key_path));
}

void ConfigDocument::add_transform(const TransformDescriptor& descriptor) {
  const KeyPath key_path{std::string(get_section_name(descriptor.section)), descriptor.name};
  const Parameter& declaration = *find_declaration(get_cached_config_type(), key_path);
  Json block = make_initial_value(declaration);
  // The defaults of these keys are SmaugLab's, whose result depends on the axis order and the spacing of the file.
  for (const Parameter& field : declaration.type.fields) {
    const Json left_right_axis = kAnatomicalAxisNames[kLeftRightWorldAxis];
    if (field.name == "space") block[field.name] = get_space_name(Space::Physical);
    const ParameterField parameter_field({key_path[0], key_path[1], field.name});
    if (parameter_field.accepts_flip_axis_list()) block[field.name] = Json::array({left_right_axis});
    if (std::ranges::count(parameter_field.list_choices(), left_right_axis) > 0) block[field.name] = left_right_axis;
  }
  set_json_value(key_path, format_inline_json(block));
}

void ConfigDocument::write_overrides(const Overrides& overrides) {
  const std::string original_text = text_;
  for (const auto& [transform_name, override_mode] : overrides) {
    const TransformDescriptor& descriptor = *find_transform_descriptor(transform_name);
    const std::string section_name(get_section_name(descriptor.section));
    if (!root_node_ || override_mode == Override::None ||
        find_node(*root_node_, {section_name, transform_name}) == nullptr)
      continue;
    if (!descriptor.probability_options.is_always_applied) {
      set_json_value({section_name, transform_name, "p"}, override_mode == Override::Skip ? "0" : "1",
                     text_ != original_text);
    } else if (override_mode == Override::Skip) {
      apply_edit(make_remove_member_edit(*root_node_, {section_name, transform_name}), text_ != original_text);
    }
  }
}

std::vector<std::string> ConfigDocument::migrate_from_auglab() {
  try {
    const MigrationResult migration = migrate_config(parse_config(make_snapshot()).to_json());
    replace_content(
        {Path(source_name_).stem().string() + " (converted)", dump_json(migration.config, 2) + "\n", base_directory_},
        {});
    text_document_.setModified(true);
    return migration.notes;
  } catch (const InputError& error) {
    Q_EMIT job_tracker_.job_failed(to_qstring(error.what()));
    return {};
  }
}

}  // namespace augscope
