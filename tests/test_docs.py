"""Every relative link and anchor in the Markdown documentation resolves."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def read_without_code_blocks(page: Path) -> str:
    """Remove fenced code blocks, whose comments and subscripts parse as headings and links."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def list_anchors(page: Path) -> set[str]:
    """Return GitHub's anchor for each heading. Duplicates get the suffixes -1, -2 and so on."""
    anchors = set()
    for heading in re.findall(r"(?m)^#+ (.+)", read_without_code_blocks(page)):
        slug = re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")
        anchor, duplicate_count = slug, 0
        while anchor in anchors:
            duplicate_count += 1
            anchor = f"{slug}-{duplicate_count}"
        anchors.add(anchor)
    return anchors


def find_broken_links(page: Path) -> list[str]:
    """Return the relative link targets in `page` whose file or anchor does not exist."""
    broken_links = []
    for link in re.findall(r"\]\(([^)\s]+)", read_without_code_blocks(page)):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and url.fragment not in list_anchors(target)):
            broken_links.append(link)
    return broken_links


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert find_broken_links(page) == []


def test_missing_files_and_anchors_are_reported(tmp_path):
    (tmp_path / "other.md").write_text("# The `paper` profile\n## Setup\n## Setup\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Title\n"
        "```sh\n# comment [a](ignored.md)\n```\n"
        "[a](#title) [b](other.md#the-paper-profile) [c](other.md#setup-1)\n"
        "[d](https://example.com/#anchor) [e](#comment) [f](other.md#title) ![g](missing.png)\n"
    )
    assert find_broken_links(page) == ["#comment", "other.md#title", "missing.png"]


def test_every_file_on_the_architecture_page_exists():
    root = Path(__file__).parents[1]
    paths = re.findall(r"[\w/]+\.py\b", (root / "docs/architecture.md").read_text("utf-8"))
    bases = (root, root / "service", root / "service/inference/engines")
    assert len(paths) > 20
    assert [path for path in paths if not any((base / path).exists() for base in bases)] == []
