"""Tests reading and writing volumes, with nibabel as the reference."""

import gzip
import shutil
import zlib
from functools import partial

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine, voxel_sizes
from numpy.lib.recfunctions import structured_to_unstructured

from support.identity_pipeline import run_identity_pipeline
from support.program import load_volume, run_cli, run_cli_json, save_volume
from support.samples import DATA_DIRECTORY, get_data_path, make_test_volume

EXPECTED_ERRORS = {"cut-short.nii": "incomplete", "cut-short-gz.nii.gz": "incomplete", "complex-2d.nii": "complex"}
EXPECTED_WARNINGS = {
    "big-endian-nan.nii": "153",
    "no-orientation.nii.gz": "orientation",
    "pair-no-orientation.hdr": "orientation",
    "sform-mirrored-code2.nii.gz": "qform",
    "sform-scale-not-pixdim.nii.gz": "0.5",
    "sform-shear-no-qform.nii.gz": "10",
    "sform-shear-with-qform.nii.gz": "qform",
    "sform-shifted-code1.nii.gz": "10 mm",
    "sform-shifted-code2.nii.gz": "10 mm",
}
GEOMETRY_FIELDS = [
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "xyzt_units"),
]
NIFTI_VARIANTS = sorted(path for path in DATA_DIRECTORY.glob("nifti-forms/*/*") if ".img" not in path.suffixes)


@pytest.fixture
def identity_pipeline(tmp_path):
    return partial(run_identity_pipeline, tmp_path)


def get_derived_path(name):
    return get_data_path(f"nifti-forms/derived/{name}.nii.gz")


def test_all_nifti_variants_are_present():
    get_data_path("nifti-forms")
    assert len(NIFTI_VARIANTS) == 43


@pytest.mark.parametrize("path", NIFTI_VARIANTS, ids=lambda path: path.name)
def test_nifti_variant_matches_nibabel(path, identity_pipeline):
    if path.name in EXPECTED_ERRORS:
        message = run_cli("info", path, expected_status=1).stderr
        assert path.name in message
        assert EXPECTED_ERRORS[path.name] in message.replace(str(path), "")
        return
    reference_image = nibabel.load(path)
    values = np.asarray(reference_image.dataobj)
    if values.dtype.names:
        values = np.moveaxis(structured_to_unstructured(values), -1, 3)
    shape = (*reference_image.shape, 1)[:3]
    values = values.reshape((*shape, -1), order="F").astype(float)
    affine = (
        np.diag([1e-3, 1e-3, 1e-3, 1]) @ reference_image.affine if "micron" in path.name else reference_image.affine
    )

    info = run_cli_json("info", path, "--json")
    assert (*info["shape"], info["channels"]) == values.shape
    assert info["spacing"] == pytest.approx(voxel_sizes(affine), rel=1e-5)
    assert [info["min"], info["max"], info["mean"]] == pytest.approx(
        [np.nanmin(values), np.nanmax(values), np.nanmean(values)], rel=1e-5
    )
    if path.name in EXPECTED_WARNINGS:
        assert EXPECTED_WARNINGS[path.name] in " ".join(info["warnings"])
    elif path.parent.name == "derived":
        assert info["warnings"] == []

    output_image = nibabel.load(identity_pipeline(path) / "image.nii.gz")
    assert np.allclose(output_image.get_fdata().reshape(values.shape), np.nan_to_num(values), rtol=1e-6)
    if "no-orientation" in path.name:
        assert info["orientation"] == "unknown"
        assert output_image.header["sform_code"] == output_image.header["qform_code"] == 0
    else:
        assert info["orientation"] == "".join(nibabel.aff2axcodes(affine))
        assert np.allclose(info["affine"], affine, atol=1e-4)
    for field in GEOMETRY_FIELDS:
        assert np.allclose(output_image.header[field], reference_image.header[field], rtol=1e-6, atol=0), field
    assert np.allclose(output_image.affine, reference_image.affine, atol=1e-4)
    assert output_image.header["pixdim"][1:4] == pytest.approx(reference_image.header["pixdim"][1:4])


def test_nii_gz_is_not_shadowed_by_sibling_nii(tmp_path):
    save_volume(tmp_path / "scan.nii", np.zeros((4, 4, 4), np.int16))
    assert (
        run_cli_json("info", save_volume(tmp_path / "scan.nii.gz", np.full((4, 4, 4), 7, np.int16)), "--json")["mean"]
        == 7
    )


