// Sending edits, taking them back, and following those made elsewhere.

const FOLLOW_EVERY = 1000; // ms

/** `lost` are the edits that failed. They stay in sight until they are retried or discarded. */
const saving = { queue: Promise.resolve(), pending: [], lost: [] };
const tab = crypto.getRandomValues(new Uint32Array(2)).join("-");

/** The ids of the edits that this tab can undo and redo, the latest last. They outlast a reload. */
const own = { made: [], undone: [], ...JSON.parse((live && sessionStorage.getItem(`edits ${token}`)) || "{}") };

function keepOwn(made, undone) {
  sessionStorage.setItem(`edits ${token}`, JSON.stringify(Object.assign(own, { made, undone })));
}

/** Runs work after all that was asked before it, while the cursor moves on. */
function enqueue(work, doing = "Saving…") {
  saving.pending.push(doing);
  state.selected.clear();
  repaint();
  saving.queue = saving.queue.then(async () => {
    await work().catch((error) => toast(error.message, true));
    await follow().catch(() => {}); // the next poll says so
    saving.pending.shift();
    repaint();
  });
  return saving.queue;
}

/** `edit` has `path` and `body`, `what` it does, and `done`, which words its outcome. */
function send(edit) {
  const body = { tab, seen: content.revision, ...edit.body };
  return enqueue(async () => {
    try {
      const answer = await post(edit.path, body);
      if (answer.edit) keepOwn([...own.made, answer.edit], []);
      const outcome = answer.edit ? edit.done(answer) : "Nothing changed";
      const warning = `${counted(answer.stale ?? 0, "track")} changed elsewhere meanwhile, and stayed as changed.`;
      toast(answer.stale ? `${outcome}. ${warning}` : outcome, answer.stale > 0);
    } catch (error) {
      saving.lost.push({ ...edit, body, cause: error.message });
    }
  }, edit.doing);
}

function paintLost() {
  const take = (edit) => saving.lost.splice(saving.lost.indexOf(edit), 1)[0];
  const lines = saving.lost.map((edit) =>
    element(
      "p",
      {},
      element("span", {}, element("b", {}, `Not saved: ${edit.what}. `), edit.cause),
      button("Retry", "", () => send(take(edit))),
      button("Discard", "", () => take(edit) && repaint()),
    ),
  );
  fill(byId("lost"), lines);
}

function undo() {
  enqueue(async () => {
    const { edit, description } = await post("undo", { tab, prefer: own.made });
    const elsewhere = own.made.includes(edit) ? "" : ", which was made elsewhere";
    keepOwn(
      own.made.filter((other) => other !== edit),
      [...own.undone, edit],
    );
    toast(`Undid: ${description}${elsewhere}. Press U to redo it.`);
  });
}

function redo() {
  enqueue(async () => {
    if (!own.undone.length) throw new Error("This tab has nothing to redo.");
    const { edit, description } = await post("redo", { tab, edit: own.undone.at(-1) });
    keepOwn([...own.made, edit], own.undone.slice(0, -1));
    toast(`Redid: ${description}`);
  });
}

/** Reloads what the open page shows. */
async function syncView() {
  const { view } = state;
  const shown = (view.map?.points ?? allTiles()).map(({ card }) => card.track_id);
  await loadCards([...new Set([...shown, ...(state.card ? [state.card.track_id] : [])])]);
  await view.sync?.();
}

/** `content.revision` moves on only once the page shows it, since edits name it as what the user saw. */
const follow = latestOnly(async () => {
  const { revision, pages, progress } = await ask("changes", { since: content.revision });
  content.progress = progress;
  paintProgress();
  if (!pages) return;
  setPages(pages);
  await syncView();
  content.revision = revision;
  if (state.view.node && !state.view.sync && state.view.rebuilds) render(true); // it was empty
  repaint();
});

async function keepFollowing() {
  for (;;) {
    await pause(FOLLOW_EVERY);
    if (document.hidden || saving.pending.length) continue;
    const fault = await follow().then(
      () => null,
      ({ message }) => message,
    );
    if (fault !== saving.fault) paintChrome((saving.fault = fault));
  }
}

addEventListener("beforeunload", (event) => saving.pending.length + saving.lost.length && event.preventDefault());
