import csv
import re
from dataclasses import replace
from itertools import islice
from typing import get_args
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from gpuboard.figures import FigureTable
from gpuboard.http.auth import CurrentLab
from gpuboard.lab import CardRecord, Placement
from tests.dashboard.labs import COMMONEST, CPU, OLD_CARDS, gpu_run, large_lab, multiplied, three_cards
from tests.support.runs import make_result, make_run, store_runs
from tests.support.server import Server

HOSTILE = '=1+1 <a href="/x">"</script>'


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("lab")) as server:
        hostile = make_run(HOSTILE, 3, HOSTILE, driver=HOSTILE, results=[make_result(implementation=HOSTILE)])
        wrong = make_run("Tesla T4", 40, results=[make_result(status="wrong")])
        odd_size = [make_result(size=4000, backend="cpu", rate=3e10)]
        cpu = make_run(CPU, 4, "lab-2", kind="cpu", driver=None, results=odd_size)
        modern = gpu_run(COMMONEST, "lab-5", sizes=(256, 1024, 4096))
        store_runs(server.store, [*three_cards(), hostile, wrong, cpu, modern])
        yield server


def drawn(page):
    page.wait_for_load_state()
    expect(page.locator(".chart:not([data-drawn])")).to_have_count(0, timeout=60_000)


def follow(page, control):
    with page.expect_navigation():
        control.click()
    drawn(page)


def chart(page, title):
    return page.locator(".chart").filter(has=page.get_by_role("heading", name=title)).first


def plotted(figure, axis, name=None):
    traces = figure.locator(".plot").evaluate("plot => plot.data")
    return [value for trace in traces if name in (None, trace.get("name")) for value in trace[axis]]


def json_behind(page, figure):
    return page.request.get(figure.get_by_role("link", name="JSON").evaluate("link => link.href")).json()


def query(page):
    return parse_qs(urlsplit(page.url).query)


def test_a_newcomer_signs_in_and_is_one_click_from_the_three_older_cards(tmp_path, open_page):
    with Server(tmp_path, public=False) as server:
        page = open_page(server, "/")
        page.get_by_label("Token").fill(server.token("read"))
        follow(page, page.get_by_role("button", name="Sign in"))
        follow(page, page.get_by_role("link", name="Compare GT 720"))
        assert query(page)["card"] == list(OLD_CARDS)
        gemm = chart(page, "GEMM in fp32")
        entries = json_behind(page, gemm)["cases"][0]["entries"]
        assert plotted(gemm, "x", "values") == [(e["figure"] or e["ceiling"])["rate"] for e in entries]
        expect(gemm).to_contain_text("942 GFLOP/s")
        expect(page.locator("#gaps")).to_contain_text("gpuagent submit --backend opencl")
        follow(page, page.get_by_role("link", name="Machines"))
        expect(page.locator("main")).to_contain_text(f"gpuagent login {server.url}")
        follow(page, page.get_by_role("button", name="Sign out"))
        expect(page.get_by_label("Token")).to_be_visible()


def score(page, card, column=0):
    row = page.get_by_role("row").filter(has=page.get_by_role("link", name=card, exact=True))
    return row.locator(".score").nth(column)


def saved(page, figure, kind):
    with page.expect_download() as download:
        figure.get_by_role("button", name=kind).click()
    content = download.value.path().read_bytes()
    return list(csv.DictReader(content.decode("utf-8-sig").splitlines())) if kind == "CSV" else content


def test_ticks_prices_and_a_budget_go_along_when_a_column_is_clicked(lab, open_page):
    page = open_page(lab, "/")
    page.get_by_label("Compare GeForce GTX 580", exact=True).check()
    page.get_by_label("Budget").fill("300")
    page.get_by_label("Asking price of GeForce GTX 580", exact=True).fill("12.5")
    follow(page, page.get_by_role("button", name="Rank by GEMM in fp64"))
    kept = {"budget": ["300"], "price": ["geforce-gtx-580:12.5"], "card": ["geforce-gtx-580"]}
    assert query(page) == kept | {"workload": ["gemm"], "precision": ["fp64"]}
    page.get_by_label("Compare GeForce GT 720", exact=True).press("Space")
    follow(page, page.get_by_role("button", name="Compare", exact=True))
    assert query(page) == {"card": ["geforce-gtx-580", "geforce-gt-720"]}


