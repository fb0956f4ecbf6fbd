// Sends an action to the server, and draws the patches that stream back.
const element = (id) => document.getElementById(id);
const address = (name) => new URL(`page/${name}`, location.origin + location.pathname.replace(/\/?$/, "/"));

const plotly = new Promise((resolve) => {
  const script = Object.assign(document.createElement("script"), { src: address("plotly.js"), onload: resolve });
  document.head.append(script);
});

async function* patches(tab, action, signal) {
  // Half an emoji is not valid JSON to the server.
  const wellFormed = (_, value) => (typeof value === "string" ? (value.toWellFormed?.() ?? value) : value);
  const response = await fetch(address(tab), { method: "POST", body: JSON.stringify(action, wellFormed), signal });
  if (!response.ok) return yield { notice: `The server refused the request (${response.status} ${response.statusText}).` };
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let begun = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (begun + chunk.value).split("\n");
    begun = lines.pop();
    for (const line of lines) if (!signal.aborted) yield JSON.parse(line);
  }
}

function fill(id, html, keepScroll) {
  const slot = element(id);
  if (!slot || slot.filled === html) return;
  const scrolled = slot.querySelector(".log")?.scrollTop;
  const focused = slot.contains(document.activeElement) && document.activeElement;
  slot.innerHTML = slot.filled = html;
  if (keepScroll && scrolled) slot.querySelector(".log").scrollTop = scrolled;
  if (!focused) return;
  // The keyboard stays on the same control, or else on one that is named the same.
  const buttons = [...slot.querySelectorAll("button:enabled")];
  const same = buttons.filter((button) => button.textContent === focused.textContent);
  (same.find((button) => button.dataset.index === focused.dataset.index) ?? same[0])?.focus({ preventScroll: true });
}

const resizing = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    if (target.clientWidth && target.clientWidth !== target.layout?.width) Plotly.relayout(target, { width: target.clientWidth });
  }
});

async function plot(id, figure, onPoint) {
  await plotly;
  await new Promise((resolve) => setTimeout(resolve)); // the words show first
  const slot = element(id);
  const content = JSON.stringify(figure);
  if (!slot?.clientWidth || slot.drawn === content) return;
  const isNew = !slot.drawn;
  slot.drawn = content;
  await Plotly.react(slot, figure.data, { ...figure.layout, width: slot.clientWidth }, settings.plot);
  if (!isNew) return;
  slot.on("plotly_click", ({ points }) => onPoint(id, points[0]));
  resizing.observe(slot);
}

function download({ name, text }) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(new Blob([text])), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function chooseFile(then) {
  const input = Object.assign(document.createElement("input"), { type: "file" });
  input.onchange = () => {
    const [file] = input.files;
    const about = { name: file.name, size: file.size };
    if (file.size > settings.maxFileBytes) return then(about); // the server says why not
    const reader = new FileReader();
    reader.onload = () => then({ ...about, base64: reader.result.split(",")[1] ?? "" });
    reader.readAsDataURL(file);
  };
  input.click();
}
