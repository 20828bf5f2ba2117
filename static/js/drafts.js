// Drafts: what a person has entered in a card's forms. They last as long as the tab.
// Of an edit, only the fields that were changed are kept, so the others follow a colleague's edit.

const drafts = new Map();

const isField = (element) => element.matches("textarea, select, input:not([type=checkbox], [type=radio])");
const reviewOf = (element) => element.closest("article").dataset.review;
const controlsOf = (root) => all("textarea, select, input:not([type=hidden])", root);

// An argument keeps its name in a draft when a new version of the card puts it elsewhere.
function draftName(control) {
  if (control.name === "note") return "note";
  const { argument } = control.dataset;
  return argument ? `argument:${argument}` : `${control.form.elements.type.value}:${control.name}`;
}

function draftOf(review) {
  if (!drafts.has(review)) drafts.set(review, JSON.parse(sessionStorage[`draft:${review}`] ?? "{}"));
  return drafts.get(review);
}

function storeDraft(review) {
  // First, so that an older draft cannot come back in the place of one that is too large.
  sessionStorage.removeItem(`draft:${review}`);
  try {
    if (Object.keys(draftOf(review)).length) sessionStorage[`draft:${review}`] = JSON.stringify(draftOf(review));
  } catch {
    // It then lasts until the next page load.
  }
}

function forgetDraft(review) {
  drafts.set(review, {});
  storeDraft(review);
}

const hasUnsentEdit = (review) => Object.keys(draftOf(review)).some((name) => name.startsWith("argument:"));

const hasUnsentNote = (review) => Boolean(draftOf(review).note?.trim());

// A card has one note, whichever form sends it. No form may send it folded away.
function spreadNote(field) {
  for (const each of all("[name=note]", field.closest(".choices"))) {
    if (each !== field) each.value = field.value;
    if (field.value) each.closest("details")?.setAttribute("open", "");
  }
}

// The argument as the card has it. A form that the server sent back has a draft as its default.
function initialValue(field) {
  const option = field.querySelector("option[selected]") ?? field.querySelector("option");
  return field.dataset.initial ?? option?.value ?? field.defaultValue;
}

function record(control) {
  const draft = draftOf(reviewOf(control));
  if (control.dataset.argument && control.value === initialValue(control)) delete draft[draftName(control)];
  else draft[draftName(control)] = control.type === "checkbox" ? control.checked : control.value;
}

function restoreDraft(choices) {
  const review = reviewOf(choices);
  const kept = draftOf(review);
  drafts.set(review, {});
  for (const control of controlsOf(choices)) {
    const value = kept[draftName(control)];
    if (value === undefined) continue;
    if (control.type === "checkbox") control.checked = value;
    else if (control.type === "radio") control.checked = control.value === value;
    else control.value = value;
    if (control.name === "note") spreadNote(control);
    if (control.type !== "radio" || control.checked) record(control);
  }
  storeDraft(review);
}

const refreshDiff = (form) => form.dispatchEvent(new Event("input"));

on("input", ({ target }) => {
  if (!target.closest(".choices")) return;
  record(target);
  if (target.name === "note") spreadNote(target);
  const ownWords = target.matches("textarea") && target.closest(".part")?.querySelector("[data-own-words]");
  if (ownWords && target.value.trim()) {
    ownWords.checked = true;
    record(ownWords);
  }
  storeDraft(reviewOf(target));
});

on("htmx:after:init", ({ target }) => {
  if (target.matches?.(".choices [id^=diff-]") && hasUnsentEdit(reviewOf(target))) refreshDiff(target.closest("form"));
});

on("click", ({ target }) => {
  const form = target.closest("[data-discards]")?.form;
  if (!form) return;
  for (const field of all("[data-argument]", form)) {
    field.value = initialValue(field);
    record(field);
  }
  storeDraft(reviewOf(form));
  refreshDiff(form);
  problemOf(form).replaceChildren();
  const toggle = form.closest(".choices").querySelector("[data-key=e]");
  unfold(toggle, false);
  toggle.focus();
});
