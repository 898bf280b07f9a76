import numpy as np

MS = "com.microsoft."


def floats(*shape, scale=1.0, seed=0):
    return (np.random.default_rng([seed, *shape]).uniform(-1, 1, shape) * scale).astype(np.float32)


def codes(*shape, end=256, seed=0, dtype=np.uint8):
    return np.random.default_rng([seed, *shape]).integers(0, end, shape).astype(dtype)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def sizes(names, *rows):
    return tuple(dict(zip(names.split(), row, strict=True)) for row in rows)
