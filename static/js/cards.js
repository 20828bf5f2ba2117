// Cards, in the inbox and on a run's page. A card is decided only as the person has seen it.

// A press that comes sooner after a card has appeared or moved was meant for what was there before.
const STEADY_MS = 500;
// How long a colleague's edit has to be on screen before it counts as seen.
const READING_MS = 1000;
const TICK_MS = 100;

const choicesOf = (card) => card.querySelector(".choices");
const isClosed = (card) => choicesOf(card).hasAttribute("data-closed");
const isFilledIn = (form) => controlsOf(form).length > 0;
const isGrantForm = (form) => Boolean(form?.matches("[id^=grant-]"));
const isBeingLeft = (card) => leaving || Boolean(card.closest("[aria-busy=true]"));

function isOnScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return !document.hidden && bottom > 24 && top < window.innerHeight - 24;
}

// What the person has had time to see, by review.

const sights = new Map();
const sightOf = (card) => sights.get(card.dataset.review);

// `awaited` marks a card that followed a filled-in form. `unreadMs` is what is left of READING_MS.
function newSight(card, shownAt) {
  return { edition: choicesOf(card).id, shownAt, movedAt: shownAt, changedAt: -Infinity, unreadMs: 0, awaited: false };
}

function markSteadiness(card) {
  const { movedAt, changedAt, unreadMs } = sightOf(card);
  const now = performance.now();
  const isBeingRead = unreadMs > 0 && now - changedAt < 2 * READING_MS;
  const waits = now - movedAt < STEADY_MS || isBeingRead;
  for (const button of all(".choices button:not([type=button])", card)) button.ariaDisabled = waits ? "true" : null;
  return waits || unreadMs > 0;
}

const changeIn = (card) => card.querySelector(".edited") ?? choicesOf(card);
let watch = null;

function watchCards() {
  all("article[data-review]").forEach(markSteadiness);
  watch ??= setInterval(() => {
    const cards = all("article[data-review]");
    for (const card of cards) if (isOnScreen(changeIn(card))) sightOf(card).unreadMs -= TICK_MS;
    if (cards.map(markSteadiness).includes(true)) return;
    clearInterval(watch);
    watch = null;
  }, TICK_MS);
}

on("visibilitychange", () => {
  const now = performance.now();
  for (const sight of sights.values()) Object.assign(sight, { shownAt: now, movedAt: now, awaited: false });
  watchCards();
});

// Swaps. What the person was doing in a card goes on in the card that takes its place.

let before = new Map();
const prepared = new WeakSet();

function stateOf(card) {
  const focused = controlsOf(card).find((control) => control === document.activeElement);
  return {
    top: choicesOf(card).getBoundingClientRect().top,
    openForms: all(".drawer:not([hidden])", card).map((form) => form.id),
    focus: focused && { name: draftName(focused), start: focused.selectionStart, end: focused.selectionEnd },
  };
}

function resume(card, { openForms, focus }) {
  // The list of colleagues is loaded by a click.
  for (const id of openForms) all(`[aria-controls="${id}"]:not([hx-get])`, card).forEach((toggle) => unfold(toggle));
  const shown = controlsOf(card).filter((each) => isField(each) && !each.form.hidden);
  const field = focus && shown.find((each) => draftName(each) === focus.name);
  if (!field) return;
  field.focus({ preventScroll: true });
  if (field.selectionStart != null) field.setSelectionRange(focus.start, focus.end);
}

// A closed card takes no decision, but a sentence that was under way still goes into its draft.
function followClosing(card) {
  const closed = isClosed(card);
  const hasDraft = Object.keys(draftOf(card.dataset.review)).length > 0;
  for (const button of all(".choices button", card)) button.disabled = closed;
  for (const control of controlsOf(choicesOf(card))) {
    control.disabled = closed && !hasDraft && !control.form.contains(document.activeElement);
  }
}

function prepare(card, earlier) {
  const choices = choicesOf(card);
  if (!prepared.has(choices)) {
    prepared.add(choices);
    restoreDraft(choices);
    if (earlier) resume(card, earlier);
  }
  followClosing(card);
}

on("htmx:before:swap", ({ detail: { tasks } }) => {
  before = new Map(all("article[data-review]").map((card) => [card.dataset.review, stateOf(card)]));
  // A morph leaves a card's forms alone, so those of a new edition are put in here.
  for (const arriving of tasks.flatMap((task) => all("article[data-review]", task.fragment))) {
    const shown = document.getElementById(arriving.id)?.querySelector(".choices");
    if (shown && shown.id !== choicesOf(arriving).id) shown.replaceWith(choicesOf(arriving).cloneNode(true));
  }
});

