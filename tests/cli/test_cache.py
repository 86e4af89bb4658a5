"""Tests that the preprocessed directory follows the content of the raw dataset."""

import json
import os
import shutil
import subprocess

import nibabel
import numpy as np
import pytest

from released.stored_files import FIXTURES_DIRECTORY, RELEASE_COMMIT
from support.datasets import edit_json, make_dataset, reorient_files, run_preprocess, run_training
from support.program import EXECUTABLE, load_volume, run_cli, save_volume

SINGLE_STEP = ("--epochs", 1, "--steps-per-epoch", 1, "--val-steps", 0, "--skip-validation")


@pytest.fixture
def raw_dataset(tmp_path):
    return make_dataset(tmp_path / "Dataset007_Blobs")


def get_modification_times(directory):
    return {
        str(path.relative_to(directory)): path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()
    }


def find_modified_files(directory, original_times):
    return {
        name
        for name, modification_time in get_modification_times(directory).items()
        if original_times.get(name) != modification_time
    }


def test_only_modified_case_is_reprocessed(raw_dataset, tmp_path):
    directory = run_preprocess(raw_dataset, tmp_path / "out")
    original_times = get_modification_times(directory)
    run_preprocess(raw_dataset, tmp_path / "out")
    assert not find_modified_files(directory, original_times)

    image = raw_dataset / "imagesTr/case_02_0000.nii.gz"
    original_data = np.load(directory / "nnUNetPlans_3d_fullres/case_02.npz")["data"]
    save_volume(image, -load_volume(image))
    os.utime(image, (1, 1))
    run_preprocess(raw_dataset, tmp_path / "out")
    assert {name for name in find_modified_files(directory, original_times) if "case_02" not in name} == {
        "augscope_nnUNetPlans_3d_fullres.json",
        "dataset_fingerprint.json",
    }
    np.testing.assert_allclose(
        np.load(directory / "nnUNetPlans_3d_fullres/case_02.npz")["data"], -original_data, atol=1e-5
    )


def test_edited_plans_are_preserved_and_applied(raw_dataset, tmp_path):
    directory = run_preprocess(raw_dataset, tmp_path / "out")
    edit_json(
        directory / "nnUNetPlans.json", lambda plans: plans["configurations"]["3d_fullres"].update(spacing=[0.5] * 3)
    )
    text = (directory / "nnUNetPlans.json").read_text()
    run_preprocess(raw_dataset, tmp_path / "out")
    assert (directory / "nnUNetPlans.json").read_text() == text
    assert np.load(directory / "nnUNetPlans_3d_fullres/case_00.npz")["data"].shape == (1, 32, 38, 44)


def test_dataset_copy_reuses_cache(raw_dataset, tmp_path):
    directory = run_preprocess(raw_dataset, tmp_path / "out")
    (directory / ".lock").unlink()
    original_times = get_modification_times(directory)
    run_preprocess(
        shutil.copytree(raw_dataset, tmp_path / "copy" / raw_dataset.name, copy_function=shutil.copy),
        tmp_path / "out",
    )
    assert get_modification_times(directory) == original_times


def test_different_dataset_with_same_name_is_rejected(raw_dataset, tmp_path):
    directory = run_preprocess(raw_dataset, tmp_path / "out")
    original_times = get_modification_times(directory)
    other_dataset = make_dataset(tmp_path / "other" / raw_dataset.name, shape=(20, 20, 20))
    for plans_name in ("nnUNetPlans", "nnUNetResEncUNetMPlans"):
        assert (
            "another dataset"
            in run_cli(
                "preprocess", other_dataset, "--out", directory.parent, "--plans", plans_name, expected_status=1
            ).stderr
        )
    assert get_modification_times(directory) == original_times


def test_raw_directory_is_rejected_as_output(raw_dataset):
    original_times = get_modification_times(raw_dataset)
    assert "raw dataset" in run_cli("preprocess", raw_dataset, "--out", raw_dataset.parent, expected_status=1).stderr
    assert get_modification_times(raw_dataset) == original_times


