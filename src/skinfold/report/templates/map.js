const { places, paths, labels, pictures, similar, colourings } = JSON.parse(document.getElementById("space").textContent);
const [canvas, choice, key, picked] = ["dots", "colouring", "key", "picked"].map((id) => document.getElementById(id));
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#882255", "#999933", "#332288", "#999999"];
const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const colour = (code) => COLOURS[code] ?? `hsl(${(code * 137.5) % 360} 60% 55%)`;
const points = places.map((place) => place.map((each) => 30 + (each * (canvas.width - 60)) / 1000));
const radius = Math.max(3, Math.min(12, 300 / Math.sqrt(points.length)));
const [dots, pen] = [make("canvas", { width: canvas.width, height: canvas.height }), canvas.getContext("2d")];
let chosen = -1;

function paint() {
  const { levels, codes } = colourings[choice.selectedIndex];
  const [own, counts] = [dots.getContext("2d"), levels.map(() => 0)];
  for (const code of codes) counts[code] += 1;
  own.clearRect(0, 0, dots.width, dots.height);
  own.globalAlpha = 0.75;
  for (const [row, [x, y]] of points.entries()) {
    own.fillStyle = colour(codes[row]);
    own.beginPath();
    own.arc(x, y, radius, 0, 2 * Math.PI);
    own.fill();
  }
  key.replaceChildren(...levels.map((level, code) => {
    const item = make("li", { textContent: `${level} (${counts[code].toLocaleString("en")})` });
    item.prepend(make("i", { style: `background: ${colour(code)}` }));
    return item;
  }));
  show(chosen);
}

function show(row) {
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(dots, 0, 0);
  if ((chosen = row) < 0) return;
  pen.lineWidth = 5;
  pen.beginPath();
  pen.arc(...points[row], radius + 10, 0, 2 * Math.PI);
  pen.stroke();
  const [image, caption] = picked.children;
  const { name, levels, codes } = colourings[choice.selectedIndex];
  caption.textContent = `Labelled ${labels[row]}${name === "class" ? "" : `; ${name}: ${levels[codes[row]]}`}. ${paths[row]}`;
  image.onerror = () => {
    image.hidden = true;
    caption.append(" cannot be opened. In a large study the map shows the files themselves, so open this page where they are.");
  };
  Object.assign(image, { src: pictures[row], alt: "The chosen photograph", hidden: false });
}

function nearest([x, y], [across, down] = [0, 0]) {
  let [best, least] = [chosen, Infinity];
  for (const [row, point] of points.entries()) {
    const [dx, dy] = [point[0] - x, point[1] - y];
    const distance = Math.hypot(dx, dy);
    const isAhead = !(across || down) || dx * across + dy * down > 0.7 * distance;
    if (isAhead && distance < least) [best, least] = [row, distance];
  }
  return best;
}

canvas.onclick = ({ offsetX, offsetY }) => show(nearest([offsetX, offsetY].map((each) => (each * canvas.width) / canvas.clientWidth)));
canvas.onkeydown = (event) => {
  if (!STEPS[event.key]) return;
  event.preventDefault();
  show(chosen < 0 ? nearest([canvas.width / 2, canvas.height / 2]) : nearest(points[chosen], STEPS[event.key]));
};
choice.append(...colourings.map(({ name }) => new Option(name)));
choice.onchange = paint;
paint();

for (const list of document.querySelectorAll(".similar")) {
  list.append(...(similar[list.dataset.path] ?? []).map((row) => {
    const item = make("li", { textContent: labels[row], title: paths[row] });
    item.prepend(make("img", { src: pictures[row], alt: "", loading: "lazy" }));
    return item;
  }));
}
