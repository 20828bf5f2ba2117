// A grant's form: the sentence that says what it will cover, and keeping its call in sight.

const listed = (boxes) => new Intl.ListFormat("en").format(boxes.map((box) => box.nextElementSibling.textContent));

function describeGrant(form) {
  const boxes = all("[data-pin]", form);
  const [same, free] = [true, false].map((ticked) => boxes.filter((box) => box.checked === ticked));
  const length = form.querySelector("[name=expires_after]:checked")?.parentElement.textContent;
  let text = length ? ` for the next ${length.replace(/^1 /, "")}` : "";
  if (!same.length) text += ", whatever their arguments.";
  else text += `, if ${listed(same)} ${same.length > 1 ? "are" : "is"} the same as here.`;
  if (same.length && free.length) text += ` Their ${listed(free)} may be anything.`;
  const sentence = form.querySelector("[data-coverage]");
  // A screen reader would read it again at each push.
  if (sentence.textContent !== text) sentence.textContent = text;
  sentence.parentElement.classList.toggle("broad", boxes.length > 0 && !same.length);
}

const describeGrants = () => all(".choices form").filter(isGrantForm).forEach(describeGrant);

on("input", ({ target }) => isGrantForm(target.form) && describeGrant(target.form));
// After cards.js has restored the drafts.
on("htmx:before:settle", describeGrants);
describeGrants();

// A call that filled the window would hide the rest of its card.
on("click", ({ target }) => {
  const card = target.closest("[data-key=g]")?.closest("article");
  const fits = card?.querySelector(".case > *").offsetHeight < window.innerHeight / 2;
  card?.querySelector("[id^=grant-]").toggleAttribute("data-keeps-call", fits);
});
