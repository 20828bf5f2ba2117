// What htmx leaves to us: the connection's state, errors that keep a draft, and small comforts.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const on = (name, handler) => document.addEventListener(name, handler);

// The connection.

function showConnection(state) {
  document.documentElement.dataset.connection = state;
  for (const banner of all("#connection [data-when]")) banner.hidden = banner.dataset.when !== state;
}

on("htmx:ws:before:connection", ({ detail: { connection } }) => {
  // The server keeps the cards that are on show, so a reconnect wipes no draft.
  const url = new URL(connection.url);
  url.searchParams.set("review", all("[data-review]").map((card) => card.dataset.review).join(","));
  connection.url = url.href;
});

on("htmx:ws:after:message:incoming", () => {
  showConnection("open");
  const count = document.getElementById("inbox-count")?.textContent.trim();
  document.title = (count ? `(${count}) ` : "") + document.title.replace(/^\(\d+\+?\) /, "");
});

let leaving = false;
window.addEventListener("pagehide", () => (leaving = true));
// A page from the back/forward cache is out of date. `leaving` stays set until it has reloaded.
window.addEventListener("pageshow", (event) => event.persisted && location.reload());

on("htmx:ws:close", ({ detail: { code, reason } }) => {
  // A move to another card removes the socket, and opens one for that card.
  if (leaving || reason === "removed") return;
  if (code === 4401) showConnection("signed-out");
  else showConnection(code >= 4400 && code < 4500 ? "refused" : "lost");
});

// Requests.

function problemOf(form) {
  return (form.closest("fieldset") ?? form).querySelector("[data-problem]");
}

// From the cookie: a pushed form has no token, and signing in again replaces the page's.
function csrfToken() {
  const name = document.querySelector("meta[name=csrf-cookie]").content;
  return document.cookie.split("; ").find((each) => each.startsWith(`${name}=`))?.split("=")[1] ?? "";
}

// By the page's key, the server knows a form that is sent twice. A pushed form has none of its own.
function sign(fields) {
  fields.set("csrfmiddlewaretoken", csrfToken());
  fields.set("form_key", document.querySelector("meta[name=form-key]")?.content ?? "");
  // Somebody else may have signed in since, in another tab.
  fields.set("shown_to", document.querySelector("meta[name=shown-to]").content);
}

document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method === "post") sign(formData);
}, true);

on("htmx:config:request", (event) => {
  const { ctx } = event.detail;
  // An inert form keeps the focus until the next frame, which on a busy machine is time for a key.
  if (ctx.sourceElement.inert) return event.preventDefault();
  // Its fields would be part of its address.
  if (ctx.request.method === "GET") return;
  sign(ctx.request.body);
  // A request that no form sends, such as for the diff of an edit, changes nothing, and so it
  // answers no warning either.
  if (ctx.sourceElement.matches("form")) problemOf(ctx.sourceElement)?.replaceChildren();
  else ctx.request.body.delete("form_key");
});

// Sent again, a form would load its next page twice, and some pages show a secret only once.
on("htmx:before:response", ({ detail: { ctx } }) => {
  // The inbox moves to the next card without a page load.
  if (ctx.hx.redirect && !isForCard(ctx)) ctx.sourceElement.inert = true;
});

on("htmx:after:request", (event) => {
  // htmx would swap an error in. Only a card or a confirmation that explains it may replace one.
  const { response, text, sourceElement } = event.detail.ctx;
  // The socket shows what a request without an answer has changed, unless it is down.
  if (response.status === 204 && document.documentElement.dataset.connection !== "open") location.reload();
  if (response.status < 400 || response.headers.has("Interlock-Card") || response.headers.has("Interlock-Shown-Again")) return;
  event.preventDefault();
  const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
  problemOf(sourceElement)?.replaceChildren(isOurs ? text : `The server answered ${response.status}. Try again.`);
  markInvalid(sourceElement, response.headers.get("Interlock-Invalid"));
});

// The start form stays as it is, so that its files stay chosen. The server names the wrong controls.
function markInvalid(form, header) {
  if (!form.matches(".composer")) return;
  const names = new URLSearchParams(header ?? "").getAll("name");
  const wrong = [...form.elements].filter((control) => names.includes(control.name));
  for (const control of form.elements) control.removeAttribute("aria-invalid");
  for (const control of wrong) {
    control.setAttribute("aria-invalid", "true");
    control.closest("details")?.setAttribute("open", "");
  }
  wrong[0]?.focus();
}

on("htmx:error", ({ detail: { ctx } }) => {
  if (ctx) problemOf(ctx.sourceElement)?.replaceChildren("No answer came from the server. Check the page's state, then try again.");
});

