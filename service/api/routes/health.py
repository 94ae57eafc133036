"""Liveness, readiness and metrics. The port opens only after the model has warmed up."""

from fastapi import APIRouter, Depends, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from service.api.authentication import require_metrics_token
from service.api.dependencies import HealthDep

router = APIRouter(tags=["probes"])


@router.get("/healthz", name="healthz")
async def check_liveness() -> dict[str, str]:
    """Return 200 while the process is alive."""
    return {"status": "ok"}


@router.get("/readyz", name="readyz")
async def check_readiness(health: HealthDep) -> dict[str, str]:
    """Return 200 while all that a query needs is usable, and the process is not draining."""
    await health.check_ready()
    return {"status": "ready"}


@router.get(
    "/metrics",
    name="metrics",
    dependencies=[Depends(require_metrics_token)],
    response_class=Response,
)
async def get_metrics() -> Response:
    """Return this process's metrics, for Prometheus."""
    return Response(generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