def test_concurrent_jobs_preprocess_once(raw_dataset, tmp_path):
    arguments = [EXECUTABLE, "preprocess", raw_dataset, "--out", tmp_path / "out"]
    processes = [
        subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(8)
    ]
    stderr_outputs = [process.communicate(timeout=120)[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 8
    assert sum("preprocessed 6 cases" in text for text in stderr_outputs) == 1
    single_job_dataset = run_preprocess(raw_dataset, tmp_path / "single_process", array_format="b2nd")
    case_paths = list(single_job_dataset.rglob("case_*"))
    assert len(case_paths) == 6 * 4
    for path in case_paths:
        assert (
            path.read_bytes()
            == (tmp_path / "out" / raw_dataset.name / path.relative_to(single_job_dataset)).read_bytes()
        )


def read_plans(directory, plans_name="nnUNetPlans"):
    return json.loads((directory / f"{plans_name}.json").read_text())


def read_rejection(source, directory):
    return run_cli("preprocess", source, "--out", directory, expected_status=1).stderr


def test_detached_data_with_same_size_and_time_is_detected(tmp_path):
    raw_dataset = make_dataset(tmp_path / "raw", case_count=2, file_ending=".hdr")
    for path in list(raw_dataset.glob("*Tr/*")):
        nibabel.save(nibabel.load(path), str(path).replace(".nii.gz", ".hdr"))
        path.unlink()
    (raw_dataset / "imagesTr/case_09_0000.mgz").touch()
    log = run_cli("preprocess", raw_dataset, "--out", tmp_path / "out", "--format", "npz").stderr
    assert "case_09_0000.mgz" in log
    assert ".img" not in log

    data_path = raw_dataset / "labelsTr/case_01.img"
    status = data_path.stat()
    data_path.write_bytes(data_path.read_bytes()[::-1])
    os.utime(data_path, ns=(status.st_atime_ns, status.st_mtime_ns))
    directory = run_preprocess(raw_dataset, tmp_path / "out")
    expected_labels = load_volume(data_path)
    np.testing.assert_array_equal(load_volume(directory / "gt_segmentations/case_01.nii.gz"), expected_labels)
    np.testing.assert_array_equal(np.load(directory / "nnUNetPlans_3d_fullres/case_01.npz")["seg"][0], expected_labels)


def test_identities_of_copied_files_are_cached(tmp_path):
    raw_dataset = make_dataset(tmp_path / "raw", case_count=2)
    image_path = raw_dataset / "imagesTr/case_00_0000.nii"
    # Identities are cached only if the files are expensive to read.
    image = nibabel.load(f"{image_path}.gz")
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"x" * (17 << 20)))
    nibabel.save(image, image_path)
    os.remove(f"{image_path}.gz")
    directory = run_preprocess(raw_dataset, tmp_path / "out")
    identities_path = directory / ".file-identities.json"
    assert f'"{image_path.stat().st_ino} ' in identities_path.read_text()

    dataset_copy = shutil.copytree(raw_dataset, tmp_path / "copy/raw")
    original_times = get_modification_times(directory)
    run_preprocess(dataset_copy, tmp_path / "out")
    assert find_modified_files(directory, original_times) == {identities_path.name}
    original_times = get_modification_times(directory)
    run_preprocess(dataset_copy, tmp_path / "out")
    assert not find_modified_files(directory, original_times)


def test_changes_to_raw_dataset_reach_all_cached_files(raw_dataset, tmp_path):
    directory = run_preprocess(raw_dataset, tmp_path / "out")
    for path in raw_dataset.glob("*Tr/case_05*"):
        path.unlink()
    edit_json(raw_dataset / "dataset.json", lambda document: document.update(description="revised", numTraining=5))
    shutil.copy(raw_dataset / "labelsTr/case_00.nii.gz", directory / "gt_segmentations/case_01.nii.gz")
    message = run_cli("train", directory, "--config", "light", "--out", tmp_path / "runs", expected_status=1).stderr
    assert "removed cases: case_05" in message
    run_cli("preprocess", directory, "--out", directory, "--allow-outdated-cache")

    run_preprocess(raw_dataset, tmp_path / "out")
    assert not list(directory.rglob("case_05*"))
    for file_name in ("splits_final.json", "augscope_nnUNetPlans_3d_fullres.json"):
        assert "case_05" not in (directory / file_name).read_text()
    assert len(json.loads((directory / "dataset_fingerprint.json").read_text())["spacings"]) == 5
    assert json.loads((directory / "dataset.json").read_text())["description"] == "revised"
    assert (directory / "gt_segmentations/case_01.nii.gz").read_bytes() == (
        raw_dataset / "labelsTr/case_01.nii.gz"
    ).read_bytes()


def test_arrays_without_manifest_are_compared_with_raw_files(raw_dataset, tmp_path):
    directory = run_preprocess(raw_dataset, tmp_path / "out")
    for path in directory.glob("augscope*.json"):
        path.unlink()
    image_path = raw_dataset / "imagesTr/case_02_0000.nii.gz"
    image_path.touch()
    run_preprocess(raw_dataset, tmp_path / "out")
    save_volume(image_path, -load_volume(image_path))
    os.utime(image_path, (1, 1))
    assert "the raw files have changed" in read_rejection(raw_dataset, directory)


