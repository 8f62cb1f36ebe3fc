// @ts-check
"use strict";

/**
 * @typedef {{headline: string, details: string[], ranks: number[]}} Finding
 * @typedef {{verdict: string, headline: string, findings: Finding[], notes: string[], svg: string, no_picture: string,
 *            stacks: string, strings: string[], ranks: [string, number, number, number][], operations: number[][]}} Data
 */

const ANY = -1;
const UNKNOWN = -2;
const ROWS_PER_PAGE = 200;
const MOST_CELLS = 80;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} name */
const field = (name) => /** @type {HTMLInputElement} */ (document.querySelector(`[name=${name}]`));

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");
const ranks = data.ranks.map(([name, host, pid, doing]) => ({ name, host: data.strings[host], pid, doing: data.strings[doing] }));
const operations = data.operations.map(([rank, comm, queue, peer, tag, bytes, contents]) => ({
    rank, comm: data.strings[comm], queue: data.strings[queue], peer, tag, bytes, contents: data.strings[contents],
}));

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
const shown = (value) => (value === ANY ? "any" : value === UNKNOWN ? "?" : String(value));

/** @param {string} list */
function choose(list) {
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
    const wanted = [...list.matchAll(/(\d+:)?(\d+)(?:-(\d+))?/g)];
    return ranks.map(({ name }) => {
        const world = name.slice(0, name.indexOf(":") + 1);
        const number = Number(name.slice(world.length));
        return list.trim() === "" || wanted.some(([, w = "", first, last = first]) => w === world && number >= Number(first) && number <= Number(last));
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
    byId("chosen").textContent = `${about}Showing ${Math.min(limit, matching.length)} of ${matching.length} operations.`;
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
    for (const box of picture.querySelectorAll(".node"))
        box.addEventListener("click", () => choose(box.querySelector("text")?.textContent?.replace(/^ranks? |\.\.\..*/g, "") ?? ""));
}

/** A row for each sender and a column for each receiver; in a large job, for each block of them. */
function showMatrix() {
    const canvas = /** @type {HTMLCanvasElement} */ (byId("matrix"));
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const block = Math.ceil(ranks.length / MOST_CELLS);
    const cells = Math.ceil(ranks.length / block);
    const margin = 100;
    const side = (canvas.width - margin) / cells;

    /** @type {Map<number, {sent: number, awaited: number}>} */
    const traffic = new Map();
    for (const { rank, peer, queue } of operations) {
        if (peer < 0 || !["send", "receive", "unexpected"].includes(queue)) continue;
        const [from, to] = (queue === "send" ? [rank, peer] : [peer, rank]).map((each) => Math.floor(each / block));
        const cell = traffic.get(from * cells + to) ?? { sent: 0, awaited: 0 };
        cell[queue === "receive" ? "awaited" : "sent"] += 1;
        traffic.set(from * cells + to, cell);
    }
    pen.fillStyle = "#f3f4f6";
    pen.fillRect(margin, margin, cells * side, cells * side);
    const gap = side > 12 ? 2 : 0;
    for (const [index, { sent, awaited }] of traffic) {
        pen.fillStyle = sent && awaited ? "#b91c1c" : sent ? "#2563eb" : "#d97706";
        pen.globalAlpha = Math.min(1, 0.7 + Math.log10(sent + awaited) / 10);
        pen.fillRect(margin + (index % cells) * side + gap, margin + Math.floor(index / cells) * side + gap, side - 2 * gap, side - 2 * gap);
    }
    Object.assign(pen, { globalAlpha: 1, fillStyle: "#374151", font: "22px system-ui, sans-serif", textBaseline: "middle", textAlign: "center" });
    pen.fillText("to rank", margin + (cells * side) / 2, 40);
    pen.fillText("from", 50, margin - 20);
    for (let cell = 0; cell < cells; cell += Math.ceil(cells / 8)) {
        pen.fillText(ranks[cell * block].name, margin + (cell + 0.5) * side, margin - 20);
        pen.fillText(ranks[cell * block].name, 50, margin + (cell + 0.5) * side + 4);
    }

    /** @param {MouseEvent} event */
    const cellAt = (event) => [event.offsetY, event.offsetX].map((at) => Math.floor(((at * canvas.width) / canvas.clientWidth - margin) / side));
    /** @param {number} cell */
    const span = (cell) => [...new Set([cell * block, Math.min(ranks.length, (cell + 1) * block) - 1].map((rank) => ranks[rank].name))].join("-");
    const legend = "Blue: sent, not received. Orange: awaited. Red: both.";
    const inside = (/** @type {number} */ cell) => cell >= 0 && cell < cells;
    byId("cell").textContent = legend;
    canvas.onmouseleave = () => (byId("cell").textContent = legend);
    canvas.onmousemove = (event) => {
        const [from, to] = cellAt(event);
        const { sent, awaited } = traffic.get(from * cells + to) ?? { sent: 0, awaited: 0 };
        byId("cell").textContent = inside(from) && inside(to) ? `From ${span(from)} to ${span(to)}: ${sent} sends and unexpected, ${awaited} receives` : legend;
    };
    canvas.onclick = (event) => choose([...new Set(cellAt(event).filter(inside).map(span))].join(","));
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
