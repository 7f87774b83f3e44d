"use strict";
const byId = (id) => document.getElementById(id);
const { study, images, links, labels, classes, thumbnails } = JSON.parse(byId("data").textContent);
const CLUSTERS_AT_ONCE = 24, LINKS_AT_FIRST = 3, LINKS_AT_ONCE = 60;
const KINDS = {
  identical: "Identical pixels",
  copy: "Copy of the whole frame",
  related: "Crop, edit or second view",
  manual: "From your review",
};
const FILTERS = {
  "All links": () => true,
  "Links that can change a group": (link) => link.kind !== "identical" && (link.splits || link.applied === "reject"),
  "Label conflicts": (link) => link.conflict,
  "Links that built a large group": (link) => link.joined,
  "Across sources": (link) => images[link.a].source !== images[link.b].source,
  ...Object.fromEntries(Object.entries(KINDS).map(([kind, title]) => [title, (link) => link.kind === kind])),
  "Decided": (link) => link.decision || link.applied,
};

// The browser keeps each decision under its own key until the study applies it, so that no tab or rerun loses one.
const subjects = [...links, ...labels];
const sides = (subject) => (subject.key ? [subject, { path: "", key: "" }] : [images[subject.a], images[subject.b]]);
const storageKey = (subject) => `skinfold:${study}:${sides(subject).map(({ key }) => key).join(":")}`;
const redraws = new Map();

function recall(subject) {
  try { subject.own = JSON.parse(localStorage.getItem(storageKey(subject))) ?? subject.own; } catch { /* storage is switched off */ }
  const own = subject.own?.at > subject.decided_at ? subject.own : null;
  subject.decision = own?.decision ?? subject.applied;
  subject.at = own?.at ?? subject.decided_at;
  subject.state = !own ? (subject.applied && "applied") : own.isSaved ? "saved, not yet applied" : "unsaved";
  redraws.get(subject)?.();
}

function remember(subject, own) {
  subject.own = own;
  try { localStorage.setItem(storageKey(subject), JSON.stringify(own)); } catch { /* storage is switched off */ }
  recall(subject);
}

function decide(chosen, decision) {
  for (const subject of chosen) {
    const at = new Date(Math.max(Date.now(), Date.parse(subject.at) + 1 || 0)).toISOString();
    remember(subject, { decision, at, isSaved: false });
  }
  showStatus();
}

for (const subject of subjects) {
  subject.applied = subject.decision;
  recall(subject);
}
addEventListener("storage", () => {
  subjects.forEach(recall);
  showStatus();
});

function element(tag, attributes, ...children) {
  const isSvg = ["svg", "image", "polygon"].includes(tag);
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function picture(row, region) {
  const image = images[row], { width, height } = image, name = image.path.split(/[\\/]/).pop();
  const href = `data:image/jpeg;base64,${thumbnails[image.key]}`;
  const role = { copy: "copy", augmented: "augmented", conflict: "left out" }[image.role];
  const own = linksOf.get(row).filter((link) => link.kind !== "identical");
  const out = own.length > 1 && element("button", { type: "button", class: "out" }, `Unlink this image (${own.length} links)`);
  if (out) out.onclick = () => decide(own, "reject");
  return element("figure", { title: image.path },
    element("button", { type: "button", class: "enlarge", "data-address": image.address, "aria-label": `Enlarge ${name}` },
      element("svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true },
        element("image", { href, width, height, preserveAspectRatio: "none" }),
        region && element("polygon", { points: region, transform: `scale(${width} ${height})` }))),
    element("figcaption", {}, element("b", {}, name), [image.given_label, image.source, role].filter(Boolean).join(" · "), out));
}

const linksOf = new Map(images.map((_, row) => [row, []]));
for (const link of links) for (const row of [link.a, link.b]) linksOf.get(row).push(link);

function card(link) {
  const buttons = link.kind === "identical" ? [] : ["accept", "reject"].map((value) =>
    element("button", { type: "button", value }, value === "accept" ? "Accept" : "Reject"));
  const flags = [
    link.conflict && "Labels conflict",
    link.joined && `Joins ${count(link.joined, "image")} to a large group`,
    buttons.length && link.splits && `Without it, ${count(link.splits, "image")} would leave the group`,
  ].filter(Boolean);
  const state = element("em", {});
  const made = element("article", { class: "link", tabindex: -1 },
    flags.length && element("p", { class: "flag" }, flags.join(" · ")),
    element("div", { class: "pair" }, picture(link.a, link.region_a), picture(link.b, link.region_b)),
    element("div", { class: "verdict" }, element("span", {}, `${KINDS[link.kind]} · ${link.score.toFixed(2)} `, state), ...buttons));
  made.link = link;
  link.card = made;
  redraws.set(link, () => {
    made.dataset.decision = link.decision;
    state.textContent = link.state && (link.decision ? link.state : `undone; ${link.state}`);
    for (const button of buttons) button.setAttribute("aria-pressed", button.value === link.decision);
  });
  for (const button of buttons) button.onclick = () => decide([link], link.decision === button.value ? "" : button.value);
  redraws.get(link)();
  return made;
}

function cluster(own) {
  const members = new Set(own.flatMap((link) => [link.a, link.b]));
  const list = element("div", { class: "links" }), more = element("button", { type: "button" });
  const add = (number) => {
    list.append(...own.slice(list.children.length, list.children.length + number).map(card));
    const left = own.length - list.children.length;
    more.hidden = !left;
    more.textContent = `Show ${count(Math.min(left, LINKS_AT_ONCE), "more link")}`;
  };
  more.onclick = () => {
    const first = own[list.children.length];
    add(LINKS_AT_ONCE);
    first.card.focus();
    showStatus();
  };
  for (const link of own) link.reveal = () => add(Math.max(0, own.indexOf(link) + 1 - list.children.length));
  add(LINKS_AT_FIRST);
  const title = `${images[own[0].a].group} · ${count(members.size, "image")} · ${count(own.length, "link")}`;
  return element("section", { class: "cluster" }, element("h2", {}, title), list, more);
}

let waiting = [], order = [];

function showMore() {
  byId("clusters").append(...waiting.splice(0, CLUSTERS_AT_ONCE).map(cluster));
  byId("more").hidden = !waiting.length;
  showStatus();
}

function showStatus() {
  const shown = byId("clusters").querySelectorAll(".link").length.toLocaleString("en");
  const [decided, unsaved] = [(link) => link.decision, (link) => link.state === "unsaved"].map((test) => subjects.filter(test).length);
  byId("status").textContent = `${shown} of ${count(order.length, "link")} shown · ${decided} decided · ${unsaved} unsaved`;
}

function goTo(link) {
  while (link && !link.reveal) showMore();
  link?.reveal();
  link?.card.focus();
  link?.card.scrollIntoView({ block: "center" });
  showStatus();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
  const here = event.target.closest(".link")?.link, key = event.key.toLowerCase(), place = order.indexOf(here);
  const decision = { a: "accept", r: "reject", u: "" }[key];
  if (here && here.kind !== "identical" && decision !== undefined) decide([here], decision);
  if (key === "n" || (here && decision)) {
    const isOpen = (link) => !link.decision && link.kind !== "identical";
    goTo(order.slice(place + 1).find(isOpen) ?? order.find(isOpen));
  } else if (here && key === "p") goTo(order[place - 1]);
});