def test_ct_plans_are_replaced_until_a_run_uses_them(tmp_path):
    def add_offset(offset):
        for path in sorted(raw_dataset.glob("imagesTr/*"))[1:]:
            save_volume(path, load_volume(path) + offset)

    def read_mean():
        return read_plans(directory)["foreground_intensity_properties_per_channel"]["0"]["mean"]

    raw_dataset = make_dataset(tmp_path / "raw", case_count=4, channels=("CT",))
    directory = run_preprocess(raw_dataset, tmp_path / "out")
    original_mean = read_mean()
    add_offset(1024)
    fold_directory = run_training(raw_dataset, tmp_path / "runs", "--preprocessed", directory, schedule=SINGLE_STEP)
    assert read_mean() == pytest.approx(original_mean + 1024 * 3 / 4, abs=0.1)

    add_offset(-1024)
    message = read_rejection(raw_dataset, directory)
    assert all(text in message for text in ("CT channel 0", str(fold_directory), "--keep-plans"))
    assert read_mean() == pytest.approx(original_mean + 1024 * 3 / 4, abs=0.1)


def test_clipped_arrays_without_record_are_rejected(tmp_path):
    raw_dataset = make_dataset(tmp_path / "raw", case_count=1, channels=("CT",))
    directory = run_preprocess(raw_dataset, tmp_path / "out")
    (directory / "augscope.json").unlink()
    run_preprocess(directory, directory)
    statistics = read_plans(directory)["foreground_intensity_properties_per_channel"]["0"]
    case_path = directory / "nnUNetPlans_3d_fullres/case_00.npz"
    arrays = dict(np.load(case_path))
    arrays["data"][:] = (statistics["percentile_99_5"] - statistics["mean"]) / statistics["std"]
    np.savez(case_path, **arrays)
    assert "clips most of the foreground" in read_rejection(directory, directory)


@pytest.fixture
def released_dataset(tmp_path):
    """The raw and preprocessed directories of the release, whose plans do not reorient."""
    return [
        shutil.copytree(FIXTURES_DIRECTORY / RELEASE_COMMIT / kind, tmp_path / kind) / "Dataset001_Spheres"
        for kind in ("raw", "preprocessed")
    ]


def test_existing_plans_that_do_not_fit_are_rejected(released_dataset):
    raw_dataset, directory = released_dataset
    original_times = get_modification_times(directory)
    for path in raw_dataset.glob("*Tr/case_[1-5]*"):
        save_volume(path, load_volume(path), nibabel.load(path).affine @ np.diag([2, 2, 2, 1]))
    reorient_files(raw_dataset.glob("*Tr/case_3*"), "LPS")
    edit_json(raw_dataset / "dataset.json", lambda document: document.update(channel_names={"0": "CT"}))
    message = read_rejection(raw_dataset, directory)
    assert all(text in message for text in ("are now CT", "is now 3 x 2 x 2 mm", "LPS, RAS instead of RAS"))
    assert get_modification_times(directory) == original_times
    run_preprocess(raw_dataset, directory, "--keep-plans")
    assert "nnUNetPlans.json" not in find_modified_files(directory, original_times)
    run_preprocess(raw_dataset, directory)


def test_new_plans_do_not_replace_arrays_of_other_plans(released_dataset):
    raw_dataset, directory = released_dataset
    original_times = get_modification_times(directory / "nnUNetPlans_3d_fullres")
    run_preprocess(raw_dataset, directory, "--plans", "nnUNetResEncUNetMPlans")
    assert read_plans(directory, "nnUNetResEncUNetMPlans")["image_reader_writer"] == "SimpleITKIOWithReorient"
    assert get_modification_times(directory / "nnUNetPlans_3d_fullres") == original_times


def test_mixed_orientations_without_reorienting_reader_are_rejected(tmp_path):
    raw_dataset = make_dataset(tmp_path / "raw", case_count=2, overwrite_image_reader_writer="SimpleITKIO")
    reorient_files(raw_dataset.glob("*Tr/case_01*"), "LPS")
    assert "Remove overwrite_image_reader_writer" in read_rejection(raw_dataset, tmp_path / "out")
    directory = run_preprocess(raw_dataset, tmp_path / "out", "--keep-plans")
    (directory / "augscope.json").unlink()
    assert "differ in orientation" in read_rejection(directory, directory)


def test_final_validation_undoes_the_reorientation_that_the_cache_records(raw_dataset, tmp_path):
    """Release fe6b0d3 reoriented by the sform, also where SimpleITK prefers a qform that mirrors it."""
    directory = run_preprocess(raw_dataset, tmp_path / "preprocessed")
    schedule = SINGLE_STEP[:-1]
    expected_fold = run_training(directory, tmp_path / "expected", schedule=schedule)
    for path in directory.glob("gt_segmentations/*"):
        volume = nibabel.Nifti1Image(load_volume(path).T, np.eye(4))
        volume.set_qform(np.diag([-1, 1, 1, 1]), code=1)
        nibabel.save(volume, path)
    actual_fold = run_training(directory, tmp_path / "actual", "--allow-outdated-cache", schedule=schedule)
    expected_path = min(expected_fold.glob("validation/*.nii.gz"))
    expected_labels = load_volume(expected_path)
    assert not np.array_equal(expected_labels, expected_labels[..., ::-1])
    assert np.array_equal(load_volume(actual_fold / "validation" / expected_path.name), expected_labels)
