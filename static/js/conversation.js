// A conversation: following its end, and the steps that each turn folds away.

// Following.

const NEAR_END_PX = 80;
const isAtEnd = () => document.documentElement.scrollHeight - window.scrollY - window.innerHeight < NEAR_END_PX;
const openCard = () => document.querySelector("article[data-review]:not(:has([data-closed]))");

// A card that waits for this person is read from its top.
function showEnd() {
  window.scrollTo(0, document.documentElement.scrollHeight);
  if (openCard()?.getBoundingClientRect().top < NEAR_END_PX) openCard().scrollIntoView();
}

// Nothing scrolls under somebody who is reading further up, or who has a card to decide.
let follows = false;
on("htmx:before:swap", () => (follows = isAtEnd() && !openCard() && Boolean(document.querySelector("[data-latest]"))));
on("htmx:after:swap", () => {
  if (follows) showEnd();
  all("details[data-steps]").forEach(loadSteps);
});

if (!location.hash) {
  history.scrollRestoration = "manual";
  showEnd();
  // Sending loads this page again, and the next message goes in the same box.
  if (document.referrer === location.href) document.getElementById("input-next")?.focus({ preventScroll: true });
}

// Drafts. A card that is closed gives way to one line, unless a comment is being written in it.

const commented = () => all(".discussion textarea").filter((field) => field.value).map(reviewOf);

on("input", ({ target }) => {
  const isOpen = connection?.socket?.readyState === WebSocket.OPEN;
  if (isOpen && target.matches(".discussion textarea")) connection.socket.send(`draft ${reviewOf(target)}`);
});

on("htmx:ws:before:connection", ({ detail }) => {
  const url = new URL(detail.connection.url);
  url.searchParams.set("drafts", commented().join(","));
  detail.connection.url = url.href;
});

// Steps.

const STEPS_PAUSE_MS = 500;
// By fold: the version of its steps that it has, their mark, and whether more are on their way.
const folds = new WeakMap();

async function loadSteps(fold) {
  const { version, steps: address } = fold.dataset;
  const state = folds.get(fold) ?? { mark: "" };
  if (!fold.open || state.isLoading || state.version === version) return;
  folds.set(fold, Object.assign(state, { isLoading: true }));
  const box = fold.querySelector(".steps");
  try {
    // A redirect would lead to the sign-in form.
    const response = await fetch(`${address}?timeline=${state.mark}`, { redirect: "error" });
    if (!response.ok) throw new Error(response.statusText);
    const template = Object.assign(document.createElement("template"), { innerHTML: await response.text() });
    const news = template.content.firstElementChild;
    if (news.hasAttribute("data-whole")) box.replaceChildren(news);
    else addSteps(box.querySelector("ol"), all("li[data-order]", news));
    Object.assign(state, { version, mark: news.dataset.mark });
  } catch {
    box.textContent = "The steps could not be loaded. Fold and unfold them to try again.";
    folds.delete(fold);
    return;
  }
  setTimeout(() => {
    state.isLoading = false;
    loadSteps(fold);
  }, STEPS_PAUSE_MS);
}

function addSteps(list, steps) {
  for (const step of steps) {
    const shown = document.getElementById(step.id);
    if (shown) shown.replaceWith(step);
    else list.insertBefore(step, [...list.children].find((each) => each.dataset.order > step.dataset.order) ?? null);
  }
}

// This event does not bubble.
document.addEventListener("toggle", ({ target }) => target.matches("[data-steps]") && loadSteps(target), true);
