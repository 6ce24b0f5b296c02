"""`gpuboard report`. All figures are made up."""

import json
import re
import sqlite3
from contextlib import closing
from html import unescape
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from gpuboard.cli import app
from gpuboard.errors import Problem
from gpuboard.store import Store
from gpuboard.store.admin import rename_machine
from gpuboard.store.archive import export_lines
from tests.support.runs import make_result, make_run, store_runs
from tests.support.verifications import make_fault, make_verification

SHEET = "card,workload,precision,size,seconds,machine,implementation\nGTX 580,gemm,fp32,2048,0.02,{},{}\n"
JOINER = "\N{WORD JOINER}"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUBOARD_DATABASE_URL", f"sqlite:///{tmp_path}/gpuboard.db")


def report(*arguments):
    outcome = CliRunner().invoke(app, ["report", *map(str, arguments)], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def page(*arguments, output=Path("cards.html")):
    """Without the styles and scripts that every report has."""
    report(*arguments, "--output", output)
    whole = output.read_text(encoding="utf-8")
    return whole[: whole.index("<style>")] + whole[whole.index("<body>") : whole.index("</footer>")]


def saved(name, *runs):
    Path(name).write_text("".join(f"{json.dumps(run)}\n" for run in runs), encoding="utf-8")
    return name


def timed(rate, **fields):
    results = [make_result(size=size, rate=rate, end_to_end_seconds=1) for size in (1024, 2048)]
    return make_run(results=results, **fields)


def cells(markdown, first):
    [line] = (line for line in markdown.splitlines() if line.startswith(f"| {first} "))
    return [cell.strip() for cell in line.split("|")[1:-1]]


def test_friends_with_one_card_host_name_and_id_get_a_column_each(tmp_path):
    files = saved("ann.jsonl", timed(1e12, device="0")), saved("bob.jsonl", timed(0.8e12, device="0"))
    table = report(*files)
    assert cells(table, "Case")[2:] == ["GeForce GTX 960M (file 1)", "GeForce GTX 960M (file 2)"]
    assert cells(table, "GEMM in fp32") == ["GEMM in fp32", "2048", "1.00 TFLOP/s, 1.25×", "800 GFLOP/s"]
    assert "GeForce GTX 960M (bob)" in report(*files, "--names")
    assert sorted(path.name for path in tmp_path.iterdir()) == list(files)


def test_a_run_counts_once_and_a_fleet_of_files_is_one_card():
    runs = [timed(rate * 1e11, machine=f"node-{rate}") for rate in range(1, 10)]
    table = report(*(saved(f"{number}.jsonl", run) for number, run in enumerate([*runs, runs[0]])))
    assert cells(table, "GEMM in fp32")[2:] == ["500 GFLOP/s"]
    assert "9 runs of 9 devices" in table


def test_a_sheet_is_marked_and_a_wrong_answer_is_told():
    run = timed(1e12)
    run["results"].append(make_result(size=4096, status="wrong"))
    Path("timings.csv").write_text(SHEET.format("", "MATLAB"))
    table = report(saved("a.jsonl", run), "timings.csv")
    assert cells(table, "GEMM in fp32")[2:] == ["1.00 TFLOP/s", "859 GFLOP/s (imported, MATLAB), 0.859×"]
    assert "1 result gave a wrong answer" in table


def test_cards_narrow_the_files_or_join_them():
    file = saved("a.jsonl", timed(1e12), timed(0.9e12, name="GeForce GTX 580", sm_count=16))
    assert cells(report(file, "--card", "GTX 580"), "Case")[2:] == ["GeForce GTX 580"]
    assert len(cells(report(file, "--card", "geforce-gt-720"), "Case")[2:]) == 3
    with pytest.raises(Problem, match="geforce-gtx-580"):
        report(file, "--card", "geforce-gtz-580")


def test_more_cards_than_a_comparison_holds_are_all_in_the_scorecard():
    runs = [timed(number * 1e10, name=f"Acme {number:02}") for number in range(1, 11)]
    table = report(saved("a.jsonl", *runs))
    assert cells(table, "Case")[2].startswith("Acme 10")
    assert len(cells(table, "Case")[2:]) == 8
    assert len(re.findall(r"^\| Acme", table, re.MULTILINE)) == 10


def test_the_lab_is_read_and_left_as_it_was(database_url, monkeypatch):
    monkeypatch.setenv("GPUBOARD_DATABASE_URL", database_url)
    with Store(database_url) as store:
        store_runs(store, [timed(1e12), timed(0.5e12, name="GeForce GTX 580", sm_count=16)])
        before = list(export_lines(store))[1:], store.snapshot().trail
        narrowed = report("--card", "geforce-gtx-960m", "--card", "geforce-gt-720")
        assert "GTX 580" not in narrowed
        assert cells(report(), "GEMM in fp32")[2:] == ["1.00 TFLOP/s, 2.00×", "500 GFLOP/s"]
        assert "lab-07" not in page()
        assert "lab-07" in page("--names")
        assert (list(export_lines(store))[1:], store.snapshot().trail) == before


def test_a_database_of_an_earlier_release_is_not_upgraded():
    with pytest.raises(Problem, match="no gpuboard database"):
        report()
    assert not Path("gpuboard.db").exists()
    with Store("sqlite:///gpuboard.db") as store:
        store_runs(store, [timed(1e12)])
    with closing(sqlite3.connect("gpuboard.db")) as db, db:
        db.execute("UPDATE state SET derivation = 'earlier'")
    before = Path("gpuboard.db").read_bytes()
    assert "1.00 TFLOP/s" in report()
    assert Path("gpuboard.db").read_bytes() == before


def test_a_verify_file_gives_an_acceptance_report():
    slow = {"rate": 300e12, "faults": [make_fault()], "health": {"serial": "SN-77", "remapped_rows": 3}}
    file = saved("node.jsonl", *make_verification({}, slow))
    table = report(file)
    assert "node 1: fail" in table
    assert cells(table, "0000:01:00.0")[2] == "fail"
    shown = page(file, "--names")
    assert all(words in shown for words in ("Acceptance report", "1 of 2 devices passed", "SN-77", "node-1"))
    assert "Scorecard" not in shown
    assert " ago" not in shown


def test_a_machine_of_the_lab_gives_the_acceptance_report_of_its_verify_file():
    earlier = make_verification({}, {})
    runs = make_verification({}, {"faults": [make_fault()], "health": {"serial": "SN-77"}})
    with Store("sqlite:///gpuboard.db") as store:
        store_runs(store, [*earlier, *runs, timed(1e12)])
    for options in ([], ["--names"]):
        assert report("--machine", "node-1", *options) == report(saved("node.jsonl", *runs), *options)
    assert "H100" not in report()  # Nobody has benchmarked it.
    with pytest.raises(Problem, match="lab-07 has sent no verification"):
        report("--machine", "lab-07")


def test_only_an_earlier_report_is_overwritten():
    file = saved("a.jsonl", timed(1e12))
    report(file, "--output", "cards.md")
    report(file, "--output", "cards.md")
    Path("notes.md").write_text("mine")
    with pytest.raises(Problem, match="not an earlier report"):
        report(file, "--output", "notes.md")
    Path("bad.jsonl").write_text('{"schema": 1}')
    with pytest.raises(Problem, match=r"bad\.jsonl: Line 1"):
        report(file, "bad.jsonl", "--output", "cards.md")
    Path("other.json").write_text('{"schema": "xpupeak/run", "devices": []}')
    with pytest.raises(Problem, match="line 1 is not a run"):
        report("other.json")
    assert "1.00 TFLOP/s" in Path("cards.md").read_text(encoding="utf-8")


SECRETS = st.lists(st.text("abXY09 .-_<&é*", max_size=5), min_size=8, max_size=8)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(SECRETS)
def test_nothing_that_identifies_is_anywhere_in_a_report(endings):
    host, machine_id, label, device, serial, file, baseline, user = (
        f"zq{number}{ending}x" for number, ending in enumerate(endings)
    )
    told = f"On {host.upper()} ({label}), {device} with serial {serial} failed in /home/zq9/{user[:3]}.py"
    failed = make_result("fft", status="failed", reason=told)
    runs = [
        timed(1e12, driver=f"580 on {host}"),
        make_run(results=[failed, make_result(implementation=told)]),
    ]
    runs += make_verification({"faults": [make_fault() | {"reason": f"{told}, by the file {baseline}"}]}, {})
    runs[-1]["device"]["pci_address"] = None
    for number, run in enumerate(runs):
        run["machine"] = {"id": machine_id, "name": host, "labels": {"rack": label}}
        run["device"]["id"] = device if number < 3 else f"{device}3"
        run["health"] = {"serial": serial}
        run.get("verification", {})["baseline"] = f"the file {baseline}"
    ids = [run["id"] for run in runs] + [runs[-1]["verification"]["id"]]
    with TemporaryDirectory() as folder:
        sheet = Path(folder, "zq8.csv")
        sheet.write_text(SHEET.format(host, f"MATLAB on {host}"), encoding="utf-8")
        files = [saved(Path(folder, file.replace("*", "").replace("<", "")), *runs), sheet]
        files.append(saved(Path(folder, "zq7.jsonl"), timed(0.9e12, machine=host)))
        for words in (report(*files), page(*files, output=Path(folder, "cards.html"))):
            assert not re.findall("|".join([".{0,30}zq.{0,30}", *ids]), words, re.IGNORECASE)
        assert host in unescape(page(*files, "--names", output=Path(folder, "cards.html")))


def test_a_report_of_the_lab_hides_each_name_that_a_machine_has_had():
    run = make_run(machine="zq1.zq2.org", results=[make_result(implementation="built on zq1")])
    unreached = make_run(name="GeForce GTX 580", machine="zq3", results=[], unreachable="zq3 has no driver")
    with Store("sqlite:///gpuboard.db") as store:
        store_runs(store, [run, timed(1e11, machine="zq1.zq2.org", driver="580 on zq1"), unreached])
        rename_machine(store, run["machine"]["id"], "zq4")
    assert "zq" not in report() + page()


MARKUP = [
    "|",
    "\\",
    "*",
    "__",
    "`",
    "<b>",
    "[a](b)",
    "![",
    "&amp;",
    "~~",
    "# ",
    "1. ",
    "- ",
    "www.a.com",
    "x",
    " ",
]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(MARKUP), max_size=6).map("".join))
def test_markdown_keeps_a_users_text_as_text(typed):
    typed = " ".join(f"{typed}@bob #1 :+1: https://a.org".split())
    fault = make_fault() | {"reason": typed}
    runs = [
        timed(1e12, machine=typed),
        *make_verification({"faults": [fault]}, machine=typed, name=typed, pci_address=typed),
    ]
    markdown = report(saved("a.jsonl", *runs), "--names")
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inlines for child in children} == {"text"}
    read = "\n".join("".join(child.content for child in children) for children in inlines)
    assert read.replace(JOINER, "").count(typed) == 7
    assert not re.search(r"@bob|#1|:\+1:|https://|www\.a", read)


