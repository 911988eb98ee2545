"use strict";
document.body.classList.add("scripted");

for (const table of document.querySelectorAll("table.sortable")) {
  const heads = [...table.tHead.rows[0].cells];
  heads.forEach((head, column) => head.addEventListener("click", () => {
    const direction = head.ariaSort === "ascending" ? -1 : 1;
    const key = (row) => row.cells[column].dataset.key;
    const order = head.classList.contains("number")
      ? (a, b) => a - b
      : (a, b) => a.localeCompare(b, undefined, { numeric: true });
    // Rows with no figure go last, whichever way it sorts.
    const rows = [...table.tBodies[0].rows].sort(
      (a, b) => (key(a) === "") - (key(b) === "") || direction * order(key(a), key(b)));
    table.tBodies[0].append(...rows);
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = direction > 0 ? "ascending" : "descending";
  }));
}

for (const hunk of document.querySelectorAll(".hunk, .command")) {
  const button = hunk.querySelector("button");
  button?.addEventListener("click", async () => {
    const isCommand = hunk.matches(".command");
    const lines = [...hunk.querySelectorAll(isCommand ? "pre" : "ins")];
    try {
      await navigator.clipboard.writeText(lines.map((line) => line.textContent + (isCommand ? "" : "\n")).join(""));
      button.textContent = "Copied";
    } catch {
      // A page that is served by plain HTTP, or lies in a notebook's frame, has no clipboard.
      getSelection().setBaseAndExtent(lines[0], 0, lines.at(-1), lines.at(-1).childNodes.length);
      button.textContent = "Selected";
    }
  });
  button?.addEventListener("blur", () => { button.textContent = "Copy"; });
}

function labelTimesInView(timeline, view) {
  const labelWidth = 60;
  const secondsAPixel = timeline.dataset.seconds / view.scrollWidth;
  const exponent = Math.floor(Math.log10(labelWidth * secondsAPixel));
  // No factor is over twice the one before, so that a phone shows two labels.
  const step = [1, 2, 4, 5, 10].map((factor) => factor * 10 ** exponent).find((one) => one >= labelWidth * secondsAPixel);
  const [start, end] = [view.scrollLeft, view.scrollLeft + view.clientWidth].map((pixel) => pixel * secondsAPixel);
  const labels = [];
  for (let number = Math.ceil(start / step); number * step < end; number++) {
    const label = document.createElement("span");
    label.style.left = `${100 * number * step / timeline.dataset.seconds}%`;
    label.textContent = `${Number((number * step).toFixed(Math.max(0, -exponent)))} s`;
    labels.push(label);
  }
  timeline.querySelector(".in-view").replaceChildren(...labels);
}

for (const timeline of document.querySelectorAll(".timeline")) {
  const view = timeline.querySelector(".scroll");
  const label = () => timeline.classList.contains("zoomed") && labelTimesInView(timeline, view);
  timeline.querySelector("input").addEventListener("input", (event) => {
    const start = view.scrollLeft / view.scrollWidth;
    view.firstElementChild.style.width = `${100 * 2 ** event.target.value}%`;
    view.scrollLeft = start * view.scrollWidth;
    timeline.classList.toggle("zoomed", event.target.value > 0);
    label();
  });
  view.addEventListener("scroll", label);
  addEventListener("resize", label);
}

const graphs = [...document.querySelectorAll(".flame")].map((graph) => [...graph.children].map((button) => ({
  button, left: parseFloat(button.style.left), width: parseFloat(button.style.width),
})));

function zoom(boxes, to) {
  const slack = 0.01;
  for (const { button, left, width } of boxes) {
    const start = Math.max(left, to.left);
    const end = Math.min(left + width, to.left + to.width);
    button.hidden = end - start < slack;
    button.style.left = `${100 * (start - to.left) / to.width}%`;
    button.style.width = `${100 * Math.max(0, end - start) / to.width}%`;
  }
}

for (const boxes of graphs) {
  for (const box of boxes) box.button.addEventListener("click", () => zoom(boxes, box));
}
document.getElementById("unzoom")?.addEventListener("click", () => graphs.forEach((boxes) => zoom(boxes, boxes[0])));
document.getElementById("search")?.addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const boxes of graphs) {
    let covered = 0;
    let reached = 0;
    for (const { button, left, width } of [...boxes].sort((a, b) => a.left - b.left)) {
      const found = wanted !== "" && button.textContent.toLowerCase().includes(wanted);
      button.classList.toggle("found", found);
      if (found) {
        covered += Math.max(0, left + width - Math.max(left, reached));
        reached = Math.max(reached, left + width);
      }
    }
    boxes[0].button.closest("figure").querySelector("output").value = wanted && `${Math.round(covered)}% matches`;
  }
});
