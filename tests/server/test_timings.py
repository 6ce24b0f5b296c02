import json
import unicodedata

import pytest

from gpuboard import catalog
from gpuboard.errors import Problem
from gpuboard.store import Store
from gpuboard.timings.importing import import_timings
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
        f"Title\n{HEADER}\n{ROW.replace('gemm', 'sgemm')}",
        "Line 4, column workload: 'sgemm' is not a workload",
    ),
    (HEADER + ROW.replace("GTX 580", "NVIDIA H100"), "write h100-pcie-80-gb or h100-sxm5-80-gb"),
    (HEADER + ROW.replace("GTX 580", "A100 80GB"), "write a100-pcie-80-gb or a100-sxm4-80-gb"),
    (HEADER + ROW.replace("gemm", "xyz"), "write gemm, fft, pi, heat, copy, upload or download"),
    (HEADER + ROW.replace("fp32", "half"), "Line 2, column precision"),
    (HEADER + ROW.replace("2048", "4.29E+09"), "with all its digits"),
    (HEADER + ROW.replace("2048", "99999999999"), "too large"),
    (HEADER + ROW.replace("MATLAB", ""), "column implementation: the cell is empty"),
    (HEADER + ROW.replace("MATLAB", "\x1b[0m"), "control character"),
    (HEADER + ROW.replace("2026-11-03", "01/02/2026"), "could be 2026-01-02 or 2026-02-01"),
    (HEADER + ROW.replace("2026-11-03", "46329"), "Line 2, column date"),
    (HEADER + ROW.replace("2026-11-03", "March 2026"), "Line 2, column date"),
    (HEADER + ROW.replace("2026-11-03", "2999-01-01"), "in the future"),
    (HEADER.replace("seconds", "ms") + ROW, "Line 1 lacks seconds"),
    (HEADER.replace("machine", "Seconds") + ROW, "the column seconds twice"),
    (HEADER + f"{ROW}\n" * 201, "Line 202, column seconds"),
    (HEADER + f"{ROW}\n" * 10_001, "more than 10,000 rows"),
    (HEADER + "," * 30_000, "Line 2 is longer"),
    (HEADER, "no rows"),
    ("", "No header"),
]


@pytest.fixture(scope="module")
def understand(tmp_path_factory):
    with Store(f"sqlite:///{tmp_path_factory.mktemp('lab')}/lab.db") as store:
        yield lambda content: [
            vars(item) | {"line": None} for item in import_timings(store, content, dry_run=True).items
        ]


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_means_the_same(understand, form):
    assert understand(SAME[form].encode()) == understand(CLEAN.encode())


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_bad_or_ambiguous_file_names_the_cause(understand, text, message):
    with pytest.raises(Problem) as refusal:
        understand(text.encode())
    assert message in refusal.value.message


@pytest.mark.parametrize(("name", "slug"), [("H100 NVL", "h100-nvl"), ("GTX 1060 3 GB", "gtx-1060-3-gb")])
def test_a_version_that_the_catalogue_lacks_is_a_new_card(understand, name, slug):
    assert understand((HEADER + ROW.replace("GTX 580", name)).encode())[0]["card"] == slug


def test_another_encoding_is_named(understand):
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

    matlab = GEMM._replace(backend="other", implementation="MATLAB", origin="imported")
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
    file.write_text(CLEAN + "GTX 580,gemm,fp32,8192,[/x],0.001\n", encoding="utf-8")
    dry = gpuboard(service.database_url, "import", file, "--dry-run")
    assert "859 GFLOP/s" in dry.out
    assert "[/x]" in dry.out
    assert dry.err.splitlines() == [
        "Faster than the card can be, so kept out of rankings: line 4.",
        "Would add 3 results.",
    ]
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
