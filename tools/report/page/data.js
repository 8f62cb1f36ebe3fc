// The job's data, and what every part of the page uses. The scripts of this folder are joined into one.
"use strict";

/**
 * @typedef {{headline: string, details: string[], ranks: number[]}} Finding
 * @typedef {{label: string, cause: boolean, ranks: string}} Box
 * @typedef {{from: number, to: number, label: string, message: boolean}} Arrow
 * @typedef {{verdict: string, headline: string, provenance: string, filter: string, findings: Finding[],
 *            doubts: string[], notes: string[], graph: {boxes: Box[], arrows: Arrow[], left_out: number},
 *            waits: string[][], waits_left_out: number, matrix: {block: number, cells: number[][]}, stacks: string,
 *            history: string, strings: string[], ranks: [string, ...number[]][], operations: number[][]}} Data
 */

const ANY = -1;
const UNKNOWN = -2;
const NO_TAG = -3;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");
const ranks = data.ranks.map(([name, host, pid, doing, whole]) => {
    const [number, world = 0] = name.split(":").reverse().map(Number);
    return { name, world, number, host: data.strings[host], pid, doing: data.strings[doing], whole };
});
const operations = data.operations.map(([rank, comm, queue, peer, tag, bytes, contents, remarks, awaited]) => ({
    rank, peer, tag, bytes, awaited,
    comm: data.strings[comm], queue: data.strings[queue], contents: data.strings[contents], remarks: data.strings[remarks],
}));
const causes = new Set(data.findings[0]?.ranks);

/**
 * Everything from the job enters the page through here, as text.
 * @param {Element} parent
 * @param {string} tag
 * @param {string} [text]
 * @param {Record<string, string | number>} [attributes]
 */
function add(parent, tag, text = "", attributes = {}) {
    const namespace = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
    const element = /** @type {HTMLElement} */ (parent.appendChild(document.createElementNS(namespace, tag)));
    element.textContent = text;
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    return element;
}

/**
 * @param {typeof ranks} some in ascending order
 * @returns {string} such as "0-3,7,1:0"
 */
function listOf(some) {
    /** @type {{world: number, first: number, last: number}[]} */
    const runs = [];
    for (const { world, number } of some) {
        const run = runs.at(-1);
        if (run?.world === world && run.last === number - 1) run.last = number;
        else runs.push({ world, first: number, last: number });
    }
    return runs.map(({ world, first, last }) => (world ? `${world}:` : "") + first + (last > first ? `-${last}` : "")).join(",");
}
