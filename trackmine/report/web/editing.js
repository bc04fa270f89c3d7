// Edits. Each is sent at once, in the order in which they were made, while the cursor moves on.

const saving = { queue: Promise.resolve(), pending: 0, failed: false };

function send(path, body, describe) {
  saving.pending += 1;
  state.selected.clear();
  repaint();
  saving.queue = saving.queue.then(async () => {
    try {
      const answer = await ask(path, body);
      saving.failed = false;
      toast(answer.changed ? describe(counted(answer.changed, "track")) : "Nothing changed");
      await catchUp(answer.pages);
    } catch (error) {
      saving.failed = path !== "api/undo";
      toast(error.message, true);
    }
    saving.pending -= 1;
    repaint();
  });
}

async function catchUp(pages) {
  const keys = () => String(content.pages[state.view.page]?.map((group) => group.key).sort());
  const before = keys();
  setPages(pages);
  const shown = (state.view.map?.points ?? allTiles()).map(({ card }) => card.track_id);
  (await ask("api/cards", { track_ids: shown })).forEach(remember);
  if (before === keys()) return;
  if (!state.view.key) await render();
  else if (!findGroup(state.view.key)) go(state.view.page);
}

function editTracks(edit, describe) {
  const tracks = state.selected.size ? [...state.selected] : [state.card.track_id];
  if (!state.selected.size && !state.view.map) stepTile(1, 0);
  send("api/edit", { ...edit, tracks }, describe);
}

function editGroups(groups, edit, describe) {
  const row = state.tile?.closest(".row");
  if (isCluster(row?.group) && groups.at(-1).key === row.group.key) {
    moveTo(row.nextElementSibling?.querySelector(".tile"));
  }
  send("api/edit", { ...edit, groups: groups.map((group) => group.key) }, describe);
}

function askName(title, shown, suggestion, save) {
  const [dialog, input] = [byId("naming"), byId("naming-input")];
  const names = content.pages.categories.filter((group) => group.key !== "junk");
  fill(byId("naming-title"), title);
  fill(
    byId("naming-crops"),
    shown.slice(0, 8).map((card) => element("img", { src: source.crop(card), alt: "" })),
  );
  fill(
    byId("naming-names"),
    names.map((group) => element("option", { value: group.title })),
  );
  byId("naming-cancel").onclick = () => dialog.close();
  input.value = suggestion ?? "";
  input.form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    save(input.value.trim());
  };
  dialog.showModal();
  input.select();
}

function nameGroups(groups) {
  const nameOf = (group) => (isCluster(group) ? group.name : group.title);
  const title = `${groups.length > 1 ? "Merge" : "Name"} ${groups.map((group) => group.title).join(" and ")}`;
  const shown = groups.flatMap(({ key }) =>
    allTiles()
      .filter((tile) => tile.group.key === key)
      .slice(0, 8 / groups.length),
  );
  askName(
    title,
    shown.map((tile) => tile.card),
    groups.map(nameOf).findLast(Boolean),
    (name) => editGroups(groups, { verdict: "named", name }, (tracks) => `Named ${tracks} “${name}”`),
  );
}

function nameTracks() {
  const chosen = state.selected.size ? [...state.selected].map((id) => cards.get(id)) : [state.card];
  askName(`Name ${counted(chosen.length, "track")}`, chosen, chosen.find((card) => card.name)?.name, (name) =>
    editTracks({ verdict: "named", name }, (tracks) => `Named ${tracks} “${name}”`),
  );
}

/** The first call marks a group, and the second gives it and another group one name. */
function merge(group) {
  const first = state.merging;
  state.merging = first ? null : group;
  if (first && first.key !== group.key) nameGroups([findGroup(first.key) ?? first, group]);
  repaint();
}

function dropTracks() {
  const name = isSuggested(state.group) ? state.group.title : null;
  editTracks({ verdict: "rejected", name }, (tracks) => `Dropped ${tracks}`);
}

const accepted = (group) => [{ verdict: "named", name: group.title }, (tracks) => `Named ${tracks} “${group.title}”`];
const acceptTracks = () => editTracks(...accepted(state.group));
const acceptGroup = (group) => editGroups([group], ...accepted(group));
const junkTracks = () => editTracks({ verdict: "junk" }, (tracks) => `Marked ${tracks} as junk`);
const junkGroup = (group) => editGroups([group], { verdict: "junk" }, (tracks) => `Marked ${tracks} as junk`);
const clearTracks = () => editTracks({ verdict: "cleared" }, (tracks) => `Cleared ${tracks}`);
const undo = () => send("api/undo", {}, (tracks) => `Undid the edit of ${tracks}`);

function showSimilar() {
  go(`${state.view.page}/${encodeURIComponent(`similar:${state.card.track_id}`)}`);
}

addEventListener("beforeunload", (event) => saving.pending && event.preventDefault());
