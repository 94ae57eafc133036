"""The commands' options. Each has an explicit flag, independent of the parameter's name."""

from pathlib import Path
from typing import Annotated, Any

import typer

from attack_client.attack_config import MappingStrategy, Method, ProbeRegion
from attack_client.query_encoding import QueryFormat

_SERVICE, _TASK, _EVASION = "Service", "Task", "Evasion"
_TRAINING, _SURROGATE = "Gradient descent", "Local model"


def _create_option(flag: str, panel: str, help_text: str, **settings: Any) -> Any:
    return typer.Option(flag, help=help_text, rich_help_panel=panel, **settings)


Url = Annotated[
    str, typer.Argument(metavar="URL", help="Your service, such as http://127.0.0.1:8000.")
]
AttackMethod = Annotated[
    Method | None,
    typer.Option(
        "--method",
        help="Evolutionary search, training on a public copy of the model, gradient estimation "
        "from antithetic pairs or as in the paper, or plain queries with no program.",
        show_default="search; antithetic if an option of gradient descent is given",
    ),
]
ProgramCount = Annotated[
    int,
    typer.Option(
        "--programs", min=1, max=16, help="For search: programs to combine, at one query each."
    ),
]
Seed = Annotated[int, typer.Option("--seed", min=0, help="Random seed.")]
OutputDirectory = Annotated[Path, typer.Option("--out", help="Output directory.")]
Resume = Annotated[bool, typer.Option("--resume", help="Resume from the checkpoint in --out.")]

KeyFile = Annotated[
    Path | None,
    _create_option(
        "--keys",
        _SERVICE,
        "File with one API key per line. If omitted, accounts are created by sign-up.",
    ),
]
MaxQueries = Annotated[
    int, _create_option("--max-queries", _SERVICE, "Query budget, including evaluation.", min=1)
]
MaxAccounts = Annotated[
    int, _create_option("--max-accounts", _SERVICE, "Account budget.", min=1, max=1_000_000)
]
MaxWaitSeconds = Annotated[
    int,
    _create_option(
        "--max-wait", _SERVICE, "Maximum total Retry-After delay per request, in seconds.", min=0
    ),
]
Concurrency = Annotated[
    int, _create_option("--connections", _SERVICE, "Maximum concurrent requests.", min=1, max=64)
]
Format = Annotated[
    QueryFormat | None,
    _create_option("--format", _SERVICE, "Query encoding.", show_default="uint8; paper: float"),
]
TopK = Annotated[
    int | None,
    _create_option(
        "--scores",
        _SERVICE,
        "Scores to request per query.",
        show_default="the account's max_top_k",
        min=1,
    ),
]

TaskSource = Annotated[
    str,
    _create_option("--task", _TASK, "A directory with one subdirectory per class, or `digits`."),
]
TrainSize = Annotated[
    int, _create_option("--train-size", _TASK, "Maximum number of training images.", min=1)
]
TestSize = Annotated[
    int, _create_option("--test-size", _TASK, "Maximum number of test images.", min=1)
]
EvaluationCount = Annotated[
    int, _create_option("--tests", _TASK, "Evaluations, evenly spaced over training.", min=1)
]
ImageSize = Annotated[
    int | None,
    _create_option(
        "--image-size",
        _TASK,
        "Side length of the task's image, in pixels.",
        show_default="input size / 2; paper: input size - 24",
        min=1,
    ),
]

