// The inbox: moving between cards without a page load, the selection, and notifications.

// Moving.

// The move that is under way: its address, the queue's row that it leads to, and how to abort it.
let move = null;
let addressOnShow = location.href;

const rowOnShow = () => document.querySelector(".queue li:has([aria-current])");

function markMove() {
  document.getElementById("reading")?.setAttribute("aria-busy", Boolean(move));
  const rowId = move?.rowId ?? `queued-${document.querySelector("article")?.dataset.review}`;
  for (const row of all(".queue li")) {
    if (row.id === rowId) row.querySelector("a").setAttribute("aria-current", "true");
    else row.querySelector("a").removeAttribute("aria-current");
  }
}

const scrollToRow = () => rowOnShow()?.scrollIntoView({ block: "nearest", container: "nearest" });

// Shows the inbox at `address`. Only the latest move counts, whichever answer comes first.
async function moveTo(address, { rowId, awaited = false, remember = true } = {}) {
  move?.controller.abort();
  const mine = (move = { address, rowId, controller: new AbortController() });
  markMove();
  scrollToRow();
  let response, text;
  try {
    response = await fetch(address, { headers: { "HX-Request": "true" }, signal: mine.controller.signal });
    text = await response.text();
  } catch {
    // The note below reports it.
  }
  if (move !== mine) return;
  if (text === undefined || response.status >= 500) {
    move = null;
    markMove();
    history.replaceState(null, "", addressOnShow);
    return note("The card could not be loaded. Try again.");
  }
  // A refusal, or the sign-in form, is a page of its own.
  if (!response.ok || new URL(response.url).pathname !== location.pathname) return location.assign(address);

  move = null;
  addressOnShow = response.url;
  if (remember && response.url !== location.href) history.pushState(null, "", response.url);
  else history.replaceState(null, "", response.url);
  const left = document.querySelector("article");
  const swapped = htmx.swap({ sourceElement: document.body, target: document.body, swap: "none", text });
  const card = document.querySelector("article");
  if (card && card !== left) {
    sightOf(card).awaited = awaited;
    if (!document.activeElement.closest(".filters")) card.focus({ preventScroll: true });
    window.scrollTo(0, 0);
  }
  scrollToRow();
  await swapped;
}

const moveToRow = (row) => moveTo(row.querySelector("a").href, { rowId: row.id });

// A closed card has left the queue, so its neighbours are found by age.
function moveBy(step) {
  const here = (rowOnShow() ?? document.querySelector("article"))?.dataset.order ?? "";
  const rows = all(".queue li");
  const row = step > 0 ? rows.find((each) => each.dataset.order > here) : rows.findLast((each) => each.dataset.order < here);
  if (row) moveToRow(row);
  else note(step > 0 ? "No card comes after this one." : "No card comes before this one.");
}

if (document.querySelector(".inbox")) {
  scrollToRow();
  on("htmx:before:settle", markMove);

  on("click", (event) => {
    const link = event.target.closest(".queue li a, a[data-moves]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    moveTo(link.href, { rowId: link.closest("li")?.id });
  });

  window.addEventListener("popstate", () => {
    const withoutHash = (address) => address.split("#")[0];
    if (move || withoutHash(location.href) !== withoutHash(addressOnShow)) moveTo(location.href, { remember: false });
  });

  // After a decision, the server names the next card.
  on("htmx:before:response", (event) => {
    const { hx, sourceElement: form, target: card } = event.detail.ctx;
    if (!hx.redirect || !isForCard(event.detail.ctx)) return;
    event.preventDefault();
    const stillHere = !move && card.isConnected;
    // Somebody who has moved on meanwhile stays there, and only gets the receipt.
    // A grant can be sent with "a", and a late second "a" must not approve the next card.
    if (stillHere) moveTo(hx.redirect, { awaited: isFilledIn(form) && !isGrantForm(form) });
    else moveTo(move?.address ?? location.href, { rowId: move?.rowId });
  });
}

// A selection outlives a page load.

if (document.querySelector("[data-bulk-results]")) sessionStorage.removeItem("chosen");
const picks = () => all(".queue [name=chosen]");
const picked = () => picks().filter((box) => box.checked).map((box) => box.value);
for (const box of picks()) box.checked = (sessionStorage.chosen ?? "").includes(box.value);
on("change", ({ target }) => {
  if (target.closest(".queue")) sessionStorage.chosen = picked();
});

on("submit", async (event) => {
  const approving = event.target.closest(".queue") && event.submitter?.value === "approve";
  const guards = [[hasUnsentEdit, pointOutEdit], [hasUnsentNote, pointOutNote], [hasUnsentComment, pointOutComment]];
  const guard = approving && guards.find(([isUnsent]) => picked().some(isUnsent));
  if (!guard) return;
  const [isUnsent, pointOut] = guard;
  const review = picked().find(isUnsent);
  event.preventDefault();
  await moveToRow(document.getElementById(`queued-${review}`));
  const card = document.getElementById(`card-${review}`);
  if (card) pointOut(card);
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
