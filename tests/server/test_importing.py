import io
import json
import sqlite3
import unicodedata
from contextlib import closing
from datetime import date, datetime, timedelta, timezone

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from gpuboard import catalog
from gpuboard.errors import Problem
from gpuboard.importers import storing
from gpuboard.importers.formats import read_timings
from gpuboard.importers.storing import import_timings
from gpuboard.store import Store
from tests.server.support import CARD, GEMM, error_of, figure
from tests.support.runs import make_run
from tests.support.server import bearer

HEADER = "card,workload,precision,size,implementation,seconds,machine,date\n"
CLEAN = HEADER + (
    "GeForce GTX 960M,gemm,fp32,2048,MATLAB,0.02,café,2026-11-03\n"
    "GeForce GTX 580,fft,fp64,4096,ArrayFire,1.234,,2026-10-25\n"
)
SAME = {
    "European spreadsheet": "\ufeffResults, autumn;;\r\n\r\nCard;Workload;Precision;Size;"
    "Implementation;Seconds;Machine;Date\r\n"
    "GTX 960M;GEMM;single;2.048;MATLAB;0,02;café;03.11.2026\r\n;;;;;;;\r\n"
    "GTX 580;FFT;Double;4.096;ArrayFire;1,234;;25.10.2026\r\n",
    "American spreadsheet": HEADER + 'geforce-gtx-960m,gemm,FP32,"2,048",MATLAB,2.00E-02,café,11/3/2026\n'
    "NVIDIA GeForce GTX 580,fft,float64,4096.0,ArrayFire,1.234,,10/25/2026\n",
    "tabs in another order": "date\tseconds\tnote\tcard\tworkload\tprecision\tsize\timplementation\tmachine\r"
    "3 Nov 2026\t.02\tok\tGTX 960M\tgemm\tfp32\t2048\tMATLAB\tcafé\r"
    "25/10/2026\t1.234\t\tGTX 580\tfft\tfp64\t4 096\tArrayFire\r",
    "typed with spaces": "# by hand\n" + CLEAN.replace(",", " , ") + "\n# the end\n" + HEADER,
    "accents as macOS writes them": unicodedata.normalize("NFD", CLEAN),
    "a heading with commas among semicolons": HEADER.replace(",", ";").replace("\n", ";Notes (driver, OS)\n")
    + CLEAN.removeprefix(HEADER).replace(",", ";"),
    "units in headings": CLEAN.replace("seconds", "Seconds (s)").replace("size", "size [N]"),
    "notes of several lines": '"Notes\n(driver)",'
    + CLEAN.replace("\nGeForce", '\n"warm, quiet\nroom" ,GeForce'),
    "short years": CLEAN.replace("2026-11-03", "3-Nov-26").replace("2026-10-25", "10/25/26"),
    "a total and a footer": CLEAN + "Total,,,6144,,1.254\nMeasured in the basement\n",
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
}
ROW = "GTX 580,gemm,fp32,2048,MATLAB,0.02,,2026-11-03"
REFUSED = [
    (HEADER + ROW.replace("0.02", "20 ms"), "Line 2, column seconds: '20 ms' is not a time"),
    (HEADER + ROW.replace("0.02", "nan"), "Line 2, column seconds"),
    (HEADER + ROW.replace("0.02", "0"), "Line 2, column seconds: 0 is not from"),
    (HEADER + ROW.replace("0.02", '"1,234"'), "1,234 could be a decimal or 1234"),
    ((HEADER + ROW.replace("0.02", "1.234")).replace(",", ";"), "1.234 could be a decimal or 1234"),
    (HEADER + "GTX 580,gemm,fp32,2048,MATLAB,1,5", "1,5 is two cells"),
    (HEADER + ROW + ",more", "Line 2 has 9 cells"),
    (
        f"Title\n{HEADER}\n{ROW.replace('gemm', 'gemmm')}",
        "Line 4, column workload: 'gemmm' is not a workload",
    ),
    (HEADER + ROW.replace("GTX 580", "NVIDIA H100"), "write h100-pcie-80-gb, h100-sxm5-80-gb or h100-nvl"),
    (HEADER + ROW.replace("GTX 580", "A100 80GB"), "write a100-pcie-80-gb or a100-sxm4-80-gb"),
    (HEADER + ROW.replace("gemm", "xyz"), "is not a workload; write gemm, fft, pi,"),
    (HEADER + ROW.replace("fp32", "fp13"), "Line 2, column precision"),
    (HEADER + ROW.replace("2048", "4.29E+09"), "with all its digits"),
    (HEADER + ROW.replace("2048", "99999999999"), "too large"),
    (HEADER + ROW.replace("MATLAB", ""), "column implementation: the cell is empty"),
    (HEADER + ROW.replace("MATLAB", "\x1b[0m"), "control character"),
    (HEADER + ROW.replace("2026-11-03", "01/02/2026"), "could be 2026-01-02 or 2026-02-01"),
    (HEADER + ROW.replace("2026-11-03", "46329"), "Line 2, column date"),
    (HEADER + ROW.replace("2026-11-03", "March 2026"), "Line 2, column date"),
    (HEADER + ROW.replace("2026-11-03", "2999-01-01"), "in the future"),
    (HEADER.replace("seconds", "time") + ROW, "Line 1 lacks seconds"),
    (HEADER.replace("machine", "Seconds") + ROW, "the column seconds twice"),
    (HEADER + f"{ROW}\n" * 201, "Line 202, column seconds"),
    (HEADER + f"{ROW}\n" * 10_001, "more than 10,000 rows"),
    (HEADER + "," * 30_000, "Line 2 is longer"),
    (HEADER, "no rows"),
    ("", "No header"),
    (HEADER.replace("seconds", "seconds (ms)") + ROW, "Line 1 lacks seconds"),
    (HEADER + ROW.replace("GTX 580", "#N/A"), "column card: #N/A is the error of a formula"),
    (HEADER + ROW.replace(",,", ",#REF!,"), "column machine: #REF! is the error of a formula"),
    (HEADER + "#" + ROW, "could be a card or a comment"),
    (HEADER + "GTX 580,,,,,0.02", "column workload: the cell is empty"),
    (f'note,{HEADER}a,{ROW}\n"cold,{ROW}\nb,{ROW}\n', "Line 3 opens a quotation mark"),
    (f'note,{HEADER}"cold,{ROW}\nb,{ROW}\n5",{ROW}\n', "Line 2 opens a quotation mark"),
    (HEADER + ROW.replace(",,", ',"lab,'), "Line 2 opens a quotation mark"),
    (HEADER + f"{ROW.replace('2048', '512.000')}\n{ROW.replace('2048', '2.048')}", "could be 512 or 512000"),
    (HEADER + ROW.replace("2048", "2048.5"), "not a whole number"),
    (HEADER + ROW.replace("2026-11-03", "3 11 2026"), "could be 2026-03-11 or 2026-11-03"),
    (HEADER + ROW.replace("2026-11-03", "Tue 3/11/26"), "could be 2026-03-11 or 2026-11-03"),
    (HEADER + ROW.replace("2026-11-03", "26-11-03"), "could be 2003-11-26 or 2026-11-03"),
    (HEADER + ROW.replace("2026-11-03", "261103"), "'261103' is not a date"),
    (HEADER + ROW.replace("2026-11-03", "2026-23-11"), "'2026-23-11' is not a date"),
    (HEADER + ROW.replace("2026-11-03", "Nov-26"), "'Nov-26' is not a date"),
    (HEADER + ROW + " 14:00 CET+1", "CET+1' is not a date"),
    (HEADER + ROW + " 14:00 IST", "IST' is not a date"),
    (HEADER + "".join(f"Board {n},pi,fp32,9,x,1\n" for n in range(10_000)), "1,000 combinations"),
    ('[{"schema": 1}]', "Post a run to /api/v1/runs"),
    ("SQLite format 3\0", "gpuboard restore"),
    ("PK\x03\x04 cut short", "not a workbook"),
]