on("htmx:before:settle", () => {
  const now = performance.now();
  // A countdown arrives as a long date, which would look like a move.
  countDown();
  const cards = all("article[data-review]");
  for (const card of cards) prepare(card, before.get(card.dataset.review));
  for (const review of sights.keys()) if (!document.getElementById(`card-${review}`)) sights.delete(review);
  for (const card of cards) {
    const sight = sightOf(card);
    const earlier = before.get(card.dataset.review);
    if (!sight) {
      sights.set(card.dataset.review, newSight(card, now));
    } else if (sight.edition !== choicesOf(card).id) {
      Object.assign(sight, newSight(card, now), { changedAt: now, unreadMs: READING_MS });
    } else if (earlier && Math.abs(earlier.top - choicesOf(card).getBoundingClientRect().top) > 4) {
      sight.movedAt = now;
    }
  }
  before = new Map(cards.map((card) => [card.dataset.review, stateOf(card)]));
  watchCards();
});

// htmx would give a refused field the focus again at each push, in the middle of typing elsewhere.
on("htmx:after:swap", () => all(".choices [autofocus]").forEach((field) => field.removeAttribute("autofocus")));

for (const card of all("article[data-review]")) {
  sights.set(card.dataset.review, newSight(card, -Infinity));
  prepare(card);
}

// Deciding.

function pointOutEdit(card) {
  const toggle = card.querySelector("[data-key=e]:enabled");
  if (!toggle) return;
  const problem = problemOf(toggle);
  const draft = draftOf(card.dataset.review);
  all("[data-argument]", unfold(toggle)).find((field) => draftName(field) in draft)?.focus();
  problem.replaceChildren("You have an unsent edit, so nothing was approved. Send it, or discard your changes.");
  problem.scrollIntoView({ block: "nearest" });
}

function pointOutText(field, warning) {
  if (!field) return;
  const toggle = document.querySelector(`[aria-controls="${field.form.id}"]`);
  if (toggle) unfold(toggle);
  field.focus();
  problemOf(field.form).replaceChildren(warning);
  problemOf(field.form).scrollIntoView({ block: "nearest" });
}

function pointOutNote(card) {
  // Where an approval takes a reason instead, the note is in the form of another decision.
  const field = card.querySelector("[id^=noted-] [name=note]") ?? card.querySelector("[name=note]");
  pointOutText(field, "You have an unsent note, so nothing was approved. Send it, or delete it.");
}

function pointOutComment(card) {
  const field = card.querySelector(".discussion textarea");
  pointOutText(field, "You have an unsent comment, so nothing was decided. Post it, or delete it.");
}

// Whether a press at the time `at` cannot have been meant for the card as it now is. Says why.
function refuses(card, at) {
  const sight = sightOf(card);
  if (isBeingLeft(card)) {
    note("Another card is loading, so nothing was decided.");
  } else if (sight.unreadMs > 0 || at < sight.changedAt + READING_MS / 2) {
    changeIn(card).scrollIntoView({ block: "nearest" });
    note("This card has changed, so nothing was decided. Read it again before you decide.");
  } else {
    return false;
  }
  return true;
}

// An answer may name another target, which htmx then keeps as a selector.
const isForCard = ({ target }) => target instanceof Element && target.matches("article");

// What was sent and accepted is no longer a draft.
on("htmx:before:response", ({ detail: { ctx } }) => {
  if (!isForCard(ctx) || ctx.response.status !== 200) return;
  forgetDraft(ctx.target.dataset.review);
  const toggle = ctx.target.querySelector("[aria-expanded=true]");
  if (toggle) unfold(toggle, false);
});

// A refusal is shown on its card, unless the person has moved on meanwhile.
on("htmx:finally:request", ({ detail: { ctx } }) => {
  const isLost = isForCard(ctx) && !document.getElementById(ctx.target.id);
  if (!isLost || ctx.response?.status === 200) return;
  note("Your decision on the card that you left did not go through. Open it again.", { stays: true });
});

// A slow click counts from when the button went down.
let pointerDownAt = 0;
document.addEventListener("pointerdown", (event) => (pointerDownAt = event.timeStamp), true);

document.addEventListener("click", (event) => {
  const button = event.target.closest(".choices button");
  // app.js drops the second click of a double click.
  if (!button || event.detail > 1) return;
  const card = button.closest("article");
  const byPointer = event.detail === 1;
  const approves = button.matches(".approve") || ["approve", "noted", "grant"].includes(button.form?.elements.type.value);
  const decides = approves || button.type === "submit";
  const noting = card.querySelector('[data-key="+"]');
  if (approves && hasUnsentEdit(card.dataset.review)) {
    pointOutEdit(card);
  } else if (button.matches(".approve") && noting && hasUnsentNote(card.dataset.review)) {
    pointOutNote(card);
  } else if (decides && card.querySelector(".discussion textarea") && hasUnsentComment(card.dataset.review)) {
    pointOutComment(card);
  } else if (button.type !== "submit") {
    return;
  } else if (!refuses(card, byPointer ? pointerDownAt : event.timeStamp)) {
    if (!byPointer || pointerDownAt - sightOf(card).movedAt >= STEADY_MS - TICK_MS) return;
    note("This card had only just appeared or moved, so nothing was decided.");
  }
  event.preventDefault();
  event.stopPropagation();
}, true);
