"""The HTML report in real Chromium."""

import re

import pytest
from builds import CONDA, DEBIAN, on
from conditions import RECORDER
from jobs import Job, expectation, from_one_look, look_until, mqdump, printed, report, settled
from pictures import HOSTILE, named_job, render

pytestmark = pytest.mark.every_build


def html_of(job, *words):
    look_until(lambda: report(job.pid), lambda document: document["verdict"] == "likely_deadlock")
    return render("html", job.pid, "--confirm", "0", *words)


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A page, and its job's snapshot."""
    snapshot = tmp_path_factory.mktemp("crowded") / "snapshot"
    with Job(DEBIAN, "crowded", ranks=2) as job:
        html = html_of(job)
        printed("capture", job.pid, "-o", snapshot)
    return html, snapshot


def test_the_verdict_comes_first(page, wrong_tag):
    page.open(wrong_tag["html"])
    verdict, finding, detail = page.find("body").text.splitlines()[:3]
    assert re.fullmatch(r"Deadlock in \S+hangs: 4 ranks on 1 host, no progress in 0.1 s", verdict)
    assert page.browser.title == verdict
    assert finding.startswith("Tag mismatch between ranks 1 and 3")
    assert detail.startswith("rank 1 waits in MPI_Recv")
    assert page.texts("#graph .node.cause .title") == ["rank 1", "rank 3"]
    assert {"rank 1 waits for rank 3", "rank 3 to rank 1: 1 unreceived, tag 1000"} < set(page.texts(".arrow title"))
    assert page.texts("#waits td:last-child") == ["rank 3", "rank 1", "ranks 1,3"]
    assert re.fullmatch(r"\[1,3\]\n.*MPI_Recv\n\[0,2\]\n.*MPI_Barrier", page.find("#stacks").text, re.DOTALL)
    assert page.texts("[src], [href]") == [], "it is one file"


def test_filters(page, wrong_tag):
    page.open(wrong_tag["html"])
    receive, other, message = ("1", "receive", "3", "0"), ("3", "receive", "1", "7"), ("1", "unexpected", "3", "1000")
    for fields, expected in [
        ({"comm": "grid"}, [receive, other, message]),
        ({"queue": "receive"}, [receive, other]),
        ({"tag": "1000"}, [message]),
        ({"tag": "1"}, []),
        ({"ranks": "0,2-3"}, [other]),
        ({"ranks": "1", "comm": "grid", "queue": "receive", "tag": "0"}, [receive]),
        ({}, [receive, other, message]),
    ]:
        page.fill(**fields)
        assert page.envelopes() == expected, fields
    page.fill(queue="collective receive")
    assert {(rank, tag) for rank, _, _, tag in page.envelopes()} == {("0", "-"), ("2", "-")}


@pytest.mark.parametrize(
    ("name", "values"),
    [("tag", ["-1", "05", "010", "5x", "-2"]), ("ranks", ["0 - 1", "0:1", "1 0", "1-0", "1-", "9", "1:0"])],
)
def test_filters_give_what_the_command_line_gives(page, crowded, name, values):
    html, snapshot = crowded
    page.open(html)
    for value in values:
        done = mqdump(snapshot, "--all", f"--{name}={value}")
        count = len(re.findall(r"^\d+ +MPI_COMM_WORLD +(?!collective)", done.stdout, re.MULTILINE))
        page.fill(**{name: value})
        assert bool(page.find("#problem").text) == (done.returncode == 2), value
        assert page.find("#count").text.endswith(f"of {count} operations." if count else "is listed."), value
        assert count or done.returncode == 2


def test_filters_outlast_a_visit_to_another_page(page, wrong_tag):
    page.open(wrong_tag["html"])
    page.fill(tag="1000")
    page.browser.get("about:blank")
    page.browser.back()
    assert page.find("[name=tag]").get_property("value") == "1000"
    assert page.envelopes() == [("1", "unexpected", "3", "1000")]


def test_clicking_a_rank_shows_its_operations(page, wrong_tag):
    page.open(wrong_tag["html"])
    everything = page.rows()
    for rank, click in [
        (3, lambda: page.click_box("rank 3")),
        (1, lambda: page.find("#findings button").click()),
        (3, lambda: page.find("#operations td:nth-child(4) button").click()),
    ]:
        page.fill(tag="1000")
        click()
        assert page.rows() == [row for row in everything if row[0] == str(rank)]
        assert re.match(
            rf"Rank {rank}, process {wrong_tag['pids'][rank]} on \S+: MPI_Recv at", page.find("#chosen").text
        )


def test_a_crowded_rank_with_a_deep_stack(page, crowded):
    page.open(crowded[0])
    page.click_box("rank 0")
    assert page.rows()[0][2:] == ("receive", "1", "2000", "4", "", "its call waits on this")
    assert page.texts("tr.awaited td:nth-child(5)") == ["2000"]
    page.fill(ranks="1")
    assert {"synchronous", "persistent", "probed"} <= {word for row in page.rows() for word in row[7].split(", ")}
    visible = page.find("#stacks").text.splitlines()
    assert [line.strip() for line in visible if "[" in line] == ["[0,1]", "[0]", "[1]"] and len(visible) < 14
    page.find("#stacks summary").click()
    assert len(page.find("#stacks").text.splitlines()) > 25


