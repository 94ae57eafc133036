"""Top-1 agreement between the API and timm's own transform and model."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import httpx
import timm
import torch
import typer
from PIL import Image
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform

from benchmarks.result_file import RESULTS_DIRECTORY, ResultsOption, Table, save_tables
from benchmarks.serving.images import list_photos
from service.demo.server import run_server_process


def main(
    data: Annotated[Path, typer.Option(help="Dataset directory with photos/.")],
    model: str = "resnet50.a1_in1k",
    results_directory: ResultsOption = RESULTS_DIRECTORY,
) -> None:
    """Classify every photo from one account, with default settings, and compare with timm."""
    paths = list_photos(data)
    expected_labels = _classify_with_timm(model, paths)
    served_labels = _classify_with_api(model, paths)
    match_count = sum(a == b for a, b in zip(served_labels, expected_labels, strict=True))
    table = Table("agreement", ("Model", "Photos", "Same top label as timm"))
    table.add_row(model, len(paths), match_count)
    save_tables(results_directory, "agreement", [table])


@torch.inference_mode()
def _classify_with_timm(model: str, paths: Sequence[Path]) -> list[int]:
    network = timm.create_model(model, pretrained=True).eval()
    transform = create_transform(**resolve_model_data_config(network))
    batches = (transform(Image.open(path).convert("RGB"))[None] for path in paths)
    return [int(network(batch).argmax()) for batch in batches]


def _classify_with_api(model: str, paths: Sequence[Path]) -> list[int]:
    with tempfile.TemporaryDirectory() as directory:
        settings = {"model": model, "data_dir": directory, "signup": "open"}
        with (
            run_server_process(settings, Path(directory, "server.log")) as server,
            httpx.Client(base_url=f"{server.url}/v1", timeout=60, trust_env=False) as client,
        ):
            api_key = client.post("/accounts", json={"name": "agreement"}).json()["api_key"]
            client.headers["Authorization"] = f"Bearer {api_key}"
            responses = (client.post("/classify", content=path.read_bytes()) for path in paths)
            return [r.raise_for_status().json()["predictions"][0]["index"] for r in responses]


if __name__ == "__main__":
    typer.run(main)
