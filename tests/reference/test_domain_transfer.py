"""Tests RandomDomainTransferGPU and the `bank` command."""

import os

import numpy as np
import pytest

from support import reference_ops
from support.program import load_volume, make_single_transform_config, run_augment, run_cli, save_volume, write_json
from support.samples import SHAPE, assert_close, get_data_path, make_test_volume

IMAGE, LABELS = make_test_volume()
TRANSFORM_NAME = "RandomDomainTransferGPU"
DOMAINS = ["T1", "T2", "fläir"]
CURVES = {
    f"{source_domain}__{target_domain}": np.random.default_rng(3 * i + j).random((3, 9))
    for i, source_domain in enumerate(DOMAINS)
    for j, target_domain in enumerate(DOMAINS)
}


@pytest.fixture(params=[np.savez, np.savez_compressed])
def bank(request, tmp_path):
    request.param(tmp_path / "bank.npz", labels=np.array(DOMAINS), L=9, num_classes=3, **CURVES)
    return {"bank_path": str(tmp_path / "bank.npz"), "source_label": "T1"}


def apply_transfer_curves(volume, labels, class_blend_weights):
    output = np.zeros(SHAPE)
    for class_index in range(4):
        curve_weights = class_blend_weights[min(class_index, len(class_blend_weights) - 1)]
        assert sum(curve_weights.values()) == pytest.approx(1)
        curve = (
            sum(weight * CURVES[name][class_index] for name, weight in curve_weights.items())
            if class_index < 3
            else np.linspace(0, 1, 9)
        )
        output += reference_ops.apply_gaussian_blur(1.0 * (labels.clip(0, 3) == class_index), 2) * np.interp(
            volume, np.linspace(0, 1, 9), curve
        )
    return output


@pytest.mark.parametrize(
    "block",
    [
        {},
        {"zscore_io": "never", "mix_prob": 1},
        {"any_source": True, "blend_targets": 3, "p_class_mix": 0.5, "p_spatial_mix": 1, "bias_field_std": 0.4},
    ],
)
def test_transfer_matches_reference(bank, block):
    labels = np.where(LABELS == 1, 0, LABELS)  # Label 2 must use curve 2 although label 1 is absent.
    is_rescaled = "zscore_io" not in block
    lower_bound, upper_bound = np.percentile(IMAGE, [1, 99]) if is_rescaled else (0, 1)
    volume = ((IMAGE - lower_bound) / (upper_bound - lower_bound)).clip(0, 1)
    for result in run_augment(
        make_single_transform_config(TRANSFORM_NAME, bank | block), IMAGE, labels, sample_count=4
    ):
        params = result.params
        expected = apply_transfer_curves(volume, labels, params["targets"][0])
        if "field_key" in params:
            blend_weight = reference_ops.POINTWISE_FUNCTIONS["Sigmoid"](
                3 * reference_ops.make_smooth_field(params["field_key"], SHAPE, 0.03) + params["shift"]
            )
            expected += blend_weight * (apply_transfer_curves(volume, labels, params["targets"][1]) - expected)
            expected = (
                expected * np.exp(params["bias"] * reference_ops.make_smooth_field(params["bias_key"], SHAPE, 0.03))
            ).clip(0, 1)
        expected = reference_ops.mix_with_input(volume, expected, params)
        assert_close(result.image, reference_ops.restore_statistics(expected, IMAGE) if is_rescaled else expected, 2e-5)


def test_include_self_false_excludes_source_domain(bank):
    results = run_augment(
        make_single_transform_config(TRANSFORM_NAME, bank | {"include_self": False}), IMAGE, LABELS, sample_count=12
    )
    assert {name for result in results for name in result.params["targets"][0][0]} == {"T1__T2", "T1__fläir"}


def test_label_without_curve_warns(bank, tmp_path):
    process = run_cli(
        "augment",
        "phantom",
        "--config",
        write_json(tmp_path / "c.json", make_single_transform_config(TRANSFORM_NAME, bank)),
        "--dry-run",
    )
    assert "has curves for labels 0 to 2 only" in process.stderr


def test_bank_path_resolves_from_environment_or_config_directory(bank, tmp_path):
    config = write_json(tmp_path / "c.json", make_single_transform_config(TRANSFORM_NAME, {"source_label": "T1"}))
    assert "SMAUGLAB_DOMAIN_BANK" in run_cli("validate", config, expected_status=1).stdout
    run_cli("validate", config, env=os.environ | {"SMAUGLAB_DOMAIN_BANK": bank["bank_path"]})
    run_cli(
        "validate", write_json(config, make_single_transform_config(TRANSFORM_NAME, bank | {"bank_path": "bank.npz"}))
    )