def test_the_matrix(page, wrong_tag):
    page.open(wrong_tag["html"])
    assert page.describe_cell(0, 2) == "From 0 to 2: 0 sent, 0 awaited"
    assert page.describe_cell(1, 3) == "From 1 to 3: 0 sent, 1 awaited"
    assert page.describe_cell(3, 1) == "From 3 to 1: 1 sent, 1 awaited"
    page.press("ENTER")
    assert page.find("[name=ranks]").get_property("value") == "1,3"
    page.fill()
    page.find("#matrix .cell.awaited").click()
    assert page.find("#cell").text.startswith("From 1 to 3")


@on(DEBIAN, CONDA["5.0.2"])
@pytest.mark.parametrize("scenario", ["send_ring", "synchronous_ring"])
def test_a_send_that_shows_at_both_ends_is_one_message(build, scenario, page):
    with Job(build, "hangs", scenario) as job:
        page.open(html_of(job))
    assert page.texts("#matrix .count") == ["1"] * 4


def test_a_rank_that_skips_a_collective_stands_out(page):
    with Job(DEBIAN, "hangs", "skips_to_shift", ranks=8, env=RECORDER) as job:
        settled(job, from_one_look(expectation(job)))
        page.open(html_of(job))
    rows = page.evaluate("[...document.querySelectorAll('.cell.absent')].map((cell) => cell.getAttribute('y'))")
    assert len(rows) == 6 and len(set(rows)) == 1
    assert page.texts("#matrix .cause") == ["2", "2"]
    assert "One look cannot tell" in page.find("#doubts").text
    assert re.search(r"Last calls of rank 2\n.*MPI_Sendrecv", page.find("#history").text, re.DOTALL)


def test_a_narrowed_page_says_so_and_keeps_the_waits(page, wrong_tag):
    page.open(wrong_tag["only_one"])
    assert page.find("#narrowed").text.startswith("Made with --ranks 1 --tag=0:")
    assert len(page.texts("#graph .node")) == 4 and len(page.texts("#waits tr")) == 4
    assert page.envelopes() == [("1", "receive", "3", "0")]
    page.fill(ranks="3")
    assert page.rows() == [] and "There may be more" in page.find("#count").text


def test_a_ring_on_a_phone_in_the_dark_by_keyboard(page):
    with Job(DEBIAN, "hangs", "send_ring", ranks=12) as job:
        page.open(html_of(job), width=390, scheme="dark")
    assert page.texts("#graph .title") == [f"rank {rank}" for rank in range(12)]
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 24, 39)"
    assert page.find("#operations tr").size["height"] < 30, "no cell has two lines"
    height = page.find("#graph .title").size["height"]
    page.find("#zoom-in").click()
    assert 13 <= height < page.find("#graph .title").size["height"]
    page.press("TAB", "TAB", "TAB")
    assert page.evaluate("document.activeElement.ariaLabel").endswith("waits for rank 2")
    page.press("ENTER")
    assert {row[0] for row in page.rows()} == {"1"}


def test_ten_thousand_ranks(page, synthetic):
    assert len(synthetic["html"]) < 2 << 20
    page.open(synthetic["html"])
    assert "10000 ranks on 100 hosts" in page.find("#verdict").text
    assert len(page.texts("#graph .node")) == 4
    assert len(page.find("#stacks").text.splitlines()) < 20
    assert page.find("#count").text == "Showing 1-200 of 20013 operations."
    assert {row[0] for row in page.rows()[:7]} == {"1", "3"}
    page.find("#next").click()
    assert page.find("#count").text.startswith("Showing 201-400") and len(page.rows()) == 200
    # The box names only its first few ranks, but stands for them all.
    page.click_box("ranks 999,1999,2999,...")
    assert [int(row[0]) for row in page.rows() if row[4] == "7"] == list(range(999, 10_000, 1000))
    page.fill(ranks="9998")
    assert page.envelopes() == [("9998", "receive", "any", "500"), ("9998", "receive", "9999", "501")]
    assert "on node99: MPI_Barrier at solver.c:140" in page.find("#chosen").text


@on(CONDA["4.0.3"])  # ch3 knows a receive's datatype
@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_names_stay_text(build, kind, page, tmp_path):
    name, escaped = HOSTILE[kind]
    shown = escaped if kind == "bytes" else name
    page.open(named_job(build, name, tmp_path)["html"])
    assert ("0", shown, "receive", "1", "2", "8", f"1 x {shown}") == page.rows()[0][:7]
    assert shown in page.texts("#findings li")[0]
    assert shown in page.texts("[name=comm] option")
    for part in ("#verdict", "#stacks", "#waits"):
        assert shown.replace("/", "|") in page.texts(part)[0], part
    assert shown.replace("/", "|") in "".join(page.texts("#graph text"))
    assert len(page.texts("script")) == 2
    assert page.texts("img, #verdict *, pre *, text *, li *, option *, td :not(button)") == []
