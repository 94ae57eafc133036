"""The service's query path without HTTP or SQL, on a simulated clock."""

from collections.abc import Iterable
from dataclasses import dataclass

from attack_client.api import (
    ACCOUNT_BANNED,
    QUERY_REFUSED,
    KeyRejectedError,
    ModelMetadata,
    Prediction,
    Preprocessing,
    QueryResult,
)
from attack_client.errors import AttackAbortedError
from attack_client.program import FloatArray
from attack_client.query_encoding import QueryFormat, encode_arrays, encode_file
from benchmarks.outcomes.defenses import QueryDetector
from benchmarks.outcomes.served_model import DEFAULT_SETTINGS, ServedModel
from defense import Verdict, top_scores
from defense.features.pixels import Pixels
from service.images.arrays import read_arrays
from service.images.uploads import Upload

MAX_TOP_K = DEFAULT_SETTINGS.default_max_top_k
SECONDS_PER_QUERY = 0.1


@dataclass
class SimulatedClock:
    seconds: float = 0.0

    def __call__(self) -> float:
        return self.seconds

    def advance(self, seconds: float) -> None:
        self.seconds += seconds


def answer_query(
    detector: QueryDetector | None, model: ServedModel, account: str, image: Pixels, top_k: int
) -> QueryResult:
    """Run the detector and the classifier on a decoded query, as `service.pipeline` does."""
    verdict = detector.check(account, image) if detector else Verdict()
    if not verdict.answer:
        return QueryResult(code=ACCOUNT_BANNED if verdict.action == "ban" else QUERY_REFUSED)
    indices, scores = top_scores(model.compute_scores(image), top_k, verdict.round_scores)
    return QueryResult(list(map(Prediction, indices, scores, strict=True)), verdict.round_scores)


class InProcessService:
    """A `ServiceApi` with the default settings and open sign-up. Bans never expire.

    It is not thread-safe, so an oracle's concurrency must be 1.

    Args:
        model: Decodes and classifies the queries.
        detector: None disables the defense.
        clock: The clock of `detector`. Each query advances it by `SECONDS_PER_QUERY`.
    """

    def __init__(
        self, model: ServedModel, detector: QueryDetector | None, clock: SimulatedClock
    ) -> None:
        self.model = model
        self.clock = clock
        self._detector = detector
        self._is_banned_by_key: dict[str, bool] = {}

    def create_account(self, name: str) -> str:
        api_key = f"{name}-{len(self._is_banned_by_key)}"
        self._is_banned_by_key[api_key] = False
        return api_key

    def get_model_metadata(self, api_key: str) -> ModelMetadata:
        self._authenticate(api_key)
        return ModelMetadata(
            name=self.model.metadata.name,
            input_size=self.model.input_size,
            preprocessing=Preprocessing(self.model.preprocessing.resize),
            labels=self.model.metadata.labels,
            max_top_k=MAX_TOP_K,
            max_batch=DEFAULT_SETTINGS.max_batch,
        )

    def classify_batch(
        self,
        api_key: str,
        images: FloatArray,
        query_format: QueryFormat,
        model: ModelMetadata,
        top_k: int,
    ) -> list[QueryResult]:
        """Encode NxHxWx3 `images` in -1..1 as the client does, and call `classify_uploads`."""
        uploads: Iterable[Upload]
        if query_format in (QueryFormat.FLOAT, QueryFormat.UINT8):
            uploads = read_arrays(encode_arrays(images, query_format), self.model.preprocessing)
        else:
            resize = model.preprocessing.resize
            uploads = (encode_file(image, query_format, resize) for image in images)
        return self.classify_uploads(api_key, uploads, top_k)

    def classify_uploads(
        self, api_key: str, uploads: Iterable[Upload], top_k: int = MAX_TOP_K
    ) -> list[QueryResult]:
        """Return each upload's result, in order. After a ban, all the rest get that ban.

        Raises:
            KeyRejectedError: `api_key` is unknown or already banned.
            AttackAbortedError: `top_k` exceeds `MAX_TOP_K`.
            ApiError: An upload is invalid.
        """
        self._authenticate(api_key)
        if top_k > MAX_TOP_K:
            raise AttackAbortedError(f"`top_k` must be at most {MAX_TOP_K}, got {top_k}")
        return [self._classify_upload(api_key, upload, top_k) for upload in uploads]

    def _authenticate(self, api_key: str) -> None:
        if self._is_banned_by_key.get(api_key, True):
            raise KeyRejectedError(f"API key {api_key!r} is unknown or banned")

    def _classify_upload(self, api_key: str, upload: Upload, top_k: int) -> QueryResult:
        if self._is_banned_by_key[api_key]:
            return QueryResult(code=ACCOUNT_BANNED)
        self.clock.advance(SECONDS_PER_QUERY)
        image = self.model.decode_upload(upload)
        result = answer_query(self._detector, self.model, api_key, image, top_k)
        self._is_banned_by_key[api_key] = result.code == ACCOUNT_BANNED
        return result