@pytest.mark.parametrize(
    ("archive_members", "expected_message"),
    [
        ({"labels": np.array(DOMAINS, object)}, "pickle"),
        ({"T1__T2": np.zeros((2, 9))}, "must have shape (3, 9)"),
        ({"labels": np.array(["CT"])}, "one of the bank's domains"),
    ],
)
def test_invalid_bank_is_rejected_at_load(tmp_path, archive_members, expected_message):
    np.savez(
        tmp_path / "bank.npz", **({"labels": np.array(DOMAINS), "L": 9, "num_classes": 3} | CURVES | archive_members)
    )
    config = make_single_transform_config(TRANSFORM_NAME, {"p": 0, "bank_path": "bank.npz", "source_label": "T1"})
    assert expected_message in run_cli("validate", write_json(tmp_path / "c.json", config), expected_status=1).stdout


def build_transfer_curve(directory, source_values, target_values, *arguments):
    """Returns label 1's curve for two scans with 1st and 99th percentiles 0 and 1, and label 1 in the second half."""
    labels = np.repeat([0, 1], source_values.size).reshape(-1, 40, 50).astype(np.uint8)
    background_values = np.linspace(-0.05, 1.05, source_values.size).clip(0, 1)
    scan_arguments = []
    for name, values in {"A": source_values, "B": target_values}.items():
        image = save_volume(directory / f"{name}.nii", np.append(background_values, values).reshape(labels.shape))
        scan_arguments += ["--scan", name, image, save_volume(directory / "labels.nii", labels)]
    run_cli("bank", *scan_arguments, "-o", directory / "bank.npz", *arguments)
    with np.load(directory / "bank.npz", allow_pickle=False) as bank:
        assert (list(bank["labels"]), bank["L"], bank["num_classes"]) == (["A", "B"], 256, 2)
        assert np.allclose(bank["A__A"], np.linspace(0, 1, 256))
        return bank["A__B"][1]


def test_paired_bank_fits_conditional_mean(tmp_path):
    source_values = np.linspace(0, 1, 40000)
    assert np.allclose(
        build_transfer_curve(tmp_path, source_values, 1 - source_values**2), 1 - np.linspace(0, 1, 256) ** 2, atol=0.005
    )


def test_unpaired_bank_matches_histograms(tmp_path):
    source_values = np.linspace(0, 1, 40000)
    assert np.allclose(
        build_transfer_curve(tmp_path, source_values, 1 - source_values**2, "--unpaired"),
        1 - np.linspace(1, 0, 256) ** 2,
        atol=0.005,
    )


def test_matching_by_mass_can_invert_contrast(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.02, 40000)
    source_values, target_values = np.repeat([[0.2, 0.8], [0.9, 0.4]], [28000, 12000], axis=1) + noise
    curve = build_transfer_curve(tmp_path, source_values, target_values, "--unpaired", "--by-mass", 1)
    assert curve[[51, 204]] == pytest.approx([0.9, 0.4], abs=0.02)


def test_real_scan_bank_increases_correlation_with_target(tmp_path):
    datasets_directory = get_data_path("cross-contrast/spinal-cord")
    run_cli(
        *("bank", "--dataset", "T1", datasets_directory / "T1w", "--dataset", "T2", datasets_directory / "T2w"),
        *("-o", tmp_path / "bank.npz"),
    )
    config = write_json(
        tmp_path / "c.json",
        make_single_transform_config(
            TRANSFORM_NAME, {"bank_path": "bank.npz", "source_label": "T1", "targets": ["T2"]}
        ),
    )
    t1_path, t2_path = (datasets_directory / name / "imagesTr/cord_unf01_0000.nii.gz" for name in ("T1w", "T2w"))
    run_cli(
        *("augment", t1_path, "--labels", datasets_directory / "T1w/labelsTr/cord_unf01.nii.gz", "--config", config),
        *("--out", tmp_path),
    )
    input_correlation, output_correlation = (
        np.corrcoef(load_volume(path).ravel(), load_volume(t2_path).ravel())[0, 1]
        for path in (t1_path, tmp_path / "000/image.nii.gz")
    )
    assert output_correlation > input_correlation
