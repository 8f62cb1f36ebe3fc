// @ts-check
"use strict";

/**
 * @typedef {{headline: string, details: string[], ranks: number[]}} Finding
 * @typedef {{verdict: string, headline: string, findings: Finding[], notes: string[], svg: string, no_picture: string,
 *            stacks: string, strings: string[], ranks: [string, ...number[]][], operations: number[][]}} Data
 */

const ANY = -1;
const UNKNOWN = -2;
const NO_TAG = -3;
const ROWS_PER_PAGE = 200;
const MOST_CELLS = 80;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} name */
const field = (name) => /** @type {HTMLInputElement} */ (document.querySelector(`[name=${name}]`));

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");
const ranks = data.ranks.map(([name, host, pid, doing, box, whole]) => ({
    name, host: data.strings[host], pid, doing: data.strings[doing], box, whole,
}));
const operations = data.operations.map(([rank, comm, queue, peer, tag, bytes, contents]) => ({
    rank, comm: data.strings[comm], queue: data.strings[queue], peer, tag, bytes, contents: data.strings[contents],
}));
// The ranks at fault come first, and MPICH's own messages last. The sort is stable, so queues keep their order.
const causes = new Set(data.findings[0]?.ranks);
const weight = (/** @type {{rank: number, tag: number}} */ each) => (each.tag === NO_TAG ? 2 : causes.has(each.rank) ? 0 : 1);
operations.sort((a, b) => weight(a) - weight(b));

/**
 * Everything from the job enters the page through here, as text.
 * @param {Element} parent
 * @param {string} tag
 * @param {string} [text]
 */
function add(parent, tag, text = "") {
    const element = parent.appendChild(document.createElement(tag));
    element.textContent = text;
    return element;
}

/** @param {number} value */
const shown = (value) => (value === ANY ? "any" : value === UNKNOWN ? "?" : value === NO_TAG ? "-" : String(value));

/** @param {string} name such as "7", or "1:7" in a spawned world */
function split(name) {
    const world = name.slice(0, name.indexOf(":") + 1);
    return { world, number: Number(name.slice(world.length)) };
}

/** @param {{name: string}[]} some in ascending order */
function listOf(some) {
    /** @type {{world: string, first: number, last: number}[]} */
    const runs = [];
    for (const { world, number } of some.map(({ name }) => split(name))) {
        const run = runs[runs.length - 1];
        if (run?.world === world && run.last === number - 1) run.last = number;
        else runs.push({ world, first: number, last: number });
    }
    return runs.map(({ world, first, last }) => world + first + (last > first ? `-${last}` : "")).join(",");
}

/**
 * Other filters are cleared, since they might hide what was clicked.
 * @param {string} list
 */
function choose(list) {
    for (const name of ["comm", "queue", "tag"]) field(name).value = "";
    field("ranks").value = list;
    showOperations();
    byId("queues").scrollIntoView();
}

/**
 * @param {Element} parent
 * @param {number} rank
 * @param {string} [prefix]
 */
function addRank(parent, rank, prefix = "") {
    if (rank < 0) return parent.append(shown(rank));
    const button = add(parent, "button", prefix + ranks[rank].name);
    button.className = "rank";
    button.onclick = () => choose(ranks[rank].name);
}

/**
 * @param {string} list such as "0-3,7", or "1:0-3" for a spawned world
 * @returns {boolean[]} for each rank, whether the list has it
 */
function ranksIn(list) {
    const wanted = [...list.matchAll(/(\d+:)?(\d+)(?:-(\d+))?/g)].map(([, world = "", first, last = first]) => ({
        world, first: Number(first), last: Number(last),
    }));
    return ranks.map(({ name }) => {
        const { world, number } = split(name);
        return list.trim() === "" || wanted.some((run) => number >= run.first && number <= run.last && run.world === world);
    });
}

