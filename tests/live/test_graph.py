"""The graph in real Graphviz."""

import json

import pytest
from builds import DEBIAN
from jobs import place_of, run
from pictures import HOSTILE, named_job


class Graph:
    """What Graphviz draws: the lines of text in each box, and on each arrow."""

    def __init__(self, text):
        done = run("dot", "-Tjson", input=text)
        assert (done.returncode, done.stderr) == (0, "")
        graph = json.loads(done.stdout)
        titles = [self.lines(box)[0] for box in graph["objects"]]
        self.caption = "".join(self.lines(graph))
        self.boxes = {self.lines(box)[0]: self.lines(box)[1:] for box in graph["objects"]}
        self.causes = [self.lines(box)[0] for box in graph["objects"] if box.get("class") == "cause"]
        self.arrows = {(titles[edge["tail"]], *self.lines(edge), titles[edge["head"]]) for edge in graph["edges"]}

    @staticmethod
    def lines(thing):
        return [step["text"] for step in thing["_ldraw_"] if step["op"] == "T"]


def test_the_graph_marks_the_cause(wrong_tag):
    graph = Graph(wrong_tag["dot"])
    assert graph.caption == "Tag mismatch between ranks 1 and 3"
    assert graph.causes == ["rank 1", "rank 3"]
    call, place = graph.boxes["rank 1"]
    assert (call, place.partition(" (from ")[0]) == ("MPI_Recv", place_of("hangs/hangs.h", "the receive"))
    waits = [(1, 3), (3, 1), (0, 1), (0, 3), (2, 1), (2, 3)]
    assert graph.arrows == {
        *((f"rank {rank}", "waits for", f"rank {other}") for rank, other in waits),
        ("rank 3", "1 unreceived, tag 1000", "rank 1"),
    }


def test_the_graph_folds_like_ranks(synthetic):
    graph = Graph(synthetic["dot"])
    assert graph.causes == ["rank 1", "rank 3"]
    assert graph.boxes == {
        "rank 1": ["MPI_Recv", "solver.c:88"],
        "rank 3": ["MPI_Recv", "solver.c:88"],
        "ranks 0,2,4-998,...": ["(9988 in all)", "MPI_Barrier", "solver.c:140"],
        "ranks 999,1999,2999,...": ["(10 in all)", "MPI_Recv", "solver.c:120"],
    }
    assert ("ranks 999,1999,2999,...", "waits for any", "rank 1") in graph.arrows


@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_names_stay_text_in_the_graph(kind, tmp_path):
    name, shown = HOSTILE[kind]
    graph = Graph(named_job(DEBIAN, name, tmp_path)["dot"])
    assert list(graph.boxes) == ["rank 0", "rank 1"]
    call, place = graph.boxes["rank 0"]
    assert (call, place.partition(" (from ")[0].rpartition(":")[0]) == ("MPI_Recv", shown.replace("/", "|"))
