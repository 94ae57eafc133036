"""The overview page: traffic, the mode, and the stores' health."""

from datetime import UTC, datetime
from typing import Literal

from fastapi import APIRouter, Request, Response

from service.api.dashboard.access import SessionAdmin, VerifiedForm, parse_form
from service.api.dashboard.rendering import redirect_to, render_page
from service.api.dependencies import HealthDep, ModelDep, SettingsDep
from service.schemas.admin_requests import ModeChangeRequest

router = APIRouter()

_BUCKET_COUNT = 60
_SPAN_LABELS = {"10m": "10 minutes", "1h": "Hour", "24h": "Day"}
_BUCKET_SECONDS = {"10m": 10, "1h": 60, "24h": 1440}


@router.get("")
def show_overview(
    request: Request,
    admin: SessionAdmin,
    health: HealthDep,
    model: ModelDep,
    settings: SettingsDep,
    span: Literal["10m", "1h", "24h"] = "1h",
) -> Response:
    overview = admin.system.get_overview(_BUCKET_COUNT, _BUCKET_SECONDS[span])
    buckets = list(overview.traffic.values())
    request_count = sum(bucket.requests for bucket in buckets)
    return render_page(
        request,
        "overview",
        overview=overview,
        span=span,
        span_labels=_SPAN_LABELS,
        times=[datetime.fromtimestamp(second, UTC) for second in overview.traffic],
        buckets=buckets,
        latencies=[round(1000 * each.total_seconds / (each.requests or 1)) for each in buckets],
        mean_latency=round(
            1000 * sum(each.total_seconds for each in buckets) / (request_count or 1)
        ),
        max_latency=round(1000 * max(bucket.max_seconds for bucket in buckets)),
        settings=settings,
        model=model.name,
        stores=health.measure_stores(),
    )


@router.post("/mode")
def set_mode(admin: SessionAdmin, fields: VerifiedForm) -> Response:
    admin.system.set_mode(parse_form(ModeChangeRequest, fields))
    return redirect_to("", done="mode")
