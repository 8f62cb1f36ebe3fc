// The table of operations, and its filters. Those are kept in the address, so they outlast a visit to another page.

const ROWS_PER_PAGE = 200;
const FILTERS = ["ranks", "comm", "queue", "tag"];

/** @param {string} name */
const field = (name) => /** @type {HTMLInputElement} */ (document.querySelector(`[name=${name}]`));
/** @param {number} value */
const shown = (value) => (value === ANY ? "any" : value === UNKNOWN ? "?" : value === NO_TAG ? "-" : String(value));

/**
 * Other filters are cleared, since they might hide what was chosen.
 * @param {string} list
 */
function choose(list) {
    for (const name of FILTERS) field(name).value = name === "ranks" ? list : "";
    filter();
    byId("queues").scrollIntoView();
    byId("queues").focus();
}

/**
 * @param {Element} parent
 * @param {number} rank
 * @param {string} [prefix]
 */
function addRank(parent, rank, prefix = "") {
    if (rank < 0) return parent.append(shown(rank));
    add(parent, "button", prefix + ranks[rank].name, { class: "rank" }).onclick = () => choose(ranks[rank].name);
}

/**
 * As --ranks reads it. Throws the reason if it cannot.
 * @param {string} list
 * @returns {boolean[]} for each rank, whether the list has it
 */
function ranksIn(list) {
    const pieces = list.replace(/(?<=\d) +(?=\d)/g, ",").replaceAll(" ", "").split(",").filter(Boolean);
    const wanted = pieces.map((piece) => {
        const [, world = 0, first, last = first] = piece.match(/^(?:(\d+):)?(\d+)(?:-(\d+))?$/) ?? [];
        if (!(Number(first) <= Number(last))) throw `'${piece}' is not a rank or a range of ranks; write them like 0-3,7`;
        return { world: Number(world), first: Number(first), last: Number(last) };
    });
    // The list of a box may have thousands of pieces, in a job of a million ranks.
    const chosen = ranks.map(() => list.trim() === "");
    const starts = new Map(wanted.map(({ world }) => [world, 0]));
    for (const world of starts.keys()) starts.set(world, ranks.findIndex((rank) => rank.world === world));
    for (const { world, first, last } of wanted)
        for (let node = (starts.get(world) ?? 0) + first; ranks[node]?.world === world && ranks[node].number <= last; ++node) chosen[node] = true;
    if (!chosen.includes(true)) throw `The job has none of the ranks ${list}`;
    return chosen;
}

/** @param {string} text as --tag reads it */
function tagIn(text) {
    if (text !== "" && !(/^-?\d+$/.test(text) && Number(text) >= ANY)) throw `'${text}' is not a tag; give a decimal number, or -1 for MPI_ANY_TAG`;
    return text === "" ? undefined : Number(text);
}

/**
 * Each page takes the place of the last, so that it is as quick to show as the first.
 * @param {typeof operations} matching
 * @param {number} first
 */
function showPage(matching, first) {
    const body = byId("operations");
    const page = matching.slice(first, first + ROWS_PER_PAGE);
    body.replaceChildren();
    for (const each of page) {
        const row = add(body, "tr", "", each.awaited ? { class: "awaited" } : {});
        addRank(add(row, "td"), each.rank);
        add(row, "td", each.comm);
        add(row, "td", each.queue);
        addRank(add(row, "td"), each.peer);
        const remarks = [each.awaited ? "its call waits on this" : "", each.remarks].filter(Boolean).join(", ");
        for (const text of [shown(each.tag), shown(each.bytes), each.contents, remarks]) add(row, "td", text);
    }
    byId("count").textContent = page.length ? `Showing ${first + 1}-${first + page.length} of ${matching.length} operations.` : "No operation is listed.";
    byId("pages").hidden = matching.length <= ROWS_PER_PAGE;
    for (const [id, target] of Object.entries({ previous: first - ROWS_PER_PAGE, next: first + ROWS_PER_PAGE })) {
        const exists = target >= 0 && target < matching.length;
        byId(id).ariaDisabled = String(!exists);
        byId(id).onclick = () => exists && showPage(matching, target);
    }
}

function showOperations() {
    try {
        const chosen = ranksIn(field("ranks").value);
        const tag = tagIn(field("tag").value.trim());
        const [comm, queue] = [field("comm").value, field("queue").value];
        // As in the text report, the library's own messages are shown only if they are asked for.
        const isWanted = (/** @type {(typeof operations)[0]} */ each) =>
            chosen[each.rank] && (!comm || each.comm === comm) && (queue ? each.queue === queue : each.tag !== NO_TAG) && (tag === undefined || each.tag === tag);
        showPage(operations.filter(isWanted), 0);
        const only = chosen.indexOf(true) === chosen.lastIndexOf(true) ? ranks[chosen.indexOf(true)] : undefined;
        byId("chosen").textContent = only ? `Rank ${only.name}${only.pid ? `, process ${only.pid}` : ""}${only.host ? ` on ${only.host}` : ""}: ${only.doing}` : "";
        if (data.filter || ranks.some(({ whole }, rank) => chosen[rank] && !whole)) byId("count").append(" There may be more: not every queue is in this report.");
        byId("problem").textContent = "";
    } catch (problem) {
        if (typeof problem !== "string") throw problem;
        showPage([], 0);
        byId("chosen").textContent = "";
        byId("problem").textContent = problem;
    }
}

function filter() {
    const filled = FILTERS.filter((name) => field(name).value).map((name) => [name, field(name).value]);
    showOperations();
    history.replaceState(null, "", `#${new URLSearchParams(filled)}`);
}

function restoreFilters() {
    const kept = new URLSearchParams(location.hash.slice(1));
    for (const name of FILTERS) field(name).value = kept.get(name) ?? "";
    showOperations();
}

function showQueues() {
    // What the ranks at fault wait on comes first. The sort is stable, so the rest of each queue keeps its order.
    const weight = (/** @type {(typeof operations)[0]} */ each) => (causes.has(each.rank) ? 0 : 2) + (each.awaited ? 0 : 1);
    operations.sort((a, b) => weight(a) - weight(b));
    for (const [name, all] of /** @type {const} */ ([["comm", "all"], ["queue", "all but collective"]])) {
        add(field(name), "option", all, { value: "" });
        for (const value of [...new Set(operations.map((each) => each[name]))].sort()) add(field(name), "option", value, { value });
    }
    const form = byId("filters");
    form.oninput = filter;
    form.onsubmit = (event) => event.preventDefault();
    form.onreset = () => setTimeout(filter);
    window.onhashchange = window.onpageshow = restoreFilters;
    restoreFilters();
}