def test_the_best_offer_leads_the_sentence_the_table_and_the_chart(lab, open_page):
    prices = "price=tesla-k20m:40&price=tesla-k80:60&price=tesla-p100-pcie-16-gb:70"
    page = open_page(lab, f"/?precision=fp64&by=dollar&{prices}")
    drawn(page)
    offers = chart(page, "Rate against price")
    best = json_behind(page, offers)["items"][0]
    assert (best["price"]["basis"], best["on_frontier"]) == ("asking", True)
    expect(page.locator(".answer")).to_contain_text(best["name"])
    expect(page.locator(".scorecard .card").first).to_have_text(best["name"])
    expect(offers.locator(".plot")).to_contain_text(best["name"])


def test_after_back_the_controls_show_what_the_page_uses(lab, open_page):
    page = open_page(lab, "/?q=580")
    page.get_by_label("Asking price of GeForce GTX 580", exact=True).fill("20")
    with page.expect_navigation():
        page.get_by_role("combobox", name="Rank by").select_option("dollar")
    page.go_back()
    drawn(page)
    expect(page.get_by_role("combobox", name="Rank by")).to_have_value("")
    expect(page.get_by_label("Asking price of GeForce GTX 580", exact=True)).to_have_value("")


def test_a_folded_setting_opens_within_a_phone_and_shows_once_it_is_set(lab, open_page):
    page = open_page(lab, "/?q=960m")
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_text("More", exact=True).click()
    backend = page.get_by_role("combobox", name="Backend")
    expect(backend).to_be_in_viewport(ratio=1)
    with page.expect_navigation():
        backend.select_option("opencl")
    expect(page.locator("#settings summary")).to_have_text("OpenCL")
    expect(score(page, "GeForce GTX 960M")).to_have_attribute("data-tip", re.compile("our OpenCL kernel"))


def test_a_card_left_out_by_the_budget_is_found_and_takes_only_a_valid_price(lab, open_page):
    page = open_page(lab, "/?budget=150&q=k80")
    expect(page.locator(".answer")).to_contain_text("asking price to rank the Tesla K80")
    price = page.get_by_label("Asking price of Tesla K80")
    price.fill("-3")
    page.get_by_role("button", name="Apply").click()
    expect(price).to_be_focused()  # The browser's own message stands beside it.
    price.fill("60")
    follow(page, page.get_by_role("button", name="Apply"))
    expect(page.locator(".answer")).to_contain_text("Tesla K80 leads")


def test_cards_are_chosen_by_keyboard_by_name_by_machine_and_as_cpu(lab, open_page):
    page = open_page(lab, "/compare")
    page.keyboard.press("/")
    for typed in ("gtx580", "lab-0", "cpu"):
        expect(page.locator("#add")).to_be_focused()
        page.keyboard.type(typed)
        with page.expect_navigation():
            page.keyboard.press("Enter")
    assert query(page)["card"] == ["geforce-gtx-580", "geforce-gt-720", "synthetic-4-cores"]


def test_the_sentence_and_tiles_read_out_the_table(lab, open_page):
    page = open_page(lab, "/compare?card=geforce-gtx-titan&card=tesla-k40c")
    expect(page.locator("#speedups .ratio").first).to_have_text("0.901×")
    expect(page.locator(".answer")).to_contain_text("Tesla K40c runs GEMM in fp32 at 0.901×")
    expect(page.locator(".tile b").first).to_have_text("0.901×")