// Controls.

function checkAll(form, checked) {
  for (const box of all("input[type=checkbox]", form)) box.checked = checked;
  form.dispatchEvent(new Event("change", { bubbles: true }));
}

function toast(text) {
  const line = Object.assign(document.createElement("p"), { className: "toast", textContent: text });
  document.querySelector(".toasts").append(line);
}

on("animationend", ({ target }) => target.matches(".toast, .note") && target.remove());

// Says why a key or a click did nothing. A note takes the place of the one before, and "" clears it.
function note(text, { stays = false } = {}) {
  document.querySelector(".note")?.remove();
  const line = Object.assign(document.createElement("p"), { className: "note", textContent: text });
  line.classList.toggle("stays", stays);
  if (text) document.querySelector(".toasts").append(line);
}

// Unfolds the form of one of a row's buttons, folds the others, and returns it.
function unfold(button, opening = true) {
  for (const toggle of all("[aria-controls]", button.parentElement)) {
    const open = opening && toggle === button;
    toggle.setAttribute("aria-expanded", open);
    document.getElementById(toggle.getAttribute("aria-controls")).hidden = !open;
  }
  return document.getElementById(button.getAttribute("aria-controls"));
}

const focusFirstField = (form) => form.querySelector("textarea, select, input:not([type=hidden])")?.focus();

on("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  // The second click of a double click may land on the next card, or on a confirmation.
  const sendsForm = button.type === "submit" && button.form?.method === "post";
  if (event.detail > 1 && (sendsForm || button.closest("article"))) return event.preventDefault();

  if (button.dataset.opens) document.getElementById(button.dataset.opens).showModal();
  if (button.matches("[data-checks-all]")) checkAll(button.form, true);
  if (button.dataset.fills) {
    const field = document.getElementById(button.dataset.fills);
    field.value = button.textContent;
    field.form.elements.format.value = field.name === "input" ? "json" : "form";
    field.focus();
  }
  if (button.hasAttribute("aria-controls")) {
    const opening = button.getAttribute("aria-expanded") !== "true";
    const drawer = unfold(button, opening);
    if (opening) focusFirstField(drawer);
  }
});

on("change", ({ target }) => {
  target.closest("form[data-submit-on-change]")?.submit();
  if (target.matches("[data-checks-all]")) checkAll(target.form, target.checked);
});

on("keydown", (event) => {
  // A held Enter would go on to press whatever has the focus on the next page.
  if (event.key === "Enter" && event.repeat && !event.target.matches("textarea")) event.preventDefault();
  const inField = event.target.matches("textarea, select, input:not([type=checkbox]), [data-pin]");
  if (inField && event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat && !event.isComposing) {
    event.preventDefault();
    const send = event.target.form?.querySelector("button:not([type=button])");
    if (!send?.disabled || !send.closest("[data-closed]")) send?.click();
    else if (send.closest("article")) note("This card is closed to you, so nothing was sent.");
    else note("A card is open, so nothing was sent. Your message stays here.");
  }
});

// A thread takes no message while a card is open. Disabling the box would drop the rest of a sentence.
function followThread() {
  const send = document.querySelector("#next-message button.primary");
  if (send) send.disabled = Boolean(send.closest("[data-closed], form.htmx-request"));
}

on("htmx:before:settle", followThread);
// htmx enables the button just after this event.
on("htmx:finally:request", () => queueMicrotask(followThread));
followThread();

// Relative times, by the same steps as the `when` filter.

setInterval(() => {
  for (const time of all("time[data-relative]")) {
    const seconds = (Date.now() - Date.parse(time.dateTime)) / 1000;
    const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([n]) => seconds >= n) ?? [];
    time.textContent = size ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
  }
}, 15000);

// Countdowns go by the server's clock, which is the one that decides.

const skew = Date.parse(document.querySelector("[data-now]").dataset.now) - Date.now();

function countDown() {
  for (const time of all("time[data-countdown]")) {
    const left = Math.floor((Date.parse(time.dateTime) - Date.now() - skew) / 1000);
    const parts = [[left / 86400, "d"], [(left % 86400) / 3600, "h"], [(left % 3600) / 60, "min"], [left % 60, "s"]];
    const shown = parts.slice(parts.findIndex(([count]) => count >= 1)).slice(0, 2);
    time.textContent = left > 0 ? `in ${shown.map(([count, unit]) => `${Math.floor(count)} ${unit}`).join(" ")}` : "now";
  }
}

countDown();
setInterval(countDown, 1000);
new MutationObserver(() => all("time[data-countdown]").some((time) => time.textContent.startsWith("at ")) && countDown())
  .observe(document.body, { childList: true, characterData: true, subtree: true });