function showOperations(limit = ROWS_PER_PAGE) {
    const chosen = ranksIn(field("ranks").value);
    const [comm, queue, tag] = ["comm", "queue", "tag"].map((name) => field(name).value);
    const matching = operations.filter((each) =>
        chosen[each.rank] && (!comm || each.comm === comm) && (!queue || each.queue === queue) && (!tag.trim() || shown(each.tag) === tag.trim()));

    const body = byId("operations");
    body.replaceChildren();
    for (const each of matching.slice(0, limit)) {
        const row = add(body, "tr");
        addRank(add(row, "td"), each.rank);
        add(row, "td", each.comm);
        add(row, "td", each.queue);
        addRank(add(row, "td"), each.peer);
        for (const text of [shown(each.tag), shown(each.bytes), each.contents]) add(row, "td", text);
    }
    const only = chosen.indexOf(true) === chosen.lastIndexOf(true) ? ranks[chosen.indexOf(true)] : undefined;
    const about = only ? `Rank ${only.name}${only.pid ? `, process ${only.pid}` : ""}${only.host ? ` on ${only.host}` : ""}: ${only.doing}. ` : "";
    const caveat = ranks.some(({ whole }, rank) => chosen[rank] && !whole) ? " There may be more: not every queue is in this report." : "";
    byId("chosen").textContent = `${about}Showing ${Math.min(limit, matching.length)} of ${matching.length} operations.${caveat}`;
    byId("more").hidden = matching.length <= limit;
    byId("more").onclick = () => showOperations(limit + 5 * ROWS_PER_PAGE);
}

function showVerdict() {
    document.title = byId("verdict").textContent = data.headline;
    byId("verdict").className = data.verdict;
    for (const finding of data.findings) {
        const heading = add(byId("findings"), "h3", finding.headline);
        for (const rank of finding.ranks.slice(0, 6)) addRank(heading, rank, "rank ");
        const list = add(byId("findings"), "ul");
        for (const detail of finding.details) add(list, "li", detail);
    }
    for (const note of data.notes) add(byId("notes"), "li", note);
}

function showGraph() {
    if (!data.svg) return add(byId("graph"), "p", data.no_picture);
    const picture = new DOMParser().parseFromString(data.svg, "image/svg+xml").documentElement;
    byId("graph").append(picture);
    // The page has given the caption already, and the tooltips are only Graphviz's names for things.
    for (const extra of picture.querySelectorAll("title, .graph > text, .graph > polygon")) extra.remove();
    const { x, y, width, height } = /** @type {SVGSVGElement} */ (byId("graph").firstElementChild).getBBox();
    picture.setAttribute("viewBox", `${x - 2} ${y - 2} ${width + 4} ${height + 4}`);
    picture.setAttribute("height", `${height + 4}pt`);
    picture.setAttribute("width", `${width + 4}pt`);
    for (const element of picture.querySelectorAll("[id^=box]"))
        element.addEventListener("click", () => choose(listOf(ranks.filter(({ box }) => `box${box}` === element.id))));
}

// The matrix has a row for each sender and a column for each receiver; in a large job, for each block of them.
// One more row holds the receives from any source.
const BLOCK = Math.ceil(ranks.length / MOST_CELLS);
const CELLS = Math.ceil(ranks.length / BLOCK);
const MARGIN = 100;

/** @param {number} cell */
const ranksAt = (cell) => ranks.slice(cell * BLOCK, (cell + 1) * BLOCK);