def test_a_card_meets_the_cpus_best_software_at_the_nearest_sizes_or_at_the_readers(lab, open_page):
    page = open_page(lab, "/compare?card=synthetic-4-cores&card=h100-sxm5-80-gb")
    expect(page.locator(".answer")).to_contain_text("without transfers, and")
    expect(page.locator("#speedups tbody td").first).to_contain_text("NumPy")
    expect(page.locator("#cpu")).to_contain_text("the card’s N = 4096, the CPU’s N = 4000")
    page.get_by_label("Your N").fill("1024")
    follow(page, page.locator("#cpu").get_by_role("button", name="Apply"))
    race = chart(page, "time against size")
    [row] = json_behind(page, race)["cases"][0]["against_cpu"]
    assert (row["size"], row["cpu_size"]) == (1024, 1024)
    assert plotted(race, "y", "Synthetic (4 cores), NumPy") == pytest.approx(
        [2 * n**3 / 3e10 for n in (256, 1024, 2048, 4000)]
    )
    expect(race.locator(".annotation")).to_have_text("crossover")


def test_a_card_whose_only_gemm_was_wrong_says_so_and_leads_nowhere(lab, open_page):
    page = open_page(lab, "/compare?card=geforce-gt-720&card=tesla-t4")
    expect(page.locator("#speedups tbody tr").first).to_contain_text("wrong")
    expect(page.locator(".answer")).not_to_contain_text("GEMM in fp32")
    page.goto(f"{lab.url}/?q=tesla+t4")
    expect(score(page, "Tesla T4")).to_have_text("wrong")
    expect(page.locator(".answer")).not_to_contain_text("Tesla T4")


def test_no_page_of_cards_passes_500_kb_with_5000_devices(lab, open_page, service):
    store_runs(service.store, islice(large_lab(), 1990, 2600, 10))
    large = multiplied(service.store.lab(), 5000)
    service.app.dependency_overrides[get_args(CurrentLab)[1].dependency] = lambda: large
    eight = "&".join(f"card={slug}" for slug in list(large.cards)[:8])
    pages = [service.client.get(path) for path in ("/", f"/compare?{eight}", f"/cards/{COMMONEST}")]
    assert max(len(each.raise_for_status().content) for each in pages) < 500_000

    page = open_page(lab, "/compare")
    page.route(f"{lab.url}/", lambda route: route.fulfill(body=pages[0].content, content_type="text/html"))
    page.goto(lab.url)
    expect(page.locator(".lab .group")).to_contain_text("more a search away")


def test_a_bad_run_id_gets_a_plain_page(lab, browser):
    with browser.new_page() as page:
        assert page.goto(f"{lab.url}/runs/12ab").status == 404
        expect(page.locator("main")).not_to_contain_text("UUID")


def test_the_comparison_plots_the_api_with_the_smallest_card_readable(lab, open_page):
    page = open_page(lab, "/compare?card=geforce-gt-720&card=h100-sxm5-80-gb")
    with page.expect_navigation():
        page.get_by_label("Baseline").select_option("h100-sxm5-80-gb")
    drawn(page)
    gemm = chart(page, "GEMM in fp32")
    comparison = json_behind(page, gemm)
    case = comparison["cases"][0]
    assert comparison["baseline"] == "h100-sxm5-80-gb"
    assert plotted(gemm, "x", "values") == [entry["figure"]["rate"] for entry in case["entries"]]
    assert gemm.locator(".plot").evaluate("plot => plot.layout.xaxis.type") == "log"
    assert plotted(chart(page, "rate against size"), "y") == [r for c in case["curves"] for r in c["rates"]]
    page.locator(".answer .term").first.focus()
    expect(page.get_by_role("tooltip")).to_contain_text("matrices")