def test_gzip_output_is_one_member_for_any_thread_count(identity_pipeline, tmp_path):
    # Each third spans several compression chunks, and favors another type of deflate block.
    image = np.random.default_rng(0).integers(0, 2**30, (3, 50, 100, 80), np.uint32).view(np.float32)
    image[1] = 0
    image[2] = np.arange(80)
    source_path = save_volume(tmp_path / "scan.nii", image)
    outputs = [(identity_pipeline(source_path, "--threads", count) / "image.nii.gz").read_bytes() for count in (1, 3)]
    decompressor = zlib.decompressobj(wbits=31)
    assert decompressor.decompress(outputs[0])[352:] == image.tobytes()
    assert (decompressor.eof, decompressor.unused_data) == (True, b"")
    assert outputs[0] == outputs[1]


def test_pair_extensions_match_in_any_case(tmp_path):
    nibabel.save(nibabel.Nifti1Pair(np.full((4, 4, 4), 7, np.int16), np.eye(4)), tmp_path / "a.b.hdr")
    (tmp_path / "a.b.hdr").rename(tmp_path / "a.b.Hdr")
    (tmp_path / "a.b.img").rename(tmp_path / "a.b.IMG")
    for name in ("a.b.Hdr", "a.b.IMG"):
        assert run_cli_json("info", tmp_path / name, "--json")["mean"] == 7


def test_compression_is_detected_from_content(tmp_path):
    uncompressed_bytes = save_volume(tmp_path / "scan.nii", np.full((4, 4, 4), 7, np.int16)).read_bytes()
    for name, content in {
        "a.nii.gz": uncompressed_bytes,
        "b.nii": gzip.compress(uncompressed_bytes),
        "Ünï cödé.NII.GZ": gzip.compress(uncompressed_bytes),
    }.items():
        (tmp_path / name).write_bytes(content)
        assert run_cli_json("info", tmp_path / name, "--json")["mean"] == 7


@pytest.mark.parametrize("content", [b"", b"not a scan" * 100, gzip.compress(b"not a scan" * 100)])
def test_invalid_file_is_rejected(tmp_path, content):
    (tmp_path / "scan.nii.gz").write_bytes(content)
    assert "scan.nii.gz" in run_cli("info", tmp_path / "scan.nii.gz", expected_status=1).stderr


def test_oversized_volume_is_rejected_from_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "oversized.nii").write_bytes(header.binaryblock + bytes(4))
    assert "limit" in run_cli("info", tmp_path / "oversized.nii", expected_status=1).stderr


@pytest.mark.parametrize("name", ["base-labels", "labels-near-integer", "labels-stored-flipped"])
def test_labels_are_aligned_in_physical_space(identity_pipeline, name):
    output_path = identity_pipeline(get_derived_path("base"), "--labels", get_derived_path(name)) / "labels.nii.gz"
    assert np.array_equal(load_volume(output_path), load_volume(get_derived_path("base-labels")))
    assert np.allclose(nibabel.load(output_path).affine, nibabel.load(get_derived_path("base")).affine, atol=1e-4)


def test_permuted_label_axes_are_reoriented(identity_pipeline, tmp_path):
    labels = nibabel.load(get_derived_path("base-labels"))
    nibabel.save(labels.as_reoriented([[2, -1], [0, 1], [1, -1]]), tmp_path / "permuted.nii")
    output_path = identity_pipeline(get_derived_path("base"), "--labels", tmp_path / "permuted.nii") / "labels.nii.gz"
    assert np.array_equal(load_volume(output_path), load_volume(get_derived_path("base-labels")))


def test_geometry_rounding_error_does_not_warn():
    dataset_directory = get_data_path("cross-contrast/spinal-cord/MTon")
    arguments = ("--labels", dataset_directory / "labelsTr/cord_sct.nii.gz", "--config", "light", "--dry-run")
    assert run_cli("augment", dataset_directory / "imagesTr/cord_sct_0000.nii.gz", *arguments).stderr == ""


def test_geometry_mismatch_reports_offset(identity_pipeline, tmp_path):
    shifted_affine = nibabel.load(get_derived_path("sform-shifted-code1")).affine
    shifted_path = save_volume(tmp_path / "shifted.nii", load_volume(get_derived_path("base-labels")), shifted_affine)
    assert "10 mm" in identity_pipeline(get_derived_path("base"), "--labels", shifted_path, expected_status=1)
    assert "60 x 55 x 52" in identity_pipeline(
        get_derived_path("base"), "--labels", get_data_path("volumes/spine-t2/cord.nii.gz"), expected_status=1
    )


def test_soft_labels_are_rejected(identity_pipeline):
    soft_labels = get_data_path("nifti-forms/public/labels-soft.nii.gz")
    assert "non-integer values" in identity_pipeline(soft_labels, "--labels", soft_labels, expected_status=1)


