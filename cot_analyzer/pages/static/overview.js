// Sorts and filters the rows that the overview already has.

const table = document.getElementById("cases");
const rows = [...table.tBodies[0].rows];
const filters = document.getElementById("filters");
const searchable = new Map();

function textOf(row) {
  if (!searchable.has(row)) {
    const titles = [...row.querySelectorAll(".about > [title]")].map((element) => element.title);
    searchable.set(row, [row.dataset.id, ...titles].join(" ").toLowerCase());
  }
  return searchable.get(row);
}

function filter() {
  const words = document.getElementById("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const choices = [...filters.querySelectorAll("select")].filter((select) => select.value);
  for (const row of rows) {
    const fits = choices.every((select) => row.dataset[select.id] === select.value);
    row.hidden = !(fits && words.every((word) => textOf(row).includes(word)));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("count").value = `${shown} of ${rows.length} shown`;
  document.getElementById("nothing").hidden = shown > 0;
}

function sortBy(header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const name = header.dataset.sort;
  const numeric = ["p", "agreement", "model"].includes(name);
  const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  table.querySelector("[aria-sort]").removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  rows.sort((a, b) => sign * compare(a.dataset[name], b.dataset[name]));
  const sorted = document.createDocumentFragment();
  for (const row of rows) sorted.append(row);
  table.tBodies[0].append(sorted);
}

/** The links of the cases that pass the filters, in the table's order. */
function listedLinks() {
  return rows.filter((row) => !row.hidden).map((row) => row.querySelector("a"));
}

table.addEventListener("click", ({ target }) => {
  if (target.closest("th")) sortBy(target.closest("th"));
  else if (!target.closest("a") && getSelection().isCollapsed) target.closest("tr")?.querySelector("a")?.click();
});
filters.addEventListener("input", filter);
filters.hidden = false;
// A browser may restore the filters' values after this script has run.
addEventListener("pageshow", filter);
filter();
