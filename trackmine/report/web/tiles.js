// A track's crop, the cursor, and the selection.

/** `view` is the open page, `card` the track under the cursor, `group` the group that it is shown in, and `frame` the
 * number of the frame that it is shown on. */
const state = { view: null, card: null, group: null, tile: null, frame: null, selected: new Set(), merging: null };

const VERDICTS = { junk: "junk", rejected: "dropped" };

function makeTile(card, group) {
  const tile = element("div.tile", { card, group, role: "option" });
  tile.dataset.track = card.track_id;
  tile.append(element("img", { loading: "lazy", alt: card.track_id, draggable: false }), element("span.tag", {}));
  const measure = isFindings(group) ? card.finding_score : group.measures?.get(card.track_id);
  if (measure !== undefined)
    tile.append(element("span.corner.measure", {}, measure?.toFixed(group.key.startsWith("search:") ? 3 : 2)));
  if (group.key === "rare" && card.rare_repeats) {
    const repeats = groupLink("rare", `repeats:${card.track_id}`, `+${card.rare_repeats}`);
    tile.append(element("span.corner.repeats", { title: "Similar tracks that this one stands for" }, repeats));
  }
  tile.onclick = (event) => {
    if (event.target.closest("a")) return moveTo(tile);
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
  const heading = isCategory(group) ? group.title : findGroup(group.key)?.name;
  const apart = card.gone || card.verdict === "junk" || (card.verdict === "rejected" && card.category === null);
  const other = card.category === heading ? "" : (card.category ?? (isCategory(group) && "unknown"));
  fill(tile.querySelector(".tag"), card.gone ? "gone" : apart ? VERDICTS[card.verdict] : other);
  const image = tile.querySelector("img");
  if (image.getAttribute("src") !== source.crop(card)) image.src = source.crop(card);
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
