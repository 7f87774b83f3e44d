const $ = (selector, within = document) => within.querySelector(selector);
const make = (tag, text = "", className = "") => Object.assign(document.createElement(tag), { textContent: text, className });
const sentence = (text) => text && text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");
const percent = (share) => (share < 0.005 ? "<1%" : share >= 0.995 ? ">99%" : `${Math.round(100 * share)}%`);

const fullName = (name) => (Object.hasOwn(takes.names, name) ? takes.names[name] : name);
const spelt = (name) => (fullName(name) === name ? name : `${fullName(name)} (${name})`);

const AT_ONCE = 2;
const SHOWN = /^image\/(jpeg|png|webp|gif|avif|bmp)$/; // by every browser
const MOST_BARS = 7;
const PATIENCE = 120_000; // ms
const VERDICTS = { uncertain: "Uncertain", unlike: "No answer", unreadable: "Could not be read", failed: "Not answered yet" };

const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  sessionStorage.token = given;
  history.replaceState(null, "", location.pathname);
}
addEventListener("hashchange", () => location.hash.startsWith("#token=") && location.reload());

let limits = { bytes: Infinity };
let entries = [];
let cleared = [];
let pasted = 0;
let header = "";
let running = 0;
let takes = { unit: "image", kinds: [], inputs: [], names: {} };
let chosen = []; // the photographs of the case that is being filled in

async function ask(path, options) {
  const headers = sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
  const response = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(PATIENCE) }).catch(() => {
    throw new Error("The server did not answer. Check that skinfold serve is still running.");
  });
  const body = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  if (!response.ok) throw new Error(body.detail);
  return body;
}

async function predict({ files, fields }, heatMaps) {
  const size = files.reduce((total, file) => total + file.size, 0);
  if (size > limits.bytes) throw new Error(`The ${files.length > 1 ? "case" : "file"} is over the limit of ${limits.bytes / 2 ** 20} MiB.`);
  const body = new FormData();
  for (const file of files) body.append("files", file, file.name);
  for (const [name, value] of fields) body.append(name, value);
  await Promise.all(files.map((file) => file.slice(0, 1).arrayBuffer())).catch(() => {
    throw new Error("This is a folder, or a file that has gone. Open the folder and choose its photographs.");
  });
  const answer = await ask(`predict?heat_maps=${heatMaps}&previews=${!heatMaps && !SHOWN.test(files[0].type)}`, { method: "POST", body });
  if (answer.model !== (takes.id ??= answer.model)) {
    throw new Error("The server now has another model. Download these results, and then reload the page.");
  }
  return answer;
}

function choice(label, values, blank) {
  const select = make("select");
  select.append(new Option(blank, ""), ...values.map((value) => new Option(value, value)));
  select.ariaLabel = label;
  return select;
}

async function add(given) {
  const files = [...given];
  await described;
  if ($("#case").hidden) return queue(files.map((file) => ({ files: [file], fields: [] })));
  for (const file of files) {
    const [item, remove] = [make("li"), Object.assign(make("button", "Remove"), { type: "button" })];
    const photograph = { file, item, url: URL.createObjectURL(file) };
    item.append(Object.assign(make("img"), { src: photograph.url, alt: "" }), make("span", file.name, "muted"));
    if (takes.kinds.length) {
      photograph.kind = Object.assign(choice(`The kind of ${file.name}`, takes.kinds, "Which kind?"), { required: true });
      item.append(photograph.kind);
    }
    remove.onclick = () => forget([photograph]);
    item.append(remove);
    chosen.push(photograph);
    $("#chosen").append(item);
  }
  $("#missing").textContent = "";
}

function forget(photographs) {
  for (const { item, url } of photographs) {
    item.remove();
    URL.revokeObjectURL(url);
  }
  chosen = chosen.filter((each) => !photographs.includes(each));
}

