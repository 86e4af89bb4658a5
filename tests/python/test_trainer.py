"""Tests nnUNetTrainerAugscope in unmodified nnU-Net."""

import multiprocessing
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from nnunetv2.imageio.nibabel_reader_writer import NibabelIO, NibabelIOWithReorient
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO, SimpleITKIOWithReorient
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor, predict_entry_point
from nnunetv2.run.run_training import get_trainer_from_args, run_training_entry
from nnunetv2.training.loss.dice import MemoryEfficientSoftDiceLoss

from augscope import InputError
from augscope.nnunet.oriented_dataset import compute_orientation
from augscope.nnunet.trainer import check_rank_settings, compute_consistency_loss
from support.datasets import edit_json, make_dataset, prepare_dataset, run_preprocess, shrink_network
from support.nnunet import NnUNetRunner
from support.program import REPOSITORY_ROOT, load_volume, run_cli, save_volume, write_json

TRAINER_NAME = "nnUNetTrainerAugscope"
REGION_OVERRIDES = {"labels": {"background": 0, "all": [1, 2], "inner": 1, "ignore": 3}, "regions_class_order": [2, 1]}


@pytest.fixture(scope="module")
def trainer_directory():
    return subprocess.check_output([sys.executable, "-m", "augscope.nnunet"], text=True).strip()


@pytest.fixture
def nnunet(tmp_path, monkeypatch, trainer_directory):
    """Configures this process for nnU-Net, with forked workers: a new interpreter takes seconds to import it."""
    runner = NnUNetRunner(tmp_path)
    environment = {"nnUNet_extTrainer": trainer_directory, "nnUNet_n_proc_DA": "0", "AUGSCOPE_EPOCHS": "1"}
    environment |= {"AUGSCOPE_STEPS_PER_EPOCH": "2", "AUGSCOPE_VAL_STEPS": "1"}
    for name, value in (runner.env | environment).items():
        monkeypatch.setenv(name, value)
    fork_context = multiprocessing.get_context("fork")
    monkeypatch.setattr(multiprocessing, "get_context", lambda *_: fork_context)
    # nnU-Net's commands would use one thread per CPU, and a process that has run OpenMP threads cannot fork safely.
    monkeypatch.setattr(multiprocessing, "cpu_count", lambda: 1)
    torch.set_num_threads(1)
    return runner


@pytest.fixture
def run_command(monkeypatch, capsys):
    def run_entry_point(entry_point, *arguments):
        monkeypatch.setattr(sys, "argv", ["nnUNetv2", *map(str, arguments), "-device", "cpu"])
        entry_point()
        return capsys.readouterr().out

    return run_entry_point


def create_trainer(monkeypatch, config, continue_training=False):
    monkeypatch.setenv("SMAUGLAB_PARAMS_JSON", str(config))
    return get_trainer_from_args(
        "1", "3d_fullres", "all", TRAINER_NAME, "nnUNetPlans", continue_training, torch.device("cpu")
    )


def test_consistency_loss_and_gradients_match_soft_dice():
    logits = [torch.randn(2, 3, 4, 5, 6, requires_grad=True) for _ in range(2)]
    loss_mask = (torch.rand(2, 1, 4, 5, 6) > 0.3).float()
    augmented_probabilities, reference_probabilities = (
        branch_logits.softmax(1)[:, 1:] * loss_mask for branch_logits in logits
    )
    expected = -(
        (2 * (augmented_probabilities * reference_probabilities).sum((2, 3, 4)) + 1e-5)
        / ((augmented_probabilities + reference_probabilities).sum((2, 3, 4)) + 1e-5)
    ).mean()
    dice_loss = MemoryEfficientSoftDiceLoss(
        lambda scores: scores.softmax(1), batch_dice=False, do_bg=False, smooth=1e-5, ddp=False
    )
    actual = compute_consistency_loss(dice_loss, *logits, loss_mask)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(torch.autograd.grad(actual, logits), torch.autograd.grad(expected, logits))


