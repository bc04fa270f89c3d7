// The pages, and moving between them. The address ends in #page, or #page/group.

const total = (groups) => groups.reduce((sum, group) => sum + group.size, 0);
const lead = (text) => element("p.lead", {}, text);

/** The row that the cursor was last on, by page. */
const lastRows = new Map();

const TABS = [
  {
    page: "clusters",
    title: "Clusters",
    count: () => content.pages.clusters.filter(isCluster).length,
    make: clustersPage,
  },
  { page: "rare", title: "Rare finds", count: () => total(content.pages.rare), make: rarePage },
  {
    page: "categories",
    title: "Categories",
    count: () => content.pages.categories.filter(isOneKind).length,
    make: categoriesPage,
  },
  live && { page: "suggested", title: "Suggested", make: suggestedPage },
  { page: "map", title: "Map", make: mapPage },
  { page: "video", title: "Video", make: videoPage },
  { page: "statistics", title: "Statistics", make: statisticsPage },
].filter(Boolean);

function listing(page, text, empty) {
  const groups = content.pages[page];
  return groups.length ? rowsPage(groups, lead(text), lastRows.get(page) ?? 0) : empty;
}

function clustersPage() {
  const text = content.pages.clusters.some(isCluster)
    ? "Unknown objects that look alike. The clusters most worth a look come first, and so do their most typical tracks."
    : "There are no clusters: run trackmine cluster, or mine more video. These are the unknown tracks.";
  return listing("clusters", text, notice("No unknown tracks", "Whatever this run found is under Categories."));
}

function categoriesPage() {
  const empty = notice("No categories yet", "The oracle recognised nothing here, and no track has a name.");
  return listing("categories", "The names that you gave, then the oracle's classes. An export holds these.", empty);
}

function rarePage() {
  const [group] = content.pages.rare;
  if (!group) return notice("No rare finds", "trackmine cluster lists the tracks that are unlike the others here.");
  return gridPage(
    group,
    lead("Kinds too scarce to form a cluster, by novelty and track quality. +2 stands for two repeats."),
  );
}

async function suggestedPage() {
  await saving.queue;
  setPages({ suggested: await ask("api/suggested") });
  const empty = notice(
    "No suggestions",
    "Once you have named some tracks, unknown tracks that look like them are listed here.",
  );
  return listing(
    "suggested",
    "Unknown tracks that look like ones you named. Drop the wrong ones, then accept the rest.",
    empty,
  );
}

async function mapPage(view) {
  const places = await source.map();
  if (!Object.keys(places).length) return notice("No map", "This run has no tracks.");
  view.map = new TrackMap(places);
  const text = `${counted(view.map.points.length, "track")}, with like ones close together. Scroll to zoom, drag to move.`;
  return element("div.mapped", {}, lead(text), view.map.canvas);
}

async function groupPage({ page, key }) {
  const back = button("Back", "Esc", () => go(page));
  if (key.startsWith("similar:")) {
    const size = (await source.members(key, 0, GRID_AT_ONCE)).length;
    const text = "Nearest first. Shift-click the last one that matches, then press n to name them all.";
    return gridPage({ key, title: "Similar tracks", size, hue: null }, lead(text), back);
  }
  const group = findGroup(key);
  if (!group || !source.reach(group)) return notice("Not here", "That group is gone, or is not in this report.");
  return gridPage(group, null, back);
}

function go(target) {
  history.pushState(null, "", `#${target}`);
  return render();
}

async function render() {
  const [name, key] = location.hash.slice(1).split("/").map(decodeURIComponent);
  const tab = TABS.find(({ page }) => page === name) ?? (content.pages.clusters.length ? TABS[0] : TABS[2]);
  const row = currentRow();
  if (row) lastRows.set(state.view.page, [...row.parentNode.children].indexOf(row));
  const view = { page: tab.page, key };
  Object.assign(state, { view, tile: null, group: null, card: null });
  state.selected.clear();
  const main = Object.assign(byId("main"), { ariaBusy: true });
  paintChrome();
  const page = await Promise.resolve(key ? groupPage(view) : tab.make(view)).catch(({ message }) =>
    notice("This page could not be loaded", message),
  );
  if (state.view !== view) return;
  Object.assign(fill(main, page), { ariaBusy: false, scrollTop: 0 }).focus();
  const rows = main.querySelectorAll(".row");
  const start = rows[Math.min(lastRows.get(view.page) ?? 0, rows.length - 1)] ?? main;
  if (view.map) view.map.choose(view.map.points[0]);
  else if (start.querySelector(".tile")) moveTo(start.querySelector(".tile"));
  else inspect(null);
}

function paintChrome() {
  const tabs = TABS.map(({ page, title, count }) => {
    const properties = { href: `#${page}`, ariaCurrent: page === state.view.page ? "page" : null };
    return element("a", properties, title, count && element("span.count", {}, figure(count())));
  });
  fill(byId("tabs"), tabs);
  if (!live) return fill(byId("tools"), "To name these, run ", element("code", {}, "trackmine review"));
  const clusters = content.pages.clusters.filter(isCluster);
  const done = clusters.filter((group) => group.open * 2 < group.size).length;
  const [kind, text] = saving.pending
    ? ["busy", "Saving…"]
    : saving.failed
      ? ["error", "Not saved"]
      : ["saved", "Saved"];
  fill(
    byId("tools"),
    clusters.length > 0 && element("span.progress", {}, `${figure(done)} of ${figure(clusters.length)} done`),
    element(`span.status.${kind}`, { id: "status" }, text),
    button("Undo", "u", undo),
  );
}

function repaint() {
  allTiles().forEach(paintTile);
  byId("main").querySelectorAll(".heading").forEach(paintHeading);
  state.view.map?.redraw();
  paintInspector();
  paintHints();
  paintChrome();
}

addEventListener("popstate", render);
addEventListener("unhandledrejection", ({ reason }) => toast(reason.message, true));
render();
