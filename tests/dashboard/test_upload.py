import json

from playwright.sync_api import expect

from tests.support.runs import make_run
from tests.support.server import Server

SHEET = "card,workload,precision,size,implementation,ms\nGTX 580,MTimes,single,2048,<b>MATLAB</b>,20\n"
DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def test_files_are_shown_and_stored_once_confirmed(tmp_path, browser):
    with Server(tmp_path) as server, browser.new_page() as page:
        page.goto(f"{server.url}/findings")
        page.get_by_role("link", name="Add results").click()
        page.get_by_label("Token").fill(server.token("admin"))
        page.get_by_role("button", name="Sign in").click()
        chosen = {"name": "times.csv", "mimeType": "text/csv", "buffer": SHEET.encode()}
        page.get_by_label("Drop files here").set_input_files(chosen)
        latest = page.locator("#files > *").first
        expect(latest).to_contain_text("859 GFLOP/s")
        expect(latest).to_contain_text("<b>MATLAB</b>")
        assert server.get("/runs")["items"] == []
        latest.get_by_role("button", name="Add 1 result").click()
        expect(latest).to_contain_text("Added 1 result")

        page.evaluate(DROP, ["corrected.csv", SHEET.replace(",20\n", ",30\n")])
        latest.get_by_role("button", name="replacing 1").click()
        expect(latest).to_contain_text("Added 1 result")
        assert [result["seconds"] for result in server.get("/results", retracted=False)["items"]] == [0.03]

        page.evaluate(DROP, ["run.jsonl", json.dumps(make_run())])
        latest.get_by_role("button", name="Add 1 run").click()
        expect(latest.get_by_role("link", name="GeForce GTX 960M")).to_be_visible()

        page.evaluate(DROP, ["unsynchronised.csv", SHEET.replace(",20\n", ",0.02\n")])
        expect(latest.get_by_role("alert")).to_contain_text("cannot reach")