// Links arrive in order of urgency, so each cluster takes the place of its most urgent link.
function refresh() {
  const text = byId("search").value.trim().toLowerCase(), clusters = new Map();
  const mentions = (image) => `${image.path} ${image.group}`.toLowerCase().includes(text);
  const chosen = links.filter(FILTERS[byId("filter").value])
    .filter((link) => !text || mentions(images[link.a]) || mentions(images[link.b]));
  for (const link of chosen) (clusters.get(link.cluster) ?? clusters.set(link.cluster, []).get(link.cluster)).push(link);
  for (const link of links) link.reveal = null;
  waiting = [...clusters.values()];
  order = waiting.flat();
  byId("clusters").replaceChildren(...(order.length ? [] : [links.length ? "No link matches." : "The audit made no links."]));
  showMore();
}

function save() {
  const cell = (text) => `"${text.replace(/^(?='*[=+\-@])(?![-+]?[\d.,]*$)/, "'").replaceAll('"', '""')}"`;
  subjects.forEach(recall); // another tab may have decided more
  const decided = subjects.filter(({ at }) => at);
  const rows = decided.map((subject) => {
    const [[a, b], [, decision, label]] = [sides(subject), subject.decision.match(/^([^:]*):?(.*)$/s)];
    return [a.path, b.path, decision || "undo", a.key, b.key, subject.at, label].map(cell).join(",");
  });
  const csv = ["path_a,path_b,decision,key_a,key_b,decided_at,label", ...rows, ""].join("\n");
  for (const link of decided.filter(({ state }) => state === "unsaved")) remember(link, { ...link.own, isSaved: true });
  showStatus();
  element("a", { href: URL.createObjectURL(new Blob([csv], { type: "text/csv" })), download: "review.csv" }).click();
}

for (const [title, test] of Object.entries(FILTERS)) {
  if (["All links", "Decided"].includes(title) || links.some(test)) byId("filter").append(element("option", {}, title));
}
byId("filter").onchange = byId("search").oninput = refresh;
byId("more").onclick = () => goTo(waiting[0][0]);
for (const button of document.querySelectorAll("#save, .save")) button.onclick = save;
for (const label of labels) {
  const fields = [...document.querySelectorAll(".revise")].filter(({ dataset }) => dataset.path === label.path).map((place) => {
    const [choice, state] = [element("select", {}), element("em", {})];
    choice.append(new Option("is as the data have it", ""), new Option("is in doubt: leave it out", "exclude"));
    choice.append(...classes.map((name) => new Option(`should be ${name}`, `relabel:${name}`)));
    choice.onchange = () => decide([label], choice.value);
    place.append(choice, state);
    return [choice, state];
  });
  redraws.set(label, () => fields.forEach(([choice, state]) => ([choice.value, state.textContent] = [label.decision, label.state])));
  redraws.get(label)();
}
new IntersectionObserver(([seen]) => seen.isIntersecting && showMore(), { rootMargin: "600px" }).observe(byId("more"));
refresh();
