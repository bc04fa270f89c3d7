// Names and verdicts. An edit takes its tracks, and the revision that the page shows, when its key is pressed.

const NAMING_CROPS = 8;
// Letters that Unicode draws as nothing are among the default ignorable; the blank Braille pattern is not.
const VISIBLE = /[^\p{White_Space}\p{C}\p{M}\p{Default_Ignorable_Code_Point}\u2800]/u;

const WORDS = {
  named: (tracks, name) => [`naming ${tracks} “${name}”`, `Named ${tracks} “${name}”`],
  rejected: (tracks) => [`dropping ${tracks}`, `Dropped ${tracks}`],
  junk: (tracks) => [`marking ${tracks} as junk`, `Marked ${tracks} as junk`],
  cleared: (tracks) => [`clearing ${tracks}`, `Cleared ${tracks}`],
};

function sendVerdict(subject, body) {
  const words = (tracks) => WORDS[body.verdict](tracks, body.name);
  send({ path: "edit", body, what: words(subject)[0], done: ({ changed }) => words(counted(changed, "track"))[1] });
}

const chosenCards = () => (state.selected.size ? [...state.selected].map((id) => cards.get(id)) : [state.card]);

function editTracks(edit, chosen = chosenCards()) {
  if (!state.selected.size && chosen[0] === state.card) stepTile(1, 0);
  sendVerdict(counted(chosen.length, "track"), { ...edit, tracks: chosen.map((card) => card.track_id) });
}

function editGroups(groups, edit) {
  const row = currentRow();
  if (isCluster(row?.group) && groups.at(-1).key === row.group.key) {
    moveTo(row.nextElementSibling?.querySelector(".tile"));
  }
  sendVerdict(groups.map((group) => group.title).join(" and "), { ...edit, groups: groups.map((group) => group.key) });
}

function cropLine(caption, shown) {
  const images = shown.map((card) => element("img", { src: source.crop(card), alt: "" }));
  return element("div", {}, caption && element("p.details", {}, caption), element("div.crops", {}, images));
}

/** `save` is given the name, and the revision that the page showed when it asked. */
function askName(title, pictures, suggestion, save) {
  const [dialog, input, seen] = [byId("naming"), byId("naming-input"), content.revision];
  const names = content.pages.categories.filter(isCategory).map((group) => element("option", { value: group.title }));
  fill(byId("naming-title"), title);
  fill(byId("naming-crops"), pictures);
  fill(byId("naming-names"), names);
  byId("naming-cancel").onclick = () => dialog.close();
  input.value = suggestion ?? "";
  input.oninput = () => input.setCustomValidity(VISIBLE.test(input.value) ? "" : "A name needs a visible character.");
  input.oninput();
  input.form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    save({ name: input.value.trim(), seen });
  };
  dialog.showModal();
  input.select();
}

/** It shows each group's last tracks too, which a row hides and which are the likeliest to be wrong. */
function nameGroups(groups) {
  const nameOf = (group) => (isCluster(group) ? group.name : group.title);
  const offered = groups.find((group) => hasOffer(group) && !group.background)?.suggested_name;
  const subject = `${groups.map((group) => group.title).join(" and ")}: ${counted(total(groups), "track")}`;
  const each = NAMING_CROPS / groups.length;
  const kept = (card) => card.verdict === null || card.category !== null;
  const inSight = ({ key }) => allTiles().filter((tile) => tile.group.key === key && kept(tile.card));
  const best = groups.flatMap((group) => inSight(group).slice(0, each)).map((tile) => tile.card);
  const last = element("div", {});
  askName(
    `${groups.length > 1 ? "Merge" : "Name"} ${subject}`,
    [cropLine(null, best), last],
    groups.map(nameOf).findLast(Boolean) ?? offered,
    (given) => editGroups(groups, { verdict: "named", ...given }),
  );
  const skip = best.map((card) => card.track_id);
  Promise.all(groups.map((group) => source.members(group, each, { last: true, skip }))).then((found) => {
    const worst = found.flat().filter(kept);
    fill(last, worst.length > 0 && cropLine(isCluster(groups[0]) ? "The least typical" : "The lowest scoring", worst));
  });
}

function nameTracks() {
  const chosen = chosenCards();
  const searched = state.group?.key.startsWith("search:") ? state.group.key.slice("search:".length) : null;
  const pictures = cropLine(null, chosen.slice(0, NAMING_CROPS));
  askName(
    `Name ${counted(chosen.length, "track")}`,
    pictures,
    chosen.find((card) => card.name)?.name ?? searched,
    (given) => editTracks({ verdict: "named", ...given }, chosen),
  );
}

/** The first call marks a group, and the second gives it and another group one name. */
function merge(group) {
  const first = state.merging;
  state.merging = first ? null : group;
  if (first && first.key !== group.key) nameGroups([present(first), group]);
  repaint();
}

/** Gives a verdict on the name that each chosen track was offered, by a suggestion or by a model. */
function judgeOffers(verdict) {
  const found = (card) => (card.source === "model" && card.category) || card.finding;
  const offer = isFindings(state.group) ? found : () => state.group.title;
  for (const [name, chosen] of Map.groupBy(chosenCards(), offer)) editTracks({ verdict, name }, chosen);
}

const onOffers = () => isSuggested(state.group) || isFindings(state.group);
const acceptTracks = () => judgeOffers("named");
const dropTracks = () => (onOffers() ? judgeOffers("rejected") : editTracks({ verdict: "rejected" }));
const junkTracks = () => editTracks({ verdict: "junk" });
const clearTracks = () => editTracks({ verdict: "cleared" });
const junkGroup = (group) => editGroups([group], { verdict: "junk" });

function acceptGroup({ title, tracks }) {
  sendVerdict(counted(tracks.length, "suggestion"), { verdict: "named", name: title, tracks, undecided_only: true });
}

function acceptOffer(group) {
  editGroups([group], group.background ? { verdict: "junk" } : { verdict: "named", name: group.suggested_name });
}
