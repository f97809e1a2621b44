// The map of the classes on show. It is one tab stop, and the arrow keys move within it.
const heat = byId("heat");

// Only columns that these rows need, so that one class's cells are all near the left edge.
function heatColumns(rows) {
  if (rows.length === 1) return data.relevance[rows[0]].map(([attribute]) => attribute);
  const strong = rows.flatMap((row) => data.relevance[row].filter(([, value]) => Math.abs(value) > data.threshold));
  return [...new Set(strong.sort((a, b) => (b[1] > 0) - (a[1] > 0)).map(([attribute]) => attribute))];
}

function heatCell(row, attribute, value) {
  if (value === undefined) return make("td", {});
  const words = `${data.classes[row]}, ${label(attribute)}: ${value.toFixed(2)}`;
  const figure = Math.abs(value) > data.threshold ? value.toFixed(1) : "";
  const link = make("a", { href: `#attribute-${attribute}`, title: words, ariaLabel: words, tabIndex: -1 }, figure);
  link.classList.toggle("relied", value > data.threshold);
  link.style.background = `color-mix(in srgb, var(${value > 0 ? "--for" : "--against"}) ${70 * Math.abs(value)}%, white)`;
  return make("td", {}, link);
}

function drawHeat(rows) {
  const columns = heatColumns(rows);
  const tops = columns.map((attribute) => {
    const words = make("span", {}, label(attribute));
    words.dataset.name = attribute;
    return make("th", { scope: "col" }, words);
  });
  const lines = rows.map((row) => {
    const values = new Map(data.relevance[row]);
    const name = make("a", { href: `#class-${row}`, title: data.classes[row], tabIndex: -1 }, data.classes[row]);
    const cells = columns.map((attribute) => heatCell(row, attribute, values.get(attribute)));
    return make("tr", {}, make("th", { scope: "row" }, name), ...cells);
  });
  heat.replaceChildren(make("thead", {}, make("tr", {}, make("td", {}), ...tops)), make("tbody", {}, ...lines));
  heat.querySelector("a")?.setAttribute("tabindex", 0);
  heat.parentElement.scrollLeft = 0;
  byId("map").hidden = rows.length === 0;
}

function neighbour(link, key) {
  const row = link.closest("tr");
  const links = all("a", row);
  const along = { ArrowLeft: links.indexOf(link) - 1, ArrowRight: links.indexOf(link) + 1, Home: 0, End: links.length - 1 };
  if (key in along) return links[along[key]] ?? link;
  const next = { ArrowUp: row.previousElementSibling ?? row, ArrowDown: row.nextElementSibling ?? row }[key];
  const distance = (other) => Math.abs(other.parentElement.cellIndex - link.parentElement.cellIndex);
  return next && all("a", next).sort((a, b) => distance(a) - distance(b))[0];
}

heat.addEventListener("keydown", (event) => {
  const next = event.altKey || event.metaKey ? null : neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus();
});
heat.addEventListener("focusin", ({ target }) => {
  heat.querySelector('[tabindex="0"]').tabIndex = -1;
  target.tabIndex = 0;
});
