"""The certifiable two-layer network, and its training objective."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from defense.hardening.training import Objective

_RANK = 8


class TwoLayerNetwork(nn.Module):
    """A ReLU network with one hidden layer."""

    def __init__(self, input_count: int, hidden_units: int, class_count: int) -> None:
        super().__init__()
        self.first = nn.Linear(input_count, hidden_units)
        self.second = nn.Linear(hidden_units, class_count)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.second(self.first(images.flatten(1)).relu())
        return logits

    def to_rgb(self) -> TwoLayerNetwork:
        """Convert a single-channel network to one that takes the mean of three channels."""
        first, second = self.first, self.second
        rgb_network = TwoLayerNetwork(
            3 * first.in_features, first.out_features, second.out_features
        )
        weights = self.state_dict() | {"first.weight": first.weight.repeat(1, 3) / 3}
        rgb_network.load_state_dict(weights)
        return rgb_network.eval()


def build_certified_objective(network: TwoLayerNetwork, epsilon: float) -> Objective:
    """Return an objective: the cross-entropy of the worst-case logits under the bound.

    Solving each program at every step is too slow. Instead each class pair keeps a low-rank
    solution, which one ascent iteration per step keeps near the optimum, where its gradient equals
    the bound's.
    """
    class_count, hidden_units = network.second.weight.shape
    device = network.second.weight.device
    first_classes, second_classes = torch.triu_indices(class_count, class_count, 1, device=device)
    unit_vectors = normalize(
        torch.randn(len(first_classes), hidden_units + 1, _RANK, device=device), dim=2
    )

    def compute_loss(images: Tensor, labels: Tensor, epsilon_fraction: float) -> Tensor:
        hidden_weights, output_weights = network.first.weight, network.second.weight
        differences = (output_weights[first_classes] - output_weights[second_classes])[:, :, None]
        combined_vectors = unit_vectors[:, :1] + unit_vectors[:, 1:]
        input_vectors = hidden_weights.T @ (differences * combined_vectors)
        bounds = input_vectors.norm(dim=2).sum(1) / 2
        with torch.no_grad():
            hidden_vectors = differences * (hidden_weights @ normalize(input_vectors, dim=2))
            updated_vectors = torch.cat([hidden_vectors.sum(1, keepdim=True), hidden_vectors], 1)
        bound_matrix = images.new_zeros(class_count, class_count).index_put(
            (first_classes, second_classes), bounds
        )
        logit_increases = epsilon * epsilon_fraction * (bound_matrix + bound_matrix.T)[labels]
        loss = cross_entropy(network(images) + logit_increases, labels)
        unit_vectors.copy_(normalize(updated_vectors, dim=2))
        return loss

    return compute_loss
