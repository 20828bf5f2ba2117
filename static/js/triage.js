// The reviewer's side: keys, drafts that outlive a move to another card, and notifications.
// `all` and `on` come from app.js.

// Keys.

// A second press this soon after an approval was meant for the card that has just gone.
const DOUBLED_MS = 700;
const keysOn = document.getElementById("keys-on");
const isField = (element) => element.matches("textarea, select, input:not([type=checkbox], [type=radio])");

function move(by) {
  const links = all(".queue li a");
  const here = links.findIndex((link) => link.hasAttribute("aria-current"));
  links[here < 0 ? 0 : here + by]?.click();
}

function press(key) {
  if (key === "j" || key === "k") return move(key === "j" ? 1 : -1);
  if (key === "x") return document.querySelector(".queue li:has([aria-current]) input")?.click();
  // An edit that was begun and closed is shown again, not dropped in favour of the proposal.
  if (key === "a" && document.querySelector("form[id^=edit-][data-begun][hidden]")) key = "e";
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]:enabled`);
  if (!control?.checkVisibility()) return;
  if (key === "a") {
    const since = Date.now() - Number(sessionStorage.approvedAt ?? 0);
    sessionStorage.approvedAt = Date.now();
    // With a form open, a stray "a" is more likely a letter than an approval.
    if (since < DOUBLED_MS || document.querySelector(".drawer:not([hidden])")) return;
  }
  if (control.matches("fieldset")) control.elements[0].focus();
  else if (isField(control)) control.focus();
  else control.click();
}

if (keysOn) {
  keysOn.checked = localStorage.keys !== "off";
  keysOn.addEventListener("change", () => (localStorage.keys = keysOn.checked ? "on" : "off"));
  document.querySelector(".queue [aria-current]")?.scrollIntoView({ block: "nearest", container: "nearest" });

  on("keydown", (event) => {
    if (document.querySelector("dialog[open]")) return;
    if (event.key === "Escape") {
      document.querySelector(".choices [aria-expanded=true]")?.click();
      return document.activeElement.blur();
    }
    if (isField(event.target) || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!keysOn.checked || !"jkxaesrAR/?".includes(event.key)) return;
    event.preventDefault();
    if (event.repeat && event.key === "a") sessionStorage.approvedAt = Date.now();
    if (!event.repeat) press(event.key);
  });
}

// Drafts last as long as the tab.

on("input", ({ target }) => {
  if (!target.id || !target.closest(".choices")) return;
  target.form.dataset.begun = "";
  try {
    sessionStorage[`draft:${target.id}`] = target.value;
  } catch {
    // Too large to keep. It stays in its field all the same.
  }
});

window.addEventListener("load", () => {
  for (const field of all(".choices [id]:is(input, select, textarea)")) {
    const draft = sessionStorage[`draft:${field.id}`];
    if (draft === undefined) continue;
    field.value = draft;
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
});

// A selection outlives a move to another card too.

if (document.querySelector("[data-bulk-results]")) sessionStorage.removeItem("chosen");
const picks = () => all(".queue [name=chosen]");
for (const box of picks()) box.checked = (sessionStorage.chosen ?? "").includes(box.value);
on("change", ({ target }) => {
  if (target.closest(".queue")) sessionStorage.chosen = picks().filter((box) => box.checked).map((box) => box.value);
});

// Notifications, from any page, once the person has asked for them.

const bell = document.getElementById("notify");
const wanted = () => localStorage.notify === "on" && window.Notification?.permission === "granted";
const newest = () => document.querySelector("#newest a");
let notifiedUpTo = Date.parse(newest()?.dataset.at) || 0;

bell?.setAttribute("aria-pressed", wanted());
bell?.addEventListener("click", async () => {
  const turningOn = !wanted();
  if (turningOn) await window.Notification?.requestPermission();
  localStorage.notify = turningOn ? "on" : "off";
  bell.setAttribute("aria-pressed", wanted());
  if (turningOn && !wanted()) toast("The browser does not allow notifications from this site.");
});

on("htmx:ws:after:message:incoming", () => {
  const link = newest();
  const at = Date.parse(link?.dataset.at);
  if (!(at > notifiedUpTo)) return;
  notifiedUpTo = at;
  if (!wanted()) return;
  // The tag makes one notification of several tabs' worth.
  new Notification("Interlock", { body: link.textContent, tag: link.href }).onclick = () => {
    window.focus();
    location.href = link.href;
  };
});
