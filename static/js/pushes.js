// A push has only what changed. This checks that the page has the rest, and puts new steps in place.

let connection = null;
// How far the timeline has got, in the server's terms.
let timelineMark = document.getElementById("timeline")?.dataset.mark;

on("htmx:ws:before:connection", ({ detail }) => {
  connection = detail.connection;
  if (!timelineMark) return;
  const url = new URL(connection.url);
  url.searchParams.set("timeline", timelineMark);
  connection.url = url.href;
});

// The answer to a form may have replaced a part since the server last pushed it.
const isMissing = (part) => document.getElementById(part.id)?.dataset.part !== part.dataset.part;

function askForEverything() {
  if (connection.socket?.readyState === WebSocket.OPEN) connection.socket.send("again");
}

// Takes out the steps that do not belong at the end, and returns a swap for each.
function placeSteps({ fragment, target: timeline, sourceElement }) {
  const last = timeline.lastElementChild?.dataset.order ?? "";
  return all("li[data-order]", fragment).flatMap((step) => {
    const shown = document.getElementById(step.id);
    if (!shown && step.hidden) step.remove();
    if (!shown && (step.hidden || step.dataset.order >= last)) return [];
    const own = document.createDocumentFragment();
    own.append(step);
    const target = shown ?? [...timeline.children].find((each) => each.dataset.order > step.dataset.order);
    return [{ type: "oob", fragment: own, target, sourceElement, swapSpec: { style: shown ? "outerMorph" : "beforebegin" } }];
  });
}

on("htmx:before:swap", ({ detail: { tasks } }) => {
  const incomplete = tasks.find((task) => all("[data-unchanged]", task.fragment).some(isMissing));
  if (incomplete) {
    tasks.splice(tasks.indexOf(incomplete), 1);
    askForEverything();
  }
  const steps = tasks.find((task) => task.target?.id === "timeline");
  if (!steps) return;
  timelineMark = steps.fragment.firstElementChild.dataset.mark;
  if (steps.swapSpec.style === "beforeend") tasks.push(...placeSteps(steps));
});
