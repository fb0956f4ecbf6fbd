// Holds the tab's conversation in sessionStorage, and lets one action run at a time.
window.emstremo = (() => {
  const KEY = "emstremo";
  const saved = JSON.parse(sessionStorage.getItem(KEY) ?? "{}");
  let session = saved.session ?? {};
  let situation = saved.situation ?? "";
  let action = ""; // the last one sent; Gradio acts only when this changes
  let lastState = "";
  let unconfirmed = ""; // typed text that the server has not yet shown
  let entered = ""; // taken from the box at Enter, since Gradio reports the key a moment later
  let count = 0;

  const field = (id) => document.querySelector(`#${id} textarea, #${id} input`);
  const busy = () => document.body.classList.contains("busy");

  function type(id, text) {
    field(id).value = text;
    field(id).dispatchEvent(new Event("input", { bubbles: true }));
  }

  function giveBack(text) {
    if (text) type("message", [text, field("message").value].filter(Boolean).join("\n"));
  }

  function take() {
    if (busy() || entered || !field("message").value.trim()) return;
    entered = field("message").value;
    type("message", "");
  }

  function start(kind, typedSituation, strategy, model) {
    if (kind === "send") take();
    if (busy() || (kind === "send") !== Boolean(entered)) return action;
    const text = entered;
    if (kind === "new") session = {};
    if (kind === "new" || kind === "load") type("situation", (typedSituation = kind === "new" ? "" : situation));
    [situation, unconfirmed, entered] = [typedSituation, text, ""];
    document.body.classList.add("busy");
    field("message").focus({ preventScroll: true });
    kind = kind === "new" || kind === "load" ? "show" : kind;
    const wellFormed = (_, value) => (typeof value === "string" ? (value.toWellFormed?.() ?? value) : value);
    return (action = JSON.stringify({ kind, session, text, situation, strategy, model, count: count++ }, wellFormed));
  }

  function receive(state) {
    if (!state || state === lastState) return;
    const received = JSON.parse((lastState = state));
    [session, unconfirmed] = [received.session, ""];
    giveBack(received.give_back);
    try {
      sessionStorage.setItem(KEY, JSON.stringify({ session, situation }));
    } catch {
      // Storage is full: the chat goes on from memory.
    }
  }

  function finish(state) {
    receive(state);
    giveBack(unconfirmed); // stopped early, or the server is out of reach
    unconfirmed = "";
    document.body.classList.remove("busy");
    document.body.classList.add("ready");
    field("message")?.focus({ preventScroll: true });
  }

  const sends = (key) => key.target === field("message") && key.key === "Enter" && !key.shiftKey;
  document.addEventListener("keypress", (key) => sends(key) && take(), true);

  document.addEventListener("click", ({ target }) => {
    if (!target.matches(".opener") || busy()) return;
    const draft = field("message").value;
    type("message", target.textContent);
    if (draft) giveBack(draft);
    else document.getElementById("send").click();
  });

  return { start, receive, finish };
})();
