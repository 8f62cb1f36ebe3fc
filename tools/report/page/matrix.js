// The matrix has a row for each sender and a column for each receiver; in a large job, for each block of them. One more
// row holds the receives from any source.

const CELLS = Math.ceil(ranks.length / data.matrix.block);
const MARGIN = 52;
const SIDE = Math.min(40, 300 / CELLS);
const ANY_TOP = MARGIN + CELLS * SIDE + 6;

/** @param {number} cell */
const ranksAt = (cell) => ranks.slice(cell * data.matrix.block, (cell + 1) * data.matrix.block);

/**
 * @param {number} row CELLS for any source
 * @param {number} column
 */
const areaOf = (row, column) => ({
    x: MARGIN + column * SIDE, y: row === CELLS ? ANY_TOP : MARGIN + row * SIDE, width: SIDE, height: row === CELLS ? Math.max(SIDE, 14) : SIDE,
});

/** @param {Element} picture */
function addAxes(picture) {
    const guilty = causes.size <= 4 ? [...causes].map((rank) => Math.floor(rank / data.matrix.block)) : [];
    const step = Math.ceil(CELLS / (ranks.length > 100 ? 5 : 8));
    add(picture, "text", "to rank", { x: MARGIN + (CELLS * SIDE) / 2, y: 14 });
    add(picture, "text", "from", { x: 20, y: MARGIN - 12 });
    add(picture, "text", "any", { x: 24, y: ANY_TOP + areaOf(CELLS, 0).height / 2 });
    /** @type {number[]} */
    const named = [];
    for (const cell of [...guilty, ...Array(CELLS).keys()]) {
        if (!(guilty.includes(cell) || cell % step === 0) || named.some((other) => Math.abs(other - cell) < step)) continue;
        named.push(cell);
        const [name, middle, kind] = [ranksAt(cell)[0].name, MARGIN + (cell + 0.5) * SIDE, guilty.includes(cell) ? "cause" : ""];
        add(picture, "text", name, { x: middle, y: MARGIN - 12, class: kind });
        add(picture, "text", name, { x: 24, y: middle, class: kind });
    }
}

function showMatrix() {
    const picture = byId("matrix");
    const width = MARGIN + CELLS * SIDE + 20;
    picture.setAttribute("viewBox", `0 0 ${width} ${ANY_TOP + areaOf(CELLS, 0).height + 2}`);
    picture.style.width = `${width}px`;
    add(picture, "rect", "", { ...areaOf(0, 0), width: CELLS * SIDE, height: CELLS * SIDE, class: "idle" });
    add(picture, "rect", "", { ...areaOf(CELLS, 0), width: CELLS * SIDE, class: "idle" });
    addAxes(picture);
    /** @type {Map<string, string>} */
    const descriptions = new Map();
    for (const [from, column, sent, awaited, absent] of data.matrix.cells) {
        const row = from === ANY ? CELLS : from;
        const area = areaOf(row, column);
        const kind = sent && awaited ? "both" : sent ? "sent" : awaited ? "awaited" : "absent";
        add(picture, "rect", "", { ...area, class: `cell ${kind}`, "stroke-width": SIDE > 8 ? 1 : 0 });
        const count = [sent, awaited].filter(Boolean).join("/");
        if (count && 7 * count.length < SIDE) add(picture, "text", count, { x: area.x + SIDE / 2, y: area.y + area.height / 2, class: "count" });
        descriptions.set(`${row} ${column}`, `${sent} sent, ${awaited} awaited${absent ? "; awaited in a collective" : ""}`);
    }

    const cursor = add(picture, "rect", "", { class: "cursor" });
    let [row, column] = [Math.floor((data.findings[0]?.ranks[0] ?? 0) / data.matrix.block), 0];
    const moveTo = (/** @type {number} */ newRow, /** @type {number} */ newColumn) => {
        [row, column] = [Math.min(Math.max(newRow, 0), CELLS), Math.min(Math.max(newColumn, 0), CELLS - 1)];
        for (const [name, value] of Object.entries(areaOf(row, column))) cursor.setAttribute(name, String(value));
        const what = descriptions.get(`${row} ${column}`) ?? "0 sent, 0 awaited";
        byId("cell").textContent = `From ${listOf(ranksAt(row)) || "any"} to ${listOf(ranksAt(column))}: ${what}`;
    };
    const chooseCell = () => choose(listOf([...new Set([row, column])].sort((a, b) => a - b).flatMap(ranksAt)));
    /** @param {MouseEvent} event */
    const follow = (event) => {
        const { left, top, width: drawn } = picture.getBoundingClientRect();
        const [down, across] = [event.clientY - top, event.clientX - left].map((at) => Math.floor(((at * width) / drawn - MARGIN) / SIDE));
        moveTo(down, across);
    };
    picture.onmousemove = follow;
    picture.onclick = (event) => {
        follow(event);
        chooseCell();
    };
    picture.onfocus = () => moveTo(row, column);
    picture.onkeydown = (event) => {
        const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
        if (step) moveTo(row + step[0], column + step[1]);
        else if (event.key === "Enter") chooseCell();
        else return;
        event.preventDefault();
    };
}
