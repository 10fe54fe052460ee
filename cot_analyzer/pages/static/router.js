// The address says what is shown: nothing for the overview, #case for a case, #case/3 for one of its traces.

const overview = document.getElementById("overview");
const detail = document.getElementById("detail");
const reportTitle = document.title;
let opened = null;
let overviewScroll = 0;

async function route() {
  const address = location.hash;
  const [anchor, trace] = address.slice(1).split("/");
  const packed = document.getElementById(`view-${anchor}`);
  if (!packed) return showOverview();
  if (opened !== anchor) {
    const view = await unpack(packed).catch(() => null);
    if (address !== location.hash) return;
    openCase(anchor, view);
  }
  showTraces(trace);
  const pane = trace && article.querySelector(".pane:last-child");
  if (pane) {
    pane.querySelector("select").focus({ preventScroll: true });
    pane.scrollIntoView();
  } else scrollTo(0, 0);
}

function openCase(anchor, view) {
  if (!opened) overviewScroll = scrollY;
  opened = anchor;
  if (view) showCase(view);
  else article.textContent = "This case cannot be unpacked. The file is damaged, or the browser is older than 2023.";
  overview.hidden = true;
  detail.hidden = false;
  const links = listedLinks();
  const index = links.findIndex((link) => link.hash === `#${anchor}`);
  document.getElementById("place").textContent = index < 0 ? "" : `${index + 1} of ${links.length}`;
  for (const [id, link] of [["previous", links[index - 1]], ["next", links[index + 1]]]) {
    if (link) document.getElementById(id).href = link.hash;
    else document.getElementById(id).removeAttribute("href");
  }
  const heading = article.querySelector("h1");
  document.title = heading ? `${heading.textContent} · ${reportTitle}` : reportTitle;
  if (!document.activeElement.matches("#previous, #next")) heading?.focus({ preventScroll: true });
}

function showOverview() {
  detail.hidden = true;
  overview.hidden = false;
  document.title = reportTitle;
  article.replaceChildren();
  if (opened) {
    scrollTo(0, overviewScroll);
    table.querySelector(`a[href="#${opened}"]`).focus();
  }
  opened = null;
}

history.scrollRestoration = "manual";
addEventListener("hashchange", route);
// Choosing the same answer again changes no address.
article.addEventListener("click", ({ target }) => {
  if (target.closest("a")?.hash === location.hash) route();
});
addEventListener("keydown", (event) => {
  const id = { Escape: "back", k: "previous", j: "next" }[event.key];
  const busy = event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select");
  if (opened && id && !busy) document.getElementById(id).click();
});
route();
