// The reader's edits. They stay in the browser until the page's command stores them in the run.
const editsKey = `flint-edits-${data.identity}`;
// What the run itself holds, for each group of edits. A finding goes by what it is, as its place can change.
const findingKey = (finding) => JSON.stringify(finding.identity);
const findings = Object.fromEntries(data.findings.map((finding) => [findingKey(finding), finding]));
const stored = {
  names: (attribute) => data.attributes[attribute]?.name,
  unwanted: (attribute) => data.unwanted.includes(Number(attribute)),
  decision: (key) => findings[key]?.decision,
  reason: (key) => findings[key]?.reason,
};
let edits = recallEdits();
let editsAreKept = true;

// An edit lapses once the run has its value, or a newer one from elsewhere: any that this browser never had.
function recallEdits() {
  const recalled = recall(editsKey) ?? {};
  const isPending = (edit, value) => edit.now !== value && edit.earlier?.includes(value);
  const current = (group) => Object.entries(recalled[group] ?? {}).filter(([key, edit]) => isPending(edit, stored[group](key)));
  return Object.fromEntries(Object.keys(stored).map((group) => [group, Object.fromEntries(current(group))]));
}

const edited = (group, key) => edits[group][key]?.now ?? stored[group](key);
const changedKeys = (group) => Object.keys(edits[group]).filter((key) => edited(group, key) !== stored[group](key));
const nameOf = (attribute) => edited("names", attribute);
const unwantedAttributes = () => data.attributes.map((_, attribute) => attribute).filter((one) => edited("unwanted", one));
const decidedKeys = () => Object.keys(findings).filter((key) => (edits.decision[key] || edits.reason[key]) && edited("decision", key));

function label(attribute) {
  const { stand_in, remark } = data.attributes[attribute];
  return [`#${attribute}`, nameOf(attribute) || stand_in, remark].filter(Boolean).join(" ");
}

function editsFile() {
  const names = Object.keys(edits.names).map((attribute) => [attribute, nameOf(attribute)]);
  const decisions = decidedKeys().map((key) => ({
    ...findings[key].identity,
    decision: edited("decision", key),
    reason: edited("reason", key) || "No reason was given.",
  }));
  return { run: data.identity, names: Object.fromEntries(names), unwanted: unwantedAttributes(), decisions };
}

// Base 64 means the same in every shell, whatever was typed.
function editsToken() {
  const bytes = new TextEncoder().encode(JSON.stringify(editsFile()));
  const text = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return text.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

function edit(group, key, now) {
  const earlier = new Set([...(edits[group][key]?.earlier ?? []), edited(group, key)]);
  edits[group][key] = { earlier: [...earlier], now };
  editsAreKept = remember(editsKey, edits);
  showEdits(group === "names" ? [key] : []);
}

const rename = (attribute, text) => edit("names", attribute, text.trim());

function showCommand(step, parts) {
  const span = (part) => make("span", { className: part.startsWith("--edits ") ? "token" : "" }, part);
  byId(step).querySelector(".command code").replaceChildren(...parts.flatMap((part) => [" ", span(part)]).slice(1));
}

function showEdits(renamed) {
  for (const attribute of renamed) {
    for (const element of all(`[data-name="${attribute}"]`)) element.textContent = label(attribute);
  }
  const names = changedKeys("names").length;
  const decisions = decidedKeys().length;
  const unwanted = unwantedAttributes();
  const isEdited = names + decisions + changedKeys("unwanted").length > 0;
  byId("tray").hidden = byId("apply-step").hidden = byId("edits-kept").hidden = !isEdited;
  byId("edits").hidden = !isEdited && !unwanted.length;
  const counts = [`${counted(names, "name")} changed`, `${unwanted.length} unwanted`];
  byId("edit-count").textContent = [...counts, ...(decisions ? [counted(decisions, "decision")] : [])].join(", ");
  byId("edits-kept").textContent = editsAreKept
    ? "They are kept in this browser only. The run does not have them until you apply them."
    : "This browser does not let the page keep them. Apply or download them before you leave.";
  showCommand("apply-step", [...data.apply_command, `--edits ${editsToken()}`]);
  showCommand("repair-step", [...data.repair_command, ...unwanted.map((attribute) => `--attribute ${attribute}`)]);
  byId("repair-step").hidden = !unwanted.length || !data.repair_command.length;
}

function fillDecision(card) {
  const key = findingKey(data.findings[card.dataset.finding]);
  const [accept, reject, reason] = all(".decision input", card);
  for (const choice of [accept, reject]) {
    choice.checked = edited("decision", key) === choice.value;
    choice.onchange = () => edit("decision", key, choice.value);
  }
  reason.value = edited("reason", key);
  reason.oninput = () => edit("reason", key, reason.value.trim());
}

function addEditor(card) {
  const attribute = Number(card.dataset.attribute);
  card.append(byId("editor").content.cloneNode(true));
  const [text, unwanted] = all("input", card);
  text.ariaLabel = `Name of attribute ${attribute}`;
  unwanted.ariaLabel = `Attribute ${attribute} is unwanted`;
  text.addEventListener("input", () => rename(attribute, text.value));
  unwanted.addEventListener("change", () => edit("unwanted", attribute, unwanted.checked));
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
  unwanted.checked = edited("unwanted", attribute);
}

byId("save-edits").addEventListener("click", () => download(data.edits_file, editsFile()));
// Without this, two tabs would overwrite each other's edits.
addEventListener("storage", ({ key }) => {
  if (key !== editsKey) return;
  const earlier = Object.keys(edits.names);
  edits = recallEdits();
  showEdits([...earlier, ...Object.keys(edits.names)]);
  all(".attribute:has(.editor)").forEach(fillEditor);
  all("[data-finding]").forEach(fillDecision);
});
all("[data-finding]").forEach(fillDecision);
showEdits(Object.keys(edits.names));
