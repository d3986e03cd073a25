// A picture is sent once, at the slider's lowest confidence. Moving the slider only draws it again.

import { $, ask, complain, element, sleep } from "./common.js";

const LONGEST_SIDE = 2000;
const FRAME_KEYS = ["source", "frame", "time", "width", "height"]; // which every answer has
let models = [];
let file = null;
let shown = null; // the picture, and what was found in it
let latest = 0; // an answer to an earlier request is dropped

const colour = (id, opacity = 1) => `hsl(${(191 + id * 137.5) % 360} 90% 60% / ${opacity})`;
const chosen = () => models[$("model").selectedIndex];

// COCO's run lengths go down each column. Each is 5 bits to a letter, and counts from the run two before it.
function maskPath({ size: [height], counts }) {
  const path = new Path2D();
  const runs = [];
  for (let at = 0, pixel = 0; at < counts.length; pixel += runs.at(-1)) {
    let run = 0;
    for (let scale = 1, more = true; more; scale *= 32) {
      const letter = counts.charCodeAt(at++) - 48;
      more = letter & 32;
      run += ((letter & 31) - (!more && letter & 16 ? 32 : 0)) * scale;
    }
    runs.push(run + (runs.length > 2 ? runs.at(-2) : 0));
    for (let from = pixel, end = pixel + runs.at(-1); runs.length % 2 === 0 && from < end; ) {
      const length = Math.min(end - from, height - (from % height));
      path.rect(Math.floor(from / height), from % height, 1, length);
      from += length;
    }
  }
  return path;
}

function draw(detections) {
  const { record, bitmap } = shown;
  const canvas = $("picture");
  const gain = Math.min(LONGEST_SIDE / Math.max(record.width, record.height), 2);
  [canvas.width, canvas.height] = [record.width * gain, record.height * gain];
  const pen = canvas.getContext("2d");
  pen.scale(gain, gain);
  if (bitmap) pen.drawImage(bitmap, 0, 0, record.width, record.height);
  const unit = record.width / canvas.clientWidth; // one pixel of the screen
  const worstFirst = [...detections].reverse();
  for (const found of worstFirst.filter((it) => it.mask)) {
    pen.fillStyle = colour(found.class_id, 0.45);
    pen.fill((found.path ??= maskPath(found.mask)));
  }
  Object.assign(pen, { lineWidth: 2 * unit, font: `600 ${12 * unit}px system-ui`, textBaseline: "middle" });
  for (const { box: [x1, y1, x2, y2], class_id, score, class: name } of worstFirst) {
    pen.strokeStyle = pen.fillStyle = colour(class_id);
    pen.strokeRect(x1, y1, x2 - x1, y2 - y1);
    const caption = `${name} ${score.toFixed(2)}`;
    const width = pen.measureText(caption).width + 8 * unit;
    const [left, top] = [Math.min(x1 - unit, record.width - width), Math.max(y1 - 17 * unit, 0)];
    pen.fillRect(left, top, width, 17 * unit);
    pen.fillStyle = "#111";
    pen.fillText(caption, left + 4 * unit, top + 9 * unit);
  }
}

// Of an answer that has neither objects nor classes, the page can only name the keys.
function summary(record, kept) {
  if (record.detections) return `${kept.length} object${kept.length === 1 ? "" : "s"}`;
  if (record.top) return record.top[0].class;
  return Object.keys(record).filter((key) => !FRAME_KEYS.includes(key)).join(", ");
}

function show() {
  $("conf-shown").value = Number($("conf").value).toFixed(2);
  if (!shown) return;
  const { top, detections } = shown.record;
  const kept = (detections ?? []).filter((it) => it.score > $("conf").value);
  draw(kept);
  $("summary").textContent = summary(shown.record, kept);
  const rows = (top ?? kept).map((it) => {
    const swatch = element("span", "swatch");
    swatch.style.background = colour(it.class_id);
    return element("li", "row", element("span", "", swatch, it.class), element("span", "faint", it.score.toFixed(2)));
  });
  $("found").replaceChildren(...rows);
}

async function predict(picked = file) {
  if (!(file = picked) || !chosen()) return;
  const mine = ++latest;
  const began = performance.now();
  const { name, finds_objects } = chosen();
  const query = finds_objects ? `?conf=${$("conf").min}` : "";
  const address = `predict/${encodeURIComponent(name)}${query}`;
  $("drop").classList.add("busy");
  try {
    const record = await (await ask(address, { method: "POST", body: file })).json();
    const took = performance.now() - began;
    const bitmap = await createImageBitmap(file).catch(() => null); // few browsers show TIFF
    if (mine !== latest) return;
    shown = { record, bitmap };
    $("took").textContent = `${record.width}×${record.height}, ${took.toFixed(0)} ms`;
    complain("");
  } catch (error) {
    if (mine !== latest) return;
    shown = file = null; // or another picture's results, or another model's, would pass for this one's
    $("found").replaceChildren();
    $("summary").textContent = $("took").textContent = "";
    complain(error.message);
  }
  $("drop").classList.remove("busy");
  $("drop").classList.toggle("empty", !shown);
  [$("invitation").hidden, $("picture").hidden] = [Boolean(shown), !shown];
  show();
}

function choose() {
  const { task, device, conf, finds_objects } = chosen();
  $("device").textContent = `${task} on ${device}`;
  $("threshold").hidden = !finds_objects;
  $("conf").value = conf;
  show();
  predict();
}

$("conf").oninput = onresize = show;
$("model").onchange = choose;
$("file").onchange = () => predict($("file").files[0]);
document.onpaste = (event) => predict(event.clipboardData.files[0]);
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  $("drop").classList.toggle("over", event.type === "dragover");
  if (event.type === "drop") predict(event.dataTransfer.files[0]);
};

while (!models.length) {
  try {
    models = await (await ask("models")).json();
    complain("");
  } catch (error) {
    complain(error.message);
  }
  if (!models.length) await sleep(1000);
}
$("model").append(...models.map(({ name }) => new Option(name)));
choose();