def test_a_card_leads_to_a_machine_and_that_to_a_run(lab, open_page):
    page = open_page(lab, "/machines?q=lab-2")
    follow(page, page.get_by_role("link", name="GeForce GTX 960M"))
    devices = chart(page, "Each device")
    view = json_behind(page, devices)
    assert plotted(devices, "y", "GeForce GTX 960M") == [point["rate"] for point in view["devices"]]
    assert plotted(chart(page, "Cards nearby"), "x", "values") == [row["value"] for row in view["nearby"]]

    follow(page, page.get_by_role("link", name="lab-2"))
    history = chart(page, "GEMM in fp32")
    points = json_behind(page, history)["history"]["points"]
    assert plotted(history, "y", "Results") == [point["rate"] for point in points]
    expect(history.locator(".annotation")).to_have_text("driver 570.1 → 580.9")

    with page.expect_navigation(url=f"**/runs/{points[1]['run']}?result=*"):
        history.locator(".point").nth(1).click(force=True)
    follow(page, page.get_by_role("link", name="256", exact=True).first)
    samples = chart(page, "Raw samples")
    result = json_behind(page, samples)["results"][int(query(page)["result"][0])]
    assert (result["size"], result["seconds"]) == (256, plotted(samples, "y", "Sample"))
    follow(page, page.get_by_role("link", name="Findings", exact=True))


def beside_the_hostile_card(lab):
    [found] = lab.get("/search", q="script", cards_only=True)["items"]
    return f"/compare?card={found['card']}&card=geforce-gt-720"


def test_a_name_stays_text_in_a_chart_and_its_downloads(lab, open_page):
    page = open_page(lab, beside_the_hostile_card(lab))
    drawn(page)
    rates = chart(page, "GEMM in fp32")
    expect(rates.locator(".plot")).to_contain_text(HOSTILE)
    expect(rates.locator(".plot a")).to_have_count(0)
    assert saved(page, rates, "PNG").startswith(b"\x89PNG")
    row = saved(page, rates, "CSV")[0]
    facts = [row[name] for name in ("card", "workload", "precision", "size", "unit", "origin")]
    assert facts == [f"'{HOSTILE} (3 SMs)", "gemm", "fp32", "2048", "FLOP/s", "measured"]
    assert float(row["rate"]) == pytest.approx(1e12)


def test_no_page_is_wider_than_a_phone(lab, open_page):
    page = open_page(lab, "/compare")
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    run = lab.get("/runs")["items"][0]["id"]
    cards = "&".join(f"card={slug}" for slug in (*OLD_CARDS, "l4", "l40s", "arc-a770", "tesla-t4", "titan-v"))
    for path in ("/", f"/compare?{cards}", "/cards/l4", "/machines", "/machines/id-lab-2", f"/runs/{run}"):
        page.goto(lab.url + path)
        drawn(page)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360, path


ROW_TEXTS = (
    """plot => [...plot.querySelectorAll(".textpoint text")].map(text => text.getBoundingClientRect())"""
)


def test_a_bars_name_and_value_never_collide_and_grow_on_a_projector(lab, open_page):
    page = open_page(lab, "/compare")
    heights = {}
    for width in (360, 3840):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(lab.url + beside_the_hostile_card(lab))
        drawn(page)
        name, _, value, _ = chart(page, "GEMM in fp32").locator(".plot").evaluate(ROW_TEXTS)
        assert name["right"] < value["left"]
        heights[width] = value["height"]
    assert heights[3840] > 2 * heights[360]


