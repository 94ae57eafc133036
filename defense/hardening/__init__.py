"""Per-query defenses against adversarial examples, and the attacks that evaluate them.

Images are Nx3xHxW float32 batches in 0..1, and a network maps them to logits.
"""

from collections.abc import Callable

from torch import Tensor

Network = Callable[[Tensor], Tensor]
