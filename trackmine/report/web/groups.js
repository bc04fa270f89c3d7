// The pages of groups: a row of crops for each, and one group as a grid.

const ROW_TRACKS = 24;
const ROWS_AT_ONCE = 12;
const GRID_AT_ONCE = 150;

const isCluster = (group) => group?.key.startsWith("cluster:");
const isSuggested = (group) => group?.key.startsWith("suggested:");
/** The rare finds, the unclustered and the junk are of many kinds, so they take no name as a whole. */
const isOneKind = (group) => /^(cluster|category|suggested):/.test(group?.key);

function groupHeading(group, ...extras) {
  const heading = element("div.heading", { group, extras });
  paintHeading(heading);
  return heading;
}

function paintHeading(heading) {
  const group = findGroup(heading.group.key) ?? heading.group;
  const details = [counted(group.size, "track")];
  if (group.name) details.unshift(group.title);
  if (group.named && group.named < group.size) details.push(`${figure(group.named)} named`);
  if (group.junk) details.push(`${figure(group.junk)} junk`);
  const partners = content.pages.clusters.filter((other) => group.name && other.name === group.name && other !== group);
  if (partners.length)
    details.push(`merged with ${partners.length > 1 ? counted(partners.length, "cluster") : partners[0].title}`);
  if (source.reach(group) < group.size) details.push(`the first ${figure(source.reach(group))} shown`);
  heading.classList.toggle("merging", state.merging?.key === group.key);
  fill(
    heading,
    dot(group.hue),
    element("h2", {}, group.name ?? group.title),
    element("span.details", {}, details.join(" · ")),
    element("div.actions", {}, live ? groupButtons(group) : [], heading.extras),
  );
}

function groupButtons(group) {
  if (isSuggested(group)) return [button("Accept all", "A", () => acceptGroup(group))];
  if (!isOneKind(group)) return [];
  return [
    button(group.name || !isCluster(group) ? "Rename" : "Name", "n", () => nameGroups([group])),
    button(state.merging ? "Merge here" : "Merge", "m", () => merge(group)),
    button("All junk", "X", () => junkGroup(group)),
  ];
}

/** Calls `more` whenever the end of the page comes near, until it answers false. */
async function endless(page, more) {
  const end = page.appendChild(element("div.end", {}));
  const watcher = new IntersectionObserver(
    async ([{ isIntersecting }]) => {
      if (!isIntersecting) return;
      watcher.disconnect();
      if (await more()) watcher.observe(end);
    },
    { root: byId("main"), rootMargin: "900px" },
  );
  if (await more()) watcher.observe(end);
}

async function makeRow(group) {
  const members = await source.members(group.key, 0, ROW_TRACKS);
  const open = () => go(`${state.view.page}/${encodeURIComponent(group.key)}`);
  const strip = element(
    "div.strip",
    { role: "listbox", ariaLabel: group.title },
    members.map((c) => makeTile(c, group)),
  );
  const row = element("section.row", { group, open }, groupHeading(group, button("Open", "Enter", open)), strip);
  row.dataset.group = group.key;
  return row;
}

/** `upTo` rows are loaded at once, so that the cursor can go back to where it was. */
async function rowsPage(groups, lead, upTo) {
  const shown = groups.filter(source.reach);
  const list = element("div", {});
  const page = element("div", {}, lead, list);
  await endless(page, async () => {
    const start = list.children.length;
    list.append(...(await Promise.all(shown.slice(start, Math.max(start, upTo) + ROWS_AT_ONCE).map(makeRow))));
    if (list.children.length < shown.length) return true;
    if (shown.length < groups.length) {
      page.append(
        element("p.lead", {}, `trackmine review shows ${counted(groups.length - shown.length, "more group")}.`),
      );
    }
    return false;
  });
  return page;
}

async function gridPage(group, lead, ...buttons) {
  const grid = element("div.grid", { role: "listbox", ariaLabel: group.title });
  const page = element("div.opened", {}, groupHeading(group, ...buttons), lead, grid);
  // Edits take tracks out of some groups, so the offset counts only those that are still in.
  const stillIn = ({ card }) =>
    ({
      category: card.category === group.title,
      junk: card.verdict === "junk",
      loose: card.category === null && card.verdict !== "junk",
    })[group.key.split(":")[0]] ?? true;
  await endless(page, async () => {
    const members = await source.members(group.key, [...grid.children].filter(stillIn).length, GRID_AT_ONCE);
    grid.append(...members.map((card) => makeTile(card, group)));
    return members.length === GRID_AT_ONCE;
  });
  return page;
}
