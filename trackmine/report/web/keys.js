// The keyboard. The help and the hints are made from the same list.

const currentGroup = () => findGroup(state.group?.key) ?? state.group;
const currentRow = () => state.tile?.closest(".row");
const onTrack = () => live && state.card;
const onGroup = () => live && isOneKind(state.group) && !isSuggested(state.group);
const step = (across, down) => (state.view.map ? state.view.map.step(across, down) : stepTile(across, down));

function openCluster() {
  if (isCluster(state.group)) go(`clusters/${encodeURIComponent(state.group.key)}`);
}

function escape() {
  if (!state.merging && !state.selected.size) return state.view.key && go(state.view.page);
  state.merging = null;
  state.selected.clear();
  repaint();
}

function extendSelection(across) {
  state.selected.add(state.card.track_id);
  step(across, 0);
  state.selected.add(state.card.track_id);
  repaint();
}

const KEYS = [
  {
    keys: ["ArrowLeft", "h"],
    shown: "← ↑ ↓ →",
    help: "Move (also h, k, j, l)",
    hint: "move",
    when: () => state.card,
    run: () => step(-1, 0),
  },
  { keys: ["ArrowRight", "l"], when: () => state.card, run: () => step(1, 0) },
  { keys: ["ArrowUp", "k"], when: () => state.card, run: () => step(0, -1) },
  { keys: ["ArrowDown", "j"], when: () => state.card, run: () => step(0, 1) },
  { keys: ["Enter"], help: "Open the group", hint: "open", when: currentRow, run: () => currentRow().open() },
  { keys: ["Enter"], hint: "open cluster", when: () => state.view.map, run: openCluster },
  {
    keys: ["Escape"],
    shown: "Esc",
    help: "Cancel, or go back",
    hint: "back",
    when: () => state.view.key || state.merging || state.selected.size,
    run: escape,
  },
  { keys: ["f"], help: "Enlarge the frame", hint: "frame", when: () => state.card, run: enlarge },
  {
    keys: ["+", "="],
    shown: "+ −",
    help: "Zoom the map",
    hint: "zoom",
    when: () => state.view.map,
    run: () => state.view.map.zoom(1.5),
  },
  { keys: ["-"], when: () => state.view.map, run: () => state.view.map.zoom(1 / 1.5) },
  {
    keys: ["n"],
    edits: true,
    help: "Name the selection, or else the cluster",
    hint: "name",
    when: onTrack,
    run: () => (onGroup() && !state.selected.size ? nameGroups([currentGroup()]) : nameTracks()),
  },
  { keys: ["t"], edits: true, help: "Name this track", when: onTrack, run: nameTracks },
  {
    keys: ["m"],
    edits: true,
    help: "Merge: press it on one group, then on another",
    hint: "merge",
    when: onGroup,
    run: () => merge(currentGroup()),
  },
  {
    keys: ["a"],
    edits: true,
    help: "Accept the suggested name",
    hint: "accept",
    when: () => isSuggested(state.group),
    run: acceptTracks,
  },
  {
    keys: ["A"],
    edits: true,
    help: "Accept it for the whole group",
    when: () => isSuggested(state.group),
    run: () => acceptGroup(state.group),
  },
  {
    keys: ["d"],
    edits: true,
    help: "Drop: it does not belong in this group",
    hint: "drop",
    when: onTrack,
    run: dropTracks,
  },
  { keys: ["x"], edits: true, help: "Junk: it is not an object", hint: "junk", when: onTrack, run: junkTracks },
  { keys: ["X"], edits: true, help: "The whole group is junk", when: onGroup, run: () => junkGroup(currentGroup()) },
  { keys: ["c"], edits: true, help: "Clear its name or verdict", when: onTrack, run: clearTracks },
  { keys: ["s"], edits: true, help: "Find similar tracks", hint: "similar", when: onTrack, run: showSimilar },
  {
    keys: [" "],
    edits: true,
    shown: "Space",
    help: "Select (also Ctrl-click)",
    hint: "select",
    when: onTrack,
    run: () => toggleSelected(state.card),
  },
  {
    keys: ["Shift+ArrowRight"],
    edits: true,
    shown: "Shift →",
    help: "Select a run (also Shift-click)",
    when: onTrack,
    run: () => extendSelection(1),
  },
  { keys: ["Shift+ArrowLeft"], when: onTrack, run: () => extendSelection(-1) },
  { keys: ["u", "Control+z"], edits: true, help: "Undo", hint: "undo", when: () => live, run: undo },
  {
    keys: [..."1234567"],
    shown: "1 – 7",
    help: "Go to a page",
    when: () => true,
    run: (key) => TABS[key - 1] && go(TABS[key - 1].page),
  },
  { keys: ["?"], help: "Show these keys", hint: "all keys", when: () => true, run: showHelp },
];

const keyLabel = (entry) => element("kbd", {}, entry.shown ?? entry.keys[0]);

function showHelp() {
  const entries = KEYS.filter((entry) => entry.help && (live || !entry.edits));
  const lines = entries.flatMap((entry) => [element("dt", {}, keyLabel(entry)), element("dd", {}, entry.help)]);
  popup(element("h2", {}, "Keys"), element("dl", {}, lines));
}

function paintHints() {
  const hint = (entry) => element("span", {}, keyLabel(entry), entry.hint);
  const merging = state.merging && `Merging ${state.merging.title}: move to the other group and press m. Esc cancels.`;
  fill(byId("hints"), merging || KEYS.filter((entry) => entry.hint && entry.when()).map(hint));
  byId("hints").className = merging ? "merging" : "";
}

addEventListener("keydown", (event) => {
  const pressesControl = ["Enter", " "].includes(event.key) && event.target.closest("button, a, video");
  if (document.querySelector("dialog[open]") || event.altKey || pressesControl || !state.view) return;
  const modifier = event.ctrlKey || event.metaKey ? "Control+" : event.shiftKey && event.key.length > 1 ? "Shift+" : "";
  const entry = KEYS.find(({ keys, when }) => keys.includes(modifier + event.key) && when());
  if (!entry) return;
  event.preventDefault();
  entry.run(event.key);
});
