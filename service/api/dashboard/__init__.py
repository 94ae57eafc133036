"""The operator's dashboard: server-rendered pages, with forms that work without JavaScript."""

from fastapi import APIRouter

from service.api.dashboard import accounts, bans, lists, login, overview, rendering
from service.api.dashboard.rendering import PREFIX, render_error_page

__all__ = ["PREFIX", "render_error_page", "router"]

router = APIRouter()
for _module in (login, overview, lists, accounts, bans, rendering):
    router.include_router(_module.router, prefix=PREFIX)
