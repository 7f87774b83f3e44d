"use strict";
const byId = (id) => document.getElementById(id);
const { study, images, links, thumbnails } = JSON.parse(byId("data").textContent);
const CLUSTERS_AT_ONCE = 24, LINKS_AT_FIRST = 3, LINKS_AT_ONCE = 60;
const KINDS = {
  identical: "Identical pixels",
  copy: "Copy of the whole frame",
  related: "Crop, edit or second view",
  manual: "From your review",
};
const FILTERS = {
  "All links": () => true,
  "Label conflicts": (link) => link.conflict,
  "Links that built a large group": (link) => link.joined,
  "Across sources": (link) => images[link.a].source !== images[link.b].source,
  ...Object.fromEntries(Object.entries(KINDS).map(([kind, title]) => [title, (link) => link.kind === kind])),
  "Decided": (link) => link.decision,
};

// Decisions not yet obeyed are kept in the browser, by content key, so that a closed tab loses nothing.
const storageKey = `skinfold:${study}:${links.filter((link) => link.decision).map((link) => link.decision[0]).join("")}`;
const linkKey = (link) => `${images[link.a].key}:${images[link.b].key}`;
let remembered = {};
try { remembered = JSON.parse(localStorage.getItem(storageKey)) ?? {}; } catch { /* storage is switched off */ }
for (const link of links) {
  link.saved = link.decision;
  link.decision = remembered[linkKey(link)] ?? link.decision;
}

function element(tag, attributes, ...children) {
  const isSvg = ["svg", "image", "polygon"].includes(tag);
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function picture(image, region) {
  const { width, height } = image, name = image.path.split(/[\\/]/).pop();
  const href = `data:image/jpeg;base64,${thumbnails[image.key]}`;
  const role = { copy: "copy", augmented: "augmented", conflict: "left out" }[image.role];
  return element("figure", { title: image.path },
    element("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name },
      element("image", { href, width, height, preserveAspectRatio: "none" }),
      region && element("polygon", { points: region, transform: `scale(${width} ${height})` })),
    element("figcaption", {}, element("b", {}, name), [image.given_label, image.source, role].filter(Boolean).join(" · ")));
}

function card(link) {
  const buttons = link.kind === "identical" ? [] : ["accept", "reject"].map((value) =>
    element("button", { type: "button", value }, value === "accept" ? "Accept" : "Reject"));
  const flags = [link.conflict && "Labels conflict", link.joined && `Joins ${count(link.joined, "image")} to a large group`];
  const made = element("article", { class: "link" },
    flags.some(Boolean) && element("p", { class: "flag" }, flags.filter(Boolean).join(" · ")),
    element("div", { class: "pair" }, picture(images[link.a], link.region_a), picture(images[link.b], link.region_b)),
    element("div", { class: "verdict" }, element("span", {}, `${KINDS[link.kind]} · ${link.score.toFixed(2)}`), ...buttons));
  const show = () => {
    made.dataset.decision = link.decision;
    for (const button of buttons) button.setAttribute("aria-pressed", button.value === link.decision);
  };
  for (const button of buttons) {
    button.onclick = () => {
      link.decision = remembered[linkKey(link)] = link.decision === button.value ? link.saved : button.value;
      try { localStorage.setItem(storageKey, JSON.stringify(remembered)); } catch { /* storage is switched off */ }
      show();
      showStatus();
    };
  }
  show();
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
  more.onclick = () => add(LINKS_AT_ONCE);
  add(LINKS_AT_FIRST);
  const title = `${images[own[0].a].group} · ${count(members.size, "image")} · ${count(own.length, "link")}`;
  return element("section", { class: "cluster" }, element("h2", {}, title), list, more);
}

let waiting = [], matching = 0;

function showMore() {
  byId("clusters").append(...waiting.splice(0, CLUSTERS_AT_ONCE).map(cluster));
  byId("more").hidden = !waiting.length;
}

function showStatus() {
  const decided = links.filter((link) => link.decision).length;
  byId("status").textContent = `${count(matching, "link")} shown · ${decided} decided`;
}

// Links arrive in order of urgency, so each cluster takes the place of its most urgent link.
function refresh() {
  const text = byId("search").value.trim().toLowerCase(), clusters = new Map();
  const mentions = (image) => `${image.path} ${image.group}`.toLowerCase().includes(text);
  const chosen = links.filter(FILTERS[byId("filter").value])
    .filter((link) => !text || mentions(images[link.a]) || mentions(images[link.b]));
  for (const link of chosen) (clusters.get(link.cluster) ?? clusters.set(link.cluster, []).get(link.cluster)).push(link);
  [waiting, matching] = [[...clusters.values()], chosen.length];
  byId("clusters").replaceChildren(...(matching ? [] : [links.length ? "No link matches." : "The audit made no links."]));
  showMore();
  showStatus();
}

function save() {
  const cell = (text) => `"${text.replaceAll('"', '""')}"`;
  const rows = links.filter((link) => link.decision).map(({ a, b, decision }) =>
    [images[a].path, images[b].path, decision, images[a].key, images[b].key].map(cell).join(","));
  const csv = ["path_a,path_b,decision,key_a,key_b", ...rows, ""].join("\n");
  element("a", { href: URL.createObjectURL(new Blob([csv], { type: "text/csv" })), download: "review.csv" }).click();
}

for (const [title, test] of Object.entries(FILTERS)) {
  if (["All links", "Decided"].includes(title) || links.some(test)) byId("filter").append(element("option", {}, title));
}
byId("filter").onchange = byId("search").oninput = refresh;
byId("more").onclick = showMore;
byId("save").onclick = save;
new IntersectionObserver(([seen]) => seen.isIntersecting && showMore(), { rootMargin: "600px" }).observe(byId("more"));
refresh();
