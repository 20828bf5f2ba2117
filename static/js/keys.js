// Single keys. A letter is a shortcut only where it cannot be part of a sentence.

// A key that decides has to stand alone: no character may come this soon before or after it.
const ALONE_MS = 600;
const SHORTCUTS = new Set("jkxagesrc+AR/?");
const LACKS = {
  a: "This card cannot be approved.",
  g: "This card allows no grant.",
  e: "This card cannot be edited.",
  s: "This card takes no response.",
  r: "This card cannot be rejected.",
  "+": "This card takes its note in the form of your decision.",
  c: "You cannot comment on this card.",
};
const PAUSED = "Keys are paused. Press Esc or click to use them again.";
const keysOn = document.getElementById("keys-on");

// Set from the first sign of text until Esc, Tab, a click or a sent form. A pause in the typing does
// not end it, and neither does losing the field.
let typing = false;
let whyPaused = "";
let lastCharacterAt = 0;
// The key that waits to see whether it stands alone.
let waiting = null;
// A sentence that begins with "e" opens a form and lands in it, so its Enter must not send that.
let openedByKey = false;

const usesKeys = () => Boolean(keysOn?.checked);

function pause(why = whyPaused || "That looked like text, so nothing was decided.") {
  stopWaiting();
  typing = true;
  whyPaused = why;
  if (usesKeys()) note(`${why} ${PAUSED}`, { stays: true });
}

function endTyping() {
  if (whyPaused) note("");
  if (stopWaiting()) note("Stopped. Nothing was decided.");
  typing = openedByKey = false;
  whyPaused = "";
  lastCharacterAt = 0;
}

function stopWaiting() {
  const stopped = waiting;
  waiting = null;
  clearTimeout(stopped?.timer);
  if (stopped) note("");
  return Boolean(stopped);
}

function onceAlone(key, saying, act) {
  stopWaiting();
  note(saying, { stays: true });
  const timer = setTimeout(() => stopWaiting() && act(), ALONE_MS);
  waiting = { key, act, saying, timer };
}

// With the grant's form open, it is that which is sent.
function approve(card, control, at, standsAlone) {
  const open = all(".drawer:not([hidden])", card);
  const grant = open.find(isGrantForm);
  const button = grant?.querySelector("button") ?? control;
  if (hasUnsentEdit(card.dataset.review) || button.type === "button") return openForm(control);
  if (open.some((form) => form !== grant)) return note("A form is open. Send it, or leave it with Esc.");
  if (refuses(card, at)) return;
  const { shownAt, awaited } = sightOf(card);
  if (at - shownAt < (awaited ? 0 : STEADY_MS)) return note("This card had only just appeared, so it was not approved.");
  if (!standsAlone) return note("That came right after another key, so nothing was approved.");
  if (!isOnScreen(card)) {
    card.scrollIntoView();
    return note("This card was out of sight, so it was not approved.");
  }
  if (grant && !isOnScreen(grant.querySelector(".coverage"))) {
    grant.scrollIntoView({ block: "nearest" });
    return note("What the grant covers was out of sight, so nothing was approved.");
  }
  onceAlone("a", grant ? "Approving, with a grant…" : "Approving…", () => {
    // Another card, or another version of this one, has other buttons.
    if (button.isConnected && !button.disabled) button.click();
    else note("This card changed meanwhile, so you did not approve it.");
  });
}

function openForm(control) {
  if (control.matches("fieldset")) focusFirstField(control);
  else if (isField(control)) control.focus();
  else if (control.getAttribute("aria-expanded") === "true") focusFirstField(unfold(control));
  else control.click();
  // No further than it takes to show the whole form, since the call is above it.
  if (control.dataset.key === "g") document.activeElement.form?.scrollIntoView({ block: "end" });
  // On a choice, Space has to tick it, and the next key shows whether text follows.
  typing = openedByKey = isField(document.activeElement);
}

