"""Tests the Python package, installed from its wheel."""

import json
import multiprocessing
import os
import pickle
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset

import augscope
from augscope._tensors import clamp_labels
from support.program import REPOSITORY_ROOT, load_volume, run_cli, write_json
from support.samples import PAPER_CONFIG, get_data_path, make_test_volume

GAMMA_CONFIG = {"GPU": {"RandomGammaGPU": {"p": 1}}}
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA device")


def make_batch(batch_size=2):
    image, labels = make_test_volume()
    return [torch.tensor(array).expand(batch_size, 1, -1, -1, -1) for array in (image.astype(np.float32), labels)]


def sample_gamma(pipeline):
    return pipeline.run(*make_batch(1)).traces[0]["transforms"][0]["params"]["channels"][0]["gamma"]


class GammaDataset(Dataset):
    def __init__(self):
        self.pipeline = augscope.Pipeline(GAMMA_CONFIG, seed=1)

    def __len__(self):
        return 4

    def __getitem__(self, _):
        return sample_gamma(self.pipeline)


@pytest.mark.parametrize("config", ["default", PAPER_CONFIG])
def test_output_matches_cli_on_real_scan(tmp_path, config):
    if config == PAPER_CONFIG:
        config = write_json(
            tmp_path / "paper.json", {"GPU": json.loads(get_data_path(PAPER_CONFIG).read_text())["GPU"]}
        )
    volume_paths = [get_data_path(f"volumes/vertebrae-t2/{name}.nii.gz") for name in ("image", "parts")]
    arguments = (
        *("augment", volume_paths[0], "--labels", volume_paths[1], "--config", config),
        *("--seed", 22, "--batch", 2, "--count", 8),
    )
    run_cli(*arguments, "--normalize", "none", "--stages", "--out", tmp_path)
    traces = [json.loads(line) for line in run_cli(*arguments, "--dry-run").stdout.splitlines()]
    image, labels = (
        torch.tensor(load_volume(volume_path).astype(np.float32)).expand(2, 1, -1, -1, -1)
        for volume_path in volume_paths
    )
    scan = nibabel.load(volume_paths[0])
    geometry = {"spacing": scan.header.get_zooms()[::-1], "orientation": nibabel.aff2axcodes(scan.affine)[::-1]}
    pipeline = augscope.Pipeline(config, seed=22)
    for step in range(4):
        result = pipeline.run(image, labels, reference=True, **geometry)
        assert result.traces == traces[2 * step : 2 * step + 2]
        for name in ("image", "labels", "reference"):
            expected = np.stack(
                [load_volume(tmp_path / f"{2 * step + sample_index:03}/{name}.nii.gz") for sample_index in (0, 1)]
            )
            # The package and the executable are built by different compilers.
            np.testing.assert_allclose(getattr(result, name)[:, 0], expected, atol=1e-4 * np.ptp(expected), rtol=0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int64, torch.float32])
def test_labels_keep_dtype_and_inputs_are_unmodified(dtype):
    image, labels = (tensor.contiguous() for tensor in make_batch())
    labels = labels[:, 0].to(dtype)
    original_inputs = image.clone(), labels.clone()
    config = {"GPU": {"RandomFlipTransformGPU": {"p": 1, "flip_axis": [1]}}}
    with torch.autocast("cpu"):
        flipped_image, flipped_labels = augscope.Pipeline(config)(image, labels)
    assert torch.equal(flipped_image, image.flip(3))
    assert flipped_labels.dtype == dtype
    assert torch.equal(flipped_labels, labels.flip(2))
    assert torch.equal(image, original_inputs[0])
    assert torch.equal(labels, original_inputs[1])
    assert augscope.Pipeline(GAMMA_CONFIG)(image, labels)[1] is labels


def test_kept_mask_matches_crop_box():
    image = torch.rand(2, 1, 12, 14, 16) + 1
    result = augscope.Pipeline({"GPU": {"RandomCropTransformGPU": {"p": 1, "crop": [0.4, 0.7]}}}, seed=0).run(image)
    assert 0 < result.kept_mask().mean() < 0.5
    assert torch.equal(result.image[result.kept_mask() == 1], image[result.kept_mask() == 1])
    assert result.image[result.kept_mask() == 0].unique().numel() <= 2


@pytest.mark.parametrize(
    "block",
    [
        {"RandomFlipTransformGPU": {"p": 1, "flip_axis": [0, 1, 2]}},
        {"RandomAffineGPU": {"p": 1, "degrees": 30, "resample": "nearest"}},
    ],
    ids=["flip", "affine"],
)
def test_kept_mask_moves_with_voxels(block):
    config = {"GPU": {"RandomCropTransformGPU": {"p": 1, "crop": [0.4, 0.7], "pad_value": 0}} | block}
    result = augscope.Pipeline(config | {"pipeline": {"order": "config"}}, seed=0).run(torch.ones(4, 1, 12, 14, 16))
    assert 0 < result.image.mean() < 0.5
    assert torch.equal(result.kept_mask(), result.image)
    assert all(image[0][box].sum() == image.sum() for image, box in zip(result.image, result.kept, strict=True))


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        (torch.int32, [3, 4094, 40000, 65539, -65533], [3, 4093, 4093, 4093, -2]),
        (torch.int64, [2**32 + 3, -1], [4093, -1]),
        (torch.float32, [65539, float("inf"), float("nan")], [4093, 4093, -2]),
        (torch.bfloat16, [5000, 3], [4093, 3]),
        (torch.uint8, [0, 255], [0, 255]),
    ],
)
def test_gpu_labels_are_clamped_before_int16_cast(dtype, values, expected):
    actual = clamp_labels(torch.tensor(values, dtype=dtype), 4094)
    assert (actual.dtype, actual.tolist()) == (torch.int16, expected)


