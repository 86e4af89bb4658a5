"""Compares plans and preprocessed arrays with those of nnU-Net's planners and preprocessor."""

import json
import multiprocessing.dummy
import pickle
import shutil
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import torch
from nnunetv2.experiment_planning.dataset_fingerprint import fingerprint_extractor
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import ExperimentPlanner
from nnunetv2.experiment_planning.experiment_planners.residual_unets import residual_encoder_unet_planners as residual
from nnunetv2.imageio import reader_writer_registry
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIOWithReorient
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.training.dataloading.nnunet_dataset import nnUNetDatasetBlosc2
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from support.datasets import edit_json, make_dataset, run_preprocess
from support.program import write_json
from support.samples import get_data_path

DATASET_NAME = "Dataset001_Test"
PLANNERS = {"nnUNetPlans": ExperimentPlanner, "nnUNetResEncUNetMPlans": residual.nnUNetPlannerResEncM}


def apply_ellipsoid_mask(_, images, labels):
    """Simulates a skull-stripped scan: zeroes the voxels outside an ellipsoid and in an interior block."""
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, extent) for extent in labels.shape), indexing="ij")
    outside_mask = z**2 + y**2 + x**2 > 0.6
    outside_mask[8:10, 8:10, 8:10] = True
    for image in images:
        image[outside_mask] = 0


def make_anisotropic_dataset(directory):
    """Builds a dataset from real scans with very different spacings and renumbered labels."""
    for subdirectory in ("imagesTr", "labelsTr"):
        (directory / subdirectory).mkdir(parents=True)
    for name, labels_name in [("spleen-ct", "spleen"), ("spine-mt-oblique", "cord"), ("spine-t1", "cord")]:
        shutil.copy(get_data_path(f"volumes/{name}/image.nii.gz"), directory / f"imagesTr/{name}_0000.nii.gz")
        shutil.copy(get_data_path(f"volumes/{name}/{labels_name}.nii.gz"), directory / f"labelsTr/{name}.nii.gz")
    dataset_json = {
        "channel_names": {"0": "CT"},
        "labels": {"background": 0, "a": 1},
        "numTraining": 3,
        "file_ending": ".nii.gz",
    }
    write_json(directory / "dataset.json", dataset_json)


def make_reoriented_dataset(directory):
    shutil.copytree(get_data_path("cross-contrast/spinal-cord/T2w"), directory, copy_function=shutil.copyfile)
    edit_json(
        directory / "dataset.json",
        lambda dataset_json: dataset_json.update(overwrite_image_reader_writer="NibabelIOWithReorient"),
    )


DATASETS = {
    "hippocampus": lambda directory: directory.symlink_to(get_data_path("hippocampus")),
    "anisotropic": make_anisotropic_dataset,
    "reoriented": make_reoriented_dataset,
    "transposed": lambda directory: make_dataset(
        directory, shape=(50, 44, 11), spacings=((0.7, 0.8, 4), (0.6, 0.6, 5), (1, 1, 3.5))
    ),
    "large": lambda directory: make_dataset(directory, case_count=1, shape=(90, 400, 380), spacings=((3, 0.78, 0.78),)),
    "masked": lambda directory: make_dataset(
        directory,
        spacings=((1, 1, 1), (1.5, 2, 1), (0.5, 0.7, 1.3)),
        channels=("T1", "ct", "nonorm", "rescale_to_0_1"),
        edit_case=apply_ellipsoid_mask,
    ),
}


def assert_json_close(actual, expected, key_path=""):
    if isinstance(expected, dict):
        assert set(actual) == set(expected), key_path
        for key in expected:
            assert_json_close(actual[key], expected[key], f"{key_path}/{key}")
    elif "intensity" in key_path:
        assert actual == pytest.approx(expected, rel=1e-5), key_path
    elif "spacing" in key_path:
        np.testing.assert_allclose(actual, expected, rtol=1e-6, err_msg=key_path)
    else:
        assert actual == expected, key_path


