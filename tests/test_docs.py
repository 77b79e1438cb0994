"""The manual's examples run, its links and paths resolve, and its reference tables agree with the code."""

import re
from pathlib import Path

import pytest

import arena
import maps
from arena.adaptation.ladder import AdaptiveLadder, OpponentState
from arena.settings import resolve_settings
from arena.settings.model import list_settings
from tests.extras import requires_pettingzoo

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
CODE_BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)


def read_page(path):
    """Return the text of `path`, which is absolute or relative to docs/."""
    return (DOCS / path).read_text(encoding="utf-8")


def find_code_blocks(path):
    return CODE_BLOCK.findall(read_page(path))


def find_links(page):
    """Return the resolved path and the anchor, or "", of each relative link or image in `page`."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", CODE_BLOCK.sub("", read_page(page)))
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in links]


def find_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", read_page(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_tutorial_bots_perform_as_described(thinktank):
    results = []
    for language, code in find_code_blocks("tutorial.md"):
        if language == "toml":
            Path("mybot.toml").write_text(code)
            Path(f"step{len(results) + 1}.toml").write_text(code)
            results.append(arena.duel("mybot.toml", "sentry"))
        for line in code.splitlines() if language == "sh" else ():
            thinktank(line.removeprefix("thinktank "))
    first, second, third, fourth = results
    assert first.losses > first.wins
    assert second.draws > 50
    assert min(third.wins, fourth.wins) > 70
    rematch = arena.duel("step4.toml", "step3.toml", games=400)
    assert rematch.wins > 1.5 * rematch.losses


# Examples that need a training library are fenced as `py`, and are not run.
PYTHON_EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{index}", marks=[requires_pettingzoo] if "parallel_env" in code else [])
    for page in PAGES
    for index, (language, code) in enumerate(find_code_blocks(page))
    if language == "python"
]


@pytest.mark.parametrize("code", PYTHON_EXAMPLES)
def test_python_example_runs(code):
    exec(code, {})


@pytest.mark.parametrize(
    ("page", "language", "load_file", "expected_name"),
    [
        ("reference/brains.md", "toml", arena.load_brain, "watchman"),
        ("reference/brains.md", "xml", arena.load_brain, "lookout"),
        ("guides/teams.md", "toml", arena.load_brain, "pack"),
        ("reference/files.md", "toml", maps.load, "example"),
    ],
)
def test_example_file_loads(page, language, load_file, expected_name):
    Path(f"example.{language}").write_text(dict(find_code_blocks(page))[language])
    assert load_file(f"example.{language}").name == expected_name


def test_example_styles_add_and_remove_a_lineage():
    Path("my.toml").write_text(dict(find_code_blocks("guides/league.md"))["toml"])
    assert [name for name, _ in resolve_settings(config=Path("my.toml")).styles if "free" not in name][-2:] == [
        "ambusher",
        "lurker",
    ]


def test_settings_table_matches_model():
    expected_rows = [
        f"| `{setting.key}` | {str(setting.default).lower()} | {setting.allowed_text} | {setting.description} |"
        f" {'; '.join(map(str, setting.dependencies))} |"
        for setting in list_settings()
    ]
    assert [line for line in read_page("reference/settings.md").splitlines() if line.startswith("| `")] == expected_rows


def test_command_reference_lists_every_option():
    snapshots = "".join(path.read_text() for path in (ROOT / "tests/cli/snapshots").glob("*.options.txt"))
    expected_options = set(re.findall(r"^--[\w-]+", snapshots, re.MULTILINE))
    assert set(re.findall(r"`(--[\w-]+)`", read_page("reference/commands.md"))) == expected_options


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    broken_links = [
        (path, anchor)
        for path, anchor in find_links(page)
        if not path.is_file() or (anchor and anchor not in find_anchors(path))
    ]
    assert broken_links == []


def test_every_page_and_picture_is_linked():
    linked_paths = {path for page in PAGES for path, _ in find_links(page)}
    assert {*PAGES[1:], *(DOCS / "pictures").iterdir()} - linked_paths == set()


def test_source_paths_in_manual_exist():
    manual = "".join(map(read_page, DOCS.rglob("*.md")))
    paths = re.findall(r"\b(?:arena|classifier|tests)/[\w/.]*\w", manual)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_ci_runs_readme_test_command():
    (command,) = re.findall(r"python3 .*pytest", read_page(ROOT / "README.md"))
    assert command in (ROOT / ".ci/run").read_text(encoding="utf-8")


def test_documented_level_count_matches_ladder():
    world = arena.Settings(), maps.load("open")
    opponent = AdaptiveLadder(OpponentState.from_seed(0, *world), "even", None, *world)
    level_count = re.search(r"of ([0-9]+)", opponent.format_description())[1]
    assert f"ladder of {level_count} levels" in read_page("guides/playing.md")


def test_cluster_recipe_binds_to_loopback():
    scheduler, worker = (line for line in read_page("guides/clusters.md").splitlines() if line.startswith("dask "))
    assert all("--host 127.0.0.1 --dashboard-address 127.0.0.1:" in line for line in (scheduler, worker))
