import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from audiotag.task import Task
from experiments.simulated_runs import SimulatedCorpus
from tests.helpers import audiotag_command, read_rows

ODD = ("<script>alert(1)</script>", "=1+1", "50%_{a;b}\\", "鳥")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    corpus = SimulatedCorpus.draw(Task(ODD, "scenes", 1))
    corpus.clips = [replace(clip, file=f"<img src=x>{clip.file}") for clip in corpus.clips]
    for fold in range(5):
        corpus.write_run(folder, ["spatial=none"], fold, skill=1)
        corpus.write_run(folder, ["spatial=imd"], fold, skill=2.5)
    outputs = [f"--output=r.{suffix}" for suffix in ("html", "csv", "tex")]
    result = audiotag_command("report", ".", *outputs, cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder


def test_names_stay_text_in_csv_and_latex(written):
    assert "'=1+1" in {row["class"] for row in read_rows(written / "r.csv")}
    assert r"50\%\_\{a;b\}\textbackslash{}" in (written / "r.tex").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_page_works_in_a_browser_and_loads_nothing(written):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        events = []
        for kind in ("request", "console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.goto((written / "r.html").as_uri())
        assert page.locator(".scores th").all_inner_texts()[1:5] == list(ODD)
        assert page.locator(".pairs td").all_inner_texts()[-1] == "better"
        assert page.locator("script, img").count() == 0

        second = page.locator("details").nth(1)
        assert not second.locator("svg").first.is_visible()
        second.locator("summary").click()
        curves = [chart.locator("polyline") for chart in second.locator("figure").all()]
        assert [lines.count() for lines in curves] == [10, 5, 4]
        assert all(lines.first.bounding_box()["width"] > 200 for lines in curves)
        for row in second.locator(".confusion tr").all()[1:]:
            cells = row.locator("td").all_inner_texts()[1:]
            assert sum(int(cell or 0) for cell in cells) == pytest.approx(100, abs=2)
        assert second.locator(".mistakes td").first.inner_text().startswith("<img src=x>")

        page.set_viewport_size({"width": 380, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert [event.url for event in events] == [page.url]
