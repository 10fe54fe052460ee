// Moves about in the two traces: jumps, the map, and keeping both at the matching place.

// The step at this share of a pane's height is the one being read.
const READING_LINE = 1 / 3;
// Where this script last put each pane, so that its own moves are not taken for the reader's.
const placed = new WeakMap();

const stepsOf = (pane) => [...pane.querySelectorAll(".step")];
const numberOf = (step) => step.firstChild.textContent - 1;
const topOf = (element, box) => element.getBoundingClientRect().top - box.getBoundingClientRect().top;
const anchorsOf = (box) => JSON.parse(box.dataset.anchors);
const lastWhere = (items, passes) => items.findLast(passes) ?? items[0];

/** The step at a height in the pane, and how far into it. Only one block is measured, so the others stay unlaid. */
function placeAt(box, height) {
  const block = lastWhere([...box.children], (each) => topOf(each, box) <= height);
  const step = lastWhere(stepsOf(block), (each) => topOf(each, box) <= height);
  return numberOf(step) + Math.min(Math.max((height - topOf(step, box)) / step.offsetHeight, 0), 0.99);
}

function scrollToPlace(box, place) {
  const step = lastWhere(stepsOf(box), (each) => numberOf(each) <= place);
  // A block's height is a guess until it is laid out, so the step and its neighbours are laid out first.
  const block = step.parentElement;
  for (const near of [block.previousElementSibling, block, block.nextElementSibling]) near?.classList.remove("far");
  const within = Math.min(Math.max(place - numberOf(step), 0), 1) * step.offsetHeight;
  scrollBox(box, box.scrollTop + topOf(step, box) + within - box.clientHeight * READING_LINE);
}

function scrollBox(box, top) {
  box.scrollTop = top;
  placed.set(box, box.scrollTop);
  drawWindow(box);
}

/** Interpolates linearly between anchors, from column `from` to the other one. */
function interpolate(anchors, from, place) {
  const next = Math.max(anchors.findIndex((pair) => pair[from] > place), 1);
  const [start, end] = [anchors[next - 1], anchors[next]];
  const share = (place - start[from]) / (end[from] - start[from] || 1);
  return start[1 - from] + share * (end[1 - from] - start[1 - from]);
}

/** Each trace has anchors to the reference, through which any two are matched. */
function follow(box, place) {
  const other = [...article.querySelectorAll(".steps")].find((each) => each !== box);
  if (!other || !document.getElementById("together").checked) return;
  if (place === undefined && box.scrollTop === 0) return scrollBox(other, 0);
  if (place === undefined && box.scrollTop + box.clientHeight >= box.scrollHeight - 1) {
    return scrollBox(other, other.scrollHeight);
  }
  const inReference = interpolate(anchorsOf(box), 0, place ?? placeAt(box, box.clientHeight * READING_LINE));
  scrollToPlace(other, interpolate(anchorsOf(other), 1, inReference));
}

function goTo(box, place) {
  scrollToPlace(box, place);
  follow(box, place);
}

function drawWindow(box) {
  const map = box.parentElement.querySelector(".map");
  const scale = map.viewBox.baseVal.width / anchorsOf(box).at(-1)[0];
  const [first, last] = [placeAt(box, 0), placeAt(box, box.clientHeight)];
  map.lastElementChild.setAttribute("x", first * scale);
  map.lastElementChild.setAttribute("width", (last - first) * scale);
}

/** To the next step that holds a match of the selector, and after the last one to the first. */
function jump(pane, selector) {
  const box = pane.querySelector(".steps");
  const targets = [...pane.querySelectorAll(selector)].map((each) => each.closest(".step"));
  if (!targets.length) return;
  const current = pane.querySelector(".current");
  const stayed = current && placed.get(box) === box.scrollTop;
  let from = 0;
  if (stayed) from = numberOf(current);
  else if (box.scrollTop) from = placeAt(box, box.clientHeight * READING_LINE);
  const target = targets.find((step) => numberOf(step) > from || (!stayed && numberOf(step) === from)) ?? targets[0];
  current?.classList.remove("current");
  target.classList.add("current");
  goTo(box, numberOf(target));
  box.scrollIntoView({ block: "nearest" });
}

article.addEventListener("scroll", ({ target: box }) => {
  if (!box.matches(".steps") || placed.get(box) === box.scrollTop) return;
  placed.delete(box);
  drawWindow(box);
  follow(box);
}, true);
article.addEventListener("click", ({ target, clientX }) => {
  const pane = target.closest(".pane");
  if (target.dataset.jump) jump(pane, target.dataset.jump);
  const map = target.closest(".map")?.getBoundingClientRect();
  if (map) {
    const box = pane.querySelector(".steps");
    goTo(box, ((clientX - map.left) / map.width) * (anchorsOf(box).at(-1)[0] - 0.01));
  }
});
