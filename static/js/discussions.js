// Comments and handing over. Their forms decide nothing, and the socket shows what they changed.

const commentKey = (element) => `comment:${reviewOf(element)}`;
const discussionFormOf = ({ sourceElement }) => (sourceElement?.matches?.(".discussion form") ? sourceElement : null);

function storeComment(field) {
  sessionStorage.removeItem(commentKey(field));
  try {
    if (field.value) sessionStorage[commentKey(field)] = field.value;
  } catch {
    // It then lasts as long as its card is on show.
  }
}

// The field comes first, since a comment may be too large to store.
function hasUnsentComment(review) {
  const text = document.getElementById(`text-${review}`)?.value ?? sessionStorage[`comment:${review}`];
  return Boolean(text?.trim());
}

const filled = new WeakSet();

function restoreComments() {
  for (const field of all(".discussion textarea").filter((each) => !filled.has(each))) {
    filled.add(field);
    field.value = sessionStorage[commentKey(field)] ?? "";
  }
}

on("input", ({ target }) => target.matches(".discussion textarea") && storeComment(target));
on("htmx:before:settle", restoreComments);
restoreComments();

// The server carries out the same form from one page once. Saying "yes" again is another form.
let accepted = 0;

on("htmx:config:request", ({ detail: { ctx } }) => {
  const form = discussionFormOf(ctx);
  if (!form) return;
  ctx.request.body.set("accepted_before", accepted);
  ctx.sentText = form.elements.text?.value;
  if (!form.elements.text) ctx.request.body.set("seen", form.closest(".discussion").dataset.holder);
});

on("htmx:before:response", ({ detail: { ctx } }) => {
  const form = discussionFormOf(ctx);
  if (!form || ctx.response.status !== 204) return;
  accepted += 1;
  const field = form.elements.text;
  if (field) {
    // What was typed while it was on its way stays.
    if (field.value.startsWith(ctx.sentText)) field.value = field.value.slice(ctx.sentText.length);
    storeComment(field);
  }
  const toggle = document.querySelector(`[aria-controls="${form.id}"]`);
  if (!toggle || field?.value) return;
  const hadFocus = form.contains(document.activeElement);
  unfold(toggle, false);
  if (hadFocus) toggle.focus({ preventScroll: true });
});

on("htmx:after:swap", ({ detail: { ctx } }) => {
  if (ctx?.sourceElement !== document.activeElement || !ctx.sourceElement.matches(".hands-over")) return;
  focusFirstField(document.getElementById(ctx.sourceElement.getAttribute("aria-controls")));
});

// A push may take "Take it" away just as it is refused, so its refusal is not shown beside it.
on("htmx:after:request", ({ detail: { ctx } }) => {
  if (!ctx.sourceElement.matches("[id^=take-], [id^=give_back-]") || ctx.response.status < 400) return;
  const isOurs = ctx.response.headers.get("Content-Type")?.startsWith("text/plain");
  note(isOurs ? ctx.text : `The server answered ${ctx.response.status}. Try again.`);
});
