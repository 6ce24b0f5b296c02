// Keeps addresses short and complete: no empty parameters, and every ticked card and asking price.

const ticks = [...document.querySelectorAll("input[data-tick]")];
const tray = document.querySelector(".tray");
const ticked = new Set(new URLSearchParams(location.search).getAll("card"));

function address(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  for (const input of form.elements) {
    if (input.dataset.price && input.value) query.append("price", `${input.dataset.price}:${input.value}`);
  }
  const url = new URL(form.getAttribute("action"), location);
  url.search = query;
  return tray ? withTicks(url) : url;
}

function withTicks(href) {
  const url = new URL(href, location);
  url.searchParams.delete("card");
  for (const slug of ticked) url.searchParams.append("card", slug);
  return url;
}

function showTicks() {
  const { least, most } = tray.dataset;
  for (const tick of ticks) {
    tick.checked = ticked.has(tick.value);
    tick.disabled = !tick.checked && ticked.size >= most;
  }
  tray.hidden = ticked.size === 0;
  tray.querySelector("output").textContent = ticked.size < least ? "Tick another card" : `${ticked.size} cards ticked`;
  tray.querySelector(".primary").disabled = ticked.size < least;
  history.replaceState(null, "", withTicks(location.href));
}

// Arrow keys change a closed menu at every step, so only a pointer's choice applies at once.
let pointing = true;
addEventListener("pointerdown", () => (pointing = true), true);
addEventListener("keydown", () => (pointing = false), true);

for (const form of document.querySelectorAll("form[method=get]")) {
  // After Back, a browser would refill the controls with values that the page does not use.
  form.autocomplete = "off";
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.assign(address(form));
  });
  form.addEventListener("change", ({ target }) => target.matches("select") && pointing && form.requestSubmit());
}

// A column ranks through the form, so that what was typed goes along. A size belongs to one workload.
const settings = document.forms.settings;
settings?.addEventListener("change", ({ target }) => target.name === "workload" && (settings.elements.size.value = ""), true);
for (const button of document.querySelectorAll("button[data-workload]")) {
  button.addEventListener("click", () => {
    if (!settings.reportValidity()) return;
    const url = address(settings);
    if (url.searchParams.get("workload") !== button.dataset.workload) url.searchParams.delete("size");
    for (const [name, value] of Object.entries(button.dataset)) url.searchParams.set(name, value);
    location.assign(url);
  });
}

if (tray) {
  for (const tick of ticks) {
    tick.addEventListener("change", () => {
      if (tick.checked) ticked.add(tick.value);
      else ticked.delete(tick.value);
      showTicks();
    });
  }
  tray.querySelector(".link").addEventListener("click", () => {
    ticked.clear();
    showTicks();
  });
  showTicks();
}