def test_a_history_marks_results_without_a_rate_and_an_fft_point_opens_that_fft(lab, open_page):
    outcomes = [{"rate": 2e10}, *({"status": status} for status in ("skipped", "failed", "wrong"))]
    facts = {"name": "Quadro X1", "machine": "marked", "pci_address": "0000:3b:00.0"}
    runs = [make_run(**facts, results=[make_result(), make_result("fft", **each)]) for each in outcomes]
    lab.post(*runs)
    page = open_page(lab, "/machines?q=marked")
    follow(page, page.locator(".heat").get_by_role("link", name="wrong"))
    history = chart(page, "FFT in fp32")
    expect(history.locator(".legendtext")).to_have_text(["Results", "Skipped", "Failed", "Wrong"])
    symbols = history.locator(".plot").evaluate("plot => plot.data.map(trace => trace.marker.symbol)")
    assert len(set(symbols)) == 4
    rows = saved(page, history, "CSV")
    assert [(row["verdict"], bool(row["rate"])) for row in rows] == [
        (verdict, verdict == "clean") for verdict in ("clean", "skipped", "failed", "wrong")
    ]
    columns = ("machine", "card", "workload", "precision", "size", "origin")
    case = ["marked", "Quadro X1 (5 SMs) (3b:00.0)", "fft", "fp32", "2048", "measured"]
    assert [rows[0][name] for name in (*columns, "unit")] == [*case, "FLOP/s"]

    with page.expect_navigation():
        history.locator(".point").first.click(force=True)
    drawn(page)
    samples, seconds = chart(page, "Raw samples"), runs[0]["results"][1]["seconds"]
    assert plotted(samples, "y", "Sample") == seconds
    row = saved(page, samples, "CSV")[0]
    assert ([row[name] for name in columns], float(row["seconds a call"])) == (case, seconds[0])


def test_after_back_a_machines_menus_and_the_search_show_what_the_page_uses(lab, open_page):
    page = open_page(lab, "/machines")
    page.get_by_role("searchbox").fill("lab-2")
    follow(page, page.get_by_role("button", name="Search"))
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")
    page.goto(f"{lab.url}/machines/lab-2")
    with page.expect_navigation():
        page.get_by_role("combobox", name="Size").select_option("256")
    expect(chart(page, "N = 256")).to_be_visible()
    page.go_back()
    expect(chart(page, "N = 2048")).to_be_visible()
    expect(page.get_by_role("combobox", name="Size")).to_have_value("2048")


def test_an_admin_retires_and_restores_a_card(lab, open_page):
    page = open_page(lab, "/sign-in?next=/machines/lab-1")
    page.get_by_label("Token").fill(lab.token("admin"))
    follow(page, page.get_by_role("button", name="Sign in"))
    for button, state in (("Retire", "retired"), ("Restore", "in place")):
        page.get_by_role("button", name=button).click()
        expect(page.locator("#held .tag")).to_have_text(state)
    page.context.clear_cookies()


def test_a_sick_card_leads_among_5000_on_a_small_page(lab, open_page, service):
    service.post(make_run())
    one = service.store.lab()
    [device], [machine] = one.devices_of("id-lab-07"), one.machines.values()
    slow = FigureTable({series: each._replace(rate=8e11) for series, each in device.figures.items()})
    machines = {f"id-{n}": replace(machine, id=f"id-{n}", name=f"node-{n}") for n in range(625)}
    # Storing so many runs would take longer than all of these tests.
    devices = {
        key: replace(
            device,
            key=key,
            placements=(Placement(f"id-{key // 8}", None, device.first_run_at, device.last_run_at),),
            figures=slow if key == 4321 else device.figures,
        )
        for key in range(5000)
    }
    cards = {device.card.slug: CardRecord(device.card, tuple(devices.values()))}
    large = replace(one, devices=devices, cards=cards, machines=machines)
    service.app.dependency_overrides[get_args(CurrentLab)[1].dependency] = lambda: large
    html = service.client.get("/machines").content
    assert len(html) < 200_000

    page = open_page(lab, "/machines")
    page.route("**/machines", lambda route: route.fulfill(body=html, content_type="text/html"))
    page.reload()
    expect(page.locator(".answer")).to_contain_text("5,000 GPUs")
    expect(page.locator(".wall a")).to_have_count(625)
    expect(page.locator(".wall a[class]")).to_have_attribute("data-tip", "node-540")
    sick = page.locator(".heat").get_by_role("link", name="−20%")
    expect(sick).to_be_in_viewport()