$("#case").onsubmit = (event) => {
  event.preventDefault();
  if (!chosen.length) return void ($("#missing").textContent = "Add a photograph first.");
  const columns = [...$("#inputs").querySelectorAll("[name]")].map(({ name, value }) => [name, value]);
  const cases = takes.unit === "image" ? chosen.map((each) => [each]) : [chosen];
  const kinds = (own) => own.filter(({ kind }) => kind).map(({ kind }) => ["kinds", kind.value]);
  queue(cases.map((own) => ({ files: own.map(({ file }) => file), fields: [...kinds(own), ...columns] })));
  forget(chosen);
  for (const field of $("#inputs").querySelectorAll("[name]")) field.value = ""; // or the next patient would inherit them
  $("#results").firstElementChild.scrollIntoView({ block: "nearest" });
};

function queue(cases) {
  const added = cases.map(({ files, fields }) => {
    const card = $("#result").content.firstElementChild.cloneNode(true);
    const entry = { files, fields, card, url: URL.createObjectURL(files[0]), state: "waiting" };
    const columns = fields.filter(([name, value]) => name !== "kinds" && value).map(([name, value]) => `${name}: ${value}`);
    $(".name", card).textContent = [files.map(({ name }) => name).join(", "), ...columns].join("; ");
    $("img", card).onerror = (event) => (event.target.hidden = true); // until the server's preview comes
    $("img", card).src = entry.url;
    $(".heat", card).onclick = () => toggleHeatMap(entry);
    return entry;
  });
  entries.unshift(...added); // as on the screen
  $("#results").prepend(...added.map((entry) => entry.card));
  work();
}

function work() {
  const those = (wanted) => entries.filter(({ state }) => state === wanted);
  for (const entry of those("waiting").slice(0, AT_ONCE - running)) classify(entry);
  const [done, failed] = [those("done"), those("failed")];
  const last = entries.length === 1 && done.length ? ` ${$(".verdict", done[0].card).textContent}.` : "";
  const lost = failed.length ? ` ${failed.length} failed, and cannot be in the download until tried again.` : "";
  $("#status").textContent = entries.length ? `${done.length} of ${entries.length} done.${last}${lost}` : "";
  $("#download").hidden = !done.length;
  $("#download").textContent = done.length < entries.length ? `Download the ${done.length} done so far` : "Download the results";
  $("#retry").hidden = !failed.length;
  $("#clear").hidden = !entries.length;
  $("#undo").hidden = !cleared.length;
}

function retry() {
  for (const entry of entries.filter(({ state }) => state === "failed")) entry.state = "waiting";
  work();
}

async function classify(entry) {
  entry.state = "running";
  running += 1;
  try {
    const { results, csv, previews } = await predict(entry, false);
    if (previews?.[0]) Object.assign($("img", entry.card), { src: (entry.preview = previews[0]), hidden: false });
    [header, entry.line] = csv;
    show(entry, results[0]);
    entry.state = "done";
  } catch (error) {
    show(entry, { status: "failed", reason: error.message });
    entry.state = "failed";
  }
  running -= 1;
  work();
}

function show(entry, result) {
  const { card } = entry;
  entry.predicted = result.predicted;
  card.dataset.status = result.status;
  card.dataset.refer = result.refer ?? "";
  $(".verdict", card).textContent = VERDICTS[result.status] ?? spelt(result.predicted);
  $(".reason", card).textContent = sentence(result.reason);
  $(".note", card).textContent = result.note ? `Left out or missing: ${result.note}.` : "";
  if (result.status !== "ok" && result.status !== "uncertain") {
    if (result.refer) $(".referral", card).textContent = "Refer: the model cannot judge this image.";
    return;
  }

  const ranked = Object.entries(result.probabilities).sort((a, b) => b[1] - a[1]);
  const others = result.possible.filter((name) => name !== result.predicted).map(spelt);
  if (result.status === "uncertain") {
    const doubt = others.length ? `it cannot rule out ${others.join(" or ")}` : "this is not a typical case of it";
    $(".reason", card).textContent = `Its answer would be ${spelt(result.predicted)}, but ${doubt}.`;
  }
  for (const [name, share] of ranked.slice(0, MOST_BARS)) {
    const bar = make("div", "", "bar");
    bar.append(make("span", spelt(name)), make("b", percent(share)), make("i"));
    bar.style.setProperty("--share", `${100 * share}%`);
    $(".bars", card).append(bar);
  }
  if (result.status === "ok" && ranked[0][0] !== result.predicted) {
    $(".reason", card).textContent = "Not the most probable class: the model's threshold is set so as to miss fewer of these.";
  }
  if (result.risk !== null) {
    const risk = `the risk of ${result.refer_for.map(fullName).join(" or ")} is ${percent(result.risk)}`;
    $(".referral", card).textContent = result.refer
      ? `Refer: ${risk}, at or above the threshold.`
      : `Below the threshold for referral: ${risk}.`;
  }
  $(".heat", card).hidden = false;
}

