// Shows the steps that stepper.py worked out. There is no arithmetic on values or gradients here.
"use strict";
const byId = (id) => document.getElementById(id);
const steps = JSON.parse(byId("steps").textContent);
const svg = document.querySelector("svg");
const PLAY_DELAY = 1800; // milliseconds
const MIN_SCALE = 0.45, MAX_SCALE = 1.7;
const SCROLLING_SCALE = 0.8; // for a picture that would have to shrink below MIN_SCALE to fit
let position = 0;
let timer = null;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children); // strings go in as text, never as markup
  return made;
}

function cell(text) {
  return element("td", /NaN|inf/.test(text) ? "alert" : /^[a-z]+$/.test(text) ? "word" : "", text);
}

function term(item) {
  if (typeof item === "string") return element("span", "sign", item);
  const made = element(
    "div",
    "term",
    element("span", "role", ["input", "value"].includes(item.role) ? "" : item.role),
    element("table", "", ...item.rows.map((row) => element("tr", "", ...row.map(cell)))),
    element("span", "symbol", `${item.symbol}\n${item.size}`.trim()),
  );
  made.dataset.role = item.role;
  return made;
}

// Start from a blank picture and replay the steps so far: going back then needs no code of its own.
function paint() {
  for (const part of svg.querySelectorAll(".node, .edge")) {
    part.classList.add("waiting");
    part.classList.remove("active");
  }
  for (const table of svg.querySelectorAll("[id$='_value'], [id$='_grad']")) table.classList.add("unknown");
  for (const step of steps.slice(0, position + 1)) {
    for (const node of step.given ?? [step.node]) {
      byId(`n${node}`).classList.remove("waiting");
      byId(`a_n${node}_${step.phase === "forward" ? "value" : "grad"}`)?.classList.remove("unknown");
    }
    for (const edge of step.edges ?? []) byId(edge).classList.remove("waiting");
    step.sum?.flat().forEach((text, i) => {
      byId(`a_n${step.node}_grad`).querySelectorAll("text")[i].textContent = text;
    });
  }
  const step = steps[position];
  for (const id of [`n${step.node}`, ...(step.edges ?? [])]) byId(id)?.classList.add("active");
}

function fit() {
  const pane = byId("picture"), board = byId("board"), equations = byId("equations");
  const { width, height } = svg.viewBox.baseVal;
  const whole = Math.min((pane.offsetWidth - 4) / width, (pane.offsetHeight - 4) / height);
  const scale = whole < MIN_SCALE ? SCROLLING_SCALE : Math.min(whole, MAX_SCALE);
  svg.style.width = `${width * scale}px`;
  svg.style.height = `${height * scale}px`;
  const zoom = Math.min(board.offsetWidth / equations.offsetWidth, board.offsetHeight / equations.offsetHeight, 1.2);
  equations.style.transform = `translate(-50%, -50%) scale(${zoom})`;

  // Scroll only the pane: scrollIntoView would move the notebook around it too.
  const node = byId(`n${steps[position].node ?? 0}`).getBoundingClientRect(), view = pane.getBoundingClientRect();
  if (node.left < view.left || node.right > view.right) pane.scrollLeft += node.x - view.x - (view.width - node.width) / 2;
  if (node.top < view.top || node.bottom > view.bottom) pane.scrollTop += node.y - view.y - (view.height - node.height) / 2;
}

function show(wanted) {
  position = Math.min(Math.max(wanted, 0), steps.length - 1);
  const step = steps[position];
  document.body.className = step.phase;
  byId("phase").textContent = `${step.phase} pass`;
  byId("title").textContent = step.title;
  byId("remark").textContent = step.remark ?? "";
  byId("count").textContent = `step ${position + 1} of ${steps.length}`;
  byId("slider").value = position;
  byId("equations").replaceChildren(...(step.equations ?? []).map((items) => element("div", "equation", ...items.map(term))));
  // Not `disabled`: a disabled button loses the focus, and the arrow keys go with it.
  for (const id of ["first", "back"]) byId(id).ariaDisabled = position === 0;
  for (const id of ["next", "last"]) byId(id).ariaDisabled = position === steps.length - 1;
  paint();
  fit();
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function advance() {
  show((position + 1) % steps.length);
  if (position === steps.length - 1) pause();
}

function playOrPause() {
  if (timer !== null) return pause();
  byId("play").textContent = "Pause";
  timer = setInterval(advance, PLAY_DELAY);
  advance();
}

function go(wanted) {
  pause();
  show(wanted);
}

const actions = {
  first: () => go(0),
  back: () => go(position - 1),
  next: () => go(position + 1),
  last: () => go(steps.length - 1),
  play: playOrPause,
};
// Presentation remotes send PageUp and PageDown.
const keys = { Home: "first", ArrowLeft: "back", PageUp: "back", ArrowRight: "next", PageDown: "next", End: "last", p: "play" };

for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
document.addEventListener("keydown", (event) => {
  if (!(event.key in keys) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  actions[keys[event.key]]();
});
byId("slider").max = steps.length - 1;
byId("slider").addEventListener("input", (event) => go(Number(event.target.value)));
window.addEventListener("resize", fit);
for (const title of svg.querySelectorAll("title")) title.remove(); // Graphviz's tooltips name its own ids
show(0);
