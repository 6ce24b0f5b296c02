// Type-ahead for cards and machines. Arrow keys move, Enter chooses, Escape closes, and "/" starts a search.

function row(name, detail) {
  const item = Object.assign(document.createElement("li"), { textContent: name });
  item.append(Object.assign(document.createElement("small"), { textContent: detail }));
  return item;
}

function attach(finder) {
  const [input, list] = finder.children;
  const addsTo = finder.dataset.addsTo && new URL(finder.dataset.addsTo, location);
  let items = [];
  let active = 0;
  let latest;

  function open(isOpen) {
    list.hidden = !isOpen;
    input.ariaExpanded = isOpen;
  }

  function activate(place) {
    active = place;
    items.forEach((_, index) => (list.children[index].ariaSelected = index === place));
    input.setAttribute("aria-activedescendant", items.length ? `${input.id}-${place}` : "");
  }

  function choose({ card, machine }) {
    if (!addsTo) return location.assign(card ? `/cards/${card}` : `/machines/${encodeURIComponent(machine)}`);
    const url = new URL(addsTo);
    url.searchParams.append("card", card);
    url.hash = input.id; // The next page opens with the cursor here.
    location.assign(url);
  }

  function option(item, place) {
    const element = Object.assign(row(item.name, item.detail), { id: `${input.id}-${place}`, role: "option" });
    element.addEventListener("click", () => choose(item));
    return element;
  }

  async function search() {
    const q = input.value;
    const answer = await fetch(`/api/v1/search?${new URLSearchParams({ q, cards_only: Boolean(addsTo) })}`)
      .then((response) => response.json())
      .catch(() => ({}));
    if (q !== input.value) return;
    const chosen = addsTo ? addsTo.searchParams.getAll("card") : [];
    items = (answer.items ?? []).filter(({ card }) => !chosen.includes(card));
    const nothing = row("", answer.items ? "Nothing more by that name" : "The search failed. Reload the page.");
    list.replaceChildren(...(items.length ? items.map(option) : [nothing]));
    activate(0);
    open(document.activeElement === input);
  }

  for (const event of ["input", "click"]) input.addEventListener(event, () => (latest = search()));
  input.addEventListener("blur", () => open(false));
  list.addEventListener("mousedown", (event) => event.preventDefault());
  input.addEventListener("keydown", async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") open(false);
    if (step) {
      event.preventDefault();
      if (list.hidden) latest = search();
      else if (items.length) activate((active + step + items.length) % items.length);
    }
    if (event.key === "Enter") {
      await latest; // A fast typist is ahead of the suggestions.
      if (!list.hidden && items.length) choose(items[active]);
    }
  });
}

document.querySelectorAll(".finder").forEach(attach);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select, textarea")) return;
  event.preventDefault();
  [...document.querySelectorAll(".finder input")].at(-1)?.focus();
});