@pytest.fixture(scope="module", params=DATASETS)
def dataset_directories(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    (directory / "raw").mkdir()
    DATASETS[request.param](directory / "raw" / DATASET_NAME)
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in ("raw", "preprocessed"):
            monkeypatch.setenv(f"nnUNet_{name}", str(directory / name))
        # This reader is the default from nnU-Net 2.9.
        monkeypatch.setattr(reader_writer_registry, "LIST_OF_IO_CLASSES", [SimpleITKIOWithReorient])
        # Worker threads avoid importing torch again in a spawned process.
        monkeypatch.setattr(
            fingerprint_extractor, "multiprocessing", SimpleNamespace(get_context=lambda _: multiprocessing.dummy)
        )
        fingerprint_extractor.DatasetFingerprintExtractor(DATASET_NAME, 1).run()
        # The planners instantiate many networks only to count their feature maps, so the weights need no memory.
        with torch.device("meta"):
            for planner in PLANNERS.values():
                planner(DATASET_NAME).plan_experiment()
    return directory / "raw" / DATASET_NAME, directory / "augscope", directory / "preprocessed" / DATASET_NAME


@pytest.mark.parametrize("name", PLANNERS)
def test_plans_match_nnunet(dataset_directories, name):
    raw_dataset, output_directory, nnunet_directory = dataset_directories
    actual, expected = (
        json.loads((directory / f"{name}.json").read_text())
        for directory in (
            run_preprocess(raw_dataset, output_directory, "--plans", name, array_format="b2nd"),
            nnunet_directory,
        )
    )
    expected["configurations"] = {"3d_fullres": expected["configurations"]["3d_fullres"]}
    assert_json_close(actual | {"dataset_name": DATASET_NAME}, expected)


def test_arrays_and_properties_match_nnunet(dataset_directories):
    raw_dataset, output_directory, nnunet_directory = dataset_directories
    plans = PlansManager(str(nnunet_directory / "nnUNetPlans.json"))
    directory = run_preprocess(raw_dataset, output_directory, array_format="b2nd")
    property_paths = sorted(directory.glob("nnUNetPlans_3d_fullres/*.pkl"))
    assert len(property_paths) == len(list(raw_dataset.glob("labelsTr/*")))
    for path in property_paths[:8]:
        image_paths = sorted(map(str, raw_dataset.glob(f"imagesTr/{path.stem}_0*")))
        label_file = raw_dataset / f"labelsTr/{path.stem}.nii.gz"
        image, labels, properties = DefaultPreprocessor(False).run_case(
            image_paths,
            str(label_file),
            plans,
            plans.get_configuration("3d_fullres"),
            str(raw_dataset / "dataset.json"),
        )
        stored_arrays = dict(
            zip(("data", "seg"), nnUNetDatasetBlosc2(str(path.parent)).load_case(path.stem), strict=False)
        )
        stored_arrays = {key: array[:] for key, array in stored_arrays.items()}
        for actual, expected in zip(stored_arrays["data"], image, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-4 * max(1, expected.std()), rtol=0)
        assert np.mean(stored_arrays["seg"] != labels) < 1e-4

        actual_properties = pickle.loads(path.read_bytes())
        for key in (
            "shape_before_cropping",
            "bbox_used_for_cropping",
            "shape_after_cropping_and_before_resampling",
            "spacing",
        ):
            np.testing.assert_allclose(actual_properties[key], properties[key], rtol=1e-6)
        for label, voxel_coordinates in actual_properties["class_locations"].items():
            assert abs(len(voxel_coordinates) - len(properties["class_locations"][label])) <= 0.01 * len(
                voxel_coordinates
            )
            assert len(voxel_coordinates) == 0 or np.all(stored_arrays["seg"][tuple(voxel_coordinates.T)] == label)
        # nnU-Net's writer must restore the scan's geometry from augscope's properties.
        shape = np.array(actual_properties["shape_before_cropping"])[plans.transpose_backward]
        plans.image_reader_writer_class().write_seg(
            np.zeros(shape, np.uint8), str(output_directory / "written.nii.gz"), actual_properties
        )
        np.testing.assert_allclose(
            nibabel.load(output_directory / "written.nii.gz").affine, nibabel.load(label_file).affine, atol=1e-3
        )
