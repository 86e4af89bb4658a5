#include "training/run_state.h"

#include "base/text.h"
#include "formats/json_file.h"

namespace augscope {

void RunState::save(const Path& path) const {
  CheckpointWriter writer;
  const std::size_t epoch_count = history.epochs.size();
  const std::optional<double> best_ema_dice = history.find_best_ema_dice(epoch_count);
  Json checkpoint{
      {"network_weights", writer.add_state_dict(train_step.get_parameters())},
      {"logging", history.to_nnunet_logging()},
      {"_best_ema", best_ema_dice ? Json(*best_ema_dice) : Json()},
      {"current_epoch", epoch_count},
      {"init_args",
       {{"plans", dataset.plans.document},
        {"configuration", dataset.plans.configuration_name},
        {"fold", settings.fold == "all" ? Json("all") : Json(std::stoi(settings.fold))},
        {"dataset_json", dataset.dataset_json},
        {"device",
         python::encode_call("torch", "device",
                             Json::array({train_step.get_parameters().get_flat_tensor().is_cpu() ? "cpu" : "cuda"}))}}},
      {"trainer_name", RunDirectory::kTrainerName},
      {"inference_allowed_mirroring_axes", nullptr},
      {"augscope",
       dump_json({{"version", kVersion}, {"identity", run_identity.get_values()}, {"history", history.to_json()}})}};
  train_step.get_optimizer().save_state(
      writer, settings.compute_learning_rate(std::min<std::size_t>(epoch_count, settings.epoch_count - 1)), checkpoint);
  writer.write(path, checkpoint);
}

void RunState::load(const Path& path) {
  const TorchFile file(path);
  with_json_error_context(path, [&] {
    const Json state_text = file.get_field("augscope");
    if (!state_text.is_string())
      throw InputError(
          "cannot resume: the checkpoint has no \"augscope\" key, so it was not written by augscope train");
    const Json saved_state = Json::parse(state_text.get<std::string>());
    if (saved_state.at("version") > kVersion)
      throw InputError(fmt::format("checkpoint version {} is not supported (maximum: {}); upgrade augscope",
                                   dump_json(saved_state.at("version")), kVersion));
    run_identity.check_resumable(saved_state.at("identity"));
    train_step.get_parameters().load(file);
    train_step.get_optimizer().load_state(file);
    history = TrainingHistory::from_json(saved_state.at("history"));
  });
}

}  // namespace augscope
