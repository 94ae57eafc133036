"""The path of a query, for every route: decode, detect, classify, respond."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial

from defense import Verdict
from defense.features.pixels import Pixels
from service.admission.decoder_pool import DecoderPool
from service.admission.request_admitter import RequestContext
from service.enforcement.enforcer import Enforcer
from service.errors import ApiError, BannedError, CheckOnlyError, ForbiddenError
from service.images.arrays import check_array
from service.images.uploads import Upload
from service.inference.classifier import Classifier
from service.schemas.predictions import ClassificationResult, build_result

_DetectionDone = Future[Exception | None]
"""Resolves once an image of a batch has passed detection, with any error that ends the batch."""


class Pipeline:
    """Each image is one job on the executor. `classifier` is None on a check-only server."""

    def __init__(
        self, decoders: DecoderPool, enforcer: Enforcer, classifier: Classifier | None
    ) -> None:
        self._decoders = decoders
        self._enforcer = enforcer
        self._classifier = classifier

    async def classify(
        self, context: RequestContext, read_upload: Callable[[], Upload], top_k: int
    ) -> ClassificationResult:
        """Classify one image. `read_upload` parses the body, on the same worker thread.

        Raises:
            ApiError: A limit is reached, the image is invalid, or the query is refused or banned.
        """

        def process_image() -> ClassificationResult:
            image = self._decode(context, read_upload())
            verdict = self._enforcer.check_query(context.account, image)
            return self._run_classifier(context, top_k, image, verdict)

        await context.consume_limits(1)
        return await context.submit_if_connected(process_image)

    async def classify_batch(
        self, context: RequestContext, uploads: Sequence[Upload], top_k: int
    ) -> list[ClassificationResult | ApiError]:
        """Return each image's result or error, in order. After a ban, all the rest get that ban."""
        finish = partial(self._run_classifier, context, top_k)
        return await self._process_batch(context, uploads, finish)

    async def check_batch(
        self, context: RequestContext, uploads: Sequence[Upload]
    ) -> list[Verdict | ApiError]:
        """As `classify_batch`, but return the verdicts and run no classifier."""
        return await self._process_batch(context, uploads, lambda _, verdict: verdict)

    async def _process_batch[T](
        self,
        context: RequestContext,
        uploads: Sequence[Upload],
        finish: Callable[[Pixels, Verdict], T],
    ) -> list[T | ApiError]:
        """Decode and finish the images concurrently, but run the detector on them in order."""

        def process_image(
            upload: Upload, previous: _DetectionDone, current: _DetectionDone
        ) -> T | ApiError:
            batch_error = None
            try:
                if previous.done() and (batch_error := previous.result()):
                    raise batch_error
                context.check_connected()
                image = self._decode(context, upload)
                if batch_error := previous.result():
                    raise batch_error
                verdict = self._enforcer.check_query(context.account, image)
            except BannedError as error:
                batch_error = error
                return error.with_traceback(None)
            except ApiError as error:
                return error.with_traceback(None)  # Its frames hold the upload.
            except Exception as error:
                batch_error = error
                raise
            finally:
                current.set_result(previous.result() or batch_error)
            try:
                return finish(image, verdict)
            except ApiError as error:  # From an upstream server.
                return error

        await context.consume_limits(len(uploads))
        barriers = [_DetectionDone() for _ in range(len(uploads) + 1)]
        barriers[0].set_result(None)
        arguments = zip(uploads, barriers, barriers[1:], strict=False)
        jobs = [context.submit(partial(process_image, *each)) for each in arguments]
        results = await asyncio.gather(*jobs)
        context.image_errors = [result for result in results if isinstance(result, ApiError)]
        return results

    def _decode(self, context: RequestContext, upload: Upload) -> Pixels:
        if isinstance(upload, bytes):
            return self._decoders.decode(upload, context.memory)
        return check_array(upload)

    def _run_classifier(
        self, context: RequestContext, top_k: int, image: Pixels, verdict: Verdict
    ) -> ClassificationResult:
        if not self._classifier:
            raise CheckOnlyError
        scores = self._classifier.compute_scores(image, context.executor.pending_job_count)
        return build_result(scores, self._classifier.metadata.labels, top_k, verdict.round_scores)


def raise_first_error[T](results: Sequence[T | ApiError]) -> list[T]:
    """Return `results` if none is an error, for a response that has one status for all images.

    Raises:
        ApiError: A ban if there is one, else a refusal, else the first error with its index.
    """
    errors = [(index, each) for index, each in enumerate(results) if isinstance(each, ApiError)]
    for error_type in (BannedError, ForbiddenError):
        for _, error in errors:
            if isinstance(error, error_type):
                raise error
    if errors:
        index, error = errors[0]
        error.args = (f"Image {index}: {error}",)
        raise error
    return [result for result in results if not isinstance(result, ApiError)]
