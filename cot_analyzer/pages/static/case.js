// Unpacks a case and shows its traces. All markup was written and escaped when the report was made.

const article = document.getElementById("case");
let traces = {};

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed.textContent), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function showCase(view) {
  traces = view.traces;
  article.innerHTML = view.case;
}

function showTrace(pane, number) {
  const select = pane.querySelector("select");
  if (Object.hasOwn(traces, number)) select.value = number;
  if (pane.dataset.shown === select.value) return;
  pane.dataset.shown = select.value;
  pane.querySelector(".trace").innerHTML = traces[select.value];
  if (pane.querySelector(".leaves:not(.rejoins)")) scrollToDeparture(pane);
}

/** The first pane keeps the original, and the last shows the trace that was asked for. */
function showTraces(number) {
  const panes = [...article.querySelectorAll(".pane")];
  for (const pane of panes) showTrace(pane, pane === panes.at(-1) ? number : undefined);
}

function scrollToDeparture(pane) {
  const steps = pane.querySelector(".steps");
  steps.scrollTop = pane.querySelector(".leaves").offsetTop - steps.clientHeight / 3;
}

article.addEventListener("change", ({ target }) => {
  if (target.matches("select")) showTrace(target.closest(".pane"), target.value);
});
article.addEventListener("click", ({ target }) => {
  if (!target.matches(".jump")) return;
  const pane = target.closest(".pane");
  scrollToDeparture(pane);
  pane.querySelector(".leaves").scrollIntoView({ block: "nearest" });
});
