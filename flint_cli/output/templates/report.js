const classFilter = document.getElementById("class-filter");
const textFilter = document.getElementById("text-filter");
const classNames = [...classFilter.options].slice(1).map((option) => option.text.toLowerCase());

// Class cards borrow their attributes' pictures, so that the file holds each one once.
for (const slot of document.querySelectorAll("[data-copy]")) {
  for (const sample of document.querySelectorAll(`#${slot.dataset.copy} .samples > div`)) {
    const where = sample.querySelector('img[alt="where it fires"]');
    slot.append((where ?? sample.querySelector("img")).cloneNode());
  }
}

function applyFilter() {
  const chosen = classFilter.value;
  const words = textFilter.value.trim().toLowerCase();
  const inChosen = (index) => chosen === "" || chosen === index;
  const matchedClasses = new Set();
  let shown = 0;
  for (const card of document.querySelectorAll("[data-label]")) {
    const label = card.dataset.label.toLowerCase();
    const classes = card.dataset.classes.split(" ").filter(Boolean);
    const byLabel = /^#\d+$/.test(words) ? label.split(" ")[0] === words : label.includes(words);
    const byClass = classes.some((index) => classNames[index].includes(words));
    card.hidden = !((byLabel || byClass) && (chosen === "" || classes.includes(chosen)));
    if (byLabel) classes.forEach((index) => matchedClasses.add(index));
    if (!card.hidden) shown += 1;
  }
  for (const item of document.querySelectorAll("[data-class]")) {
    const index = item.dataset.class;
    item.hidden = !(inChosen(index) && (classNames[index].includes(words) || matchedClasses.has(index)));
  }
  document.getElementById("no-match").hidden = shown > 0;
}

const form = document.getElementById("filter");
form.addEventListener("input", applyFilter);
form.addEventListener("submit", (event) => event.preventDefault());

// A link to a card that the filter hides clears the filter first.
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (link && document.getElementById(link.hash.slice(1)).hidden) {
    form.reset();
    applyFilter();
  }
});
applyFilter();
