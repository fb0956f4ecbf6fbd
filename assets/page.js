// Holds each tab's state, the conversation in sessionStorage, and turns clicks and keys into actions.
const KEY = "emstremo-chat";
const saved = JSON.parse(sessionStorage.getItem(KEY) ?? "{}");
const state = { all: {}, chat: { session: saved.session ?? {}, view: "panels" }, aim: { seed: 0 }, replay: {}, transitions: {}, course: {} };
const running = {};
let openTab = "chat";
let started = false;
let unconfirmed = ""; // sent text that the server has not yet kept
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
  const typed = { situation: field("situation").value, draft: [unconfirmed, field("message").value].filter(Boolean).join("\n") };
  try {
    sessionStorage.setItem(KEY, JSON.stringify({ session, strategy, model: state.all.model, ...typed }));
  } catch {
    element("chat-notice").textContent = "This chat is too long to outlast a refresh. Export it to keep it.";
  }
}

const notify = (tab, text) => Object.assign(element(`${tab}-notice`) ?? {}, { role: "alert", textContent: text });

// A new action takes the place of the last in its lane. Returns whether it ran to its end.
async function run(tab, action, onPatch = () => {}, lane = tab) {
  running[lane]?.abort();
  const { signal } = (running[lane] = new AbortController());
  const drawing = [];
  if (!action.quiet) notify(tab, "");
  try {
    for await (const patch of patches(tab, { ...state.all, ...action }, signal)) {
      if (patch.notice) return notify(tab, patch.notice), false;
      Object.assign(state[tab], patch.state);
      for (const [id, html] of Object.entries(patch.html ?? {})) fill(id, html, ["show", "version"].includes(action.kind));
      for (const [id, figure] of Object.entries(patch.plots ?? {})) drawing.push(plot(id, figure, choosePoint));
      onPatch(patch);
    }
    await Promise.all(drawing);
  } catch {
    if (!signal.aborted) notify(tab, "The server is out of reach. Nothing is lost: try again in a moment.");
    return false;
  }
  return !signal.aborted;
}

const chatAction = (kind, more) => ({ ...state.chat, situation: field("situation").value, kind, ...more });

function onChatPatch(patch) {
  if ("situation" in patch) type("situation", patch.situation);
  giveBack(patch.give_back);
  if (!patch.state?.session) return;
  unconfirmed = "";
  document.body.classList.toggle("answered", patch.state.answered);
  save();
}

// Actions that change the conversation run one at a time.
async function chat(kind, more = {}) {
  if (kind.startsWith("export")) return run("chat", chatAction(kind), (patch) => download(patch.download), "export");
  if (kind === "show") return busy() ? (stale = true) : run("chat", chatAction(kind, more), onChatPatch);
  if (busy()) return notify("chat", "Wait for the reply, or press Stop."), false;
  unconfirmed = more.text ?? "";
  document.body.classList.add("busy");
  const whole = await run("chat", chatAction(kind, more), onChatPatch);
  giveBack(unconfirmed);
  unconfirmed = "";
  document.body.classList.remove("busy");
  const writes = kind === "send" || kind === "retry";
  if (writes && document.activeElement.matches("body, #stop, #send")) field("message").focus({ preventScroll: true });
  if (!whole) fill("transcript", element("transcript").filled.replace(/<div class="waiting".*?<\/div>/, ""));
  if (stale || (writes && !whole)) chat("show", { quiet: true });
  stale = false;
  return whole;
}

function send() {
  const text = field("message").value;
  if (busy() || !text.trim() || !started) return;
  type("message", "");
  chat("send", { text });
}

function replay(more = {}) {
  const { dialogues, chosen, step, answers } = state.replay;
  const onPatch = (patch) => patch.state?.dialogues && (document.querySelector("#dialogues select").selectedIndex = 0);
  run("replay", more.file ? more : { dialogue: dialogues?.[chosen], step, answers, ...more }, onPatch);
}

function course() {
  const all = state.replay.dialogues ?? [];
  const count = Math.min(state.course.count ?? settings.fewestDialogues, all.length);
  const dialogues = Array.from({ length: count }, (_, place) => all[Math.floor((place * all.length) / count)]);
  run("course", { ...state.course, dialogues });
}

// Opening the tab shows the same replies again; asking draws new ones.
async function aim(anew) {
  while (busy()) await new Promise((resolve) => setTimeout(resolve, 50)); // the chat's reply comes first
  if (anew) Object.assign(state.aim, { text: field("aim-message").value, seed: Math.floor(Math.random() * 2 ** 30) });
  if (anew && !state.aim.text.trim() && !state.chat.session.exchanges?.length) return notify("aim", "Write a message first.");
  for (const button of document.querySelectorAll('[data-act="take"]')) button.disabled = true; // the chat may have changed
  const onPatch = (patch) => {
    if (!patch.state) return;
    for (const button of document.querySelectorAll('[data-act="take"]')) button.disabled = false;
    // Danger written here joins the chat, so that the guard remembers it.
    if (patch.state.offers.exchanges[0].turn?.risk && state.aim.text?.trim()) take(0);
  };
  run("aim", { ...state.aim, session: state.chat.session, situation: field("situation").value }, onPatch);
}

async function take(index) {
  const { offers, text } = state.aim;
  if (!(await chat("pick", { index, offers }))) return notify("aim", "The chat could not take it. Try again in a moment.");
  if (field("aim-message").value === text) type("aim-message", "");
  state.aim.text = "";
  document.querySelector('[role="tab"]').click();
}

const redraw = { chat: () => chat("show"), aim, replay, course, transitions: () => run("transitions", state.transitions) };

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
  take,
  step: (step) => replay({ step }),
  open: () => chooseFile((file) => replay({ file })),
  import: () => chooseFile((file) => chat("import", { file })),
  new() {
    if (busy()) return;
    Object.assign(state.chat, { session: {}, selected: null, offers: undefined });
    state.aim = { seed: 0 };
    type("situation", "");
    if (field("aim-message")) type("aim-message", "");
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
  else if (target.closest("#aim-send")) aim(true);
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
  if (!key.target.closest("#message, #aim-message") || key.key !== "Enter" || key.shiftKey || key.isComposing) return;
  key.preventDefault();
  key.target.closest("#message") ? send() : aim(true);
});

addEventListener("pagehide", save);

window.emstremo = {
  // Returns what the strategy and model controls should show.
  async start(models) {
    // Gradio may report the load, and its controls' first values, before it has drawn them.
    while (!(field("message") && field("situation") && element("transcript"))) await new Promise((resolve) => setTimeout(resolve, 20));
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
    if (started && name !== "strategy") redraw[openTab]?.();
  },
  open(tab, view) {
    if (view) state.chat.view = view;
    for (const long of ["course", "aim"]) if (tab !== long) running[long]?.abort();
    openTab = tab;
    if (started) requestAnimationFrame(() => redraw[tab]?.());
  },
};
