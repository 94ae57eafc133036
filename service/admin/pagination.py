"""Iterates over all pages of a list."""

from collections.abc import Callable, Iterator

from service.schemas.admin_requests import MAX_PAGE_SIZE, ListQuery
from service.schemas.admin_responses import Page


def iterate_items[Query: ListQuery, Item](
    fetch_page: Callable[[Query], Page[Item]], query: Query
) -> Iterator[Item]:
    """Yield every item that matches `query`. Its `cursor` and `limit` are ignored."""
    cursor = None
    while True:
        page = fetch_page(
            query.model_validate(dict(query) | {"cursor": cursor, "limit": MAX_PAGE_SIZE})
        )
        yield from page.items
        if not (cursor := page.next):
            return
