"""Renders an audit as one self-contained HTML file."""

from datetime import UTC, datetime
from functools import partial

import httpx
from jinja2 import Environment, PackageLoader, StrictUndefined

from attack_client.audit.recommendations import recommend_mitigation
from attack_client.audit.scenario_attacks import AuditInputs
from attack_client.audit.verdict import Verdict

_templates = Environment(
    loader=PackageLoader("attack_client.audit", "."), autoescape=True, undefined=StrictUndefined
)
_templates.filters["format_count"] = "{:,}".format
_templates.filters["format_percent"] = "{:.0%}".format
_templates.filters["format_length"] = "{:.1%}".format


def render_report(verdict: Verdict, url: str, inputs: AuditInputs, max_queries: int) -> str:
    """Return the HTML, omitting credentials in `url`."""
    counts = [finding.defended.counts for finding in verdict.findings]
    top_k = min(inputs.model.max_top_k, len(inputs.model.labels))
    return _templates.get_template("report.html").render(
        verdict=verdict,
        inputs=inputs,
        url=httpx.URL(url).copy_with(userinfo=b""),
        date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        top_k=top_k,
        max_queries=max_queries,
        defended_query_count=sum(count.queries for count in counts),
        account_count=sum(count.account_count for count in counts),
        recommend_mitigation=partial(recommend_mitigation, top_k=top_k),
    )
