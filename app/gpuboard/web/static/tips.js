// Shows an element's `data-tip` on hover, touch or focus. The tip is fixed, so no scrolling table clips it.

const tip = Object.assign(document.createElement("div"), { className: "tip", role: "tooltip", hidden: true });
document.body.append(tip);

function show(element) {
  tip.hidden = !element;
  if (!element) return;
  tip.textContent = element.dataset.tip;
  const { left, top, bottom } = element.getBoundingClientRect();
  const above = top - tip.offsetHeight - 6;
  tip.style.left = `${Math.max(8, Math.min(left, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${above > 0 ? above : bottom + 6}px`;
}

addEventListener("pointerover", ({ target }) => show(target.closest("[data-tip]")));
addEventListener("focusin", ({ target }) => show(target.closest("[data-tip]")));
addEventListener("keydown", ({ key }) => key === "Escape" && show(null));
addEventListener("scroll", () => show(document.querySelector("[data-tip]:hover, [data-tip]:focus")), true);

// A keyboard reaches each term once a page.
const reached = new Set();
for (const term of document.querySelectorAll(".term:not(a *)")) {
  if (!reached.has(term.dataset.tip)) term.tabIndex = 0;
  reached.add(term.dataset.tip);
}
