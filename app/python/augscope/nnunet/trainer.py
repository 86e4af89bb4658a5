import copy
import functools
import importlib.metadata
import itertools
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from torch import Tensor

from augscope import InputError, Pipeline, Result, _core
from augscope._tensors import IGNORE_LABEL
from augscope.nnunet.oriented_dataset import OrientedDataset

DEFAULT_DEVICE = torch.device("cuda")
CHECKPOINT_TRAINER_NAME = "nnUNetTrainerNoMirroring"
SAVED_CONFIG_STEM = "transform_params_used_for_training"
# The hashes in the directory names of runs that were started before the presets named their axes by anatomy.
RELEASED_PRESET_HASHES = {
    "consistency": "d2afd1b8",
    "contrast-agnostic": "560ee966",
    "default": "30b4ddcb",
    "geometry": "265d9a10",
    "heavy": "dd6ac411",
    "light": "d753db65",
    "random-normalization": "9ef14949",
}
SCHEDULE_ATTRIBUTES = {
    "AUGSCOPE_EPOCHS": "num_epochs",
    "AUGSCOPE_STEPS_PER_EPOCH": "num_iterations_per_epoch",
    "AUGSCOPE_VAL_STEPS": "num_val_iterations_per_epoch",
}


def find_resumed_config(config: str, trainer_name: str, plans: dict[str, Any], configuration: str, fold: int) -> str:
    """Returns the saved config of a run that an earlier version of the preset `config` started, or else `config`."""
    if not plans.get("continue_training") or config not in RELEASED_PRESET_HASHES or Path(config).is_file():
        return config
    current_path, released_path = (
        Path(
            os.environ["nnUNet_results"],  # noqa: SIM112
            plans["dataset_name"],
            f"{trainer_name}-c-{config_hash}__{plans['plans_name']}__{configuration}",
            f"fold_{fold}/{SAVED_CONFIG_STEM}.json",
        )
        for config_hash in (Pipeline(config, seed=0).hash, RELEASED_PRESET_HASHES[config])
    )
    return str(released_path) if released_path.exists() and not current_path.exists() else config


class CpuSectionTransform:
    """Applies the config's CPU section in nnU-Net's data loader, in place of nnU-Net's training transforms."""

    def __init__(
        self, pipeline: Pipeline, dataset: OrientedDataset, configuration_manager: Any, label_manager: Any
    ) -> None:
        self.pipeline = pipeline
        self.dataset = dataset
        self.patch = configuration_manager.patch_size
        self.spacing = configuration_manager.spacing
        self.masked_channels = [
            channel for channel, use_mask in enumerate(configuration_manager.use_mask_for_norm) if use_mask
        ]
        self.ignore_label = label_manager.ignore_label
        self.max_label = max(label_manager.all_labels)

    def __call__(self, image: Tensor, segmentation: Tensor) -> dict[str, Tensor]:
        if self.ignore_label is not None:
            segmentation = segmentation.masked_fill(segmentation == self.ignore_label, IGNORE_LABEL)
        # On a GPU, the GPU section would clamp an undeclared label to the last class.
        if (max_label := int(segmentation.max())) > self.max_label:
            raise InputError(
                f"case {self.dataset.current_case_name}: label value {max_label} is outside the range "
                f"[0, {self.max_label}] declared in dataset.json"
            )
        image, segmentation = self.pipeline.run_cpu_section(
            image,
            segmentation,
            self.patch,
            self.masked_channels,
            spacing=self.spacing,
            orientation=self.dataset.get_orientation(self.dataset.current_case_name),
        )
        return {"image": image, "segmentation": segmentation}


def read_integer_variable(name: str, default_value: int, min_value: int) -> int:
    text = os.environ.get(name, str(default_value))
    if not text.strip().isdecimal() or int(text) < min_value:
        raise InputError(f"{name} must be an integer of at least {min_value}, got {text!r}")
    return int(text)


def check_rank_settings(settings: dict[str, Any]) -> None:
    """Raises InputError on every rank of the default process group unless all ranks have equal `settings`."""
    rank_settings: list[Any] = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(rank_settings, settings)
    for rank, other_settings in enumerate(rank_settings):
        for name, value in rank_settings[0].items():
            if other_settings[name] != value:
                raise InputError(
                    f"all ranks train one model, but the {name} is {value!r} on rank 0 and {other_settings[name]!r} "
                    f"on rank {rank}; start separate jobs for separate models"
                )


def compute_consistency_loss(
    dice_loss: Any, augmented_logits: Tensor, reference_logits: Tensor, loss_mask: Tensor | None
) -> Tensor:
    """Returns the soft Dice loss between `augmented_logits` and `reference_logits`, differentiable in both.

    nnU-Net's Dice loss propagates no gradient to its target. Dice is symmetric, so a second call with swapped
    arguments supplies the gradient of `reference_logits`.
    """
    consistency_loss: Tensor = dice_loss(
        augmented_logits, dice_loss.apply_nonlin(reference_logits.detach()), loss_mask=loss_mask
    )
    if not reference_logits.requires_grad:
        return consistency_loss
    swapped_loss: Tensor = dice_loss(
        reference_logits, dice_loss.apply_nonlin(augmented_logits.detach()), loss_mask=loss_mask
    )
    return consistency_loss + (swapped_loss - swapped_loss.detach())


