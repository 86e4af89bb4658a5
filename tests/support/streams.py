"""Reproduces the random streams that a trace's keys identify, as defined in docs/traces.md."""

import numpy as np

UINT32_MODULUS = 2**32
UINT64_MODULUS = 2**64


def compute_philox(key, index):
    first_word = np.asarray(index, np.uint64)
    second_word = np.full_like(first_word, key // UINT32_MODULUS)
    for round_index in range(10):
        product = first_word * np.uint64(0xD256D193)
        first_word, second_word = (
            (product // UINT32_MODULUS) ^ np.uint64((key + round_index * 0x9E3779B9) % UINT32_MODULUS) ^ second_word,
            product % UINT32_MODULUS,
        )
    return first_word, second_word


def sample_normal(key, index):
    first_word, second_word = compute_philox(key, index)
    return np.sqrt(-2 * np.log((first_word // 256 + 1) / 2**24)) * np.sin(2 * np.pi * (second_word // 256) / 2**24)


def generate_noise(key, shape):
    voxel_indices = np.arange(np.prod(shape))
    block_quarter = voxel_indices // 256 % 4
    random_word = np.where(block_quarter < 2, *compute_philox(key, voxel_indices // 1024 * 256 + voxel_indices % 256))
    angle = 2 * np.pi * (random_word % 4096 + 0.5) / 4096
    radius = np.sqrt(-2 * np.log((random_word // 4096 + 1) / 2**20))
    return (radius * np.where(block_quarter % 2, np.cos(angle), np.sin(angle))).reshape(shape)


def sample_indices(key, index, population_size):
    return (compute_philox(key, index)[0] * np.uint64(population_size) // UINT32_MODULUS).astype(int)


def mix_bits(bits):
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        bits = (bits ^ bits >> shift) * factor % UINT64_MODULUS
    return bits ^ bits >> 31


class RandomStream:
    def __init__(self, key):
        self.stream_key = key
        self.counter = -1

    def derive_child(self, tag):
        if isinstance(tag, str):
            tag_bytes, tag = tag.encode(), 0xCBF29CE484222325
            for byte in tag_bytes:
                tag = (tag ^ byte) * 0x100000001B3 % UINT64_MODULUS
        return RandomStream(
            mix_bits((mix_bits((self.stream_key + 0x9E3779B97F4A7C15) % UINT64_MODULUS) + int(tag)) % UINT64_MODULUS)
        )

    def sample_key(self):
        self.counter += 1
        first_word, second_word = compute_philox(self.stream_key, self.counter)
        return int(first_word) << 21 | int(second_word) >> 11

    def sample_uniform(self, lower_bound=0.0, upper_bound=1.0):
        return lower_bound + self.sample_key() / 2**53 * (upper_bound - lower_bound)

    def sample_bernoulli(self, probability):
        return self.sample_uniform() < probability

    def sample_integer(self, lower_bound, upper_bound):
        return lower_bound + int(self.sample_uniform() * (upper_bound - lower_bound + 1))

    def sample_choice(self, items):
        return items[self.sample_integer(0, len(items) - 1)]

    def sample_normal(self):
        self.counter += 1
        return float(sample_normal(self.stream_key, self.counter))
