"""Equivalent transforms in MONAI, TorchIO and batchgeneratorsv2, as functions of one sample's image and labels."""

import numpy as np
import torch
import torchio as tio
from batchgeneratorsv2.transforms.intensity.brightness import MultiplicativeBrightnessTransform
from batchgeneratorsv2.transforms.intensity.contrast import ContrastTransform
from batchgeneratorsv2.transforms.intensity.gamma import GammaTransform
from batchgeneratorsv2.transforms.intensity.gaussian_noise import GaussianNoiseTransform
from batchgeneratorsv2.transforms.intensity.inversion import InvertImageTransform
from batchgeneratorsv2.transforms.noise.gaussian_blur import GaussianBlurTransform
from batchgeneratorsv2.transforms.spatial.low_resolution import SimulateLowResolutionTransform
from batchgeneratorsv2.transforms.spatial.mirroring import MirrorTransform
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from monai import transforms as mt

IMAGE_AND_LABEL_KEYS = ["image", "labels"]


def wrap_monai(*transforms):
    pipeline = mt.Compose(transforms)
    return "MONAI", lambda image, _: pipeline(image)


def wrap_monai_with_labels(transform):
    return "MONAI", lambda image, labels: transform({"image": image, "labels": labels})


def wrap_torchio(*transforms):
    pipeline = tio.Compose(transforms)
    return "TorchIO", lambda image, labels: pipeline(
        tio.Subject(image=tio.ScalarImage(tensor=image), labels=tio.LabelMap(tensor=labels))
    )


def wrap_batchgenerators(transform):
    return "batchgeneratorsv2", lambda image, labels: transform(image=image, segmentation=labels.to(torch.int16))


def wrap_batchgenerators_image_only(transform):
    """Wraps an in-place `transform`, whose time excludes the output allocation that other baselines include."""
    return "batchgeneratorsv2", lambda image, _: transform(image=image)


def make_gamma_baselines(is_inverted):
    return [
        wrap_monai(mt.RandAdjustContrast(1, (0.7, 1.5), invert_image=is_inverted)),
        wrap_batchgenerators_image_only(GammaTransform((0.7, 1.5), int(is_inverted), False, 1, 0)),
    ]


def make_baselines(shape):
    """Returns the (library name, function) pairs for each augscope transform name."""
    max_angle_radians, angle_range_radians = np.pi / 6, (-np.pi / 6, np.pi / 6)
    affine_baselines = [
        wrap_monai_with_labels(
            mt.RandAffined(
                IMAGE_AND_LABEL_KEYS, prob=1, rotate_range=[max_angle_radians] * 3, mode=["bilinear", "nearest"]
            )
        ),
        wrap_torchio(tio.RandomAffine()),
        wrap_batchgenerators(
            SpatialTransform(shape, 0, False, p_rotation=1, rotation=angle_range_radians, mode_seg="nearest")
        ),
    ]
    artifact_transforms = (tio.RandomMotion, tio.RandomGhosting, tio.RandomSpike, tio.RandomBiasField, tio.RandomBlur)
    spatial_transforms = (tio.RandomFlip, tio.RandomAffine, tio.RandomElasticDeformation, tio.RandomAnisotropy)
    baselines_by_names = {
        ("RandomFlipTransformGPU",): [
            wrap_monai_with_labels(mt.Flipd(IMAGE_AND_LABEL_KEYS, 0)),
            wrap_torchio(tio.Flip(0)),
        ],
        ("MirrorTransform",): [
            wrap_batchgenerators(MirrorTransform((0, 1, 2))),
            wrap_torchio(tio.RandomFlip((0, 1, 2))),
        ],
        ("RandomAffineGPU", "SpatialTransform"): affine_baselines,
        ("ArtifactTransform",): [
            wrap_torchio(*[transform() for transform in (*artifact_transforms, tio.RandomNoise, tio.RandomSwap)])
        ],
        ("SpatialCustomTransform",): [wrap_torchio(*[transform() for transform in spatial_transforms])],
        ("RandomGaussianNoiseGPU", "GaussianNoiseTransform"): [
            wrap_monai(mt.RandGaussianNoise(1)),
            wrap_torchio(tio.RandomNoise()),
            wrap_batchgenerators_image_only(GaussianNoiseTransform()),
        ],
        ("RandomGaussianBlurGPU", "GaussianBlurTransform"): [
            wrap_monai(mt.RandGaussianSmooth(*[(0.5, 1)] * 3, prob=1)),
            wrap_torchio(tio.RandomBlur((0.5, 1))),
            wrap_batchgenerators_image_only(GaussianBlurTransform((0.5, 1))),
        ],
        ("RandomUnsharpMaskGPU",): [wrap_monai(mt.RandGaussianSharpen(prob=1))],
        ("RandomBrightnessGPU", "MultiplicativeBrightnessTransform"): [
            wrap_monai(mt.RandScaleIntensity(0.25, 1)),
            wrap_batchgenerators_image_only(MultiplicativeBrightnessTransform((0.75, 1.25), False)),
        ],
        ("RandomContrastGPU",): [wrap_batchgenerators_image_only(ContrastTransform((0.75, 1.25), False, False))],
        ("ContrastTransform",): [wrap_batchgenerators_image_only(ContrastTransform((0.75, 1.25), True, False))],
        ("RandomGammaGPU", "GammaTransform"): make_gamma_baselines(is_inverted=False),
        ("RandomInvGammaGPU", "InvertedGammaTransform"): make_gamma_baselines(is_inverted=True),
        ("RandomInverseGPU",): [wrap_batchgenerators_image_only(InvertImageTransform(1))],
        ("RandomLowResTransformGPU", "SimulateLowResolutionTransform"): [
            wrap_monai(mt.RandSimulateLowResolution(1)),
            wrap_batchgenerators_image_only(SimulateLowResolutionTransform((0.5, 1), False, True, ())),
        ],
        ("RandomAcqTransformGPU",): [wrap_torchio(tio.RandomAnisotropy())],
        ("RandomBiasFieldGPU",): [wrap_monai(mt.RandBiasField(prob=1)), wrap_torchio(tio.RandomBiasField())],
        ("RandomHistogramEqualizationGPU", "HistogramEqualTransform"): [wrap_monai(mt.HistogramNormalize())],
        ("RandomClampGPU",): [wrap_monai(mt.ClipIntensityPercentiles(5, 95))],
        ("ZscoreNormalizationGPU", "ZscoreNormalization"): [
            wrap_monai(mt.NormalizeIntensity()),
            wrap_torchio(tio.ZNormalization()),
        ],
        ("MinMaxNormalizationGPU",): [wrap_monai(mt.ScaleIntensity()), wrap_torchio(tio.RescaleIntensity())],
        ("PercentileNormalizationGPU",): [wrap_monai(mt.ClipIntensityPercentiles(0.5, 99.5), mt.NormalizeIntensity())],
    }
    return {name: baselines for names, baselines in baselines_by_names.items() for name in names}
