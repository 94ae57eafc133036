"""The syntax of a rate limit or a quota: `20/second`, `100000/month`, `5/10minutes`."""

import re
from functools import lru_cache
from typing import Annotated

import limits
from pydantic import AfterValidator, StringConstraints

UNLIMITED = "unlimited"
_MAX_PERIOD_SECONDS = 366 * 24 * 3600
_GROUPED_NUMBER = re.compile(r"\A[1-9]\d{0,2}(,\d{3})+(?![\d,.])")


def remove_digit_grouping(text: str) -> str:
    """Turn a leading `100,000` into `100000`."""
    return _GROUPED_NUMBER.sub(lambda match: match[0].replace(",", ""), text)


@lru_cache
def _validate_rate_limit(text: str) -> str:
    text = remove_digit_grouping(text.lower())
    if text != UNLIMITED:
        try:
            [limit] = limits.parse_many(text)
        except ValueError:
            raise ValueError(
                f"expected a limit such as 20/second, 1000/day or {UNLIMITED}"
            ) from None
        if not 0 < limit.amount < 2**53 or limit.get_expiry() > _MAX_PERIOD_SECONDS:
            raise ValueError("expected at least 1 image and a period of at most 1 year")
    return text


RateLimit = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=40, pattern="^[ -~]*$"),
    AfterValidator(_validate_rate_limit),
]