@pytest.mark.parametrize("overrides", [{}, REGION_OVERRIDES], ids=["classes", "regions"])
def test_nnunet_trains_resumes_and_predicts(nnunet, run_command, monkeypatch, tmp_path, overrides):
    raw_dataset = make_dataset(nnunet.raw_directory / "Dataset001_Test", case_count=3, **overrides)
    prepare_dataset(raw_dataset, nnunet.preprocessed_directory)
    monkeypatch.setenv("SMAUGLAB_PARAMS_JSON", "consistency")
    arguments = (run_training_entry, 1, "3d_fullres", 0, "-tr", TRAINER_NAME)
    stdout = run_command(*arguments)
    assert re.search(r"consistency: soft dice 0\.\d+ over 2 batches, weight 0.5, contributing -0", stdout)
    trainer_name = f"{TRAINER_NAME}-c-{run_cli('hash', 'consistency').stdout[:8]}"
    (fold_directory,) = nnunet.results_directory.rglob("fold_0")
    assert fold_directory.parent.name == f"{trainer_name}__nnUNetPlans__3d_fullres"
    if overrides:
        monkeypatch.setenv("AUGSCOPE_EPOCHS", "2")
        stdout = run_command(*arguments, "--c")
        assert "Epoch 1" in stdout
        assert "Epoch 0" not in stdout
        return
    monkeypatch.delenv("nnUNet_extTrainer")
    predictor = nnUNetPredictor(device=torch.device("cpu"))
    predictor.initialize_from_trained_model_folder(str(fold_directory.parent), [0])
    assert predictor.allowed_mirroring_axes is None
    run_command(
        *(predict_entry_point, "-i", raw_dataset / "imagesTr", "-o", tmp_path / "out", "-d", 1, "-c", "3d_fullres"),
        *("-f", 0, "-tr", trainer_name, "-npp", 0, "-nps", 0),
    )
    assert (
        load_volume(tmp_path / "out/case_00.nii.gz").shape == load_volume(raw_dataset / "labelsTr/case_00.nii.gz").shape
    )


@pytest.mark.parametrize(
    ("reader", "expected"),
    [(SimpleITKIO, "PRI"), (NibabelIO, "PRI"), (SimpleITKIOWithReorient, "RSA"), (NibabelIOWithReorient, "RSA")],
)
def test_case_orientation_follows_reader_and_transpose(tmp_path, reader, expected):
    pir_affine = np.array([[0, 0, 3, 0], [-1, 0, 0, 0], [0, -2, 0, 0], [0, 0, 0, 1.0]])
    path = save_volume(tmp_path / "scan.nii.gz", np.zeros((3, 4, 5), np.float32), pir_affine)
    assert compute_orientation(reader().read_images([str(path)])[1], (2, 0, 1)) == expected


@pytest.mark.parametrize(
    "section",
    [
        {"CPU": {"MirrorTransform": {"allowed_axes": [0, 1, 2]}}},
        {"GPU": {"RandomFlipTransformGPU": {"p": 1, "flip_axis": [0, 1, 2]}}, "pipeline": {"same_on_batch": False}},
    ],
    ids=["cpu section", "gpu section"],
)
def test_trainer_keeps_each_label_on_its_side(nnunet, monkeypatch, tmp_path, section):
    """The two cases are stored as RAS and as ARS, so they differ in the array axis that runs from left to right."""
    labels_json = {"background": 0, "kidney_left": 1, "kidney_right": 2}
    raw_dataset = make_dataset(
        nnunet.raw_directory / "Dataset001_Test", 2, labels=labels_json, overwrite_image_reader_writer="SimpleITKIO"
    )
    labels = np.zeros((16, 16, 16), np.uint8)
    labels[2:9, 2:9, 4:7], labels[2:9, 2:9, 9:12] = 1, 2
    image = (100 + 50 * (labels > 0)).astype(np.float32)
    for case_index, axis_order in enumerate([(0, 1, 2), (0, 2, 1)]):
        affine = np.eye(4)[[case_index, 1 - case_index, 2, 3]]
        for name, array in ((f"imagesTr/case_0{case_index}_0000", image), (f"labelsTr/case_0{case_index}", labels)):
            save_volume(raw_dataset / f"{name}.nii.gz", array.transpose(axis_order), affine)
    dataset = run_preprocess(raw_dataset, nnunet.preprocessed_directory, "--keep-plans", array_format="b2nd")
    edit_json(dataset / "nnUNetPlans.json", lambda plans: shrink_network(plans, batch_size=8))
    trainer = create_trainer(monkeypatch, write_json(tmp_path / "flip.json", section))
    trainer.on_train_start()
    results, compute_losses = [], trainer.compute_losses
    trainer.compute_losses = lambda result: results.append(result) or compute_losses(result)
    side_offsets = []
    for _ in range(3):
        batch = next(trainer.dataloader_train)
        trainer.train_step(batch)
        for case_name, sample_labels in zip(batch["keys"], results[-1].labels[:, 0], strict=True):
            left_indices, right_indices = (
                (sample_labels == label).nonzero()[:, 2 if case_name == "case_00" else 1] for label in (1, 2)
            )
            if len(left_indices) > 0 and len(right_indices) > 0:
                side_offsets.append(right_indices.min() - left_indices.max())
    assert len(side_offsets) > 12
    assert min(side_offsets) > 0
    assert pickle.loads(pickle.dumps(trainer.datasets[0])).get_orientation("case_01") == "SRA"


