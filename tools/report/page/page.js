// The parts of the page that are only text, and the start of it all.

function showVerdict() {
    document.title = byId("verdict").textContent = data.headline;
    byId("verdict").className = data.verdict;
    byId("provenance").textContent = data.provenance;
    if (data.filter) byId("narrowed").textContent = `Made with${data.filter}: other operations are left out of the queues. All else covers the whole job.`;
    for (const finding of data.findings) {
        const heading = add(byId("findings"), "h3", finding.headline);
        for (const rank of finding.ranks.slice(0, 6)) addRank(heading, rank, "rank ");
        const list = add(byId("findings"), "ul");
        for (const detail of finding.details) add(list, "li", detail);
    }
    for (const doubt of data.doubts) add(byId("doubts"), "li", `Unless ${doubt}`);
    for (const note of data.notes) add(byId("notes"), "li", note);
}

function showWaits() {
    const columns = [...data.waits[0].keys()].filter((column) => data.waits.slice(1).some((row) => row[column]));
    data.waits.forEach((cells, index) => {
        const row = add(byId("waits"), "tr");
        for (const column of columns) add(row, index ? "td" : "th", cells[column]);
    });
    if (data.waits_left_out) add(byId("waits"), "caption", `and ${data.waits_left_out} more rows; --all shows them`);
}

/** A long run of frames is folded but for its ends, so that the places where stacks part are in view. */
function showStacks() {
    const [keptBefore, keptAfter] = [1, 3];
    for (const [run, indent] of data.stacks.matchAll(/^( *)\S.*\n(?:\1[^\s[].*\n)*/gm)) {
        const lines = run.split(/(?<=\n)/);
        const hidden = lines.length > keptBefore + keptAfter + 2 ? lines.slice(keptBefore, -keptAfter) : [];
        add(byId("stacks"), "pre", (hidden.length ? lines.slice(0, keptBefore) : lines).join(""));
        if (!hidden.length) continue;
        const fold = add(byId("stacks"), "details");
        add(fold, "summary", `${hidden.length} more frames`).style.marginLeft = `${indent.length}ch`;
        add(fold, "pre", hidden.join(""));
        add(byId("stacks"), "pre", lines.slice(-keptAfter).join(""));
    }
}

showVerdict();
showGraph();
showWaits();
showMatrix();
showStacks();
byId("history").textContent = data.history;
byId("history-section").hidden = !data.history;
showQueues();
