"use strict";
// Users' text goes into the page only as textContent. Plotly reads markup in names, and gets none of it.
const MOST_LINES = 10;
const find = (selector) => document.querySelector(selector);
const savedPlots = JSON.parse(find("#saved-plots").textContent);
const dialog = find("dialog");
let snapshot, fetchedAt = Date.now();

const date = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ");

function add(parent, tag, text = "", href = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  if (href) child.href = href;
  return child;
}

// A GPU has a line for each job that it has run.
function joined(lines) {
  const merged = new Map();
  for (const { name, values } of lines) {
    const before = merged.get(name) ?? values;
    merged.set(name, values.map((value, at) => value ?? before[at]));
  }
  return [...merged].map(([name, values]) => ({ name, values }));
}

const byName = (a, b) => a.name.localeCompare(b.name, "en", { numeric: true });

// Too many to tell apart: the two that stand out, and the mean of all.
function extremes(lines) {
  const mean = (values) => {
    const known = values.filter((value) => value !== null);
    return known.length ? known.reduce((sum, value) => sum + value) / known.length : null;
  };
  const sorted = lines.map((line) => [mean(line.values), line]).sort((a, b) => a[0] - b[0]).map((pair) => pair[1]);
  return [
    { name: `mean of ${lines.length}`, values: lines[0].values.map((_, at) => mean(lines.map((line) => line.values[at]))) },
    { ...sorted[0], name: `lowest: ${sorted[0].name}` },
    { ...sorted.at(-1), name: `highest: ${sorted.at(-1).name}` },
  ];
}

function clear(box) {
  for (const old of box.querySelectorAll(".js-plotly-plot")) Plotly.purge(old);
  box.replaceChildren();
}

function draw(box, plots, isStacked) {
  clear(box);
  // Plotly takes a second to start, so it waits until the rest is on the screen.
  if (!window.Plotly?.newPlot) add(document.head, "script", find("#plotly").textContent);
  const shown = plots.filter((plot) => plot.lines.length);
  if (!shown.length) add(box, "p", "There are no readings to plot.");
  const accounts = [...new Set(shown.flatMap((plot) => plot.lines.map((line) => line.name)))];
  const palette = ["#0a7d6c", "#6b8fd6", "#9a5fc9", "#d9709b", "#8fcfc2", "#8a6d3b", "#1458b8", "#b5bd3a"];
  const colour = (name) => ({ "(idle)": "#c4cad2", "(unavailable)": "#555e6b" })[name] ?? palette[accounts.indexOf(name) % 8];
  const places = shown.map(() => add(box, "div"));
  shown.forEach((plot, index) => {
    const lines = isStacked ? plot.lines : joined(plot.lines).sort(byName), x = plot.times.map(date);
    const traces = (lines.length > MOST_LINES && !isStacked ? extremes(lines) : lines).map(({ name, values }) => ({
      name, x, y: values, mode: "lines", line: { width: 1.5, color: isStacked ? colour(name) : undefined },
      stackgroup: isStacked ? "all" : undefined, hoverlabel: { namelength: -1 },
    }));
    Plotly.newPlot(places[index], traces, {
      title: { text: `${plot.title} (${plot.unit})`, font: { size: 13 }, x: 0.02 }, showlegend: true,
      legend: { font: { size: 11 } }, margin: { t: 28, r: 8, b: 40, l: 44 }, yaxis: { rangemode: "tozero" },
    }, { displayModeBar: false, responsive: true });
  });
}

function describeNode(node, facts) {
  add(facts, "p", node.unavailable ? `Unavailable: ${node.unavailable}. ${node.reason}` : "In service.");
  const when = (seconds) => (seconds ? `${date(seconds)} UTC` : "not known");
  add(facts, "p", `Last health check: ${when(node.checked)}. Last NCCL test passed: ${when(node.passed)}.`);
  for (const job of snapshot.jobs.filter((each) => each.nodes.includes(node.name))) {
    add(add(facts, "p"), "a", `Job ${job.id} of ${job.user}: ${job.name}`, `#job=${job.number}`);
  }
}

function describeJob(job, facts) {
  add(facts, "p", `${job.user}, account ${job.account}. ${job.gpus} GPUs on ${job.where}, since ${date(job.since)} UTC.`);
  add(facts, "p", `For advice, run on the cluster: job-report ${job.id}`);
}

async function openDetails() {
  const [kind, name] = location.hash.slice(1).split("=");
  const node = kind === "node" && snapshot.nodes.find((each) => each.name === name);
  const job = kind === "job" && snapshot.jobs.find((each) => each.number === name);
  if (!node && !job) return dialog.close();
  const facts = find("dialog .facts"), box = find("dialog .plots"), asked = location.hash;
  find("dialog h2").textContent = node ? node.name : `Job ${job.id}: ${job.name}`;
  facts.replaceChildren();
  clear(box);
  node ? describeNode(node, facts) : describeJob(job, facts);
  for (const each of snapshot.concerns.filter((one) => (node ? one.node === name : one.jobs.includes(name)))) {
    add(facts, "p", `${each.what} ${each.cure}`).className = "banner";
  }
  if (!dialog.open) dialog.showModal();
  const nodes = new Set(node ? [name] : job.nodes);
  const isOwn = (line) => nodes.has(line.node) && (node || line.job === null || line.job === name);
  try {
    const plots = savedPlots ?? JSON.parse(await ask(`plots/${name}`));
    if (asked === location.hash) draw(box, plots.map((plot) => ({ ...plot, lines: plot.lines.filter(isOwn) })));
  } catch (error) {
    add(box, "p", `No plots: ${error.message}`);
  }
}

async function ask(path) {
  const answer = await fetch(path, { signal: AbortSignal.timeout(90000) });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.text();
}

const nextFrame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));

async function start() {
  snapshot = JSON.parse(find("#snapshot").textContent);
  await nextFrame();
  performance.mark("shown");
  draw(find("#history"), snapshot.history, true);
}

function sayIfOld(why = "") {
  const age = (Date.now() - (savedPlots ? snapshot.at * 1000 : fetchedAt)) / 1000;
  const isOld = why || age > Math.max(120, 3 * snapshot.interval);
  find("#old").hidden = !isOld;
  find("#old").textContent = `Stale: this ${savedPlots ? "saved " : ""}page shows ${date(snapshot.at)} UTC. ${why}`;
}

let failure = "";
async function refresh() {
  try {
    const html = await ask("body");
    const scrolled = [...document.querySelectorAll(".scroll")].map((box) => box.scrollTop);
    const top = scrollY, drawn = find("#history");
    find("main").innerHTML = html;
    find("#history").replaceWith(drawn);
    start();
    document.querySelectorAll(".scroll").forEach((box, at) => (box.scrollTop = scrolled[at] ?? 0));
    scrollTo(0, top);
    [fetchedAt, failure] = [Date.now(), ""];
  } catch (error) {
    failure = `It cannot be updated: ${error.message}`;
  }
  sayIfOld(failure);
  setTimeout(refresh, snapshot.interval * 1000);
}

addEventListener("hashchange", openDetails);
dialog.addEventListener("close", () => dialog.open || history.replaceState(null, "", location.pathname));
start();
sayIfOld();
openDetails();
setInterval(() => sayIfOld(failure), 5000);
if (!savedPlots) setTimeout(refresh, snapshot.interval * 1000);
