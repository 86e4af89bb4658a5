"""Float64 reference implementations of the operations that several transforms share."""

import numpy as np
from scipy import ndimage, special

from support.streams import generate_noise


def normalize_min_max(volume, epsilon=0.0):
    return (volume - volume.min()) / (np.ptp(volume) + epsilon)


def restore_statistics(output, volume):
    return (output - output.mean()) * volume.std(ddof=1) / (output.std(ddof=1) + 1e-8) + volume.mean()


def mix_with_input(volume, output, params):
    input_weight = params.get("mix", 0)
    return input_weight * volume + (1 - input_weight) * output


def apply_gaussian_blur(volume, sigmas, radius=lambda sigma: max(1, np.ceil(3 * sigma)), mode="mirror"):
    for axis, sigma in enumerate(np.broadcast_to(sigmas, 3)):
        if sigma > 0:
            kernel = np.exp(-0.5 * (np.arange(-radius(sigma), radius(sigma) + 1) / sigma) ** 2)
            volume = ndimage.correlate1d(volume, kernel / kernel.sum(), axis, mode=mode)
    return volume


def interpolate_axis(volume, axis, coordinates):
    """Interpolates linearly along `axis`, clamping `coordinates` to the volume."""
    return np.apply_along_axis(lambda line: np.interp(coordinates, np.arange(len(line)), line), axis, volume)


def resize_linear(volume, axis, extent):
    return interpolate_axis(volume, axis, (np.arange(extent) + 0.5) * volume.shape[axis] / extent - 0.5)


def resize_align_corners(volume, axis, extent):
    return interpolate_axis(volume, axis, np.linspace(0, volume.shape[axis] - 1, extent))


def resize_nearest(volume, axis, extent):
    return volume.take((2 * np.arange(extent) + 1) * volume.shape[axis] // (2 * extent), axis)


def make_smooth_field(key, shape, scale):
    field = generate_noise(key, [max(2, int(np.ceil(extent * scale))) for extent in shape])
    for axis, extent in enumerate(shape):
        field = resize_align_corners(field, axis, extent)
    return field


def make_polynomial_field(shape, coefficients, order):
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, extent) for extent in shape), indexing="ij")
    exponents = range(order, -1, -1)
    terms = [x**i * y**j * z**k for i in exponents for j in exponents for k in exponents if i + j + k <= order]
    return np.exp(sum(coefficient * term for coefficient, term in zip(coefficients, terms, strict=True)))


def apply_gamma(volume, gamma):
    return volume.min() + np.ptp(volume) * normalize_min_max(volume, 1e-8) ** gamma


def apply_laplace(volume, mode):
    return 27 * volume - ndimage.correlate(volume, np.ones((3, 3, 3)), mode=mode)


def apply_scharr(volume, mode, use_absolute):
    kernel = np.einsum("i,j,k", [-1.0, 0, 1], [3, 10, 3], [3, 10, 3])
    gradients = [ndimage.correlate(volume, np.moveaxis(kernel, 0, axis), mode=mode) for axis in range(3)]
    return sum(np.abs(gradients) if use_absolute else gradients)


def equalize_histogram(volume, bin_indices):
    cumulative_counts = np.cumsum(np.bincount(bin_indices.ravel(), minlength=256))
    return volume.min() + np.ptp(volume) * (cumulative_counts[bin_indices] - cumulative_counts[0]) / (
        volume.size - cumulative_counts[0]
    )


POINTWISE_FUNCTIONS = {"Log1p": np.log1p, "Sqrt": np.sqrt, "Sin": np.sin, "Exp": np.exp, "Sigmoid": special.expit}


def fit_gaussian_mixture(values, class_count, iteration_count=20):
    """Fits a Gaussian mixture to all `values` by expectation maximization, and returns each value's class index."""
    means = np.linspace(values.min(), values.max(), class_count)
    variances = np.full(class_count, max(values.var(), 1e-6))
    weights = np.full(class_count, 1 / class_count)
    samples = values[:, None]
    for iteration in range(iteration_count + 1):
        log_probabilities = (
            np.log(np.maximum(weights, 1e-6)) - np.log(variances) / 2 - (samples - means) ** 2 / (2 * variances)
        )
        if iteration < iteration_count:
            responsibilities = special.softmax(log_probabilities, axis=1)
            class_weights = np.maximum(responsibilities.sum(0), 1e-6)
            weights, means = class_weights / len(values), (responsibilities * samples).sum(0) / class_weights
            variances = np.maximum((responsibilities * (samples - means) ** 2).sum(0) / class_weights, 1e-6)
    return np.unique(log_probabilities.argmax(1), return_inverse=True)[1]


def make_axis_rotation(axis, angle_radians):
    """Returns the matrix of a right-handed rotation about the array axis `axis`."""
    first_axis, second_axis = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[[first_axis, first_axis, second_axis, second_axis], [first_axis, second_axis, first_axis, second_axis]] = (
        np.cos(angle_radians),
        -np.sin(angle_radians),
        np.sin(angle_radians),
        np.cos(angle_radians),
    )
    return matrix


def make_index_grid(shape):
    """Returns the voxel coordinates as a D x H x W x 3 array."""
    return np.moveaxis(np.indices(shape, float), 0, -1)


def get_center(shape):
    return (np.array(shape) - 1) / 2


def interpolate_at(volume, coordinates, order=1, mode="grid-constant", fill_value=0):
    return ndimage.map_coordinates(volume, np.moveaxis(coordinates, -1, 0), order=order, mode=mode, cval=fill_value)


def is_in_bounds(coordinates, shape, margin):
    return ((coordinates >= -margin) & (coordinates <= np.array(shape) - 1 + margin)).all(-1)


def interpolate_with_min_fill(volume, coordinates):
    return np.where(
        is_in_bounds(coordinates, volume.shape, 0.5), interpolate_at(volume, coordinates, mode="nearest"), volume.min()
    )


def make_euler_rotation(angles_degrees):
    return np.linalg.multi_dot([make_axis_rotation(axis, np.radians(angles_degrees[axis])) for axis in (2, 0, 1)])
