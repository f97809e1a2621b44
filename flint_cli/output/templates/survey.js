const survey = document.getElementById("survey");
const questions = [...survey.querySelectorAll("fieldset")];
const key = `flint-survey-${survey.dataset.survey}`;
let sheet;

function blankSheet() {
  const reader = crypto.getRandomValues(new Uint32Array(1))[0].toString(16);
  return { reader, answers: questions.map(() => null), saved: null };
}

const fileName = () => `answers-${sheet.reader}.json`;
const answered = () => sheet.answers.filter(Boolean).length;
const isSaved = () => String(sheet.saved) === String(sheet.answers);

function progress() {
  const count = `${answered()} of ${questions.length} answered.`;
  if (!sheet.saved) return count;
  if (isSaved()) return `${count} Saved as ${fileName()}.`;
  return `${count} Your changes are not in the file yet: save again, and return only the newer one.`;
}

function show(next) {
  sheet = next;
  const kept = remember(key, sheet);
  questions.forEach((question, index) => {
    for (const choice of question.querySelectorAll("input")) choice.checked = choice.value === sheet.answers[index];
  });
  document.getElementById("status").textContent = progress();
  document.getElementById("forgetful").hidden = kept;
  document.getElementById("next").hidden = answered() === questions.length;
  document.getElementById("restart").hidden = !sheet.saved;
}

function goToUnanswered() {
  const question = questions[sheet.answers.indexOf(null)];
  question.querySelector("input").focus({ preventScroll: true });
  question.scrollIntoView({ block: "end" });
}

function save() {
  if (!answered()) {
    document.getElementById("status").textContent = "There is nothing to save yet. Answer a question first.";
    goToUnanswered();
    return;
  }
  download(fileName(), { survey: survey.dataset.survey, reader: sheet.reader, answers: sheet.answers });
  show({ ...sheet, saved: sheet.answers });
}

survey.addEventListener("change", () => {
  show({ ...sheet, answers: questions.map((question) => question.querySelector(":checked")?.value ?? null) });
});
document.getElementById("save").addEventListener("click", save);
document.getElementById("next").addEventListener("click", goToUnanswered);
// A browser would centre the focused button, and so show the next question's description in place of this one's.
survey.addEventListener("focusin", ({ target }) => {
  if (target.matches(":focus-visible")) target.closest("fieldset").scrollIntoView({ block: "end" });
});
document.getElementById("restart").addEventListener("click", () => {
  if (!isSaved() && !confirm("Your latest answers are not saved. Erase them and start again?")) return;
  show(blankSheet());
  goToUnanswered();
});
// The same survey in another tab is the same reader.
addEventListener("storage", (event) => event.key === key && show(recall(key) ?? blankSheet()));
show(recall(key) ?? blankSheet());