function countTraffic() {
    const traffic = Array.from({ length: CELLS + 1 }, () => Array.from({ length: CELLS }, () => ({ sent: 0, awaited: 0 })));
    for (const { rank, peer, queue } of operations) {
        if (peer === UNKNOWN || !["send", "receive", "unexpected"].includes(queue)) continue;
        const [from, to] = (queue === "send" ? [rank, peer] : [peer, rank]).map((each) => (each === ANY ? CELLS : Math.floor(each / BLOCK)));
        if (to < CELLS) traffic[from][to][queue === "receive" ? "awaited" : "sent"] += 1;
    }
    return traffic;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {ReturnType<typeof countTraffic>} traffic
 * @param {number} side of a cell
 * @param {number} anyTop where the last row starts
 */
function drawMatrix(pen, traffic, side, anyTop) {
    const gap = side > 16 ? 2 : 0;
    const anyHeight = pen.canvas.height - anyTop;
    Object.assign(pen, { font: "24px system-ui, sans-serif", textBaseline: "middle", textAlign: "center" });
    traffic.forEach((row, from) => row.forEach(({ sent, awaited }, to) => {
        const [left, top, height] = [MARGIN + to * side, ...(from === CELLS ? [anyTop, anyHeight] : [MARGIN + from * side, side])];
        pen.fillStyle = sent && awaited ? "#b91c1c" : sent ? "#2563eb" : awaited ? "#d97706" : "#f3f4f6";
        pen.fillRect(left + gap, top + gap, Math.ceil(side) - 2 * gap, Math.ceil(height) - 2 * gap);
        pen.fillStyle = "#fff";
        if (side > 40 && sent + awaited) pen.fillText(String(sent + awaited), left + side / 2, top + height / 2, side - 8);
    }));
    pen.fillStyle = "#374151";
    pen.fillText("to rank", MARGIN + (CELLS * side) / 2, 30);
    pen.fillText("from", 40, MARGIN - 22);
    pen.fillText("any", 45, anyTop + anyHeight / 2);
    for (let cell = 0; cell < CELLS; cell += Math.ceil(CELLS / (ranks.length > 100 ? 5 : 8))) {
        pen.fillText(ranksAt(cell)[0].name, MARGIN + (cell + 0.5) * side, MARGIN - 22);
        pen.fillText(ranksAt(cell)[0].name, 45, MARGIN + (cell + 0.5) * side + 4);
    }
}

function showMatrix() {
    const canvas = /** @type {HTMLCanvasElement} */ (byId("matrix"));
    const side = Math.min(80, (760 - MARGIN) / CELLS);
    const anyTop = MARGIN + CELLS * side + 12;
    // It is drawn at twice its size, for sharp screens.
    canvas.width = Math.ceil(MARGIN + CELLS * side);
    canvas.height = Math.ceil(anyTop + Math.max(side, 28));
    canvas.style.width = `${canvas.width / 2}px`;
    const traffic = countTraffic();
    drawMatrix(/** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d")), traffic, side, anyTop);

    /**
     * @param {MouseEvent} event
     * @returns {number[]} the row and column, or nothing
     */
    function cellAt(event) {
        const [row, column] = [event.offsetY, event.offsetX].map((at) => Math.floor(((at * canvas.width) / canvas.clientWidth - MARGIN) / side));
        return row < 0 || column < 0 || column >= CELLS ? [] : [Math.min(row, CELLS), column];
    }
    canvas.onmouseleave = () => (byId("cell").textContent = "");
    canvas.onmousemove = (event) => {
        const [from, to] = cellAt(event);
        const cell = traffic[from]?.[to];
        byId("cell").textContent = cell ? `From ${listOf(ranksAt(from)) || "any"} to ${listOf(ranksAt(to))}: ${cell.sent} sent, ${cell.awaited} awaited` : "";
    };
    canvas.onclick = (event) => {
        const cells = [...new Set(cellAt(event))].sort((a, b) => a - b);
        if (cells.length) choose(listOf(cells.flatMap(ranksAt)));
    };
}

function showFilters() {
    for (const name of /** @type {const} */ (["comm", "queue"])) {
        add(field(name), "option", "all").setAttribute("value", "");
        for (const value of [...new Set(operations.map((each) => each[name]))].sort()) add(field(name), "option", value).setAttribute("value", value);
    }
    const form = byId("filters");
    form.oninput = () => showOperations();
    form.onsubmit = (event) => event.preventDefault();
    form.onreset = () => setTimeout(() => showOperations());
}

showVerdict();
showGraph();
showMatrix();
byId("stacks").textContent = data.stacks;
showFilters();
showOperations();
