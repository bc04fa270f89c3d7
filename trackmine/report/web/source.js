// Where the data comes from: the page itself in a report, and the server in a review.

const content = JSON.parse(byId("content").textContent);
const live = content.live;

/** Every card seen so far, by track id. A track has one card, wherever it is shown. */
const cards = new Map(Object.entries(content.cards ?? {}));

function remember(card) {
  const known = cards.get(card.track_id) ?? {};
  if (known.version !== card.version) known.detail = known.filmstrip = null; // its boxes were corrected
  cards.set(card.track_id, Object.assign(known, { gone: false }, card));
  return known;
}

const token = new URLSearchParams(location.search).get("token") ?? "";
const address = (path, query) => `${path}?${new URLSearchParams({ ...query, token })}`;

async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("trackmine review does not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const ask = (path, query) => request(address(`api/${path}`, query));
const post = (path, body = {}) => request(address(`api/${path}`), { method: "POST", body: JSON.stringify(body) });

async function loadCards(track_ids) {
  const found = (await post("cards", { track_ids })).map(remember);
  const present = new Set(found.map((card) => card.track_id));
  for (const id of track_ids) if (!present.has(id) && cards.has(id)) cards.get(id).gone = true;
  return found;
}

/** Some of a list of ids, in the way that `members` chooses them. */
function pick(ids, limit, { skip = [], last = false }) {
  const shown = new Set(skip);
  const rest = ids.filter((id) => !shown.has(id));
  return last ? rest.slice(-limit) : rest.slice(0, limit);
}

// `members` gives a group's first tracks, or its `last`, that are not among `skip`. Skipping by id stays right while
// edits change the group. A group with `tracks` holds its own ids, and `measures` are a ranked group's distances.
const served = {
  crop: (card) => address("crop", { track_id: card.track_id, version: card.version }),
  picture: ({ sequence }, frame, stored) => address(stored ? "thumbnail" : "picture", { sequence, frame }),
  reach: (group) => group.size,
  async members(group, limit, choice = {}) {
    if (group.tracks) return loadCards(pick(group.tracks, limit, choice));
    return (await post("group", { key: group.key, limit, ...choice })).map(({ measure, ...card }) => {
      group.measures?.set(card.track_id, measure);
      return remember(card);
    });
  },
  async map() {
    const answer = await ask("map");
    answer.cards.forEach(remember);
    return answer.places;
  },
};

function embeddedMembers({ key, measures }) {
  if (!key.startsWith("similar:")) return content.members[key] ?? [];
  const card = cards.get(key.slice("similar:".length));
  if (!card?.similar) return [];
  const near = [[card.track_id, 0], ...card.similar.map(([index, distance]) => [content.ids[index], distance])];
  for (const [id, distance] of near) measures?.set(id, distance);
  return near.map(([id]) => id);
}

const embedded = {
  crop: (card) => card.crop,
  picture: (card) => card.picture,
  reach: (group) => embeddedMembers(group).length,
  members: async (group, limit, choice = {}) => pick(embeddedMembers(group), limit, choice).map((id) => cards.get(id)),
  map: async () => content.map,
};

const source = live ? served : embedded;

let groupsByKey;
const findGroup = (key) => groupsByKey.get(key);

function setPages(pages) {
  const groups = Object.values(Object.assign(content.pages, pages)).flat();
  groupsByKey = new Map(groups.map((group) => [group.key, group]));
}

setPages({});
