// Holds each tab's state, the conversation in sessionStorage, and turns clicks and keys into actions.
const KEY = "emstremo-chat";
const saved = JSON.parse(sessionStorage.getItem(KEY) ?? "{}");
const state = { all: {}, chat: { session: saved.session ?? {}, view: "panels" }, replay: {}, transitions: {}, course: {} };
const running = {};
let openTab = "chat";
let started = false;
let stale = false; // the view changed while a reply was being written

const field = (id) => document.querySelector(`#${id} textarea, #${id} input`);
const busy = () => document.body.classList.contains("busy");

function type(id, text) {
  field(id).value = text;
  field(id).dispatchEvent(new Event("input", { bubbles: true }));
}

function giveBack(text) {
  if (text) type("message", [text, field("message").value].filter(Boolean).join("\n"));
}

function save() {
  if (!started) return;
  const { session, strategy } = state.chat;
  const typed = { situation: field("situation").value, draft: field("message").value };
  try {
    sessionStorage.setItem(KEY, JSON.stringify({ session, strategy, model: state.all.model, ...typed }));
  } catch {
    element("chat-notice").textContent = "This chat is too long to outlast a refresh. Export it to keep it.";
  }
}

// A new action takes the place of the tab's last. Returns whether it ran to its end.
async function run(tab, action, onPatch = () => {}) {
  running[tab]?.abort();
  const { signal } = (running[tab] = new AbortController());
  const notify = (text) => Object.assign(element(`${tab}-notice`) ?? {}, { role: "alert", textContent: text });
  const drawing = [];
  if (!action.quiet) notify("");
  try {
    for await (const patch of patches(tab, { ...state.all, ...action }, signal)) {
      if (patch.notice) return notify(patch.notice), false;
      Object.assign(state[tab], patch.state);
      for (const [id, html] of Object.entries(patch.html ?? {})) fill(id, html, ["show", "version"].includes(action.kind));
      onPatch(patch);
      for (const [id, figure] of Object.entries(patch.plots ?? {})) drawing.push(plot(id, figure, choosePoint));
    }
    await Promise.all(drawing);
  } catch (error) {
    if (!signal.aborted) notify("The server is out of reach. Nothing is lost: try again in a moment.");
    return false;
  }
  return !signal.aborted;
}

// Actions that change the conversation run one at a time.
async function chat(kind, more = {}) {
  if (busy()) return void (stale ||= kind === "show");
  const changes = kind !== "show" && !kind.startsWith("export");
  const writes = kind === "send" || kind === "retry";
  let unconfirmed = more.text; // typed text that the server has not yet kept
  document.body.classList.toggle("busy", changes);
  const offers = kind === "pick" || state.chat.view !== "panels" ? state.chat.offers : undefined;
  const whole = await run("chat", { ...state.chat, offers, situation: field("situation").value, kind, ...more }, (patch) => {
    if ("situation" in patch) type("situation", patch.situation);
    if (patch.state?.session) {
      unconfirmed = "";
      document.body.classList.toggle("answered", patch.state.answered);
      save();
    }
    if (patch.download) download(patch.download);
    giveBack(patch.give_back);
  });
  giveBack(unconfirmed);
  if (!changes) return;
  document.body.classList.remove("busy");
  if (writes && document.activeElement.matches("body, #stop, #send")) field("message").focus({ preventScroll: true });
  if (!whole) fill("transcript", element("transcript").filled.replace(/<div class="waiting".*?<\/div>/, ""));
  if (stale || (writes && !whole)) chat("show", { quiet: true, view: whole ? state.chat.view : "panels" });
  stale = false;
}

function send() {
  const text = field("message").value;
  if (busy() || !text.trim() || !started) return;
  type("message", "");
  chat("send", { text });
}

function replay(more = {}) {
  const { dialogues, chosen, step, answers } = state.replay;
  run("replay", more.file ? more : { dialogue: dialogues?.[chosen], step, answers, ...more });
}

function course() {
  const all = state.replay.dialogues ?? [];
  const count = Math.min(state.course.count ?? settings.fewestDialogues, all.length);
  const dialogues = Array.from({ length: count }, (_, place) => all[Math.floor((place * all.length) / count)]);
  run("course", { ...state.course, dialogues });
}

const redraw = { chat: () => chat("show"), replay, course, transitions: () => run("transitions", state.transitions) };

function select(index) {
  if (busy()) return;
  state.chat.selected = index;
  chat("show");
}

function choosePoint(id, point) {
  if (point.data.xaxis !== "x2") return;
  if (id.startsWith("replay")) replay({ step: point.x - 1 });
  else select(state.chat.plotted[point.x - 1]);
}

const acts = {
  select,
  step: (step) => replay({ step }),
  open: () => chooseFile((file) => replay({ file })),
  import: () => chooseFile((file) => chat("import", { file })),
  new() {
    if (busy()) return;
    Object.assign(state.chat, { session: {}, selected: null, offers: undefined });
    type("situation", "");
    save();
    chat("show");
    field("message").focus({ preventScroll: true });
  },
};

document.addEventListener("click", ({ target }) => {
  const { act, index } = target.closest("[data-act]")?.dataset ?? {};
  if (act === "select" && !getSelection().isCollapsed && !target.closest("button")) return; // copying text
  if (act) acts[act] ? acts[act](Number(index)) : chat(act, { index: Number(index) });
  else if (target.closest("#send")) send();
  else if (target.closest("#stop")) running.chat?.abort();
  else if (target.matches(".opener")) {
    if (field("message").value) giveBack(target.textContent);
    else if (!busy()) chat("send", { text: target.textContent });
  }
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches("#dialogues select")) return;
  Object.assign(state.replay, { chosen: target.selectedIndex, step: 0, answers: [] });
  replay();
});

document.addEventListener("keydown", (key) => {
  if (key.target !== field("message") || key.key !== "Enter" || key.shiftKey || key.isComposing) return;
  key.preventDefault();
  send();
});

addEventListener("pagehide", save);

window.emstremo = {
  // Returns what the strategy and model controls should show.
  start(models) {
    state.chat.strategy = saved.strategy ?? "Auto";
    state.all.model = models.includes(saved.model) ? saved.model : models[0];
    type("situation", saved.situation ?? "");
    giveBack(saved.draft);
    started = true;
    Promise.all([chat("show"), plotly]).then(() => document.body.classList.add("ready"));
    return [state.chat.strategy, state.all.model];
  },
  set(tab, name, value) {
    if (JSON.stringify(state[tab][name]) === JSON.stringify(value)) return;
    state[tab][name] = value;
    if (name !== "strategy") redraw[openTab]?.();
  },
  open(tab, view) {
    if (view) state.chat.view = view;
    if (tab !== "course") running.course?.abort();
    openTab = tab;
    requestAnimationFrame(() => redraw[tab]?.());
  },
};
