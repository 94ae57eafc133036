"""`probewall train-encoder`, which prepares the paper profile."""

from service.cli.options import DatasetDirectory, Epochs, Seed
from service.settings import load_settings


def train_encoder(directory: DatasetDirectory, epochs: Epochs = 100, seed: Seed = 0) -> None:
    """Train the paper's similarity encoder, at PROBEWALL_PAPER_INPUT_SIZE."""
    settings = load_settings()

    from service.offline.encoder_training import train_paper_encoder

    result = train_paper_encoder(directory, settings, epochs, seed)
    print(f"Trained on {result.train_count} images for {epochs} epochs, and saved to {result.path}")
    if result.pair_accuracy is None:
        print(f"The {result.test_count} held-out images are too few to measure the accuracy.")
    else:
        print(f"On {result.test_count} held-out images, pair accuracy: {result.pair_accuracy:.1%}")
    print("Next: probewall calibrate DIR")
