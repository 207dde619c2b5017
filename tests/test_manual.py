"""The manual lists what the code has, and its links lead somewhere."""

import re
from pathlib import Path

from approver.cli import run
from approver.cli.flags import Parser
from approver.config import describe
from approver.model.policy import Policy, ServingPolicy
from approver.rules.reasons import Reason

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"


def test_every_reason_code_has_an_entry_with_its_next_step():
    rows = re.findall(r"(?m)^\| `(\w+)` \| .+ \| (.+) \|$", (DOCS / "reasons.md").read_text())
    listed = {code: step.replace("`", "") for code, step in rows}
    assert listed == {reason: reason.next_step.rstrip(".") for reason in Reason}


def test_every_flag_and_key_is_listed():
    run.add_arguments(parser := Parser())
    flags = re.findall(
        r"(?m)^  (?:-\w N, )?(--[\w-]+)", parser.format_help().partition("options:")[2]
    )
    keys = dict(describe(Policy(serving_policy=ServingPolicy())))
    page = (DOCS / "configuration.md").read_text()
    assert len(flags) > 20
    assert [each for each in (*flags, *keys) if f"`{each}`" not in page] == []


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    broken = []
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
