"""A ban's page."""

from fastapi import APIRouter, Request, Response

from service.api.dashboard.access import SessionAdmin
from service.api.dashboard.rendering import render_page
from service.api.dashboard.sample_images import render_samples
from service.api.dependencies import SettingsDep

router = APIRouter()


@router.get("/bans/{reference}")
def show_ban(
    reference: str, request: Request, admin: SessionAdmin, settings: SettingsDep
) -> Response:
    summary = admin.bans.get_summary(reference)
    return render_page(
        request,
        "ban",
        ban=summary.ban,
        account=summary.account,
        samples=render_samples(summary.samples),
        entries=summary.audit_entries,
        settings=settings,
    )