@pytest.fixture(scope="module")
def understand(tmp_path_factory):
    with Store(f"sqlite:///{tmp_path_factory.mktemp('lab')}/lab.db") as store:
        anywhere = dict.fromkeys(("sheet", "line", "lines"))
        yield lambda content: [
            vars(item) | anywhere for item in import_timings(store, content, dry_run=True).items
        ]


def workbook(edit=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


COLUMNS = HEADER.strip().split(",")
CELLS = [
    ["GeForce GTX 960M", "gemm", "fp32", 2048, "MATLAB", 0.02, "café", date(2026, 11, 3)],
    ["GeForce GTX 580", "fft", "fp64", 4096, "ArrayFire", 1.234, None, datetime.fromisoformat("2026-10-25")],
]


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_means_the_same(understand, form):
    assert understand(SAME[form].encode()) == understand(CLEAN.encode())


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_bad_or_ambiguous_file_names_the_cause(understand, text, message):
    with pytest.raises(Problem) as refusal:
        understand(text.encode())
    assert message in refusal.value.message


@pytest.mark.parametrize(
    ("name", "slug"), [("H100 SXM5 96 GB", "h100-sxm5-96-gb"), ("GTX 1060 2 GB", "gtx-1060-2-gb")]
)
def test_a_version_that_the_catalogue_lacks_is_a_new_card(understand, name, slug):
    assert understand((HEADER + ROW.replace("GTX 580", name)).encode())[0]["card"] == slug


@pytest.mark.parametrize(
    ("column", "first"),
    [
        (["2026-11-03 14:00 UTC+2"], "2026-11-03 12:00"),
        (["2026-11-03 14:00 GMT+0800"], "2026-11-03 06:00"),
        (["Nov 3, 2026 2:00 PM UTC-03:30"], "2026-11-03 17:30"),
        (["2026-11-03T14:00:00Z"], "2026-11-03 14:00"),
        (["11.03.2026", "11.23.2026"], "2026-11-03 00:00"),
        (["11.03.2026"], "2026-03-11 00:00"),
        (["3 11 2026", "23 11 2026"], "2026-11-03 00:00"),
        (["14:00 3/11/2026", "23/11/2026"], "2026-11-03 14:00"),
        (["11/3/26 14:00", "11/23/26"], "2026-11-03 14:00"),
        (["23/11/26"], "2026-11-23 00:00"),
        (["23-Nov-26"], "2026-11-23 00:00"),
        (["2026/11/3"], "2026-11-03 00:00"),
        (["20261103"], "2026-11-03 00:00"),
    ],
)
def test_a_date_is_read_with_its_zone_and_its_columns_order(column, first):
    text = HEADER + "".join(ROW.replace("2026-11-03", f'"{cell}"\n') for cell in column)
    assert read_timings(text.encode()).timings[0].date == datetime.fromisoformat(first + "Z")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.dates(date(2001, 1, 1), date(2025, 12, 31)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d %m %Y", "%m-%d-%Y", "%d.%m.%y", "%d-%b-%y", "%Y.%m.%d"]),
    st.sampled_from([" ", " UTC", " GMT"]),
    st.integers(-44, 56),
)
def test_dates_are_read_as_written_or_called_ambiguous(days, form, zone_name, quarter_hours):
    zone = timezone(timedelta(minutes=15 * quarter_hours))
    times = [datetime(day.year, day.month, day.day, 14, 5, tzinfo=zone) for day in days]
    rows = (ROW.replace("2026-11-03", time.strftime(f"{form} %H:%M{zone_name}%z\n")) for time in times)
    try:
        outcome = [timing.date for timing in read_timings((HEADER + "".join(rows)).encode()).timings]
    except Problem as refusal:
        outcome = refusal.message
    assert outcome == times or ("could be" in outcome and all(day.day <= 12 for day in days))


@pytest.mark.parametrize(
    ("size", "seconds", "meant"),
    [
        ("512.000", "0.001", 512),
        ("512.000", "0,001", 512_000),
        ("512,000", "0,001", 512),
        ("512,000", "0.001", 512_000),
        ("2048.000000", "0.001", 2048),
        ("2,048.00", "0.001", 2048),
        ("2.048E+03", "0.001", 2048),
    ],
)
def test_a_size_has_the_decimal_mark_of_the_times(size, seconds, meant):
    text = HEADER.replace(",", "\t") + f"GTX 580\tpi\tfp32\t{size}\tJulia\t{seconds}"
    assert read_timings(text.encode()).timings[0].size == meant


def test_the_receipt_accounts_for_every_row(service):
    rows = ["Autumn", f"trial,{HEADER.strip()}", f"#1,{ROW}", f"#N/A,{ROW}", "", f"# {ROW}", "#done"]
    rows += [f"trial,{HEADER.strip()}", f"#3,{ROW.replace(',,', ',#3,')}", "Total,,,,,,0.06"]
    receipt = service.client.post("/api/v1/imports", content="\n".join(rows)).json()
    assert [(item["machine"], item["lines"]) for item in receipt["items"]] == [(None, [3, 4]), ("#3", [9])]
    assert [row["line"] for row in receipt["skipped"]] == [1, 6, 7, 8, 10]
    stored = {run["id"] for run in service.get("/runs")["items"]}
    assert {item["run"] for item in receipt["items"]} == set(receipt["runs"]) == stored


def test_a_workbook_is_read_from_every_visible_sheet_with_the_header(service, gpuboard, understand):
    def hide(book):
        book["Old"].sheet_state = "hidden"

    first, second = CELLS
    content = workbook(
        hide, About=[["Ours"]], A=[["Title"], [], COLUMNS, first], B=[COLUMNS, second], Old=[COLUMNS, first]
    )
    assert understand(content) == understand(CLEAN.encode())
    receipt = service.client.post("/api/v1/imports", content=content).json()
    assert [(item["sheet"], item["line"]) for item in receipt["items"]] == [("A", 4), ("B", 2)]
    skipped = [(row["sheet"], row["line"]) for row in receipt["skipped"]]
    assert skipped == [("About", None), ("A", 1), ("Old", None)]
    again = gpuboard(service.database_url, "import", "-", stdin=content)
    assert "2 already stored" in again.err
    assert "'Old'" in again.err
    assert all(run in again.out for run in receipt["runs"])


def test_a_merged_cell_belongs_to_each_of_its_rows():
    content = workbook(lambda book: book["A"].merge_cells("G2:G3"), A=[COLUMNS, *CELLS])
    assert [timing.machine for timing in read_timings(content).timings] == ["café", "café"]


@pytest.mark.parametrize(
    ("cell", "value", "status", "message"),
    [
        ("G2", "#N/A", 422, "Row 2 of sheet 'A', column machine: #N/A"),
        ("D2", 2.048, 422, "Row 2 of sheet 'A', column size"),
        ("F1", "time", 422, "Row 1 of sheet 'A' lacks seconds"),
        ("XFD1048576", "stray", 413, "stray cells"),
        ("CA1000000", "stray", 413, "stray cells"),  # Would take 2.5 GB.
        ("Z50000", "stray", 413, "stray cells"),
    ],
)
def test_a_bad_or_huge_workbook_names_the_cause(understand, cell, value, status, message):
    def edit(book):
        book["A"][cell] = value

    with pytest.raises(Problem) as refusal:
        understand(workbook(edit, A=[COLUMNS, *CELLS]))
    assert refusal.value.status == status
    assert message in refusal.value.message


def test_a_copy_of_a_sheet_is_not_mixed_with_it(understand):
    with pytest.raises(Problem, match="sheet 'A' times the same case"):
        understand(workbook(A=[COLUMNS, *CELLS], Copy=[COLUMNS, *CELLS]))


@pytest.mark.parametrize("day", ["2026-11-03", ""])
def test_a_corrected_file_is_refused_until_it_replaces_what_was_wrong(any_service, day):
    service = any_service
    wrong = f"GTX 960M,gemm,fp32,2048,MATLAB,0.2,,{day}\n"
    right, other = wrong.replace("0.2", "0.02"), wrong.replace("2048", "1024")

    def send(text, headers=None, **query):
        return service.client.post("/api/v1/imports", content=HEADER + text, params=query, headers=headers)

    def seconds():
        results = service.get("/results", retracted=False)["items"]
        return sorted((result["size"], result["seconds"]) for result in results)

    [old] = send(wrong + other).json()["runs"]
    assert old in error_of(send(right + other), 409)["message"]
    assert "0.2 " not in error_of(send(right, bearer(service.token("submit")), dry_run=True), 409)["message"]
    error_of(send(right, bearer(service.token("submit")), replace=True), 403)
    assert send(right, replace=True, dry_run=True).json()["items"][0]["replaces_seconds"] == 0.2
    assert seconds() == [(1024, 0.2), (2048, 0.2)]

    receipt = send(right, replace=True).json()
    assert (receipt["retracted_runs"], [receipt["items"][0]["run"]]) == ([old], receipt["runs"])
    assert seconds() == [(1024, 0.2), (2048, 0.02)]
    matlab = structs.replace(GEMM, backend="other", implementation="MATLAB", origin="imported")
    assert figure(service, series=matlab).rate == pytest.approx(2 * 2048**3 / 0.02)
    assert send(right + other).json()["added"] == 0


def test_the_command_replaces_and_says_when_dates_are_combined(service, gpuboard):
    def load(rows, *options, code=0):
        stdin = (HEADER + rows).encode()
        return gpuboard(service.database_url, "import", "-", *options, stdin=stdin, code=code)

    load(ROW)
    corrected = ROW.replace("0.02", "0.03")
    assert "--replace" in load(corrected, code=1).err
    assert "a corrected copy replaces" in load(corrected, "--replace").err
    undated = ROW.removesuffix("2026-11-03")
    assert "under another date" in load(f"{undated}\n{corrected}").err
    assert sorted(r["seconds"] for r in service.get("/results", retracted=False)["items"]) == [0.02, 0.03]


def test_a_file_that_arrives_twice_at_once_is_stored_once(service, monkeypatch):
    plan = storing.plan

    def overtaken(*arguments):
        monkeypatch.undo()
        import_timings(service.store, CLEAN.encode())
        return plan(*arguments)

    monkeypatch.setattr(storing, "plan", overtaken)
    assert import_timings(service.store, CLEAN.encode()).already_stored == 2
    assert len(service.get("/runs")["items"]) == 2


def test_utf_16_is_read_and_another_encoding_is_named(understand):
    assert understand(CLEAN.encode("utf-16")) == understand(CLEAN.encode())
    with pytest.raises(Problem, match="CSV UTF-8"):
        understand(CLEAN.encode("cp1252"))


def test_timings_stand_beside_ours_and_are_stored_once(any_service):
    service, token = any_service, bearer(any_service.token("submit"))

    def send(text, **query):
        return service.anonymous.post("/api/v1/imports", content=text, params=query, headers=token)

    service.post(make_run())
    assert send(CLEAN, dry_run=True).json()["added"] == 2
    assert error_of(send(CLEAN + "GTX 580,gemm,fp32,big,MATLAB,1"), 422)["field"] == "size"
    assert len(service.get("/runs")["items"]) == 1

    longer = CLEAN + "GTX 580,pi,single,1e9,Julia,0.5\nGTX 580,pi,single,1e9,Julia,0.3\n"
    answers = [send(text) for text in (CLEAN, SAME["European spreadsheet"], longer, longer)]
    assert [(a.status_code, a.json()["added"]) for a in answers] == [(201, 2), (200, 0), (201, 1), (200, 0)]

    matlab = structs.replace(GEMM, backend="other", implementation="MATLAB", origin="imported")
    assert figure(service, series=matlab).rate == pytest.approx(2 * 2048**3 / 0.02)
    assert figure(service).rate == pytest.approx(1e12)
    assert service.get("/results", implementation="Julia")["items"][0]["rate"] == pytest.approx(1e9 / 0.4)
    assert [machine["name"] for machine in service.get("/machines")["items"]] == ["lab-07"]
    assert "MATLAB" in service.client.get(f"/cards/{CARD}").text
    assert "MATLAB" not in service.client.get("/api/v1/ranking").text


def test_timings_are_filed_under_the_card_that_they_name(service):
    service.post(make_run("Acme 9000", 40), make_run("Acme CPU 7", 8, kind="cpu"))
    slugs = [*catalog.listed_cards(), *service.store.lab().cards, "brand-new"]
    text = HEADER + "".join(f"{slug},pi,fp32,1000,Julia,1\n" for slug in dict.fromkeys(slugs))
    assert service.client.post("/api/v1/imports", content=text).json()["unknown_cards"] == ["brand-new"]
    assert {run["card"] for run in service.get("/runs", origin="imported", limit=1000)["items"]} == set(slugs)


def test_the_command_shows_a_dry_run_and_then_imports(service, gpuboard, tmp_path):
    file = tmp_path / "results.csv"
    file.write_text(CLEAN + "GTX 580,gemm,fp32,8192,[/x],1\n", encoding="utf-8")
    dry = gpuboard(service.database_url, "import", file, "--dry-run")
    assert "859 GFLOP/s" in dry.out
    assert "[/x]" in dry.out
    assert dry.err.splitlines() == ["Would add 3 results."]
    assert "Added 3 results." in gpuboard(service.database_url, "import", file).err
    again = gpuboard(service.database_url, "import", "-", stdin=file.read_bytes())
    assert "Added 0 results; 3 already stored." in again.err


def test_the_command_loads_a_run_file_whole_or_not_at_all(service, gpuboard):
    good = "".join(json.dumps(make_run()) + "\r\n" for _ in range(2))
    bad = good + json.dumps(make_run(sm_count=-1))
    assert (
        "Line 3: device.sm_count"
        in gpuboard(service.database_url, "import", "-", stdin=bad.encode(), code=1).err
    )
    assert service.get("/runs")["items"] == []
    spread = f"\n{json.dumps(make_run(), indent=1)}".encode()
    assert "Added 1 run." in gpuboard(service.database_url, "import", "-", stdin=spread).err
    assert (
        "Added 2 runs." in gpuboard(service.database_url, "import", "-", stdin=good.encode("utf-8-sig")).err
    )


def test_the_command_reads_every_run_file_that_the_agent_reads(service, gpuboard):
    runs = [make_run(), make_run()]
    forms = [json.dumps(runs, indent=1).encode(), "\r\n".join(map(json.dumps, runs)).encode("utf-16")]
    said = [gpuboard(service.database_url, "import", "-", stdin=form).err for form in forms]
    assert said == ["Added 2 runs.\n", "Added 0 runs; 2 already stored.\n"]
    assert "cut short" in gpuboard(service.database_url, "import", "-", stdin=forms[0][:-50], code=1).err


def test_an_export_that_powershell_saved_is_loaded(service, gpuboard, tmp_path):
    service.post(make_run(), make_run(), make_run())
    gpuboard(service.database_url, "export", file := tmp_path / "export.jsonl")
    saved = file.read_text(encoding="utf-8").replace("\n", "\r\n").encode("utf-16")
    assert "Added 3 runs." in gpuboard(f"sqlite:///{tmp_path}/new.db", "import", "-", stdin=saved).err


def test_a_backup_is_pointed_to_restore(service, gpuboard, tmp_path):
    with closing(sqlite3.connect(tmp_path / "backup.db")) as backup:
        backup.execute("CREATE TABLE runs (id)")
    assert "gpuboard restore" in gpuboard(service.database_url, "import", tmp_path / "backup.db", code=1).err
