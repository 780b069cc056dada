"""The documentation's flows are valid, its links lead somewhere, and its reference is current."""

import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import reference
from headrace.config.document import Document
from headrace.config.expressions import to_json
from headrace.config.model import with_numbers
from headrace.service.project import Project
from headrace.service.schema import flow_schema

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
CONNECTIONS = {
    "partner": "sftp://user:password@127.0.0.1",
    "lake": {"url": "s3://lake", "credentials": "anonymous"},
    "events": "kafka://127.0.0.1:9092",
    "warehouse": "postgres://user@127.0.0.1/warehouse",
    "shop": "mysql://user@127.0.0.1/shop",
}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def examples(*keys):
    """The YAML blocks that have all of these keys at the top level."""
    return [
        pytest.param(page, text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks(page, "yaml"), 1)
        if all(re.search(rf"(?m)^{key}:", text) for key in keys)
    ]


@pytest.fixture(scope="module")
def validator():
    return Draft202012Validator(flow_schema())


@pytest.mark.parametrize(("page", "text"), examples("id", "(pipeline|tasks)"))
def test_a_flow_in_the_docs_is_valid(project, validator, page, text):
    project.write("headrace.yaml", json.dumps({"connections": CONNECTIONS}))
    for name in re.findall(r"function: \"?([\w/]+\.py):", text):
        project.write(name, "\n".join(blocks(page, "python")))
    path = project.write("flows/flow.yaml", text)
    assert Project(project.root, unset_secrets=set()).load(path).flow.id
    validator.validate(json.loads(to_json(with_numbers(Document(path, page.name).data))))


@pytest.mark.parametrize(("page", "text"), examples("connections"))
def test_settings_in_the_docs_are_valid(project, page, text):
    project.write("headrace.yaml", text)
    assert Project(project.root, unset_secrets=set()).settings.connections


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_reference_is_current():
    for name, text in reference.Reference().pages().items():
        assert (reference.DOCS / name).read_text() == text, "run: make reference"