// Text may follow a key that opens a form, so the keys pause if it opens none.
function pressOnCard(key, at, standsAlone) {
  const card = document.querySelector("article[data-review]");
  const control = card?.querySelector(`[data-key="${key}"]`);
  const ignore = key === "a" ? note : pause;
  if (!card) ignore("No card is open.");
  else if (isBeingLeft(card)) ignore("The next card is still loading.");
  else if (card.querySelector(".choices form.htmx-request")) ignore("Your decision is on its way.");
  else if (isClosed(card) && key !== "c") ignore("This card is closed to you.");
  else if (!control) ignore(LACKS[key]);
  else if (key === "a") approve(card, control, at, standsAlone);
  else openForm(control);
}

function press(key, at, standsAlone) {
  note("");
  if (key === "j" || key === "k") return moveBy(key === "j" ? 1 : -1);
  if (key in LACKS) return pressOnCard(key, at, standsAlone);
  if (key === "x") {
    const box = rowOnShow()?.querySelector("input");
    return box ? box.click() : note("This card cannot be selected.");
  }
  const control = document.querySelector(`[data-key="${key}"]`);
  if (key === "/") return control.focus();
  if (key === "?") return control.click();
  if (!picked().length) return note("Select some cards first, with x.");
  // The confirmation would take the rest of a sentence as its reason, and Enter as a yes.
  onceAlone(key, "Opening the selection…", () => control.click());
}

function leaveForm() {
  const card = document.querySelector(".inbox article");
  // A closed card's buttons are disabled, so it could not unfold its draft again.
  if (card) for (const toggle of all("[aria-expanded=true]:enabled", card)) unfold(toggle, false);
  if (keysOn) document.activeElement.blur();
}

function keyOutsideFields(event) {
  const { key, target } = event;
  const composes = event.isComposing || ["Process", "Dead", "Unidentified"].includes(key);
  const isCharacter = [...key].length === 1;
  const presses = key === " " || key === "Enter";
  if (!isCharacter && !composes && !presses && key !== "Backspace") return;
  const standsAlone = Math.abs(Date.now() - lastCharacterAt) >= ALONE_MS;
  if (!presses || !target.matches("button, input")) lastCharacterAt = Date.now();

  const onCard = Boolean(target.closest(".choices"));
  // The grant's form takes no text, so the rest of a word that began with "g" would be more keys.
  const continuesWord = isGrantForm(target.form) && !standsAlone && key !== "a" && key !== "g";
  const isText = composes || continuesWord || (presses ? onCard && !standsAlone : !usesKeys() || !SHORTCUTS.has(key));
  if (waiting?.key === key) {
    // Held or doubled, it is still the one decision.
    if (!event.repeat) onceAlone(key, waiting.saying, waiting.act);
  } else if (typing || waiting || isText) {
    // Space and Enter would press the button that has the focus.
    if (presses && (usesKeys() || target.closest("article, .queue"))) event.preventDefault();
    return pause();
  } else if (presses || document.querySelector("dialog[open]")) {
    return;
  } else if (!event.repeat) {
    press(key, event.timeStamp, standsAlone);
  }
  event.preventDefault();
}

on("keydown", (event) => {
  // The browser's autofill sends events without a key.
  if (!event.key) return;
  const isChord = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (event.key === "Escape" && !event.isComposing) {
    if (!document.querySelector("dialog[open]")) leaveForm();
    endTyping();
  } else if (event.key === "Tab") {
    endTyping();
  } else if (isChord) {
    return;
  } else if (!isField(event.target)) {
    keyOutsideFields(event);
  } else if (event.key !== "Enter") {
    typing = true;
  } else if (openedByKey && event.target.matches(".choices :not(textarea)") && !event.isComposing) {
    event.preventDefault();
    note("Press Ctrl+Enter to send this form.");
  }
});

on("focusin", ({ target }) => (typing ||= isField(target) && !target.matches("select")));
on("pointerdown", endTyping);
document.addEventListener("submit", ({ target }) => isFilledIn(target) && endTyping(), true);
window.addEventListener("pagehide", stopWaiting);

if (keysOn) {
  keysOn.checked = localStorage.keys !== "off";
  keysOn.addEventListener("change", () => (localStorage.keys = keysOn.checked ? "on" : "off"));
}
