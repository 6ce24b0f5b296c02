// Sends each chosen file for a preview, and the same bytes again once it is confirmed.

const input = document.querySelector("input[type=file]");
const zone = input.closest(".drop");

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function complain(outcome, textContent) {
  outcome.replaceChildren(element("p", { className: "problem", role: "alert", textContent }));
}

async function send(outcome, body, query) {
  try {
    const answer = await fetch(`/add?${query}`, { method: "POST", body });
    if (answer.redirected) return location.assign("/sign-in?next=/add");
    const html = await answer.text();
    // A whole page is an error from outside the import, such as an outage or a proxy's.
    if (/<html/i.test(html)) complain(outcome, `The server answered ${answer.status}. Choose the file again.`);
    else outcome.innerHTML = html;
  } catch {
    complain(outcome, "The server could not be reached. Choose the file again; nothing is stored twice.");
  }
}

async function preview(file) {
  const panel = element("div", { className: "panel stack" });
  const outcome = element("div", { className: "stack", textContent: "Reading…" });
  panel.append(element("h2", { textContent: file.name }), outcome);
  document.querySelector("#files").prepend(panel);
  const limit = Number(input.dataset.maxBytes);
  if (file.size > limit) return complain(outcome, `The file is larger than ${limit.toLocaleString("en")} bytes.`);
  const body = await file.arrayBuffer().catch(() => null);
  if (!body) return complain(outcome, "This cannot be read. If it is a folder, drop the files in it.");
  outcome.addEventListener("click", ({ target }) => {
    if ("cancel" in target.dataset) panel.remove();
    if (!target.dataset.confirm) return;
    for (const button of outcome.querySelectorAll("button")) button.disabled = true;
    send(outcome, body, target.dataset.confirm);
  });
  await send(outcome, body, "");
}

input.addEventListener("change", () => {
  [...input.files].forEach(preview);
  input.value = ""; // So that the same file, once corrected, can be chosen again.
});
addEventListener("dragover", (event) => {
  event.preventDefault();
  zone.classList.add("over");
});
addEventListener("dragleave", () => zone.classList.remove("over"));
addEventListener("drop", (event) => {
  event.preventDefault();
  zone.classList.remove("over");
  [...event.dataTransfer.files].forEach(preview);
});
