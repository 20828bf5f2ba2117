// Tells the server when a card is first on screen. A hidden tab and a card below the fold tell nothing.

// More than a card's heading has to be in the window.
const SIGHT_MARGIN = "-24px 0px -100px";
const REPORT_AGAIN_MS = 3000;

// The versions of cards that have been on screen, and those that the server need not hear of again.
const sighted = new Set();
const reported = new Set();
const versionOf = (card) => `${card.dataset.review} ${card.dataset.version}`;

async function reportSighting(card) {
  const version = versionOf(card);
  if (document.hidden || !card.dataset.stamp || reported.has(version)) return;
  sighted.add(version);
  reported.add(version);
  const body = new URLSearchParams({ stamp: card.dataset.stamp });
  sign(body);
  // The server records a version once anyway.
  body.delete("form_key");
  const response = await fetch(card.dataset.reports, { method: "POST", body, keepalive: true }).catch(() => null);
  if (response && response.status < 500 && response.status !== 429) return;
  reported.delete(version);
  setTimeout(lookForCards, REPORT_AGAIN_MS);
}

const cardsInSight = new IntersectionObserver(
  (changes) => changes.filter((change) => change.isIntersecting).forEach(({ target }) => reportSighting(target)),
  { rootMargin: SIGHT_MARGIN },
);

// Observing anew also tells of a card that has stayed where it was.
function lookForCards() {
  cardsInSight.disconnect();
  for (const card of all("article[data-stamp]")) cardsInSight.observe(card);
}

on("htmx:after:swap", lookForCards);
on("visibilitychange", lookForCards);
lookForCards();

// A decision brings its card's stamp, since it may overtake the report, and the card may have changed.
on("htmx:config:request", ({ detail: { ctx } }) => {
  const card = ctx.sourceElement.matches(".choices form") && ctx.sourceElement.closest("article[data-stamp]");
  if (card && (sighted.has(versionOf(card)) || isOnScreen(card))) ctx.request.body.set("stamp", card.dataset.stamp);
});
