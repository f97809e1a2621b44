// What is on show: `view.chosen` is a class or -1, `view.words` the search, and `view.shown` each opened list's length.
let view;
let searchTerms = [];
const numbers = (text) => (text ? text.split(" ").map(Number) : []);
const isFiltered = () => view.chosen >= 0 || searchTerms.length > 0;

const wordsOf = (attribute) => [label(attribute), ...data.attributes[attribute].keywords];

// A number must match whole, so that 3 does not find attribute 13. In a file's name, any part matches.
function termOf(word) {
  const pattern = /^#?\d+$/.test(word) && new RegExp(`(^|\\D)${word}(?!\\d)`);
  return (text, file) => file.includes(word) || (pattern ? pattern.test(text) : text.includes(word));
}

function hasWords(texts, file = "") {
  const text = texts.join("\n").toLowerCase();
  return searchTerms.every((term) => term(text, file.toLowerCase()));
}

function matches(classes, texts, file) {
  if (view.chosen >= 0 && !classes.includes(view.chosen)) return false;
  return !searchTerms.length || hasWords([...texts(), ...classes.map((index) => data.classes[index])], file);
}

const titleOf = (card) => card.querySelector("[data-title]")?.textContent ?? "";

function cardMatches(card) {
  const attributes = numbers(card.dataset.attribute ?? card.dataset.attributes);
  return matches(numbers(card.dataset.classes), () => [titleOf(card), ...attributes.flatMap(wordsOf)]);
}

// As many of `entries` as the list has been opened to.
function firstOf(entries, list, more) {
  const count = view.shown[list.id] ?? Number(list.dataset.step);
  const left = entries.length - count;
  more.hidden = left <= 0;
  more.value = count + Math.min(left, 120);
  more.textContent = left > 120 ? `Show 120 more of ${left.toLocaleString("en")}` : `Show ${left} more`;
  return entries.slice(0, count);
}

// A card borrows what others hold, when it is first shown, so that the file has each picture once.
function complete(card) {
  card.dataset.complete = "";
  if (card.dataset.attribute) addEditor(card);
  card.querySelector("details:has(table)")?.append(byId("test-key").content.cloneNode(true));
  for (const slot of all("[data-borrow]", card)) {
    slot.append(...all(`#attribute-${slot.dataset.borrow} .examples > img`).map((image) => image.cloneNode()));
  }
}

// Returns the cards that match the filter, and those of them on show, which include the one pointed at even if it does not match.
function showCards(id) {
  const list = byId(id);
  if (!list) return { found: [], shown: [] };
  const found = [...list.children].filter(cardMatches);
  const first = new Set(firstOf(found, list, byId(`${id}-more`)));
  const shown = new Set([...list.children].filter((card) => first.has(card) || (card.id && card.id === view.target)));
  for (const card of list.children) {
    card.hidden = !shown.has(card);
    card.classList.toggle("pointed", card.id !== "" && card.id === view.target);
    if (!card.hidden && !("complete" in card.dataset)) complete(card);
  }
  byId(`${id}-empty`).hidden = shown.size > 0;
  return { found, shown: [...shown] };
}

// With a class chosen, the attributes that it relies on come first, the most relevant leading.
function sortAttributes() {
  const relevance = new Map(data.relevance[view.chosen]);
  const rank = ({ dataset }) => 2 * numbers(dataset.owners).includes(view.chosen) + (relevance.get(Number(dataset.attribute)) ?? 0);
  const list = byId("attribute-cards");
  if (list.dataset.chosen === String(view.chosen)) return;
  list.dataset.chosen = view.chosen;
  list.append(...[...list.children].sort((a, b) => rank(b) - rank(a) || a.dataset.place - b.dataset.place));
}

function showCount(mistakes, classes, attributes) {
  const link = (section, words) => make("a", { href: `#${section}` }, words);
  const links = [
    link("mistakes", counted(mistakes, "mistake")),
    link("classes", counted(classes, "class", "classes")),
    link("attributes", counted(attributes, "attribute")),
  ];
  byId("count").replaceChildren(...(mistakes + classes + attributes ? links : ["Nothing matches."]));
  byId("filtered").hidden = !isFiltered();
}

function setView(next) {
  view = next;
  searchTerms = view.words.toLowerCase().split(/\s+/).filter(Boolean).map(termOf);
}

function draw() {
  byId("class-filter").value = view.chosen;
  if (byId("text-filter").value !== view.words) byId("text-filter").value = view.words;
  showCards("shared");
  const mistakes = drawMistakes(showCards("slices").shown);
  const classes = showCards("class-cards");
  sortAttributes();
  const attributes = showCards("attribute-cards");
  drawHeat(classes.shown.map((card) => Number(card.dataset.classes)));
  showCards("explanation-cards");
  showCards("disagreement-tiles");
  showCount(mistakes, classes.found.length, attributes.found.length);
  document.documentElement.style.scrollPaddingTop = `${byId("bar").offsetHeight + 12}px`;
}

// The id of what a search should bring into view: a card with the words in its title, else the first match.
function bestMatch() {
  const cards = all("#class-cards > *, #attribute-cards > *").filter(cardMatches);
  const exact = cards.find((card) => titleOf(card).toLowerCase() === view.words.trim().toLowerCase());
  const card = exact ?? cards.find((other) => hasWords([titleOf(other)])) ?? cards[0];
  return card?.id ?? (data.mistakes.some(entryMatches) ? "confusions" : "attributes");
}
