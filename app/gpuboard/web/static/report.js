// Lets report.css scale the charts for paper. Plotly draws too late for the printer.

addEventListener("beforeprint", () => {
  for (const picture of document.querySelectorAll(".main-svg")) {
    const [width, height] = ["width", "height"].map((side) => picture.getAttribute(side));
    picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
    picture.parentElement.style.setProperty("--shape", `${width} / ${height}`);
  }
});

addEventListener("afterprint", () => {
  for (const picture of document.querySelectorAll(".main-svg")) picture.removeAttribute("viewBox");
});