def test_invalid_input_raises_input_error(tmp_path):
    path = write_json(tmp_path / "bad.json", {"GPU": {"RandomGammaGPU": {"gama_range": 1}}})
    with pytest.raises(augscope.InputError) as exception_info:
        augscope.Pipeline(path)
    process = run_cli("validate", path, expected_status=1)
    assert str(exception_info.value) in process.stdout + process.stderr
    image, labels = make_batch()
    for invalid_inputs, expected_message in [
        ((image[0],), "batch x channels"),
        ((image, labels[:1]), "index map"),
        ((image, labels * 9999), "32767"),
    ]:
        with pytest.raises(augscope.InputError, match=expected_message):
            augscope.Pipeline(GAMMA_CONFIG)(*invalid_inputs)


def test_seed_is_reproducible_and_differs_across_workers():
    pipeline = augscope.Pipeline(GAMMA_CONFIG, seed=1)
    first_gamma = sample_gamma(pipeline)
    assert sample_gamma(pickle.loads(pickle.dumps(pipeline))) == sample_gamma(pipeline) != first_gamma
    loader = DataLoader(GammaDataset(), batch_size=None, num_workers=2)
    gammas = [*loader, *loader]
    queue = multiprocessing.SimpleQueue()
    for _ in range(2):
        child_process = multiprocessing.get_context("fork").Process(target=lambda: queue.put(sample_gamma(pipeline)))
        child_process.start()
        gammas.append(queue.get())
        child_process.join()
    assert len(set(gammas)) == 10


def test_pickle_state_keys_are_backward_compatible():
    pipeline = augscope.Pipeline(GAMMA_CONFIG, seed=1)
    released_state = {
        "_source": "config",
        "text": json.dumps(GAMMA_CONFIG, indent=1).encode(),
        "_folder": os.getcwd(),
        "seed": 1,
        "classes": None,
        "step": 0,
        "_home": os.getpid(),
        "_salts": {},
    }
    assert pipeline.__getstate__() == released_state
    restored_pipeline = augscope.Pipeline.__new__(augscope.Pipeline)
    restored_pipeline.__setstate__(released_state)
    assert sample_gamma(restored_pipeline) == sample_gamma(pipeline)


def test_monai_example_reduces_loss():
    volume_paths = [get_data_path(f"volumes/spine-t2/{name}.nii.gz") for name in ("image", "cord")]
    process = subprocess.run(
        [sys.executable, REPOSITORY_ROOT / "examples/monai_training.py", *volume_paths],
        check=True,
        capture_output=True,
        text=True,
    )
    losses = [float(line.split()[1]) for line in process.stdout.splitlines()]
    assert len(losses) == 5
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64])
def test_unsigned_labels_keep_dtype_and_values(dtype):
    image, labels = make_batch()
    output_labels = augscope.Pipeline(GAMMA_CONFIG, seed=0)(image, labels.to(dtype))[1]
    assert output_labels.dtype == dtype
    assert torch.equal(output_labels.long(), labels.long())


@requires_gpu
@pytest.mark.parametrize("class_count", [None, 8])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.float32])
def test_gpu_output_matches_cpu_on_non_default_stream(dtype, class_count):
    image, labels = make_batch()
    names = ("RandomAffineGPU", "RandomRedistributeSegGPU", "RandomGammaGPU")
    config = {"GPU": {name: {"p": 1} for name in names}}
    expected = augscope.Pipeline(config, seed=3)(image, labels.to(dtype))
    with torch.cuda.stream(torch.cuda.Stream()):
        actual = augscope.Pipeline(config, seed=3, classes=class_count)(image.cuda(), labels.to(dtype).cuda())
        assert [(tensor.is_cuda, tensor.dtype) for tensor in actual] == [(True, torch.float32), (True, dtype)]
        for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
            assert actual_tensor.isfinite().all()
            assert ((actual_tensor.cpu().float() - expected_tensor.float()).abs() > 1e-3).float().mean() < 1e-3


@requires_gpu
def test_gpu_call_with_classes_does_not_synchronize():
    image, labels = (tensor.cuda() for tensor in make_batch())
    pipeline = augscope.Pipeline("heavy", seed=0, classes=8)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [pipeline(image, labels)[0] for _ in range(20)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(results).isfinite().all()


@requires_gpu
def test_record_stream_prevents_reuse_of_gpu_result():
    image, labels = (tensor.cuda() for tensor in make_batch())
    pipeline = augscope.Pipeline(GAMMA_CONFIG, seed=0, classes=8)
    result = pipeline(image, labels)[0]
    expected, consumer_stream = result.clone(), torch.cuda.Stream()
    consumer_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(consumer_stream):
        torch.cuda._sleep(200_000_000)
        actual = result.clone()
    result.record_stream(consumer_stream)
    del result
    for _ in range(4):
        pipeline(image, labels)
    torch.cuda.synchronize()
    assert torch.equal(actual, expected)
