"""Trains the paper's encoder on image pairs, with its loss and optimizer (section 4.1)."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from defense.paper.network import SiameseEncoder

BATCH_SIZE = 32
LEARNING_RATE = 1e-4
WEIGHT_DECAY = 1e-6
MARGIN = 1.0

Indexes = NDArray[np.int64]


def contrastive_loss(distances: Tensor, is_different: Tensor) -> Tensor:
    """Return the mean of equation 8. `is_different` marks the pairs from different classes."""
    return (torch.where(is_different, (MARGIN - distances).clamp(min=0), distances) ** 2).mean() / 2


def sample_pairs(classes: Indexes, rng: np.random.Generator) -> tuple[Indexes, Indexes]:
    """Pair each image once, in random order: half within its class, half outside it.

    Returns:
        The indexes of each pair's first and second image.

    Raises:
        ValueError: There are fewer than two classes, or no class has two images.
    """
    order = classes.argsort(kind="stable")
    _, starts, inverse, counts = np.unique(
        classes[order], return_index=True, return_inverse=True, return_counts=True
    )
    if len(counts) < 2 or counts.max() < 2:
        raise ValueError(
            "training requires at least 2 classes, one with at least 2 images; "
            f"got {len(counts)} classes and {len(classes)} images"
        )
    first = rng.permutation(len(classes))
    start, count = starts[inverse[first]], counts[inverse[first]]
    positives = start + (first - start + rng.integers(1, np.maximum(count, 2))) % count
    negatives = (start + count + rng.integers(0, len(classes) - count)) % len(classes)
    is_positive = (rng.random(len(classes)) < 0.5) & (count > 1)
    return order[first], order[np.where(is_positive, positives, negatives)]


def fit_encoder(
    encoder: SiameseEncoder,
    images: Tensor,
    classes: Indexes,
    epochs: int,
    rng: np.random.Generator,
) -> Iterator[float]:
    """Train `encoder` in place on outputs of `preprocess`, and yield each epoch's mean loss."""
    # alpha=0.9 is the RMSprop default in TensorFlow, which the paper used.
    optimizer = torch.optim.RMSprop(
        encoder.parameters(), lr=LEARNING_RATE, alpha=0.9, weight_decay=WEIGHT_DECAY
    )
    for _ in range(epochs):
        encoder.train()
        losses = []
        for distances, is_different in _iterate_pair_distances(encoder, images, classes, rng):
            loss = contrastive_loss(distances, is_different)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        encoder.eval()
        yield float(np.mean(losses))


@torch.inference_mode()
def measure_pair_accuracy(
    encoder: SiameseEncoder, images: Tensor, classes: Indexes, rng: np.random.Generator
) -> float:
    """Return the accuracy of same-class prediction, thresholded at the median pair distance."""
    batches = zip(*_iterate_pair_distances(encoder, images, classes, rng), strict=True)
    distances, is_different = (torch.cat(parts) for parts in batches)
    return float(((distances > distances.median()) == is_different).float().mean())


def _iterate_pair_distances(
    encoder: SiameseEncoder, images: Tensor, classes: Indexes, rng: np.random.Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    first, second = sample_pairs(classes, rng)
    for start in range(0, len(first), BATCH_SIZE):
        left, right = first[start : start + BATCH_SIZE], second[start : start + BATCH_SIZE]
        embeddings = encoder(images[np.concatenate([left, right])].to(encoder.device))
        is_different = torch.from_numpy(classes[left] != classes[right]).to(encoder.device)
        yield torch.pairwise_distance(*embeddings.chunk(2)), is_different
