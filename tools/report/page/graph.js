// The graph: one column of boxes, with waits to its right and unreceived messages to its left. Nothing can overlap, and
// it is as readable on a phone as on a wall.

const CHARACTER_WIDTH = 7.9;
const LINE_HEIGHT = 17;
const LINE_LENGTH = 30;
const LANE_WIDTH = 11;
const PORT_HEIGHT = 9;
const BOX_GAP = 14;

/** Each box is followed by one that it waits for, so that a cycle reads from top to bottom. */
function orderOfBoxes() {
    /** @type {Set<number>} */
    const order = new Set();
    const visit = (/** @type {number} */ box) => {
        if (order.has(box)) return;
        order.add(box);
        for (const { from, to, message } of data.graph.arrows) if (from === box && !message) visit(to);
    };
    data.graph.boxes.forEach((_, box) => visit(box));
    return [...order];
}

/** @param {string} label */
const wrapped = (label) => label.split("\n").flatMap((line) => line.match(new RegExp(`.{1,${LINE_LENGTH}}(?= |$)|.{${LINE_LENGTH}}`, "gu")) ?? []);

/**
 * Short arrows keep nearest to the boxes, and share a lane where they do not meet.
 * @param {number[]} order
 */
function routeArrows(order) {
    const routes = data.graph.arrows.map((arrow) => {
        const [top, bottom] = [order.indexOf(arrow.from), order.indexOf(arrow.to)].sort((a, b) => a - b);
        return { ...arrow, top, bottom, lane: -1, fromY: 0, toY: 0 };
    });
    routes.sort((a, b) => a.bottom - a.top - (b.bottom - b.top));
    for (const route of routes) {
        const meets = (/** @type {typeof route} */ other) =>
            other.message === route.message && ((other.top < route.bottom && route.top < other.bottom) || (other.top === route.top && other.bottom === route.bottom));
        const taken = new Set(routes.filter(meets).map(({ lane }) => lane));
        do ++route.lane;
        while (taken.has(route.lane));
    }
    return routes;
}

/**
 * Spreads the ends of one side's arrows over a box. The inner lanes end nearest to its corners, so that they do not cross.
 * @param {ReturnType<typeof routeArrows>} routes
 * @param {number} box
 * @param {number} place in the column
 */
function portsOf(routes, box, place) {
    const ends = routes.flatMap((route) => /** @type {const} */ (["from", "to"]).filter((end) => route[end] === box).map((end) => ({ route, end })));
    const height = (/** @type {(typeof ends)[0]} */ { route }) => (route.top < place ? -1 : route.bottom > place ? 1 : 0) * (1000 - route.lane);
    return ends.sort((a, b) => height(a) - height(b));
}

function showGraph() {
    const { boxes, left_out } = data.graph;
    const order = orderOfBoxes();
    const routes = routeArrows(order);
    const sides = [true, false].map((message) => routes.filter((route) => route.message === message));
    const [left, right] = sides.map((side) => LANE_WIDTH * (Math.max(0, ...side.map(({ lane }) => lane)) + (side.length ? 2 : 0.2)));
    const titleOf = (/** @type {number} */ box) => boxes[box].label.split("\n")[0];
    const linesOf = (/** @type {number} */ box) => [
        ...wrapped(boxes[box].label).map((text, line) => ({ text, kind: line ? "" : "title" })),
        ...sides[0].filter(({ to }) => to === box).slice(0, 3).flatMap(({ from, label }) => wrapped(`${label}, from ${titleOf(from).replace(" ", "\u00a0")}`)).map((text) => ({ text, kind: "message" })),
    ];
    const width = 16 + CHARACTER_WIDTH * Math.max(...order.flatMap(linesOf).map(({ text }) => text.length));

    const picture = add(byId("graph"), "svg", "", { role: "group", "aria-label": "Who waits for whom" });
    let top = 2;
    order.forEach((box, place) => {
        const lines = linesOf(box);
        const ports = sides.map((side) => portsOf(side, box, place));
        const height = Math.max(10 + LINE_HEIGHT * lines.length, ...ports.map(({ length }) => PORT_HEIGHT * (length + 1)));
        const awaited = sides[1].filter(({ from }) => from === box).map(({ label, to }) => `${label} ${titleOf(to)}`);
        const node = add(picture, "g", "", {
            class: boxes[box].cause ? "node cause" : "node", tabindex: 0, role: "button", "aria-label": [boxes[box].label, ...awaited].join("; "),
        });
        add(node, "rect", "", { x: left, y: top, width, height, rx: 6 });
        lines.forEach(({ text, kind }, line) => add(node, "text", text, { x: left + 8, y: top + LINE_HEIGHT * (line + 1), class: kind }));
        node.onclick = () => choose(boxes[box].ranks.replace(/(\d+:)(\S+)/g, (_, world, list) => world + list.replaceAll(",", `,${world}`)));
        node.onkeydown = (event) => {
            if (!["Enter", " "].includes(event.key)) return;
            event.preventDefault();
            node.dispatchEvent(new Event("click"));
        };
        for (const side of ports) side.forEach(({ route, end }, port) => (route[`${end}Y`] = top + (height * (port + 1)) / (side.length + 1)));
        top += height + BOX_GAP;
    });
    for (const { from, to, label, message, lane, fromY, toY } of routes) {
        const [edge, outwards] = message ? [left, -1] : [left + width, 1];
        const kind = message ? "message" : label.endsWith("any") ? "any" : "";
        const arrow = add(picture, "g", "", { class: `arrow ${kind} ${!message && boxes[from].cause ? "cause" : ""}` });
        add(arrow, "title", message ? `${titleOf(from)} to ${titleOf(to)}: ${label}` : `${titleOf(from)} ${label} ${titleOf(to)}`);
        add(arrow, "path", "", { d: `M${edge} ${fromY}h${outwards * LANE_WIDTH * (lane + 1.5)}V${toY}H${edge + 7 * outwards}` });
        add(arrow, "polygon", "", { points: `${edge},${toY} ${edge + 8 * outwards},${toY - 4} ${edge + 8 * outwards},${toY + 4}` });
    }

    picture.setAttribute("viewBox", `0 0 ${left + width + right} ${top}`);
    let scale = 1;
    const zoom = (/** @type {number} */ factor) => {
        scale = Math.min(Math.max(scale * factor, 0.25), 4);
        picture.style.width = `${scale * (left + width + right)}px`;
    };
    zoom(1);
    byId("zoom-in").onclick = () => zoom(1.25);
    byId("zoom-out").onclick = () => zoom(0.8);
    if (left_out) add(byId("graph"), "p", `${left_out} more arrows are not drawn.`, { class: "quiet" });
}
