// Document model of the open config. Only the JSON text is editable state: the form and the override controls modify it
// through minimal text edits.
#pragma once

#include <QFileSystemWatcher>
#include <QTextDocument>
#include <QTimer>

#include "config/text_edits.h"
#include "pipeline/pipeline.h"
#include "ui/common/models/worker.h"

namespace augscope {

class ConfigDocument : public QObject {
  Q_OBJECT

 public:
  explicit ConfigDocument(JobTracker& job_tracker);

  /// Loads the config `path_or_preset` asynchronously. On a read error, emits JobTracker::job_failed and keeps the
  /// current text. A config with validation errors still opens.
  void open_config(const std::string& path_or_preset);
  /// Opens `config_text` without a save path, so that its file (such as a run's config) is never overwritten. If the
  /// document is modified and its text differs from `discarded_text`, keeps the edits, emits JobTracker::job_failed and
  /// returns false. open_config() applies this check to edits made during loading.
  bool open_copy(const ConfigText& config_text, const std::string& discarded_text);
  /// Discards unsaved edits, and rereads the file if the document has a path.
  void reload_config();
  /// Rereads the config's domain transfer bank asynchronously, and emits validation_finished() if its content changed.
  void reload_changed_bank();
  /// Writes the config to `destination_path`, or to get_path() if `destination_path` is empty, preserving the original
  /// line endings and byte-order mark. Emits JobTracker::job_failed and returns false on an I/O error or an unresolved
  /// external modification.
  bool save_config(const Path& destination_path = {});
  /// Resolves a conflict in favor of the local text: the next save_config() overwrites the external modification.
  void keep_local_changes();

  [[nodiscard]] QTextDocument& get_text_document() { return text_document_; }
  /// Returns the config text as UTF-8 with LF line endings. A TextSpan holds byte offsets into this string.
  [[nodiscard]] const std::string& get_text() const { return text_; }
  [[nodiscard]] int to_character_position(std::size_t byte_offset) const;
  [[nodiscard]] std::size_t to_byte_offset(int character_position) const;
  [[nodiscard]] ConfigText make_snapshot() const { return {source_name_, text_, base_directory_}; }
  [[nodiscard]] const std::string& get_source_name() const { return source_name_; }
  /// Returns the config's file path, which is empty for a preset or a migrated config.
  [[nodiscard]] const Path& get_path() const { return path_; }
  [[nodiscard]] bool is_modified() const { return text_document_.isModified(); }
  [[nodiscard]] bool has_conflict() const { return has_conflict_; }

  /// Returns the root node of the parsed text, or null if the text is not a JSON object.
  [[nodiscard]] const JsonNode* get_root_node() const { return root_node_ ? &*root_node_ : nullptr; }
  [[nodiscard]] bool is_auglab_format() const;
  /// Returns the result of the last completed validation, which is stale while is_validating() is true.
  [[nodiscard]] const ConfigCheckResult& get_validation_result() const { return validation_result_; }
  [[nodiscard]] bool is_validating() const { return is_validating_; }

  /// Applies `edit` as one undo step. `merge_undo` merges it into the previous step, for example while a slider is
  /// dragged.
  void apply_edit(const TextEdit& edit, bool merge_undo = false);
  void set_json_value(const KeyPath& key_path, const std::string& json_text, bool merge_undo = false);
  void remove_key(const KeyPath& key_path);
  void add_transform(const TransformDescriptor& descriptor);
  /// Writes Override::Skip as `p: 0` and Override::Force as `p: 1`. A skipped transform without a `p` parameter is
  /// removed.
  void write_overrides(const Overrides& overrides);
  /// Replaces an AugLab config with an unsaved document in the current format. Returns the migration notes.
  std::vector<std::string> migrate_from_auglab();

 Q_SIGNALS:
  void config_opened();
  /// Emitted when the text, the file path, the modified flag or the conflict state changes.
  void document_changed();
  void validation_finished();

 private:
  bool open_text(const ConfigText& config_text, const Path& path, const std::string& discarded_text);
  void replace_content(const ConfigText& config_text, const Path& path);
  void handle_text_changed();
  void start_validation(bool report_errors);
  void handle_file_changed();
  [[nodiscard]] std::optional<std::string> try_read_file() const;

  JobTracker& job_tracker_;
  QTextDocument text_document_;
  std::string text_;
  std::string source_name_;
  Path path_;
  Path base_directory_;
  std::string saved_bytes_;  ///< File content at the last read or write.
  bool has_conflict_ = false;
  std::optional<JsonNode> root_node_;
  ConfigCheckResult validation_result_;
  bool is_validating_ = false;
  QFileSystemWatcher file_watcher_;
  QTimer debounce_timer_;
  Worker read_worker_;
  Worker validation_worker_;
};

/// Returns the config's type declaration, which is built on the first call.
[[nodiscard]] const ValueType& get_cached_config_type();

}  // namespace augscope