async function toggleHeatMap(entry) {
  const [button, image, legend] = [".heat", "img", ".legend"].map((selector) => $(selector, entry.card));
  if (entry.isDrawing) return;
  entry.isDrawing = true;
  try {
    legend.textContent = "Drawing the heat map…";
    entry.heatMap ??= (await predict(entry, true)).results[0].heat_map;
    entry.isHot = !entry.isHot;
    Object.assign(image, { src: entry.isHot ? entry.heatMap : (entry.preview ?? entry.url), hidden: false });
    image.scrollIntoView({ block: "nearest" });
    button.textContent = entry.isHot ? "Hide the heat map" : "Show the heat map";
    legend.textContent = entry.isHot ? `Blurring the blue areas most lowers the score for “${entry.predicted}”.` : "";
  } catch (error) {
    legend.textContent = error.message;
  }
  entry.isDrawing = false;
}

$("#download").onclick = () => {
  const csv = new Blob([header, ...entries.map((entry) => entry.line ?? "")], { type: "text/csv" });
  Object.assign(make("a"), { href: URL.createObjectURL(csv), download: "predictions.csv" }).click();
  for (const entry of entries) entry.isDownloaded = entry.state === "done";
};
$("#clear").onclick = () => {
  for (const entry of cleared) URL.revokeObjectURL(entry.url);
  cleared = entries.splice(0);
  $("#results").replaceChildren();
  $("#choose").focus();
  work();
};
$("#undo").onclick = () => {
  $("#results").append(...cleared.map(({ card }) => card));
  entries.push(...cleared.splice(0));
  work();
};
$("#retry").onclick = retry;
addEventListener("online", retry);
addEventListener("beforeunload", (event) => entries.some((entry) => !entry.isDownloaded) && event.preventDefault());
for (const [button, input] of [["#choose", "#files"], ["#photograph", "#camera"]]) {
  $(button).onclick = () => $(input).click();
  $(input).onchange = ({ target }) => {
    add(target.files);
    target.value = "";
  };
}
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    $("#drop").classList.toggle("over", type === "dragover");
    if (type === "drop") add(event.dataTransfer.files);
  });
}
document.addEventListener("paste", ({ clipboardData }) => {
  const named = (file) => new File([file], file.name.replace(/^image(?=\.)/, () => `pasted-${++pasted}`), { type: file.type });
  add([...clipboardData.files].map(named));
});

function showForm() {
  for (const { name, levels } of takes.inputs) {
    const label = make("label", name);
    const number = Object.assign(make("input"), { type: "number", step: "any" });
    label.append(Object.assign(levels.length ? choice(name, levels, "Not recorded") : number, { name }));
    $("#inputs").append(label);
  }
  if (takes.unit !== "image") $("#choose").textContent = `Choose the photographs of one ${takes.unit}`;
  $("#case").hidden = takes.unit === "image" && !takes.inputs.length;
}

const { promise: described, resolve } = Promise.withResolvers();
try {
  const model = await ask("model");
  takes = model;
  showForm();
  limits = model.limits;
  $("#title").textContent = model.card.title;
  $("#expects").textContent = model.card.sections["The pictures that it expects"]?.join(" ") ?? "";
  document.title = `${model.card.title} · skinfold`;
  $("#cautions").append(...model.card.cautions.map((text) => make("p", text, "caution")));
  if (model.referral.sentences.length) $("#cautions").append(make("p", model.referral.sentences.join(" "), "scope"));
  for (const [heading, sentences] of Object.entries(model.card.sections)) {
    const list = make("ul");
    list.append(...sentences.map((text) => make("li", text)));
    $("#card").append(make("h3", heading), list);
  }
} catch (error) {
  $("#cautions").append(make("p", error.message, "caution"));
}
resolve();