def test_the_file_opens_offline_with_live_charts_and_prints(browser):
    markup = "</script><img src=x onerror=alert(1)>"
    cpu = timed(1e11, name="Acme CPU", kind="cpu")
    files = (
        saved("a.jsonl", timed(1e12), cpu),
        saved("b.jsonl", timed(5e11, name=markup), *make_verification({})),
    )
    page(*files)
    tab, complaints = browser.new_page(), []
    address = Path("cards.html").resolve().as_uri()
    tab.on(
        "request",
        lambda request: request.url.startswith((address, "data:", "blob:")) or complaints.append(request.url),
    )
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    tab.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    tab.emulate_media(color_scheme="dark")
    tab.goto(address)
    tab.locator(".chart:not([data-drawn])").first.wait_for(state="detached")
    assert tab.locator("img, a[href]:not([href^='https://'])").count() == 0
    assert tab.locator("h2", has_text="Is the card worth it?").count() == 1
    assert (
        tab.evaluate("getComputedStyle(document.querySelector('.panel')).backgroundColor")
        == "rgb(255, 255, 255)"
    )
    chart = tab.locator(".chart", has_text="rate against size").first
    chart.locator(".point").first.hover(force=True)
    assert "1.00 TFLOP/s" in chart.locator(".hovertext").text_content()
    with tab.expect_download() as download:
        chart.locator("[data-save=csv]").click()
    assert "GeForce GTX 960M" in download.value.path().read_text(encoding="utf-8")
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    tab.emulate_media(media="print")
    frame, picture = chart.bounding_box(), chart.locator(".main-svg").first.bounding_box()
    assert 0.9 * frame["width"] < picture["width"] < frame["width"]
    assert 0.5 * frame["height"] < picture["height"] < frame["height"]
    tab.close()
    assert complaints == []