class nnUNetTrainerAugscope(nnUNetTrainer):
    """Trains with the config in SMAUGLAB_PARAMS_JSON, a path or a preset's name."""

    pipeline: Pipeline

    def __new__(
        cls, plans: Any, configuration: str, fold: int, dataset_json: dict[str, Any], *_: Any, **__: Any
    ) -> "nnUNetTrainerAugscope":
        config = os.environ.get("SMAUGLAB_PARAMS_JSON") or os.environ.get("SMAUGLAB_PARAMS_GPU_JSON")
        if not config:
            raise InputError("SMAUGLAB_PARAMS_JSON is not set: expected a config path or a preset name")
        config = find_resumed_config(config, cls.__name__, plans, configuration, fold)
        pipeline = Pipeline(
            config, seed=read_integer_variable("AUGSCOPE_SEED", 0, 0), label_names=dataset_json["labels"]
        )
        # nnU-Net derives the output directory from the class name.
        trainer: nnUNetTrainerAugscope = object.__new__(type(f"{cls.__name__}-c-{pipeline.hash}", (cls,), {}))
        trainer.pipeline = pipeline
        return trainer

    def __init__(
        self,
        plans: dict[str, Any],
        configuration: str,
        fold: int,
        dataset_json: dict[str, Any],
        device: torch.device = DEFAULT_DEVICE,
    ) -> None:
        super().__init__(plans, configuration, fold, dataset_json, device)
        if self.is_cascaded or len(self.configuration_manager.patch_size) != 3:
            raise InputError(f"configuration {configuration!r} is not supported: it must be 3D and not cascaded")
        for variable_name, attribute_name in SCHEDULE_ATTRIBUTES.items():
            setattr(self, attribute_name, read_integer_variable(variable_name, getattr(self, attribute_name), 1))
        self.pipeline.classes = int(max(self.label_manager.all_labels)) + 1
        self.pipeline._core.check_max_label(self.pipeline.classes - 1)
        self.consistency_config = self.pipeline.config["loss"]["consistency"] or {"enabled": False}

    def configure_rotation_dummyDA_mirroring_and_inital_patch_size(self) -> tuple[Any, Any, Any, None]:
        rotation, use_dummy_2d, initial_patch_size, _ = (
            super().configure_rotation_dummyDA_mirroring_and_inital_patch_size()
        )
        # nnU-Net's test-time mirroring does not exchange paired labels, so it would average left with right.
        self.inference_allowed_mirroring_axes = None
        return rotation, use_dummy_2d, initial_patch_size, None

    def _build_loss(self) -> Any:
        loss = super()._build_loss()
        nnunet_version = tuple(map(int, importlib.metadata.version("nnunetv2").split(".")[:2]))
        if nnunet_version < (2, 9) and self.label_manager.has_regions and self.label_manager.has_ignore_label:
            # These versions sum the masked BCE term over the regions instead of averaging it.
            (loss.loss if self.enable_deep_supervision else loss).weight_ce /= len(
                self.label_manager.foreground_regions
            )
        return loss

    @functools.cached_property
    def datasets(self) -> tuple[OrientedDataset, Any]:
        training_dataset, validation_dataset = super().get_tr_and_val_datasets()
        return OrientedDataset(training_dataset, self.plans_manager.transpose_forward), validation_dataset

    def get_tr_and_val_datasets(self) -> tuple[OrientedDataset, Any]:
        return self.datasets

    def get_training_transforms(self, *_: Any, **__: Any) -> CpuSectionTransform:
        loader_pipeline = copy.copy(self.pipeline)
        loader_pipeline.step = self.current_epoch * self.num_iterations_per_epoch * self.batch_size
        return CpuSectionTransform(loader_pipeline, self.datasets[0], self.configuration_manager, self.label_manager)

    def on_train_start(self) -> None:
        if self.current_epoch == 0:
            _core.check_region_order(json.dumps(self.dataset_json))
        bank_digest = self.pipeline._core.get_bank_digest()
        digest_path = Path(self.output_folder, "domain_bank_digest.txt")
        if self.current_epoch > 0 and digest_path.exists() and digest_path.read_text() != bank_digest:
            raise InputError(
                f"{self.output_folder} was trained with another domain transfer bank; restore that bank, or start "
                "a new run"
            )
        if self.is_ddp:
            check_rank_settings(
                {
                    "model": Path(self.output_folder_base).parts[-2:],
                    "fold": self.fold,
                    "seed": self.pipeline.seed,
                    "bank digest": bank_digest,
                    "first epoch": self.current_epoch,
                    **{variable: getattr(self, attribute) for variable, attribute in SCHEDULE_ATTRIBUTES.items()},
                }
            )
        super().on_train_start()
        if self.is_ddp and torch.distributed.get_rank() != 0:
            return
        if bank_digest:
            digest_path.write_text(bank_digest)
        directory = Path(self.output_folder)
        file_names = (f"{SAVED_CONFIG_STEM}{f'_{index}' if index else ''}.json" for index in itertools.count())
        path = next(
            path
            for path in map(directory.joinpath, file_names)
            if not path.exists() or path.read_bytes() == self.pipeline.text
        )
        path.write_bytes(self.pipeline.text)
        (directory / "transform_params_with_defaults.json").write_text(json.dumps(self.pipeline.config, indent=2))
        self.print_to_log_file(f"augscope: seed {self.pipeline.seed}; config saved to {path}")
        if self.pipeline.label_pairs:
            self.print_to_log_file(f"augscope: a left-right flip exchanges the labels {self.pipeline.label_pairs}")

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        self.pipeline.step = self.current_epoch * self.num_iterations_per_epoch

    def build_targets(self, labels: Tensor) -> Tensor | list[Tensor]:
        label_manager = self.label_manager
        if label_manager.has_regions:
            region_labels = [
                *label_manager.foreground_regions,
                *([IGNORE_LABEL] if label_manager.has_ignore_label else []),
            ]
            target = torch.cat([torch.isin(labels, labels.new_tensor(values)) for values in region_labels], 1)
        else:
            target = labels.masked_fill(labels == IGNORE_LABEL, label_manager.ignore_label or 0)
        if not self.enable_deep_supervision:
            return target
        strides = np.rint(1 / np.array(self._get_deep_supervision_scales())).astype(int)
        return [
            target[:, :, stride_z // 2 :: stride_z, stride_y // 2 :: stride_y, stride_x // 2 :: stride_x]
            for stride_z, stride_y, stride_x in strides
        ]

    def compute_losses(self, result: Result) -> tuple[Tensor, Tensor | None]:
        """Returns the total loss and the consistency loss, which is None if `result` has no reference."""
        assert result.labels is not None
        output = self.network(result.image)
        loss = self.loss(output, self.build_targets(result.labels))
        if result.reference is None:
            return loss, None
        weight = self.consistency_config["weight"]
        with torch.set_grad_enabled(weight > 0 and not self.consistency_config["detach_reference"]):
            reference_logits = self.network(result.reference)
        if self.enable_deep_supervision:
            output, reference_logits = output[0], reference_logits[0]
        dice_loss = (self.loss.loss if self.enable_deep_supervision else self.loss).dc
        consistency_loss = compute_consistency_loss(
            dice_loss,
            output,
            reference_logits,
            result.kept_mask() if self.consistency_config["mask_occluded"] else None,
        )
        return loss + weight * consistency_loss if weight > 0 else loss, consistency_loss

    def train_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        image, labels = (batch[key].to(self.device, non_blocking=True) for key in ("data", "target"))
        result = self.pipeline.run(
            image,
            labels,
            reference=self.consistency_config["enabled"],
            spacing=self.configuration_manager.spacing,
            orientation=[self.datasets[0].get_orientation(case_name) for case_name in batch["keys"]],
        )
        self.optimizer.zero_grad(set_to_none=True)
        with torch.autocast(self.device.type, enabled=self.device.type == "cuda"):
            loss, consistency_loss = self.compute_losses(result)
        scaler = self.grad_scaler or torch.GradScaler(enabled=False)
        torch.autograd.backward(scaler.scale(loss))
        scaler.unscale_(self.optimizer)
        gradient_norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), 12)
        if scaler.is_enabled() or gradient_norm.isfinite():
            scaler.step(self.optimizer)
            scaler.update()
        if not loss.isfinite():
            case_names = ",".join(batch["keys"])
            self.print_to_log_file(
                f"non-finite loss: epoch={self.current_epoch} step={self.pipeline.step - 1} keys={case_names}"
            )
        return {
            "loss": loss.detach().cpu().numpy(),
            "consistency": np.nan if consistency_loss is None else consistency_loss.item(),
        }

    def on_train_epoch_end(self, train_outputs: list[dict[str, Any]]) -> None:
        super().on_train_epoch_end(train_outputs)
        if self.consistency_config["enabled"]:
            mean_consistency, weight = (
                np.mean([step["consistency"] for step in train_outputs]),
                self.consistency_config["weight"],
            )
            self.print_to_log_file(
                f"consistency: soft dice {-mean_consistency:.4f} over {len(train_outputs)} batches, weight {weight}, "
                f"contributing {weight * mean_consistency:.4f} to train_loss"
            )

    def save_checkpoint(self, filename: str) -> None:
        """Saves a checkpoint that names CHECKPOINT_TRAINER_NAME, a built-in nnU-Net trainer with the same network."""
        original_name, type(self).__name__ = type(self).__name__, CHECKPOINT_TRAINER_NAME
        try:
            super().save_checkpoint(filename)
        finally:
            type(self).__name__ = original_name
