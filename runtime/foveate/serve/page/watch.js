// Pictures are asked for one by one, and only for cameras that are on the screen. The server draws none unasked.

import { $, ask, complain, element, sleep } from "./common.js";
import { edit } from "./places.js";

const FETCHERS = 2;
const PAUSE = 100; // ms between one camera's pictures
const cards = new Map();
const onScreen = new IntersectionObserver((changes) => changes.forEach((it) => (it.target.seen = it.isIntersecting)));

const address = (name, query) => `picture?${new URLSearchParams({ camera: name, ...query })}`;
const byClass = (counts) => Object.entries(counts).filter(([, count]) => count).map(([name, count]) => `${count} ${name}`).join(", ");

function newCard(name) {
  const card = $("camera").content.firstElementChild.cloneNode(true);
  card.querySelector("h2").textContent = name;
  card.querySelector("button").onclick = () => edit(name, card.querySelector("canvas"));
  card.querySelector("button").disabled = true; // until there is a picture to draw on
  $("cameras").append(card);
  onScreen.observe(card);
  return Object.assign(card, { name, due: 0, frame: "" });
}

function showCamera(card, { state, error, fps, delay, processed, dropped, reconnects, occupancy, totals }) {
  card.dataset.state = state;
  card.querySelector(".screen p").textContent = state === "online" ? "" : error || state;
  const figures = [state, fps && `${fps.toFixed(1)} fps`, fps && delay !== null && `${(1000 * delay).toFixed(0)} ms behind`];
  figures.push(`${processed} frames`, dropped && `${dropped} dropped`, reconnects && `${reconnects} reconnects`);
  card.querySelector(".figures").textContent = figures.filter(Boolean).join(" · ");
  const [inside, counts] = [occupancy, totals.counts].map((it) => new Map(Object.entries(it)));
  const rows = [...new Set([...inside.keys(), ...counts.keys()])].map((place) => {
    const ways = Object.entries(counts.get(place) ?? {}).map(([way, it]) => `${way === "enter" ? "entered" : way} ${byClass(it) || 0}`);
    if (inside.has(place)) ways.unshift(`now ${byClass(inside.get(place)) || "empty"}`);
    return element("li", "", element("b", "", place), ` ${ways.join(" · ")}`);
  });
  card.querySelector(".counts").replaceChildren(...rows);
}

function eventText(it) {
  const who = `${it.class} #${it.track_id}`;
  if (it.event === "cross") return `${who} crossed ${it.line}, ${it.direction}`;
  if (it.event === "enter") return `${who} entered ${it.zone}`;
  if (it.event === "leave") return `${who} left ${it.zone} after ${it.dwell.toFixed(1)} s`;
  if (it.event === "closed") return `The totals of ${it.place} were closed`;
  return it.event === "reset" ? "Totals were reset" : `Went ${it.event}`;
}

function show({ cameras, outputs, model, device, events }) {
  const states = new Map(Object.entries(cameras));
  for (const [name, card] of cards) if (!states.has(name) && cards.delete(name)) card.remove();
  for (const [name, camera] of states) {
    if (!cards.has(name)) cards.set(name, newCard(name));
    showCamera(cards.get(name), camera);
  }
  const online = [...states.values()].filter((it) => it.state === "online").length;
  $("summary").textContent = `${online} of ${states.size} online · model ${model} on ${device}`;
  const rows = events.map((it) => {
    const when = new Date(1000 * it.seen).toLocaleTimeString();
    return element("li", "", eventText(it), it.uncertain ? " (the time is uncertain)" : "", element("p", "faint", `${it.camera} · ${when}`));
  });
  $("events").replaceChildren(...rows);
  $("no-events").hidden = events.some((it) => it.class);
  complain(Object.entries(outputs).filter(([, it]) => it.error).map(([name, it]) => `${name}: ${it.error}`).join(" "));
}

async function fetchPicture(card) {
  const canvas = card.querySelector("canvas");
  const width = Math.min(Math.ceil((canvas.clientWidth * devicePixelRatio) / 320) * 320, 1920);
  const response = await ask(address(card.name, { width: Math.max(width, 640), after: card.frame }));
  if (response.status === 204) return; // nothing new
  const bitmap = await createImageBitmap(await response.blob());
  [canvas.width, canvas.height, card.frame] = [bitmap.width, bitmap.height, response.headers.get("X-Frame")];
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  bitmap.close();
  card.querySelector("button").disabled = false;
}

async function keepFetching() {
  for (;;) {
    const wanted = document.hidden || $("editor").open ? [] : [...cards.values()].filter((card) => card.seen);
    const [card] = wanted.filter((it) => it.due <= performance.now()).sort((a, b) => a.due - b.due);
    if (card) {
      card.due = Infinity;
      const pause = await fetchPicture(card).then(() => PAUSE, () => 2000); // the status says what is wrong
      card.due = performance.now() + pause;
    } else {
      await sleep(30);
    }
  }
}

for (let count = 0; count < FETCHERS; count++) keepFetching();
for (;;) {
  try {
    if (!document.hidden) show(await (await ask("status")).json());
  } catch (error) {
    complain(error.message);
    cards.forEach((card) => (card.dataset.state = "unknown"));
  }
  await sleep(1000);
}
