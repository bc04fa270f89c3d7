// A track's crop, the cursor, and the selection.

/** `view` is the open page, `card` the track under the cursor, and `group` the group that it is shown in. */
const state = { view: null, card: null, group: null, tile: null, selected: new Set(), merging: null };

const VERDICTS = { junk: "junk", rejected: "dropped" };

function makeTile(card, group) {
  const tile = element("div.tile", { card, group, role: "option" });
  tile.dataset.track = card.track_id;
  tile.append(
    element("img", { src: source.crop(card), alt: card.track_id, loading: "lazy", draggable: false }),
    element("span.tag", {}),
  );
  if (group.key === "rare" && card.rare_repeats) {
    tile.append(element("span.repeats", { title: "Similar tracks that this one stands for" }, `+${card.rare_repeats}`));
  }
  tile.onclick = (event) => {
    if (event.shiftKey) selectUpTo(tile);
    else if (event.ctrlKey || event.metaKey) toggleSelected(card);
    moveTo(tile);
  };
  tile.ondblclick = enlarge;
  paintTile(tile);
  return tile;
}

/** A tile says only what its group's heading does not. */
function paintTile(tile) {
  const { card, group } = tile;
  const heading = group.key.startsWith("category:") ? group.title : findGroup(group.key)?.name;
  const apart = card.verdict === "junk" || (card.verdict === "rejected" && card.category === null);
  const text = apart ? VERDICTS[card.verdict] : card.category === heading ? "" : card.category;
  fill(tile.querySelector(".tag"), text);
  tile.style.setProperty("--hue", colour(card.hue));
  tile.classList.toggle("apart", apart && group.key !== "junk");
  tile.classList.toggle("named", card.verdict === "named");
  tile.ariaSelected = state.selected.has(card.track_id);
}

const allTiles = () => [...byId("main").querySelectorAll(".tile")];

function moveTo(tile) {
  if (!tile) return;
  for (const node of byId("main").querySelectorAll(".current")) node.classList.remove("current");
  const row = tile.closest(".row");
  for (const node of [tile, row]) node?.classList.add("current");
  (row ?? tile).scrollIntoView({ block: "nearest" });
  if (row) tile.scrollIntoView({ block: "nearest", inline: "nearest" });
  Object.assign(state, { tile, group: tile.group });
  inspect(tile.card);
}

/** The tile in the next line up or down that is nearest to the cursor. */
function tileBeyond(direction) {
  const here = state.tile.getBoundingClientRect();
  const tiles = allTiles();
  let best = null;
  for (let index = tiles.indexOf(state.tile) + direction; tiles[index]; index += direction) {
    const { top, left } = tiles[index].getBoundingClientRect();
    if (Math.abs(top - here.top) < here.height / 2) continue;
    if (best && top !== best.top) break;
    const gap = Math.abs(left - here.left);
    if (!best || gap < best.gap) best = { tile: tiles[index], top, gap };
  }
  return best?.tile;
}

function stepTile(across, down) {
  if (!state.tile) return;
  const beside = across > 0 ? state.tile.nextElementSibling : state.tile.previousElementSibling;
  moveTo(down ? tileBeyond(down) : beside?.card && beside);
}

function toggleSelected(card) {
  if (!live) return;
  if (!state.selected.delete(card.track_id)) state.selected.add(card.track_id);
  repaint();
}

function selectUpTo(tile) {
  if (!live) return;
  const tiles = allTiles();
  const [from, to] = [Math.max(tiles.indexOf(state.tile), 0), tiles.indexOf(tile)].sort((a, b) => a - b);
  for (const { card } of tiles.slice(from, to + 1)) state.selected.add(card.track_id);
  repaint();
}
