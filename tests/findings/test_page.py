"""The findings page, and a machine's, in a real browser."""

import json
import re

from playwright.sync_api import expect

from tests.findings.labs import daily, found, sick_lab
from tests.support.runs import make_result, store_runs

MARKUP = '<a href="//x">odd</a><script>1</script>'
PLOTTED = """(figure) => figure.querySelector(".plot").data
    .filter((trace) => trace.name === "values" || trace.mode === "lines+markers")
    .flatMap((trace) => (trace.name === "values" ? trace.x : trace.y))"""


def test_the_page_plots_what_the_api_gives_and_an_admin_acknowledges_on_it(server, open_page):
    findings = found(server, sick_lab(), daily(MARKUP, [[make_result(status="wrong", reason=MARKUP)]]))
    page = open_page(server, "/findings")
    expect(page.locator(".answer")).to_contain_text("6 machines need attention: 2 wrong answers, 1 failure")
    expect(page.locator(".chart[data-drawn]")).to_have_count(6)
    assert page.locator("[href='//x']").count() == 0
    for finding in findings:
        section, evidence = page.locator(f"[id='{finding['id']}']"), finding["evidence"]
        expect(section.locator("h2")).to_have_text(finding["summary"])
        values = [value for trace in evidence["traces"] for value in trace["values"]]
        assert section.evaluate(PLOTTED) == (values or [point["value"] for point in evidence["points"]])

    page.goto(f"{server.url}/machines/id-slow")
    page.get_by_role("link", name="Evidence").click()
    page.get_by_role("link", name="sign in").click()
    page.locator("[name=token]").fill(server.token("admin", "boss"))
    page.keyboard.press("Enter")
    page.get_by_label("Note").fill("New fan ordered")
    page.get_by_role("button", name="Acknowledge").click()
    page.get_by_role("link", name="1 acknowledged").click()
    expect(page.locator(".finding")).to_contain_text("Acknowledged by boss just now: New fan ordered")
    assert found(server, kind="slow_twin") == []


def test_empty_lists_say_why(service):
    assert "No machine has reported yet." in service.client.get("/findings").text
    store_runs(service.store, daily("a", [1]))
    assert "Nothing needs attention on 1 machine." in service.client.get("/findings").text
    assert "No open finding matches." in service.client.get("/findings?kind=silent").text


def test_a_long_list_is_paged(service):
    findings = found(service, *(daily(f"m{n}", [[make_result(status="wrong")]]) for n in range(12)))
    pages = [service.client.get("/findings", params={"page": page}).text for page in (1, 2, 9)]
    assert [sum(f'id="{one["id"]}"' in page for one in findings) for page in pages] == [10, 2, 2]


def test_a_machines_link_opens_the_case_that_changed(service):
    def day(speed):
        on_opencl = make_result("fft", backend="opencl", rate=2e11)
        return [make_result(), on_opencl, make_result("fft", rate=1e11 * speed)]

    found(service, daily("a", [day(1)] * 5 + [day(0.85)] * 4))
    assert re.search(
        r"/machines/id-a\?device=\d+&amp;workload=fft&amp;precision=fp32&amp;backend=cuda&amp;size=2048",
        service.client.get("/findings").text,
    )


def test_a_silent_machines_chart_reaches_the_present(service):
    [finding] = found(service, daily("quiet", [1] * 8, until=20))
    page = service.client.get(f"/findings/{finding['id']}").text
    layout = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])["figure"]["layout"]
    assert layout["annotations"][-1]["text"] == "now"
    assert layout["annotations"][-1]["x"] < layout["xaxis"]["range"][1]


def test_a_stale_page_silences_nothing_and_links_lead_to_pages(server, open_page):
    wrong = [make_result(), make_result("fft", status="wrong")]
    runs = daily("a", [wrong] * 2)
    upgraded = [daily(f"m{n}", [1] * 5 + [0.9] * 3, driver=["1"] * 5 + ["2"] * 3) for n in range(14)]
    found(server, runs[:1], *upgraded)
    page = open_page(server, f"/sign-in?token={server.token('admin', 'boss')}")
    page.goto(f"{server.url}/findings")
    server.post(runs[1])
    page.get_by_label("Note").first.fill("Reseated")
    page.get_by_role("button", name="Acknowledge").first.click()
    expect(page.get_by_role("alert")).to_contain_text("stays open")
    expect(page.get_by_role("link", name="The run")).to_have_attribute(
        "href", f"/runs/{runs[1]['id']}?result=1"
    )
    page.get_by_role("button", name="Acknowledge").click()

    page.get_by_role("link", name="2 more").click()
    expect(page.locator(".finding [href^='/machines/']")).to_have_count(14)
    page.goto(f"{server.url}/machines/id-a")
    expect(page.locator("#repairs")).to_contain_text("noted by boss: Reseated")
    page.locator("#repairs").get_by_role("link").click()
    page.get_by_role("button", name="Reopen").click()
    expect(page.locator(".finding")).to_contain_text("Reopened by boss")