def test_trainer_resumes_run_of_released_preset(nnunet, monkeypatch):
    prepare_dataset(make_dataset(nnunet.raw_directory / "Dataset001_Test", 2), nnunet.preprocessed_directory)
    released_config = REPOSITORY_ROOT / "tests/released/fixtures/fe6b0d3/presets/light.json"
    released_trainer = create_trainer(monkeypatch, released_config)
    released_trainer.on_train_start()
    assert create_trainer(monkeypatch, "light", continue_training=True).output_folder == released_trainer.output_folder
    assert create_trainer(monkeypatch, "light").output_folder != released_trainer.output_folder


def test_trainer_rejects_changed_bank_on_resume(nnunet, monkeypatch, tmp_path):
    prepare_dataset(make_dataset(nnunet.raw_directory / "Dataset001_Test", 2), nnunet.preprocessed_directory)
    block = {"bank_path": str(tmp_path / "bank.npz"), "any_source": True}
    config = write_json(tmp_path / "config.json", {"GPU": {"RandomDomainTransferGPU": block}})

    def start_training(exponent, epoch):
        curves = np.linspace(0, 1, 5, dtype=np.float32)[None] ** exponent
        np.savez(block["bank_path"], labels=np.array(["A", "B"]), L=5, num_classes=1, A__B=curves)
        trainer = create_trainer(monkeypatch, config)
        trainer.current_epoch = epoch
        trainer.on_train_start()

    start_training(1, 0)
    start_training(1, 1)
    with pytest.raises(InputError, match="another domain transfer bank"):
        start_training(2, 1)


def test_trainer_rejects_labels_that_it_would_learn_wrongly(nnunet, monkeypatch):
    raw_dataset = make_dataset(nnunet.raw_directory / "Dataset001_Test", 2)
    dataset_path = prepare_dataset(raw_dataset, nnunet.preprocessed_directory) / "dataset.json"
    edit_json(dataset_path, lambda dataset_json: dataset_json["labels"].pop("rim"))
    with pytest.raises(InputError, match=r"case case_0\d: label value 3 is outside the range \[0, 2\]"):
        create_trainer(monkeypatch, "light").on_train_start()
    edit_json(dataset_path, lambda dataset_json: dataset_json.update(REGION_OVERRIDES, regions_class_order=[1, 2]))
    with pytest.raises(InputError, match="regions_class_order"):
        create_trainer(monkeypatch, "light").on_train_start()


def test_bce_with_ignore_label_is_averaged_over_regions(nnunet, monkeypatch):
    raw_dataset = make_dataset(nnunet.raw_directory / "Dataset001_Test", 2, **REGION_OVERRIDES)
    prepare_dataset(raw_dataset, nnunet.preprocessed_directory)
    trainer = create_trainer(monkeypatch, "light")
    trainer.enable_deep_supervision = False
    loss = trainer._build_loss()
    loss.weight_dice = 0
    # The cross-entropy of a logit of 0 is ln 2 for either target.
    target = trainer.build_targets(torch.tensor([-2, 0, 1, 2]).reshape(1, 1, 1, 2, 2))
    assert loss(torch.zeros(1, 2, 1, 2, 2), target).item() == pytest.approx(np.log(2))


def compare_fold_on_rank(rank, store_path, folds):
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.FileStore(store_path, 2), rank=rank, world_size=2
    )
    try:
        check_rank_settings({"seed": 0, "fold": folds[rank]})
    except InputError as error:
        return str(error)
    finally:
        torch.distributed.barrier()
    return ""


@pytest.mark.parametrize(
    ("folds", "expected_message"), [((3, 3), "^$"), ((0, 1), "fold is 0 on rank 0 and 1 on rank 1")]
)
def test_ranks_with_different_settings_are_rejected(tmp_path, monkeypatch, folds, expected_message):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    processes = [
        context.Process(target=lambda rank=rank: queue.put(compare_fold_on_rank(rank, str(tmp_path / "store"), folds)))
        for rank in range(2)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
        assert process.exitcode == 0
    assert all(re.search(expected_message, queue.get()) for _ in processes)