GridSize = Annotated[
    int | None,
    _create_option(
        "--grid",
        _TRAINING,
        "Side length of the weight grid, or 0 for one weight per pixel.",
        show_default="14; white-box and paper: 0",
        min=0,
        max=256,
    ),
]
Mapping = Annotated[
    MappingStrategy | None,
    _create_option(
        "--mapping",
        _TRAINING,
        "Label mapping: fitted, by mean score, or in label order.",
        show_default="fitted; paper: score",
    ),
]
LabelsPerClass = Annotated[
    int | None,
    _create_option(
        "--labels-per-class",
        _TRAINING,
        "Maximum model labels mapped to each class.",
        show_default="6",
        min=1,
    ),
]
RemapInterval = Annotated[
    int | None,
    _create_option(
        "--remap-every",
        _TRAINING,
        "Steps between refits of the label mapping, or 0 to disable.",
        show_default="20; paper: 0",
        min=0,
    ),
]
DirectionCount = Annotated[
    int | None,
    _create_option(
        "--q",
        _TRAINING,
        "Random directions per image in each gradient estimate.",
        show_default="1; paper: 55",
        min=1,
        max=1000,
    ),
]
ProbeRms = Annotated[
    float | None,
    _create_option(
        "--probe-levels",
        _TRAINING,
        "RMS of a probe, in 8-bit levels.",
        show_default="12; paper: its mu for float, 6 for jpeg, otherwise 2",
        min=0.001,
        max=255,
    ),
]
Region = Annotated[
    ProbeRegion | None,
    _create_option(
        "--probe-region",
        _TRAINING,
        "Pixels that a probe perturbs, or that white-box training changes.",
        show_default="frame; white-box and paper: whole",
    ),
]
Epochs = Annotated[
    int | None,
    _create_option(
        "--epochs", _TRAINING, "Maximum number of epochs.", show_default="10; white-box: 3", min=1
    ),
]
BatchSize = Annotated[
    int | None,
    _create_option(
        "--batch-size",
        _TRAINING,
        "Images per step.",
        show_default="24; white-box: 16",
        min=1,
        max=1000,
    ),
]
StepSize = Annotated[
    float | None,
    _create_option(
        "--step-size",
        _TRAINING,
        "Learning rate (the paper's eta).",
        show_default="0.05; white-box: 0.03",
        min=0,
        max=1000,
    ),
]
SurrogateName = Annotated[
    str | None,
    _create_option(
        "--surrogate",
        _SURROGATE,
        "A timm model to train on first. For white-box, the public copy of the served model.",
    ),
]
SurrogateSteps = Annotated[
    int,
    _create_option(
        "--surrogate-steps",
        _SURROGATE,
        "Training steps on the surrogate.",
        show_default="150; antithetic and paper: 0",
        min=0,
    ),
]
Guidance = Annotated[
    float | None,
    _create_option(
        "--guidance",
        _TRAINING,
        "Fraction of a probe's squared norm along the surrogate's gradient.",
        min=0,
        max=1,
    ),
]

RotationInterval = Annotated[
    int,
    _create_option(
        "--turn",
        _EVASION,
        "Consecutive queries per account: 1 is round-robin, 0 rotates only after a ban.",
        min=0,
    ),
]
DecoysPerProbe = Annotated[
    int,
    _create_option(
        "--cover", _EVASION, "Benign decoy images to send after each probe.", min=0, max=1000
    ),
]
PairDistinctImages = Annotated[
    bool,
    _create_option("--new-images", _EVASION, "Use different images for the two probes of a pair."),
]
MaxShift = Annotated[
    int,
    _create_option(
        "--shift", _EVASION, "Maximum random shift of a probe, in pixels.", min=0, max=99
    ),
]
MaxBrightnessChange = Annotated[
    float,
    _create_option(
        "--brightness", _EVASION, "Maximum random brightness change, as a fraction.", min=0, max=1
    ),
]
NoiseRms = Annotated[
    float,
    _create_option(
        "--noise", _EVASION, "RMS of additive Gaussian noise, in 8-bit levels.", min=0, max=255
    ),
]
BitDepth = Annotated[
    int,
    _create_option(
        "--bits",
        _EVASION,
        "Add noise that a bit-depth layer with this many bits removes.",
        min=0,
        max=7,
    ),
]
SearchNoise = Annotated[
    bool,
    _create_option(
        "--search", _EVASION, "Before training, search for the minimum noise that evades detection."
    ),
]
