// Names and marks that the reader gives. They stay in the browser until they are downloaded.
const editsKey = `flint-edits-${data.identity}`;
let edits = recallEdits();
let editsAreKept = true;

// An edit lapses once the run's own name has changed: it was imported, or someone gave a newer one.
function recallEdits() {
  const { names = {}, unwanted = [], saved = null } = recall(editsKey) ?? {};
  const current = Object.entries(names).filter(([attribute, edit]) => edit.was === data.attributes[attribute].name);
  return { names: Object.fromEntries(current), unwanted, saved };
}

const nameOf = (attribute) => edits.names[attribute]?.now ?? data.attributes[attribute].name;

function label(attribute) {
  const { stand_in, remark } = data.attributes[attribute];
  return [`#${attribute}`, nameOf(attribute) || stand_in, remark].filter(Boolean).join(" ");
}

function editsFile() {
  const names = Object.entries(edits.names).map(([attribute, edit]) => [attribute, edit.now]);
  return { names: Object.fromEntries(names), unwanted: edits.unwanted };
}

function rename(attribute, text) {
  const was = data.attributes[attribute].name;
  edits.names[attribute] = { was, now: text.trim() };
  if (text.trim() === was) delete edits.names[attribute];
  keepEdits([attribute]);
}

function mark(attribute, isUnwanted) {
  const others = edits.unwanted.filter((other) => other !== attribute);
  edits.unwanted = isUnwanted ? [...others, attribute].sort((a, b) => a - b) : others;
  keepEdits([]);
}

function keepEdits(renamed) {
  editsAreKept = remember(editsKey, edits);
  showEdits(renamed);
}

function showEdits(renamed) {
  for (const attribute of renamed) {
    for (const element of all(`[data-name="${attribute}"]`)) element.textContent = label(attribute);
  }
  const names = Object.keys(edits.names).length;
  const marks = edits.unwanted.length;
  byId("tray").hidden = byId("edits").hidden = names + marks === 0;
  byId("edit-count").textContent = `${counted(names, "name")} changed, ${marks} unwanted`;
  byId("edits-kept").textContent = editsAreKept
    ? "They are kept in this browser only. The run does not have them until you import them."
    : "This browser does not let the page keep them. Download them before you leave.";
  const isSaved = edits.saved === JSON.stringify(editsFile());
  byId("edits-saved").textContent = isSaved ? "Downloaded." : edits.saved ? "Changed since you downloaded it." : "";
  const flags = edits.unwanted.map((attribute) => `--attribute ${attribute}`);
  const words = [...data.repair_command, ...flags].flatMap((word) => [" ", make("span", {}, word)]);
  byId("repair-step").querySelector("code").replaceChildren(...words.slice(1));
  byId("repair-step").hidden = marks === 0;
}

function addEditor(card) {
  const attribute = Number(card.dataset.attribute);
  card.append(byId("editor").content.cloneNode(true));
  const [text, unwanted] = all("input", card);
  text.ariaLabel = `Name of attribute ${attribute}`;
  unwanted.ariaLabel = `Attribute ${attribute} is unwanted`;
  text.addEventListener("input", () => rename(attribute, text.value));
  unwanted.addEventListener("change", () => mark(attribute, unwanted.checked));
  const buttons = data.attributes[attribute].suggestions.map((phrase) => {
    const onclick = () => rename(attribute, (text.value = phrase));
    return make("button", { onclick, ariaLabel: `Name it ${phrase}` }, phrase);
  });
  if (buttons.length) card.querySelector(".suggestions").append("Suggested:", ...buttons);
  fillEditor(card);
}

function fillEditor(card) {
  const attribute = Number(card.dataset.attribute);
  const [text, unwanted] = all("input", card);
  text.value = nameOf(attribute);
  unwanted.checked = edits.unwanted.includes(attribute);
}

byId("save-edits").addEventListener("click", () => {
  download(data.edits_file, editsFile());
  edits.saved = JSON.stringify(editsFile());
  keepEdits([]);
});
// Without this, two tabs would overwrite each other's edits.
addEventListener("storage", ({ key }) => {
  if (key !== editsKey) return;
  const earlier = Object.keys(edits.names);
  edits = recallEdits();
  showEdits([...earlier, ...Object.keys(edits.names)]);
  all(".attribute:has(.editor)").forEach(fillEditor);
});
showEdits(Object.keys(edits.names));
