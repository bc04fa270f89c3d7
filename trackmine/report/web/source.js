// Where the data comes from: the page itself in a report, and the server in a review.

const content = JSON.parse(byId("content").textContent);
const live = content.live;

/** Every card seen so far, by track id. A track has one card, wherever it is shown. */
const cards = new Map(Object.entries(content.cards ?? {}));

function remember(card) {
  cards.set(card.track_id, Object.assign(cards.get(card.track_id) ?? {}, card));
  return cards.get(card.track_id);
}

async function ask(path, body) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path.includes("?") ? path : address(path), options).catch(() => {
    throw new Error("trackmine review does not answer. Start it again, and reload this page.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const token = new URLSearchParams(location.search).get("token") ?? "";
const address = (path, query) => `${path}?${new URLSearchParams({ ...query, token })}`;

const served = {
  crop: (card) => address("crop", { track_id: card.track_id }),
  picture: ({ sequence, frame }) => address("frame", { sequence, frame }),
  reach: (group) => group.size,
  members: async (key, offset, limit) => (await ask(address("api/group", { key, offset, limit }))).map(remember),
  place: async (card) =>
    card.moments || Object.assign(card, await ask(address("api/detail", { track_id: card.track_id }))),
  async map() {
    const answer = await ask("api/map");
    answer.cards.forEach(remember);
    return answer.places;
  },
};

const embedded = {
  crop: (card) => card.crop,
  picture: (card) => card.picture,
  reach: (group) => content.members[group.key]?.length ?? 0,
  members: async (key, offset, limit) => content.members[key].slice(offset, offset + limit).map((id) => cards.get(id)),
  place: async () => {},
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