@pytest.mark.parametrize("extension", ["nrrd", "mha"])
@pytest.mark.parametrize("name", ["derived/base.nii.gz", "public/4d-oblique.nii.gz"])
def test_nrrd_and_mha_round_trip_preserves_voxels_and_geometry(identity_pipeline, tmp_path, name, extension):
    source_path = get_data_path("nifti-forms") / name
    converted_path = shutil.move(identity_pipeline(source_path, "--format", extension) / f"image.{extension}", tmp_path)
    round_trip_path = identity_pipeline(converted_path) / "image.nii.gz"
    assert np.array_equal(load_volume(round_trip_path), load_volume(source_path))
    assert np.allclose(nibabel.load(round_trip_path).affine, nibabel.load(source_path).affine, atol=1e-4)
    with open(converted_path, "r+b") as file:
        file.truncate(file.seek(0, 2) * 6 // 10)
    assert f"image.{extension}" in run_cli("info", converted_path, expected_status=1).stderr


def test_nrrd_lps_space_is_converted_to_ras(tmp_path):
    header = (
        "NRRD0004\ntype: uchar\ndimension: 3\nspace: left-posterior-superior\nsizes: 2 3 4\n"
        "space directions: (2,0,0) (0,3,0) (0,0,4)\nspace origin: (10,20,30)\nencoding: raw\n\n"
    )
    (tmp_path / "scan.nrrd").write_bytes(header.encode() + bytes(range(24)))
    info = run_cli_json("info", tmp_path / "scan.nrrd", "--json")
    assert info["affine"] == [[-2, 0, 0, -10], [0, -3, 0, -20], [0, 0, 4, 30], [0, 0, 0, 1]]
    assert (info["shape"], info["mean"]) == ([2, 3, 4], 11.5)


def test_patch_preserves_physical_position(identity_pipeline, tmp_path):
    affine = nibabel.affines.from_matvec([[0, 2, 0], [-1, 0, 0], [0, 0, 3]], [5, 6, 7])
    image = make_test_volume((10, 12, 14))[0].astype(np.float32)
    output_path = (
        identity_pipeline(save_volume(tmp_path / "scan.nii", image, affine), "--patch", "4,6,8") / "image.nii.gz"
    )
    assert np.array_equal(load_volume(output_path), image[3:7, 3:9, 3:11])
    assert np.allclose(apply_affine(nibabel.load(output_path).affine, [0, 0, 0]), apply_affine(affine, [3, 3, 3]))


def test_nrrd_without_space_has_unknown_orientation(tmp_path):
    header = b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 3 4\nencoding: raw\n\n"
    (tmp_path / "scan.nrrd").write_bytes(header + bytes(range(24)))
    assert run_cli_json("info", tmp_path / "scan.nrrd", "--json")["orientation"] == "unknown"


@pytest.mark.parametrize("byte_order", "<>")
def test_compressed_meta_image_rejects_corrupt_data(tmp_path, byte_order):
    def write_meta_image(compressed_bytes):
        header = (
            f"NDims = 3\nDimSize = 2 3 4\nElementType = MET_SHORT\nBinaryDataByteOrderMSB = {byte_order == '>'}\n"
            f"CompressedData = True\nCompressedDataSize = {len(compressed_bytes)}\nElementDataFile = LOCAL\n"
        )
        (tmp_path / "scan.mha").write_bytes(header.encode() + compressed_bytes)
        return tmp_path / "scan.mha"

    values = np.arange(24, dtype=byte_order + "i2").tobytes()
    compressed_bytes = zlib.compress(values)
    assert run_cli_json("info", write_meta_image(compressed_bytes), "--json")["mean"] == 11.5
    assert (
        "corrupt"
        in run_cli(
            "info", write_meta_image(compressed_bytes[:20] + bytes(5) + compressed_bytes[25:]), expected_status=1
        ).stderr
    )
    assert "incomplete" in run_cli("info", write_meta_image(zlib.compress(values[:40])), expected_status=1).stderr


def test_one_hot_labels_convert_with_or_without_background(identity_pipeline, tmp_path):
    labels = np.zeros((4, 4, 4), np.uint8)
    labels[0], labels[1, 0] = 1, 2
    image = save_volume(tmp_path / "scan.nii", labels.astype(np.float32))
    channels = np.stack([labels == value for value in range(3)]).astype(np.uint8)
    for one_hot_labels in (channels, channels[1:]):
        output_path = (
            identity_pipeline(image, "--labels", save_volume(tmp_path / "labels.nii", one_hot_labels)) / "labels.nii.gz"
        )
        assert np.array_equal(load_volume(output_path), labels)
    channels[0, 3, 3, 3] = 0
    assert "no channel set" in identity_pipeline(
        image, "--labels", save_volume(tmp_path / "labels.nii", channels), expected_status=1
    )
