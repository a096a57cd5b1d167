// Fills the frame with the panels that the address names, from the server or from this file.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = id => document.getElementById(id);
const stored = all("template");
const REFRESH_MILLISECONDS = 60_000;

// An address is #PAGE?series=...&task=...&run=...&lead=...
function chosen() {
  const [, page, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  return {...Object.fromEntries(new URLSearchParams(query)), page: page || "now"};
}

function queryOf(choices) {
  return String(new URLSearchParams(Object.entries(choices).filter(([, value]) => value)));
}

function link(changes) {
  const {page, ...choices} = {...chosen(), ...changes};
  return `#${page}?${queryOf(choices)}`;
}

function message(title, text) {
  const section = document.createElement("section");
  section.append(
    Object.assign(document.createElement("h2"), {textContent: title}),
    Object.assign(document.createElement("p"), {textContent: text, className: "quiet"}),
  );
  return section.outerHTML;
}

function fromFile(slot, {series = "", lead = ""}) {
  const own = stored.filter(({dataset}) => dataset.name === slot.id && dataset.series === series);
  const found = own.find(({dataset}) => dataset.lead === lead) ?? own[0];
  if (found) return found.innerHTML;
  const others = stored.filter(({dataset}) => dataset.name === slot.id && !dataset.lead);
  const names = others.slice(0, 10).map(({dataset}) => dataset.series).join(", ");
  return message(
    slot.dataset.title,
    `This file has it for ${names}${others.length > 10 ? " and others" : ""}, but not for ${series}. ` +
      "Name that series with the --series of fs report, or open the pages of fs serve.",
  );
}

async function fromServer(slot, choices, signal) {
  const token = sessionStorage.getItem("token");
  const headers = token ? {Authorization: `Bearer ${token}`} : {};
  const reply = await fetch(`pages/panel?${queryOf({name: slot.id, ...choices})}`, {headers, signal});
  byId("token").hidden = reply.status !== 401;
  if (reply.ok) return reply.text();
  if (reply.status === 401) throw new Error(token ? "That token is wrong." : "");
  const {detail} = await reply.json().catch(() => ({detail: "The server failed. See its log."}));
  if (!slot.dataset.title) throw new Error(detail);
  return message(slot.dataset.title, detail);
}

function put(slot, html) {
  if (slot.html === html) return;  // A refresh that changes nothing keeps the reader's zoom.
  all(".chart", slot).forEach(chart => Plotly.purge(chart));
  slot.innerHTML = (slot.html = html).trim();
  for (const chart of all(".chart", slot)) {
    const {xs, data, layout} = JSON.parse(chart.nextElementSibling.textContent);
    // On a touch screen, dragging must scroll the page.
    if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
    // On a phone, the legend takes a line for every entry or two.
    const entries = layout.showlegend === false ? 0 : data.filter(trace => trace.showlegend).length;
    if (innerWidth < 500) chart.style.height = `${chart.clientHeight + 14 * entries}px`;
    const traces = data.map(trace => ({...trace, x: xs[trace.x]}));
    Plotly.newPlot(chart, traces, {...layout, width: chart.clientWidth}, {displayModeBar: false});
  }
}

async function fill(slot, choices, signal) {
  // One series' numbers must never stand under another's name while the new ones are on their way.
  const key = queryOf(choices);
  if (slot.key !== key && slot.dataset.title) put(slot, message(slot.dataset.title, "Working…"));
  slot.key = key;
  slot.ariaBusy = true;
  const html = stored.length ? fromFile(slot, choices) : await fromServer(slot, choices, signal);
  if (signal.aborted) return;
  put(slot, html);
  slot.ariaBusy = false;
}

// The table's first as it came, before any sorting, but in a file the first that has this panel.
function firstSeries(slot) {
  const {first} = byId("series").firstElementChild.dataset;
  const held = stored.filter(({dataset}) => dataset.name === slot.id && dataset.series);
  const names = held.map(({dataset}) => dataset.series);
  return names.length && !names.includes(first) ? names[0] : first;
}

async function fillAll(signal) {
  const choices = chosen();
  const tab = all("nav a").find(a => a.dataset.page === choices.page) ?? all("nav a")[0];
  const slots = tab.dataset.panels.split(" ").map(byId);
  for (const a of all("nav a")) {
    a.href = link({page: a.dataset.page});
    a.ariaCurrent = a === tab ? "page" : null;
  }
  for (const slot of all("main > div")) {
    slot.hidden = !slots.includes(slot);
    slot.style.order = slots.indexOf(slot);
  }
  const hasSeries = slots.some(slot => slot.dataset.varies);
  all(".desk")[0].classList.toggle("is-whole", !hasSeries);
  fitCharts();

  await fill(byId("series"), {task: choices.task, run: choices.run}, signal);
  if (signal.aborted) return;
  const {task, run} = byId("series").firstElementChild.dataset, rows = all("#series tbody tr");
  choices.series ??= firstSeries(slots[0]);
  for (const row of rows) {
    row.querySelector("a").href = link({series: row.dataset.series});
    row.ariaCurrent = row.dataset.series === choices.series ? "true" : null;
  }
  document.title = [hasSeries && choices.series, tab.textContent, task].filter(Boolean).join(" · ");
  await Promise.all([...slots, byId("alarm")].map(slot => {
    const varies = slot.dataset.varies?.split(" ").filter(Boolean) ?? [];
    const own = Object.fromEntries(varies.map(name => [name, choices[name]]));
    return fill(slot, {task, run, ...own}, signal);
  }));
}

let showing = new AbortController();

async function show() {
  showing.abort();
  const {signal} = (showing = new AbortController());
  document.body.ariaBusy = true;
  let trouble = "";
  try {
    await fillAll(signal);
  } catch (error) {
    const isLost = error instanceof TypeError;
    trouble = isLost ? "The server does not answer. What is shown may be out of date." : error.message;
  }
  if (signal.aborted) return;
  Object.assign(byId("trouble"), {textContent: trouble, hidden: !trouble});
  if (!stored.length && !trouble && byId("token").hidden) {
    const style = {hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short"};
    byId("updated").textContent = `Live, updated ${new Date().toLocaleTimeString([], style)}`;
  }
  document.body.ariaBusy = false;
}

function fitCharts() {
  for (const chart of all(".chart")) {
    const width = chart.clientWidth;
    if (width && width !== chart.layout.width) Plotly.relayout(chart, {width});
  }
}

function setPrinting(isPrinting) {
  document.body.classList.toggle("printing", isPrinting);
  fitCharts();
}

function sortBy(heading) {
  const isNumber = heading.classList.contains("number"), body = heading.closest("table").tBodies[0];
  const isDown = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
  all("th", heading.parentNode).forEach(other => (other.ariaSort = null));
  heading.ariaSort = isDown ? "descending" : "ascending";
  const text = row => row.cells[heading.cellIndex].textContent.trim();
  const number = row => Number(text(row).replaceAll(",", ""));
  const {compare} = new Intl.Collator(undefined, {numeric: true});
  const order = (a, b) => (isNumber ? number(a) - number(b) : compare(text(a), text(b)));
  const emptyLast = (a, b) => !text(a) - !text(b);
  body.append(...[...body.rows].sort((a, b) => emptyLast(a, b) || order(a, b) * (isDown ? -1 : 1)));
}

function copy(button) {
  // Unlike navigator.clipboard, this also works where the pages are served over plain HTTP.
  getSelection().selectAllChildren(button.previousElementSibling);
  if (document.execCommand("copy")) button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

addEventListener("click", async ({target}) => {
  if (target.matches("[data-sort]")) sortBy(target.closest("th"));
  else if (target.matches("[data-copy]")) copy(target);
  else if (target.matches("[data-show]")) {
    const slot = byId(target.dataset.show);
    if (slot.hidden) {
      history.pushState(null, "", link({page: "now"}));
      await show();
    }
    slot.scrollIntoView();
  } else if (!target.matches("a")) target.closest("tr[data-series]")?.querySelector("a").click();
});
addEventListener("input", ({target}) => {
  if (target.type !== "search") return;
  const words = target.value.toLowerCase().split(" ");
  for (const row of all("tbody tr", target.closest(".searched"))) {
    const text = all("td:not(.number)", row).map(cell => cell.textContent.toLowerCase()).join(" ");
    row.hidden = !words.every(word => text.includes(word));
  }
});
addEventListener("change", ({target}) => {
  const {choice} = target.dataset;
  const ofOldTask = choice === "task" ? {run: "", lead: ""} : {};
  if (choice) location.hash = link({...ofOldTask, [choice]: target.value});
});
addEventListener("submit", event => {
  event.preventDefault();
  sessionStorage.setItem("token", event.target.querySelector("[type=password]").value.trim());
  show();
});
addEventListener("hashchange", show);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", ({matches}) => setPrinting(matches));
new ResizeObserver(fitCharts).observe(all("main")[0]);
if (!stored.length) setInterval(show, REFRESH_MILLISECONDS);
show();
